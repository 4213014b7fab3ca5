"""The part of a pipeline's definition that the ledger applies without the pipeline's code."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass
from functools import cached_property, lru_cache
from typing import Any

TASK_PHASE = "celery-task"  # a protected task's one phase. No pipeline's can have this name.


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
    repeats: bool = True  # whether a run that was lost with its worker may run again
    enforce: bool = True
    everywhere: bool = False  # whether its sender vouched that no plain worker can take its message

    @property
    def protected(self) -> bool:
        return self.first_phase == TASK_PHASE

    @cached_property
    def stored(self) -> str:
        fields = asdict(self)
        for name in ("part", "max_generations", "repeats", "enforce", "everywhere"):
            if fields[name] == getattr(Policy, name):
                del fields[name]
        return json.dumps(fields, separators=(",", ":"))


def _build(fields: dict[str, Any]) -> Policy:
    # A newer worker beside this one may have stored fields that this code does not know.
    known = {name: value for name, value in fields.items() if name in Policy.__dataclass_fields__}
    return Policy(**{**known, "on_end": known["on_end"] and _build(known["on_end"])})


@lru_cache(maxsize=4096)
def load(stored: str) -> Policy:
    return _build(json.loads(stored))
