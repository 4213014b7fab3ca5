"""Publishes the messages that the ledger holds: parked, held by a pause or a limit, or to be repeated."""

import threading
from collections.abc import Collection, Sequence
from typing import Any

from brakeline import ledger
from brakeline.core import policy
from brakeline.core.messages import Message
from brakeline.core.policy import TASK_PHASE
from brakeline.ledger import outbox
from brakeline.ledger.worker_registry import Worker
from brakeline.tasks.protect import messages
from brakeline.tasks.protect.rules import Rules

_TICK = 0.25


def _publish(app: Any, producer: Any, taken: Sequence[Message]) -> None:
    """They are already marked as published, so that no other process sends them too."""
    found = {job.id: job for job in ledger.with_messages([each.job_id for each in taken])}
    waiting = [found[each.job_id] for each in taken if each.job_id in found]
    for position, job in enumerate(waiting):
        try:
            messages.publish(
                app, producer, job.message, policy.load(job.policy).queue, messages.own_stamp(job)
            )
        except Exception as error:
            # One that the broker may have is left to the survey of missing messages.
            for unsent in waiting[position + (not messages.never_left(error)) :]:
                ledger.mark_unpublished(unsent.id, unsent.sending)
            raise


def send_due_of(app: Any, producer: Any, names: Collection[str]) -> None:
    anyone = Worker("", "", "", False, 0, {name: [TASK_PHASE] for name in names}, [])
    due = outbox.Outbox(anyone, dict.fromkeys(names, outbox.Route("", None)))
    for name in names:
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
            worker, {name: outbox.Route("", rules.limit(name)) for name in rules.tasks}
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
