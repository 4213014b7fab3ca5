"""Reads and locks job rows for the modules that change them."""

from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias, TypeVar

from sqlalchemy import ColumnElement, Row, bindparam, exists, literal_column, select

from brakeline.core import brakes
from brakeline.core.policy import UNDO
from brakeline.core.states import Status
from brakeline.errors import NotFound
from brakeline.ledger.database import NOW, Transaction
from brakeline.ledger.tables import jobs

JobRow: TypeAlias = Row[*tuple[Any, ...]]

_Each = TypeVar("_Each")

# All but the columns that can run to megabytes.
_BULKY = ("payload", "carry", "failures", "data", "message", "results")
STATE = [column for column in jobs.c if column.name not in _BULKY]
LIVE = jobs.c.ended_at.is_(None)
RETRIED = (jobs.c.attempt > 1) | (jobs.c.retries > 0)  # Celery's and declared retries add no attempt
PARTITIONED = jobs.c.partition != literal_column("''")
# Only a job that has never run is at its first version.
LATE = jobs.c.start_by.is_not(None) & (jobs.c.version == literal_column("1")) & (jobs.c.start_by < NOW)

_RUN, _CHILD, _UNDO = (jobs.alias(name) for name in ("run", "child", "childs_undo"))
# An undo waits until its job's cancelled runs have stopped, and until the job's children are undone.
UNDO_MAY_START = ~exists().where(
    _RUN.c.lease.is_not(None), (_RUN.c.id == jobs.c.follows) | (_RUN.c.root_id == jobs.c.follows)
) & ~exists().where(
    *(_CHILD.c.parent_id == jobs.c.follows, _UNDO.c.follows == _CHILD.c.id),
    *(_UNDO.c.ended_at.is_(None), _UNDO.c.pipeline.endswith(UNDO)),
)

BY_ID = select(*STATE).where(jobs.c.id == bindparam("job"))
_LOCKED = BY_ID.with_for_update(key_share=True)


def slices(many: Sequence[_Each], size: int) -> Iterator[Sequence[_Each]]:
    """A statement takes only so many parameters."""
    return (many[start : start + size] for start in range(0, len(many), size))


def has_status(status: Status) -> ColumnElement[bool]:
    """Spelt into the SQL, since SQLite uses a partial index only for a literal."""
    return jobs.c.status == literal_column(f"'{status.value}'")


UNSENT = has_status(Status.QUEUED) & jobs.c.broker_queue.is_(None) & (jobs.c.due_at <= NOW) & ~LATE


def unlocked(*conditions: ColumnElement[bool]) -> ColumnElement[bool]:
    """The jobs that meet these, less those that another session has locked. A later round finds the rest."""
    free = select(jobs.c.id).where(*conditions).with_for_update(skip_locked=True, key_share=True)
    return jobs.c.id.in_(free.correlate(None))


def existing(job_id: str, row: JobRow | None) -> JobRow:
    if row is None:
        raise NotFound(f"there is no job {job_id!r}")
    return row


def find(tx: Transaction, job_id: str) -> JobRow:
    return existing(job_id, tx.execute(BY_ID, {"job": job_id}).first() if job_id.isprintable() else None)


def lock(tx: Transaction, job_id: str) -> JobRow:
    return tx.execute(_LOCKED, {"job": job_id}).one()


def lock_in_tree(tx: Transaction, job_id: str) -> JobRow:
    """Lock the job's root, then the job.

    An ending travels both up and down a tree. Whoever may cause one takes the root first, so two
    never deadlock, and of two last children exactly one sees the other finished.
    """
    root = lock(tx, find(tx, job_id).root_id)
    return root if root.id == job_id else lock(tx, job_id)


def log_fields(job: JobRow) -> dict[str, str | int]:
    return brakes.log_fields(job.id, job.pipeline, job.phase, job.attempt, job.cap)
