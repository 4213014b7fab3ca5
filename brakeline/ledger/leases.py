"""Keeps live leases open, and closes dead ones. Nothing here waits for a locked job."""

import secrets
import time
from collections.abc import Collection
from contextlib import suppress

from sqlalchemy import func, select, update

from brakeline.errors import Locked
from brakeline.ledger import policy, roster, rows, storable
from brakeline.ledger.database import BRIEFLY, NOW, reading, transaction
from brakeline.ledger.rows import JobRow
from brakeline.ledger.settling import Failed, Lease, settle_in
from brakeline.ledger.tables.engine import jobs, receipts
from brakeline.ledger.words import Outcome, Status

NOT_RECORDED = "the run was not recorded: the job was cancelled, or the lease was lost"
_REAP_SECONDS = 0.5  # a round; the same thread has its own leases to renew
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


def lost(tokens: Collection[str], margin: float | None) -> set[str]:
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


def of_cancelled_runs() -> list[str]:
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
            tx.execute(update(receipts).where(receipts.c.id.in_(free)).values(log=storable.tail(log_tail)))
    return True


def release(lease: Lease) -> None:
    """Free the slot of a cancelled run whose process has now stopped. A locked one is left to expire."""
    mine = (jobs.c.id == lease.job_id, jobs.c.lease == lease.token, jobs.c.status != Status.RUNNING)
    with transaction() as tx:
        tx.execute(update(jobs).where(rows.unlocked(*mine)).values(lease=None, lease_until=None))


class Reaper:
    """Counts expired leases as crashed attempts.

    A lease also expires while its row is locked. So one whose worker is alive must be seen expired and
    unlocked for `grace` seconds, which is that worker's time to renew it.
    """

    def __init__(self, grace: float) -> None:
        self._grace = grace
        self._seen: dict[str, float] = {}

    def reap(self) -> bool:
        """True if there are more."""
        # In any order, so that those whose tree is locked cannot use up every round.
        free = _EXPIRED.order_by(func.random()).with_for_update(skip_locked=True, read=True)
        with reading() as tx:
            found = tx.execute(free).all()
            alive = set(tx.execute(roster.LIVE_IDS).scalars()) if found else set()
        started = time.monotonic()
        self._seen = {job.lease: self._seen.get(job.lease, started) for job in found}
        for job in found:
            if time.monotonic() > started + _REAP_SECONDS:
                return True
            if job.lease.partition(".")[0] not in alive or started >= self._seen[job.lease] + self._grace:
                with suppress(Locked):
                    _reap(job)
        return False


def _reap(job: JobRow) -> None:
    lease = Lease(job.id, job.root_id, job.lease)
    if job.status != Status.RUNNING:
        release(lease)
        return
    with transaction(BRIEFLY) as tx:
        rows.lock_in_tree(tx, job.id)
        if tx.execute(_EXPIRED.where(jobs.c.id == job.id)).first():  # not renewed since it was found
            settle_in(
                tx, lease, Failed(Outcome.CRASHED, "the worker was lost: it stopped renewing its lease")
            )
