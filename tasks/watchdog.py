"""Ends runs that are overdue, cancelled or out of shutdown time, and notices those whose process died.

It touches neither the ledger nor the broker, so a time limit fires through any outage. What it learns
goes to the lease keeper to be recorded.
"""

import signal
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from brakeline.ledger.settling import Failed
from brakeline.ledger.words import Outcome
from brakeline.tasks import process_tree
from brakeline.tasks.executor import INTERRUPT
from brakeline.tasks.slot import Run, Slot, State, Stop
from brakeline.tasks.station import remove_tree

GRACE = 2.0  # from a time limit to the kill
# Seconds from the order until the phase is interrupted, and until it is killed. Before the
# interruption, only `ctx.check()` raises.
_SCHEDULE = {Stop.TIMEOUT: (0.0, GRACE), Stop.LEASE_GONE: (0.4, 1.1), Stop.SHUTDOWN: (0.0, 1.0)}
_EXIT_CODE_WAIT = 0.5


@dataclass(frozen=True)
class Sighting:
    run: Run
    progress: tuple[float, float] | None
    log_tail: str


@dataclass(frozen=True)
class Casualty:
    """A run whose own process can no longer settle it."""

    run: Run
    verdict: Failed
    log_tail: str


@dataclass
class _Stopping:
    run: Run
    stop: Stop
    subprocesses: set[psutil.Process]
    since: float = field(default_factory=time.monotonic)
    interrupted: bool = False


@dataclass
class _Watched:
    slot: Slot
    process: psutil.Process | None
    stopping: _Stopping | None = None
    dead_since: float | None = None


def _how_it_died(code: int | None) -> str:
    if code is None:
        return "the phase's process died"
    if code >= 0:
        return f"the phase's process exited with code {code}"
    name = signal.Signals(-code).name if -code in set(signal.Signals) else "a signal"
    hint = ", which is how the kernel ends a process that is out of memory" if -code == signal.SIGKILL else ""
    return f"the phase's process was killed by {name} (signal {-code}){hint}"


class Watchdog:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._watched: dict[int, _Watched] = {}
        # Written here and read by the lease keeper's thread.
        self.sightings: list[Sighting] = []
        self.casualties: deque[Casualty] = deque()
        # Written by others and read here.
        self.lost_tokens: frozenset[str] = frozenset()
        self.out_of_time = self.main_is_gone = False

    @property
    def busy(self) -> bool:
        return any(each.stopping or each.slot.state for each in self._watched.values())

    def look(self) -> None:
        for path in self._folder.glob("*.slot"):
            if (pid := int(path.stem)) not in self._watched:
                self._watched[pid] = _Watched(Slot(self._folder, pid), None)
                with suppress(psutil.Error):
                    self._watched[pid].process = psutil.Process(pid)
        sightings = []
        for watched in list(self._watched.values()):
            if watched.process is None or not process_tree.is_alive(watched.process):
                self._bury(watched)
                continue
            with suppress(BlockingIOError), watched.slot.locked(wait=False):
                run = watched.slot.run
                self._enforce(watched, watched.process, run)
                if run is not None:
                    watched.slot.open_log()
                    watched.slot.trim_log()
                    sightings.append(Sighting(run, watched.slot.progress, watched.slot.log_tail()))
        self.sightings = sightings

    def _reason_to_stop(self, run: Run) -> Stop:
        if run.token in self.lost_tokens:
            return Stop.LEASE_GONE
        if run.age > run.timeout:
            return Stop.TIMEOUT
        return Stop.SHUTDOWN if self.out_of_time else Stop.NONE

    def _enforce(self, watched: _Watched, process: psutil.Process, run: Run | None) -> None:
        slot, stopping = watched.slot, watched.stopping
        if stopping is not None and (run != stopping.run or slot.state != State.RUNNING):
            process_tree.kill(stopping.subprocesses, stopping.run.token)  # it stopped, but they may not have
            stopping = watched.stopping = None
        if run is None or slot.state != State.RUNNING:
            return
        if stopping is None:
            if not (stop := self._reason_to_stop(run)):
                return
            stopping = watched.stopping = _Stopping(run, stop, process_tree.descendants(process))
            slot.order(stop)
        interrupt_at, kill_at = _SCHEDULE[stopping.stop]
        waited = time.monotonic() - stopping.since
        if waited >= kill_at:
            process_tree.kill({process, *stopping.subprocesses}, run.token)
        elif waited >= interrupt_at and not stopping.interrupted:
            stopping.interrupted = True
            stopping.subprocesses |= process_tree.descendants(process)
            process_tree.send([process], INTERRUPT)
            process_tree.send(stopping.subprocesses, signal.SIGTERM)

    def _bury(self, watched: _Watched) -> None:
        slot, run = watched.slot, watched.slot.run
        watched.dead_since = watched.dead_since or time.monotonic()
        if run is not None:
            code = slot.exit_code()
            if code is None and not slot.stop and time.monotonic() < watched.dead_since + _EXIT_CODE_WAIT:
                return
            process_tree.kill(watched.stopping.subprocesses if watched.stopping else (), run.token)
            verdict = run.stopped(slot.stop) if slot.stop else Failed(Outcome.CRASHED, _how_it_died(code))
            if self.main_is_gone and code is None and verdict.outcome == Outcome.CRASHED:
                verdict = Failed(Outcome.CRASHED, "its worker's main process died")  # and took the pool along
            slot.open_log()
            self.casualties.append(Casualty(run, verdict, slot.log_tail()))
        del self._watched[slot.pid]
        slot.remove()
        remove_tree(slot.workdir)

    def kill_pool(self) -> None:
        """The last step of a shutdown, for processes that are stuck outside a phase."""
        for watched in self._watched.values():
            if watched.process is not None:
                if watched.slot.state and not watched.slot.stop:
                    watched.slot.order(Stop.SHUTDOWN)
                process_tree.kill([watched.process])
