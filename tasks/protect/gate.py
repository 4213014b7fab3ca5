"""Stands between Celery's consumer and its pool: it parks countdowns, and claims each task as a slot is free.

The claim comes before the pool starts a task's time limit, so waiting for the ledger costs the task none.
"""

import logging
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any
from weakref import WeakSet

import kombu.exceptions
from celery import exceptions, signals
from celery.concurrency import base, solo, thread
from celery.worker import state

from brakeline import ledger
from brakeline.core.serialization import head
from brakeline.core.states import Reason, Status
from brakeline.core.verdicts import Lease
from brakeline.errors import LedgerUnavailable, Locked
from brakeline.ledger import Ending, Refusal
from brakeline.tasks.outage_retry import LEASES
from brakeline.tasks.protect import messages, producer, running
from brakeline.tasks.protect.delivery import Delivery
from brakeline.tasks.protect.keeper import Keeper
from brakeline.tasks.protect.rules import Rules
from brakeline.tasks.protect.run import REVOKED, Run

log = logging.getLogger(__name__)

_LOOK_AGAIN = 0.5
_START_WITHIN = 2.0  # seconds for a pool process to say that it has started a task that it was given
_EXPIRED = Ending(Status.FAILED, Reason.EXPIRED, "it had not started by its `expires`")
_UNPROTECTED = Ending(Status.FAILED, Reason.UNCONFIRMED, "a worker that does not protect this task took it")


class Gate:
    def __init__(
        self, rules: Rules, consumer: Any, keeper: Keeper, wake_dispatcher: Callable[[], None]
    ) -> None:
        self._rules, self._consumer, self._keeper, self._wake = rules, consumer, keeper, wake_dispatcher
        self._pool = pool = consumer.pool
        self._is_green = getattr(pool, "is_green", False)
        self._apply, pool.apply_async = pool.apply_async, self._apply_async
        self.waiting: WeakSet[Any] = WeakSet()  # requests that are received and not yet claimed
        self.runs: dict[Any, Run] = {}
        self.blocked_since: float | None = None  # the consumer reads no message meanwhile
        self._handlers = {
            signals.task_received: self._on_received,
            signals.task_revoked: self._on_revoked,
            signals.task_unknown: self._on_unknown,
        }
        for signal, handler in self._handlers.items():
            signal.connect(handler, weak=False)

    def close(self) -> None:
        for signal, handler in self._handlers.items():
            signal.disconnect(handler)
        for run in list(self.runs.values()):
            run.cut_short()

    def connected(self) -> None:
        for run in self.runs.copy().values():
            run.can_requeue_until = 0
            self._consumer.timer.call_after(_START_WITHIN, run.put_back_unless_started)
        self._consumer.update_strategies()  # they hold on to the pool's `apply_async`
        for name, strategy in self._consumer.strategies.items():
            self._consumer.strategies[name] = partial(self._on_message, strategy)

    def _delivery(self, message: Any) -> Delivery | None:
        return Delivery.of(self._rules, message, ledger.new_token(self._keeper.worker.id))

    def _withdraw(self, headers: Any, ending: Ending) -> None:
        if stamp := messages.stamp_in(headers or {}):
            self._keeper.record(partial(ledger.withdraw, stamp.job_id, stamp.token, ending))

    def _on_message(self, strategy: Any, message: Any, body: Any, ack: Any, *rest: Any) -> Any:
        if (message.headers or {}).get("eta") and self._parked(message):
            return ack(log, self._consumer.connection_errors)
        try:
            return strategy(message, body, ack, *rest)
        except (
            exceptions.InvalidTaskError,
            kombu.exceptions.SerializationError,
            kombu.exceptions.ContentDisallowed,
        ) as error:
            self._withdraw(
                message.headers,
                Ending(Status.FAILED, Reason.REFUSED, head(f"the worker cannot read it: {error}")),
            )
            raise

    def _parked(self, message: Any) -> bool:
        headers = message.headers
        is_soon = messages.timestamp(self._rules.app, headers["eta"]) < time.time() + 1
        if is_soon or self._keeper.down or not self._rules.enforce or headers.get("id") in state.revoked:
            return False
        with suppress(Exception):  # Celery's own timer then holds it
            return bool((delivery := self._delivery(message)) and delivery.park())
        return False

    def _on_received(self, sender: Any, request: Any, **_: Any) -> None:
        if sender is not self._consumer:
            return
        request.delivery = self._delivery(request.message)
        request.request_dict.pop(messages.HEADER, None)
        if request.delivery is None:
            self._withdraw(request.message.headers, _UNPROTECTED)
        else:
            request.delivery.partition = self._rules.partition(request.name, request.args, request.kwargs)
            self.waiting.add(request)

    def _on_unknown(self, sender: Any, message: Any, name: str, **_: Any) -> None:
        if sender is self._consumer:
            self._withdraw(
                message.headers,
                Ending(Status.FAILED, Reason.REFUSED, head(f"the worker has no task {name!r}")),
            )

    def _on_revoked(self, request: Any, expired: bool = False, terminated: bool = False, **_: Any) -> None:
        ending = _EXPIRED if expired else REVOKED
        self._withdraw(vars(request), ending)  # as it arrived
        for each in [each for each in self.waiting.copy() if each.id == request.id]:
            self.waiting.discard(each)
            self._withdraw(each.message.headers, ending)
        for run in [run for each, run in self.runs.copy().items() if terminated and each.id == request.id]:
            run.revoked()

    def _apply_async(self, target: Any, args: Any = None, kwargs: Any = None, **options: Any) -> Any:
        request = getattr(options.get("accept_callback"), "__self__", None)
        if getattr(request, "delivery", None) is None:
            return self._apply(target, args, kwargs, **options)
        if isinstance(self._pool, thread.TaskPool):  # it queues tasks, and has no time limits
            return self._apply(self._in_thread, (request, target, args, options), callback=lambda _: None)
        is_blocking = self._is_green or isinstance(self._pool, solo.TaskPool)
        self.blocked_since = time.monotonic() if is_blocking else None
        try:
            return self._start(self._apply, request, target, args, options)
        finally:
            self.blocked_since = None

    def _in_thread(self, request: Any, target: Any, args: Any, options: dict[str, Any]) -> None:
        with suppress(exceptions.TaskRevokedError):
            self._start(base.apply_target, request, target, args, options)

    def _start(self, apply: Any, request: Any, target: Any, args: Any, options: dict[str, Any]) -> Any:
        """Raises `TaskRevokedError`, which is how the worker is told that a slot stays free."""
        delivery: Delivery = request.delivery
        # A green pool's `spawn` would wait for a slot, with the job already claimed.
        while self._is_green and len(self.runs) >= self._pool.limit and not self._keeper.down:
            time.sleep(0.002)
        refusal = self._claim(delivery)
        if refusal is Refusal.BUSY and self._rules.enforce:
            self._wait(request)
            raise exceptions.TaskRevokedError(request.id)
        self._stop_waiting(request)
        if refusal is Refusal.BUSY:
            return apply(target, args, **options)
        if refusal is not None:
            if refusal is Refusal.SPENT:
                producer.refuse(self._rules.app, request.id)
            request.acknowledge()
            state.task_ready(request)
            # That took its id from the table in which `revoke` looks, though another delivery may be running.
            state.requests.update({each.id: each for each in self.runs.copy() if each.id == request.id})
            raise exceptions.TaskRevokedError(request.id)
        lease = Lease(str(delivery.job_id), str(delivery.job_id), delivery.lease_token, delivery.outage)
        report = delivery.report()
        self.runs[request] = run = Run(request, lease, delivery.policy, report, self._keeper, self._ended)
        self._keeper.leases[lease] = partial(self._terminate, request)
        return apply(running.run, (report, target, *args), **options | run.callbacks(options))

    def _claim(self, delivery: Delivery) -> Refusal | None:
        if not self._keeper.down:
            try:
                return delivery.claim(self._keeper.worker.name)
            except LedgerUnavailable as error:
                self._keeper.down |= not isinstance(error, Locked)
            except Exception:
                log.exception("a task could not be claimed")
        return Refusal.BUSY

    def _wait(self, request: Any) -> None:
        delivery: Delivery = request.delivery
        if not (self._keeper.down or delivery.has_own_place):  # the job that it waits for may be behind it
            delivery.has_own_place = True
            self._consumer.qos.increment_eventually()
        if time.monotonic() > delivery.received_at + LEASES * self._keeper.lease_seconds:
            log.warning("handing %s back to the broker: it could not be claimed", request.id)
            self._stop_waiting(request)
            request.reject(requeue=True)
            state.task_ready(request)
        else:
            self._consumer.timer.call_after(_LOOK_AGAIN, self._look_again, (request,))

    def _look_again(self, request: Any) -> None:
        if request in state.reserved_requests:  # or the connection was lost, and the broker has it back
            self._consumer.on_task_request(request)

    def _stop_waiting(self, request: Any) -> None:
        self.waiting.discard(request)
        if request.delivery.has_own_place:
            self._consumer.qos.decrement_eventually()

    def _terminate(self, request: Any) -> None:
        """A cancel, as `revoke(terminate=True)` does it. A thread cannot be stopped."""
        if (run := self.runs.get(request)) is None or run.is_cancelled:
            return
        run.is_cancelled = True
        if self._rules.enforce and not isinstance(self._pool, thread.TaskPool | solo.TaskPool):
            self._consumer.call_soon(lambda: request in self.runs and request.terminate(self._pool))

    def _ended(self, run: Run, frees_work: bool) -> None:
        self.runs.pop(run.request, None)
        if frees_work:
            self._wake()
