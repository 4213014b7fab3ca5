"""Tells a worker that is cut off from the ledger, through Redis, which of its leases it has lost.

It asks, and any worker that has the ledger answers. In an outage of the ledger nobody answers, so its
phases go on. Each question is put again every round, so Redis may lose either side.
"""

import time
from collections.abc import Collection
from contextlib import suppress

from brakeline import ledger
from brakeline.maintenance.connectivity import Connectivity
from brakeline.settings import settings
from brakeline.tasks.brokers import publisher
from brakeline.tasks.supervision.watchdog import Watchdog

ASKED = "brakeline.leases:asked"
_KEEP_SECONDS = 3600


def _answer_key(token: str) -> str:
    return f"brakeline.leases:lost:{token}"


def tell(lost: Collection[str]) -> None:
    with suppress(publisher.BrokerDown), publisher.redis_client() as client:
        for token in lost:
            client.set(_answer_key(token), 1, ex=_KEEP_SECONDS)


class LeaseRelay:
    def __init__(self, watchdog: Watchdog, connectivity: Connectivity) -> None:
        self._watchdog, self._connectivity = watchdog, connectivity
        self._lease = settings().lease_seconds
        self._heard_at = time.monotonic()
        self.pause = min(1.0, self._lease / 8)
        self.lost: frozenset[str] = frozenset()

    @property
    def _is_cut_off(self) -> bool:
        return self._connectivity.silent_for > self._lease / 4

    @property
    def reaches_neither(self) -> bool:
        is_silent = time.monotonic() > self._heard_at + self._lease / 2
        return is_silent and self._is_cut_off and not settings().embedded

    def ask(self) -> None:
        tokens = [each.run.token for each in self._watchdog.snapshots]
        with suppress(publisher.BrokerDown):
            if tokens and self._is_cut_off:
                with publisher.redis_client() as client:
                    client.sadd(ASKED, *tokens)
                    self.lost = frozenset(token for token in tokens if client.exists(_answer_key(token)))
            self._heard_at = time.monotonic()

    def answer(self) -> None:
        with suppress(publisher.BrokerDown):
            if self._is_cut_off:
                return
            with publisher.redis_client() as client:
                if asked := client.smembers(ASKED):
                    client.srem(ASKED, *asked)
            if tokens := [each.decode() for each in asked if each.isascii() and b"\0" not in each]:
                # Under a limit, the run must have stopped by the time that this worker would reap it.
                tell(ledger.lost_leases(tokens, self._lease / 4 if self._connectivity.steady else None))
