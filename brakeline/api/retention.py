"""Pruning now, rather than in the weekly round."""

from brakeline.pipeline import bounds
from brakeline.pipeline.upkeep import prune as pruning
from brakeline.settings import settings


def prune(days: int | None = None, dry_run: bool = False) -> dict[str, int]:
    """Remove what is older than `days` from the ledger, and this machine's mirrors. Returns the counts."""
    days = settings().retention_days if days is None else bounds.count("the age in days", days, 0, 100_000)
    return {"days": days, **pruning.ledger(days, dry_run), "mirrors": pruning.mirrors(days, dry_run)}
