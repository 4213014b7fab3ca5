"""Sends messages. It never raises and never waits long: the dispatcher sends again what did not arrive."""

import logging
import os
import secrets
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from brakeline.errors import InvalidInput
from brakeline.ledger import ids
from brakeline.ledger.messages import Message
from brakeline.redaction import redact
from brakeline.tasks.celery_app import PRIORITIES, App, app

log = logging.getLogger(__name__)

_REST = 3.0  # seconds without a try after one fails, so that an outage delays one submit and not each


class BrokerDown(Exception):
    pass


def task_name(pipeline: str, phase: str) -> str:
    return f"brakeline.{pipeline}.{phase}"


class _Link:
    """This process's one connection for publishing."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.app: App | None = None
        self.producer: Any = None
        self.failed_at: float | None = None

    @contextmanager
    def open(self) -> Iterator[Any]:
        with self.lock:
            if self.app is not app():
                self.close()
                self.app, self.failed_at = app(), None
            if self.failed_at is not None and time.monotonic() < self.failed_at + _REST:
                raise BrokerDown
            try:
                if self.producer is None:
                    connection = app().connection_for_write().ensure_connection(max_retries=0)
                    self.producer = app().amqp.Producer(connection, auto_declare=False)
                yield self.producer
            except Exception as error:
                if self.failed_at is None:
                    log.warning(
                        "the broker is unreachable, so jobs wait in the ledger: %s", redact(str(error))
                    )
                self.failed_at = time.monotonic()
                self.close()
                raise BrokerDown from error
            self.failed_at = None

    def close(self) -> None:
        if self.producer is not None:
            self.producer.connection.collect()
        self.producer = None


_link = _Link()
_inherited: list[_Link] = []  # a parent's sockets, which a child must neither use nor close


def _after_fork() -> None:
    global _link
    _inherited.append(_link)
    _link = _Link()


os.register_at_fork(after_in_child=_after_fork)


def publish(messages: Iterable[Message]) -> None:
    try:
        for message in messages:
            with _link.open() as producer:
                _send(producer, message)
    except BrokerDown:
        return


def _send(producer: Any, message: Message) -> None:
    attempt_id = ids.attempt_id(message.job_id, message.attempt)
    # Flower keeps the first success under an id for good, so each sending has its own.
    task_id = f"{attempt_id}:{message.phase}:{secrets.token_hex(3)}"
    task = app().amqp.create_task_message(
        task_id,
        task_name(message.pipeline, message.phase),
        (attempt_id, message.step),
        argsrepr=repr((attempt_id, message.step)),
        kwargsrepr="{}",
        ignore_result=True,
    )
    producer.publish(
        task.body,
        exchange="",
        routing_key=message.lane,
        priority=message.priority,
        serializer="json",
        headers=task.headers,
        **task.properties,
    )


def depths(lane: str) -> dict[int, int]:
    """How many messages wait on a lane, by priority. Raises `BrokerDown`."""
    with _link.open() as producer:
        channel = producer.channel
        if app().settings.embedded:
            return dict(channel.sizes_by_priority(lane))
        with channel.conn_or_acquire() as client, client.pipeline() as pipe:
            for priority in PRIORITIES:
                pipe.llen(channel._q_for_pri(lane, priority))
            return dict(zip(PRIORITIES, pipe.execute(), strict=True))


def check_login() -> None:
    """A broker that is down may come back, but one that turns the password away will not relent."""
    if app().settings.embedded:
        return
    from redis import AuthenticationError

    try:
        with app().connection_for_write() as connection:
            connection.connect()
    except Exception as error:
        if isinstance(error.__cause__ or error, AuthenticationError):
            raise InvalidInput(redact(f"Redis refused BRAKELINE_BROKER_URL's login: {error}")) from None


def drop_lane(lane: str) -> None:
    try:
        with _link.open() as producer:
            producer.channel.queue_purge(lane)
    except BrokerDown:
        return


def disconnect() -> None:
    with _link.lock:
        _link.close()
