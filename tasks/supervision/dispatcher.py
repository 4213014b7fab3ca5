"""Publishes what is due, and does the leader's upkeep while this worker is elected."""

import json
import select
import time
from collections import deque
from contextlib import suppress

from brakeline import ledger
from brakeline.core.messages import HOUSEKEEPING_QUEUE
from brakeline.ledger import outbox
from brakeline.maintenance import leader
from brakeline.maintenance.connectivity import Connectivity
from brakeline.tasks.brokers import publisher
from brakeline.tasks.worker.worker_state import WorkerState

_TICK = 0.25
_HAND_BACK_AFTER = 0.5  # so that a message does not spin between the broker and a worker that lacks its phase


class Dispatcher:
    def __init__(self, worker_state: WorkerState, connectivity: Connectivity) -> None:
        self._state, self._connectivity = worker_state, connectivity
        self._outbox = outbox.Outbox(worker_state.worker, worker_state.routes)
        self._handed_back: deque[tuple[float, str, int]] = deque()
        self._candidate = leader.Candidate(worker_state.worker, publisher.depths)
        self._stand_at = time.monotonic() + leader.EVERY
        self._broker_lost_at: float | None = None

    @property
    def seconds_without_broker(self) -> float:
        return 0 if (lost_at := self._broker_lost_at) is None else time.monotonic() - lost_at

    def round(self) -> None:
        while self._handed_back and self._handed_back[0][0] <= time.monotonic():
            ledger.hand_back(*self._handed_back.popleft()[1:])
        messages = self._outbox.take()
        publisher.publish(messages)
        if time.monotonic() >= self._stand_at:
            self._stand_for_leader()
            self._stand_at = time.monotonic() + leader.EVERY
        self._wait(0 if len(messages) >= outbox.BATCH else _TICK)

    def _wait(self, seconds: float) -> None:
        inbox = self._state.inbox
        poller = select.poll()
        poller.register(inbox, select.POLLIN)
        while poller.poll(seconds * 1000):
            if job := json.loads(inbox.recv(16_384)):
                self._handed_back.append((time.monotonic() + _HAND_BACK_AFTER, job[0], job[1]))
            seconds = 0

    def _stand_for_leader(self) -> None:
        try:
            publisher.depths(HOUSEKEEPING_QUEUE)
            self._broker_lost_at = None
        except publisher.BrokerDown:
            self._broker_lost_at = self._broker_lost_at or time.monotonic()
        with suppress(publisher.BrokerDown):
            self._candidate.round(self._connectivity.steady, has_broker=self._broker_lost_at is None)
