"""A protected worker's voice in the ledger: its heartbeat and leases, and what waits out an outage."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

from brakeline import ledger
from brakeline.core.verdicts import Finished, Lease
from brakeline.errors import LedgerUnavailable, Locked
from brakeline.ledger import worker_registry
from brakeline.ledger.database import reading
from brakeline.maintenance.connectivity import Connectivity
from brakeline.maintenance.reaper import Reaper
from brakeline.settings import settings

log = logging.getLogger(__name__)

TICK = 0.5
_BATCH_SECONDS = 0.02


@contextmanager
def giving_up_unless_down() -> Iterator[None]:
    """A change that the ledger refuses is not tried again. The caller drops its lease, which then expires."""
    try:
        yield
    except LedgerUnavailable:
        raise
    except Exception:
        log.exception("a task's run could not be recorded")


class Keeper:
    def __init__(self, worker: worker_registry.Worker, policies: list[Any]) -> None:
        self.worker, self._policies = worker, policies
        self.lease_seconds = settings().lease_seconds
        self.connectivity = Connectivity(self.lease_seconds)
        self._reaper = Reaper(grace=self.lease_seconds / 2)
        self._renew_at = 0.0
        self._backlog: deque[Callable[[], None]] = deque()
        self._successes: deque[tuple[Lease, Finished, str]] = deque()
        self.has_successes = threading.Event()
        self.down = False  # while it is, the worker's main thread does not wait on the ledger
        self.leases: dict[Lease, Callable[[], None]] = {}  # each with what stops its run

    def record(self, change: Callable[[], None]) -> None:
        """Now, or once the ledger is back."""
        if self.down or not self._try(change):
            self._backlog.append(change)

    def succeed_soon(self, run: tuple[Lease, Finished, str]) -> None:
        """Off the main thread, and with one commit for all that end within `_BATCH_SECONDS`."""
        self._successes.append(run)
        self.has_successes.set()

    def settle_successes(self) -> None:
        self.has_successes.wait(TICK)
        self.has_successes.clear()
        batch = [self._successes.popleft() for _ in range(len(self._successes))]
        if batch and (self.down or not self._try(partial(self._succeed, batch))):
            self._backlog += (partial(self._succeed, [run]) for run in batch)  # so that a lock holds only one
        time.sleep(_BATCH_SECONDS if batch else 0)

    def _succeed(self, batch: list[tuple[Lease, Finished, str]]) -> None:
        with giving_up_unless_down():
            ledger.succeed_all(batch)
        for lease, *_ in batch:
            self.leases.pop(lease, None)

    def _try(self, change: Callable[[], None]) -> bool:
        try:
            with giving_up_unless_down():
                change()
        except LedgerUnavailable as error:
            self.down |= not isinstance(error, Locked)
            return False
        return True

    def reads(self, queues: list[str]) -> None:
        if queues != self.worker.broker_queues:
            self.worker, self._renew_at = replace(self.worker, broker_queues=queues), 0.0

    def round(self) -> None:
        try:
            self._round()
        except Exception as error:
            self.down = not isinstance(error, Locked)
            self.connectivity.broken()
            raise

    def _round(self) -> None:
        with reading() as tx:
            self.connectivity.made(tx.now())
        self.down = False
        if self._policies:
            worker_registry.record_pipelines(self._policies)
            self._policies = []
        if time.monotonic() >= self._renew_at:
            ledger.renew_all(list(self.leases), self.lease_seconds)
            worker_registry.heartbeat(self.worker, self.lease_seconds)
            self._renew_at = time.monotonic() + self.lease_seconds / 4
        self.flush(seconds=self.lease_seconds / 8)
        if running := dict(self.leases):
            cancelled = set(ledger.leases_of_cancelled_runs())
            for lease in (each for each in running if each.token in cancelled):
                running[lease]()
        if self.connectivity.steady:
            self._reaper.reap()

    @property
    def unrecorded(self) -> int:
        return len(self._backlog)

    def flush(self, seconds: float) -> None:
        until = time.monotonic() + seconds
        for _ in range(len(self._backlog)):
            if self.down or time.monotonic() > until or not self._backlog:
                return
            if not self._try(change := self._backlog.popleft()):
                self._backlog.append(change)
