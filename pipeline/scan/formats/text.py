"""The report for a terminal."""

from collections.abc import Iterator

from brakeline.escaping import printable
from brakeline.pipeline.repos.reports.wording import Json, verdict
from brakeline.pipeline.scan.formats import wording

_GROUPS = 20
_MEMBERS = 8
_DIFFERENCES = 3
_SKIPS = 10
_CODE_CHARACTERS = 60


def render(report: Json) -> str:
    return "".join(f"{printable(line)}\n" for line in _lines(report))


def _lines(report: Json) -> Iterator[str]:
    leading = wording.leading(report, _GROUPS)
    for number, group in enumerate(leading, 1):
        yield f"{number}. {wording.title(group)}"
        yield from (f"   {line}" for line in _group(report, group))
        yield ""
    if (more := len(report["groups"]) - len(leading)) > 0:
        yield f"{more:,} more: brakeline scan --job {report['job_id']} --format html --output report.html"
    yield from wording.caveats(report)
    skipped = [skip for skip in report["skipped"] if skip["path"]]
    if len(skipped) <= _SKIPS:
        yield from (f"   {wording.where(report, skip)}: {skip['reason']}" for skip in skipped)
    yield f"{wording.headline(report)}."
    yield from map(verdict, report["gates"])


def _group(report: Json, group: Json) -> Iterator[str]:
    members = sorted(group["members"], key=lambda member: not member.get("new"))[:_MEMBERS]
    for member in members:
        notes = [member["function"], "(new)" if member.get("new") else None]
        yield "  ".join([wording.place(report, member), *filter(None, notes)])
    if group["copies"] > len(members):
        yield f"and {group['copies'] - len(members):,} more"
    for each in group["differences"][:_DIFFERENCES]:
        at = f"{wording.where(report, group['members'][each['member']])}:{each['line']}"
        yield f"≠ {each['kind']}: {_code(each['first_text'])} → {_code(each['text'])}  at {at}"
    if group["difference_count"] > _DIFFERENCES:
        yield f"≠ {group['difference_count']:,} differences in all"
    yield from wording.remarks(report, group)
    yield wording.advice(group)
    yield wording.risk(group)


def _code(text: str) -> str:
    return text[:_CODE_CHARACTERS] + "…" * (len(text) > _CODE_CHARACTERS) if text else "(nothing)"
