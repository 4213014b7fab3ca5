"""The report in GitLab's Code Quality format: one issue a copy, so that each file shows its own."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterator

from brakeline.escaping import printable
from brakeline.pipeline.repos.reports.wording import Json
from brakeline.pipeline.scan.formats import wording


def render(report: Json) -> str:
    return json.dumps([issue for group in report["groups"] for issue in _issues(report, group)]) + "\n"


def _issues(report: Json, group: Json) -> Iterator[Json]:
    members = [wording.from_root(report, member) for member in group["members"]]
    advice = wording.advice(group, wording.prefix_of(report, group["members"][0]))
    risky = group["suggestion"]["risk"] == "high"
    seen: Counter[str] = Counter()
    for number, member in enumerate(members):
        # GitLab calls an issue new if the target branch lacks its fingerprint, so no line number is in it.
        file = wording.where(report, member)
        seen[file] += 1
        other = wording.place(report, members[0 if number else 1])
        yield {
            "type": "issue",
            "categories": ["Duplication"],
            "check_name": f"duplicate-{group['kind']}",
            "description": printable(f"{wording.title(group)}, also at {other}. {advice}"),
            "fingerprint": hashlib.sha256(repr((group["id"], file, seen[file])).encode()).hexdigest()[:32],
            "severity": "info" if wording.set_apart(report, group) else "major" if risky else "minor",
            "location": {
                "path": member["path"],
                "lines": {"begin": member["start_line"], "end": member["end_line"]},
            },
        }
