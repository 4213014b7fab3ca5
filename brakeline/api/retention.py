"""Pruning now, rather than in the weekly round."""

from brakeline.core import bounds
from brakeline.maintenance import pruner
from brakeline.plugins import installed
from brakeline.settings import settings


def prune(days: int | None = None, dry_run: bool = False) -> dict[str, int]:
    """Remove what is older than `days` from the ledger and from this machine. Returns the counts."""
    days = settings().retention_days if days is None else bounds.count("the age in days", days, 0, 100_000)
    on_disk = installed().merged("retention", "ON_DISK")
    return (
        {"days": days}
        | pruner.prune(days, dry_run)
        | {name: each(days, dry_run) for name, each in on_disk.items()}
    )
