"""What a running phase knows of its job."""

import json
import math
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from brakeline.core import ids
from brakeline.errors import InvalidInput, Stopped

if TYPE_CHECKING:
    from brakeline.ledger.rows import JobRow

# Holds the run's token in a phase's environment. A subprocess that inherits it is ended with the run,
# even once it has left the process tree.
RUN_VARIABLE = "PHASE_RUN_TOKEN"


class Supervision(Protocol):
    """The phase's line to its worker. Neither call touches the network, so an outage delays no phase."""

    @property
    def workdir(self) -> Path: ...

    def report(self, done: float, total: float) -> None: ...

    def why_stopped(self) -> str | None: ...


class Context:
    def __init__(self, job: "JobRow", supervision: Supervision) -> None:
        self._job, self._supervision = job, supervision
        self.job_id: str = job.id
        self.attempt: int = job.attempt
        self.retries: int = job.phase_retries  # declared ones, in this phase
        self.waits: int = job.waits
        # The same in every attempt, and after a rerun from the failed phase.
        self.idempotency_key: str = job.idempotency_key or job.id
        self.attempt_id = ids.attempt_id(job.id, job.attempt)

    @cached_property
    def payload(self) -> Any:
        """What the job was submitted with, in every phase."""
        return json.loads(self._job.payload)

    @cached_property
    def carry(self) -> Any:
        """After a fan-out, its `carry`."""
        return json.loads(self._job.carry or "null")

    @cached_property
    def failures(self) -> dict[int, str]:
        """After a partial fan-out, the error of each child that did not succeed, by its position."""
        return {int(index): error for index, error in json.loads(self._job.failures or "{}").items()}

    @cached_property
    def workdir(self) -> Path:
        """An empty folder for this run alone. It is removed afterwards, after a crash too."""
        self._supervision.workdir.mkdir(exist_ok=True)
        return self._supervision.workdir

    def progress(self, done: float, total: float) -> None:
        if not (math.isfinite(done) and math.isfinite(total)):
            raise InvalidInput(f"progress takes two finite numbers, not {done!r} and {total!r}")
        self._supervision.report(done, total)

    def check(self) -> None:
        """Raise `Stopped` once the job is cancelled, out of time, or no longer this worker's."""
        if why := self._supervision.why_stopped():
            raise Stopped(why)
