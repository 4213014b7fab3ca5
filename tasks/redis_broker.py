"""kombu's Redis transport, as a worker reads it. Publishers and Flower use the stock one."""

from queue import Empty
from typing import Any

from kombu.transport import redis

from brakeline.tasks import garbage


class Channel(garbage.DropsGarbage, redis.Channel):
    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        # Highest first. The default, 0, keeps the queue's plain name, where an autoscaler looks for it.
        self.priority_steps: list[int] = sorted(self.priority_steps, reverse=True)

    def priority(self, level: int) -> int:
        return level

    def _brpop_read(self, **options: Any) -> Any:
        try:
            return super()._brpop_read(**options)
        except (ValueError, TypeError, RecursionError) as error:
            garbage.report("Redis", error)
            raise Empty from None


class Transport(redis.Transport):
    Channel = Channel
