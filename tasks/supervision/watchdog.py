"""Ends runs that are overdue, cancelled or out of shutdown time, and notices those whose process died.

It touches neither the ledger nor the broker, so a time limit fires through any outage. What it learns
goes to the lease keeper to be recorded.
"""

import signal
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field

import psutil

from brakeline.core.states import Outcome
from brakeline.core.verdicts import Failed, Verdict
from brakeline.tasks.supervision import exit_causes
from brakeline.tasks.worker import output_pipes, process_tree
from brakeline.tasks.worker.executor import INTERRUPT
from brakeline.tasks.worker.slot import Run, Slot, State, Stop, UnsettledRun
from brakeline.tasks.worker.worker_state import WorkerState, remove_tree

GRACE = 2.0  # from a time limit to the kill
# Seconds from the order until the phase is interrupted, and until it is killed. Before the
# interruption, only `ctx.check()` raises.
_SCHEDULE = {Stop.TIMEOUT: (0.0, GRACE), Stop.LEASE_GONE: (0.4, 1.1), Stop.SHUTDOWN: (0.0, 1.0)}
_EXIT_CODE_WAIT = 0.5


@dataclass(frozen=True)
class RunSnapshot:
    run: Run
    progress: tuple[float, float] | None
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


class Watchdog:
    def __init__(self, worker_state: WorkerState) -> None:
        self._state, self._folder, self._output = worker_state, worker_state.folder, worker_state.output
        self._memory_kills = exit_causes.MemoryKills()
        self._left_running: set[psutil.Process] = set()
        self._talkative: list[Slot] = []
        self._watched: dict[int, _Watched] = {}
        # Written here and read by the lease keeper's thread.
        self.snapshots: list[RunSnapshot] = []
        self.unsettled: deque[UnsettledRun] = deque()
        # Written by others and read here.
        self.lost_tokens: frozenset[str] = frozenset()
        self.draining = self.out_of_time = self.main_is_gone = False

    @property
    def busy(self) -> bool:
        return any(each.stopping or each.slot.state for each in self._watched.values())

    def look(self) -> None:
        self._output.receive()  # even with every slot locked, since a sender may be waiting for room
        for path in self._folder.glob("*.slot"):
            if (pid := int(path.stem)) not in self._watched:
                with suppress(OSError, psutil.Error):
                    self._watched[pid] = _Watched(Slot(self._folder, pid), None)
                    self._watched[pid].process = psutil.Process(pid)
        self._note_left_running()
        self._memory_kills.follow()
        snapshots, self._talkative = [], []
        for watched in list(self._watched.values()):
            if watched.process is None or not process_tree.is_alive(watched.process):
                self._bury(watched)
                continue
            with suppress(BlockingIOError), watched.slot.locked(wait=False):
                run = watched.slot.run
                self._enforce(watched, watched.process, run)
                if self._collect(watched.slot):
                    self._talkative.append(watched.slot)
                if run is not None:
                    snapshots.append(RunSnapshot(run, watched.slot.progress, watched.slot.log_tail()))
        self.snapshots = snapshots
        self._output.discard_the_rest()

    def _collect(self, slot: Slot) -> bool:
        """Move a running phase's output to its slot, whose lock is held. True if there was much."""
        self._output.receive()
        run = slot.run if slot.state == State.RUNNING else None
        pipe = self._output.of_run(slot.pid, run.token if run else None)
        data = None if pipe is None else output_pipes.read(pipe)
        slot.add_to_log(data)
        return len(data or b"") > output_pipes.CHUNK // 4

    def rest(self, seconds: float) -> None:
        """Until the next look. A phase that prints much would wait for it with a full pipe."""
        until = time.monotonic() + seconds
        while (left := until - time.monotonic()) > 0:
            pause = 0.001 if self._talkative else left
            for slot in self._talkative:
                with suppress(BlockingIOError), slot.locked(wait=False):
                    pause = 0 if self._collect(slot) else pause
            time.sleep(pause)

    def _note_left_running(self) -> None:
        if new := process_tree.noted(self._folder):
            self._left_running = set(filter(process_tree.is_alive, self._left_running | new))

    def kill_left_running(self) -> None:
        """What the runs that returned have left, as the worker ends."""
        self._note_left_running()
        process_tree.kill(self._left_running, f"{self._state.worker.id}.", self._output.left_open())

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
            is_known = slot.stop or slot.verdict_left or slot.exit_code is not None
            if not is_known and time.monotonic() < watched.dead_since + _EXIT_CODE_WAIT:
                return
            process_tree.kill(
                watched.stopping.subprocesses if watched.stopping else (), run.token, [run.pipe]
            )
            self._collect(slot)
            self.unsettled.append(UnsettledRun(run, self._verdict(slot, run), slot.log_tail()))
        self._output.receive()
        self._output.of_run(slot.pid, None)
        del self._watched[slot.pid]
        slot.remove()
        remove_tree(slot.workdir)

    def _verdict(self, slot: Slot, run: Run) -> Verdict:
        code = slot.exit_code
        if self.main_is_gone and code is None and slot.stop in (Stop.NONE, Stop.SHUTDOWN):
            return Failed(Outcome.CRASHED, "its worker's main process died")  # and took the pool along
        if left := slot.verdict_left:
            return left
        if slot.stop or (self.draining and code == -signal.SIGTERM):  # some platforms signal every process
            return run.stopped(slot.stop or Stop.SHUTDOWN)
        return Failed(Outcome.CRASHED, exit_causes.describe(code, self._memory_kills))

    def kill_pool(self) -> None:
        """The last step of a shutdown, for processes that are stuck outside a phase."""
        for watched in self._watched.values():
            if watched.process is not None:
                if watched.slot.state and not watched.slot.stop:
                    watched.slot.order(Stop.SHUTDOWN)
                process_tree.kill([watched.process])
