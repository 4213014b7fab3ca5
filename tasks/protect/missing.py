"""Finds the messages that have left their queue and reached no protected worker.

It counts, as the engine's resender does, so a queue that is only slow is short of nothing.
"""

import json
import logging
import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from celery import states

from brakeline import ledger
from brakeline.core import brakes, policy, sendings
from brakeline.core.serialization import head
from brakeline.core.states import Reason, Status
from brakeline.ledger import Ending, facts, rows, worker_registry
from brakeline.ledger.database import reading, transaction
from brakeline.ledger.rows import JobRow
from brakeline.tasks.protect import messages
from brakeline.tasks.protect.rules import Rules
from brakeline.tasks.protect.telling import stored_result

log = logging.getLogger(__name__)

BLOCKED = "blocked consumer:"  # before a queue's name
_SURVEYS = 3  # in a row that must miss a message
_AT_MOST = 10_000  # a survey
_ASK_WORKERS_EVERY = 30
_STILL_AT_WORK = 60
_COUNTABLE = ("redis", "amqp", "memory", "filesystem")
_PLAIN = "a worker that is not protected ran it"
_UNCONFIRMED = Ending(
    Status.FAILED,
    Reason.UNCONFIRMED,
    "its message left the queue, and no protected worker or stored result says that it ran",
)


def _depth(connection: Any, queue: str) -> int:
    with connection.channel() as channel:
        try:
            return int(channel.queue_declare(queue, passive=True).message_count)
        except connection.channel_errors as error:
            if "NOT_FOUND" not in str(error):  # on Redis, an empty queue does not exist
                raise
            return 0


class Survey:
    """Of one queue, by the worker that is elected for it."""

    def __init__(self, rules: Rules, queue: str) -> None:
        self._rules, self._app, self._queue = rules, rules.app, queue
        self._missed: Counter[tuple[str, int]] = Counter()
        self._plain: list[str] = []
        self._ask_at = 0.0

    def round(self, connection: Any, lease: float, steady: bool) -> None:
        """`steady`: the ledger has been up for a whole lease, so every live worker has said what it holds."""
        if time.monotonic() >= self._ask_at:
            self._look_for_plain_workers(connection)
        with reading() as tx:
            is_blocked = facts.read(tx, BLOCKED + self._queue, within=lease) is not None
        if is_blocked or not steady or connection.transport.driver_type not in _COUNTABLE:
            self._missed.clear()
            return
        tasks, depth = list(self._rules.tasks), _depth(connection, self._queue)
        expected = ledger.count_expected(self._queue, tasks)
        short = expected - max(depth, _depth(connection, self._queue)) if expected > depth else 0
        missing = ledger.longest_expected(self._queue, tasks, min(short, _AT_MOST)) if short > 0 else []
        self._missed = Counter({each: self._missed[each] + 1 for each in missing})
        if lost := [each for each in missing if self._missed[each] >= _SURVEYS]:
            self._look_for_plain_workers(connection)
            for some in rows.slices(lost, 500):
                self._account_for(ledger.with_messages([job_id for job_id, _ in some]))
            self._missed.clear()

    def _look_for_plain_workers(self, connection: Any) -> None:
        self._ask_at = time.monotonic() + _ASK_WORKERS_EVERY
        if not (self._app.conf.worker_enable_remote_control and connection.supports_exchange_type("fanout")):
            return
        replies = self._app.control.inspect(connection=connection).active_queues() or {}
        readers = {
            name for name, queues in replies.items() if any(each["name"] == self._queue for each in queues)
        }
        with transaction() as tx:
            self._plain = sorted(readers - {each.name for each in worker_registry.alive(tx)})
            facts.note(tx, facts.PLAIN_WORKERS + self._queue, json.dumps(self._plain))

    def _account_for(self, lost: Sequence[JobRow]) -> None:
        again, at_work, ended = [], [], defaultdict(list)
        for job in lost:
            is_safe = policy.load(job.policy).everywhere and self._rules.everywhere and self._rules.enforce
            ending = self._ending_in_backend(job)
            if ending is None:
                at_work.append(job.id)
            elif ending is _UNCONFIRMED and is_safe and not self._plain and job.waits < brakes.RESENDS:
                again.append(job)
            else:
                ended[ending].append(job)
        ledger.hold(at_work, _STILL_AT_WORK)
        if again:
            log.warning("the queue %s has lost %d message(s); sending them again", self._queue, len(again))
            ledger.resend(again)
        if _UNCONFIRMED in ended:
            log.warning("%d task(s) on the queue %s are unconfirmed", len(ended[_UNCONFIRMED]), self._queue)
        for ending, jobs in ended.items():
            ledger.end_missing(jobs, self._queue, ending)

    def _ending_in_backend(self, job: JobRow) -> Ending | None:
        """None while a plain worker is at work on it."""
        found = stored_result(self._app, messages.headers_of(job.message)["id"])
        state = found.get("status", states.PENDING)
        if state in states.READY_STATES and messages.timestamp(
            self._app, found.get("date_done")
        ) < sendings.sent_at(job.sending):
            return _UNCONFIRMED  # an earlier sending's
        if state == states.SUCCESS:
            return Ending(Status.SUCCEEDED)
        if state == states.FAILURE:
            return Ending(Status.FAILED, Reason.RETRIES_EXHAUSTED, head(f"{_PLAIN}: {found['result']!r}"))
        if state == states.REVOKED:
            return Ending(Status.CANCELLED, Reason.REQUESTED, "revoked")
        # A state that a protected run left says nothing of this message.
        is_theirs = state != states.PENDING and job.version == 1
        return (
            None if is_theirs and time.time() < job.due_at + policy.load(job.policy).expires else _UNCONFIRMED
        )
