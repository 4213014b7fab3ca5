"""Groups the open failures, and picks jobs by group or by filter."""

from collections.abc import Sequence
from dataclasses import dataclass

import sqlalchemy as sa

from brakeline.core import failures
from brakeline.core.states import Outcome, Reason, Status
from brakeline.ledger import rows
from brakeline.ledger.database import NOW, reading, transaction
from brakeline.ledger.rows import JobRow
from brakeline.ledger.tables import KEPT, jobs, pipelines, receipts

_FAILED = sa.and_(rows.has_status(Status.FAILED), KEPT)
_OPEN = sa.and_(_FAILED, jobs.c.failure_group > "")
_LIVE = sa.and_(rows.LIVE, jobs.c.parent_id.is_(None))
_RERUN = jobs.alias("rerun")


@dataclass(frozen=True)
class Filter:
    group: str | None = None
    pipeline: str | None = None
    error: str | None = None
    since: float | None = None  # seconds ago
    before: float | None = None  # by the ledger's clock, so that what fails again meanwhile is left alone

    def conditions(self) -> list[sa.ColumnElement[bool]]:
        at = sa.func.coalesce(jobs.c.ended_at, jobs.c.created_at)
        wanted = [
            self.group is not None and jobs.c.failure_group == self.group,
            self.pipeline is not None and jobs.c.pipeline == self.pipeline,
            self.error is not None and jobs.c.error.icontains(self.error, autoescape=True),
            self.since is not None and at > NOW - self.since,
            self.before is not None and at <= self.before,
        ]
        return [each for each in wanted if not isinstance(each, bool)]


def _had_failed(by: float) -> sa.ColumnElement[bool]:
    in_its_phase = (receipts.c.job_id == jobs.c.id, receipts.c.phase == jobs.c.phase)
    return sa.exists().where(*in_its_phase, receipts.c.outcome != Outcome.OK, receipts.c.finished_at <= by)


def _group_the_ungrouped() -> None:
    """Those that an older release ended, and those whose rerun was cancelled."""
    last = sa.select(sa.func.max(receipts.c.id)).where(receipts.c.job_id == jobs.c.id).correlate(jobs)
    was_rerun = sa.exists().where(_RERUN.c.rerun_of == jobs.c.id, _RERUN.c.status != Status.CANCELLED)
    query = (
        sa.select(*jobs.c["id", "pipeline", "phase", "parent_id", "reason"], was_rerun.label("was_rerun"))
        .add_columns(*receipts.c["outcome", "error", "traceback", "worker"])
        .select_from(jobs.outerjoin(receipts, receipts.c.id == last.scalar_subquery()))
        .where(_FAILED, jobs.c.failure_group.is_(None))
    )
    while True:
        with reading() as tx:
            found = tx.execute(query.limit(1000)).all()
        if not found:
            return
        with transaction() as tx:
            grouped = sa.update(jobs).where(jobs.c.id == sa.bindparam("job"))
            tx.execute(grouped, [{"job": job.id, "failure_group": _group(job)} for job in found])


def _group(job: JobRow) -> str:
    if job.parent_id or job.was_rerun:
        return ""
    ran = job.worker is not None and job.reason != Reason.CHILD_FAILED
    cause = failures.cause_of(job.outcome, job.error, job.traceback) if ran else job.reason
    return failures.group_of(job.pipeline, job.phase, cause)


def groups(wanted: Filter, most: int) -> Sequence[JobRow]:
    """The largest first, each with its `count`, `first_at`, `last_at`, and the `example` that failed last."""
    _group_the_ungrouped()
    totals = (
        sa.func.count().label("jobs"),
        sa.func.min(jobs.c.ended_at).label("first_at"),
        sa.func.max(jobs.c.ended_at).label("last_at"),
    )
    counted = sa.select(jobs.c.failure_group.label("group"), *totals).where(_OPEN, *wanted.conditions())
    found = (
        counted.group_by(jobs.c.failure_group)
        .order_by(sa.desc("jobs"), sa.desc("last_at"))
        .limit(most)
        .subquery()
    )
    newest = sa.select(jobs.c.id).where(
        _OPEN, jobs.c.failure_group == found.c.group, jobs.c.ended_at == found.c.last_at
    )
    example = jobs.alias("example")
    shown = sa.select(found, example.c.id.label("example"), *example.c["pipeline", "phase", "error"])
    with reading() as tx:
        joined = shown.join_from(
            found, example, example.c.id == newest.limit(1).correlate(found).scalar_subquery()
        )
        return tx.execute(joined.order_by(found.c.jobs.desc(), found.c.last_at.desc())).all()


def retrying(wanted: Filter) -> dict[str, int]:
    """By group, the live top-level jobs whose last failure was of that group."""
    query = sa.select(jobs.c.failure_group, sa.func.count()).where(_LIVE, jobs.c.failure_group > "")
    with reading() as tx:
        return dict(tx.execute(query.where(*wanted.conditions()).group_by(jobs.c.failure_group)).all())


def pick(wanted: Filter, failed: bool, live: bool, after: str = "") -> list[str]:
    """The ids of the open failures, or live top-level jobs, that match: in order, from `after` on."""
    _group_the_ungrouped()
    # A live job is in a group from its failure on, and not from its submit.
    going = _LIVE if wanted.group is None or wanted.before is None else _LIVE & _had_failed(wanted.before)
    kinds = [*([_OPEN] * failed), *([going] * live)]
    with reading() as tx:
        found = (
            job_id
            for kind in kinds
            for job_id in tx.execute(sa.select(jobs.c.id).where(kind, *wanted.conditions())).scalars()
        )
        return sorted(job_id for job_id in found if job_id > after)


def dismiss(job_id: str) -> None:
    """It stays failed, and is no longer open."""
    with transaction() as tx:
        tx.execute(sa.update(jobs).where(jobs.c.id == job_id, _FAILED).values(failure_group=""))


def is_known(pipeline: str) -> bool:
    recorded = sa.exists().where(pipelines.c.name == pipeline)
    with reading() as tx:
        return bool(tx.execute(sa.select(recorded | sa.exists().where(jobs.c.pipeline == pipeline))).scalar())
