"""The report as Markdown, short enough for a pull request's comment or a CI summary."""

from collections.abc import Iterator

from brakeline.escaping import printable
from brakeline.pipeline.repos.reports.markdown import fence, prose, span
from brakeline.pipeline.repos.reports.wording import Json, verdict
from brakeline.pipeline.scan.formats import wording

_GROUPS = 25
_MEMBERS = 10
_CODE_LINES = 20


def render(report: Json) -> str:
    return "\n\n".join(_blocks(report)) + "\n"


def _blocks(report: Json) -> Iterator[str]:
    yield "# Duplicate code"
    yield f"{wording.headline(report)}."
    if notes := [*map(verdict, report["gates"]), *wording.caveats(report)]:
        yield "\n".join(f"- {prose(note)}" for note in notes)
    leading = wording.leading(report, _GROUPS)
    for number, group in enumerate(leading, 1):
        yield f"## {number}. {wording.title(group)}"
        yield from _group(report, group)
    if (more := len(report["groups"]) - len(leading)) > 0:
        command = f"brakeline scan --job {report['job_id']} --format html"
        yield f"{more:,} more are in the full report: {span(command)}"


def _group(report: Json, group: Json) -> Iterator[str]:
    members = group["members"]
    places = [f"- {span(wording.place(report, each))}{' (new)' * each.get('new', 0)}" for each in members]
    more = [f"- and {group['copies'] - _MEMBERS:,} more"] * (group["copies"] > _MEMBERS)
    yield "\n".join(places[:_MEMBERS] + more)
    yield from map(prose, wording.remarks(report, group))
    yield f"{prose(wording.advice(group))} {wording.risk(group)}"
    if group["differences"]:
        yield "\n".join(
            f"- **{each['kind']}**: {span(each['first_text'])} → {span(each['text'])} at "
            + span(f"{wording.where(report, members[each['member']])}:{each['line']}")
            for each in group["differences"]
        )
    if code := members[0].get("code"):
        lines = [printable(line.expandtabs(4)) for line in code.split("\n")[:_CODE_LINES]]
        ticks = fence(code, 3)
        yield "\n".join([ticks + wording.lexer(group), *lines, ticks])
