"""Celery's consumer, made to take a message only for a free slot, and to hand back a phase that it lacks."""

import logging
from typing import Any

from celery.worker import consumer, state

from brakeline.core import ids

log = logging.getLogger(__name__)


class Consumer(consumer.Consumer):
    def on_unknown_task(self, body: Any, message: Any, error: Exception) -> None:
        # During a deploy, old and new workers share a queue.
        message.ack()
        (attempt_id, version), *_ = message.decode()
        log.debug("handing back %s, which this worker does not have", message.headers["task"])
        self.controller.worker_state.wake_dispatcher(hand_back=(ids.original(attempt_id), int(version)))

    def register_with_event_loop(self, hub: Any) -> None:
        super().register_with_event_loop(hub)
        channel, continuation = self.task_consumer.channel, self.controller.worker_state.continuation
        channel.qos.can_consume = self._has_a_free_slot
        continuation.channel = channel
        continuation.listen(hub)
        self.event_dispatcher.buffer_limit = 300  # a busy worker would fill the default many times a tick
        hub.call_repeatedly(0.1, self._tick)  # the loop also sees SIGTERM only when it wakes

    def _has_a_free_slot(self) -> bool:
        """So no message waits behind a long phase while another worker is idle, as with Celery's prefetch."""
        scaler = self.controller.autoscaler  # it grows the pool to fit what has been taken
        slots: int = scaler.max_concurrency if scaler else self.pool.num_processes
        is_well = state.should_stop is None and not self.controller.worker_state.disk.problem
        return is_well and len(state.reserved_requests) < slots

    def on_close(self) -> None:
        """Before Celery 5.7, losing the broker or stopping makes the slots of running phases look free."""
        super().on_close()
        for request in list(state.active_requests):
            state.task_reserved(request)

    def _tick(self) -> None:
        self.pool.fill()
        self.hub.call_soon(self._send_events)

    def _send_events(self) -> None:
        if self.event_dispatcher:
            self.event_dispatcher.flush()

    def on_send_event_buffered(self) -> None:
        """Events go to Flower in batches, at each tick. Sent singly they cost more than the task does."""
