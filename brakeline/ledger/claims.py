"""The claim: one transaction takes a job's lease and opens its receipt."""

from dataclasses import dataclass

from sqlalchemy import Double, FromClause, Insert, bindparam, exists, func, insert, literal, select, update

from brakeline.core.states import Outcome, Status
from brakeline.errors import Locked
from brakeline.ledger import rows
from brakeline.ledger.database import NOW, Transaction, transaction
from brakeline.ledger.rows import JobRow
from brakeline.ledger.statements import Statement
from brakeline.ledger.tables import jobs, pipelines, receipts


@dataclass(frozen=True)
class Request:
    """What a worker asks for: this version of this job, which it takes to be this phase."""

    job_id: str
    version: int
    pipeline: str
    phase: str
    worker: str
    token: str
    lease_seconds: float
    limit: int | None = None


_THIS_VERSION = (
    jobs.c.id == bindparam("job"),
    jobs.c.version == bindparam("at_version"),
    jobs.c.status == Status.QUEUED.value,
)
_TAKE_LEASE = (
    update(jobs)
    .where(
        *_THIS_VERSION,
        jobs.c.pipeline == bindparam("of_pipeline"),
        jobs.c.phase == bindparam("at_phase"),
        jobs.c.due_at <= NOW,
        ~exists().where(pipelines.c.name == bindparam("of_pipeline"), pipelines.c.paused),
    )
    .values(
        status=Status.RUNNING.value,
        lease=bindparam("token"),
        lease_until=NOW + bindparam("seconds", type_=Double),
        broker_queue=None,
        unserved_at=None,
        progress_done=None,
        progress_total=None,
    )
    .returning(jobs)
)


def _open_receipt(job: FromClause) -> Insert:
    opened = select(
        *job.c["id", "attempt", "phase"], bindparam("by_worker"), literal(Outcome.RUNNING.value), NOW
    )
    return insert(receipts).from_select(
        ["job_id", "attempt", "phase", "worker", "outcome", "started_at"], opened
    )


_CLAIM = Statement(_TAKE_LEASE, then=_open_receipt)
_UNPUBLISH = update(jobs).where(rows.unlocked(*_THIS_VERSION)).values(broker_queue=None)
_LOCK_WAIT = 1.0  # the slot then goes to another job, and the dispatcher sends this one again


def open_leases(tx: Transaction, pipeline: str) -> int:
    count = select(func.count()).where(jobs.c.pipeline == pipeline, jobs.c.lease.is_not(None))
    return int(tx.execute(count).scalar_one())


def claim(request: Request) -> JobRow | None:
    """The job's whole row. None if the message is stale or doubled, or a limit, pause or lock holds it."""
    try:
        return _claim(request)
    except Locked:
        return None


def _claim(request: Request) -> JobRow | None:
    this_version = {"job": request.job_id, "at_version": request.version}
    wanted = this_version | {
        "of_pipeline": request.pipeline,
        "at_phase": request.phase,
        "token": request.token,
        "seconds": request.lease_seconds,
        "by_worker": request.worker,
    }
    if request.limit is None and (job := _CLAIM.first(wanted, _LOCK_WAIT)):
        return job
    with transaction(_LOCK_WAIT) as tx:
        job = _CLAIM.first_in(tx, wanted) if _has_room(tx, request) else None
        if job is None:
            tx.execute(_UNPUBLISH, this_version)
        return job


def _has_room(tx: Transaction, request: Request) -> bool:
    if request.limit is None:
        return True
    # Without the lock, two claims would each count before the other committed.
    tx.lock(f"limit:{request.pipeline}")
    return open_leases(tx, request.pipeline) < request.limit


def recover(request: Request) -> JobRow | None:
    """The claim that committed just as the connection broke, if one did."""
    with transaction() as tx:
        held = select(jobs).where(
            jobs.c.id == request.job_id, jobs.c.lease == request.token, rows.has_status(Status.RUNNING)
        )
        return tx.execute(held).first()


def hand_back(job_id: str, version: int) -> None:
    """The message reached a worker that cannot run it. The job is as it was, but unpublished."""
    with transaction() as tx:
        tx.execute(_UNPUBLISH, {"job": job_id, "at_version": version})
