"""Prunes the cache entries that no scan has used for long."""

from collections.abc import Iterator

from brakeline.ledger.retention import prune_rows
from brakeline.pipeline.scan.tables import fingerprints


def _cache_entries(cutoff: float, dry_run: bool) -> Iterator[int]:
    return prune_rows(fingerprints.c.key, fingerprints.c.used_at < cutoff, dry_run)


IN_LEDGER = {"cache_entries": _cache_entries}
