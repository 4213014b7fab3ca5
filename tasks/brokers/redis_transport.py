"""kombu's Redis transport, for workers and publishers. Flower and beat use the stock one."""

import hashlib
import json
from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache, partial
from itertools import groupby
from typing import Any

from kombu.transport import redis
from redis import ConnectionError as RedisConnectionError
from redis import ResponseError

from brakeline.core.messages import Message
from brakeline.tasks import compat
from brakeline.tasks.brokers import BrokerChannel, Handler, envelope, malformed_messages

_BATCH = 100
_AT_ONCE = b"*1\r\n$5\r\nMULTI\r\n%b*1\r\n$4\r\nEXEC\r\n"
_COUNT_FOR = 86_400_000  # milliseconds


class Channel(malformed_messages.DropsMalformed, compat.RedisReadHooks, redis.Channel, BrokerChannel):
    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        # Highest first. The default, 0, keeps the queue's plain name, where an autoscaler looks for it.
        self.priority_steps: list[int] = sorted(self.priority_steps, reverse=True)
        self.packed_pop = lru_cache(maxsize=256)(self._pack_pop)

    def priority(self, level: int) -> int:
        return level

    def key(self, queue: str, priority: int) -> str:
        """As every Celery client spells it."""
        return f"{queue}{self.sep}{priority}" if priority else queue

    def _pack_pop(self, queues: tuple[str, ...], timeout: float) -> Any:
        keys = [self.key(queue, level) for level in self.priority_steps for queue in queues]
        connection = self.client.connection or self._popper.connection
        return [b"".join(connection.pack_command("BRPOP", *keys, timeout))]

    def basic_consume(self, *args: Any, **options: Any) -> None:
        super().basic_consume(*args, **options)
        self.connection.resume_polling()

    def send(self, *messages: Message) -> None:
        for key, alike in groupby(messages, lambda each: self.key(each.broker_queue, each.priority)):
            self.client.lpush(key, *(json.dumps(envelope.build(each)) for each in alike))

    @cached_property
    def _popper(self) -> Any:
        return self.client.client()  # with a connection of its own

    def pop(self, queues: Sequence[str]) -> dict[str, Any] | None:
        """Inside a transaction BRPOP does not wait, and it is the one such command that Redis 6 has."""
        connection = self._popper.connection
        try:
            connection.send_packed_command([_AT_ONCE % self.packed_pop(tuple(queues), 1)[0]])
            *_, (found,) = [connection.read_response() for _ in range(3)]
        except (RedisConnectionError, ResponseError):  # such as an idle time-out; the main process goes on
            connection.disconnect()
            return None
        if not isinstance(found, list):
            return None
        queue = found[0].decode().partition(self.sep)[0]
        try:
            return envelope.rebuild(json.loads(found[1]), queue)
        except Exception as error:
            malformed_messages.report(queue, error)
            return None

    def put_back(self, built: dict[str, Any]) -> None:
        key = self.key(envelope.queue_of(built), built["properties"]["priority"])
        self.client.rpush(key, json.dumps(built))

    def depths(self, queue: str) -> dict[int, int]:
        with self.conn_or_acquire() as client, client.pipeline() as pipe:
            for level in self.priority_steps:
                pipe.llen(self.key(queue, level))
            return dict(zip(self.priority_steps, pipe.execute(), strict=True))

    def handle_in_place(self, queue: str, handle: Handler, lease: int) -> bool:
        keys = [self.key(queue, level) for level in self.priority_steps]
        client, any_done = self.client, False
        for key in keys if client.exists(*keys) else ():
            for raw in reversed(client.lrange(key, -_BATCH, -1)):
                taken = f"{queue}.taken:{hashlib.blake2b(raw, digest_size=16).hexdigest()}"
                try:
                    if not client.set(taken, 1, nx=True, ex=lease):
                        continue
                    counted = client.pipeline().incr(f"{taken}:tries").pexpire(f"{taken}:tries", _COUNT_FOR)
                    tries = counted.execute()[0]
                except ResponseError as error:
                    if "maxmemory" not in str(error):
                        raise
                    tries = 1  # only removing messages frees a full Redis, and handling one twice is safe
                done = False
                try:
                    if done := handle(raw, tries):
                        any_done = True
                        client.lrem(key, -1, raw)
                finally:  # a finished message stays taken, for a worker that has listed it too
                    client.delete(f"{taken}:tries", *(() if done else [taken]))
        return any_done


class Transport(redis.Transport):
    Channel = Channel

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.resume_polling: Callable[[], None] = lambda: None

    def register_with_event_loop(self, connection: Any, loop: Any) -> None:
        """Before 5.7, kombu stops polling every channel when one closes, as after a bad control command."""
        others = set(loop.on_tick)
        super().register_with_event_loop(connection, loop)
        self.resume_polling = partial(loop.on_tick.update, loop.on_tick - others)


class SentinelChannel(Channel, redis.SentinelChannel):
    from_transport_options = redis.SentinelChannel.from_transport_options


class SentinelTransport(Transport, redis.SentinelTransport):
    Channel = SentinelChannel
