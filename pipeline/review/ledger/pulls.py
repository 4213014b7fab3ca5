"""What is known of GitHub's pull requests: the newest state of each, its heads' jobs, and deliveries."""

from typing import NamedTuple

import sqlalchemy as sa

from brakeline import ledger
from brakeline.core.states import Reason, Status
from brakeline.ledger import rows
from brakeline.ledger.database import NOW, Transaction, reading, transaction, upsert
from brakeline.ledger.tables import jobs
from brakeline.pipeline.review.tables import deliveries, heads, pulls

_DELIVERY_SECONDS = 30 * 86_400  # GitHub lets a person redeliver for a few days
_FORGOTTEN_AT_ONCE = 5_000

_LIVE_REVIEWS = sa.select(heads.c.job_id).join_from(heads, jobs, jobs.c.id == heads.c.job_id).where(rows.LIVE)


class Seen(NamedTuple):
    head: str
    state: str
    updated_at: float


class HeadJob(NamedTuple):
    id: str
    status: Status | None
    """None once the job has been pruned."""
    reason: Reason | None


def lock(tx: Transaction, slug: str, number: int) -> Seen | None:
    """Take the pull request for this transaction, and return the newest state seen of it."""
    tx.lock(f"pull:{slug}#{number}")
    query = sa.select(*(pulls.c[name] for name in Seen._fields))
    found = tx.execute(query.where(pulls.c.slug == slug, pulls.c.number == number)).first()
    return Seen(*found) if found else None


def remember(tx: Transaction, slug: str, number: int, seen: Seen) -> None:
    insert = upsert(tx, pulls).values(slug=slug, number=number, **seen._asdict())
    tx.execute(insert.on_conflict_do_update(index_elements=["slug", "number"], set_=seen._asdict()))


def forget(slug: str, number: int) -> None:
    with transaction() as tx:
        tx.execute(sa.delete(pulls).where(pulls.c.slug == slug, pulls.c.number == number))


def last_seen_open(slug: str) -> set[int]:
    query = sa.select(pulls.c.number).where(pulls.c.slug == slug, pulls.c.state.in_(("open", "draft")))
    with reading() as tx:
        return set(tx.execute(query).scalars())


def job_of(tx: Transaction, slug: str, number: int, head: str) -> HeadJob | None:
    query = sa.select(heads.c.job_id, jobs.c.status, jobs.c.reason).where(
        _of(slug, number), heads.c.head == head
    )
    found = tx.execute(query.select_from(heads.outerjoin(jobs, jobs.c.id == heads.c.job_id))).first()
    return HeadJob(*found) if found else None


def assign(tx: Transaction, slug: str, number: int, head: str, job_id: str) -> None:
    insert = upsert(tx, heads).values(slug=slug, number=number, head=head, job_id=job_id)
    tx.execute(
        insert.on_conflict_do_update(index_elements=["slug", "number", "head"], set_={"job_id": job_id})
    )


def unassign(slug: str, number: int, job_id: str) -> None:
    """The job will not post after all, so its head counts as not reviewed."""
    with transaction() as tx:
        tx.execute(sa.delete(heads).where(_of(slug, number), heads.c.job_id == job_id))


def has_live_review(slug: str, number: int) -> bool:
    with reading() as tx:
        return tx.execute(_LIVE_REVIEWS.where(_of(slug, number))).first() is not None


def stop_reviews(tx: Transaction, slug: str, number: int, keep: str | None, reason: Reason, why: str) -> int:
    """Cancel the live reviews of every head but `keep`. Should one return, it counts as not reviewed."""
    live = _LIVE_REVIEWS.where(_of(slug, number), heads.c.head != (keep or "")).order_by(heads.c.job_id)
    stopped = tx.execute(live).scalars().all()
    for job_id in stopped:
        ledger.cancel_in(tx, job_id, reason, why)
        tx.execute(sa.delete(heads).where(_of(slug, number), heads.c.job_id == job_id))
    return len(stopped)


def earlier_outcome(tx: Transaction, delivery: str) -> str | None:
    """What came of this delivery, if it has been received before. A second one at the same time waits."""
    tx.lock(f"delivery:{delivery}")
    return tx.execute(sa.select(deliveries.c.outcome).where(deliveries.c.id == delivery)).scalar()


def record_delivery(tx: Transaction, delivery: str, outcome: str) -> None:
    tx.execute(sa.insert(deliveries).values(id=delivery, received_at=NOW, outcome=outcome))


def forget_old_deliveries() -> None:
    old = sa.select(deliveries.c.id).where(deliveries.c.received_at < NOW - _DELIVERY_SECONDS)
    with transaction() as tx:
        tx.execute(
            sa.delete(deliveries).where(deliveries.c.id.in_(old.limit(_FORGOTTEN_AT_ONCE).correlate(None)))
        )


def _of(slug: str, number: int) -> sa.ColumnElement[bool]:
    return sa.and_(heads.c.slug == slug, heads.c.number == number)
