"""The watchdog's voice in the ledger: renews this worker's leases, records its casualties, reaps others'.

It never touches the broker, so no broker fault can cost a lease or delay a rescue.
"""

import logging
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from brakeline.errors import LedgerUnavailable, Locked
from brakeline.ledger import leases, roster, settling
from brakeline.ledger.database import BRIEFLY, reading
from brakeline.settings import settings
from brakeline.tasks.station import Station
from brakeline.tasks.watchdog import GRACE, Casualty, Sighting, Watchdog

log = logging.getLogger(__name__)

TICK = 0.2
_LOG_EVERY = 1.0


class Contact:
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


class LeaseKeeper:
    def __init__(self, station: Station, watchdog: Watchdog, responsive: Callable[[], bool]) -> None:
        self._station, self._watchdog, self._responsive = station, watchdog, responsive
        self._lease = settings().lease_seconds
        self._renewed: dict[str, tuple[float, Sighting]] = {}
        self._beat_at = self._reap_at = 0.0
        self._announced = station.worker
        self._reaper = leases.Reaper(grace=self._lease / 2)
        self.lost: frozenset[str] = frozenset()
        self.problem: str | None = None
        self.contact = Contact(self._lease)
        self.draining = False

    def round(self) -> None:
        try:
            self._renew()
            self.record_casualties()
            self._heartbeat()
            self._reap()
        except Exception:
            self.contact.broken()
            raise

    def record_casualties(self) -> None:
        casualties = self._watchdog.casualties
        for _ in range(len(casualties)):
            try:
                self._record(casualties[0])
            except Locked:
                casualties.rotate(-1)
                continue
            except LedgerUnavailable:
                raise
            except Exception:  # its lease then expires
                log.exception("the run of %s could not be recorded", casualties[0].run.job_id)
            casualties.popleft()
            self._station.wake_dispatcher()

    def _record(self, casualty: Casualty) -> None:
        if not settling.settle(casualty.run.lease, casualty.verdict, casualty.log_tail, BRIEFLY):
            leases.release(casualty.run.lease)
            log.info(leases.NOT_RECORDED, extra={"job_id": casualty.run.job_id})

    def _renew(self) -> None:
        seen = [each for each in self._watchdog.sightings if each.run.age > TICK]
        held = leases.still_held([each.run.lease for each in seen]) if seen else set()
        self.lost = frozenset(each.run.token for each in seen) - held
        self._renewed = {token: last for token, last in self._renewed.items() if token in held}
        for sighting in seen:
            run = sighting.run
            is_due = run.token in held and run.age < run.timeout + GRACE and self._is_due(sighting)
            if is_due and leases.renew(run.lease, self._lease, sighting.progress, sighting.log_tail):
                self._renewed[run.token] = time.monotonic(), sighting

    def running_out(self) -> frozenset[str]:
        """The runs under a `limit` that must be stopped now, to have ended before their leases do."""
        renewed_by = time.monotonic() - self._lease + min(2.0, self._lease / 4)
        return frozenset(
            run.token
            for run in (each.run for each in self._watchdog.sightings)
            if run.limited and self._renewed.get(run.token, [run.started])[0] < renewed_by
        )

    def _is_due(self, now: Sighting) -> bool:
        at, last = self._renewed.get(now.run.token, (now.run.started, Sighting(now.run, None, "")))
        elapsed = time.monotonic() - at
        has_new_log = now.log_tail != last.log_tail and (elapsed > _LOG_EVERY or not last.log_tail)
        return elapsed > self._lease / 4 or now.progress != last.progress or has_new_log

    def _heartbeat(self) -> None:
        me = replace(self._station.worker, draining=self.draining, problem=self.problem)
        if time.monotonic() >= self._beat_at or me != self._announced:
            if self._responsive():
                with suppress(Locked):
                    roster.heartbeat(me, self._lease)
            self._beat_at, self._announced = time.monotonic() + self._lease / 4, me

    def _reap(self) -> None:
        if time.monotonic() >= self._reap_at:
            with reading() as tx:
                self.contact.made(tx.now())
            more = self.contact.steady and self._reaper.reap()
            self._reap_at = time.monotonic() + (0 if more else min(1.0, self._lease / 8))
