"""The claim: one transaction takes a job's lease and opens its receipt."""

from dataclasses import dataclass
from typing import Any

from sqlalchemy import (
    Double,
    FromClause,
    Insert,
    Integer,
    Update,
    bindparam,
    case,
    exists,
    insert,
    literal,
    null,
    select,
    update,
)

from brakeline.core.limits import UNLIMITED, Limits
from brakeline.core.policy import UNDO, Policy
from brakeline.core.states import Outcome, Status
from brakeline.errors import Locked
from brakeline.ledger import limits, outages, rows
from brakeline.ledger.database import BRIEFLY, NOW, Transaction, transaction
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
    limits: Limits = UNLIMITED
    has_outage_brake: bool = False


@dataclass(frozen=True)
class TaskRequest:
    """What a protected worker asks for: this sending of this job, under the policy that its code has."""

    job_id: str
    sending: str
    policy: Policy
    worker: str
    token: str
    lease_seconds: float
    limits: Limits = UNLIMITED
    has_outage_brake: bool = False
    partition: str = ""  # for a job whose sender lacks the task's code

    @property
    def pipeline(self) -> str:
        return self.policy.pipeline

    @property
    def phase(self) -> str:
        return self.policy.first_phase


_QUEUED = (jobs.c.id == bindparam("job"), jobs.c.status == Status.QUEUED.value)
_THIS_VERSION = (*_QUEUED, jobs.c.version == bindparam("at_version"))
_THIS_SENDING = (*_QUEUED, jobs.c.sending == bindparam("at_version"))
NOT_PAUSED = ~exists().where(pipelines.c.name == bindparam("of_pipeline"), pipelines.c.paused)
LEASED: dict[str, Any] = {
    "status": Status.RUNNING.value,
    "lease": bindparam("new_token"),
    "lease_until": NOW + bindparam("seconds", type_=Double),
    **dict.fromkeys(("broker_queue", "unserved_at", "progress_done", "progress_total"), null()),
}
FOR_A_RUN = [column for column in jobs.c if column.name not in ("message", "results")]
_LEASING = update(jobs).values(LEASED)
TAKE_LEASE = _LEASING.where(
    *_THIS_VERSION,
    jobs.c.pipeline == bindparam("of_pipeline"),
    jobs.c.phase == bindparam("at_phase"),
    jobs.c.due_at <= NOW,
    ~rows.LATE,
    jobs.c.follows.is_(None) | ~jobs.c.pipeline.endswith(UNDO) | rows.UNDO_MAY_START,
    NOT_PAUSED,
).returning(*FOR_A_RUN)
_TAKE_TASKS_LEASE = (
    # Celery's timer, on its own clock, decides when a message that is out is due.
    _LEASING.where(*_THIS_SENDING, (jobs.c.due_at <= NOW) | jobs.c.broker_queue.is_not(None), NOT_PAUSED)
    .values(
        policy=bindparam("rules"),
        cap=case((jobs.c.attempt == 1, bindparam("attempts", type_=Integer)), else_=jobs.c.cap),
        waits=0,
        held_until=None,
    )
    .returning(
        *jobs.c["id", "attempt", "phase", "phase_retries", "lineage", "generation", "partition", "trace"],
        *jobs.c["pipeline", "cap", "waits", "retries", "retrying_since", "due_at"],
    )
)


def open_receipt(job: FromClause) -> Insert:
    opened = select(
        *job.c["id", "attempt", "phase"], bindparam("by_worker"), literal(Outcome.RUNNING.value), NOW
    )
    return insert(receipts).from_select(
        ["job_id", "attempt", "phase", "worker", "outcome", "started_at"], opened
    )


_CLAIM = Statement(TAKE_LEASE, then=[open_receipt])
_UNPUBLISH = update(jobs).where(rows.unlocked(*_THIS_VERSION)).values(broker_queue=None)
_CLAIM_TASK = Statement(_TAKE_TASKS_LEASE, then=[open_receipt])
_UNPUBLISH_TASK = update(jobs).where(rows.unlocked(*_THIS_SENDING)).values(broker_queue=None, held_until=None)
_LOCK_WAIT = 1.0  # the slot then goes to another job, and the dispatcher sends this one again


def parameters(request: Request | TaskRequest) -> dict[str, Any]:
    leasing = {"new_token": request.token, "seconds": request.lease_seconds}
    return leasing | {"job": request.job_id, "by_worker": request.worker}


def conditions(request: Request) -> dict[str, Any]:
    return {"at_version": request.version, "of_pipeline": request.pipeline, "at_phase": request.phase}


def claim(request: Request) -> JobRow | None:
    """The job's whole row. None if the message is stale or doubled, or a limit, pause or lock holds it."""
    try:
        return _claim(request, _CLAIM, _UNPUBLISH, conditions(request), _LOCK_WAIT)
    except Locked:
        return None


def claim_task(request: TaskRequest) -> JobRow | None:
    """None if that sending is not queued, or a limit or pause holds it. The ledger then has it back."""
    rules = request.policy
    wanted = {
        "at_version": request.sending,
        "of_pipeline": rules.pipeline if rules.enforce else "",
        "rules": rules.stored,
        "attempts": rules.max_retries + 1,
    }
    return _claim(request, _CLAIM_TASK, _UNPUBLISH_TASK, wanted, BRIEFLY)


def _claim(
    request: Request | TaskRequest,
    taking: Statement,
    unpublish: Update,
    wanted: dict[str, Any],
    lock_wait: float,
) -> JobRow | None:
    wanted |= parameters(request)
    if not (request.limits or request.has_outage_brake) and (job := taking.first(wanted, lock_wait)):
        return job
    with transaction(lock_wait) as tx:
        if isinstance(request, TaskRequest) and request.partition:
            unplaced = update(jobs).where(jobs.c.id == request.job_id, jobs.c.partition != request.partition)
            tx.execute(unplaced.values(partition=request.partition))
        job = taking.first_in(tx, wanted) if _has_room(tx, request) else None
        if job is None:
            tx.execute(unpublish, wanted)
            return None
        limits.note_start(tx, job.id, request.pipeline, job.partition, request.token, request.limits)
        if request.has_outage_brake:
            outages.note_start(tx, request.pipeline, request.phase, job.id)
        return job


def _has_room(tx: Transaction, request: Request | TaskRequest) -> bool:
    if request.has_outage_brake and not outages.admits(tx, request.pipeline, request.phase):
        return False
    return limits.admits(tx, request.job_id, request.pipeline, request.limits)


def recover(request: Request | TaskRequest) -> JobRow | None:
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
