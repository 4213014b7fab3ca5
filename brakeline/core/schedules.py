"""A schedule's slots: the times at which it submits a job."""

import itertools
import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from brakeline import distribution
from brakeline.core import bounds
from brakeline.errors import InvalidInput


@dataclass(frozen=True)
class Schedule:
    name: str
    pipeline: str
    cron: str | None
    every: int | None
    tz: str
    payload: str  # JSON
    overlap: bool
    catch_up: int

    def check(self) -> None:
        bounds.name("a schedule's name", self.name)
        bounds.count("catch_up", self.catch_up, 0, 1000)
        if (self.cron is None) == (self.every is None):
            raise InvalidInput(f"the schedule {self.name!r} needs either a cron expression or every=")
        if self.every is not None:
            bounds.count("every, in seconds,", self.every, 1, 366 * bounds.DAY)
        elif not isinstance(self.cron, str) or len(self.cron.split()) != 5:
            raise InvalidInput(f"{self.cron!r} is no cron expression: write five fields, as in '0 2 * * *'")
        try:
            ZoneInfo(self.tz)
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise InvalidInput(f"there is no time zone {self.tz!r}; name one as in 'Europe/Berlin'") from None
        if next(self.after(time.time()), None) is None:
            raise InvalidInput(f"the time that {self.cron!r} names never comes")

    @property
    def timing(self) -> str:
        return f"every {self.every} s" if self.every else f"{self.cron} ({self.tz})"

    def after(self, moment: float) -> Iterator[int]:
        """An interval's slots count from the epoch, so every process finds the same ones."""
        if self.every:
            return itertools.count((math.floor(moment) // self.every + 1) * self.every, self.every)
        distribution.require("cronsim", "cron", "A cron expression")
        import cronsim

        try:
            found = cronsim.CronSim(str(self.cron), datetime.fromtimestamp(moment, ZoneInfo(self.tz)))
        except cronsim.CronSimError as error:
            raise InvalidInput(f"{self.cron!r} is no cron expression: {error}") from None
        # Asked in an hour that the clock repeats, it starts with a time that has already passed.
        return (int(slot.timestamp()) for slot in found if slot.timestamp() > moment)

    def between(self, first: float, last: float) -> Sequence[int]:
        """Both included."""
        if self.every:
            return range(next(self.after(first - 1)), math.floor(last) + 1, self.every)
        return list(itertools.takewhile(lambda slot: slot <= last, self.after(first - 1)))
