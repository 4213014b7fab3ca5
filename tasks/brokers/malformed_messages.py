"""Keeps a malformed message from stopping a worker, as it would stop a stock one."""

import logging
from typing import Any

from brakeline.tasks import compat
from brakeline.tasks.brokers import envelope

log = logging.getLogger(__name__)


def report(queue: str, error: Exception) -> None:
    log.warning("dropped a message on %s that is not a Celery task (%s)", queue, type(error).__name__)


class DropsMalformed:
    """A mixin for kombu's virtual channels."""

    connection: Any

    def basic_consume(self, queue: str, no_ack: bool, *args: Any, **options: Any) -> None:
        super().basic_consume(queue, no_ack, *args, **options)  # type: ignore[misc]
        callbacks = compat.callbacks_by_queue(self.connection)
        deliver = callbacks[queue]
        is_for_phases = not no_ack  # the other queue is that of remote control

        def guarded(raw: Any) -> None:
            try:
                deliver(envelope.rebuild(raw, queue) if is_for_phases else raw)
            except Exception as error:
                self.drop(queue, error)

        callbacks[queue] = guarded

    def drop(self, queue: str, error: Exception) -> None:
        """Raises again if the connection is at fault and not the message. kombu counts a `KeyError` so."""
        kinds = self.connection.connection_errors + self.connection.channel_errors
        if isinstance(error, kinds) and not isinstance(error, KeyError):
            raise error
        report(queue, error)
