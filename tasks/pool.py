"""Celery's prefork pool, made to say how a process died and to stop without idling."""

from typing import Any

from celery.concurrency import asynpool, prefork
from celery.worker import state

from brakeline.tasks import slot
from brakeline.tasks.station import Station


class _Processes(asynpool.AsynPool):
    station: Station

    def process_flush_queues(self, process: Any) -> None:
        if process.exitcode is not None:
            slot.note_exit(self.station.folder, process.pid, process.exitcode)
        super().process_flush_queues(process)


class Pool(prefork.TaskPool):
    Pool = _Processes
    _pool: Any

    def replace_the_dead(self) -> None:
        """Celery looks as a process's pipe closes, often too early to find it dead, and then not for 5 s."""
        if self._pool is not None and any(process.exitcode is not None for process in self._pool._pool):
            self._pool.maintain_pool()

    def on_stop(self) -> None:
        if self._pool is None or state.reserved_requests:
            super().on_stop()
            return
        # Nothing is running, and the graceful path would spend a second or two asleep.
        self._pool.close()
        for process in self._pool._pool:
            process.terminate()
        for process in self._pool._pool:
            process.join(5)
        self._pool = None
