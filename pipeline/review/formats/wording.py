"""Sentences that every format says the same way."""

from collections import defaultdict
from collections.abc import Iterable

from brakeline.pipeline.repos.reports.wording import counted, verdict
from brakeline.pipeline.review.findings import Json


def headline(report: Json) -> str:
    summary = report["summary"]
    if not summary["changed_files"]:
        return "Nothing to review: no commit of the head changes anything since the base"
    read = f"{counted(summary['lines'], 'changed line')} in {counted(summary['files'], 'file')}"
    found = f"{counted(summary['findings'], 'finding')}" if summary["findings"] else "no findings"
    if in_tests := summary.get("test_findings"):
        found += f" ({in_tests:,} in tests)"
    found += f" ({summary['dropped']:,} dropped)" * (bool(summary["dropped"]) and not summary["findings"])
    if not summary["complete"]:
        missed = f"; {counted(summary['not_reviewed'], 'file')} not fully reviewed" * bool(
            summary["not_reviewed"]
        )
        return f"Partial review: {found} in what was read, {read}{missed}"
    if not summary["files"]:
        return f"Nothing was reviewed: {counted(summary['changed_files'], 'changed file')} left out"
    left = f"; {counted(summary['not_reviewed'], 'file')} left out" * bool(summary["not_reviewed"])
    return f"{found.capitalize()}: read {read}{left}"


def remarks(report: Json) -> list[str]:
    """What a reader needs beside the headline."""
    said = list(report["notes"])
    if report["sources"]:
        said.append(f"Sources: {', '.join(report['sources'])}.")
    for use in report["usage"]:
        tokens = use["prompt_tokens"] + use["reply_tokens"]
        said.append(f"Model {use['model']}: {counted(tokens, 'token')} in {counted(use['calls'], 'call')}.")
    if report["gate"]:
        said.append(verdict(report["gate"]))
    if posted := report["posted"]:
        said.append(f"Posted: {posted['url']}" if posted["url"] else f"Not posted: {posted['skipped']}.")
    return said


def place(entry: Json) -> str:
    return f"{entry['path']}:{entry['line']}" if entry.get("line") else str(entry["path"] or "?")


def by_reason(entries: Iterable[Json]) -> dict[str, list[Json]]:
    grouped = defaultdict(list)
    for entry in entries:
        grouped[entry["reason"]].append(entry)
    return grouped
