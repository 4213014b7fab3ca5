"""kombu's Redis transport, as a worker reads it. Publishers and Flower use the stock one."""

import hashlib
import time
from functools import lru_cache
from queue import Empty
from typing import Any

from kombu.transport import redis
from redis import ResponseError

from brakeline.tasks.brokers import malformed_messages

_BATCH = 100
_COUNT_FOR = 86_400_000  # milliseconds


class Channel(malformed_messages.DropsMalformed, redis.Channel):
    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        # Highest first. The default, 0, keeps the queue's plain name, where an autoscaler looks for it.
        self.priority_steps: list[int] = sorted(self.priority_steps, reverse=True)
        self._packed_pop = lru_cache(maxsize=256)(self._pack_pop)

    def priority(self, level: int) -> int:
        return level

    def _pack_pop(self, queues: tuple[str, ...], timeout: float) -> Any:
        keys = [self._q_for_pri(queue, level) for level in self.priority_steps for queue in queues]
        return [b"".join(self.client.connection.pack_command("BRPOP", *keys, timeout))]

    def _brpop_start(self, timeout: float | None = None) -> None:
        """Ten keys a queue take longer to spell out than a task takes to hand over, so they are kept."""
        if queues := tuple(self._queue_cycle.consume(len(self.active_queues))):
            self._in_poll, self._brpop_sent_at = self.client.connection, time.monotonic()
            packed = self._packed_pop(queues, (self.brpop_timeout if timeout is None else timeout) or 0)
            self.client.connection.send_packed_command(packed)

    def _brpop_read(self, **options: Any) -> Any:
        try:
            return super()._brpop_read(**options)
        except Empty:
            raise
        except Exception as error:
            if malformed_messages.is_connection_error(error, self.connection):
                raise
            malformed_messages.report("Redis", error)
            raise Empty from None

    def _receive_one(self, client: Any) -> Any:
        try:
            return super()._receive_one(client)
        except Exception as error:
            if malformed_messages.is_connection_error(error, self.connection):
                raise
            malformed_messages.report("Redis", error)
            return None

    def handle_in_place(self, queue: str, handle: malformed_messages.Handler, lease: int) -> bool:
        """Offer the oldest messages to `handle`, and remove each only once it is done. True if any was."""
        keys = [self._q_for_pri(queue, level) for level in self.priority_steps]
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


class SentinelChannel(Channel, redis.SentinelChannel):
    from_transport_options = redis.SentinelChannel.from_transport_options


class SentinelTransport(redis.SentinelTransport):
    Channel = SentinelChannel
