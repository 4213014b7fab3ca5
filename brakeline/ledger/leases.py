"""Keeps live leases open, and closes dead ones. Nothing here waits for a locked job."""

import secrets
from collections.abc import Collection, Sequence
from dataclasses import replace

from sqlalchemy import func, select, update

from brakeline.core import policy, serialization
from brakeline.core.states import Outcome, Status
from brakeline.core.verdicts import Failed, Lease
from brakeline.ledger import outages, rows
from brakeline.ledger.database import BRIEFLY, NOW, reading, transaction
from brakeline.ledger.rows import JobRow
from brakeline.ledger.settling import settle_in
from brakeline.ledger.tables import jobs, receipts

NOT_RECORDED = "the run was not recorded: the job was cancelled, or the lease was lost"
_LEASED = jobs.c.lease.is_not(None)
_EXPIRED = select(jobs.c.id, jobs.c.root_id, jobs.c.lease, jobs.c.status).where(
    _LEASED, jobs.c.lease_until < NOW
)


def new_token(worker_id: str) -> str:
    return f"{worker_id}.{secrets.token_hex(12)}"


def still_held(leases: Collection[Lease]) -> set[str]:
    """The tokens that may still write."""
    query = select(jobs.c.lease).where(
        jobs.c.id.in_([lease.job_id for lease in leases]), rows.has_status(Status.RUNNING)
    )
    with reading() as tx:
        return set(tx.execute(query).scalars())


def lost_leases(tokens: Collection[str], margin: float | None) -> set[str]:
    """Which of these no longer hold. With `margin`, so does one under a `limit` that expires that soon."""
    query = select(jobs.c.lease, jobs.c.policy, (jobs.c.lease_until - NOW).label("left"))
    with reading() as tx:
        found = tx.execute(
            query.where(_LEASED, jobs.c.lease.in_(tokens), rows.has_status(Status.RUNNING))
        ).all()
    return set(tokens) - {
        job.lease
        for job in found
        if margin is None or job.left > margin or not policy.load(job.policy).limited
    }


def leases_of_cancelled_runs() -> list[str]:
    """The tokens of runs whose job has ended, and whose process has not been seen to stop."""
    with reading() as tx:
        return list(
            tx.execute(select(jobs.c.lease).where(_LEASED, jobs.c.status != Status.RUNNING)).scalars()
        )


def renew(
    lease: Lease, seconds: float, progress: tuple[float, float] | None = None, log_tail: str | None = None
) -> bool:
    """Extend a lease. The run's progress and log go with it, so they outlive a worker that vanishes."""
    renewed = update(jobs).where(
        rows.unlocked(jobs.c.id == lease.job_id, jobs.c.lease == lease.token, rows.has_status(Status.RUNNING))
    )
    if progress:
        renewed = renewed.values(progress_done=progress[0], progress_total=progress[1])
    with transaction() as tx:
        if not tx.execute(renewed.values(lease_until=NOW + seconds)).rowcount:
            return False
        if log_tail:
            still_open = select(receipts.c.id).where(
                receipts.c.job_id == lease.job_id, receipts.c.finished_at.is_(None)
            )
            free = still_open.with_for_update(skip_locked=True).correlate(None)
            tx.execute(
                update(receipts).where(receipts.c.id.in_(free)).values(log=serialization.tail(log_tail))
            )
    return True


def renew_all(leases: Sequence[Lease], seconds: float) -> None:
    for some in rows.slices(leases, 500):
        held = (
            jobs.c.id.in_([each.job_id for each in some]),
            jobs.c.lease.in_([each.token for each in some]),
        )
        with transaction() as tx:
            tx.execute(update(jobs).where(rows.unlocked(*held)).values(lease_until=NOW + seconds))


def release(lease: Lease) -> None:
    """Free the slot of a cancelled run whose process has now stopped. A locked one is left to expire."""
    mine = (jobs.c.id == lease.job_id, jobs.c.lease == lease.token, jobs.c.status != Status.RUNNING)
    with transaction() as tx:
        tx.execute(update(jobs).where(rows.unlocked(*mine)).values(lease=None, lease_until=None))


def expired_leases() -> Sequence[JobRow]:
    """In any order, so that those whose tree is locked cannot use up every round."""
    with reading() as tx:
        return tx.execute(_EXPIRED.order_by(func.random()).with_for_update(skip_locked=True, read=True)).all()


def reap(job: JobRow) -> None:
    """Count an expired lease as a crashed run. Raises `Locked`."""
    lease = Lease(job.id, job.root_id, job.lease)
    if job.status != Status.RUNNING:
        release(lease)
        return
    with transaction(BRIEFLY) as tx:
        rows.lock_in_tree(tx, job.id)
        if tx.execute(_EXPIRED.where(jobs.c.id == job.id)).first():  # not renewed since it was found
            lease = replace(lease, outage=outages.holding(tx, rows.find(tx, job.id)))
            settle_in(
                tx, lease, Failed(Outcome.CRASHED, "the worker was lost: it stopped renewing its lease")
            )
