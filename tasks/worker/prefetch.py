"""When a worker takes its next message: only for a slot that is free, or whose phase is already over.

So no message waits behind a long phase while another worker is idle, as Celery's prefetch would let it,
and yet the trip to the broker overlaps the settle.
"""

import json
import socket
from contextlib import suppress
from typing import Any

from celery.worker import state

from brakeline.tasks.worker import continuation
from brakeline.tasks.worker.disk_check import DiskCheck


class Prefetch:
    """Made before the pool is forked. Pool processes write to it, and the main process reads."""

    def __init__(self, disk: DiskCheck) -> None:
        self._disk = disk
        self._reader, self._writer = socket.socketpair(type=socket.SOCK_DGRAM)
        self._reader.setblocking(False)
        self._writer.setblocking(False)
        self._over: set[str] = set()
        self._next: dict[str, list[Any]] = {}  # by a task's id, the one that its slot has gone on to

    def phase_is_over(self, task_id: str) -> None:
        """Only ever a short cut: the slot also counts as free once its task has returned."""
        self.tell(task_id, [])

    def tell(self, task_id: str, following: list[Any]) -> None:
        with suppress(OSError):
            self._writer.send(json.dumps([task_id, following]).encode())

    def govern(self, consumer: Any) -> None:
        def can_consume() -> bool:
            busy = sum(request.id not in self._over for request in state.reserved_requests)
            scaler = consumer.controller.autoscaler  # it grows the pool to fit what has been taken
            slots: int = scaler.max_concurrency if scaler else consumer.pool.num_processes
            return state.should_stop is None and busy < slots and not self._disk.problem

        consumer.task_consumer.channel.qos.can_consume = can_consume
        consumer.hub.add_reader(self._reader, self.hear)

    def hear(self) -> None:
        with suppress(BlockingIOError):
            while True:
                task_id, following = json.loads(self._reader.recv(16_384))
                if following:
                    self._next[task_id] = following
                else:
                    self._over.add(task_id)
        for request in list(state.active_requests) if self._next else ():
            while following := self._next.pop(request.id, None):
                continuation.follow(request, *following)
        if not self._next:
            self._over &= state.requests.keys()
        elif len(state.active_requests) == len(state.reserved_requests):  # so none is still to be accepted
            self._next.clear()
