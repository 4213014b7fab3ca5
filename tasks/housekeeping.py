"""Serves the `brakeline` queue beside the pool, so that no tick or submit waits behind a long phase."""

import logging
import pkgutil
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from functools import partial
from typing import Any

import kombu

from brakeline import beat_schedule
from brakeline.errors import InvalidInput
from brakeline.ledger import commands, ids, storable, ticks
from brakeline.ledger.creation import NewJob
from brakeline.ledger.database import transaction
from brakeline.ledger.messages import HOUSEKEEPING_LANE
from brakeline.ledger.policy import Policy
from brakeline.pipeline import submission
from brakeline.tasks.celery_app import app
from brakeline.tasks.patience import through_outage
from brakeline.tasks.station import Station

log = logging.getLogger(__name__)

SUBMIT = "brakeline.submit"


def _requested(
    task_id: str, pipeline: str, payload: Any = None, job_id: str | None = None, **options: Any
) -> NewJob:
    if isinstance(options.get("run_at"), str):
        options["run_at"] = datetime.fromisoformat(options["run_at"])
    # The task's id is the default, so that a doubled message gives one job and the sender can find it.
    return submission.prepare(pipeline, payload, job_id=job_id or task_id, **options)


def _submit(task_id: str, args: list[Any], kwargs: dict[str, Any]) -> str:
    try:
        job = _requested(task_id, *args, **kwargs)
    except (ValueError, TypeError) as error:
        _record_refusal(task_id, args, kwargs, error)
        raise
    with transaction() as tx:
        commands.submit(tx, job)
    return job.id


def _record_refusal(task_id: str, args: list[Any], kwargs: dict[str, Any], error: Exception) -> None:
    """The sender cannot hear a refusal, so it becomes a failed job under the id that the sender knows."""
    given = dict(zip(("pipeline", "payload", "job_id"), args, strict=False)) | kwargs
    job_id, payload = ids.fresh("refused"), "null"
    for candidate in (task_id, given.get("job_id")):
        with suppress(InvalidInput):
            job_id = ids.checked(candidate)  # type: ignore[arg-type]
    with suppress(InvalidInput):
        payload = storable.to_json(given.get("payload"), "the payload", storable.PAYLOAD_BYTES)
    try:
        policy = submission.policy_of(given.get("pipeline", ""))
    except InvalidInput:
        policy = Policy("unknown", "submit", "unknown", 0, 0, 1, by_hand=False)
    commands.record_refusal(NewJob(job_id, policy, payload), storable.head(str(error)))


def _tick(entry: beat_schedule.Entry) -> str:
    if not ticks.take_slot(entry.name, entry.every, entry.at):
        return "skipped: this slot has had its round"
    try:
        pkgutil.resolve_name(entry.run)()
    except Exception:
        ticks.give_back(entry.name)
        raise
    return "ok"


class Housekeeper:
    def __init__(self, station: Station, stopping: Callable[[], bool]) -> None:
        self._station, self._stopping = station, stopping
        self._entries = {entry.task: entry for entry in beat_schedule.entries()}
        self._due = {entry: 0.0 for entry in self._entries.values() if entry.unasked}

    def serve(self) -> None:
        """Until the worker stops or the connection breaks."""
        with app().connection_for_read().ensure_connection(max_retries=0) as connection:
            events = app().events.Dispatcher(connection, hostname=self._station.worker.name)
            queue = kombu.Queue(HOUSEKEEPING_LANE, no_declare=True)
            with connection.Consumer(
                [queue], on_message=partial(self._handle, events), accept=["json"], no_ack=True
            ):
                while not self._stopping():
                    with suppress(TimeoutError):
                        connection.drain_events(timeout=0.5)
                    for entry in [entry for entry, due in self._due.items() if due <= time.monotonic()]:
                        self._due[entry] = time.monotonic() + entry.tick_seconds
                        _tick(entry)

    def _handle(self, events: Any, message: Any) -> None:
        name, task_id = message.headers["task"], message.headers["id"]
        args, kwargs, _ = message.decode()
        started = time.monotonic()
        try:
            if name == SUBMIT:
                if message.headers.get("eta"):  # the sender's `eta` or `countdown`
                    kwargs = {"run_at": message.headers["eta"], **kwargs}
                result = through_outage(partial(_submit, task_id, args, kwargs))
            elif name in self._entries:
                result = _tick(self._entries[name])
            else:
                raise InvalidInput(f"unknown task; this queue takes: {', '.join([SUBMIT, *self._entries])}")
            event, outcome = "task-succeeded", {"result": repr(result), "runtime": time.monotonic() - started}
        except Exception as error:
            text = storable.head(f"{type(error).__name__}: {error}")
            log.error("%s failed: %s", name, text, exc_info=not isinstance(error, InvalidInput))
            event, outcome = "task-failed", {"exception": text}
        self._station.wake_dispatcher()
        events.send("task-received", uuid=task_id, name=name, args="()", kwargs="{}")
        events.send(event, uuid=task_id, **outcome)
