"""The process beside each worker that holds its watchdog, lease keeper, dispatcher and housekeeper.

It is outside both the phases' processes and Celery's event loop, so neither a phase that holds the GIL
nor a broker that hangs can stop it. Its loops run for the worker's life, on purpose.
"""

import logging
import os
import signal
import threading
import time
from contextlib import suppress

import psutil

from brakeline.errors import LedgerUnavailable
from brakeline.integrations import runs
from brakeline.ledger import database, worker_registry
from brakeline.settings import settings
from brakeline.tasks.brokers import publisher, redis_access
from brakeline.tasks.loops import repeat
from brakeline.tasks.supervision import lease_keeper
from brakeline.tasks.supervision.dispatcher import Dispatcher
from brakeline.tasks.supervision.housekeeping import Housekeeper
from brakeline.tasks.supervision.lease_relay import LeaseRelay
from brakeline.tasks.supervision.watchdog import Watchdog
from brakeline.tasks.worker import process_tree
from brakeline.tasks.worker.worker_state import WorkerState, remove_tree

log = logging.getLogger(__name__)

DRAIN, HURRY, FINISH = signal.SIGUSR1, signal.SIGUSR2, signal.SIGALRM
_LOOK, _IDLE_LOOK = 0.05, 0.3
_BROKERLESS_LEASES = 6
_LAST_CALL = 3.0  # past the shutdown budget, until whatever is left of the pool is killed


class _Duties:
    def __init__(self, worker_state: WorkerState, main: psutil.Process, budget: float) -> None:
        self._state, self._main, self._budget = worker_state, main, budget
        self._watchdog = Watchdog(worker_state)
        self._keeper = lease_keeper.LeaseKeeper(worker_state, self._watchdog, self._can_take_work)
        self._dispatcher = Dispatcher(worker_state, self._keeper.connectivity)
        self._relay = LeaseRelay(self._watchdog, self._keeper.connectivity)
        self._missing_rights: str | None = None
        self._deadline = float("inf")
        self._draining, self._done = threading.Event(), threading.Event()

    def _is_cut_off(self) -> bool:
        return self._dispatcher.seconds_without_broker > _BROKERLESS_LEASES * settings().lease_seconds

    def _can_take_work(self) -> bool:
        """If not, it counts as absent, so that the jobs which wait for it say so and in the end expire."""
        if self._is_cut_off():
            return False
        return process_tree.is_alive(self._main) and self._main.status() != psutil.STATUS_STOPPED

    def _check_rights(self) -> None:
        with suppress(publisher.BrokerDown), publisher.redis_client() as client:
            self._missing_rights = redis_access.missing_rights(client, self._state.worker.broker_queues)

    def _note_problem(self) -> None:
        problem = self._state.disk.problem or self._missing_rights
        if problem and problem != self._keeper.problem:
            log.error("this worker cannot run phases: %s", problem)
        elif self._keeper.problem and not problem:
            log.info("this worker can run phases again")
        self._keeper.problem = problem

    def _lost_tokens(self) -> frozenset[str]:
        lost = self._keeper.lost | self._relay.lost
        # Nobody can tell it, so it must take its place under a limit to have gone to another run.
        return lost | self._keeper.running_out() if self._relay.reaches_neither else lost

    def _drain(self, seconds: float) -> None:
        self._state.note_stop()
        self._deadline = min(self._deadline, time.monotonic() + seconds)
        self._keeper.draining = self._watchdog.draining = True
        self._draining.set()

    def run(self) -> None:
        with suppress(LedgerUnavailable):
            database.connect()  # and check the schema, before the threads each would
        threads = [repeat("lease keeper", self._keeper.round, lease_keeper.TICK, self._done)]
        repeat("dispatcher", self._dispatcher.round, 0, self._draining)
        repeat("disk check", self._state.disk.run, 1, self._draining)
        if not settings().embedded:
            repeat(
                "check of Redis's rights", self._check_rights, settings().lease_seconds / 4, self._draining
            )
            repeat("lease relay", self._relay.ask, self._relay.pause, self._done)
            repeat("lease relay", self._relay.answer, self._relay.pause, self._draining)
        if not self._state.worker.temporary:
            housekeeper = Housekeeper(self._state, self._draining.is_set)
            threads.append(repeat("housekeeper", housekeeper.serve, 0, self._draining))
        self._watch()
        self._watchdog.kill_left_running()
        self._done.set()
        for thread in threads:
            thread.join(_LAST_CALL)
        self._leave()

    def _watch(self) -> None:
        main_is_done = False
        while not main_is_done or (
            self._watchdog.busy and time.monotonic() < self._deadline + 2 * _LAST_CALL
        ):
            self._watchdog.rest(_LOOK / 5 if self._draining.is_set() else _LOOK)
            if not (self._watchdog.busy or self._state.is_stopping or self._state.worker.temporary):
                self._state.output.wait_for_a_run(_IDLE_LOOK)
            for number in signal.sigpending() & {DRAIN, HURRY, FINISH}:
                signal.sigwait({number})
                self._drain(self._budget if number == DRAIN else 0)
                main_is_done |= number == FINISH
            if os.getppid() != self._main.pid:
                main_is_done = self._watchdog.main_is_gone = True
                self._drain(0)
            self._note_problem()
            is_useless = self._is_cut_off() or self._keeper.problem
            if self._state.worker.temporary and is_useless and not self._draining.is_set():
                process_tree.send([self._main], signal.SIGTERM)  # or its caller would wait for ever
            self._watchdog.lost_tokens = self._lost_tokens()
            self._watchdog.out_of_time = time.monotonic() >= self._deadline
            self._watchdog.look()
            if time.monotonic() >= self._deadline + _LAST_CALL:
                self._watchdog.kill_pool()

    def _leave(self) -> None:
        worker = self._state.worker
        with suppress(LedgerUnavailable):  # its leases and its row then expire instead
            self._keeper.settle_for_others()
            worker_registry.retire(worker.id)
        if worker.temporary:
            publisher.drop_queue(worker.broker_queues[0])
        database.disconnect()
        remove_tree(self._state.folder)
        runs.flush()


class Sidecar:
    """The main process's handle on it."""

    def __init__(self, worker_state: WorkerState, budget: float) -> None:
        main = psutil.Process()
        # It outlives the signals that stop the worker, and takes its own orders between two looks.
        held = {DRAIN, HURRY, FINISH, signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT}
        before = signal.pthread_sigmask(signal.SIG_BLOCK, held)
        self._pid = os.fork()
        if self._pid == 0:
            try:
                _Duties(worker_state, main, budget).run()
                os._exit(0)
            except BaseException:
                log.exception("the watchdog failed")
            finally:
                os._exit(1)
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
        self._finishing = False
        self._waiter = threading.Thread(target=self._await_exit, args=(main,), daemon=True)
        self._waiter.start()

    def _await_exit(self, main: psutil.Process) -> None:
        os.waitpid(self._pid, 0)
        if not self._finishing:
            log.critical("the watchdog died, so nothing would enforce a time limit; stopping this worker")
            process_tree.kill(main.children())
            os._exit(1)

    def order(self, number: signal.Signals) -> None:
        if self._waiter.is_alive():
            with suppress(ProcessLookupError):
                os.kill(self._pid, number)

    def finish(self) -> None:
        self._finishing = True
        self.order(FINISH)
        self._waiter.join(5 * _LAST_CALL)
        self.order(signal.SIGKILL)
