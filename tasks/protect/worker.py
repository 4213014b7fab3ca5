"""What protection adds to an app's own worker: a gate before its pool, and threads in its main process."""

import hashlib
import logging
import secrets
import threading
import time
from contextlib import suppress
from typing import Any

from celery.exceptions import WorkerShutdown

from brakeline import ledger
from brakeline.core.policy import TASK_PHASE
from brakeline.errors import BrakelineError, InvalidInput
from brakeline.ledger import facts, worker_registry
from brakeline.ledger.database import transaction
from brakeline.maintenance import leader
from brakeline.settings import settings
from brakeline.tasks.loops import repeat
from brakeline.tasks.protect import keeper, missing, telling, upkeep
from brakeline.tasks.protect.dispatcher import Dispatcher
from brakeline.tasks.protect.gate import Gate
from brakeline.tasks.protect.rules import Rules

log = logging.getLogger(__name__)


def _describe(rules: Rules, consumer: Any) -> worker_registry.Worker:
    serves = {name: [TASK_PHASE] for name in rules.tasks} | {
        name: list(each.phases) for name, each in upkeep.served().items()
    }
    mode = "watching" if not rules.enforce else "everywhere" if rules.everywhere else "enforcing"
    slots = (
        consumer.controller.max_concurrency
        if getattr(consumer.controller, "autoscale", None)
        else consumer.pool.limit
    )
    return worker_registry.Worker(
        secrets.token_hex(8),
        consumer.hostname,
        settings().machine,
        False,
        slots,
        serves,
        [],
        abilities={"protect": [mode]},
    )


class ProtectedWorker:
    def __init__(self, rules: Rules, consumer: Any) -> None:
        self._rules, self._consumer, self._done = rules, consumer, threading.Event()
        try:
            rules.load_tasks()
            policies = [rules.policy(name, rules.app.conf.task_default_queue) for name in rules.tasks]
            self._keeper = keeper.Keeper(_describe(rules, consumer), policies)
            self._keeper.reads(self._queues())
            self._first_round()
        except InvalidInput as error:
            log.critical("this worker cannot be protected: %s", error)
            raise WorkerShutdown(2) from None
        worker = self._keeper.worker
        self._dispatcher = Dispatcher(rules, worker)
        self._gate = Gate(rules, consumer, self._keeper, self._dispatcher.wake.set)
        self._candidate = leader.Candidate(worker, lambda _queue: {})
        self._had_broker = True
        self._surveys: dict[str, missing.Survey] = {}
        # Workers that have other tasks, as another app's do, each elect their own.
        self._app_key = hashlib.sha256(repr(sorted(rules.tasks)).encode()).hexdigest()[:12]
        self._threads = [
            repeat("lease keeper", self._keep, min(keeper.TICK, self._keeper.lease_seconds / 8), self._done),
            repeat("settling of successes", self._keeper.settle_successes, 0, self._done),
            repeat("dispatcher", self._dispatcher.round, 0, self._done),
        ]
        repeat("survey of the queues", self._survey, leader.EVERY, self._done)
        repeat("check of the broker", self._check_broker, leader.EVERY, self._done)
        repeat("reporting of endings to Celery", lambda: telling.tell_all(rules), keeper.TICK, self._done)
        repeat("upkeep", upkeep.Upkeep(self._keeper).round, 1, self._done)
        log.info("Brakeline %s %d tasks", "protects" if rules.enforce else "watches", len(rules.tasks))

    def _first_round(self) -> None:
        """An outage may pass, but tables that are missing will not appear by themselves."""
        try:
            self._keeper.round()
        except BrakelineError as error:
            if isinstance(error, InvalidInput) and self._rules.enforce:
                raise
            log.warning("starting without the ledger: %s", error)

    def connected(self) -> None:
        self._gate.connected()

    def _queues(self) -> list[str]:
        reading = self._consumer.task_consumer  # none while the broker is down
        return (
            sorted(queue.name for queue in reading.queues)
            if reading
            else list(self._keeper.worker.broker_queues)
        )

    def _keep(self) -> None:
        self._keeper.reads(self._queues())
        self._keeper.round()
        now, lease = time.monotonic(), self._keeper.lease_seconds
        held = [each.delivery for each in self._gate.waiting.copy()]
        due = [
            each for each in held if each.job_id and now > max(each.received_at + 1, each.held_at + lease / 4)
        ]
        ledger.hold([each.job_id for each in due], lease)
        for each in due:
            each.held_at = now
        # RabbitMQ may have sent it messages that it has not read, and which so seem to be nowhere.
        if (
            now > (self._gate.blocked_since or now) + 1
            and self._consumer.connection.transport.driver_type == "amqp"
        ):
            with transaction() as tx:
                for queue in self._keeper.worker.broker_queues:
                    facts.note(tx, missing.BLOCKED + queue)

    def _check_broker(self) -> None:
        """Only the app knows its broker, so the dashboard and `status` learn of an outage from here.

        It has a thread of its own, since kombu makes a survey wait for as long as the outage lasts.
        """
        has_broker = False
        try:
            with self._rules.app.connection_for_read() as connection:
                connection.ensure_connection(max_retries=0)
            has_broker = True
        finally:
            if has_broker != self._had_broker:
                worker_registry.note_broker(self._keeper.worker, has_broker)
                self._had_broker = has_broker

    def _survey(self) -> None:
        worker, steady = self._keeper.worker, self._keeper.connectivity.steady
        self._candidate.round(steady, has_broker=False)
        with self._rules.app.connection_for_read() as connection:
            connection.ensure_connection(max_retries=0)
            self._surveys = {
                queue: self._surveys.get(queue) or missing.Survey(self._rules, queue)
                for queue in worker.broker_queues
                if ledger.elect(f"{queue} of {self._app_key}", worker.id, int(steady), 3 * leader.EVERY)
            }
            for survey in self._surveys.values():
                survey.round(connection, self._keeper.lease_seconds, steady)

    def stop(self) -> None:
        self._done.set()
        self._dispatcher.wake.set()
        self._keeper.has_successes.set()
        for thread in self._threads:
            thread.join(3)
        self._keeper.down = False
        self._gate.close()
        self._keeper.has_successes.set()
        self._keeper.settle_successes()
        self._keeper.flush(seconds=5)
        if count := self._keeper.unrecorded:
            log.warning("stopping without the ledger, so %d run(s) will show as crashed", count)
        with suppress(BrakelineError):
            if not self._keeper.down:
                worker_registry.retire(self._keeper.worker.id)
