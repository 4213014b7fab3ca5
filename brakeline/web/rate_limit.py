"""How often each client may ask."""

import time
from collections import OrderedDict

_CLIENTS = 10_000  # remembered at once; the longest silent is forgotten first


class RateLimiter:
    """A token bucket for each key. Only the event loop uses it, so it needs no lock."""

    def __init__(self, per_second: float, burst: float) -> None:
        self._per_second, self._burst = per_second, burst
        self._buckets: OrderedDict[object, tuple[float, float]] = OrderedDict()

    def left(self, key: object) -> float:
        now = time.monotonic()
        tokens, counted_at = self._buckets.get(key, (self._burst, now))
        return min(self._burst, tokens + (now - counted_at) * self._per_second)

    def take(self, key: object) -> bool:
        tokens = self.left(key)
        self._buckets[key] = (tokens - (tokens >= 1), time.monotonic())
        self._buckets.move_to_end(key)
        if len(self._buckets) > _CLIENTS:
            self._buckets.popitem(last=False)
        return tokens >= 1
