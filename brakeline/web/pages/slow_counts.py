"""Keeps a page quick when counting a large ledger is not: it shows the last count, and says how old it is."""

import threading
import time
from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any, TypeVar

from brakeline.errors import BrakelineError

QUICK_SECONDS = 0.25  # a count that takes less is made afresh for each page
_REST = 10  # times as long as the count took
_OLDEST_SECONDS = 3600

_Value = TypeVar("_Value")


@dataclass
class _Count:
    make: Callable[[], Any]
    last: tuple[Any, float, float] = (None, 0, 0)  # its value, when it was begun, and how long it took
    busy: threading.Lock = field(default_factory=threading.Lock)

    def again(self) -> Any:
        began = time.time()
        value = self.make()
        self.last = value, began, time.time() - began
        return value

    def again_for_later(self) -> None:
        if self.busy.acquire(blocking=False):
            try:
                with suppress(BrakelineError):  # the page's own reads tell of an outage
                    self.again()
            finally:
                self.busy.release()


@lru_cache(maxsize=64)
def _count(function: Callable[..., Any], *arguments: Hashable) -> _Count:
    return _Count(lambda: function(*arguments))


def read(function: Callable[..., _Value], *arguments: Hashable) -> tuple[_Value, datetime | None]:
    """Its result, and when that was counted if it was not just now."""
    count = _count(function, *arguments)
    value, began, took = count.last
    if took < QUICK_SECONDS or time.time() > began + _OLDEST_SECONDS:
        return count.again(), None
    if time.time() > began + _REST * took:
        threading.Thread(target=count.again_for_later, daemon=True).start()
    return value, datetime.fromtimestamp(began, UTC)
