"""The changes that follow a protected task's message: it is sent, arrives, is parked, and its run ends."""

from collections.abc import Collection
from dataclasses import replace
from enum import Enum, auto
from typing import Any

from sqlalchemy import case, insert, select, update

from brakeline.core import brakes, ids, policy, sendings
from brakeline.core.sendings import Sending
from brakeline.core.states import LIVE, Outcome, Reason, Status
from brakeline.core.verdicts import Failed, Lease, Retried
from brakeline.ledger import endings, facts, generations, pruned_counts, rows
from brakeline.ledger.creation import NewJob, create, create_alone
from brakeline.ledger.database import BRIEFLY, NOW, Transaction, reading, transaction
from brakeline.ledger.endings import Ending
from brakeline.ledger.rows import JobRow
from brakeline.ledger.settling import settle_in
from brakeline.ledger.tables import PRUNED_VERSION, jobs, receipts

_CLOCKS_DIFFER = 60  # seconds, between a sender's and the ledger's
_LIVE_AGAIN = {
    "status": Status.QUEUED.value,
    "reason": None,
    "ended_at": None,
    "tell_at": None,
    "waits": 0,
    "turn": NOW,
}


class Refusal(Enum):
    BUSY = auto()  # a further attempt of a job that has not ended yet
    SPENT = auto()  # a further attempt of a job that has used all its own
    LINEAGE = auto()  # stored as failed, since it is past its bound of generations
    STALE = auto()  # a second delivery, or the message of a job that has moved on or ended


def _columns(sending: Sending) -> dict[str, Any]:
    rules = sending.policy
    described = {"pipeline": rules.pipeline, "policy": rules.stored, "payload": sending.payload}
    return described | {"sending": sending.token, "message": sending.message, "held_until": None}


def _set(tx: Transaction, job_id: str, changes: dict[str, Any]) -> None:
    tx.execute(update(jobs).where(jobs.c.id == job_id).values(changes))


def _find(tx: Transaction, job_id: str) -> JobRow | None:
    return tx.execute(rows.BY_ID.with_for_update(key_share=True), {"job": job_id}).first()


def store_sending(sending: Sending, lock_wait: float | None = None) -> str | Refusal:
    """Record a message that is on its way, and return its job's id. Storing one twice changes nothing."""
    new = NewJob(
        sending.job_id,
        sending.policy,
        sending.payload,
        run_at=0.0 if sending.is_withheld else sending.eta,
        broker_queue=None if sending.is_withheld else sending.policy.queue,
        sending=sending.token,
        message=sending.message,
        partition=sending.partition,
        **(sending.origin.next(sending.is_link) if sending.origin else {}),
    )
    is_counted = not sending.is_link and generations.needs_a_look(new)
    if not is_counted and create_alone(new):
        return new.id
    with transaction(lock_wait) as tx:
        known = _find(tx, new.id)
        if known is None or known.sending == sending.token:
            return _create(tx, new, is_counted)
        if sending.is_attempt and policy.load(known.policy).protected:
            found = _further_attempt(tx, known, sending)
            if sending.policy.enforce or not isinstance(found, Refusal):
                return found
        # Celery runs an id as often as it is sent, so each sending is a job, which the first one points to.
        again = replace(new, id=f"{new.id}{ids.DERIVED}{sending.token}", rerun_of=new.id)
        return _create(tx, again, is_counted)


def _create(tx: Transaction, new: NewJob, is_counted: bool) -> str | Refusal:
    if create(tx, new) and is_counted and generations.look_at(tx, new).status == Status.FAILED:
        return Refusal.LINEAGE
    return new.id


def _further_attempt(tx: Transaction, job: JobRow, sending: Sending) -> str | Refusal:
    if job.status in LIVE or job.lease is not None:
        return Refusal.BUSY
    if job.version == PRUNED_VERSION:
        return Refusal.SPENT
    decision = brakes.after_failure(job.attempt, job.cap, 0)
    if isinstance(decision, Reason):
        verb = "was refused" if sending.policy.enforce else "would be refused"
        error = f"{sending.task_id!r:.220} {verb}: the job has had its {job.attempt} attempts"
        closed = {"outcome": Outcome.REFUSED, "error": error, "started_at": NOW, "finished_at": NOW}
        tx.execute(insert(receipts).values(job_id=job.id, attempt=job.attempt, phase=job.phase, **closed))
        if job.status == Status.FAILED:
            _set(tx, job.id, {"reason": decision})
        return Refusal.SPENT
    pruned_counts.keep_endings(tx, [job], with_retries=False)
    out = {"attempt": job.attempt + 1, "due_at": sending.eta or NOW, "broker_queue": sending.policy.queue}
    out |= {"due_at": NOW, "broker_queue": None} if sending.is_withheld else {}
    _set(tx, job.id, _LIVE_AGAIN | _columns(sending) | out)
    return str(job.id)


def receive(sending: Sending, job_id: str | None) -> str | Refusal:
    """For a message that could not be claimed as it stood: the id of the queued job that it now is.

    `job_id` is given if this ledger has stamped the message.
    """
    if job_id is None:
        found = store_sending(sending, BRIEFLY)
        if isinstance(found, Refusal):
            return found
        job_id = found
    with transaction(BRIEFLY) as tx:
        job = _find(tx, job_id)
        if job is not None and job.sending == sending.token and job.reason == Reason.UNCONFIRMED:
            pruned_counts.keep_endings(tx, [job], with_retries=False)
            _set(tx, job_id, _LIVE_AGAIN | {"due_at": NOW, "broker_queue": sending.policy.queue})
            return job_id
        if job is not None:
            return job_id if job.sending == sending.token and job.status == Status.QUEUED else Refusal.STALE
        if sendings.sent_at(sending.token) < float(facts.read(tx, facts.PRUNED_UNTIL) or 0) + _CLOCKS_DIFFER:
            return Refusal.STALE
    return store_sending(sending, BRIEFLY)  # too new to have been pruned, so a failover or a restore lost it


def park(job_id: str, sending: Sending) -> bool:
    """Keep a message until it is due. False if that is within a second, or it is not that job's to keep."""
    waiting = (jobs.c.id == job_id, jobs.c.sending == sending.token, rows.has_status(Status.QUEUED))
    turn = case((jobs.c.version == 1, sending.eta), else_=jobs.c.turn)  # it joins its partition's line then
    parked = update(jobs).where(*waiting, sending.eta > NOW + 1)
    with transaction(BRIEFLY) as tx:
        return bool(
            tx.execute(
                parked.values(**_columns(sending), due_at=sending.eta, turn=turn, broker_queue=None)
            ).rowcount
        )


def settle_task(
    lease: Lease,
    verdict: Failed | Retried,
    log_tail: str | None,
    *,
    then: Sending | None = None,
    requeued: bool = False,
    heard: bool = False,
) -> JobRow | None:
    """The job as the settle left it. None, with nothing written, if the lease is no longer held.

    `then` is the message that it goes on with, and `requeued` says that Celery would hand the present one
    back. `heard` says that Celery has stored this failure and called its errbacks.
    """
    with transaction(BRIEFLY) as tx:
        if (settled := settle_in(tx, lease, verdict, log_tail)) is None:
            return None
        if settled.is_free and then:  # so it costs none of Celery's own retries either
            before = tx.execute(select(jobs.c.message).where(jobs.c.id == lease.job_id)).scalar_one()
            then = replace(then, message=sendings.with_retries_of(before, then.message))
        job, changes = rows.lock(tx, lease.job_id), _columns(then) if then else {}
        rules = policy.load(job.policy)
        if job.status not in LIVE:
            changes |= {"tell_at": None} if heard else {}
        elif then is not None:
            changes |= {"due_at": max(job.due_at, then.eta)} if rules.enforce else {}
        elif requeued and not (rules.enforce and rules.backoff and isinstance(verdict, Failed)):
            changes |= {"broker_queue": rules.queue}
        if changes:
            _set(tx, job.id, changes)
        return rows.lock(tx, job.id)


def known_to_celery(ending: Ending) -> dict[str, Any]:
    """The columns of a job that has ended with no run of ours to give it a result."""
    return {"tell_at": None} | ({"data": "null"} if ending.status == Status.SUCCEEDED else {})


def withdraw(job_id: str, token: str, ending: Ending) -> None:
    """End a job whose message Celery itself has dealt with, and so need not be told of."""
    with transaction(BRIEFLY) as tx:
        job = _find(tx, job_id)
        if job is not None and job.sending == token and job.status == Status.QUEUED:
            endings.stop(tx, job, ending)
            _set(tx, job_id, known_to_celery(ending))


def give_up_lease(lease: Lease, ending: Ending) -> None:
    """For a run that was revoked, or has ended after its job was cancelled. Celery has its outcome."""
    with transaction(BRIEFLY) as tx:
        job = _find(tx, lease.job_id)
        if job is not None and job.lease == lease.token:
            if job.status == Status.RUNNING:
                endings.stop(tx, job, ending)
            _set(tx, job.id, {"tell_at": None, "lease": None, "lease_until": None})


def mark_unpublished(job_id: str, token: str) -> None:
    """The broker could not be reached, so no worker can have seen the message.

    It is due at once, even with a countdown: its message has that, and a worker parks it or holds it.
    """
    waiting = (jobs.c.id == job_id, jobs.c.sending == token, rows.has_status(Status.QUEUED))
    with transaction() as tx:
        tx.execute(update(jobs).where(*waiting).values(broker_queue=None, due_at=NOW))


def revoke(task_ids: Collection[str]) -> None:
    """Cancel those that have not started, as Celery's `revoke` would."""
    for some in rows.slices(sorted(task_ids), 500):
        named = jobs.c.id.in_(some) | (jobs.c.rerun_of.in_(some) & jobs.c.id.contains(ids.DERIVED))
        _cancel_queued(named, "revoked", tell=True)


def purge(queue: str) -> None:
    """Cancel the jobs whose message is in that queue, or is about to be."""
    with reading() as tx:
        unsent = select(jobs.c.policy).where(
            rows.LIVE, jobs.c.sending.is_not(None), jobs.c.broker_queue.is_(None)
        )
        theirs = [
            each for each in tx.execute(unsent.distinct()).scalars() if policy.load(each).queue == queue
        ]
    in_queue = (jobs.c.broker_queue == queue) & (jobs.c.held_until.is_(None) | (jobs.c.held_until < NOW))
    about_to = jobs.c.broker_queue.is_(None) & jobs.c.policy.in_(theirs) & (jobs.c.due_at <= NOW)
    _cancel_queued(in_queue | about_to, f"purged from the queue {queue}", tell=False)


def _cancel_queued(which: Any, why: str, tell: bool) -> None:
    queued = (rows.LIVE, rows.has_status(Status.QUEUED), jobs.c.sending.is_not(None), which)
    with reading() as tx:  # listed first, so that new jobs cannot keep this going
        found = tx.execute(select(jobs.c.id).where(*queued)).scalars().all()
    for some in rows.slices(found, 2_000):
        with transaction() as tx:
            batch = select(*rows.STATE).where(jobs.c.id.in_(some), *queued).order_by(jobs.c.id)
            locked = tx.execute(batch.with_for_update(key_share=True)).all()
            endings.stop_all(tx, locked, Ending(Status.CANCELLED, Reason.REQUESTED, why))
            if not tell:
                tx.execute(update(jobs).where(jobs.c.id.in_([job.id for job in locked])).values(tell_at=None))
