"""Keeps a malformed message from stopping a worker, as it would stop a stock one."""

import logging
from collections.abc import Callable
from typing import Any, TypeAlias

from brakeline.tasks.brokers import envelope

log = logging.getLogger(__name__)


# Gets a message's bytes and how many times it has been begun, and says whether it is done with it.
Handler: TypeAlias = Callable[[bytes, int], bool]


def report(queue: str, error: Exception) -> None:
    log.warning("dropped a message on %s that is not a Celery task (%s)", queue, type(error).__name__)


class DropsMalformed:
    """A mixin for kombu's virtual channels."""

    connection: Any

    def basic_consume(self, queue: str, no_ack: bool, *args: Any, **options: Any) -> None:
        super().basic_consume(queue, no_ack, *args, **options)  # type: ignore[misc]
        deliver = self.connection._callbacks[queue]
        is_for_phases = not no_ack  # the other queue is that of remote control

        def guarded(raw: Any) -> None:
            try:
                deliver(envelope.rebuild(raw, queue) if is_for_phases else raw)
            except Exception as error:
                if is_connection_error(error, self.connection):
                    raise
                report(queue, error)

        self.connection._callbacks[queue] = guarded


def is_connection_error(error: Exception, transport: Any) -> bool:
    """kombu counts a `KeyError` as one."""
    kinds = transport.connection_errors + transport.channel_errors
    return isinstance(error, kinds) and not isinstance(error, KeyError)
