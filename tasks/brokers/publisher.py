"""Sends messages. It never raises and never waits long: the dispatcher sends again what did not arrive."""

import logging
import os
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, cast

from brakeline.core.messages import Message
from brakeline.redaction import redact
from brakeline.tasks.brokers import BrokerChannel
from brakeline.tasks.celery_app import App, app

log = logging.getLogger(__name__)

_REST = 3.0  # seconds without a try after one fails, so that an outage delays one submit and not each


class BrokerDown(Exception):
    pass


class _Link:
    """This process's one connection for publishing."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.app: App | None = None
        self.connection: Any = None
        self.channel: Any = None
        self.failed_at: float | None = None

    @contextmanager
    def open(self) -> Iterator[BrokerChannel]:
        with self.lock:
            if self.app is not (current := app()):
                self.close()
                self.app, self.failed_at = current, None
            if self.failed_at is not None and time.monotonic() < self.failed_at + _REST:
                raise BrokerDown
            try:
                if self.connection is None:
                    connection = current.connection_for_write(transport=current.own_transport)
                    self.connection = connection.ensure_connection(max_retries=0)
                    self.channel = self.connection.default_channel
                yield self.channel
            except Exception as error:
                if self.failed_at is None:
                    log.warning(
                        "the broker is unreachable, so jobs wait in the ledger: %s", redact(str(error))
                    )
                self.failed_at = time.monotonic()
                self.close()
                raise BrokerDown from error
            if self.failed_at is not None:
                log.info("the broker is reachable again")
            self.failed_at = None

    def close(self) -> None:
        if self.connection is not None:
            self.connection.collect()
        self.connection = None


_link = _Link()
_inherited: list[_Link] = []  # a parent's sockets, which a child must neither use nor close


def _after_fork() -> None:
    global _link
    _inherited.append(_link)
    _link = _Link()


os.register_at_fork(after_in_child=_after_fork)


def publish(messages: Sequence[Message]) -> None:
    if messages:
        with suppress(BrokerDown), _link.open() as channel:
            channel.send(*messages)


def pop(broker_queues: Sequence[str]) -> dict[str, Any] | None:
    """In a cluster: the message that a worker would get next, if there is one now."""
    with suppress(BrokerDown), _link.open():
        return cast(dict[str, Any] | None, _link.channel.pop(broker_queues))
    return None


def put_back(popped: dict[str, Any]) -> None:
    with suppress(BrokerDown), _link.open():
        _link.channel.put_back(popped)


@contextmanager
def redis_client() -> Iterator[Any]:
    """In a cluster. Raises `BrokerDown`."""
    with _link.open():
        yield _link.channel.client


def depths(broker_queue: str) -> dict[int, int]:
    """How many messages wait on a broker queue, by priority. Raises `BrokerDown`."""
    with _link.open() as channel:
        return channel.depths(broker_queue)


def drop_queue(broker_queue: str) -> None:
    try:
        with _link.open() as channel:
            channel.queue_purge(broker_queue)
    except BrokerDown:
        return


def disconnect() -> None:
    with _link.lock:
        _link.close()
