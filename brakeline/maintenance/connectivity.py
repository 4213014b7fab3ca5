"""When a worker may take another's silence for its death."""

import time


class Connectivity:
    """Whether this worker has been in unbroken contact with the ledger for a whole lease.

    Until it has, an expired lease proves nothing: its holder may have been cut off by the same outage,
    or asleep on the same laptop, and has not yet had its turn to renew.
    """

    def __init__(self, lease: float) -> None:
        self._lease = lease
        self._since = self._last = 0.0
        self._seen_at = 0.0

    def made(self, now: float) -> None:
        """`now` is the database's clock, which runs on through a sleep."""
        if now - self._last > self._lease / 2:
            self._since = now
        self._last, self._seen_at = now, time.monotonic()

    def broken(self) -> None:
        self._since = self._last = 0.0

    @property
    def silent_for(self) -> float:
        return time.monotonic() - self._seen_at

    @property
    def steady(self) -> bool:
        return self._last - self._since >= self._lease and self.silent_for < self._lease / 2
