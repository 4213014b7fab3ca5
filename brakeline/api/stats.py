"""The whole installation in numbers, and what in it needs a person."""

from collections import Counter
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from brakeline.api.jobs import Job, moment
from brakeline.api.timeline import first_due
from brakeline.core import registry
from brakeline.core.brakes import BREAKER
from brakeline.core.states import LIVE, Reason
from brakeline.errors import NotFound
from brakeline.ledger import alerts, stats, triage, worker_registry
from brakeline.ledger.database import reading
from brakeline.maintenance.pipelines import alerting
from brakeline.settings import loaded_plugins

MOST_COUNTED = stats.MOST_COUNTED
NEWS_DAYS = alerts.NEWS_FOR // 86_400
RECENT_RUNS = 2_000
SAMPLED = 100
ENDINGS = stats.ENDINGS

_BRAKES = {
    "retry_cap": Reason.RETRIES_EXHAUSTED,
    "circuit_breaker": Reason.CIRCUIT_BREAKER,
    "expiry": Reason.EXPIRED,
    "lineage": Reason.LINEAGE,
}
_LISTED = 20


@dataclass(frozen=True)
class Census:
    jobs: Counter[tuple[str, str]]
    """By pipeline and status: every job in the ledger, children too."""
    attempts: Counter[int]
    """The same jobs, by how many attempts they have had."""
    retrying: Counter[str]
    endings: Counter[tuple[str, str]]
    """Since the installation began, as are `retries`. Neither falls when a job is pruned or retried."""
    retries: Counter[str]

    def in_state(self, status: str) -> int:
        return sum(count for (_, state), count in self.jobs.items() if state == status)


def census() -> Census:
    found = Census(Counter(), Counter(), Counter(), Counter(), Counter())
    with reading() as tx:
        counted = stats.census(tx)
    for status, pipeline, attempt, jobs, retries, retrying in counted:
        found.retries[pipeline] += retries
        if attempt:
            found.jobs[pipeline, status] += jobs
            found.attempts[attempt] += jobs
        if status not in LIVE:
            found.endings[pipeline, status] += jobs
        elif retrying:
            found.retrying[pipeline] += retrying
    return found


def on_last_attempt() -> tuple[dict[str, int], list[Job]]:
    """Retrying jobs that end if they fail once more: how many each pipeline has, and the next few."""
    with reading() as tx:
        counts, first = stats.on_last_attempt(tx, _LISTED)
    return counts, [Job(row) for row in first]


@dataclass(frozen=True)
class Engaged:
    at: datetime | None = None
    what: str | None = None
    page: str | None = None


def brakes() -> dict[str, Engaged]:
    """When each last stopped something."""
    with reading() as tx:
        stopped = {name: stats.last_stopped(tx, reason) for name, reason in _BRAKES.items()}
        kinds = {"outage": alerts.Kind.OUTAGE} | loaded_plugins().merged("monitoring", "BRAKES")
        raised = {name: alerts.latest(tx, kind) for name, kind in kinds.items()}
    found = {
        name: Engaged(moment(job.ended_at), job.id, alerts.job_page(job.id)) if job else Engaged()
        for name, job in stopped.items()
    }
    return found | {
        name: Engaged(moment(alert.raised_at), alert.title, alert.page) if alert else Engaged()
        for name, alert in raised.items()
    }


def retry_stats() -> dict[str, Any]:
    """Plain JSON."""
    counted, (last_counts, last) = census(), on_last_attempt()
    return {
        "retrying": counted.retrying.total(),
        "on_last_attempt": sum(last_counts.values()),
        "next_on_last_attempt": [job.id for job in last],
        "jobs_by_attempts": {str(count): counted.attempts[count] for count in range(1, BREAKER + 1)},
        "retries": counted.retries.total(),
        "brakes_last_engaged": {name: each.at and each.at.isoformat() for name, each in brakes().items()},
    }


@dataclass(frozen=True)
class Period:
    start: datetime
    endings: dict[str, int]
    waits: list[float]
    runs: list[float]
    """Like `waits`, in seconds, for about `SAMPLED` of the jobs that ended."""


def history(pipeline: str | None, periods: int, seconds: int) -> list[Period]:
    """Up to the period that holds now. Only one pipeline's has its times."""
    if pipeline is not None and not (
        pipeline.isprintable() and (registry.find(pipeline) or triage.is_known(pipeline))
    ):
        raise NotFound(f"there is no pipeline {pipeline!r:.200}")
    with reading() as tx:
        start = (tx.now() // seconds - periods + 1) * seconds
        found = [
            Period(
                datetime.fromtimestamp(start + number * seconds, UTC),
                dict.fromkeys(map(str, ENDINGS), 0),
                [],
                [],
            )
            for number in range(periods)
        ]
        counted = stats.endings_by_period(tx, start, seconds, periods, pipeline)
        cells = [(found[int(cell.period)], cell) for cell in counted if cell.jobs and cell.period < periods]
        for period, cell in cells:
            period.endings[cell.status] += cell.jobs
        for period, cell in cells if pipeline is not None else ():
            # Each kind of ending gets its share of the sample.
            most, opens = round(SAMPLED * cell.jobs / sum(period.endings.values())), period.start.timestamp()
            for job in stats.times(tx, str(pipeline), cell, opens, opens + seconds, most):
                period.waits.append(max(0, job.started_at - first_due(job, job.started_at)))
                period.runs.append(job.ran)
    return found


def outcomes(periods: int, seconds: int) -> list[tuple[datetime, dict[str, int]]]:
    """How many jobs ended each way in each period."""
    return [(each.start, each.endings) for each in history(None, periods, seconds)]


def quiet_pipelines() -> list[str]:
    """Those whose failures need no person."""
    wanted = {name: each.alert for name, each in worker_registry.recorded_pipelines().items()}
    wanted |= {name: each.alert for name, each in registry.everything().items()}
    wanted[alerting.name] = True  # no alert tells of a failed alert, so this must
    return [name for name, alert in wanted.items() if not alert]


def open_failures(limit: int) -> tuple[int, list[Job]]:
    """Recent failures that nobody has retried or rerun: how many, and the newest."""
    quiet = quiet_pipelines()
    with reading() as tx:
        count, newest = stats.open_failures(tx, tx.now() - alerts.NEWS_FOR, quiet, limit)
    return count, [Job(row) for row in newest]


def recent_runs() -> list[dict[str, Any]]:
    with reading() as tx:
        return [row._asdict() for row in stats.newest_runs(tx, RECENT_RUNS)]


def ledger_time() -> float:
    """Raises `LedgerUnavailable`, which makes it the readiness check."""
    with reading() as tx:
        return tx.now()
