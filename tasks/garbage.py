"""Keeps a malformed message from stopping a worker, as it would stop a stock one."""

import logging
from contextlib import suppress
from typing import Any

log = logging.getLogger(__name__)


def report(queue: str, error: Exception) -> None:
    log.warning("dropped a message on %s that is not a Celery task (%s)", queue, type(error).__name__)


class DropsGarbage:
    """A mixin for kombu's virtual channels."""

    connection: Any
    qos: Any

    def basic_consume(self, queue: str, *args: Any, **options: Any) -> None:
        super().basic_consume(queue, *args, **options)  # type: ignore[misc]
        deliver = self.connection._callbacks[queue]

        def guarded(raw: Any) -> None:
            try:
                deliver(raw)
            except self.connection.connection_errors:
                raise
            except Exception as error:
                report(queue, error)
                with suppress(KeyError, TypeError):  # left unacknowledged, it would hold a slot for ever
                    tag = raw["properties"]["delivery_tag"]
                    if tag in self.qos._delivered:
                        self.qos.ack(tag)

        self.connection._callbacks[queue] = guarded
