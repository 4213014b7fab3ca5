"""The report as Markdown. Whatever came from the change, an analyser or a model stays inert text."""

import math
import re
from collections.abc import Sequence

from brakeline.pipeline.repos.reports.markdown import prose, span
from brakeline.pipeline.review.findings import ALREADY_POSTED, Json
from brakeline.pipeline.review.formats import wording

_CODE = re.compile(r"`([^`\n]+)`")
# GitHub finds mentions and references in the rendered text, where a backslash no longer protects them.
_ADDRESS = re.compile(r"@|#(?=\d)|\bGH-(?=\d)", re.IGNORECASE)
_LAST_LINE_BYTES = 300


def render(report: Json) -> str:
    return summary(report, report["findings"])[0] + "\n"


def comment(finding: Json) -> str:
    about = f"<sub>{prose(finding['rule'])} · {finding['id']}</sub>"
    blocks = [
        f"**{finding['severity'].capitalize()}:** {_text(finding['title'])}",
        *_paragraphs(finding),
        about,
    ]
    return _unaddressed("\n\n".join(blocks))


def summary(report: Json, findings: Sequence[Json], room: float = math.inf) -> tuple[str, list[Json]]:
    """The text, within `room` bytes, and those of `findings` that it had room for.

    The report's other findings are in comments, so it only lists them.
    """
    remarks = [f"- {prose(remark)}" for remark in wording.remarks(report)]
    blocks = [f"## Brakeline review of {report['head'][:7]}", f"{wording.headline(report)}."]
    blocks.append("\n".join(_fitting(remarks, room * 0.1, report)[0]))
    placed = [f"### {_unaddressed(span(wording.place(each)))}\n\n{comment(each)}" for each in findings]
    shown, count = _fitting(placed, room * 0.55, report)
    blocks += shown
    commented = [each for each in report["findings"] if each not in findings]
    commented += [each for each in report["dropped"] if each["reason"] == ALREADY_POSTED]
    lists = (
        ("In comments", commented, "severity"),
        ("Not reviewed", report["not_reviewed"], "reason"),
        ("Dropped", [each for each in report["dropped"] if each["reason"] != ALREADY_POSTED], "reason"),
    )
    for heading, entries, remark in lists:
        lines = [
            f"- {span(wording.place(each))} {_text(each.get('title') or '')} ({prose(each[remark])})"
            for each in entries
        ]
        if lines:
            listed = "\n".join(_fitting(lines, room * 0.11, report)[0])
            blocks.append(f"<details><summary>{heading}: {len(lines):,}</summary>\n\n{listed}\n\n</details>")
    return "\n\n".join(filter(None, blocks)), list(findings[:count])


def _fitting(blocks: Sequence[str], room: float, report: Json) -> tuple[list[str], int]:
    """Whole blocks only, so that no cut opens a code span. Also how many of them fitted."""
    kept: list[str] = []
    for block in map(_unaddressed, blocks):
        room -= len(block.encode(errors="replace")) + 2
        if room < _LAST_LINE_BYTES:
            command = span(f"brakeline review --job {report['job_id']}")
            return [*kept, _unaddressed(f"- and {len(blocks) - len(kept):,} more: {command}")], len(kept)
        kept.append(block)
    return kept, len(kept)


def _paragraphs(finding: Json) -> list[str]:
    return [_text(line.strip()) for line in finding["body"].splitlines() if line.strip()]


def _text(text: str) -> str:
    """Code spans are the one piece of markup that is let through."""
    parts = _CODE.split(text)
    # Two spans with nothing between them would read as one longer fence.
    return "".join(
        span(part) if at % 2 else prose(part) or " " * (0 < at < len(parts) - 1)
        for at, part in enumerate(parts)
    )


def _unaddressed(text: str) -> str:
    """With a zero-width space after each sign that would notify somebody. Doing it twice changes nothing."""
    return _ADDRESS.sub("\\g<0>\u200b", text.replace("@\u200b", "@"))
