"""Ends jobs, and carries each ending to the job's children, follow-up and parent in the same transaction.

Callers hold the lock on the job's tree.
"""

import json
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import Any

from sqlalchemy import and_, bindparam, case, func, insert, select, update

from brakeline.core import failures, ids, policy, serialization
from brakeline.core.lineage import Origin
from brakeline.core.policy import TASK_PHASE, UNDO, Policy
from brakeline.core.states import Outcome, Reason, Status
from brakeline.errors import InvalidInput
from brakeline.ledger import alerts, rows
from brakeline.ledger.creation import NewJob, create, create_derived, inherited
from brakeline.ledger.database import NOW, Transaction
from brakeline.ledger.rows import JobRow
from brakeline.ledger.tables import jobs, receipts

log = logging.getLogger(__name__)

_BATCH = 5_000  # ids in one statement


@dataclass(frozen=True)
class Ending:
    status: Status
    reason: Reason | None = None
    error: str | None = None
    cause: str | None = None  # what its failure is grouped by, where that is more than its reason

    @property
    def fields(self) -> dict[str, Any]:
        return {"status": self.status, "reason": self.reason, "error": self.error}


@dataclass(frozen=True)
class Fan:
    """A fan-out that its parent has not gathered yet."""

    version: int
    partial: bool
    then: str | None  # the phase that gets the results; none if they are the job's own result

    @property
    def stored(self) -> str:
        return json.dumps({"step": self.version, "partial": self.partial, "then": self.then})

    @staticmethod
    def of(job: JobRow) -> "Fan":
        stored = json.loads(job.fan)
        return Fan(stored["step"], stored["partial"], stored["then"])


_END = (
    update(jobs)
    .where(jobs.c.id.in_(bindparam("ids", expanding=True)))
    .values(ended_at=NOW, broker_queue=None, unserved_at=None, version=jobs.c.version + 1)
)
_END_AND_TELL = _END.values(tell_at=case((jobs.c.sending.is_not(None), NOW)))
_LIVE_CHILD = select(jobs.c.id).where(jobs.c.parent_id == bindparam("parent"), rows.LIVE).limit(1)
_CHILD = jobs.alias("child")
_COUNT_RESULT = (
    update(jobs)
    .where(jobs.c.id == bindparam("parent"))
    .values(
        result_bytes=jobs.c.result_bytes
        + select(func.length(_CHILD.c.data)).where(_CHILD.c.id == bindparam("child")).scalar_subquery()
    )
    .returning(jobs.c.result_bytes)
)


def with_result(result: Any) -> Any:
    """The job's `results`, with that of its present phase added."""
    return jobs.c.results + '"' + jobs.c.phase + '":' + result + ","


def end(tx: Transaction, job: JobRow, ending: Ending) -> None:
    """End a job whose last run has just closed its receipt."""
    _record(tx, [job], ending)
    pass_on(tx, job, ending)


def pass_on(tx: Transaction, job: JobRow, ending: Ending) -> None:
    """All that follows from an ending that is already on the job's row."""
    _follow_through(tx, [job], ending)
    _tell_parent(tx, job, ending)


def stop(tx: Transaction, job: JobRow, ending: Ending) -> None:
    """End a job from outside: queued, running or waiting, it gets a receipt that says why."""
    _write_receipts(tx, [job], ending)
    end(tx, job, ending)


def stop_all(tx: Transaction, stopped: Sequence[JobRow], ending: Ending) -> None:
    """`stop`, for jobs whose parents need not hear of it."""
    for some in rows.slices(stopped, _BATCH):
        _write_receipts(tx, some, ending)
        _record(tx, some, ending)
        _follow_through(tx, some, ending)


def _record(tx: Transaction, ended: Sequence[JobRow], ending: Ending) -> None:
    # What became of an unconfirmed task is Celery's to know, not ours to tell.
    is_news = ending.status != Status.SUCCEEDED and ending.reason != Reason.UNCONFIRMED
    tx.execute(_END_AND_TELL if is_news else _END, {"ids": [job.id for job in ended], **ending.fields})
    if ending.status == Status.FAILED:
        for group, alike in groupby(sorted(ended, key=(key := partial(_group, ending))), key):
            tx.execute(
                update(jobs).where(jobs.c.id.in_([job.id for job in alike])).values(failure_group=group)
            )
    elif ending.status == Status.CANCELLED and (unmended := [job.rerun_of for job in ended if job.rerun_of]):
        tx.execute(update(jobs).where(rows.unlocked(jobs.c.id.in_(unmended))).values(failure_group=None))


def _group(ending: Ending, job: JobRow) -> str:
    """A child's failure is its parent's to report."""
    return (
        ""
        if job.parent_id
        else failures.group_of(job.pipeline, job.phase, ending.cause or str(ending.reason))
    )


def _follow_through(tx: Transaction, ended: Sequence[JobRow], ending: Ending) -> None:
    if ending.status == Status.FAILED and ending.reason != Reason.UNCONFIRMED:
        alerts.record_failures(tx, ended, ending.reason, ending.error)
    create_derived(tx, [follow_up for job in ended if (follow_up := _follow_up(job, ending))])
    for job in ended:
        tx.after_commit(partial(announce, job, ending))
        if job.fan is not None:
            _cancel_children(tx, job, ending)
        if job.to_undo and policy.load(job.policy).is_undo == (ending.status == Status.SUCCEEDED):
            _undo_next(tx, job)


def _undo_next(tx: Transaction, job: JobRow) -> None:
    """Each undo is a job, which carries the list of those still to come. So one that fails holds the rest."""
    *rest, phase = job.to_undo.split()
    rules = policy.load(job.policy)
    undone = job.follows if rules.is_undo else job.id
    rules = Policy(
        job.pipeline if rules.is_undo else job.pipeline + UNDO,
        *(phase, rules.queue, rules.max_retries, rules.backoff, rules.expires),
        is_undo=True,
    )
    undo = NewJob(
        ids.undo(undone, phase),
        rules,
        tx.execute(select(jobs.c.payload).where(jobs.c.id == job.id)).scalar_one(),
        **inherited(job),
        machine=job.machine,
        owner=job.owner,
        follows=undone,
        to_undo="".join(f"{each} " for each in rest),
        **Origin.of(job).next(is_link=True),
    )
    create(tx, undo)


def _write_receipts(tx: Transaction, stopped: Sequence[JobRow], ending: Ending) -> None:
    outcome = {Status.CANCELLED: Outcome.CANCELLED, Status.FAILED: Outcome.ERROR}.get(
        ending.status, Outcome.OK
    )
    closed = {"outcome": outcome, "error": ending.error, "finished_at": NOW}
    if running := [job.id for job in stopped if job.status == Status.RUNNING]:
        still_open = and_(receipts.c.job_id.in_(running), receipts.c.finished_at.is_(None))
        tx.execute(update(receipts).where(still_open).values(closed))
    if idle := [job for job in stopped if job.status != Status.RUNNING]:
        tx.execute(
            insert(receipts).values(started_at=NOW, **closed),
            [{"job_id": job.id, "attempt": job.attempt, "phase": job.phase} for job in idle],
        )


def announce(job: JobRow, ending: Ending) -> None:
    if job.phase == TASK_PHASE:  # Celery logs its own endings, and whoever tells it of ours logs those
        return
    fields = rows.log_fields(job) | ({"reason": ending.reason.value} if ending.reason else {})
    cause = " ".join((ending.error or "").split())
    if ending.status == Status.FAILED and policy.load(job.policy).by_hand:
        log.error("gave up: %s", cause, extra=fields)
    elif ending.status == Status.FAILED:  # its brake lies elsewhere, and so does giving up
        log.warning("job failed: %s", cause, extra=fields)
    else:
        log.info("job %s", ending.status.value, extra=fields)


def _follow_up(job: JobRow, ending: Ending) -> NewJob | None:
    then = policy.load(job.policy).on_end
    if then is None or ending.reason == Reason.LINEAGE:  # a follow-up may be what keeps submitting it
        return None
    payload = json.dumps({"job_id": job.id, "pipeline": job.pipeline, **ending.fields})
    return NewJob(
        ids.follow_up(job.id, job.version),
        then,
        payload,
        **inherited(job),
        owner=job.owner,
        follows=job.id,
        **Origin.of(job).next(is_link=True),
    )


def _cancel_children(tx: Transaction, parent: JobRow, ending: Ending) -> None:
    reason = ending.reason if ending.status == Status.CANCELLED else Reason.CHILD_FAILED
    theirs = Ending(Status.CANCELLED, reason, f"its parent {parent.id} ended as {ending.status.value}")
    live = select(*rows.STATE).where(jobs.c.parent_id == parent.id, rows.LIVE).with_for_update(key_share=True)
    stop_all(tx, tx.execute(live).all(), theirs)


def _tell_parent(tx: Transaction, child: JobRow, ending: Ending) -> None:
    if child.parent_id is None:
        return
    parent = rows.lock(tx, child.parent_id)
    if ending.status != Status.SUCCEEDED and not Fan.of(parent).partial:
        cause = serialization.head(f"child {child.id} {ending.status.value}: {ending.error}")
        stop(
            tx,
            parent,
            Ending(Status.FAILED, Reason.CHILD_FAILED, cause, f"child {child.pipeline} {ending.cause}"),
        )
    elif ending.status != Status.SUCCEEDED or _results_fit(
        tx, parent, tx.execute(_COUNT_RESULT, {"parent": parent.id, "child": child.id}).scalar_one()
    ):
        gather_if_done(tx, parent)


def _results_fit(tx: Transaction, parent: JobRow, size: int) -> bool:
    """If not, the parent fails, which cancels the children that would have added to them."""
    try:
        serialization.check_size(size, "the list of the children's results", serialization.FAN_BYTES)
    except InvalidInput as error:
        stop(tx, parent, Ending(Status.FAILED, Reason.REFUSED, str(error)))
        return False
    return True


def gather_if_done(tx: Transaction, parent: JobRow) -> None:
    """Once no child is live, hand their results to the parent's next phase."""
    if tx.execute(_LIVE_CHILD, {"parent": parent.id}).first():
        return
    fan = Fan.of(parent)
    children = and_(jobs.c.parent_id == parent.id, jobs.c.parent_version == fan.version)
    succeeded = rows.has_status(Status.SUCCEEDED)
    size = tx.execute(select(func.sum(func.length(jobs.c.data))).where(children, succeeded)).scalar()
    if not _results_fit(tx, parent, size or 0):  # the running count misses those that an older worker settled
        return
    found = tx.execute(
        select(jobs.c.status, jobs.c.error, jobs.c.data).where(children).order_by(jobs.c.position)
    ).all()
    results = ",".join(child.data if child.status == Status.SUCCEEDED else "null" for child in found)
    failures = {index: child.error for index, child in enumerate(found) if child.status != Status.SUCCEEDED}
    gathered = update(jobs).where(jobs.c.id == parent.id)
    gathered = gathered.values(data=f"[{results}]", failures=json.dumps(failures), fan=None)
    if fan.then is None:
        tx.execute(gathered)
        end(tx, parent, Ending(Status.SUCCEEDED))
    else:
        if policy.load(parent.policy).keep_results:
            gathered = gathered.values(results=with_result(f"[{results}]"))
        tx.execute(
            gathered.values(status=Status.QUEUED, phase=fan.then, version=jobs.c.version + 1, due_at=NOW)
        )
