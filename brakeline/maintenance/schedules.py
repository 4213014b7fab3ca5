"""Submits the jobs of the schedules that are due, and notices those that nobody has."""

from contextlib import suppress

from brakeline.errors import Locked, NotFound
from brakeline.ledger import schedules
from brakeline.ledger.database import reading
from brakeline.ledger.rows import JobRow
from brakeline.settings import settings

_LONGEST_REST = 1.0
_OVERDUE_AFTER = 3  # leases


def one_round() -> float:
    """Returns the seconds until the next. A schedule waits while no live worker has its pipeline."""
    served = schedules.synchronize()
    with reading() as tx:
        found = schedules.everything(tx)
    active = [row for row in found if not row.paused and schedules.definition(row).pipeline in served]
    due = [row for row in active if row.next_at <= row.now or row.owed != "[]"]
    for row in due:
        with suppress(Locked, NotFound):
            schedules.fire(row.name)
    return max(0.1, min([_LONGEST_REST, *(row.next_at - row.now for row in active)]))


def is_overdue(row: JobRow) -> bool:
    return not row.paused and row.now > row.next_at + _OVERDUE_AFTER * settings().lease_seconds


def overdue() -> list[str]:
    with reading() as tx:
        return [row.name for row in schedules.everything(tx) if is_overdue(row)]
