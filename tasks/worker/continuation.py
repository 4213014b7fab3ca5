"""Lets a slot go straight on: with its job's next phase, or with the next message on its worker's queues.

That saves the trip through the main process, and lets one commit settle a run and claim the next. Each phase
is still its own Celery task: it runs through Celery's tracer, and the main process, which is told of it,
sends its events and lists it as active.
"""

import json
import select
import socket
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import Any, ClassVar

from celery.worker import state

from brakeline.core.messages import Message
from brakeline.ledger.rows import JobRow
from brakeline.tasks import compat
from brakeline.tasks.brokers import BrokerChannel, envelope, publisher

# After that a slot reports back, so that remote control reaches it. A trip costs a longer run nothing.
_TAKES_FOR = 0.25
_HEARS_EVERY = 0.02


class Continuation:
    """Made before the pool is forked. Pool processes write to it, and the main process reads."""

    current: ClassVar["Continuation"]

    def __init__(self, tasks: Collection[str], may_take: Callable[[], bool]) -> None:
        self._tasks, self._may_take = tasks, may_take
        self._reader, self._writer = socket.socketpair(type=socket.SOCK_DGRAM)
        self._reader.setblocking(False)
        self._writer.setblocking(False)
        self._room = select.poll()
        self._room.register(self._writer, select.POLLOUT)
        self.channel: BrokerChannel  # the one that the main process reads from
        self._told: dict[str, list[Any]] = {}  # by a task's id, the one that its slot has gone on to
        self._open: list[str] = []
        self._until, self._has_taken = 0.0, False
        self._next: dict[str, Any] | None = None
        self._claimed: JobRow | None = None
        Continuation.current = self

    # A pool process's side.

    def is_heard(self) -> bool:
        """False well before the line is full, so that a main process which lags misses no task."""
        return bool(self._room.poll(0))

    def go_on(self, job: JobRow) -> None:
        """With the phase that a settle has claimed."""
        self._claimed, self._next = job, self._next or envelope.build(Message.of(job))

    def claimed(self) -> JobRow | None:
        job, self._claimed = self._claimed, None
        return job

    def take_ahead(self) -> dict[str, Any] | None:
        """Before a settle, if there is a backlog. On an idle worker the look would only delay that."""
        if self._has_taken:
            self._take()
        return self._next

    def _take(self) -> None:
        if self._next or not (self._open and time.monotonic() < self._until and self._may_take()):
            return
        self._next, self._has_taken = publisher.pop(self._open), True
        if self._next is None:
            self._open = []
        else:
            self._open.append(self._open.pop(self._open.index(envelope.queue_of(self._next))))

    def _trace_all(self, queues: list[str], trace: Any, name: str, task_id: str, *message: Any) -> Any:
        self._open, self._until, self._has_taken = queues, time.monotonic() + _TAKES_FOR, False
        while True:
            handed = self._claimed
            result = has_failed, shown, runtime = trace(name, task_id, *message)
            if self._claimed is handed:  # the task never took it, so its lease expires
                self._claimed = None
            if not has_failed:  # only the main process can report a failure
                self._take()
            following, self._next = self._next, None
            if following is None:
                return result
            headers = following["headers"]
            name = headers["task"]
            if self._claimed is None and (has_failed or name not in self._tasks or not self._may_take()):
                publisher.put_back(following)
                return result
            with suppress(OSError):
                started = [headers["id"], name, following["body"], envelope.queue_of(following), time.time()]
                self._writer.send(json.dumps([task_id, shown, runtime, *started]).encode())
            task_id, message = headers["id"], (headers, following["body"], "application/json", "utf-8")

    # The main process's side.

    def listen(self, hub: Any) -> None:
        """It pauses between reads, since waking for each task would cost more than its events do."""

        def on_readable() -> None:
            self.hear()
            hub.remove_reader(self._reader)
            hub.call_later(_HEARS_EVERY, self.listen, hub)

        hub.add_reader(self._reader, on_readable)

    def hear(self) -> None:
        with suppress(BlockingIOError):
            while True:
                task_id, *following = json.loads(self._reader.recv(16_384))
                self._told[task_id] = following
        for request in list(state.active_requests) if self._told else ():
            while following := self._told.pop(request.id, []):
                self._follow(request, *following)
        if len(state.active_requests) == len(state.reserved_requests):  # so none is still to be accepted
            self._told.clear()

    def _follow(
        self,
        request: Any,
        shown: str,
        runtime: float,
        task_id: str,
        name: str,
        body: str,
        queue: str | None,
        at: float,
    ) -> None:
        """The request now stands for the next task."""
        request.send_event("task-succeeded", result=shown, runtime=runtime, timestamp=at)
        state.requests.pop(request.id, None)
        request.id, request.name, request.time_start = task_id, name, at
        compat.set_call(request, name, json.loads(body)[0])
        if queue:
            request.delivery_info["routing_key"] = queue
            self.channel.has_had_its_turn(queue)
        state.task_accepted(request)
        received = {"name": name, "args": request.argsrepr, "kwargs": "{}", "root_id": task_id, "retries": 0}
        request.send_event("task-received", timestamp=at, **received)
        request.send_event("task-started", timestamp=at)


def trace_all(*arguments: Any) -> Any:
    """In a pool process, in place of Celery's `trace`. Returns what that did for the last task."""
    return Continuation.current._trace_all(*arguments)
