"""What a person or a program can ask of a job: submit, cancel, retry, rerun, adopt."""

import re
import uuid
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from sqlalchemy import insert, select, update

from brakeline.core import ids, lineage, policy, sendings
from brakeline.core.brakes import BREAKER
from brakeline.core.policy import Policy
from brakeline.core.states import LIVE, Outcome, Reason, Status
from brakeline.errors import InvalidInput
from brakeline.ledger import endings, generations, pruned_counts, queries, rows, signals, worker_registry
from brakeline.ledger.creation import BEFORE, NewJob, create, create_alone, inherited
from brakeline.ledger.database import NOW, Transaction, transaction
from brakeline.ledger.endings import Ending, Fan
from brakeline.ledger.rows import JobRow
from brakeline.ledger.tables import PRUNED_VERSION, jobs, receipts


def check_same_pipeline(known: JobRow, pipeline: str) -> None:
    """A submit under a known id stands for that job, unless it is for other work, which would be dropped."""
    if known.pipeline != pipeline:
        raise InvalidInput(
            f"the id {known.id!r} belongs to a job of pipeline {known.pipeline!r}, so a job of "
            f"{pipeline!r} cannot have it; choose another"
        )


def submit(job: NewJob) -> JobRow | None:
    """`submit_in`, as a transaction of its own."""
    if job.supersede_key is None and not generations.needs_a_look(job):
        return create_alone(job)
    with transaction() as tx:
        return submit_in(tx, job)


def submit_in(tx: Transaction, job: NewJob) -> JobRow | None:
    """Store a job and cancel the ones that it supersedes. None, with no change, if its id is known."""
    older = () if job.supersede_key is None else _live_with_key(tx, job.policy.pipeline, job.supersede_key)
    created = create(tx, job)
    if created is not None and generations.needs_a_look(job):
        created = generations.look_at(tx, job)
    if created is not None and created.status in LIVE:
        for job_id in older:
            cancel_in(tx, job_id, Reason.SUPERSEDED, f"superseded by {job.id}")
    return created


def _live_with_key(tx: Transaction, pipeline: str, key: str) -> Sequence[str]:
    if tx.reads_a_snapshot():
        raise InvalidInput("supersede would miss newer jobs in this transaction; use READ COMMITTED for it")
    # Without the lock, two new jobs with one key would each miss the other, and both would run.
    tx.lock(f"supersede:{pipeline}:{key}")
    same_key = (jobs.c.pipeline == pipeline, jobs.c.supersede_key == key)
    return tx.execute(select(jobs.c.id).where(*same_key, rows.LIVE).order_by(jobs.c.id)).scalars().all()


def _lock_to_run_again(tx: Transaction, job_id: str) -> JobRow:
    """Lock a job in its tree, unless another has taken its place. The key first, as a submit takes it."""
    job = rows.find(tx, job_id)
    if job.supersede_key is not None:
        for other in _live_with_key(tx, job.pipeline, job.supersede_key):
            if other != job.id:
                raise InvalidInput(f"{other} is live under {job.id}'s key; cancel it or let it end first")
    return rows.lock_in_tree(tx, job_id)


def record_refusal(job: NewJob, error: str) -> None:
    """Store a submit that was refused where no caller could hear it, as a job that has failed."""
    with transaction() as tx:
        if create(tx, job):
            closed = {"outcome": Outcome.REFUSED, "error": error, "started_at": NOW, "finished_at": NOW}
            tx.execute(
                insert(receipts).values(job_id=job.id, attempt=1, phase=job.policy.first_phase, **closed)
            )
            endings.end(tx, rows.lock(tx, job.id), Ending(Status.FAILED, Reason.REFUSED, error))


def cancel(job_id: str, seen: str | None = None) -> None:
    with transaction() as tx:
        if seen is not None:
            _check_ends_no_more(tx, rows.lock_in_tree(tx, job_id), seen)
        cancel_in(tx, job_id, Reason.REQUESTED, "cancelled on request")


def _check_ends_no_more(tx: Transaction, job: JobRow, seen: str) -> None:
    """A live job moves at every phase, so only what a cancel would end counts as a change."""
    if not (shown := re.fullmatch(r"([0-9]{1,18})\.[0-9]+", seen)):
        raise InvalidInput(f"seen is {seen!r:.50}, which no job has")
    if job.status not in LIVE or job.version == int(shown[1]):
        return
    if job.fan is not None and Fan.of(job).version >= int(shown[1]):
        raise InvalidInput(f"{job.id} has fanned out since it was shown, so a cancel would end its children")
    cancelled = select(receipts.c.id).where(
        receipts.c.job_id == job.id, receipts.c.outcome == Outcome.CANCELLED
    )
    if tx.execute(cancelled.limit(1)).first():
        raise InvalidInput(f"{job.id} was cancelled and retried, and has changed since it was shown")


def cancel_in(tx: Transaction, job_id: str, reason: Reason, why: str) -> None:
    """A job that has already ended stays as it is."""
    job = rows.lock_in_tree(tx, job_id)
    if job.status in LIVE:
        endings.stop(tx, job, Ending(Status.CANCELLED, reason, why))


def _check_by_hand(job: JobRow, verb: str) -> None:
    if job.version == PRUNED_VERSION:
        raise InvalidInput(f"{job.id} cannot be {verb}: it was pruned; submit its work under a new id")
    if not policy.load(job.policy).by_hand:
        raise InvalidInput(f"{job.id} cannot be {verb} by hand: pipeline {job.pipeline!r} forbids it")


def is_undone(job: JobRow) -> bool:
    """Its undoing began as it ended."""
    return bool(job.to_undo) and job.reason is not None and not policy.load(job.policy).is_undo


def _check_not_undone(job: JobRow) -> None:
    if is_undone(job):
        raise InvalidInput(
            f"the finished phases of {job.id} have been or are being undone, so it cannot go on from "
            f"{job.phase!r}; rerun {job.root_id} from the start"
        )


def _children(tx: Transaction, job: JobRow) -> list[JobRow]:
    of_this_fan = (jobs.c.parent_id == job.id, jobs.c.parent_version == Fan.of(job).version)
    return list(tx.execute(select(*rows.STATE).where(*of_this_fan).order_by(jobs.c.position)))


class AtBreaker(InvalidInput):
    """The job, or a child that it would run again, has had all the attempts that any job gets."""


def _standing_rerun(tx: Transaction, job_id: str) -> str | None:
    found = [each.id for each in queries.reruns_of(tx, job_id) if each.status != Status.CANCELLED]
    return found[-1] if found else None


def seen_as(job: JobRow, reruns: int) -> str:
    """Differs once the job has ended again or has been rerun."""
    return f"{job.version}.{reruns}"


def _check_unchanged(tx: Transaction, job: JobRow, seen: str | None) -> None:
    if seen is not None and seen != seen_as(job, len(reruns := queries.reruns_of(tx, job.id))):
        now = f"has been rerun as {reruns[-1].id}" if reruns else f"is {job.status} on attempt {job.attempt}"
        raise InvalidInput(f"{job.id} has changed since it was shown, and {now}")


def retry(job_id: str, unless_rerun: bool = False, dry_run: bool = False, seen: str | None = None) -> None:
    """Grant a failed job one more attempt, within the breaker."""
    with suppress(_DryRun), transaction() as tx:
        job = _lock_to_run_again(tx, job_id)
        _check_unchanged(tx, job, seen)
        if (unless_rerun or policy.load(job.policy).is_undo) and (rerun_id := _standing_rerun(tx, job_id)):
            raise InvalidInput(f"{job.id} has been rerun as {rerun_id}")
        if job.status != Status.FAILED:
            raise InvalidInput(f"{job.id} is {job.status}, and only a failed job can be retried")
        if job.parent_id is not None:
            parent = rows.lock(tx, job.parent_id)
            if parent.status != Status.WAITING or Fan.of(parent).version != job.parent_version:
                raise InvalidInput(f"{job.root_id} no longer waits for {job.id}; retry or rerun that job")
        pruned_counts.keep_endings(tx, _revive(tx, job), with_retries=False)
        if dry_run:
            raise _DryRun


class _DryRun(Exception):
    """Rolls the transaction back."""


def _revive(tx: Transaction, job: JobRow) -> list[JobRow]:
    """Returns the jobs that live again, as they were."""
    _check_not_undone(job)
    revived = [job]
    changes: dict[str, Any] = {
        "reason": None,
        "ended_at": None,
        "waits": 0,
        "phase_retries": 0,
        "retrying_since": None,
        "awaited": None,
        "turn": NOW if job.parent_id is None else (rows.lock(tx, job.parent_id).turn or tx.now()) - BEFORE,
        "owner": None,
        "lease": None,
        "lease_until": None,
    }
    budget = {}
    if job.status == Status.FAILED:  # a cancelled child goes on with the budget that it had
        _check_by_hand(job, "retried")
        if job.attempt >= BREAKER:
            raise AtBreaker(
                f"{job.id} has had {BREAKER} attempts, where the circuit breaker stops every job; "
                f"fix the cause and rerun {job.root_id}"
            )
        # A parent did not spend its own budget on its child's failure, so its later phases keep the rest.
        kept = job.cap if job.reason == Reason.CHILD_FAILED else 0
        budget = {"attempt": job.attempt + 1, "cap": max(kept, job.attempt + 1)}
    if job.sending is not None:
        changes |= _sent_by_hand(tx, job) | {"tell_at": None}
    status = Status.QUEUED if job.fan is None else Status.WAITING
    tx.execute(update(jobs).where(jobs.c.id == job.id).values(status=status, due_at=NOW, **changes, **budget))
    if job.fan is not None:
        for child in _children(tx, job):
            if child.status != Status.SUCCEEDED:
                revived += _revive(tx, child)
        endings.gather_if_done(tx, rows.lock(tx, job.id))
    return revived


def _sent_by_hand(tx: Transaction, job: JobRow, new_id: str | None = None) -> dict[str, Any]:
    message = tx.execute(select(jobs.c.message).where(jobs.c.id == job.id)).scalar_one()
    return {"sending": sendings.new_token(), "message": sendings.by_hand(message, new_id)}


def rerun(
    job_id: str, current: Policy | None, from_failed: bool, once: bool = False, seen: str | None = None
) -> str:
    """Make a new job from an ended one, under the pipeline's `current` policy where that is known."""
    with transaction() as tx:
        tx.lock(f"rerun:{job_id}")
        # It is no longer an open failure: the rerun stands for it.
        close = update(jobs).where(jobs.c.id == job_id).values(failure_group="")
        if once and (rerun_id := _standing_rerun(tx, job_id)):
            tx.execute(close.where(rows.has_status(Status.FAILED)))
            return rerun_id
        old = _lock_to_run_again(tx, job_id)
        _check_unchanged(tx, old, seen)
        _check_by_hand(old, "rerun")
        if old.status in LIVE:
            raise InvalidInput(f"{old.id} is still {old.status}; cancel it or let it end first")
        if from_failed and old.status == Status.SUCCEEDED:
            raise InvalidInput(f"{old.id} succeeded, so it has no failed phase to start from")
        new = _like(tx, old, ids.fresh(old.pipeline) if old.sending is None else str(uuid.uuid4()))
        if new.policy.is_undo:  # it stands for the old one, with the undos that come after that
            if old.status == Status.SUCCEEDED or _standing_rerun(tx, old.id):
                raise InvalidInput(f"{old.id} has succeeded or been rerun, and a phase is undone only once")
            current, new = None, replace(new, to_undo=old.to_undo)
        new = replace(new, policy=current or new.policy, supersede_key=old.supersede_key, **lineage.fields())
        if old.sending is not None:
            new = replace(new, policy=policy.load(old.policy), **_sent_by_hand(tx, old, new.id))
        create(tx, new)
        if from_failed:
            _take_over(tx, old, new)
        if generations.needs_a_look(new):
            generations.look_at(tx, new)
        tx.execute(close)
    return new.id


def _like(tx: Transaction, old: JobRow, new_id: str) -> NewJob:
    payload = tx.execute(select(jobs.c.payload).where(jobs.c.id == old.id)).scalar_one()
    found = policy.load(old.policy)
    return NewJob(
        new_id, found, payload, **inherited(old), machine=old.machine, rerun_of=old.id, follows=old.follows
    )


def _take_over(tx: Transaction, old: JobRow, new: NewJob) -> None:
    """Put `new` where `old` stopped, with what its finished phases and children produced."""
    _check_not_undone(old)
    signals.copy(tx, old.id, new.id)
    kept = (
        jobs.c.results,
        jobs.c.to_undo,
        jobs.c.phase,
        jobs.c.version,
        jobs.c.data,
        jobs.c.carry,
        jobs.c.failures,
        jobs.c.fan,
        jobs.c.result_bytes,
    )
    values = tx.execute(select(*kept).where(jobs.c.id == old.id)).one()
    state = dict(zip((column.key for column in kept), values, strict=True))
    state["idempotency_key"] = old.idempotency_key or old.id
    if old.status == Status.SUCCEEDED:
        state |= {"status": Status.SUCCEEDED, "ended_at": NOW}
        note = {
            "outcome": Outcome.OK,
            "log": f"result kept from {old.id}",
            "started_at": NOW,
            "finished_at": NOW,
        }
        tx.execute(insert(receipts).values(job_id=new.id, attempt=1, phase=old.phase, **note))
    elif old.fan is not None:
        state["status"] = Status.WAITING
    tx.execute(update(jobs).where(jobs.c.id == new.id).values(state))
    if old.fan is None:
        return
    for child in _children(tx, old):
        copy = replace(
            _like(tx, child, ids.child(new.id, child.parent_version, child.position)),
            root_id=new.root_id or new.id,
            parent_id=new.id,
            parent_version=child.parent_version,
            position=child.position,
            depth=new.depth + 1,
            parents_turn=rows.lock(tx, new.id).turn,
            made_by=new.id,
            lineage=new.lineage or new.id,
            generation=new.generation,
        )
        create(tx, copy)
        _take_over(tx, child, copy)
    endings.gather_if_done(tx, rows.lock(tx, new.id))


def hurry(job_id: str) -> None:
    """End any backoff or wait of a job and its descendants now. No count changes."""
    delayed = (queries.descends_from(job_id), rows.LIVE, rows.has_status(Status.QUEUED), jobs.c.due_at > NOW)
    with transaction() as tx:
        tx.execute(update(jobs).where(*delayed).values(due_at=NOW))


def adopt(job_ids: list[str], owner: str) -> None:
    """Give queued jobs to a temporary worker, unless another live one has them."""
    with transaction() as tx:
        taken = [worker.id for worker in worker_registry.alive(tx)]
        unowned = jobs.c.owner.is_(None) | jobs.c.owner.not_in(taken)
        free = rows.unlocked(jobs.c.id.in_(job_ids), rows.has_status(Status.QUEUED), unowned)
        tx.execute(update(jobs).where(free).values(owner=owner, broker_queue=None))


def undo_adoption(job_id: str, owner: str) -> None:
    """For a job whose phase its owner does not have."""
    theirs = (jobs.c.id == job_id, jobs.c.owner == owner, rows.has_status(Status.QUEUED))
    with transaction() as tx:
        tx.execute(update(jobs).where(rows.unlocked(*theirs)).values(owner=None, broker_queue=None))
