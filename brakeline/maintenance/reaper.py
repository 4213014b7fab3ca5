"""Counts expired leases as crashed attempts. Every worker does this, so that it depends on no one process."""

import time
from contextlib import suppress

from brakeline import ledger
from brakeline.errors import Locked
from brakeline.ledger import worker_registry

_SECONDS = 0.5  # a round; the same thread has its own leases to renew


class Reaper:
    """A lease also expires while its row is locked.

    So one whose worker is alive must be seen expired and unlocked for `grace` seconds, which is that
    worker's time to renew it.
    """

    def __init__(self, grace: float) -> None:
        self._grace = grace
        self._seen: dict[str, float] = {}

    def reap(self) -> bool:
        """True if there are more."""
        found = ledger.expired_leases()
        alive = worker_registry.live_ids() if found else set()
        started = time.monotonic()
        self._seen = {job.lease: self._seen.get(job.lease, started) for job in found}
        for job in found:
            if time.monotonic() > started + _SECONDS:
                return True
            if job.lease.partition(".")[0] not in alive or started >= self._seen[job.lease] + self._grace:
                with suppress(Locked):
                    ledger.reap(job)
        return False
