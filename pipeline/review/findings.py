"""What the sources of a review hand back."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from typing import Any

from brakeline.pipeline.repos.reports.wording import cut
from brakeline.pipeline.review import limits
from brakeline.pipeline.review.diff import FileDiff
from brakeline.pipeline.review.options import SEVERITIES, Severity

Json = dict[str, Any]


@dataclass
class Finding:
    path: str
    line: int
    severity: Severity
    source: str
    """`duplication`, `analyser` or `model`."""
    rule: str
    title: str
    body: str
    quote: str = ""
    """The code that it is about."""
    in_diff: bool = False
    id: str = ""

    def __post_init__(self) -> None:
        self.title = cut(" ".join(self.title.split()), limits.TITLE_CHARS)
        self.body = cut(self.body.strip(), limits.BODY_CHARS)
        self.quote = cut(self.quote.strip(), limits.QUOTE_CHARS)

    def rank(self) -> tuple[int, str, int]:
        return -SEVERITIES.index(self.severity), self.path, self.line

    def dropped(self, reason: str) -> Json:
        kept = ("id", "path", "line", "severity", "source", "title")
        return {name: getattr(self, name) or None for name in kept} | {"reason": reason}


@dataclass
class Outcome:
    """Of one batch."""

    findings: list[Finding] = field(default_factory=list)
    dropped: list[Json] = field(default_factory=list)
    unread: dict[str, str] = field(default_factory=dict)
    """The files that it should have read and did not, with the reasons."""
    ignored: dict[str, str] = field(default_factory=dict)
    """The files that it has no business with."""
    notes: list[str] = field(default_factory=list)

    def to_json(self) -> Json:
        findings = sorted(self.findings, key=Finding.rank)
        most, notes = limits.BATCH_FINDINGS, list(self.notes)
        if more := len(findings[most:]) + len(self.dropped[most:]):
            notes.append(f"{more:,} more results are not listed: each batch lists at most {most:,}.")
        listed = {"findings": list(map(asdict, findings[:most])), "dropped": self.dropped[:most]}
        return vars(self) | listed | {"notes": notes}

    @classmethod
    def from_json(cls, stored: Json) -> "Outcome":
        parts: Json = {**stored, "findings": [Finding(**each) for each in stored["findings"]]}
        return cls(**parts)


def identify(findings: Iterable[Finding], files: dict[str, FileDiff]) -> None:
    """Give each finding an id that follows its code, so that it outlives a push that shifts the lines.

    The wording is left out, since a model words one finding differently each time.
    """
    seen: Counter[str] = Counter()
    for finding in sorted(findings, key=lambda finding: finding.line):
        file = files[finding.path]
        key = json.dumps([finding.source, finding.rule, file.old_path, finding.quote.split()])
        finding.id = hashlib.sha256(f"{key}{seen[key]}".encode()).hexdigest()[:12]
        finding.in_diff = finding.line in file.shown
        seen[key] += 1
