"""Keeps live leases open, and closes dead ones."""

from collections.abc import Sequence

from sqlalchemy import select, update

from brakeline.ledger import rows, storable
from brakeline.ledger.database import NOW, reading, transaction
from brakeline.ledger.settling import Failed, Lease, settle_in
from brakeline.ledger.tables.engine import jobs, receipts
from brakeline.ledger.words import Outcome, Status

_REAP_AT_MOST = 25  # a round; the same thread has its own leases to renew


def still_held(leases: Sequence[Lease]) -> set[str]:
    """The tokens that may still write."""
    query = select(jobs.c.lease).where(
        jobs.c.id.in_([lease.job_id for lease in leases]), rows.has_status(Status.RUNNING)
    )
    with reading() as tx:
        return set(tx.execute(query).scalars())


def renew(
    lease: Lease, seconds: float, progress: tuple[float, float] | None = None, log_tail: str | None = None
) -> None:
    """Extend a lease. The run's progress and log go with it, so they outlive a worker that vanishes."""
    renewed = update(jobs).where(
        jobs.c.id == lease.job_id, jobs.c.lease == lease.token, rows.has_status(Status.RUNNING)
    )
    if progress:
        renewed = renewed.values(progress_done=progress[0], progress_total=progress[1])
    with transaction() as tx:
        if tx.execute(renewed.values(lease_until=NOW + seconds)).rowcount and log_tail:
            still_open = (receipts.c.job_id == lease.job_id, receipts.c.finished_at.is_(None))
            tx.execute(update(receipts).where(*still_open).values(log=storable.tail(log_tail)))


def release(lease: Lease) -> None:
    """Free the slot of a cancelled run whose process has now stopped."""
    mine = (jobs.c.id == lease.job_id, jobs.c.lease == lease.token, jobs.c.status != Status.RUNNING)
    with transaction() as tx:
        tx.execute(update(jobs).where(*mine).values(lease=None, lease_until=None))


def reap() -> bool:
    """Count expired leases as crashed attempts. True if there may be more."""
    expired = select(jobs.c.id, jobs.c.root_id, jobs.c.lease, jobs.c.status).where(
        jobs.c.lease.is_not(None), jobs.c.lease_until < NOW
    )
    with reading() as tx:
        found = tx.execute(expired.limit(_REAP_AT_MOST)).all()
    for job in found:
        lease = Lease(job.id, job.root_id, job.lease)
        if job.status != Status.RUNNING:
            release(lease)
            continue
        with transaction() as tx:
            rows.lock_in_tree(tx, job.id)
            if tx.execute(expired.where(jobs.c.id == job.id)).first():  # not renewed since the look above
                lost = Failed(Outcome.CRASHED, "the worker was lost: it stopped renewing its lease")
                settle_in(tx, lease, lost)
    return len(found) == _REAP_AT_MOST
