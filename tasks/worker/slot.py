"""A small mapped file through which one pool process and the watchdog see the same run.

It needs nothing of the phase's interpreter, so it works while a phase holds the GIL and after it has
died. Its lock makes "is this still that run?" and "stop it" one step.
"""

import fcntl
import json
import mmap
import os
import pickle
import struct
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from enum import IntEnum
from pathlib import Path
from typing import Any

from brakeline.core import serialization
from brakeline.core.failures import Outage
from brakeline.core.states import Outcome
from brakeline.core.verdicts import Deferred, Failed, Finished, Lease, Retried, Verdict

# Offsets. Each of the last three is a length and then that many bytes.
_STATE, _STOP, _EXIT, _PROGRESS, _RUN, _LOG, _VERDICT = 0, 1, 2, 8, 24, 16_384, 49_152
_SIZE = 131_072
_LOG_BYTES = 2 * serialization.TAIL_CHARS


class State(IntEnum):
    IDLE = 0
    RUNNING = 1
    SETTLING = 2


class Stop(IntEnum):
    """Why the watchdog is ending a run."""

    NONE = 0
    TIMEOUT = 1
    LEASE_GONE = 2
    SHUTDOWN = 3


@dataclass(frozen=True)
class Run:
    job_id: str
    root_id: str
    token: str
    timeout: float
    limited: bool
    started: float  # on the monotonic clock, which stands still while a laptop sleeps
    outage: dict[str, Any] | None = None  # its pipeline's, as JSON
    pipe: int = 0  # the inode of its output

    @property
    def lease(self) -> Lease:
        return Lease(self.job_id, self.root_id, self.token, Outage(**self.outage) if self.outage else None)

    @property
    def age(self) -> float:
        return time.monotonic() - self.started

    def stopped(self, stop: Stop, traceback: str | None = None) -> Failed:
        if stop == Stop.TIMEOUT:
            return Failed(
                Outcome.TIMEOUT, f"the phase passed its time limit of {self.timeout:g} s", traceback
            )
        if stop == Stop.SHUTDOWN:
            return Failed(
                Outcome.CRASHED, "cut short: its worker was shutting down", traceback, by_shutdown=True
            )
        return Failed(
            Outcome.CRASHED,
            "the job was cancelled, or its worker was cut off from the ledger and lost the lease",
        )


@dataclass(frozen=True)
class UnsettledRun:
    """A run for the lease keeper to settle: its own process has died, or found the job locked."""

    run: Run
    verdict: Verdict
    log_tail: str

    def leave_in(self, folder: Path) -> None:
        # The lease keeper publishes nothing, so the dispatcher must send the next phase.
        verdict = (
            replace(self.verdict, next_queue=None) if isinstance(self.verdict, Finished) else self.verdict
        )
        draft = folder / f"{self.run.token}.draft"
        draft.write_bytes(pickle.dumps(replace(self, verdict=verdict)))
        draft.rename(draft.with_suffix(".unsettled"))

    @staticmethod
    def collect(folder: Path) -> Iterator["UnsettledRun"]:
        for path in folder.glob("*.unsettled"):
            yield pickle.loads(path.read_bytes())
            path.unlink()


class Slot:
    def __init__(self, folder: Path, pid: int) -> None:
        self.pid, self._path = pid, folder / f"{pid}.slot"
        self._fd = os.open(self._path, os.O_RDWR)
        self._map = mmap.mmap(self._fd, _SIZE)
        self.workdir = folder / f"{pid}.work"

    @staticmethod
    def create(folder: Path) -> "Slot":
        """This process's. Every byte is written now: on a full disk, touching a hole would kill it."""
        draft = folder / f"{os.getpid()}.draft"
        try:
            draft.write_bytes(bytes(_SIZE))
            draft.rename(draft.with_suffix(".slot"))
        finally:
            draft.unlink(missing_ok=True)
        return Slot(folder, os.getpid())

    def remove(self) -> None:
        self._map.close()
        os.close(self._fd)
        with suppress(OSError):
            self._path.unlink()

    def _get(self, offset: int) -> bytes:
        (length,) = struct.unpack_from("<I", self._map, offset)
        return self._map[offset + 4 : offset + 4 + length]

    def _put(self, offset: int, data: bytes) -> None:
        self._map[offset + 4 : offset + 4 + len(data)] = data
        struct.pack_into("<I", self._map, offset, len(data))

    @contextmanager
    def locked(self, wait: bool = True) -> Iterator[None]:
        fcntl.flock(self._fd, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        try:
            yield
        finally:
            fcntl.flock(self._fd, fcntl.LOCK_UN)

    @property
    def state(self) -> State:
        return State(self._map[_STATE])

    @property
    def stop(self) -> Stop:
        return Stop(self._map[_STOP])

    def add_to_log(self, data: bytes | None) -> None:
        """Under the lock, as is the read that gave `data`. Only the end is kept."""
        if data:
            self._put(_LOG, (self._get(_LOG) + data)[-_LOG_BYTES:])

    def log_tail(self) -> str:
        return self._get(_LOG).decode(errors="replace")

    # The pool process's side.

    def begin(self, run: Run) -> None:
        """Under the lock."""
        self._map[:_RUN] = bytes(_RUN)
        self._put(_RUN, json.dumps(vars(run)).encode())
        self._put(_LOG, b"")
        self._map[_STATE] = State.RUNNING

    def report(self, done: float, total: float) -> None:
        struct.pack_into("<dd", self._map, _PROGRESS, done, total)

    def why_stopped(self) -> str | None:
        run = self.run if self.stop else None
        return run.stopped(self.stop).error if run else None

    def finish(self) -> Stop:
        """Under the lock. The phase is over, so its time limit no longer applies."""
        self._map[_STATE] = State.SETTLING
        return self.stop

    def leave(self, verdict: Failed | Deferred | Retried) -> None:
        """For the watchdog to record, once this process has gone."""
        if not isinstance(verdict, Deferred):
            verdict = replace(
                verdict,
                error=serialization.head(verdict.error or ""),
                traceback=serialization.tail(verdict.traceback),
            )
        else:
            verdict = replace(verdict, why=serialization.head(verdict.why))
        self._put(_VERDICT, pickle.dumps(verdict))

    def clear(self) -> None:
        with self.locked():
            self._map[_STATE] = State.IDLE

    # The watchdog's side.

    @property
    def run(self) -> Run | None:
        if self.state == State.IDLE:
            return None
        return Run(**json.loads(self._get(_RUN)))

    @property
    def progress(self) -> tuple[float, float] | None:
        done, total = struct.unpack_from("<dd", self._map, _PROGRESS)
        return (done, total) if done or total else None

    def order(self, stop: Stop) -> None:
        self._map[_STOP] = stop

    @property
    def verdict_left(self) -> Failed | Deferred | Retried | None:
        return pickle.loads(left) if (left := self._get(_VERDICT)) else None

    @property
    def exit_code(self) -> int | None:
        is_known, code = struct.unpack_from("<?h", self._map, _EXIT)
        return code if is_known else None


def all_idle(folder: Path) -> bool:
    try:
        return not any(any(path.read_bytes()[_STATE : _STATE + 1]) for path in folder.glob("*.slot"))
    except FileNotFoundError:  # the watchdog is clearing up after a process that died
        return False


def note_exit(folder: Path, pid: int, code: int) -> None:
    """Only a process's parent learns how it died, and the watchdog is not that parent."""
    with suppress(OSError), (folder / f"{pid}.slot").open("r+b") as file:
        os.pwrite(file.fileno(), struct.pack("<?h", True, code), _EXIT)
