"""What came of a run, and the lease under which it ran."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

from brakeline.core.failures import Outage
from brakeline.core.policy import Policy
from brakeline.core.states import Outcome, Reason


@dataclass(frozen=True)
class Finished:
    result: str  # JSON
    next_phase: str | None
    next_queue: str | None = None  # given when the caller will publish the next phase itself
    alone: bool = False  # the job has no parent and no follow-up, so its ending touches no other row
    keep: bool = False  # its result, for later phases
    undo: str = ""  # what the job's `to_undo` gains
    only_its_parent_hears: bool = False  # it is a child, with no follow-up


@dataclass(frozen=True)
class Child:
    payload: str  # JSON
    machine: str | None = None


@dataclass(frozen=True)
class FannedOut:
    policy: Policy
    children: Sequence[Child]
    next_phase: str | None
    partial: bool = False
    carry: str | None = None  # JSON
    undo: str = ""


@dataclass(frozen=True)
class Deferred:
    seconds: float
    max_waits: int
    why: str
    signal: str | None = None  # the one that it waits for, with `seconds` as the time-out


@dataclass(frozen=True)
class Failed:
    outcome: Outcome
    error: str
    traceback: str | None = None
    by_shutdown: bool = False  # the job was not at fault, so it runs again with no backoff
    again: bool | None = None  # whether Celery would run a protected task again; by default, its policy says
    reason: Reason | None = None  # for which the job ends now, with no retry


@dataclass(frozen=True)
class Retried:
    """A run that goes on as its code planned. It costs no attempt, and has a budget of its own."""

    outcome: Outcome
    error: str | None
    traceback: str | None
    times: int | None  # None if only `within` bounds it
    within: float | None = None  # seconds since this phase's first retry
    delay: float = 0.0
    asked: float = 0.0  # the error's own `retry_after`, which is never cut short


Verdict: TypeAlias = Finished | FannedOut | Deferred | Failed | Retried


@dataclass(frozen=True)
class Lease:
    job_id: str
    root_id: str
    token: str
    outage: Outage | None = None  # as the worker's code has it
