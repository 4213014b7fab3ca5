"""A job's life as one row of spans: its runs, the waits between them, and its fan-outs."""

from dataclasses import dataclass, field

from brakeline.api.jobs import Job, Receipt
from brakeline.core.states import Outcome, Status
from brakeline.ledger import browsing
from brakeline.ledger.database import reading
from brakeline.ledger.rows import JobRow

_SHORTEST_WAIT = 0.25  # seconds; less is only the step from one phase to the next


@dataclass(frozen=True)
class Span:
    key: str
    start: float
    seconds: float
    receipt: Receipt | None = None
    wait: str | None = None
    children: dict[str, int] = field(default_factory=dict)
    """How many of one fan-out are in each state."""


def first_due(job: JobRow, started_at: float) -> float:
    """Its `turn`, unless that is its parent's, or a retry has given it a new one."""
    turn = (job.turn or 0) % 2**32  # `limits.note_start` puts a partition's holder that far ahead
    return float(turn if job.created_at < turn <= started_at else job.created_at)


def _wait_after(receipt: Receipt | None) -> str:
    if receipt is None or receipt.outcome == Outcome.OK:
        return "in the queue"
    if receipt.outcome == Outcome.DEFERRED:
        return "its phase asked to run again later"
    return "before its retry"


def spans(job: Job, most_runs: int) -> tuple[list[Span], int]:
    """Oldest first, and how many earlier runs were left out."""
    rows, total = browsing.last_receipts(job.id, most_runs)
    with reading() as tx:
        now = tx.now()
    end, left_out = job._row.ended_at or now, total - len(rows)
    busy = [
        Span(f"run {row.id}", row.started_at, (row.finished_at or now) - row.started_at, Receipt._of(row))
        for row in rows
    ]
    for version, states in browsing.fan_outs(job.id).items():
        start = min(each.first_at for each in states)
        until = max(each.last_at or end for each in states)
        if not left_out or start >= rows[0].started_at:
            counts = {each.status: each.jobs for each in states}
            busy.append(Span(f"children {version}", start, until - start, children=counts))
    busy.sort(key=lambda span: span.start)
    found: list[Span] = []
    at, last = busy[0].start if left_out else job._row.created_at, None

    def wait(until: float, why: str) -> None:
        nonlocal at
        if until - at >= _SHORTEST_WAIT:
            found.append(Span(f"wait {len(found)}", at, until - at, wait=why))
            at = until

    wait(first_due(job._row, busy[0].start if busy else end), "until its start was due")
    for span in busy:
        wait(span.start, _wait_after(last))
        found.append(span)
        at, last = max(at, span.start + span.seconds), span.receipt
    if job.status == Status.QUEUED:
        wait(now, "still waiting")
    return found, left_out
