"""The parts of a SARIF 2.1.0 log."""

import json
import re
from importlib.metadata import version
from urllib.parse import quote, unquote

from brakeline.escaping import printable
from brakeline.pipeline.repos.reports.wording import Json

_LINKED = 10


def document(
    rules: list[Json], results: list[Json], caveats: list[str], bases: dict[str, str], category: str = "scan"
) -> str:
    """A log of one run. `bases` gives each repository's name its `uriBaseId`.

    GitHub replaces an upload with the next one of its tool and `category`.
    """
    rules, results = list(map(_described, rules)), list(map(_for_github, results))
    notes = [{"level": "warning", "message": message(note)} for note in caveats]
    run = {
        "tool": {"driver": {"name": "Brakeline", "version": version("brakeline"), "rules": rules}},
        "automationDetails": {"id": f"brakeline/{category}/"},
        "invocations": [{"executionSuccessful": True, "toolExecutionNotifications": notes}],
        "originalUriBaseIds": {base: {"description": message(name)} for name, base in bases.items()},
        "results": results,
    }
    schema = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
    return json.dumps({"$schema": schema, "version": "2.1.0", "runs": [run]}) + "\n"


def _described(rule: Json) -> Json:
    """GitHub requires all three texts."""
    return dict.fromkeys(("fullDescription", "help"), rule["shortDescription"]) | rule


def _for_github(result: Json) -> Json:
    """It reads one key of the fingerprints, and shows a related location only where the message links it."""
    prints, text = result["partialFingerprints"], result["message"]["text"]
    links = [
        f"[{message(_spelt(each['physicalLocation']))['text']}]({each['id']})"
        for each in result.get("relatedLocations", ())[:_LINKED]
    ]
    return result | {
        "message": {"text": text + f" See {', '.join(links)}." * bool(links)},
        "partialFingerprints": prints | {"primaryLocationLineHash": next(iter(prints.values()))},
    }


def _spelt(place: Json) -> str:
    return f"{unquote(place['artifactLocation']['uri'])}:{place['region']['startLine']}"


def location(member: Json, bases: dict[str, str]) -> Json:
    artifact = {"uri": quote(member["path"]), "uriBaseId": bases[member["repo"]]}
    region = {"startLine": member["start_line"], "endLine": member["end_line"]}
    return {"physicalLocation": {"artifactLocation": artifact, "region": region}}


def message(text: str) -> Json:
    """In a SARIF message, brackets make links and braces make placeholders."""
    plain = re.sub(r"[\\\[\]]", r"\\\g<0>", printable(text))
    return {"text": plain.replace("{", "{{").replace("}", "}}")}
