"""What a running phase knows of its job."""

import json
import math
from collections import defaultdict
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from brakeline.core import bounds, ids, policy
from brakeline.core.signals import AwaitingSignal
from brakeline.errors import InvalidInput, NoSignal, Stopped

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


@dataclass(frozen=True)
class Unsupervised:
    """For a run with no watchdog: nobody hears of its progress, and nothing stops it."""

    workdir: Path = Path()

    def report(self, done: float, total: float) -> None:
        pass

    def why_stopped(self) -> None:
        pass


class Records(Protocol):
    """What a phase reads from the ledger only if it asks."""

    def results_of(self, job_id: str) -> dict[str, Any]: ...

    def signal_of(self, job_id: str, name: str) -> "JobRow | None": ...


class Context:
    def __init__(self, job: "JobRow", supervision: Supervision, records: Records) -> None:
        self._job, self._supervision, self._records = job, supervision, records
        self._deadlines: defaultdict[str, list[float]] = defaultdict(list)  # of earlier runs' waits
        for name, deadline in (awaited := json.loads(job.awaited or "[]")):
            self._deadlines[name].append(deadline)
        self.job_id: str = job.follows if policy.load(job.policy).is_undo else job.id
        self.pipeline: str = job.pipeline
        self.phase: str = job.phase
        self.partition: str | None = job.partition or None
        self.scheduled_for: datetime | None = job.scheduled_for and datetime.fromtimestamp(
            job.scheduled_for, UTC
        )
        self.attempt: int = job.attempt
        self.retries: int = job.phase_retries  # declared ones, in this phase
        self.waits: int = job.waits + len(awaited)
        # The same in every attempt, and after a rerun from the failed phase.
        self.idempotency_key: str = job.idempotency_key or job.id
        self.attempt_id = ids.attempt_id(job.id, job.attempt)

    @cached_property
    def payload(self) -> Any:
        """What the job was submitted with, in every phase."""
        return json.loads(self._job.payload)

    @cached_property
    def results(self) -> dict[str, Any]:
        """What each of the job's finished phases returned, by name. For a fan-out, its children's results."""
        return self._records.results_of(self.job_id)

    def wait_for(self, name: str, *, timeout: float) -> Any:
        """What the signal was sent with. Until it comes, this frees the slot, and the phase starts afresh."""
        name = bounds.key("a signal's name", name)
        bounds.seconds("the timeout of wait_for", timeout, most=366 * bounds.DAY)
        signal, deadlines = self._records.signal_of(self._job.id, name), self._deadlines[name]
        # A wait that has timed out does so in every later run too, so that the phase takes the same branch.
        if signal is not None and not (deadlines and signal.sent_at > deadlines[0]):
            return json.loads(signal.data)
        if not deadlines:
            raise AwaitingSignal(name, timeout)
        deadlines.pop(0)
        raise NoSignal(f"the signal {name!r} did not come within {timeout:g} s")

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
