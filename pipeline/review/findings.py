"""What the sources of a review hand back."""

import hashlib
import json
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import asdict, dataclass, field
from typing import Any

from brakeline.pipeline.repos.reports.wording import cut
from brakeline.pipeline.review import limits
from brakeline.pipeline.review.diff import FileDiff
from brakeline.pipeline.review.options import SEVERITIES, Severity

Json = dict[str, Any]

ALREADY_POSTED = "already posted"

_CODE_DIGITS, _FILE_DIGITS = 8, 4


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
    test: bool = False
    """Whether it is set apart as a copy among tests, which gets no comment on its line."""

    def __post_init__(self) -> None:
        self.title = cut(" ".join(self.title.split()), limits.TITLE_CHARS)
        self.body = cut(self.body.strip(), limits.BODY_CHARS)
        self.quote = cut(self.quote.strip(), limits.QUOTE_CHARS)

    def rank(self) -> tuple[int, bool, str, int]:
        return -SEVERITIES.index(self.severity), self.test, self.path, self.line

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


def identify(findings: Iterable[Finding], files: dict[str, FileDiff], known: Collection[str] = ()) -> None:
    """Give each finding an id that follows its code, so that it outlives a push that shifts the lines.

    The wording is left out, since a model words one finding differently each time. Ids once left out the
    function too, and a finding that is `known` by such an id keeps it.
    """
    seen: Counter[str] = Counter()
    for finding in sorted(findings, key=lambda finding: finding.line):
        file, code = files[finding.path], finding.quote.split()
        former = json.dumps([finding.source, finding.rule, file.old_path, code])
        key = json.dumps([finding.source, finding.rule, code, file.scope_of(finding.line)])
        finding.id = _digits(f"{former}{seen[former]}", _CODE_DIGITS + _FILE_DIGITS)
        if finding.id not in known:
            finding.id = _digits(f"{key}{seen[key + file.path]}", _CODE_DIGITS) + _of_file(file)
        finding.in_diff = finding.line in file.shown
        seen.update([former, key + file.path])


def among(ids: Collection[str], findings: Iterable[Finding], files: Iterable[FileDiff]) -> set[str]:
    """Which of the findings' ids these stand for. One whose file has left the change was renamed with it."""
    present = set(map(_of_file, files))
    renamed = Counter(each[:_CODE_DIGITS] for each in ids if each[_CODE_DIGITS:] not in present)
    found = set()
    for finding in findings:
        if finding.id not in ids and not renamed[finding.id[:_CODE_DIGITS]]:
            continue
        renamed[finding.id[:_CODE_DIGITS]] -= finding.id not in ids
        found.add(finding.id)
    return found


def _of_file(file: FileDiff) -> str:
    return _digits(file.old_path, _FILE_DIGITS)


def _digits(text: str, count: int) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:count]
