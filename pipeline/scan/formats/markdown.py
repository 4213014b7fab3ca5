"""The report as Markdown, short enough for a pull request's comment or a CI summary."""

import re
from collections.abc import Iterator

from brakeline.pipeline.scan.formats import wording
from brakeline.pipeline.scan.formats.wording import Json, printable

_GROUPS = 25
_MEMBERS = 10
_CODE_LINES = 20
_MARKUP = re.compile(r"[\\`*_\[\]<>&~|$!#@]|(?<=\w):(?=\S)|(?<=www)\.")


def render(report: Json) -> str:
    return "\n\n".join(_blocks(report)) + "\n"


def _blocks(report: Json) -> Iterator[str]:
    yield "# Duplicate code"
    yield f"{wording.headline(report)}."
    if notes := [*map(wording.verdict, report["gates"]), *wording.caveats(report)]:
        yield "\n".join(f"- {prose(note)}" for note in notes)
    for number, group in enumerate(wording.leading(report, _GROUPS), 1):
        yield f"## {number}. {wording.title(group)}"
        yield from _group(report, group)
    if (more := len(report["groups"]) - _GROUPS) > 0:
        command = f"brakeline scan --job {report['job_id']} --format html"
        yield f"{more:,} more are in the full report: {span(command)}"


def _group(report: Json, group: Json) -> Iterator[str]:
    members = group["members"]
    places = [f"- {span(wording.place(report, each))}{' (new)' * each.get('new', 0)}" for each in members]
    more = [f"- and {group['copies'] - _MEMBERS:,} more"] * (group["copies"] > _MEMBERS)
    yield "\n".join(places[:_MEMBERS] + more)
    yield f"{prose(wording.advice(group))} {wording.risk(group)}"
    if group["differences"]:
        yield "\n".join(
            f"- **{each['kind']}**: {span(each['first_text'])} → {span(each['text'])} at "
            + span(f"{wording.where(report, members[each['member']])}:{each['line']}")
            for each in group["differences"]
        )
    if code := members[0].get("code"):
        lines = [printable(line.expandtabs(4)) for line in code.split("\n")[:_CODE_LINES]]
        fence = _fence(code, 3)
        yield "\n".join([fence + group["language"], *lines, fence])


def prose(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", printable(text))


def span(text: str) -> str:
    if not text:
        return "nothing"
    fence, space = _fence(text, 1), " " * ("`" in text)
    return f"{fence}{space}{printable(text)}{space}{fence}"


def _fence(text: str, shortest: int) -> str:
    """Longer than any run of backticks inside, so that the text cannot close it."""
    return "`" * max([shortest, *(len(run) + 1 for run in re.findall("`+", text))])
