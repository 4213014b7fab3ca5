"""The embedded broker: a kombu transport on a folder.

It differs from kombu's stock filesystem transport where that one fails a worker. A message appears
whole, by a rename. Each queue has a folder of its own, and a long one is not listed again for every
message. A listener's queue goes when the listener does. And it runs on Celery's event loop.
"""

import fcntl
import json
import os
import secrets
import shutil
import time
from collections import Counter
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from queue import Empty
from typing import IO, Any
from urllib.parse import quote

from kombu.transport import virtual
from kombu.utils.json import dumps, loads

from brakeline.core.messages import Message
from brakeline.tasks.brokers import BrokerChannel, Handler, envelope, malformed_messages

_POLL = 0.01
_IDLE_POLL = 0.05
_IDLE_AFTER = 2.0
_TOP = 9  # a file's name starts with this less its priority, so that names sort in delivery order


def _names(folder: Path) -> list[str]:
    try:
        return [name for name in os.listdir(folder) if not name.startswith(".")]  # noqa: PTH208
    except FileNotFoundError:
        return []


def _write(path: Path, text: str, hold: bool = False) -> IO[str]:
    draft = path.with_name(f".{secrets.token_hex(8)}")
    path.parent.mkdir(parents=True, exist_ok=True)
    file = draft.open("w")
    file.write(text)
    file.flush()
    if hold:
        fcntl.flock(file, fcntl.LOCK_EX)
    draft.rename(path)
    return file


class QoS(virtual.QoS):
    restore_at_shutdown = False


class Channel(malformed_messages.DropsMalformed, virtual.Channel, BrokerChannel):
    supports_fanout = True
    QoS = QoS

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self._listed: dict[str, tuple[list[str], float]] = {}  # names, last first, and when to list again
        self._bindings: list[IO[str]] = []
        self._busy_at = time.monotonic()

    @cached_property
    def _root(self) -> Path:
        return Path(self.connection.client.transport_options["folder"])

    def _folder(self, queue: str) -> Path:
        return self._root / "queues" / f"q{quote(queue, safe='')}"

    def send(self, *messages: Message) -> None:
        for message in messages:
            self._put(message.broker_queue, envelope.build(message))

    def _put(self, queue: str, payload: Any, **_: Any) -> None:
        priority = min(max(int(payload["properties"].get("priority") or 0), 0), _TOP)
        name = f"{_TOP - priority}.{time.time_ns()}.{secrets.token_hex(4)}"
        _write(self._folder(queue) / name, dumps(payload)).close()

    def _waiting(self, queue: str) -> list[str]:
        names, fresh_until = self._listed.get(queue, ([], 0.0))
        now = time.monotonic()
        idle = now - self._busy_at > _IDLE_AFTER
        if now >= fresh_until or not (names or idle):
            names = sorted(_names(self._folder(queue)), reverse=True)
            # Listing takes a twentieth of the time at most, however long the queue is.
            self._listed[queue] = (
                names,
                now + max(_IDLE_POLL if idle else _POLL, 20 * (time.monotonic() - now)),
            )
        return names

    def _is_outranked(self, name: str) -> bool:
        """Whether another of this worker's queues has a message of a higher priority."""
        heads = (names[-1][0] for queue in self.cycle.resources if (names := self._waiting(queue)))
        return any(head < name[0] for head in heads)

    def _get(self, queue: str) -> Any:
        names = self._waiting(queue)
        if names and self._is_outranked(names[-1]):
            raise Empty
        while names:
            path = self._folder(queue) / names.pop()
            try:
                content = path.read_bytes()
                path.unlink()  # succeeds for one reader alone
                self._busy_at = time.monotonic()
                return loads(content)
            except OSError:
                continue
            except Exception as error:
                malformed_messages.report(queue, error)
        raise Empty

    def handle_in_place(self, queue: str, handle: Handler, lease: int) -> bool:
        """A lock on the file is the lease, and each try that began adds a newline to it."""
        any_done = False
        for name in sorted(_names(self._folder(queue)))[:100]:
            path = self._folder(queue) / name
            with suppress(FileNotFoundError, BlockingIOError), path.open("r+b", buffering=0) as file:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                path.stat()  # another worker may have finished it since
                raw = file.read()
                file.write(b"\n")
                try:
                    if handle(raw, 1 + len(raw) - len(raw.rstrip(b"\n"))):
                        any_done = True
                        path.unlink()
                finally:
                    file.truncate(len(raw))
        return any_done

    def _size(self, queue: str) -> int:
        return len(_names(self._folder(queue)))

    def depths(self, queue: str) -> dict[int, int]:
        return Counter(_TOP - int(name[0]) for name in _names(self._folder(queue)) if name[0].isdecimal())

    def _purge(self, queue: str) -> int:
        count = self._size(queue)
        shutil.rmtree(self._folder(queue), ignore_errors=True)
        return count

    # Only listeners are bound: Flower's events, control commands and their replies. Each holds a lock
    # on its binding, which the kernel drops however the listener ends.

    def _exchange_folder(self, exchange: str) -> Path:
        return self._root / "bindings" / f"x{quote(exchange, safe='')}"

    def _queue_bind(self, exchange: str, routing_key: str, pattern: str | None, queue: str) -> None:
        if exchange != queue:  # a task queue, as Celery declares it, needs no binding and is never dropped
            binding = json.dumps([routing_key or "", pattern or "", queue])
            path = self._exchange_folder(exchange) / self._folder(queue).name
            self._bindings.append(_write(path, binding, hold=True))

    def get_table(self, exchange: str) -> list[list[str]]:
        table: list[list[str]] = []
        for name in _names(self._exchange_folder(exchange)):
            path = self._exchange_folder(exchange) / name
            with suppress(FileNotFoundError), path.open() as binding:
                try:
                    fcntl.flock(binding, fcntl.LOCK_SH | fcntl.LOCK_NB)
                except BlockingIOError:
                    table.append(json.load(binding))
                else:
                    shutil.rmtree(self._root / "queues" / name, ignore_errors=True)
                    path.unlink()
        return table

    def _put_fanout(self, exchange: str, payload: Any, routing_key: str, **_: Any) -> None:
        for _key, _pattern, queue in self.get_table(exchange):
            self._put(queue, payload)

    def close(self) -> None:
        super().close()
        while self._bindings:
            self._bindings.pop().close()


class Transport(virtual.Transport):
    Channel = Channel
    driver_type = driver_name = "filesystem"
    implements = virtual.Transport.implements.extend(
        asynchronous=True, exchange_type=frozenset(["direct", "topic", "fanout"])
    )
    connection_errors = (*virtual.Transport.connection_errors, OSError)

    def register_with_event_loop(self, _connection: Any, loop: Any) -> None:
        on_message = partial(self.on_message_ready, None)

        def deliver() -> None:
            with suppress(Empty):
                for _ in range(100):  # then the loop's other work gets a turn
                    self.cycle.get(on_message)

        loop.on_tick.add(deliver)  # as soon as a slot is free
        loop.call_repeatedly(_POLL, deliver)
