"""The parts of a SARIF 2.1.0 log."""

import json
import re
from importlib.metadata import version
from urllib.parse import quote

from brakeline.escaping import printable
from brakeline.pipeline.repos.reports.wording import Json


def document(rules: list[Json], results: list[Json], caveats: list[str], bases: dict[str, str]) -> str:
    """A log of one run. `bases` gives each repository's name its `uriBaseId`."""
    notes = [{"level": "warning", "message": message(note)} for note in caveats]
    run = {
        "tool": {"driver": {"name": "Brakeline", "version": version("brakeline"), "rules": rules}},
        "invocations": [{"executionSuccessful": True, "toolExecutionNotifications": notes}],
        "originalUriBaseIds": {base: {"description": message(name)} for name, base in bases.items()},
        "results": results,
    }
    schema = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
    return json.dumps({"$schema": schema, "version": "2.1.0", "runs": [run]}) + "\n"


def location(member: Json, bases: dict[str, str]) -> Json:
    artifact = {"uri": quote(member["path"]), "uriBaseId": bases[member["repo"]]}
    region = {"startLine": member["start_line"], "endLine": member["end_line"]}
    return {"physicalLocation": {"artifactLocation": artifact, "region": region}}


def message(text: str) -> Json:
    """In a SARIF message, brackets make links and braces make placeholders."""
    plain = re.sub(r"[\\\[\]]", r"\\\g<0>", printable(text))
    return {"text": plain.replace("{", "{{").replace("}", "}}")}
