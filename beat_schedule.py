"""Every periodic entry. Beat only sends ticks; the ledger gives each entry one round a slot.

A round runs beside the pool, never behind a job, and has no time limit of its own. So it must be
short: anything long is a job that the round submits.
"""

from dataclasses import dataclass

from brakeline.settings import settings

HOUR = 3600
DAY = 24 * HOUR


@dataclass(frozen=True)
class Entry:
    name: str
    run: str  # "module:function", called with no arguments
    every: int  # seconds
    at: int | None = None  # seconds into each period, in UTC; by default, one period after the last round
    unasked: bool = False  # each worker also ticks it by itself, so it runs while beat is down

    @property
    def task(self) -> str:
        return f"brakeline.{self.name}"

    @property
    def tick_seconds(self) -> int:
        """A rare entry is asked for hourly, so a round that was missed is caught up."""
        return min(self.every, HOUR)


def entries() -> list[Entry]:
    alerts = Entry(
        "alerts", "brakeline.pipeline.upkeep.alert_round:one_round", settings().alert_seconds, unasked=True
    )  # 15 s
    return [
        Entry("sweep", "brakeline.pipeline.verify.sweep:one_round", every=settings().sweep_seconds),  # 180 s
        Entry("forget_dead_workers", "brakeline.ledger.roster:forget_dead", every=10 * 60),
        Entry(
            "missed_pull_requests",
            "brakeline.pipeline.review.github.jobs:start_poll",
            every=settings().github_poll_seconds or DAY,  # 600 s; at 0 a round only forgets old deliveries
        ),
        Entry("nightly_scans", "brakeline.pipeline.scan.nightly:start_due_scans", every=DAY, at=2 * HOUR),
        # Periods count from a Thursday, so this is Sunday at 04:00.
        Entry("prune", "brakeline.pipeline.upkeep.prune:weekly_round", every=7 * DAY, at=3 * DAY + 4 * HOUR),
        *([alerts] if settings().alert_urls else []),
    ]
