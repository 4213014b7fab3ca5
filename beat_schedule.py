"""Every periodic entry. Beat only sends ticks; the ledger gives each entry one round a slot.

Each plugin lists its own in its `periodic.py`: the three-minute sweep is in pipeline/verify/periodic.py.
"""

from brakeline.plugins import DAY, HOUR, Entry
from brakeline.settings import loaded_plugins, settings


def upkeep_entries() -> list[Entry]:
    """The engine's. A protected worker ticks these by itself, since its team may run no beat of ours."""
    every = settings().alert_seconds
    alerts = Entry("alerts", "brakeline.maintenance.alerter:one_round", every, without_beat=True)
    return [
        Entry("forget_dead_workers", "brakeline.ledger.worker_registry:forget_dead", every=10 * 60),
        # Periods count from a Thursday, so this is Sunday at 04:00.
        Entry("prune", "brakeline.maintenance.pruner:weekly_round", every=7 * DAY, at=3 * DAY + 4 * HOUR),
        *([alerts] if settings().alert_urls else []),
    ]


def entries() -> list[Entry]:
    return [
        entry
        for listed in (*loaded_plugins().hooks("periodic", "entries"), upkeep_entries)
        for entry in listed()
    ]
