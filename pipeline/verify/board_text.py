"""Items and their checks, as the terminal shows them."""

import shlex
import textwrap
from collections.abc import Mapping, Sequence

from brakeline.cli.text import brief, table, when
from brakeline.pipeline.verify.api.items import Check, Item, Step, why_item

_LOG_LINES = 30


def tally(counts: Mapping[str, int] | None) -> str:
    parts = [f"{count} {name.replace('_', ' ')}" for name, count in (counts or {}).items() if count]
    return f" ({', '.join(parts)})" if parts else ""


def _held(item: Item) -> str | None:
    return item.hold and item.hold.replace("_", " ") + (
        f", until {when(item.held_until)}" if item.held_until else ""
    )


def headline(item: Item) -> str:
    where = f"{item.key} ({item.repo} at {item.commit[:12]})"
    if item.state == "verified":
        return f"{where}: verified"
    strikes = f", {item.strikes} of 3 strikes" if item.strikes else ""
    return f"{where}: done{strikes}. {why_item(item)}"


def listing(items: Sequence[Item]) -> list[str]:
    rows = [
        (
            each.key,
            each.repo,
            each.commit[:12],
            each.state,
            each.strikes,
            _held(each),
            brief(each.reason, 90) or None,
        )
        for each in items
    ]
    return table(("KEY", "REPO", "COMMIT", "STATE", "STRIKES", "HELD", "LAST FAILURE"), rows)


def _step_row(step: Step) -> tuple[str, str | None, str]:
    ending = "unfinished" if step.exit_code is None else str(step.exit_code)
    return ending, None if step.seconds is None else f"{step.seconds:.2f} s", brief(step.command, 200)


def _check_lines(check: Check, label: str) -> list[str]:
    lines = [f"reason: {check.reason}"] if check.reason else []
    for receipt in check.receipts:
        took = (
            receipt.finished_at
            and f" after {(receipt.finished_at - receipt.started_at).total_seconds():.2f} s"
        )
        lines.append(
            f"{receipt.phase}: {receipt.outcome}{took or ''}" + f" on {receipt.worker}" * bool(receipt.worker)
        )
    if check.steps:
        lines += table(("EXIT", "TOOK", "STEP"), [_step_row(step) for step in check.steps])
    if logs := [receipt.log for receipt in check.receipts if receipt.log]:
        lines += ["end of the log:", *(f"  {line}" for line in logs[-1].rstrip().split("\n")[-_LOG_LINES:])]
    title = f"{check.job_id} at {check.commit[:12]}, {when(check.started_at)}: {check.outcome}{label}"
    return ["", title, *(textwrap.indent(line, "  ") for line in lines)]


def history(item: Item) -> list[str]:
    lines, strikes = [headline(item), f"marked done {when(item.done_at)}"], 0
    for check in item.checks:
        label = "" if check.series == item.series else " (before a release or a new commit)"
        if check.is_strike and not label:
            strikes += 1
            label = f" (strike {strikes})"
        lines += _check_lines(check, label)
    if item.hold == "gave_up":
        lines += ["", f"Fix the cause, then: brakeline item release {shlex.quote(item.key)}"]
    return lines
