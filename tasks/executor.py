"""Runs phases in a pool process, where the watchdog can see them and stop them."""

import ctypes
import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache

from brakeline.ledger.rows import JobRow
from brakeline.ledger.settling import Failed, Verdict
from brakeline.ledger.words import Outcome
from brakeline.pipeline import running
from brakeline.pipeline.context import RUN_VARIABLE, Context
from brakeline.pipeline.definition import Phase, Pipeline
from brakeline.tasks.capture import Capture
from brakeline.tasks.slot import Run, Slot
from brakeline.tasks.station import Station, remove_tree

INTERRUPT = signal.SIGUSR2
_putenv = ctypes.CDLL(None).putenv


class Interrupted(BaseException):
    """Raised inside a phase that must stop. `except Exception` lets it through, and `finally` still runs."""


class Executor:
    def __init__(self, station: Station) -> None:
        self._slot = Slot(station.folder, os.getpid())
        self._capture = Capture(self._slot.log_fd)
        self._home = os.open(".", os.O_RDONLY)
        self._in_phase = False
        self._variable = ctypes.create_string_buffer(128)
        self.log_tail = self._slot.log_tail
        signal.signal(INTERRUPT, self._interrupt)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)  # so the receipt names the signal, not an exit code

    def _interrupt(self, *_: object) -> None:
        if self._in_phase and self._slot.stop:
            self._in_phase = False
            raise Interrupted

    @contextmanager
    def supervised(self, run: Run) -> Iterator[None]:
        self._slot.begin(run)
        try:
            yield
        finally:
            self._slot.clear()

    def run(self, run: Run, pipeline: Pipeline, phase: Phase, job: JobRow) -> Verdict:
        self._export(run.token)
        with self._capture.active():
            verdict = self._call(pipeline, phase, job)
        stop = self._slot.finish()
        with suppress(OSError):
            os.fchdir(self._home)  # a phase's chdir must not move the next one
        remove_tree(self._slot.workdir)
        if stop:  # whatever it returned: a phase that swallows the interruption has not succeeded
            return run.stopped(stop, verdict.traceback if isinstance(verdict, Failed) else None)
        return verdict

    def _export(self, token: str) -> None:
        """In one reused buffer. Through `os.environ`, the C library would keep every run's token for ever."""
        self._variable.value = f"{RUN_VARIABLE}={token}".encode()
        _putenv(self._variable)
        os.environ._data[RUN_VARIABLE.encode()] = token.encode()  # type: ignore[attr-defined]

    def _call(self, pipeline: Pipeline, phase: Phase, job: JobRow) -> Verdict:
        try:
            try:
                self._in_phase = True
                return running.run_phase(pipeline, phase, job, Context(job, self._slot))
            except BaseException as error:
                return running.classify(error, phase)
            finally:
                self._in_phase = False
                if os.getpid() != self._slot.pid:  # a fork of the phase must not go on as a worker
                    os._exit(0)
        except Interrupted:  # it arrived just as the phase ended
            return Failed(Outcome.ERROR, "interrupted")


current = cache(Executor)


def is_pool_process() -> bool:
    return current.cache_info().currsize > 0
