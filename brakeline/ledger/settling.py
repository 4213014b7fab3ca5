"""The settle: close a run's receipt and move its job, if the lease still holds."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import (
    Boolean,
    Double,
    FromClause,
    Integer,
    Text,
    Update,
    bindparam,
    case,
    exists,
    func,
    literal_column,
    null,
    select,
    update,
)

from brakeline.core import brakes, failures, ids, policy, serialization
from brakeline.core.lineage import Origin
from brakeline.core.messages import Message
from brakeline.core.policy import TASK_PHASE, Policy
from brakeline.core.states import Outcome, Reason, Status
from brakeline.core.verdicts import Deferred, Failed, FannedOut, Finished, Lease, Retried, Verdict
from brakeline.integrations import sentry
from brakeline.ledger import claims, endings, outages, rows, signals
from brakeline.ledger.creation import NewJob, create_derived, inherited
from brakeline.ledger.database import BRIEFLY, NOW, Transaction, transaction
from brakeline.ledger.endings import Ending, Fan
from brakeline.ledger.rows import JobRow
from brakeline.ledger.statements import Statement
from brakeline.ledger.tables import jobs, receipts

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Settled:
    message: Message | None = None  # for the caller to publish
    error: str | None = None  # as the receipt has it, if the run counted as a failed attempt
    is_free: bool = False  # it failed under the outage brake
    frees_nothing: bool = False  # its parent still waits


def _held(table: FromClause, job: str = "job") -> tuple[Any, ...]:
    found = table.c
    return found.id == bindparam(job), found.lease == bindparam("token"), found.status == Status.RUNNING.value


_HELD = _held(jobs)
_GIVE_UP_LEASE = update(jobs).where(*_HELD).values(lease=None, lease_until=None).returning(*rows.STATE)
# Between a run and the decision on it, the job is queued and unpublished. Nobody else sees that.
_PARK = _GIVE_UP_LEASE.values(status=Status.QUEUED.value)
_NEXT = {"version": jobs.c.version + 1, "due_at": NOW + bindparam("delay", type_=Double)}
_MOVE = update(jobs).where(jobs.c.id == bindparam("job")).values(_NEXT)
_PHASE_DONE = {
    "phase_retries": 0,
    "retrying_since": None,
    "waits": 0,
    "error": None,
    "failure_group": None,
    "awaited": None,
    "carry": None,
    "failures": None,
}


def _closing_receipt(job_id: Any) -> Update:
    # With no log in hand, as when a lease is reaped, the receipt keeps what the last heartbeat sent.
    still_open = update(receipts).where(receipts.c.job_id == job_id, receipts.c.finished_at.is_(None))
    return still_open.values(finished_at=NOW, log=func.coalesce(bindparam("tail"), receipts.c.log))


def _finishing(where: Sequence[Any] = _HELD, **changes: Any) -> Update:
    done = {name: null() if value is None else value for name, value in _PHASE_DONE.items()}
    return update(jobs).where(*where).values(done | {"data": bindparam("result"), **changes})


def _close_as_ok(job: FromClause) -> Update:
    return _closing_receipt(select(job.c.id).scalar_subquery()).values(outcome=Outcome.OK.value)


def _count_result(child: FromClause) -> Update:
    parent = update(jobs).where(jobs.c.id == select(child.c.parent_id).scalar_subquery())
    return parent.values(result_bytes=jobs.c.result_bytes + bindparam("size", type_=Integer))


def _settling(finishing: Update, *more: Any, before: Statement | None = None) -> Statement:
    return Statement(
        finishing.values(lease=null(), lease_until=null()).returning(*rows.STATE),
        then=[_close_as_ok, *more],
        columns=("id", "attempt", "cap", "version", "pipeline", "phase", "priority", "broker_queue"),
        before=before,
    )


_CLOSE_RECEIPT = _closing_receipt(bindparam("job"))
_OTHER = jobs.alias("other")
_ADVANCING = _finishing(
    version=jobs.c.version + 1,
    due_at=NOW,
    phase=bindparam("next_phase"),
    results=case(
        (bindparam("keep", type_=Boolean), endings.with_result(bindparam("result"))), else_=jobs.c.results
    ),
    to_undo=jobs.c.to_undo + bindparam("undo"),
)
_ADVANCE = _settling(_ADVANCING.values(status=Status.QUEUED.value, broker_queue=bindparam("next_queue")))
# The literals let the planner use the index of the messages that are out.
_HIGHER_IS_WAITING = exists().where(
    _OTHER.c.broker_queue.is_not(None),
    _OTHER.c.priority > literal_column("0"),
    _OTHER.c.priority > jobs.c.priority,
)
_GO_ON = Statement(
    _ADVANCING.where(claims.NOT_PAUSED, ~_HIGHER_IS_WAITING)
    .values(claims.LEASED)
    .returning(*claims.FOR_A_RUN),
    then=[_close_as_ok, claims.open_receipt],
)
_SUCCEEDED: dict[str, Any] = {"status": Status.SUCCEEDED.value, "ended_at": NOW}
_SUCCEEDING = _finishing(**_SUCCEEDED)
_SUCCEED = _settling(_SUCCEEDING)


def _finished_before(claimed: FromClause) -> Any:
    return select(bindparam("finished", type_=Text)).select_from(claimed).scalar_subquery()


# The claim leads, so that its row says whether both happened. The lock keeps the lease held meanwhile.
_SUCCEED_AND_CLAIM = Statement(
    claims.TAKE_LEASE.where(
        select(_OTHER.c.id).where(*_held(_OTHER, "finished")).with_for_update(key_share=True).exists()
    ),
    then=[
        lambda claimed: _finishing(
            [jobs.c.id == _finished_before(claimed)], lease=null(), lease_until=null(), **_SUCCEEDED
        ),
        lambda claimed: _closing_receipt(_finished_before(claimed)).values(outcome=Outcome.OK.value),
        claims.open_receipt,
    ],
)
# For a child that is not the last, and whose result fits: its parent need only count that.
_SUCCEED_AMONG_SIBLINGS = _settling(
    _SUCCEEDING.where(
        exists().where(
            _OTHER.c.parent_id == jobs.c.parent_id, _OTHER.c.ended_at.is_(None), _OTHER.c.id != jobs.c.id
        ),
        exists().where(_OTHER.c.id == jobs.c.parent_id, _OTHER.c.result_bytes <= bindparam("room")),
    ),
    _count_result,
    before=Statement(select(jobs.c.id).where(jobs.c.id == bindparam("root")).with_for_update(key_share=True)),
)
_SUCCESS = Ending(Status.SUCCEEDED)


def settle(
    lease: Lease, verdict: Verdict, log_tail: str | None = None, lock_wait: float | None = None
) -> Settled | None:
    """None, with nothing written, if the lease is no longer held."""
    if isinstance(verdict, Finished):
        return _finish(lease, verdict, log_tail, lock_wait)
    with transaction(lock_wait) as tx:
        return settle_in(tx, lease, verdict, log_tail)


def settle_and_claim(
    job: JobRow,
    lease: Lease,
    verdict: Finished,
    log_tail: str | None,
    following: claims.Request,
    lock_wait: float,
) -> JobRow | None:
    """Finish a run and claim another with one commit, where no limit or hold binds either.

    The other is the job's next phase, or another job's if this one ends `alone`. None, with nothing written,
    if the lease is lost, that claim is refused, or a higher priority waits to go before the next phase.
    """
    given = (
        _parameters(lease, verdict, log_tail) | claims.parameters(following) | claims.conditions(following)
    )
    if verdict.next_phase is not None:
        return _GO_ON.first(given, lock_wait)
    if claimed := _SUCCEED_AND_CLAIM.first(given | {"finished": job.id}, lock_wait):
        endings.announce(job, _SUCCESS)
    return claimed


def succeed_all(runs: Sequence[tuple[Lease, Finished, str | None]]) -> None:
    """`settle`, with one commit, for runs that each end a job which has no parent or follow-up."""
    _SUCCEED.run_all([_parameters(*run) for run in runs], BRIEFLY)


def _parameters(lease: Lease, verdict: Finished, log_tail: str | None) -> dict[str, Any]:
    return {"job": lease.job_id, "token": lease.token, "tail": serialization.tail(log_tail or None)} | vars(
        verdict
    )


def _finish(lease: Lease, verdict: Finished, log_tail: str | None, lock_wait: float | None) -> Settled | None:
    given = _parameters(lease, verdict, log_tail)
    if verdict.next_phase is not None and not lease.outage:
        job = _ADVANCE.first(given, lock_wait)
    elif verdict.alone and not lease.outage:
        if job := _SUCCEED.first(given, lock_wait):
            endings.announce(job, _SUCCESS)
    elif (
        verdict.only_its_parent_hears
        and not lease.outage
        and (job := _among_siblings(lease, given, lock_wait))
    ):
        endings.announce(job, _SUCCESS)
        return Settled(frees_nothing=True)
    else:
        with transaction(lock_wait) as tx:
            _lock_root(tx, lease)
            ran = rows.lock(tx, lease.job_id) if lease.outage else None
            job = (_ADVANCE if verdict.next_phase else _SUCCEED).first_in(tx, given)
            if job and verdict.next_phase is None:
                endings.pass_on(tx, job, _SUCCESS)
            if job and ran:
                outages.note_success(tx, ran.pipeline, ran.phase)
    return None if job is None else Settled(Message.of(job) if job.broker_queue else None)


def _among_siblings(lease: Lease, given: dict[str, Any], lock_wait: float | None) -> JobRow | None:
    size = len(given["result"])
    counts = {"root": lease.root_id, "size": size, "room": serialization.FAN_BYTES - size}
    return _SUCCEED_AMONG_SIBLINGS.first(given | counts, lock_wait)


def _lock_root(tx: Transaction, lease: Lease) -> None:
    if lease.root_id != lease.job_id:
        rows.lock(tx, lease.root_id)


def settle_in(
    tx: Transaction,
    lease: Lease,
    verdict: FannedOut | Deferred | Failed | Retried,
    log_tail: str | None = None,
) -> Settled | None:
    def close(outcome: Outcome, error: str | None = None, traceback: str | None = None) -> None:
        closed = {"outcome": outcome.value, "error": error, "traceback": traceback}
        tx.execute(
            _CLOSE_RECEIPT, closed | {"job": lease.job_id, "tail": serialization.tail(log_tail or None)}
        )

    _lock_root(tx, lease)
    job = tx.execute(_PARK, {"job": lease.job_id, "token": lease.token}).first()
    if job is None:
        return None
    if isinstance(verdict, Deferred):
        waits = len(signals.waits_of(job)) if verdict.signal else job.waits
        if waits >= verdict.max_waits:
            verdict = Failed(Outcome.ERROR, f"still waiting after {waits} rounds: {verdict.why}")
    match verdict:
        case FannedOut():
            close(Outcome.OK)
            _fan_out(tx, job, verdict)
            if lease.outage:
                outages.note_success(tx, job.pipeline, job.phase)
        case Deferred(signal=str(name)):
            close(Outcome.DEFERRED, serialization.head(verdict.why))
            signals.wait(tx, job, name, verdict.seconds)
        case Deferred():
            close(Outcome.DEFERRED, serialization.head(verdict.why))
            tx.execute(_MOVE, {"job": job.id, "delay": verdict.seconds, "waits": job.waits + 1})
        case Failed() | Retried():
            error, traceback = (
                verdict.error and serialization.head(verdict.error),
                serialization.tail(verdict.traceback),
            )
            close(verdict.outcome, error, traceback)
            if sentry.is_lost(job.phase, verdict, _may_repeat(policy.load(job.policy), verdict)):
                tx.after_commit(lambda: sentry.report_lost(rows.log_fields(job), verdict.outcome, error))
            cause = failures.cause_of(verdict.outcome, error, traceback)
            if is_free := _is_free_in_an_outage(tx, job, lease, verdict, error or ""):
                delay = verdict.asked if isinstance(verdict, Retried) else 0.0
                tx.execute(_MOVE, {"job": job.id, "delay": delay} | _last_failure(job, error, cause))
            elif isinstance(verdict, Retried):
                _retry(tx, job, verdict, error, cause)
            else:
                _fail(tx, job, verdict, error or "", cause)
            return Settled(error=error, is_free=is_free)
    return Settled()


def _may_repeat(rules: Policy, verdict: Failed | Retried) -> bool:
    if isinstance(verdict, Retried):
        return True
    return rules.max_retries > 0 and (rules.repeats if verdict.again is None else verdict.again)


def _is_free_in_an_outage(
    tx: Transaction, job: JobRow, lease: Lease, verdict: Failed | Retried, error: str
) -> bool:
    """A refusal or a missing signal is about the job itself, and a shutdown about its worker."""
    is_unrelated = isinstance(verdict, Failed) and (verdict.by_shutdown or verdict.reason)
    if (
        lease.outage is None
        or is_unrelated
        or verdict.outcome not in (Outcome.ERROR, Outcome.TIMEOUT, Outcome.CRASHED)
    ):
        return False
    return outages.note_failure(tx, job, lease.outage, error) and _may_repeat(
        policy.load(job.policy), verdict
    )


def _fan_out(tx: Transaction, job: JobRow, verdict: FannedOut) -> None:
    fan = Fan(job.version, verdict.partial, verdict.next_phase)
    waiting = {"status": Status.WAITING.value, "fan": fan.stored, "carry": verdict.carry, "result_bytes": 0}
    waiting["to_undo"] = job.to_undo + verdict.undo
    tx.execute(_MOVE, _PHASE_DONE | {"job": job.id, "delay": 0.0} | waiting)
    children = [
        NewJob(
            ids.child(job.id, job.version, position),
            verdict.policy,
            child.payload,
            **inherited(job),
            parents_turn=job.turn,
            machine=child.machine or job.machine,
            owner=job.owner,
            **Origin.of(job).next(is_link=True),
            follows=job.follows,
            root_id=job.root_id,
            parent_id=job.id,
            parent_version=job.version,
            position=position,
            depth=job.depth + 1,
        )
        for position, child in enumerate(verdict.children)
    ]
    create_derived(tx, children)
    if not children:
        endings.gather_if_done(tx, rows.lock(tx, job.id))


def _last_failure(job: JobRow, error: str | None, cause: str) -> dict[str, Any]:
    return {"error": error, "failure_group": failures.group_of(job.pipeline, job.phase, cause)}


def _retry(tx: Transaction, job: JobRow, verdict: Retried, error: str | None, cause: str) -> None:
    """No new attempt starts these counts again, so the two budgets never multiply."""
    now, is_counted = tx.now(), verdict.times is not None
    # Celery's own retries of a protected task have no `within`, and spend nothing of the declared ones.
    is_declared = verdict.within is not None
    used = job.phase_retries if is_declared else job.retries - job.phase_retries
    since = job.retrying_since or (now if is_declared else None)
    left = math.inf if verdict.within is None or since is None else since + verdict.within - now
    if (spent := brakes.spent(verdict, used, job.retries, left)) is None:
        counts = {
            "retries": job.retries + is_counted,
            "phase_retries": job.phase_retries + (is_counted and is_declared),
            "retrying_since": since,
        }
        failure = _last_failure(job, error, cause)
        tx.execute(
            _MOVE, {"job": job.id, "delay": min(verdict.asked or verdict.delay, left)} | counts | failure
        )
        return
    error = serialization.head(f"stopped after {spent}: {error or 'it kept sending itself'}")
    endings.end(tx, job, Ending(Status.FAILED, Reason.RETRIES_EXHAUSTED, error, cause))


def _fail(tx: Transaction, job: JobRow, verdict: Failed, error: str, cause: str) -> None:
    rules, fields = policy.load(job.policy), rows.log_fields(job) | {"outcome": verdict.outcome.value}
    again = rules.repeats if verdict.again is None else verdict.again
    if again and verdict.by_shutdown and brakes.is_free_shutdown(job.shutdowns, rules.max_retries):
        tx.execute(_MOVE, {"job": job.id, "delay": 0.0, "shutdowns": job.shutdowns + 1})
        tx.after_commit(lambda: log.warning("running again at no cost: %s", error, extra=fields))
        return
    decision = verdict.reason or (
        Reason.REFUSED
        if verdict.outcome == Outcome.REFUSED
        else brakes.after_failure(job.attempt, job.cap if again else job.attempt, rules.backoff)
    )
    if isinstance(decision, Reason):
        endings.end(tx, job, Ending(Status.FAILED, decision, error, cause))
        return
    delay = 0.0 if verdict.by_shutdown else decision.delay
    counts = {"attempt": job.attempt + 1, "waits": 0}
    tx.execute(_MOVE, {"job": job.id, "delay": delay} | counts | _last_failure(job, error, cause))
    # A Celery worker's log format shows none of the fields.
    which = f" {job.pipeline}[{job.id}]" if job.phase == TASK_PHASE else ""
    tx.after_commit(lambda: log.warning("retrying%s in %.0f s: %s", which, delay, error, extra=fields))
