"""The claim: one transaction takes a job's lease and opens its receipt."""

from dataclasses import dataclass

from sqlalchemy import Double, bindparam, exists, func, insert, literal, select, update

from brakeline.errors import Locked
from brakeline.ledger import rows
from brakeline.ledger.database import NOW, Transaction, transaction
from brakeline.ledger.prepared import Prepared
from brakeline.ledger.rows import JobRow
from brakeline.ledger.tables.engine import jobs, pipelines, receipts
from brakeline.ledger.words import Outcome, Status
from brakeline.settings import settings


@dataclass(frozen=True)
class Request:
    """What a worker asks for: this step of this job, which it takes to be this phase."""

    job_id: str
    step: int
    pipeline: str
    phase: str
    worker: str
    token: str
    lease_seconds: float
    limit: int | None = None


_THIS_STEP = (
    jobs.c.id == bindparam("job"),
    jobs.c.step == bindparam("at_step"),
    jobs.c.status == Status.QUEUED.value,
)
_TAKE_LEASE = (
    update(jobs)
    .where(
        *_THIS_STEP,
        jobs.c.pipeline == bindparam("of_pipeline"),
        jobs.c.phase == bindparam("at_phase"),
        jobs.c.due_at <= NOW,
        ~exists().where(pipelines.c.name == bindparam("of_pipeline"), pipelines.c.paused),
    )
    .values(
        status=Status.RUNNING.value,
        lease=bindparam("token"),
        lease_until=NOW + bindparam("seconds", type_=Double),
        lane=None,
        unserved_at=None,
        progress_done=None,
        progress_total=None,
    )
    .returning(jobs)
)
_OPEN_RECEIPT = insert(receipts).values(outcome=Outcome.RUNNING.value, started_at=NOW)
_TAKEN = _TAKE_LEASE.cte("taken")
_OPENED = insert(receipts).from_select(
    ["job_id", "attempt", "phase", "worker", "outcome", "started_at"],
    select(
        _TAKEN.c.id,
        _TAKEN.c.attempt,
        _TAKEN.c.phase,
        bindparam("worker"),
        literal(Outcome.RUNNING.value),
        NOW,
    ),
)
_BOTH_AT_ONCE = Prepared(select(_TAKEN).add_cte(_OPENED.cte("opened")))
_UNPUBLISH = update(jobs).where(rows.unlocked(*_THIS_STEP)).values(lane=None)
_LOCK_WAIT = 1.0  # the slot then goes to another job, and the dispatcher sends this one again


def open_leases(tx: Transaction, pipeline: str) -> int:
    count = select(func.count()).where(jobs.c.pipeline == pipeline, jobs.c.lease.is_not(None))
    return int(tx.execute(count).scalar_one())


def _has_room(tx: Transaction, request: Request) -> bool:
    if request.limit is None:
        return True
    # Without the lock, two claims would each count before the other committed.
    tx.lock(f"limit:{request.pipeline}")
    return open_leases(tx, request.pipeline) < request.limit


def claim(request: Request) -> JobRow | None:
    """The job's whole row. None if the message is stale or doubled, or a limit, pause or lock holds it."""
    try:
        return _claim(request)
    except Locked:
        return None


def _claim(request: Request) -> JobRow | None:
    this_step = {"job": request.job_id, "at_step": request.step}
    wanted = this_step | {
        "of_pipeline": request.pipeline,
        "at_phase": request.phase,
        "token": request.token,
        "seconds": request.lease_seconds,
    }
    if request.limit is None and not settings().embedded:
        job = _BOTH_AT_ONCE.first(wanted | {"worker": request.worker}, _LOCK_WAIT)
        if job is not None:
            return job
    with transaction(_LOCK_WAIT) as tx:
        job = tx.execute(_TAKE_LEASE, wanted).first() if _has_room(tx, request) else None
        if job is None:
            tx.execute(_UNPUBLISH, this_step)
            return None
        receipt = {"job_id": job.id, "attempt": job.attempt, "phase": job.phase, "worker": request.worker}
        tx.execute(_OPEN_RECEIPT, receipt)
        return job


def recover(request: Request) -> JobRow | None:
    """The claim that committed just as the connection broke, if one did."""
    with transaction() as tx:
        held = select(jobs).where(
            jobs.c.id == request.job_id, jobs.c.lease == request.token, rows.has_status(Status.RUNNING)
        )
        return tx.execute(held).first()


def hand_back(job_id: str, step: int) -> None:
    """The message reached a worker that cannot run it. The job is as it was, but unpublished."""
    with transaction() as tx:
        tx.execute(_UNPUBLISH, {"job": job_id, "at_step": step})
