"""Counts over the whole ledger, for the overview and the metrics. Each reads an index, not the table."""

from collections.abc import Collection, Sequence

import sqlalchemy as sa

from brakeline.core.brakes import BREAKER
from brakeline.core.states import Reason, Status
from brakeline.ledger import rows
from brakeline.ledger.database import Transaction
from brakeline.ledger.rows import JobRow
from brakeline.ledger.tables import KEPT, jobs, pruned_counts, receipts

MOST_COUNTED = 1_000
ENDINGS = (Status.SUCCEEDED, Status.FAILED, Status.CANCELLED)

_ATTEMPTS = list(range(1, BREAKER + 1))
_FAILURES = [reason for reason in Reason if reason not in (Reason.SUPERSEDED, Reason.REQUESTED)]
_ENDED = sa.and_(jobs.c.ended_at.is_not(None), KEPT)
_ALIKE = (jobs.c.status, jobs.c.pipeline, jobs.c.attempt)
_COUNT = sa.func.count().label("jobs")
_ON_LAST_ATTEMPT = (jobs.c.attempt > 1) & ((jobs.c.attempt >= jobs.c.cap) | (jobs.c.attempt >= BREAKER))
_later = jobs.alias("later")


def census(tx: Transaction) -> Sequence[JobRow]:
    """`jobs`, their `retries` and how many are retrying, by `status`, `pipeline` and `attempt`.

    Attempt 0 holds the pruned counts. It is one statement, so that a job that is being pruned or retried is
    seen exactly once.
    """
    counted = sa.select(*_ALIKE, _COUNT, ((jobs.c.attempt - 1) * sa.func.count()).label("retries"))
    gone = sa.select(
        pruned_counts.c.status,
        pruned_counts.c.pipeline,
        sa.literal(0),
        pruned_counts.c.endings,
        pruned_counts.c.retries,
        sa.literal(0),
    )
    retrying = ((_ENDED, sa.literal(0)), (rows.LIVE, sa.func.count().filter(rows.RETRIED)))
    parts = (counted.add_columns(count).where(which).group_by(*_ALIKE) for which, count in retrying)
    return tx.execute(sa.union_all(*parts, gone)).all()


def on_last_attempt(tx: Transaction, limit: int) -> tuple[dict[str, int], Sequence[JobRow]]:
    """Live jobs that have failed before and end if they fail again: counts by pipeline, and the first few."""
    these = (rows.LIVE, _ON_LAST_ATTEMPT)
    counts = dict(
        tx.execute(sa.select(jobs.c.pipeline, _COUNT).where(*these).group_by(jobs.c.pipeline)).all()
    )
    first = sa.select(*rows.STATE).where(*these).order_by(jobs.c.due_at).limit(limit)
    return counts, tx.execute(first).all() if counts else []


def endings_by_period(
    tx: Transaction, start: float, seconds: int, count: int, pipeline: str | None = None
) -> Sequence[JobRow]:
    """`jobs` by `status`, `attempt` and `period`, which counts from 0 at `start`."""
    these = [_ENDED]
    if pipeline is not None:  # with the index's other columns spelt out, so that it reads only its ranges
        these += [jobs.c.status.in_(ENDINGS), jobs.c.pipeline == pipeline, jobs.c.attempt.in_(_ATTEMPTS)]
    if tx.on_postgres:
        period = sa.func.floor((jobs.c.ended_at - start) / seconds).label("period")
        recent = sa.select(jobs.c.status, jobs.c.attempt, period, _COUNT).where(
            *these, jobs.c.ended_at >= start
        )
        return tx.execute(recent.group_by(jobs.c.status, jobs.c.attempt, "period")).all()
    # SQLite groups by sorting, which is slow for all of a busy day. So it counts ranges of the index.
    kinds = sa.select(*_ALIKE).where(*these).group_by(*_ALIKE).subquery()
    periods = sa.union_all(*(sa.select(sa.literal(each).label("period")) for each in range(count))).subquery()
    opens = start + periods.c.period * seconds
    alike = (column == kinds.c[column.name] for column in _ALIKE)
    within = sa.select(sa.func.count()).where(
        _ENDED, *alike, jobs.c.ended_at >= opens, jobs.c.ended_at < opens + seconds
    )
    total = sa.func.sum(within.scalar_subquery()).label("jobs")
    cell = (kinds.c.status, kinds.c.attempt, periods.c.period)
    return tx.execute(
        sa.select(*cell, total).select_from(kinds.join(periods, sa.true())).group_by(*cell)
    ).all()


def _of_its_runs(total: sa.ColumnElement[float]) -> sa.ScalarSelect[float]:
    return (
        sa.select(total)
        .where(receipts.c.job_id == jobs.c.id, receipts.c.worker.is_not(None))
        .scalar_subquery()
    )


_TIMES = (
    sa.select(
        *jobs.c["created_at", "turn"],
        _of_its_runs(sa.func.min(receipts.c.started_at)).label("started_at"),
        _of_its_runs(sa.func.sum(receipts.c.finished_at - receipts.c.started_at)).label("ran"),
    )
    .where(_ENDED, *(column == sa.bindparam(f"its_{column.name}") for column in _ALIKE))
    .where(jobs.c.ended_at >= sa.bindparam("start"), jobs.c.ended_at < sa.bindparam("end"))
    .order_by(jobs.c.ended_at.desc())
    .limit(sa.bindparam("most"))
)


def times(tx: Transaction, pipeline: str, cell: JobRow, start: float, end: float, most: int) -> list[JobRow]:
    """For the last jobs of a cell of `endings_by_period` that ran: `started_at`, and how long they `ran`."""
    alike = {"its_status": cell.status, "its_pipeline": pipeline, "its_attempt": cell.attempt}
    found = tx.execute(_TIMES, alike | {"start": start, "end": end, "most": most})
    return [row for row in found if row.ran is not None]


def last_stopped(tx: Transaction, reason: Reason) -> JobRow | None:
    query = sa.select(jobs.c.id, jobs.c.ended_at).where(jobs.c.reason == reason.value)
    return tx.execute(query.order_by(jobs.c.ended_at.desc()).limit(1)).first()


def open_failures(
    tx: Transaction, since: float, but: Collection[str], limit: int
) -> tuple[int, Sequence[JobRow]]:
    """Top-level jobs that failed and have not been rerun: how many, up to `MOST_COUNTED`, and the newest."""
    rerun = sa.exists().where(_later.c.rerun_of == jobs.c.id, _later.c.status != Status.CANCELLED)
    these = (
        jobs.c.ended_at > since,
        jobs.c.depth == 0,
        jobs.c.pipeline.not_in(but),
        KEPT,
        ~rerun,
        jobs.c.failure_group.is_distinct_from(""),
    )
    found: list[JobRow] = []
    for reason in _FAILURES:  # one at a time, so that the index gives the order
        query = sa.select(jobs.c.id, jobs.c.ended_at).where(jobs.c.reason == reason.value, *these)
        found += tx.execute(query.order_by(jobs.c.ended_at.desc()).limit(MOST_COUNTED))
    newest = [job.id for job in sorted(found, key=lambda job: -job.ended_at)[:limit]]
    shown = sa.select(*rows.STATE).where(jobs.c.id.in_(newest)).order_by(jobs.c.ended_at.desc())
    return min(len(found), MOST_COUNTED), tx.execute(shown).all()


def newest_runs(tx: Transaction, count: int) -> Sequence[JobRow]:
    """The newest receipts' `runs`, `seconds` and `longest`, by pipeline, phase and outcome."""
    newest = sa.select(*receipts.c["job_id", "phase", "outcome", "started_at", "finished_at"])
    runs = newest.order_by(receipts.c.id.desc()).limit(count).subquery()
    pipeline = (
        sa.select(jobs.c.pipeline).where(jobs.c.id == runs.c.job_id).scalar_subquery().label("pipeline")
    )
    took = runs.c.finished_at - runs.c.started_at
    totals = (
        sa.func.count().label("runs"),
        sa.func.sum(took).label("seconds"),
        sa.func.max(took).label("longest"),
    )
    query = sa.select(pipeline, runs.c.phase, runs.c.outcome, *totals).where(runs.c.finished_at.is_not(None))
    return tx.execute(query.group_by("pipeline", runs.c.phase, runs.c.outcome)).all()
