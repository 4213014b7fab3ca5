"""Looks over the queued jobs for those that nobody will take: unserved, orphaned, or with a lost message."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass

from sqlalchemy import ColumnElement, and_, func, or_, select, tuple_, update

from brakeline.errors import Locked
from brakeline.ledger import endings, policy, roster, rows
from brakeline.ledger.database import BRIEFLY, NOW, Transaction, reading, transaction
from brakeline.ledger.endings import Ending, Fan
from brakeline.ledger.policy import Policy
from brakeline.ledger.roster import Worker
from brakeline.ledger.tables.engine import jobs
from brakeline.ledger.words import Reason, Status
from brakeline.settings import settings

_EXPIRE_AT_MOST = 500  # a group, a round
_DUE = and_(rows.has_status(Status.QUEUED), rows.LIVE, jobs.c.due_at <= NOW)
_ALIKE = (
    jobs.c.pipeline,
    jobs.c.phase,
    jobs.c.owner,
    jobs.c.machine,
    jobs.c.lane,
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
    lane: str | None
    priority: int
    policy: str
    count: int
    oldest_due_at: float
    marked: int  # how many are already noted as unserved
    unserved_for: float | None

    def served_by(self, workers: Sequence[Worker]) -> bool:
        return any(each.can_run(self.pipeline, self.phase, self.owner, self.machine) for each in workers)

    @property
    def members(self) -> ColumnElement[bool]:
        return and_(_DUE, *(column == getattr(self, column.name) for column in _ALIKE))


def unserved_text(pipeline: str, phase: str, machine: str | None) -> str:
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


def tend(group: Group, workers: Sequence[Worker], proven: Collection[str], paused: bool) -> None:
    """Free a group from a dead owner or an unread lane, or run down its expiry.

    Only a `proven` worker stops that clock, or one that is restarted after each crash would stop it for ever.
    """
    if group.owner is not None and all(worker.id != group.owner for worker in workers):
        with transaction() as tx:
            roster.disown(tx, group.owner)
        return
    serving = [worker for worker in workers if group.served_by([worker])]
    if (paused or serving) and group.lane and not any(group.lane in worker.lanes for worker in serving):
        _change(group.members, lane=None)  # the pipeline has moved to another queue
    elif paused or any(worker.id in proven for worker in serving):
        if group.marked:
            _change(group.members, unserved_at=None)
    else:
        if group.marked < group.count:
            _change(and_(group.members, jobs.c.unserved_at.is_(None)), unserved_at=NOW)
        expires = policy.load(group.policy).expires
        time_to_prove = 2 * settings().lease_seconds if serving else 0
        if group.unserved_for is not None and group.unserved_for >= expires + time_to_prove:
            _expire(group, expires)


def _expire(group: Group, expires: float) -> None:
    overdue = select(jobs.c.id).where(group.members, jobs.c.unserved_at <= NOW - expires)
    error = f"expired after {expires:g} s: {unserved_text(group.pipeline, group.phase, group.machine)}"
    with reading() as tx:
        free = overdue.limit(_EXPIRE_AT_MOST).with_for_update(skip_locked=True, key_share=True)
        found = tx.execute(free).scalars().all()
    for job_id in found:
        with suppress(Locked), transaction(BRIEFLY) as tx:
            job = rows.lock_in_tree(tx, job_id)
            if tx.execute(overdue.where(jobs.c.id == job_id)).first():
                endings.stop(tx, job, Ending(Status.FAILED, Reason.EXPIRED, error))


def longest_published(lane: str, priority: int, count: int) -> set[tuple[str, int]]:
    """The id and step of the jobs that a lane would have delivered first."""
    query = select(jobs.c.id, jobs.c.step).where(_DUE, jobs.c.lane == lane, jobs.c.priority == priority)
    with reading() as tx:
        oldest = tx.execute(query.order_by(jobs.c.due_at, jobs.c.position).limit(count))
        return {(row.id, row.step) for row in oldest}


def unpublish(steps: set[tuple[str, int]]) -> int:
    """Have these steps published again, unless their jobs have moved on. Returns how many will be."""
    changed = 0
    for batch in rows.slices(sorted(steps), 500):
        these = and_(
            jobs.c.id.in_([job_id for job_id, _ in batch]), tuple_(jobs.c.id, jobs.c.step).in_(batch)
        )
        changed += _change(and_(these, rows.has_status(Status.QUEUED)), lane=None)
    return changed
