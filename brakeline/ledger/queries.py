"""Reads jobs and receipts for people. Nothing here writes, or needs a pipeline's code."""

import json
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from sqlalchemy import ColumnElement, and_, bindparam, func, literal_column, or_, select

from brakeline.core import ids
from brakeline.core.policy import UNDO
from brakeline.core.states import Outcome, Status
from brakeline.ledger import rows
from brakeline.ledger.database import Transaction, reading
from brakeline.ledger.rows import JobRow
from brakeline.ledger.statements import Statement
from brakeline.ledger.tables import KEPT, jobs, receipts, signals

_ENDED_AT = Statement(select(jobs.c.ended_at).where(jobs.c.id == bindparam("job")))
_STATE = Statement(rows.BY_ID)


def state(job_id: str) -> JobRow:
    return rows.existing(job_id, _STATE.first({"job": job_id}) if job_id.isprintable() else None)


def has_ended(job_id: str) -> bool:
    """Whoever waits for a job asks this hundreds of times a second at first."""
    found = _ENDED_AT.first({"job": job_id})
    return found is None or found.ended_at is not None


def is_locked(job_id: str) -> bool:
    free = select(jobs.c.id).where(jobs.c.id == job_id).with_for_update(read=True, skip_locked=True)
    with reading() as tx:
        return tx.execute(free).first() is None


def payload_of(job_id: str) -> str:
    with reading() as tx:
        return str(tx.execute(select(jobs.c.payload).where(jobs.c.id == job_id)).scalar_one())


def data_of(job_id: str) -> str:
    with reading() as tx:
        return str(tx.execute(select(jobs.c.data).where(jobs.c.id == job_id)).scalar_one())


def results_of(job_id: str) -> dict[str, Any]:
    with reading() as tx:
        members = tx.execute(select(jobs.c.results).where(jobs.c.id == job_id)).scalar_one()
    return dict(json.loads(f"{{{members[:-1]}}}"))


def signal_of(job_id: str, name: str) -> JobRow | None:
    with reading() as tx:
        return tx.execute(select(signals).where(signals.c.job_id == job_id, signals.c.name == name)).first()


def undos_of(job_id: str) -> Sequence[JobRow]:
    following = select(*rows.STATE).where(jobs.c.follows == job_id, jobs.c.pipeline.endswith(UNDO))
    with reading() as tx:
        return tx.execute(following.order_by(jobs.c.created_at)).all()


def undo_may_start(tx: Transaction, job_id: str) -> bool:
    return tx.execute(select(jobs.c.id).where(jobs.c.id == job_id, rows.UNDO_MAY_START)).first() is not None


def receipts_of(job_id: str) -> Sequence[JobRow]:
    with reading() as tx:
        return tx.execute(select(receipts).where(receipts.c.job_id == job_id).order_by(receipts.c.id)).all()


def last_error(tx: Transaction, job_id: str) -> str | None:
    """What its last receipt says."""
    last = select(func.max(receipts.c.id + 0)).where(receipts.c.job_id == job_id).correlate(None)
    return tx.execute(select(receipts.c.error).where(receipts.c.id == last.scalar_subquery())).scalar()


def has_finished(job_id: str, phase: str) -> bool:
    done = (receipts.c.job_id == job_id, receipts.c.phase == phase, receipts.c.outcome == Outcome.OK.value)
    with reading() as tx:
        return tx.execute(select(receipts.c.id).where(*done)).first() is not None


def children_of(job_id: str) -> Sequence[JobRow]:
    query = (
        select(*rows.STATE).where(jobs.c.parent_id == job_id).order_by(jobs.c.parent_version, jobs.c.position)
    )
    with reading() as tx:
        return tx.execute(query).all()


def reruns(tx: Transaction, job_ids: Sequence[str]) -> defaultdict[str, list[JobRow]]:
    """Each one's, oldest first. A protected task's id that was sent anew is none."""
    found = defaultdict(list)
    theirs = tx.execute(select(*rows.STATE).where(jobs.c.rerun_of.in_(job_ids)))
    for job in sorted(theirs, key=lambda job: job.created_at):
        if not job.id.startswith(job.rerun_of + ids.DERIVED):
            found[job.rerun_of].append(job)
    return found


def reruns_of(tx: Transaction, job_id: str) -> Sequence[JobRow]:
    return reruns(tx, [job_id])[job_id]


def children_done(job_id: str, version: int) -> tuple[int, int]:
    """How many children of one fan-out have ended, and how many there are."""
    of_this_fan = (jobs.c.parent_id == job_id, jobs.c.parent_version == version)
    with reading() as tx:
        done, total = tx.execute(select(func.count(jobs.c.ended_at), func.count()).where(*of_this_fan)).one()
    return done, total


def newest(pipeline: str | None, status: Status | None, children: bool, limit: int) -> Sequence[JobRow]:
    query = select(*rows.STATE).where(KEPT).order_by(jobs.c.created_at.desc(), jobs.c.id).limit(limit)
    if pipeline is not None:
        query = query.where(jobs.c.pipeline == pipeline)
    if status is not None:
        query = query.where(rows.has_status(status))
    if not children:
        query = query.where(jobs.c.parent_id.is_(None))
    with reading() as tx:
        return tx.execute(query).all()


def descends_from(job_id: str) -> ColumnElement[bool]:
    # The ids of a job's children and follow-ups, and of theirs, all start with its own.
    prefix = f"{job_id}~"
    return or_(jobs.c.id == job_id, func.substr(jobs.c.id, 1, len(prefix)) == prefix)


def live_family(tx: Transaction, job_id: str) -> Sequence[JobRow]:
    """What is still live of a job, its descendants and its follow-ups."""
    wanted = (jobs.c.id, jobs.c.status, jobs.c.pipeline, jobs.c.phase, jobs.c.owner, jobs.c.machine)
    return tx.execute(select(*wanted).where(and_(rows.LIVE, descends_from(job_id)))).all()


def queued_family(job_id: str) -> Sequence[JobRow]:
    queued = select(*rows.STATE).where(rows.LIVE, rows.has_status(Status.QUEUED), descends_from(job_id))
    with reading() as tx:
        return tx.execute(queued).all()


def live_counts(tx: Transaction) -> dict[tuple[str, Status], int]:
    query = select(jobs.c.pipeline, jobs.c.status, func.count()).where(rows.LIVE)
    found = tx.execute(query.group_by(jobs.c.status, jobs.c.pipeline))
    return {(pipeline, Status(status)): count for pipeline, status, count in found}


def longest_waiting(tx: Transaction, pipeline: str, due_at: float) -> str | None:
    query = select(jobs.c.id).where(
        rows.LIVE, rows.has_status(Status.QUEUED), jobs.c.pipeline == pipeline, jobs.c.due_at == due_at
    )
    return tx.execute(query.limit(1)).scalar()


def in_order_of_storing() -> Sequence[JobRow]:
    """Every job of an embedded ledger."""
    with reading() as tx:
        return tx.execute(select(*rows.STATE).order_by(literal_column("rowid"))).all()
