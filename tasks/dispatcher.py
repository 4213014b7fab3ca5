"""Publishes what is due, publishes again what was lost, and tends the jobs that nobody serves."""

import json
import logging
import select
import time
from collections import Counter, deque

from brakeline.ledger import backlog, claims, outbox, roster
from brakeline.ledger.database import reading
from brakeline.ledger.messages import HOUSEKEEPING_LANE
from brakeline.settings import settings
from brakeline.tasks import publisher
from brakeline.tasks.lease_keeper import Contact
from brakeline.tasks.station import Station

log = logging.getLogger(__name__)

_TICK = 0.25
_PATROL = 2.0
_HAND_BACK_AFTER = 0.5  # so that a message does not spin between the broker and a worker that lacks its phase


class Dispatcher:
    def __init__(self, station: Station, contact: Contact) -> None:
        self._station, self._contact = station, contact
        self._outbox = outbox.Outbox(station.worker, station.routes)
        self._handed_back: deque[tuple[float, str, int]] = deque()
        self._suspects: set[tuple[str, int]] = set()
        self._patrol_at = time.monotonic() + _PATROL
        self._broker_lost_at: float | None = None

    @property
    def seconds_without_broker(self) -> float:
        return 0 if (lost_at := self._broker_lost_at) is None else time.monotonic() - lost_at

    def round(self) -> None:
        while self._handed_back and self._handed_back[0][0] <= time.monotonic():
            claims.hand_back(*self._handed_back.popleft()[1:])
        messages = self._outbox.take()
        publisher.publish(messages)
        if (started := time.monotonic()) >= self._patrol_at:
            self._patrol()
            # However large the backlog, looking it over takes a small share of the time.
            self._patrol_at = time.monotonic() + min(10.0, max(_PATROL, 20 * (time.monotonic() - started)))
        self._wait(0 if len(messages) >= outbox.BATCH else _TICK)

    def _wait(self, seconds: float) -> None:
        inbox = self._station.inbox
        poller = select.poll()
        poller.register(inbox, select.POLLIN)
        while poller.poll(seconds * 1000):
            if step := json.loads(inbox.recv(16_384)):
                self._handed_back.append((time.monotonic() + _HAND_BACK_AFTER, step[0], step[1]))
            seconds = 0

    def _patrol(self) -> None:
        with reading() as tx:
            groups, workers, paused = backlog.survey(tx), roster.alive(tx), roster.paused(tx)
            proven = roster.proven(tx, settings().lease_seconds)
        if self._contact.steady:  # or a worker that the same outage cut off would pass for dead
            for group in groups:
                backlog.tend(group, workers, proven, group.pipeline in paused)
        try:
            publisher.depths(HOUSEKEEPING_LANE)
            self._broker_lost_at = None
            self._resend_lost(groups)
        except publisher.BrokerDown:
            self._broker_lost_at = self._broker_lost_at or time.monotonic()

    def _resend_lost(self, groups: list[backlog.Group]) -> None:
        """Send again only as many as the lane is short of, so re-sending cannot flood a stalled queue.

        A message that a worker has just taken is in neither place. So a job is sent again only when two
        patrols in a row miss it.
        """
        expected: dict[str, Counter[int]] = {}
        for group in groups:
            if group.lane is not None and group.lane in self._station.worker.lanes:
                expected.setdefault(group.lane, Counter())[group.priority] += group.count
        missing: set[tuple[str, int]] = set()
        for lane, counts in expected.items():
            for priority, short in (counts - Counter(publisher.depths(lane))).items():
                missing |= backlog.longest_published(lane, priority, short)
        lost, self._suspects = missing & self._suspects, missing - self._suspects
        if count := backlog.unpublish(lost):
            log.warning("the broker lost %d message(s); sending them again", count)
