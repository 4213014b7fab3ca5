"""Looks over the queued jobs for those that nobody will take: unserved, orphaned, or with a lost message."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from sqlalchemy import ColumnElement, and_, func, or_, select, tuple_, update

from brakeline.core import policy
from brakeline.core.policy import TASK_PHASE, Policy
from brakeline.core.states import Reason, Status
from brakeline.errors import Locked
from brakeline.ledger import alerts, endings, rows
from brakeline.ledger.database import BRIEFLY, NOW, Transaction, reading, transaction
from brakeline.ledger.endings import Ending, Fan
from brakeline.ledger.rows import JobRow
from brakeline.ledger.tables import jobs
from brakeline.ledger.worker_registry import Worker

_EXPIRE_AT_MOST = 500  # a group, a round
_DUE = and_(rows.has_status(Status.QUEUED), rows.LIVE, jobs.c.due_at <= NOW)
_ALIKE = (
    jobs.c.pipeline,
    jobs.c.phase,
    jobs.c.owner,
    jobs.c.machine,
    jobs.c.broker_queue,
    jobs.c.priority,
    jobs.c.policy,
)


@dataclass(frozen=True)
class Group:
    """Due jobs that the same workers could run."""

    pipeline: str
    phase: str
    owner: str | None
    machine: str | None
    broker_queue: str | None
    priority: int
    policy: str
    count: int
    oldest_due_at: float
    marked: int  # how many are already noted as unserved
    unserved_for: float | None

    def served_by(self, workers: Sequence[Worker]) -> bool:
        return bool(serving(workers, self, self.owner))

    @property
    def is_out_in_celery(self) -> bool:
        """Their messages went to an app's own broker, where a plain worker may take them."""
        return _is_out_in_celery(self)

    @property
    def members(self) -> ColumnElement[bool]:
        return and_(_DUE, *(column == getattr(self, column.key) for column in _ALIKE))


def _is_out_in_celery(job: Group | JobRow) -> bool:
    return job.phase == TASK_PHASE and job.broker_queue is not None


def serving(workers: Sequence[Worker], job: Group | JobRow, owner: str | None) -> list[Worker]:
    """Those that could run it, if it had that owner."""
    if _is_out_in_celery(job):
        workers = [each for each in workers if job.broker_queue in each.broker_queues]
    return [each for each in workers if each.can_run(job.pipeline, job.phase, owner, job.machine)]


def unserved_text(pipeline: str, phase: str, machine: str | None) -> str:
    if phase == TASK_PHASE:
        return f"no live protected worker has the task {pipeline!r} and reads its queue"
    place = f" on {machine}, where its files are" if machine else ""
    return f"no live worker serves phase {phase!r} of pipeline {pipeline!r}{place}"


def survey(tx: Transaction) -> list[Group]:
    totals = (
        func.count(),
        func.min(jobs.c.due_at),
        func.count(jobs.c.unserved_at),
        NOW - func.min(jobs.c.unserved_at),
    )
    return [Group(*row) for row in tx.execute(select(*_ALIKE, *totals).where(_DUE).group_by(*_ALIKE))]


def not_yet_due(tx: Transaction) -> list[tuple[Policy, str, str | None, str | None, int]]:
    """The jobs that sleep or wait for children: their policy, next phase, owner and machine, and how many."""
    alike = (jobs.c.policy, jobs.c.phase, jobs.c.fan, jobs.c.owner, jobs.c.machine)
    later = or_(and_(rows.has_status(Status.QUEUED), jobs.c.due_at > NOW), rows.has_status(Status.WAITING))
    found = tx.execute(select(*alike, func.count().label("jobs")).where(rows.LIVE, later).group_by(*alike))
    return [
        (policy.load(row.policy), phase, row.owner, row.machine, row.jobs)
        for row in found
        if (phase := Fan.of(row).then if row.fan else row.phase)
    ]


def _change(where: ColumnElement[bool], **values: object) -> int:
    with transaction() as tx:
        return tx.execute(update(jobs).where(rows.unlocked(where)).values(values)).rowcount


def unpublish_group(group: Group) -> None:
    _change(group.members, broker_queue=None)


def mark_unserved(group: Group, unserved: bool) -> None:
    """Start or clear the clock of its jobs' expiry."""
    if unserved and group.marked < group.count:
        _change(and_(group.members, jobs.c.unserved_at.is_(None)), unserved_at=NOW)
    elif group.marked and not unserved:
        _change(group.members, unserved_at=None)


def expire(group: Group, expires: float) -> None:
    overdue = select(jobs.c.id).where(group.members, jobs.c.unserved_at <= NOW - expires)
    error = f"expired after {expires:g} s: {unserved_text(group.pipeline, group.phase, group.machine)}"
    reason = Reason.UNCONFIRMED if group.is_out_in_celery else Reason.EXPIRED
    with reading() as tx:
        free = overdue.limit(_EXPIRE_AT_MOST).with_for_update(skip_locked=True, key_share=True)
        found = tx.execute(free).scalars().all()
    for job_id in found:
        with suppress(Locked), transaction(BRIEFLY) as tx:
            job = rows.lock_in_tree(tx, job_id)
            if tx.execute(overdue.where(jobs.c.id == job_id)).first():
                endings.stop(tx, job, Ending(Status.FAILED, reason, error))
                if group.is_out_in_celery:
                    alerts.record_unconfirmed(tx, str(group.broker_queue), job_id)


def longest_published(broker_queue: str, priority: int, count: int) -> set[tuple[str, int]]:
    """The id and version of the jobs that a broker queue would have delivered first."""
    query = select(jobs.c.id, jobs.c.version).where(
        _DUE, jobs.c.broker_queue == broker_queue, jobs.c.priority == priority
    )
    with reading() as tx:
        oldest = tx.execute(query.order_by(jobs.c.due_at, jobs.c.position).limit(count))
        return {(row.id, row.version) for row in oldest}


def unpublish(versions: set[tuple[str, int]]) -> int:
    """Have these versions published again, unless their jobs have moved on. Returns how many will be."""
    changed = 0
    for batch in rows.slices(sorted(versions), 500):
        these = and_(
            jobs.c.id.in_([job_id for job_id, _ in batch]), tuple_(jobs.c.id, jobs.c.version).in_(batch)
        )
        changed += _change(and_(these, rows.has_status(Status.QUEUED)), broker_queue=None)
    return changed


def expire_unstarted() -> None:
    """End the jobs that are past their `start_within`. They are top-level, so no parent need hear of it."""
    late = select(*rows.STATE).where(rows.LATE, rows.has_status(Status.QUEUED))
    with reading() as tx:
        if tx.execute(late.limit(1)).first() is None:
            return
    with transaction() as tx:
        found = tx.execute(late.limit(2_000).with_for_update(skip_locked=True, key_share=True)).all()
        error = "it had not started by the end of its `start_within`"
        endings.stop_all(tx, found, Ending(Status.FAILED, Reason.EXPIRED, error))
