"""Renews this worker's leases, settles the runs that its slots could not, and reaps other workers'.

It never touches the broker, so no broker fault can cost a lease or delay a rescue.
"""

import logging
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from brakeline import ledger
from brakeline.errors import LedgerUnavailable, Locked
from brakeline.ledger import worker_registry
from brakeline.ledger.database import BRIEFLY, reading
from brakeline.maintenance.connectivity import Connectivity
from brakeline.maintenance.reaper import Reaper
from brakeline.settings import settings
from brakeline.tasks.supervision.watchdog import GRACE, RunSnapshot, Watchdog
from brakeline.tasks.worker.slot import UnsettledRun
from brakeline.tasks.worker.worker_state import WorkerState

log = logging.getLogger(__name__)

TICK = 0.2
_LOG_EVERY = 1.0
_SETTLE_SECONDS = 0.5


class LeaseKeeper:
    def __init__(self, worker_state: WorkerState, watchdog: Watchdog, responsive: Callable[[], bool]) -> None:
        self._state, self._watchdog, self._responsive = worker_state, watchdog, responsive
        self._lease = settings().lease_seconds
        self._renewed: dict[str, tuple[float, RunSnapshot]] = {}
        self._beat_at = self._reap_at = self._extended_at = 0.0
        self._announced = worker_state.worker
        self._reaper = Reaper(grace=self._lease / 2)
        self.lost: frozenset[str] = frozenset()
        self.problem: str | None = None
        self.connectivity = Connectivity(self._lease)
        self.draining = False

    def round(self) -> None:
        try:
            self._renew()
            self.settle_for_others()
            self._heartbeat()
            self._reap()
        except Exception:
            self.connectivity.broken()
            raise

    def settle_for_others(self) -> None:
        """For a moment each round, since any number of children may be waiting for one locked parent."""
        unsettled, locked, until = self._watchdog.unsettled, set(), time.monotonic() + _SETTLE_SECONDS
        unsettled += UnsettledRun.collect(self._state.folder)
        for _ in range(len(unsettled)):
            if time.monotonic() > until:
                break
            try:
                if unsettled[0].run.root_id in locked:
                    raise Locked
                self._record(unsettled[0])
            except Locked:
                locked.add(unsettled[0].run.root_id)
                unsettled.rotate(-1)
                continue
            except LedgerUnavailable:
                raise
            except Exception:  # its lease then expires
                log.exception("the run of %s could not be recorded", unsettled[0].run.job_id)
            unsettled.popleft()
            self._state.wake_dispatcher()
        if unsettled and time.monotonic() > self._extended_at + self._lease / 4:
            ledger.renew_all([each.run.lease for each in unsettled.copy()], self._lease)
            self._extended_at = time.monotonic()

    def _record(self, left: UnsettledRun) -> None:
        if not ledger.settle(left.run.lease, left.verdict, left.log_tail, BRIEFLY):
            ledger.release(left.run.lease)
            log.info(ledger.NOT_RECORDED, extra={"job_id": left.run.job_id})

    def _renew(self) -> None:
        seen = [each for each in self._watchdog.snapshots if each.run.age > TICK]
        held = ledger.still_held([each.run.lease for each in seen]) if seen else set()
        self.lost = frozenset(each.run.token for each in seen) - held
        self._renewed = {token: last for token, last in self._renewed.items() if token in held}
        for snapshot in seen:
            run = snapshot.run
            is_due = run.token in held and run.age < run.timeout + GRACE and self._is_due(snapshot)
            if is_due and ledger.renew(run.lease, self._lease, snapshot.progress, snapshot.log_tail):
                self._renewed[run.token] = time.monotonic(), snapshot

    def running_out(self) -> frozenset[str]:
        """The runs under a `limit` that must be stopped now, to have ended before their leases do."""
        renewed_by = time.monotonic() - self._lease + min(2.0, self._lease / 4)
        return frozenset(
            run.token
            for run in (each.run for each in self._watchdog.snapshots)
            if run.limited and self._renewed.get(run.token, [run.started])[0] < renewed_by
        )

    def _is_due(self, now: RunSnapshot) -> bool:
        at, last = self._renewed.get(now.run.token, (now.run.started, RunSnapshot(now.run, None, "")))
        elapsed = time.monotonic() - at
        has_new_log = now.log_tail != last.log_tail and (elapsed > _LOG_EVERY or not last.log_tail)
        return elapsed > self._lease / 4 or now.progress != last.progress or has_new_log

    def _heartbeat(self) -> None:
        me = replace(self._state.worker, draining=self.draining, problem=self.problem)
        if time.monotonic() >= self._beat_at or me != self._announced:
            if self._responsive():
                with suppress(Locked):
                    worker_registry.heartbeat(me, self._lease)
            self._beat_at, self._announced = time.monotonic() + self._lease / 4, me

    def _reap(self) -> None:
        if time.monotonic() >= self._reap_at:
            with reading() as tx:
                self.connectivity.made(tx.now())
            more = self.connectivity.steady and self._reaper.reap()
            self._reap_at = time.monotonic() + (0 if more else min(1.0, self._lease / 8))
