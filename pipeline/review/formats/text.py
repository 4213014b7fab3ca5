"""The report for a terminal, with the verdict last, where the eye is."""

from collections.abc import Iterator

from brakeline.escaping import printable
from brakeline.pipeline.review.findings import Json
from brakeline.pipeline.review.formats import wording

_LISTED = 20  # for each reason


def render(report: Json) -> str:
    return "".join(f"{printable(line.expandtabs(4))}\n" for line in _lines(report))


def _lines(report: Json) -> Iterator[str]:
    for finding in report["findings"]:
        yield f"{wording.place(finding)}: {finding['severity']}: {finding['title']}"
        if finding["quote"]:
            yield f"    | {finding['quote']}"
        yield from (f"    {line}" for line in finding["body"].splitlines())
        yield from (f"    [{finding['rule']}, id {finding['id']}]", "")
    for heading, entries in (("Dropped", report["dropped"]), ("Not reviewed", report["not_reviewed"])):
        for reason, some in wording.by_reason(entries).items():
            yield f"{heading}, {reason}:"
            yield from (
                f"    {wording.place(each)} {each.get('title') or ''}".rstrip() for each in some[:_LISTED]
            )
            if more := len(some[_LISTED:]):
                yield f"    and {more:,} more: brakeline review --job {report['job_id']} --format markdown"
            yield ""
    yield from wording.remarks(report)
    yield f"{wording.headline(report)}. ({report['job_id']})"
