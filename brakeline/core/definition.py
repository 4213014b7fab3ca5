"""A pipeline: a named, ordered list of phases."""

from __future__ import annotations

import copy
import inspect
import logging
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Any, TypedDict, TypeVar, Unpack, overload
from uuid import UUID
from zoneinfo import ZoneInfo

from pydantic import BaseModel

import brakeline
from brakeline.core import bounds, payloads, registry
from brakeline.core.brakes import BREAKER
from brakeline.core.context import Context
from brakeline.core.failures import Outage, Retry, check_options
from brakeline.core.limits import UNLIMITED, Limits
from brakeline.core.policy import UNDO
from brakeline.core.schedules import Schedule
from brakeline.errors import InvalidInput

if TYPE_CHECKING:
    from brakeline.api.jobs import Job

log = logging.getLogger(__name__)

PhaseFunction = TypeVar("PhaseFunction", bound=Callable[[Context, Any], Any])


class Options(TypedDict, total=False):
    """Those of `submit`."""

    job_id: str | None
    priority: int
    run_at: datetime | None
    supersede: str | None
    partition: str | int | UUID | None
    start_within: float | None


@dataclass(frozen=True)
class Phase:
    name: str
    function: Callable[[Context, Any], Any]
    timeout: float
    max_waits: int
    retry: Retry | None = None


class Pipeline:
    """Creating one makes it known to this process, and to any worker that imports its module."""

    def __init__(
        self,
        name: str,
        *,
        max_retries: int = 2,
        backoff: float = 60,
        queue: str | None = None,
        limit: int | None = None,
        payload: type[BaseModel] | None = None,
        expires: float = 7 * bounds.DAY,
        on_end: str | Pipeline | None = None,
        by_hand: bool = True,
        alert: bool = True,
        retry: Retry | None = None,
        outage: Outage | None = None,
        max_generations: int | None = None,
        partition_limit: int | None = None,
        rate: str | None = None,
        partition_rate: str | None = None,
        keep_results: bool = True,
        typed: bool = False,
    ) -> None:
        self.name = bounds.name("a pipeline's name", name)
        self.max_retries = bounds.count("max_retries", max_retries, 0, 10**9)
        self.backoff = bounds.seconds("backoff", backoff, most=bounds.DAY)
        self.queue = name if queue is None else bounds.name("a queue's name", queue)
        self.limit, self.limits = limit, Limits.of(limit, partition_limit, rate, partition_rate)
        self.keep_results, self.typed = keep_results, typed
        self.expires = bounds.seconds("expires", expires, most=366 * bounds.DAY, zero=False)
        self.on_end = on_end.name if isinstance(on_end, Pipeline) else on_end
        self.by_hand = by_hand
        self.alert = alert
        check_options(retry, outage, max_generations)
        self.retry, self.outage, self.max_generations = retry, outage, max_generations
        if payload is not None and not (inspect.isclass(payload) and issubclass(payload, BaseModel)):
            raise InvalidInput(f"payload= takes a pydantic model class, not {payload!r}")
        self.payload = payload
        self.phases: dict[str, Phase] = {}
        self.undos: dict[str, Phase] = {}  # by the name of the phase that each undoes
        self.is_undo = False
        self.schedules: dict[str, Schedule] = {}
        # Each is asked once as a worker starts, and `status` shows the answer beside that worker.
        self.abilities: dict[str, Callable[[], list[str]]] = {}
        if max_retries >= BREAKER:
            log.warning(
                "pipeline %r has max_retries=%d, but the circuit breaker stops every job at %d attempts",
                *(name, max_retries, BREAKER),
            )
        frame: Any = inspect.currentframe()
        self._module = frame.f_back.f_globals.get("__name__", "")
        registry.add(self, self._module)

    def __repr__(self) -> str:
        return f"<Pipeline {self.name}: {', '.join(self.phases)}>"

    @overload
    def phase(self, function: PhaseFunction, /) -> PhaseFunction: ...

    @overload
    def phase(
        self,
        /,
        *,
        timeout: float = ...,
        max_waits: int = ...,
        name: str | None = ...,
        retry: Retry | None = ...,
    ) -> Callable[[PhaseFunction], PhaseFunction]: ...

    def phase(
        self,
        function: Any = None,
        /,
        *,
        timeout: float = 600,
        max_waits: int = 5,
        name: str | None = None,
        retry: Retry | None = None,
    ) -> Any:
        """Add the decorated function as the next phase. It stays a plain function."""
        bounds.seconds("a phase's timeout", timeout, most=7 * bounds.DAY, zero=False)
        bounds.count("max_waits", max_waits, 0, 10_000)
        check_options(retry)

        def add(function: PhaseFunction) -> PhaseFunction:
            chosen = name or getattr(function, "__name__", "")
            _check_phase(self, chosen, function)
            self.phases[chosen] = Phase(chosen, function, timeout, max_waits, retry or self.retry)
            return function

        return add if function is None else add(function)

    def undo(
        self, phase: str | Callable[..., Any], /, *, timeout: float = 600, retry: Retry | None = None
    ) -> Callable[[PhaseFunction], PhaseFunction]:
        """The decorated function gets that phase's result, if the job later fails or is cancelled."""
        names = [each.name for each in self.phases.values() if phase in (each.name, each.function)]
        if len(names) != 1:
            raise InvalidInput(f"undo takes one of the phases of {self.name!r}, or its name, not {phase!r}")
        if not self.keep_results:
            raise InvalidInput(f"an undo needs its phase's result, and {self.name!r} has keep_results=False")
        # Undos are the phases of a second pipeline, so each is a job with attempts of its own.
        undoing = copy.copy(self)
        undoing.name, undoing.phases, undoing.is_undo = self.name + UNDO, self.undos, True
        undoing.undos, undoing.schedules, undoing.limit, undoing.limits = {}, {}, None, UNLIMITED
        undoing.payload = undoing.on_end = undoing.outage = None
        registry.add(undoing, self._module)
        return undoing.phase(name=names[0], timeout=timeout, retry=retry)

    def schedule(
        self,
        cron: str | None = None,
        *,
        every: int | None = None,
        tz: str | ZoneInfo = "UTC",
        payload: Any = None,
        name: str | None = None,
        overlap: bool = False,
        catch_up: int = 1,
    ) -> None:
        """Submit a job at each time that `cron` names, or every `every` seconds. `brakeline beat` does it."""
        if name is None:
            name = f"{self.name}-{len(self.schedules) + 1}" if self.schedules else self.name
        if name in self.schedules or registry.has_schedule(name):
            raise InvalidInput(f"there is already a schedule {name!r}; pass another name=")
        stored = payloads.to_store(self.name, self.payload, payload, payloads.Checking(at_submit=True))
        schedule = Schedule(name, self.name, cron, every, str(tz), stored, overlap, catch_up)
        schedule.check()
        self.schedules[name] = schedule

    def phase_after(self, name: str) -> str | None:
        names = [*self.phases, None]
        return None if self.is_undo else names[names.index(name) + 1]

    def submit(self, payload: Any = None, **options: Unpack[Options]) -> Job:
        """`brakeline.submit`, for this pipeline."""
        return brakeline.submit(self.name, payload, **options)


def _check_phase(pipeline: Pipeline, name: str, function: Callable[..., Any]) -> None:
    if not name.isidentifier():
        raise InvalidInput(f"a phase's name must be a Python identifier, not {name!r}; pass name=")
    if name in pipeline.phases:
        raise InvalidInput(f"pipeline {pipeline.name!r} already has a phase {name!r}; pass another name=")
    try:
        inspect.signature(function).bind("ctx", "data")
    except TypeError:
        raise InvalidInput(f"phase {name!r} must take two arguments, (ctx, data)") from None
