"""Tie what a model claims to a changed line, by its quote alone."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any, NamedTuple

from pydantic import BaseModel, BeforeValidator, ValidationError

from brakeline.pipeline.repos.reports.wording import cut
from brakeline.pipeline.review.diff import FileDiff, Line
from brakeline.pipeline.review.findings import Finding, Outcome
from brakeline.pipeline.review.model.pieces import Piece
from brakeline.pipeline.review.model.questions import MOST_FINDINGS
from brakeline.pipeline.review.options import Severity

_MARGIN = re.compile(r"^\s*\d*\s*[+-]|^\s*\d+\s")
_SHORTEST_PART = 8  # of a line; any less could be found almost anywhere
_QUOTED_LINES = 20


def _hint(line: object) -> int:
    """The quote places a finding, so a nonsensical line must not cost it."""
    return line if isinstance(line, int) and 0 < line < 10**9 else 0


class _Claim(BaseModel):
    path: str = ""
    line: Annotated[int, BeforeValidator(_hint)] = 0
    quote: str = ""
    title: str
    body: str = ""
    severity: Annotated[Severity, BeforeValidator(lambda given: str(given).lower())]


class _Match(NamedTuple):
    file: FileDiff
    line: Line
    whole: bool


def ground(items: Sequence[Any], batch: Sequence[Piece], files: Mapping[str, FileDiff]) -> Outcome:
    outcome = Outcome()
    for number, item in enumerate(items):
        try:
            claim = _Claim.model_validate(item)
        except ValidationError:
            unreadable = Finding(batch[0].path, 0, "low", "model", "model", "(unreadable)", "")
            outcome.dropped.append(unreadable.dropped("it does not fit the schema"))
            # It may have been a true finding, so the review cannot be called clean.
            outcome.notes = ["Part of a model's answer did not fit the schema."]
            continue
        found = _best(claim, batch, files) if number < MOST_FINDINGS else None
        place = (
            (found.file.path, found.file.beside(found.line)) if found else (cut(claim.path, 300), claim.line)
        )
        quote = found.line.text if found else ""
        title = claim.title.strip() or claim.body.strip() or "(no title)"
        finding = Finding(*place, claim.severity, "model", "model", title, claim.body, quote)
        if found:
            outcome.findings.append(finding)
        elif number < MOST_FINDINGS:
            outcome.dropped.append(finding.dropped("its quote is not a changed line"))
        else:
            outcome.dropped.append(finding.dropped(f"past the limit of {MOST_FINDINGS} in one answer"))
    return outcome


def _best(claim: _Claim, batch: Sequence[Piece], files: Mapping[str, FileDiff]) -> _Match | None:
    """The claim's path and line only choose between places that hold its quote."""

    def distance(match: _Match) -> tuple[bool, bool, bool, int]:
        file, line, whole = match
        return file.path != claim.path, not whole, line.sign == "-", abs(line.new - (claim.line))

    given = claim.quote.split("\n")[:_QUOTED_LINES]
    for lines in (given, [_MARGIN.sub("", line) for line in given]):
        quoted = [text for line in lines if (text := _squeezed(line))]
        found = (
            [match for piece in batch for match in _matches(quoted, piece, files[piece.path])]
            if quoted
            else []
        )
        if found:
            return min(found, key=distance)
    return None


def _matches(quoted: list[str], piece: Piece, file: FileDiff) -> Iterator[_Match]:
    for sign, other in ("+-", "-+"):
        side = [
            line for line in file.lines[piece.start : piece.end] if line.sign != other and line.text.strip()
        ]
        texts = [_squeezed(line.text) for line in side]
        for at in range(len(side) - len(quoted) + 1):
            pairs = list(zip(quoted, texts[at : at + len(quoted)], strict=True))
            if all(
                ours == theirs or (len(ours) >= _SHORTEST_PART and ours in theirs) for ours, theirs in pairs
            ):
                changed = next((line for line in side[at : at + len(quoted)] if line.sign == sign), None)
                if changed:
                    yield _Match(file, changed, all(ours == theirs for ours, theirs in pairs))


def _squeezed(text: str) -> str:
    return " ".join(text.split())
