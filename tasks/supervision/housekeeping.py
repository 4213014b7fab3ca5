"""Serves the `brakeline` queue beside the pool, so that no tick or submit waits behind a long phase.

A submit exists only in its message, so a message stays in the queue until it has been dealt with.
"""

import json
import logging
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import datetime
from functools import partial
from typing import Any

from kombu.utils.json import loads

from brakeline import beat_schedule, ledger, submission
from brakeline.core import ids, serialization
from brakeline.core.messages import HOUSEKEEPING_QUEUE
from brakeline.core.policy import Policy
from brakeline.errors import InvalidInput, LedgerUnavailable, Locked, NotFound
from brakeline.ledger import NewJob, queries, rows, ticks
from brakeline.ledger.database import BRIEFLY, reading, transaction
from brakeline.maintenance.scheduler import tick
from brakeline.plugins import Entry
from brakeline.settings import settings
from brakeline.tasks.brokers import envelope, malformed_messages
from brakeline.tasks.celery_app import TICK, app
from brakeline.tasks.worker.worker_state import WorkerState

log = logging.getLogger(__name__)

SUBMIT = "brakeline.submit"
TRIES = 3  # at a message, by workers that died on it
_POLL = 0.25
_PASSED_ON = "passed on:"  # with a task's name: when a worker that lacks that entry last got its tick


def _requested(
    task_id: str, pipeline: str, payload: Any = None, job_id: str | None = None, **options: Any
) -> NewJob:
    if isinstance(options.get("run_at"), str):
        options["run_at"] = datetime.fromisoformat(options["run_at"])
    # The task's id is the default, so that a doubled message gives one job and the sender can find it.
    return submission.prepare(pipeline, payload, job_id=job_id or task_id, **options)


def _submit(task_id: str, args: list[Any], kwargs: dict[str, Any], tries: int) -> str:
    try:
        if tries > TRIES:
            raise InvalidInput(f"{TRIES} workers died while they were reading this submit")
        job = _requested(task_id, *args, **kwargs)
        with transaction(BRIEFLY) as tx:
            if ledger.submit_in(tx, job) is None:
                ledger.check_same_pipeline(rows.find(tx, job.id), job.policy.pipeline)
    except LedgerUnavailable:
        raise
    except Exception as error:
        _record_refusal(task_id, args, kwargs, error)
        raise
    return job.id


def _free_id(candidates: list[Any], pipeline: str) -> str:
    """The first that is valid, and is not another pipeline's."""
    for candidate in candidates:
        with suppress(InvalidInput):
            job_id = ids.checked(candidate)
            with suppress(NotFound):
                ledger.check_same_pipeline(queries.state(job_id), pipeline)
            return job_id
    return ids.fresh("refused")


def _record_refusal(task_id: str, args: list[Any], kwargs: dict[str, Any], error: Exception) -> None:
    """The sender cannot hear a refusal, so it becomes a failed job under the id that the sender knows."""
    given = dict(zip(("pipeline", "payload", "job_id"), args, strict=False)) | kwargs
    payload = "null"
    with suppress(InvalidInput):
        payload = serialization.to_json(given.get("payload"), "the payload", serialization.PAYLOAD_BYTES)
    try:
        policy = submission.policy_of(given.get("pipeline", ""))
    except InvalidInput:
        policy = Policy("unknown", "submit", "unknown", 0, 0, 1, by_hand=False)
    job_id = _free_id([given.get("job_id"), task_id], policy.pipeline)
    ledger.record_refusal(NewJob(job_id, policy, payload), serialization.head(str(error)))


def _read(raw: bytes) -> tuple[str, str, list[Any], dict[str, Any]]:
    """A message's task, id and arguments."""
    message = json.loads(raw)
    headers, (args, kwargs, *_) = message["headers"], loads(envelope.body_of(message))
    if headers.get("eta"):  # the sender's `eta` or `countdown`
        kwargs = {"run_at": headers["eta"], **kwargs}
    return envelope.checked_text(headers["task"]), envelope.checked_text(headers["id"]), [*args], {**kwargs}


class Housekeeper:
    def __init__(self, worker_state: WorkerState, stopping: Callable[[], bool]) -> None:
        self._state, self._stopping = worker_state, stopping
        self._entries = {entry.task: entry for entry in beat_schedule.entries()}
        self._due = {entry: 0.0 for entry in self._entries.values() if entry.without_beat}
        self._lease = settings().lease_seconds
        self._retry_at = 0.0

    def serve(self) -> None:
        """Until the worker stops, or the broker or the ledger fails."""
        with app().connection_for_read().ensure_connection(max_retries=0) as connection:
            events = app().events.Dispatcher(connection, hostname=self._state.worker.name)
            handle = partial(self._handle, events)
            while not self._stopping():
                if not connection.default_channel.handle_in_place(HOUSEKEEPING_QUEUE, handle, self._lease):
                    time.sleep(_POLL)
                for entry in self._due_without_a_tick():
                    tick(entry, self._state.worker.id)

    def _due_without_a_tick(self) -> Iterator[Entry]:
        for entry in [entry for entry, due in self._due.items() if due <= time.monotonic()]:
            self._due[entry] = time.monotonic() + entry.tick_seconds
            yield entry
        if time.monotonic() >= self._retry_at:
            self._retry_at = time.monotonic() + self._lease / 2
            names = ticks.to_try_again(self._state.worker.id)
            with reading() as tx:
                last = defaultdict(float, {name: each.last_at for name, each in ticks.latest(tx).items()})
            for entry in self._entries.values():
                if entry.name in names or last[_PASSED_ON + entry.task] > last[entry.name]:
                    yield entry

    def _handle(self, events: Any, raw: bytes, tries: int) -> bool:
        try:
            if tries > TRIES + 1:
                raise ValueError("even refusing it stopped a worker")
            name, task_id, args, kwargs = _read(raw)
        except Exception as error:
            malformed_messages.report(HOUSEKEEPING_QUEUE, error)
            return True
        started = time.monotonic()
        try:
            if name == SUBMIT:
                result = _submit(task_id, args, kwargs, tries)
            elif name in self._entries:
                result = tick(self._entries[name], self._state.worker.id)
            elif kwargs == TICK:
                ticks.note(_PASSED_ON + name)
                result = "passed on: this worker does not load its plugin"
            else:
                raise InvalidInput(f"unknown task; this queue takes: {', '.join([SUBMIT, *self._entries])}")
            event, outcome = "task-succeeded", {"result": repr(result), "runtime": time.monotonic() - started}
        except Locked:
            return False
        except LedgerUnavailable:
            raise
        except Exception as error:
            text = serialization.head(f"{type(error).__name__}: {error}")
            log.error("%s failed: %s", name, text, exc_info=not isinstance(error, InvalidInput))
            event, outcome = "task-failed", {"exception": text}
        self._state.wake_dispatcher()
        events.send("task-received", uuid=task_id, name=name, args="()", kwargs="{}")
        events.send(event, uuid=task_id, **outcome)
        return True
