"""What bounds how many of a pipeline's phases run or start: in all, and in each partition."""

import re
from dataclasses import dataclass
from typing import Any

from brakeline.core import bounds
from brakeline.errors import InvalidInput

_RATE = re.compile(r"([0-9]{1,9}) ?/ ?([0-9]{0,5}) ?([smhd])")
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": bounds.DAY}
_MOST_STARTS = 100_000  # in a period: the ledger keeps a row for each


@dataclass(frozen=True)
class Rate:
    """At most `starts` in any span of `seconds`."""

    starts: int
    seconds: int

    def __str__(self) -> str:
        return f"{self.starts:,} starts in {self.seconds:,} s"

    @staticmethod
    def of(what: str, text: Any) -> "Rate | None":
        if text is None:
            return None
        if not (found := _RATE.fullmatch(text.strip()) if isinstance(text, str) else None):
            raise InvalidInput(f"{what} is {text!r}; write it as '10/s', '100/m', '300/15m', '50/h' or '9/d'")
        seconds = int(found[2] or 1) * _SECONDS[found[3]]
        bounds.seconds(f"the period of {what}", seconds, most=31 * bounds.DAY, zero=False)
        return Rate(bounds.count(f"the count of {what}", int(found[1]), 1, _MOST_STARTS), seconds)


@dataclass(frozen=True)
class Limits:
    limit: int | None = None
    partition_limit: int | None = None
    rate: Rate | None = None
    partition_rate: Rate | None = None

    @staticmethod
    def of(limit: Any, partition_limit: Any, rate: Any, partition_rate: Any) -> "Limits":
        return Limits(
            None if limit is None else bounds.count("limit", limit, 1, 10**6),
            None if partition_limit is None else bounds.count("partition_limit", partition_limit, 1, 10**6),
            Rate.of("rate", rate),
            Rate.of("partition_rate", partition_rate),
        )

    def __bool__(self) -> bool:
        return bool(self.on_running or self.rate or self.partition_rate)

    @property
    def on_running(self) -> bool:
        return bool(self.limit or self.partition_limit)


UNLIMITED = Limits()
