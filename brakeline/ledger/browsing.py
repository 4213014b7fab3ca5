"""Finds jobs a page at a time, and reads no more of a large one than a page shows."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import sqlalchemy as sa

from brakeline.core import ids
from brakeline.core.brakes import BREAKER
from brakeline.core.states import LIVE, Status
from brakeline.ledger import rows
from brakeline.ledger.database import reading
from brakeline.ledger.endings import Fan
from brakeline.ledger.rows import JobRow
from brakeline.ledger.tables import KEPT, jobs, receipts
from brakeline.settings import settings


@dataclass(frozen=True)
class Wanted:
    pipeline: str | None = None
    status: Status | None = None
    search: str | None = None
    parent: str | None = None
    children: bool = False
    retrying: bool = False
    but: str | None = None


def _conditions(wanted: Wanted) -> list[sa.ColumnElement[bool]]:
    found = [KEPT]
    if wanted.pipeline is not None:
        found.append(jobs.c.pipeline == wanted.pipeline)
    if wanted.status is not None:
        found.append(rows.has_status(wanted.status))
    if wanted.status in LIVE or wanted.retrying:
        found.append(rows.LIVE)
    if wanted.retrying:
        found.append(rows.RETRIED)
    if wanted.search is not None:
        # SQLite's LIKE already ignores case, and lowering each id would treble the time.
        holds = jobs.c.id.contains if settings().embedded else jobs.c.id.icontains
        found.append(holds(wanted.search, autoescape=True))
    if wanted.but is not None:
        found.append(jobs.c.id != wanted.but)
    if wanted.parent is not None:
        found.append(jobs.c.parent_id == ids.original(wanted.parent))
    elif not (wanted.children or ids.DERIVED in (wanted.search or "")):
        found.append(jobs.c.parent_id.is_(None))
        if wanted.pipeline is None:  # a follow-up that went well is only a part of the job that it follows
            found.append(jobs.c.follows.is_(None) | ~rows.has_status(Status.SUCCEEDED))
    return found


def newest(wanted: Wanted, before: tuple[float, str] | None, limit: int) -> Sequence[JobRow]:
    """`before` is the `created_at` and id of the last job on the page before, so new jobs shift nothing."""
    query = sa.select(*rows.STATE).where(*_conditions(wanted))
    if before is not None:
        query = query.where(jobs.c.created_at <= before[0], sa.tuple_(jobs.c.created_at, jobs.c.id) < before)
    with reading() as tx:
        return tx.execute(query.order_by(jobs.c.created_at.desc(), jobs.c.id.desc()).limit(limit)).all()


def count(wanted: Wanted, most: int) -> int:
    some = sa.select(sa.literal(1)).select_from(jobs).where(*_conditions(wanted)).limit(most).subquery()
    with reading() as tx:
        return int(tx.execute(sa.select(sa.func.count()).select_from(some)).scalar_one())


def _count_below(job_id: str, through: sa.ColumnElement[bool], *counted: sa.ColumnElement[bool]) -> int:
    """Goes down `through` the children that have fanned out themselves."""
    total, parents = 0, [job_id]
    with reading() as tx:
        while parents:
            theirs, parents = (jobs.c.parent_id.in_(parents[:500]), through), parents[500:]
            total += tx.execute(sa.select(sa.func.count()).where(*theirs, *counted)).scalar_one()
            parents += tx.execute(sa.select(jobs.c.id).where(*theirs, jobs.c.fan.is_not(None))).scalars()
    return total


def count_live_descendants(job_id: str) -> int:
    return _count_below(job_id, rows.LIVE)


def _has_unfinished(job: JobRow, condition: sa.ColumnElement[bool]) -> bool:
    """Among the descendants that a cancel would end, or a retry would run again."""
    if job.fan is None:
        return False
    of_this_fan = (jobs.c.parent_id != job.id) | (jobs.c.parent_version == Fan.of(job).version)
    return _count_below(job.id, (jobs.c.status != Status.SUCCEEDED) & of_this_fan, condition) > 0


def has_descendant_at_breaker(job: JobRow) -> bool:
    return _has_unfinished(job, sa.case((rows.has_status(Status.FAILED), jobs.c.attempt)) >= BREAKER)


def has_descendant_with_undos(job: JobRow) -> bool:
    return _has_unfinished(job, jobs.c.to_undo != "")


def fan_outs(job_id: str) -> dict[int, list[JobRow]]:
    """By the parent's version: `jobs` in each `status`, the `first_at` made and the `last_at` ended."""
    alike = (jobs.c.parent_version.label("fan"), jobs.c.status)
    times = (sa.func.min(jobs.c.created_at).label("first_at"), sa.func.max(jobs.c.ended_at).label("last_at"))
    query = sa.select(*alike, sa.func.count().label("jobs"), *times).where(jobs.c.parent_id == job_id)
    found = defaultdict(list)
    with reading() as tx:
        for row in tx.execute(query.group_by(jobs.c.parent_version, jobs.c.status)):
            found[row.fan].append(row)
    return found


def longest_waiting_child(job_id: str) -> JobRow | None:
    live = sa.select(*rows.STATE).where(jobs.c.parent_id == job_id, rows.LIVE)
    running_last = sa.case((rows.has_status(Status.RUNNING), 1), else_=0)
    with reading() as tx:
        return tx.execute(live.order_by(running_last, jobs.c.due_at, jobs.c.position).limit(1)).first()


def count_children(job_id: str) -> dict[str, int]:
    query = sa.select(jobs.c.status, sa.func.count()).where(jobs.c.parent_id == job_id)
    with reading() as tx:
        return dict(tx.execute(query.group_by(jobs.c.status)).all())


def telling_children(job_id: str, limit: int) -> Sequence[JobRow]:
    """Those that failed, then those that run, then the rest in order."""
    rank = sa.case((rows.has_status(Status.FAILED), 0), (rows.has_status(Status.RUNNING), 1), else_=2)
    query = sa.select(*rows.STATE).where(jobs.c.parent_id == job_id)
    with reading() as tx:
        return tx.execute(query.order_by(rank, jobs.c.parent_version, jobs.c.position).limit(limit)).all()


def successors(job_id: str, limit: int) -> Sequence[JobRow]:
    """Its reruns and follow-ups."""
    linked = (jobs.c.rerun_of == job_id) | ((jobs.c.follows == job_id) & (jobs.c.depth == 0))
    with reading() as tx:
        found = tx.execute(sa.select(*rows.STATE).where(linked).limit(limit))
        return sorted(found, key=lambda job: job.created_at)


def last_receipts(job_id: str, limit: int) -> tuple[Sequence[JobRow], int]:
    """Oldest first, and how many the job has in all."""
    mine = receipts.c.job_id == job_id
    with reading() as tx:
        # `+ 0`, or PostgreSQL may walk all receipts from the newest in search of these.
        found = tx.execute(
            sa.select(receipts).where(mine).order_by((receipts.c.id + 0).desc()).limit(limit)
        ).all()
        return found[::-1], tx.execute(sa.select(sa.func.count()).where(mine)).scalar_one()


def heads(job_id: str, characters: int) -> tuple[str, str | None]:
    """The beginning of its payload's JSON, and of its data's."""
    cut = (sa.func.substr(column, 1, characters) for column in (jobs.c.payload, jobs.c.data))
    with reading() as tx:
        payload, data = tx.execute(sa.select(*cut).where(jobs.c.id == job_id)).first() or ("null", None)
    return payload, data
