"""A worker that a caller brings for its own jobs, and that ends with the caller."""

import logging
import os
import signal
import sys
import threading
import time
from contextlib import suppress
from typing import NoReturn

from brakeline import logs, settings, submission
from brakeline.core import django_support, registry
from brakeline.errors import BrakelineError
from brakeline.ledger import worker_registry
from brakeline.tasks.celery_app import app
from brakeline.tasks.worker import worker_state

log = logging.getLogger(__name__)

_STOP_SECONDS = 20.0


class TemporaryWorker:
    """It is a fork of the caller, so it has the pipelines of the calling script without running it again."""

    def __init__(self, log_level: str | None = None) -> None:
        self._log_level = log_level
        self.id = worker_state.new_id()
        self._pid: int | None = None

    @property
    def started(self) -> bool:
        return self._pid is not None

    def start(self) -> None:
        # What would stop the worker's start-up is raised here, where the caller can see it.
        for name in registry.everything():
            submission.policy_of(name)
        if not settings.settings().embedded:
            from brakeline.tasks.brokers import redis_access

            redis_access.check()
        chosen = settings.settings()
        # Alive from now, so that no dispatcher takes its jobs for orphans while it starts.
        self.worker = worker_state.describe(
            f"temporary-{self.id[:6]}@{chosen.machine}", chosen.worker_concurrency, (), self.id
        )
        worker_registry.heartbeat(self.worker, chosen.lease_seconds)
        caller = os.getpid()
        for stream in (sys.stdout, sys.stderr):
            with suppress(Exception):
                stream.flush()
        self._pid = os.fork()
        if self._pid == 0:
            self._serve(caller)

    def _serve(self, caller: int) -> NoReturn:
        code = 1
        try:
            django_support.forget_inherited()  # before Celery's Django fix-up closes it all
            os.setsid()  # Ctrl-C is for the caller, who cancels the job
            signal.set_wakeup_fd(-1)
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
            os.dup2(2, 1)  # standard output is for the caller's results
            self._callers_streams = sys.stdout, sys.stderr
            sys.stdout = sys.stderr = os.fdopen(2, "w", buffering=1, closefd=False)
            logs.configure(settings.settings().log_level or self._log_level, quiet=True)
            threading.Thread(target=_stop_with, args=(caller,), daemon=True).start()
            worker = app().Worker(hostname=self.worker.name, temporary_id=self.id)
            worker.start()
            code = worker.exitcode or 0
        except BaseException:
            log.exception("the temporary worker failed")
        finally:
            os._exit(code)

    def _has_exited(self) -> bool:
        try:
            return self._pid is not None and os.waitpid(self._pid, os.WNOHANG)[0] != 0
        except ChildProcessError:
            return True

    def check(self) -> None:
        """Raise if it has died. It is not replaced: whatever killed it could kill the next one."""
        if self._has_exited():
            self._pid = None
            raise BrakelineError(
                "the temporary worker stopped; the job is in the ledger, and `brakeline worker` resumes it"
            )

    def stop(self) -> None:
        if self._pid is None or self._has_exited():
            return
        os.kill(self._pid, signal.SIGTERM)
        deadline = time.monotonic() + _STOP_SECONDS
        while not self._has_exited():
            if time.monotonic() > deadline:
                os.kill(self._pid, signal.SIGKILL)  # not its group, which it may not have made yet
            time.sleep(0.005)
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._pid, signal.SIGKILL)  # what its phases left running
        self._pid = None
        with suppress(BrakelineError):
            worker_registry.retire(self.id)  # for one that was stopped before it had a sidecar to do so


def _stop_with(caller: int) -> None:
    while os.getppid() == caller:
        time.sleep(0.2)
    os.kill(os.getpid(), signal.SIGTERM)
