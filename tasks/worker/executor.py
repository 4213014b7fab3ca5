"""Runs phases in a pool process, where the watchdog can see them and stop them."""

import ctypes
import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cache

import psutil

from brakeline import execution
from brakeline.core.context import RUN_VARIABLE, Context
from brakeline.core.definition import Phase, Pipeline
from brakeline.core.states import Outcome
from brakeline.core.verdicts import Deferred, Failed, Retried, Verdict
from brakeline.integrations import runs
from brakeline.ledger import queries
from brakeline.ledger.rows import JobRow
from brakeline.tasks import compat
from brakeline.tasks.worker import output_pipes, process_tree
from brakeline.tasks.worker.capture import Capture
from brakeline.tasks.worker.slot import Run, Slot, Stop
from brakeline.tasks.worker.worker_state import WorkerState, remove_tree

INTERRUPT = signal.SIGUSR2
_putenv = ctypes.CDLL(None).putenv


class Interrupted(BaseException):
    """Raised inside a phase that must stop. `except Exception` lets it through, and `finally` still runs."""


class Executor:
    def __init__(self, worker_state: WorkerState) -> None:
        self._state = worker_state
        self._slot = Slot.create(worker_state.folder)
        self._capture = Capture()
        self._children: set[psutil.Process] = set()  # left by runs that returned
        self._home = os.open(".", os.O_RDONLY)
        self._in_phase = False
        self._variable = ctypes.create_string_buffer(128)
        self.log_tail = self._slot.log_tail
        signal.signal(INTERRUPT, self._interrupt)

    def _interrupt(self, *_: object) -> None:
        if self._in_phase and self._slot.stop:
            self._in_phase = False
            raise Interrupted

    @contextmanager
    def supervised(self) -> Iterator[None]:
        """The watchdog answers for a run until it is settled."""
        try:
            yield
        finally:
            self._slot.clear()

    def run(self, run: Run, pipeline: Pipeline, phase: Phase, job: JobRow) -> Verdict:
        """Does not return if something of a failed run could go on. The watchdog then records it."""
        threads = threading.enumerate()
        # Here, since billiard installs its own after this process's start-up. That one would look like
        # the phase's own `sys.exit`.
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        self._export(run.token)
        with self._slot.locked():
            reader, writer = self._state.output.open(run.token)
            run = replace(run, pipe=os.fstat(reader).st_ino)
            self._slot.begin(run)
        observation = runs.Observation(runs.Claimed.of(job), job.trace)
        with observation.active(), self._capture.active(writer):
            verdict = self._call(pipeline, phase, job, observation)
        children = process_tree.own_children() - self._children
        if isinstance(verdict, Failed | Deferred | Retried):
            process_tree.kill(children, run.token, [run.pipe])
            self._state.disk.run()  # before the next job, in case that was why
        elif children:
            self._children = {each for each in self._children | children if process_tree.is_alive(each)}
            process_tree.note(self._state.folder, children)
        with self._slot.locked():
            self._slot.add_to_log(output_pipes.read(reader))
            stop = self._slot.finish()
        os.close(reader)
        if stop:  # whatever it returned: a phase that swallows the interruption has not succeeded
            verdict = run.stopped(stop, verdict.traceback if isinstance(verdict, Failed | Retried) else None)
        # No thread can be killed, and whatever held a killed child would fail the next run that used it.
        is_spoilt = stop or children or set(threading.enumerate()) - set(threads)
        # After that count, since Sentry starts a thread to send with.
        observation.end(Failed(Outcome.CANCELLED, "") if stop == Stop.LEASE_GONE else verdict)
        if isinstance(verdict, Failed | Deferred | Retried) and is_spoilt:
            self._slot.leave(verdict)
            runs.flush()
            os._exit(1)
        if self._state.worker.temporary:  # it is killed as soon as its caller's job has ended
            runs.flush()
        with suppress(OSError):
            os.fchdir(self._home)  # a phase's chdir must not move the next one
        remove_tree(self._slot.workdir)
        return verdict

    def _export(self, token: str) -> None:
        """In one reused buffer. Through `os.environ`, the C library would keep every run's token for ever."""
        self._variable.value = f"{RUN_VARIABLE}={token}".encode()
        _putenv(self._variable)
        compat.raw_environment()[RUN_VARIABLE.encode()] = token.encode()

    def _call(self, pipeline: Pipeline, phase: Phase, job: JobRow, observation: runs.Observation) -> Verdict:
        try:
            try:
                self._in_phase = True
                return execution.run_phase(pipeline, phase, job, Context(job, self._slot, queries))
            except BaseException as error:
                observation.error = error
                return execution.classify(error, phase, job.phase_retries)
            finally:
                self._in_phase = False
                if os.getpid() != self._slot.pid:  # a fork of the phase must not go on as a worker
                    os._exit(0)
        except Interrupted:  # it arrived just as the phase ended
            return Failed(Outcome.ERROR, "interrupted")


current = cache(Executor)


def is_pool_process() -> bool:
    return current.cache_info().currsize > 0
