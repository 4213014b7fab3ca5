"""Sending: store the message, stamp it, publish it. Either server may be down."""

import logging
import sys
import time
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from celery.exceptions import MaxRetriesExceededError
from kombu import serialization
from kombu.exceptions import OperationalError

from brakeline import ledger
from brakeline.core import sendings
from brakeline.core.sendings import Sending
from brakeline.core.states import Reason, Status
from brakeline.errors import BrakelineError, InvalidInput
from brakeline.integrations import otel
from brakeline.ledger import Ending, Refusal, callers, facts
from brakeline.redaction import redact
from brakeline.tasks.protect import dispatcher, messages, running
from brakeline.tasks.protect.messages import Stamp
from brakeline.tasks.protect.rules import Rules

log = logging.getLogger(__name__)

_REST = 5.0  # seconds without a try after one fails, so that an outage delays one send and not each


def refuse(app: Any, task_id: str) -> None:
    """No errback runs: the job's have run, and one of them may be what keeps sending it."""
    why = f"{task_id} was not run: {sendings.job_id_of(task_id)} has used all its attempts"
    log.warning("%s", why)
    app.backend.mark_as_failure(task_id, MaxRetriesExceededError(why))


def _unstored(producer: Any, body: Any, options: dict[str, Any]) -> tuple[bool, Any]:
    if callers.withholds_messages():
        raise InvalidInput(
            f"the ledger cannot hold this message of {options['headers']['task']}, which is over 1 MiB "
            "or for more than one queue, so send it after your commit"
        )
    return True, producer.publish(body, **options)


class _Intercepting:
    """kombu's producer, for one message and its `task-sent` event."""

    def __init__(self, real: Any, owner: "Producer") -> None:
        self._real, self._owner, self._has_broker = real, owner, True

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)

    def publish(self, body: Any, **options: Any) -> Any:
        if "task" in (headers := options.get("headers") or {}):
            with otel.sending(headers["task"], str(headers.get("id")), headers):
                self._has_broker, published = self._owner.publish(self._real, body, options)
            return published
        return self._real.publish(body, **options) if self._has_broker else None


class Producer:
    def __init__(self, rules: Rules) -> None:
        self._rules, self._app = rules, rules.app
        self._ledger_at = self._backend_at = 0.0
        self._unsent: Counter[str] = Counter()  # the tasks that this process has failed to publish

    def hook_in(self) -> None:
        amqp, backend = self._app.amqp, self._app.backend  # each thread has a backend of its own
        if not isinstance(amqp.send_task_message, partial):
            amqp.send_task_message = partial(self._send, amqp.send_task_message)
        if "on_task_call" not in vars(backend):
            backend.on_task_call = partial(self._subscribe, backend.on_task_call)

    def _send(self, plain: Any, producer: Any, name: str, *args: Any, **options: Any) -> Any:
        is_ours = self._rules.has(name) if name in self._app.tasks else self._rules.covers(name)
        is_covered = is_ours and not self._app.conf.task_always_eager
        return plain(_Intercepting(producer, self) if is_covered else producer, name, *args, **options)

    def _subscribe(self, plain: Any, producer: Any, task_id: str) -> None:
        """The backend is often the broker's server. Whoever waits for the result subscribes again."""
        if time.monotonic() < self._backend_at or callers.is_testing():
            return
        handled = sys.exc_info()[1]
        try:
            plain(producer, task_id)
        except Exception as error:
            if not (self._rules.enforce and messages.never_left(error, handled)):
                raise
            self._backend_at = time.monotonic() + _REST
            with suppress(Exception):  # or it would think that it has subscribed
                self._app.backend.result_consumer.cancel_for(task_id)

    def publish(self, producer: Any, body: Any, options: dict[str, Any]) -> tuple[bool, Any]:
        """Whether the broker is there, and what kombu returned."""
        headers = options["headers"]
        headers.pop(messages.HEADER, None)
        queue = messages.queue_of(self._app, options.get("exchange"), options.get("routing_key"))
        if queue is None:
            return _unstored(producer, body, options)
        partition = (
            self._rules.partition(headers["task"], *body[:2]) if isinstance(body, tuple | list) else ""
        )
        content_type, encoding, body = serialization.dumps(
            body, options.get("serializer") or producer.serializer
        )
        options = options | {"content_type": content_type, "content_encoding": encoding}
        sending = self._sending(queue, body, options)
        if sending is None:
            return _unstored(producer, body, options)
        sending = replace(sending, partition=partition)
        if running.can_keep(sending) and self._rules.has(headers["task"]):
            running.keep(sending)
            return True, None
        if callers.withholds_messages():
            with callers.joined():
                if (found := ledger.store_sending(replace(sending, is_withheld=True))) is Refusal.SPENT:
                    refuse(self._app, sending.task_id)
            if found is Refusal.BUSY:
                raise InvalidInput(f"{sending.task_id} cannot be stored while {sending.job_id} is live")
            return False, None
        stamp = self._store(sending)
        if isinstance(stamp, Refusal):
            if stamp is Refusal.SPENT:
                refuse(self._app, sending.task_id)
            return True, None
        handled = sys.exc_info()[1]
        try:
            published = producer.publish(
                body, **options | {"headers": headers | {messages.HEADER: str(stamp)}}
            )
        except Exception as error:
            if not self._will_be_sent_later(sending, stamp, error, messages.never_left(error, handled)):
                raise
            log.warning(
                "the broker is unreachable, so %s waits in the ledger: %s", stamp.job_id, redact(str(error))
            )
            return False, None
        if self._unsent and time.monotonic() >= self._ledger_at:
            self._send_unsent(producer)
        return True, published

    def _sending(self, queue: str, body: Any, options: dict[str, Any]) -> Sending | None:
        headers = options["headers"]
        try:
            if messages.fits(headers["task"], body):
                token = sendings.new_token()
                return running.classified(messages.sending(self._rules, queue, token, body, headers, options))
        except (TypeError, ValueError, BrakelineError) as error:
            log.warning("a message of %s cannot be stored: %s", headers["task"], error)
        return None

    def _store(self, sending: Sending) -> Stamp | Refusal:
        """The worker stores what could not be stored here."""
        if time.monotonic() >= self._ledger_at:
            try:
                ledger_id, found = facts.ledger_id(), ledger.store_sending(sending)
                if found is Refusal.SPENT or found is Refusal.LINEAGE:
                    return found
                if isinstance(found, str):
                    return Stamp(ledger_id, sending.token, found)
            except BrakelineError as error:
                log.warning("sending tasks without storing them: %s", error)
                self._ledger_at = time.monotonic() + _REST
        unstored = messages.UNSTORED_ATTEMPT if sending.is_attempt else messages.UNSTORED
        return Stamp(unstored, sending.token, sending.job_id)

    def _will_be_sent_later(self, sending: Sending, stamp: Stamp, error: Exception, never_left: bool) -> bool:
        if stamp.ledger in (messages.UNSTORED, messages.UNSTORED_ATTEMPT):
            return False
        is_outage = isinstance(error, OperationalError) and sending.policy.everywhere
        with suppress(BrakelineError):
            if self._rules.enforce and (is_outage or never_left):
                ledger.mark_unpublished(stamp.job_id, stamp.token)
                self._unsent[sending.policy.pipeline] += 1
                return True
            # Its caller gets the error, and may send it again. So we must not, though it runs if it arrived.
            why = redact(f"publishing it raised {type(error).__name__}: {error}")
            ledger.withdraw(stamp.job_id, stamp.token, Ending(Status.FAILED, Reason.UNCONFIRMED, why))
        return False

    def _send_unsent(self, producer: Any) -> None:
        """Protected workers send them too, but early in a roll-out there is none."""
        names, self._unsent = self._unsent, Counter()
        try:
            dispatcher.send_due_of(self._app, producer, names)
        except Exception as error:
            self._unsent += names
            log.warning("tasks still wait in the ledger: %s", redact(str(error)))
