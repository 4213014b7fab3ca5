"""What a pipeline or a task can declare about the failures that it expects, and how failures are grouped."""

import hashlib
import math
import re
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass
from datetime import timedelta
from typing import Any

from brakeline.core import bounds, brakes
from brakeline.core.states import Outcome
from brakeline.errors import InvalidInput

_CLASS = re.compile(r"[A-Za-z_][\w.]*(?=:|$)")
_PLACE = re.compile(r'File "(?:[^"]*/)?([^"/]+)", line (\d+), in (\S+)')


@dataclass(frozen=True)
class Retry:
    """Errors of these classes are retried on a budget of their own, and cost no attempt."""

    on: type[BaseException] | tuple[type[BaseException], ...]
    _: KW_ONLY
    times: int = 10
    within: float = bounds.DAY
    backoff: float = 30
    max_backoff: float = 3600

    def __post_init__(self) -> None:
        kinds: Any = tuple(self.on) if isinstance(self.on, tuple | list | set) else (self.on,)
        if not kinds or not all(isinstance(each, type) and issubclass(each, Exception) for each in kinds):
            raise InvalidInput(f"Retry's on= takes an exception class, or a tuple of them, not {self.on!r}")
        object.__setattr__(self, "on", kinds)
        bounds.count("Retry's times", self.times, 0, brakes.MOST_RETRIES)
        bounds.seconds("Retry's within", self.within, most=30 * bounds.DAY, zero=False)
        bounds.seconds("Retry's backoff", self.backoff, most=30 * bounds.DAY)
        bounds.seconds("Retry's max_backoff", self.max_backoff, most=30 * bounds.DAY)

    def delays(self, error: BaseException, retries: int) -> tuple[float, float]:
        """The backoff after that many retries, and the wait that the error asks for in its place."""
        asked: Any = getattr(error, "retry_after", None)
        with suppress(TypeError, ValueError, OverflowError):  # a header's value is text
            seconds = asked.total_seconds() if isinstance(asked, timedelta) else float(asked)
            if not (isinstance(asked, bool) or math.isnan(seconds)):
                return 0.0, max(0.0, min(seconds, 31.0 * bounds.DAY))
        return brakes.backoff_for(retries, self.backoff, self.max_backoff), 0.0


@dataclass(frozen=True, kw_only=True)
class Outage:
    """Holds a phase, across all workers, once `after` different jobs in a row have failed it."""

    after: int = 10
    probe_every: float = 30
    give_up_after: float = 6 * 3600

    def __post_init__(self) -> None:
        bounds.count("Outage's after", self.after, 1, 1000)
        bounds.seconds("Outage's probe_every", self.probe_every, most=bounds.DAY, zero=False)
        bounds.seconds("Outage's give_up_after", self.give_up_after, most=30 * bounds.DAY, zero=False)


def check_options(retry: Any = None, outage: Any = None, max_generations: Any = None) -> None:
    for name, given, kind in (("retry", retry, Retry), ("outage", outage, Outage)):
        if given is not None and not isinstance(given, kind):
            raise InvalidInput(f"{name}= takes a brakeline.{kind.__name__}(…), not {given!r}")
    if max_generations is not None:
        bounds.count("max_generations", max_generations, 1, 10**9)


def cause_of(outcome: str, error: str | None, traceback: str | None) -> str:
    """The error's class and the place that raised it, without whatever ids its message holds."""
    if outcome in (Outcome.TIMEOUT, Outcome.CRASHED):  # where those strike is chance
        return outcome
    named = _CLASS.match(error or "") if outcome == Outcome.ERROR else None
    return " ".join([named[0] if named else outcome, *(_PLACE.findall(traceback or "") or [()])[-1]])


def group_of(pipeline: str, phase: str, cause: str) -> str:
    return hashlib.blake2b(f"{pipeline} {phase} {cause}".encode(errors="replace"), digest_size=6).hexdigest()
