"""A small mapped file through which one pool process and the watchdog see the same run.

It needs nothing of the phase's interpreter, so it works while a phase holds the GIL and after it has
died. Its lock makes "is this still that run?" and "stop it" one step.
"""

import fcntl
import json
import mmap
import os
import struct
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path

from brakeline.ledger import storable
from brakeline.ledger.settling import Failed, Lease
from brakeline.ledger.words import Outcome

_SIZE = 16_384
_STATE, _STOP, _PROGRESS, _LENGTH, _RUN = 0, 1, 8, 24, 28  # offsets
_LOG_BYTES = 2 * storable.TAIL_CHARS
_TRIM_OVER = 2**20
_LOG_FLAGS = os.O_RDWR | os.O_CREAT | os.O_APPEND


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
    started: float  # on the monotonic clock, which stands still while a laptop sleeps

    @property
    def lease(self) -> Lease:
        return Lease(self.job_id, self.root_id, self.token)

    @property
    def age(self) -> float:
        return time.monotonic() - self.started

    def stopped(self, stop: Stop, traceback: str | None = None) -> Failed:
        if stop == Stop.TIMEOUT:
            return Failed(
                Outcome.TIMEOUT, f"the phase passed its time limit of {self.timeout:g} s", traceback
            )
        if stop == Stop.SHUTDOWN:
            return Failed(Outcome.CRASHED, "cut short: its worker was shutting down", traceback, at_once=True)
        return Failed(Outcome.CANCELLED, "the job was cancelled, or this worker's lease on it was lost")


class Slot:
    def __init__(self, folder: Path, pid: int) -> None:
        self.pid, self._folder = pid, folder
        self._fd = os.open(folder / f"{pid}.slot", os.O_RDWR | os.O_CREAT, 0o600)
        os.ftruncate(self._fd, _SIZE)
        self._map = mmap.mmap(self._fd, _SIZE)
        self._log_path = folder / f"{pid}.log"
        self.log_fd = os.open(self._log_path, _LOG_FLAGS, 0o600)
        self.workdir = folder / f"{pid}.work"

    def open_log(self) -> None:
        """Point `log_fd` at the current run's log."""
        current = os.open(self._log_path, _LOG_FLAGS, 0o600)
        os.dup2(current, self.log_fd, inheritable=False)
        os.close(current)

    def remove(self) -> None:
        self._map.close()
        os.close(self._fd)
        os.close(self.log_fd)
        for kind in ("slot", "log", "exit"):
            (self._folder / f"{self.pid}.{kind}").unlink(missing_ok=True)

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

    # The pool process's side.

    def begin(self, run: Run) -> None:
        encoded = json.dumps(vars(run)).encode()
        with self.locked():
            # A new file, since a subprocess that the last run left behind still writes to the old one.
            self._log_path.unlink(missing_ok=True)
            self.open_log()
            self._map[: _RUN + len(encoded)] = struct.pack("<24xI", len(encoded)) + encoded
            self._map[_STATE] = State.RUNNING

    def report(self, done: float, total: float) -> None:
        struct.pack_into("<dd", self._map, _PROGRESS, done, total)

    def why_stopped(self) -> str | None:
        run = self.run if self.stop else None
        return run.stopped(self.stop).error if run else None

    def finish(self) -> Stop:
        """The phase is over, so its time limit no longer applies."""
        with self.locked():
            self._map[_STATE] = State.SETTLING
            return self.stop

    def clear(self) -> None:
        with self.locked():
            self._map[_STATE] = State.IDLE

    # The watchdog's side.

    @property
    def run(self) -> Run | None:
        if self.state == State.IDLE:
            return None
        (length,) = struct.unpack_from("<I", self._map, _LENGTH)
        return Run(**json.loads(self._map[_RUN : _RUN + length]))

    @property
    def progress(self) -> tuple[float, float] | None:
        done, total = struct.unpack_from("<dd", self._map, _PROGRESS)
        return (done, total) if done or total else None

    def order(self, stop: Stop) -> None:
        self._map[_STOP] = stop

    def _log_bytes(self) -> bytes:
        size = os.fstat(self.log_fd).st_size
        return os.pread(self.log_fd, _LOG_BYTES, max(0, size - _LOG_BYTES)) if size else b""

    def log_tail(self) -> str:
        return self._log_bytes().decode(errors="replace")

    def trim_log(self) -> None:
        """Keep only the end, so that a phase that prints gigabytes fills no disk."""
        if os.fstat(self.log_fd).st_size > _TRIM_OVER:
            kept = self._log_bytes()
            os.ftruncate(self.log_fd, 0)
            os.write(self.log_fd, kept)

    def exit_code(self) -> int | None:
        try:
            return int((self._folder / f"{self.pid}.exit").read_text())
        except (FileNotFoundError, ValueError):
            return None


def all_idle(folder: Path) -> bool:
    try:
        return not any(any(path.read_bytes()[_STATE : _STATE + 1]) for path in folder.glob("*.slot"))
    except FileNotFoundError:  # the watchdog is clearing up after a process that died
        return False


def note_exit(folder: Path, pid: int, code: int) -> None:
    """Only a process's parent learns how it died, and the watchdog is not that parent."""
    if (folder / f"{pid}.slot").exists():
        (folder / f"{pid}.exit").write_text(str(code))
