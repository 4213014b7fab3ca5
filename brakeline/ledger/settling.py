"""The settle: close a run's receipt and move its job, if the lease still holds."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

from sqlalchemy import Double, bindparam, func, null, select, update

from brakeline.ledger import brakes, endings, ids, policy, rows, storable
from brakeline.ledger.creation import NewJob, create_derived
from brakeline.ledger.database import NOW, Transaction, transaction
from brakeline.ledger.endings import Ending, Fan
from brakeline.ledger.messages import Message
from brakeline.ledger.policy import Policy
from brakeline.ledger.prepared import Prepared
from brakeline.ledger.rows import JobRow
from brakeline.ledger.tables.engine import jobs, receipts
from brakeline.ledger.words import Outcome, Reason, Status
from brakeline.settings import settings

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Finished:
    result: str  # JSON
    next_phase: str | None
    next_lane: str | None = None  # given when the caller will publish the next phase itself
    alone: bool = False  # the job has no parent and no follow-up, so its ending touches no other row


@dataclass(frozen=True)
class Child:
    payload: str  # JSON
    machine: str | None = None


@dataclass(frozen=True)
class FannedOut:
    policy: Policy
    children: Sequence[Child]
    next_phase: str | None
    partial: bool = False
    carry: str | None = None  # JSON


@dataclass(frozen=True)
class Deferred:
    seconds: float
    max_waits: int
    why: str


@dataclass(frozen=True)
class Failed:
    outcome: Outcome
    error: str
    traceback: str | None = None
    by_shutdown: bool = False  # the job was not at fault, so it runs again with no backoff


Verdict: TypeAlias = Finished | FannedOut | Deferred | Failed


@dataclass(frozen=True)
class Lease:
    job_id: str
    root_id: str
    token: str


@dataclass(frozen=True)
class Settled:
    message: Message | None = None  # for the caller to publish
    error: str | None = None  # as the receipt has it, if the run counted as a failed attempt


_HELD = (
    jobs.c.id == bindparam("job"),
    jobs.c.lease == bindparam("token"),
    jobs.c.status == Status.RUNNING.value,
)
_GIVE_UP_LEASE = update(jobs).where(*_HELD).values(lease=None, lease_until=None).returning(*rows.STATE)
# Between a run and the decision on it, the job is queued and unpublished. Nobody else sees that.
_PARK = _GIVE_UP_LEASE.values(status=Status.QUEUED.value)
_NEXT = {"step": jobs.c.step + 1, "due_at": NOW + bindparam("delay", type_=Double)}
_ADVANCE = _PARK.values(_NEXT)
_MOVE = update(jobs).where(jobs.c.id == bindparam("job")).values(_NEXT)
_CLOSE_RECEIPT = (
    update(receipts)
    .where(receipts.c.job_id == bindparam("job"), receipts.c.finished_at.is_(None))
    .values(finished_at=NOW)
)
_PHASE_DONE = {"waits": 0, "error": None, "carry": None, "failures": None}


def _finishing_at_once(**changes: Any) -> Prepared:
    moved = _GIVE_UP_LEASE.values(
        {name: null() if value is None else value for name, value in _PHASE_DONE.items()}
        | {"step": jobs.c.step + 1, "data": bindparam("result"), **changes}
    ).cte("moved")
    closed = (
        update(receipts)
        .where(receipts.c.job_id == select(moved.c.id).scalar_subquery(), receipts.c.finished_at.is_(None))
        .values(
            finished_at=NOW, outcome=Outcome.OK.value, log=func.coalesce(bindparam("tail"), receipts.c.log)
        )
    )
    wanted = moved.c["id", "attempt", "cap", "step", "pipeline", "phase", "priority", "lane"]
    return Prepared(select(*wanted).add_cte(closed.cte("closed")))


_ADVANCE_AT_ONCE = _finishing_at_once(
    status=Status.QUEUED.value, due_at=NOW, phase=bindparam("next_phase"), lane=bindparam("next_lane")
)
_SUCCEED_AT_ONCE = _finishing_at_once(status=Status.SUCCEEDED.value, ended_at=NOW)


def settle(
    lease: Lease, verdict: Verdict, log_tail: str | None = None, lock_wait: float | None = None
) -> Settled | None:
    """None, with nothing written, if the lease is no longer held."""
    if isinstance(verdict, Finished) and (verdict.next_phase or verdict.alone) and not settings().embedded:
        return _finish_at_once(lease, verdict, log_tail)
    with transaction(lock_wait) as tx:
        return settle_in(tx, lease, verdict, log_tail)


def _finish_at_once(lease: Lease, verdict: Finished, log_tail: str | None) -> Settled | None:
    """What `settle_in` does with the two commonest verdicts, in one statement."""
    given = {"job": lease.job_id, "token": lease.token, "tail": storable.tail(log_tail or None)}
    job = (_ADVANCE_AT_ONCE if verdict.next_phase else _SUCCEED_AT_ONCE).first(given | vars(verdict))
    if job is not None and verdict.next_phase is None:
        endings.announce(job, Ending(Status.SUCCEEDED))
    return None if job is None else _moved(job)


def _moved(job: JobRow) -> Settled:
    if job.lane is None:
        return Settled()
    return Settled(Message(job.id, job.attempt, job.step, job.pipeline, job.phase, job.priority, job.lane))


def settle_in(tx: Transaction, lease: Lease, verdict: Verdict, log_tail: str | None = None) -> Settled | None:
    held: dict[str, Any] = {"job": lease.job_id, "token": lease.token}
    close = partial(_close_receipt, tx, lease.job_id, log_tail)
    if isinstance(verdict, Finished) and verdict.next_phase is not None:
        return _advance(tx, held, verdict, close)
    if lease.root_id != lease.job_id:
        rows.lock(tx, lease.root_id)
    if isinstance(verdict, Finished):
        held |= _PHASE_DONE | {"data": verdict.result}
    job = tx.execute(_PARK, held).first()
    if job is None:
        return None
    if isinstance(verdict, Deferred) and job.waits >= verdict.max_waits:
        verdict = Failed(Outcome.ERROR, f"still waiting after {job.waits} rounds: {verdict.why}")
    match verdict:
        case Finished():
            close(Outcome.OK)
            endings.end(tx, job, Ending(Status.SUCCEEDED))
        case FannedOut():
            close(Outcome.OK)
            _fan_out(tx, job, verdict)
        case Deferred():
            close(Outcome.DEFERRED, storable.head(verdict.why))
            tx.execute(_MOVE, {"job": job.id, "delay": verdict.seconds, "waits": job.waits + 1})
        case Failed():
            error = storable.head(verdict.error)
            close(verdict.outcome, error, storable.tail(verdict.traceback))
            _fail(tx, job, verdict, error)
            return Settled(error=error)
    return Settled()


def _close_receipt(
    tx: Transaction,
    job_id: str,
    log_tail: str | None,
    outcome: Outcome,
    error: str | None = None,
    traceback: str | None = None,
) -> None:
    closed = {"job": job_id, "outcome": outcome.value, "error": error, "traceback": traceback}
    # With no log in hand, as when a lease is reaped, the receipt keeps what the last heartbeat sent.
    tx.execute(_CLOSE_RECEIPT, closed | {"log": storable.tail(log_tail)} if log_tail else closed)


def _advance(
    tx: Transaction, held: dict[str, Any], verdict: Finished, close: partial[None]
) -> Settled | None:
    moved = {"phase": verdict.next_phase, "data": verdict.result, "delay": 0.0, "lane": verdict.next_lane}
    job = tx.execute(_ADVANCE, held | _PHASE_DONE | moved).first()
    if job is None:
        return None
    close(Outcome.OK)
    return _moved(job)


def _fan_out(tx: Transaction, job: JobRow, verdict: FannedOut) -> None:
    fan = Fan(job.step, verdict.partial, verdict.next_phase)
    waiting = {"status": Status.WAITING.value, "fan": fan.stored, "carry": verdict.carry, "result_bytes": 0}
    tx.execute(_MOVE, _PHASE_DONE | {"job": job.id, "delay": 0.0} | waiting)
    children = [
        NewJob(
            ids.child(job.id, job.step, position),
            verdict.policy,
            child.payload,
            job.priority,
            machine=child.machine or job.machine,
            owner=job.owner,
            follows=job.follows,
            root_id=job.root_id,
            parent_id=job.id,
            parent_step=job.step,
            position=position,
            depth=job.depth + 1,
        )
        for position, child in enumerate(verdict.children)
    ]
    create_derived(tx, children)
    if not children:
        endings.gather_if_done(tx, rows.lock(tx, job.id))


def _fail(tx: Transaction, job: JobRow, verdict: Failed, error: str) -> None:
    rules, fields = policy.load(job.policy), rows.log_fields(job) | {"outcome": verdict.outcome.value}
    if verdict.by_shutdown and brakes.is_free_shutdown(job.shutdowns, rules.max_retries):
        tx.execute(_MOVE, {"job": job.id, "delay": 0.0, "shutdowns": job.shutdowns + 1})
        tx.after_commit(lambda: log.warning("running again at no cost: %s", error, extra=fields))
        return
    decision = (
        Reason.REFUSED
        if verdict.outcome == Outcome.REFUSED
        else brakes.after_failure(job.attempt, job.cap, rules.backoff)
    )
    if isinstance(decision, Reason):
        endings.end(tx, job, Ending(Status.FAILED, decision, error))
        return
    delay = 0.0 if verdict.by_shutdown else decision.delay
    tx.execute(_MOVE, {"job": job.id, "delay": delay, "attempt": job.attempt + 1, "waits": 0, "error": error})
    tx.after_commit(lambda: log.warning("retrying in %.0f s: %s", delay, error, extra=fields))
