"""Celery's prefork pool, made to say how a process died and to stop without idling."""

import os
import signal
import time
from typing import Any

from celery.concurrency import asynpool, prefork
from celery.worker import state

from brakeline.integrations import runs
from brakeline.tasks import compat
from brakeline.tasks.worker import continuation, slot
from brakeline.tasks.worker.worker_state import WorkerState

_LAST_WORDS = 0.5


class _Processes(compat.HandsOverDirectly, compat.KeepsRunningTasks, asynpool.AsynPool):
    worker_state: WorkerState

    def process_flush_queues(self, process: Any) -> None:
        if process.exitcode is not None:
            slot.note_exit(self.worker_state.folder, process.pid, process.exitcode)
        super().process_flush_queues(process)


class Pool(compat.ExposesProcesses, prefork.TaskPool):
    Pool = _Processes

    def apply_async(self, target: Any, args: Any = (), kwargs: Any = None, **options: Any) -> Any:
        following = self.Pool.worker_state.continuation

        def heard_first(callback: Any) -> Any:
            def call(*given: Any, **named: Any) -> None:
                following.hear()  # which phase the result is of
                callback(*given, **named)

            return call

        options |= {name: heard_first(options[name]) for name in ("callback", "error_callback")}
        return super().apply_async(
            continuation.trace_all, (following.channel.queues_for_slots(), target, *args), kwargs, **options
        )

    def fill(self) -> None:
        """Start the processes that are missing after a death or a `pool_grow`.

        Celery looks as a process's pipe closes, often too early to find it dead, and otherwise every 5 s.
        """
        if self.billiard_pool is None:
            return
        living = [process for process in self.processes if process.exitcode is None]
        if len(living) < max(len(self.processes), self.num_processes):
            self.maintain_pool()

    def _falls_idle(self) -> bool:
        """A temporary worker's caller sees its job end, and stops the worker, before Celery hears of that."""
        worker_state = self.Pool.worker_state
        deadline = time.monotonic() + _LAST_WORDS
        while worker_state.worker.temporary and time.monotonic() < deadline:
            if slot.all_idle(worker_state.folder):
                return True
            time.sleep(0.005)
        return False

    def on_stop(self) -> None:
        may_have_unsent = runs.may_be_observed() and not self.Pool.worker_state.worker.temporary
        if (
            self.billiard_pool is None
            or may_have_unsent
            or (state.reserved_requests and not self._falls_idle())
        ):
            super().on_stop()
            return
        # Nothing is running, and the graceful path would spend a second or two asleep.
        self.billiard_pool.close()
        for process in self.processes:
            if process.exitcode is None:  # on SIGTERM, billiard sleeps for a second before it exits
                os.kill(process.pid, signal.SIGKILL)
        for process in self.processes:
            process.join(5)
        self.billiard_pool = None
