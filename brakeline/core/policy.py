"""The part of a pipeline's definition that the ledger applies without the pipeline's code."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass
from functools import cached_property, lru_cache
from typing import Any

from brakeline.core.limits import UNLIMITED, Limits, Rate

TASK_PHASE = "celery-task"  # a protected task's one phase. No pipeline's can have this name.
UNDO = ".undo"  # after a pipeline's name, that of the one which undoes its phases


@dataclass(frozen=True)
class Policy:
    pipeline: str
    first_phase: str
    queue: str
    max_retries: int
    backoff: float
    expires: float
    limited: bool = False
    by_hand: bool = True  # whether a person may retry or rerun its jobs
    on_end: Policy | None = None
    alert: bool = True  # whether a failed job of its own is news for a person
    typed: bool = False  # whether a model checks its payloads
    # The rest are stored only where they differ from the default. The last three are a protected task's.
    part: bool = False  # whether only its plugin's own code starts it
    max_generations: int | None = None
    limits: Limits = UNLIMITED
    keep_results: bool = True
    is_undo: bool = False  # each of its jobs undoes one phase of the job that it follows
    repeats: bool = True  # whether a run that was lost with its worker may run again
    enforce: bool = True
    everywhere: bool = False  # whether its sender vouched that no plain worker can take its message

    @property
    def protected(self) -> bool:
        return self.first_phase == TASK_PHASE

    @property
    def is_throttled(self) -> bool:
        """Whether its jobs wait in the ledger for the dispatcher, rather than in the broker."""
        return self.limited or bool(self.limits)

    @cached_property
    def stored(self) -> str:
        return _dump(self)


@lru_cache(maxsize=4096)
def _dump(policy: Policy) -> str:
    fields = asdict(policy)
    for name in list(fields)[list(fields).index("part") :]:
        if getattr(policy, name) == getattr(Policy, name):
            del fields[name]
    return json.dumps(fields, separators=(",", ":"))


def _build(fields: dict[str, Any]) -> Policy:
    # A newer worker beside this one may have stored fields that this code does not know.
    known = {name: value for name, value in fields.items() if name in Policy.__dataclass_fields__}
    if given := known.get("limits"):
        rates = {name: Rate(**given[name]) for name in ("rate", "partition_rate") if given[name]}
        known["limits"] = Limits(given["limit"], given["partition_limit"], **rates)
    return Policy(**{**known, "on_end": known["on_end"] and _build(known["on_end"])})


@lru_cache(maxsize=4096)
def load(stored: str) -> Policy:
    return _build(json.loads(stored))
