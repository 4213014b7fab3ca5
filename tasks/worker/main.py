"""The Celery worker, however it is started: `brakeline worker`, `celery worker` or a temporary one."""

import gc
import importlib
import logging
import multiprocessing
import os
import signal
import socket
import sys
import time
import warnings
from contextlib import suppress
from dataclasses import replace
from typing import Any

import billiard
import kombu
from celery import signals
from celery.apps import worker
from celery.concurrency import get_implementation, prefork
from celery.exceptions import SecurityWarning, WorkerLostError
from celery.utils.nodenames import default_nodename
from celery.utils.text import str_to_list
from celery.worker import state

from brakeline import logs, settings, submission
from brakeline.core import registry
from brakeline.errors import BrakelineError, InvalidInput, LedgerUnavailable
from brakeline.integrations import runs
from brakeline.ledger import database, schedules, worker_registry
from brakeline.tasks import base, compat
from brakeline.tasks.brokers import redis_access
from brakeline.tasks.supervision import sidecar
from brakeline.tasks.worker import executor
from brakeline.tasks.worker.pool import Pool
from brakeline.tasks.worker.worker_state import WorkerState, describe

log = logging.getLogger(__name__)


def _node_name(given: str | None) -> str:
    # Celery's default is one name a machine, under which Flower would merge two workers.
    if given is None or given == default_nodename(None):
        return f"brakeline-{os.getpid()}@{socket.gethostname()}"
    return given


def _is_not_about_a_lost_process(record: logging.LogRecord) -> bool:
    """The watchdog reports that once, with the job's id and the cause."""
    return WorkerLostError.__name__ not in record.getMessage() and "exited with" not in str(record.msg)


class Worker(worker.Worker):
    def __init__(
        self,
        hostname: str | None = None,
        queues: Any = None,
        pool_cls: Any = None,
        temporary_id: str | None = None,
        **options: Any,
    ) -> None:
        chosen = settings.pin()
        self.app.log.setup(options.get("loglevel"), options.get("logfile"))
        if not issubclass(get_implementation(pool_cls or Pool), prefork.TaskPool):
            raise InvalidInput("Brakeline needs the prefork pool: no other lets it kill one overdue phase")
        with logs.set_aside():
            self.app.loader.init_worker()  # sets Django up, if in use, before a pipeline imports a model
            registry.everything()
        concurrency = str(options.get("concurrency") or "")
        options["concurrency"] = int(concurrency) if concurrency.isdigit() else chosen.worker_concurrency
        slots = (options.get("autoscale") or [options["concurrency"]])[0]
        self.worker_state = WorkerState(
            describe(_node_name(hostname), slots, str_to_list(queues) or (), temporary_id)
        )
        self._shutdown_seconds = 0 if temporary_id else chosen.shutdown_seconds
        self._hosts_default_app = compat.default_app()
        self._configure()
        options |= {"quiet": True, "without_mingle": True, "without_gossip": True, "pool_cls": Pool}
        super().__init__(
            hostname=self.worker_state.worker.name,
            queues=list(self.worker_state.worker.broker_queues),
            **options,
        )
        compat.set_default_app(self._hosts_default_app)

    def on_init_blueprint(self) -> None:
        """Before the pool is made. Celery applies these two between messages, so each phase must have one."""
        self.worker_state.recycles = bool(self.max_tasks_per_child or self.max_memory_per_child)
        super().on_init_blueprint()

    def on_before_init(self, **options: Any) -> None:
        with warnings.catch_warnings():
            if (
                self.worker_state.worker.temporary
            ):  # it runs as its caller does, which is no choice of a deployment
                warnings.simplefilter("ignore", SecurityWarning)
            super().on_before_init(**options)

    def _configure(self) -> None:
        billiard.set_start_method("fork", force=True)  # the pool inherits pipelines that no import would find
        if "cffi" in sys.modules:  # billiard then loads its C parser in each pool process, at 45 ms a time
            importlib.import_module("cffi.cparser")
        Pool.Pool.worker_state = self.worker_state
        for name in ("multiprocessing", "celery.worker.request"):
            logging.getLogger(name).addFilter(_is_not_about_a_lost_process)
        base.register(self.app, self.worker_state)
        signals.worker_process_init.connect(self._in_new_pool_process, weak=False)
        signals.worker_process_shutdown.connect(runs.flush)
        for broker_queue in self.worker_state.worker.broker_queues:
            self.app.amqp.queues.add(kombu.Queue(broker_queue, no_declare=True))
        self.app.conf.broker_transport = self.app.own_transport
        if self.worker_state.worker.temporary:
            self.app.conf.worker_enable_remote_control = False

    def _in_new_pool_process(self, **_: Any) -> None:
        compat.set_default_app(self._hosts_default_app)
        signal.set_wakeup_fd(-1)
        # A daemon may start no `multiprocessing` pool. The watchdog ends what a stopped phase has started.
        multiprocessing.current_process().daemon = False
        compat.set_multiprocessing_folder(None)
        with suppress(OSError):  # a full disk; it tries again for each message
            executor.current(self.worker_state)
        with suppress(LedgerUnavailable):
            database.connect()

    def start(self) -> None:
        me = self.worker_state.worker
        redis_access.check(me.broker_queues)
        self.worker_state.open_folder()
        # Or billiard makes a temporary folder, which a worker that is killed or temporary never removes.
        compat.set_multiprocessing_folder(str(self.worker_state.folder))
        policies = [submission.policy_of(name) for name in me.serves]  # refuses an unknown `on_end` now
        if not me.temporary:
            worker_registry.record_pipelines(policies)
            schedules.announce(self.worker_state.pipelines.values())
        self._wait_for_disk()
        worker_registry.heartbeat(me, settings.settings().lease_seconds)
        schedules.synchronize()
        database.disconnect()  # the main process needs the ledger no more
        gc.freeze()  # Celery collects before each fork, which then need not visit all that was imported
        self._sidecar = sidecar.Sidecar(self.worker_state, self._shutdown_seconds)
        try:
            super().start()
        finally:
            self._sidecar.finish()
            log.info("worker %s stopped", me.name)

    def _wait_for_disk(self) -> None:
        """The pool needs room to start. Meanwhile `status` says why this worker takes nothing."""
        me, disk = self.worker_state.worker, self.worker_state.disk
        if disk.problem and me.temporary:
            raise BrakelineError(f"this worker cannot run phases: {disk.problem}")
        if disk.problem:
            log.error("this worker cannot run phases: %s", disk.problem)
        while disk.problem:
            worker_registry.heartbeat(replace(me, problem=disk.problem), settings.settings().lease_seconds)
            time.sleep(1)
            disk.run()

    def on_consumer_ready(self, consumer: Any) -> None:
        super().on_consumer_ready(consumer)
        me = self.worker_state.worker
        log.info("worker %s is ready, with %d slots for: %s", me.name, me.concurrency, ", ".join(me.serves))

    def install_platform_tweaks(self, worker: Any) -> None:
        if not self.worker_state.worker.temporary:
            super().install_platform_tweaks(worker)
        signal.signal(signal.SIGTERM, self._on_stop_signal)
        signal.signal(signal.SIGINT, self._on_stop_signal)

    def _on_stop_signal(self, number: int, _frame: object) -> None:
        """Take no more work and let running phases finish. A second Ctrl-C cuts them short."""
        if os.getpid() != self.worker_state.main_pid:  # a pool process that has not yet set its own handlers
            os._exit(0)
        self.worker_state.note_stop()
        again = number == signal.SIGINT and state.should_stop is not None
        self._sidecar.order(sidecar.HURRY if again else sidecar.DRAIN)
        state.should_stop = 0

    def on_close(self) -> None:
        """Called however the worker is stopping, `celery control shutdown` included."""
        self._sidecar.order(sidecar.DRAIN)
        if running := len(state.active_requests):
            log.info("stopping: %d running phase(s) have %d s to finish", running, self._shutdown_seconds)
        super().on_close()
