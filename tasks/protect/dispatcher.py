"""Publishes the messages that the ledger holds: parked, held by a pause or a limit, or to be repeated."""

import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from celery import states

from brakeline import ledger
from brakeline.core import policy, sendings
from brakeline.core.messages import Message
from brakeline.core.policy import TASK_PHASE
from brakeline.core.states import Outcome, Status
from brakeline.ledger import Ending, outbox
from brakeline.ledger.rows import JobRow
from brakeline.ledger.worker_registry import Worker
from brakeline.tasks.protect import messages
from brakeline.tasks.protect.rules import Rules
from brakeline.tasks.protect.telling import stored_result

_TICK = 0.25


def _has_succeeded_unrecorded(app: Any, job: JobRow) -> bool:
    """Its worker ended between the result and the settle, as one does that is stopped in an outage."""
    if job.outcome == Outcome.CRASHED:
        with suppress(Exception):  # it may repeat, so a backend that is down need not hold it up
            found = stored_result(app, messages.headers_of(job.message)["id"])
            done_at = messages.timestamp(app, found.get("date_done"))
            return found.get("status") == states.SUCCESS and done_at >= sendings.sent_at(job.sending)
    return False


def _publish(app: Any, producer: Any, taken: Sequence[Message]) -> None:
    """They are already marked as published, so that no other process sends them too."""
    found = {job.id: job for job in ledger.with_messages([each.job_id for each in taken])}
    waiting = [found[each.job_id] for each in taken if each.job_id in found]
    for position, job in enumerate(waiting):
        try:
            if _has_succeeded_unrecorded(app, job):
                ledger.withdraw(job.id, job.sending, Ending(Status.SUCCEEDED))
                continue
            messages.publish(
                app, producer, job.message, policy.load(job.policy).queue, messages.own_stamp(job)
            )
        except Exception as error:
            # One that the broker may have is left to the survey of missing messages.
            for unsent in waiting[position + (not messages.never_left(error)) :]:
                ledger.mark_unpublished(unsent.id, unsent.sending)
            raise


def send_due_of(app: Any, producer: Any, names: Mapping[str, int]) -> None:
    """`names` says how many of each task to expect."""
    anyone = Worker("", "", "", False, 0, {name: [TASK_PHASE] for name in names}, [])
    due = outbox.Outbox(anyone, dict.fromkeys(names, outbox.Route("")))
    for name, count in names.items():
        for _ in range(0, count, outbox.BATCH):
            _publish(app, producer, due.take_from(name))


def hand_back(app: Any) -> int:
    """Publish all that the ledger holds for the app's tasks, each with its countdown. Returns how many."""
    count = 0
    with app.producer_or_acquire() as producer:
        while found := ledger.take_unsent(outbox.BATCH, list(app.tasks)):
            for job in found:
                queue = policy.load(job.policy).queue
                messages.publish(app, producer, job.message, queue, messages.own_stamp(job))
                ledger.mark_published(job.id, queue)
                count += 1
    return count


class Dispatcher:
    def __init__(self, rules: Rules, worker: Worker) -> None:
        self._app = rules.app
        self._outbox = outbox.Outbox(
            worker,
            {
                name: outbox.Route("", rules.policy(name, "").limits, bool(rules.brake(name, "outage")))
                for name in rules.tasks
            },
        )
        self._connection = self._app.connection_for_write()
        self._producer: Any = None
        self.wake = threading.Event()

    def round(self) -> None:
        self.wake.clear()
        try:
            if self._producer is None:  # so that nothing is taken while the broker is down
                self._connection.ensure_connection(max_retries=0)
                self._producer = self._app.amqp.Producer(self._connection, auto_declare=False)
            if taken := self._outbox.take():
                _publish(self._app, self._producer, taken)
        except Exception:
            self.close()
            raise
        self.wake.wait(0 if len(taken) >= outbox.BATCH else _TICK)

    def close(self) -> None:
        self._connection.collect()
        self._connection, self._producer = self._app.connection_for_write(), None
