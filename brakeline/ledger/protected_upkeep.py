"""Protected tasks' messages that are held, due or missing, and the endings that Celery has not heard of."""

from collections.abc import Collection, Sequence

from sqlalchemy import ColumnElement, and_, func, select, update

from brakeline.core.policy import TASK_PHASE
from brakeline.core.states import Reason, Status
from brakeline.ledger import alerts, endings, rows
from brakeline.ledger.database import NOW, reading, transaction
from brakeline.ledger.endings import Ending
from brakeline.ledger.protected import known_to_celery
from brakeline.ledger.rows import JobRow
from brakeline.ledger.tables import jobs, receipts

_IN_FLIGHT = 2.0  # seconds for a message to go from the ledger to the broker
_TELL_AGAIN = 60
_QUEUED = and_(rows.LIVE, rows.has_status(Status.QUEUED), jobs.c.phase == TASK_PHASE)
_LAST_OUTCOME = (
    select(receipts.c.outcome).where(receipts.c.job_id == jobs.c.id).order_by(receipts.c.id.desc()).limit(1)
).label("outcome")
_SHOWN = jobs.c["id", "version", "pipeline", "sending", "message", "policy", "waits", "due_at"]


def hold(job_ids: Sequence[str], seconds: float) -> None:
    """Say that these are not missing, though they are not in their queue."""
    for some in rows.slices(job_ids, 500):
        with transaction() as tx:
            tx.execute(
                update(jobs)
                .where(rows.unlocked(jobs.c.id.in_(some), _QUEUED))
                .values(held_until=NOW + seconds)
            )


def _expected(queue: str, tasks: Collection[str]) -> ColumnElement[bool]:
    unheld = jobs.c.held_until.is_(None) | (jobs.c.held_until < NOW)
    sent = and_(jobs.c.broker_queue == queue, jobs.c.due_at <= NOW - _IN_FLIGHT)
    return and_(_QUEUED, jobs.c.pipeline.in_(tasks), sent, unheld)


def count_expected(queue: str, tasks: Collection[str]) -> int:
    with reading() as tx:
        return int(tx.execute(select(func.count()).where(_expected(queue, tasks))).scalar_one())


def longest_expected(queue: str, tasks: Collection[str], count: int) -> list[tuple[str, int]]:
    oldest = select(jobs.c.id, jobs.c.version).where(_expected(queue, tasks)).order_by(jobs.c.due_at)
    with reading() as tx:
        return [(job.id, job.version) for job in tx.execute(oldest.limit(count))]


def with_messages(job_ids: Sequence[str]) -> Sequence[JobRow]:
    with reading() as tx:
        return tx.execute(select(*_SHOWN, _LAST_OUTCOME).where(jobs.c.id.in_(job_ids), _QUEUED)).all()


def _unmoved(found: Sequence[JobRow]) -> ColumnElement[bool]:
    same = jobs.c.sending.in_([job.sending for job in found])
    return and_(jobs.c.id.in_([job.id for job in found]), same, _QUEUED, jobs.c.broker_queue.is_not(None))


def resend(missing: Sequence[JobRow]) -> None:
    """`waits` counts these, so that a message which something keeps dropping is not sent for ever."""
    with transaction() as tx:
        tx.execute(
            update(jobs)
            .where(rows.unlocked(_unmoved(missing)))
            .values(broker_queue=None, waits=jobs.c.waits + 1)
        )


def end_missing(missing: Sequence[JobRow], queue: str, ending: Ending) -> None:
    """Celery is told nothing. Unconfirmed jobs raise one alert a queue and episode."""
    with transaction() as tx:
        free = select(*rows.STATE).where(_unmoved(missing)).with_for_update(skip_locked=True, key_share=True)
        ended = tx.execute(free).all()
        endings.stop_all(tx, ended, ending)
        tx.execute(
            update(jobs).where(jobs.c.id.in_([job.id for job in ended])).values(known_to_celery(ending))
        )
        if ended and ending.reason == Reason.UNCONFIRMED:
            alerts.record_unconfirmed(tx, queue, ended[0].id)


def take_unsent(count: int, tasks: Collection[str]) -> Sequence[JobRow]:
    """Whether due or not. The caller publishes each, and then marks it."""
    unsent = select(*_SHOWN).where(_QUEUED, jobs.c.broker_queue.is_(None), jobs.c.pipeline.in_(tasks))
    with reading() as tx:
        return tx.execute(unsent.order_by(jobs.c.due_at).limit(count)).all()


def mark_published(job_id: str, queue: str) -> None:
    with transaction() as tx:
        tx.execute(update(jobs).where(jobs.c.id == job_id, _QUEUED).values(broker_queue=queue))


def take_untold(tasks: Collection[str]) -> Sequence[JobRow]:
    """One is offered again a minute later, unless it has been marked as told."""
    untold = (jobs.c.tell_at <= NOW, jobs.c.lease.is_(None), jobs.c.pipeline.in_(tasks))
    with reading() as tx:
        if not (found := tx.execute(select(jobs.c.id).where(*untold).limit(20)).scalars().all()):
            return []
    with transaction() as tx:
        taken = (
            update(jobs).where(rows.unlocked(jobs.c.id.in_(found), *untold)).values(tell_at=NOW + _TELL_AGAIN)
        )
        mine = tx.execute(taken.returning(jobs.c.id)).scalars().all()
        told = select(*rows.STATE, jobs.c.message, _LAST_OUTCOME)
        return tx.execute(told.where(jobs.c.id.in_(mine))).all()


def mark_told(job_id: str) -> None:
    with transaction() as tx:
        tx.execute(update(jobs).where(jobs.c.id == job_id).values(tell_at=None))
