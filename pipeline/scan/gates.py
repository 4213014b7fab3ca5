"""The checks that decide a scan's exit code."""

from collections.abc import Sequence

from brakeline.pipeline.repos.reports.wording import Json
from brakeline.pipeline.scan.plan import Plan

_NAMED = 3


def gates(plan: Plan, summary: Json, unread: Sequence[Json]) -> list[Json]:
    options, checked = plan.options, []
    if (limit := options.fail_over) is not None:
        over = 100 * summary["duplicated_lines"] > limit * summary["lines"]
        message = f"{summary['percent']:g}% of lines are duplicated; the limit is {limit:g}%"
        checked.append(_gate("fail_over", not over, message))
    if options.fail_on_new:
        message = f"groups with a copy that is new since {options.baseline}: {summary['new_groups']}"
        checked.append(_gate("fail_on_new", not summary["new_groups"], message))
    if options.fail_on_unread:
        named = [f"{each['path']} ({each['reason']})" for each in unread[:_NAMED]]
        message = ", ".join([f"source files not read: {summary['unread']:,}", *named])
        checked.append(_gate("fail_on_unread", not summary["unread"], message))
    may_hold_only_tests = plan.staged and options.tests == "skip"  # a first commit
    # A gate that passed on part of the code, or on none, would vouch for the rest.
    if checked and (missed := sum(each.error is not None for each in plan.sources)):
        checked.append(_gate("complete", False, f"repositories not read: {missed}"))
    elif checked and not summary["files"] and not may_hold_only_tests:
        checked.append(_gate("complete", False, "no source file was read; check the path and the excludes"))
    return checked


def _gate(name: str, passed: bool, message: str) -> Json:
    return {"name": name, "passed": passed, "message": message}
