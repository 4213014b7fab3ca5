"""Flower, told what Celery's events leave out. Imported only in Flower's own process."""

import logging
import time
from typing import Any

from celery import states
from flower import app
from flower.views.broker import BrokerView
from tornado.ioloop import PeriodicCallback

from brakeline.core import ids
from brakeline.core.states import Outcome
from brakeline.errors import BrakelineError
from brakeline.ledger import queries
from brakeline.settings import settings
from brakeline.tasks.brokers import publisher

_EVERY_MILLISECONDS = 2000
_CHECKED_AT_ONCE = 200


class _Folders:
    async def queues(self, names: list[str]) -> list[dict[str, Any]]:
        return [{"name": name, "messages": sum(publisher.depths(name).values())} for name in names]


class _EmbeddedBrokerView(BrokerView):
    def get_broker(self) -> _Folders:
        return _Folders()


def _receipts(runs: list[Any]) -> list[Any]:
    """Each run's own, or None. A run's id is `ATTEMPT_ID:PHASE:SUFFIX`."""
    found = []
    for run in runs:
        attempt_id, phase, _ = run.uuid.rsplit(":", 2)
        alike = [
            each
            for each in queries.receipts_of(ids.original(attempt_id))
            if (ids.attempt_id(each.job_id, each.attempt), each.phase) == (attempt_id, phase) and each.worker
        ]
        distances = [abs(each.started_at - (run.started or run.timestamp)) for each in alike]
        found.append(alike[distances.index(min(distances))] if alike else None)
    return found


def _has_a_cause(record: logging.LogRecord) -> bool:
    """Without one, this only says that no worker has started yet. `_greet` asks each when it has."""
    return record.msg != "Inspect method %s failed"


class Flower(app.Flower):
    def start(self) -> None:
        logging.getLogger("flower.inspector").addFilter(_has_a_cause)
        self._checked_at: dict[str, float] = {}
        if settings().embedded:
            path = "/".join(filter(None, [(self.options.url_prefix or "").strip("/"), "broker"]))
            self.add_handlers(".*", [(f"/{path}", _EmbeddedBrokerView)])
        for duty in (self._greet, self._correct):
            PeriodicCallback(duty, _EVERY_MILLISECONDS).start()
        super().start()

    def _greet(self) -> None:
        """Flower asks workers for their queues only as it starts, and so shows none of a later one's."""
        for name, worker in list(self.events.state.workers.items()):
            answers = not name.startswith("temporary-")
            if answers and worker.alive and "active_queues" not in self.workers.get(name, {}):
                self.update_workers(name)

    async def _correct(self) -> None:
        """A killed worker sends no ending, and a cancel looks like a failure. Receipts know better."""
        doubtful = [
            run
            for run in list(self.events.state.tasks.values())
            if run.state in (states.STARTED, states.FAILURE) and run.uuid.count(":") >= 2
        ]
        checked = self._checked_at = {run.uuid: self._checked_at.get(run.uuid, 0) for run in doubtful}
        due = [run for run in doubtful if checked[run.uuid] < float("inf")]
        due = sorted(due, key=lambda run: checked[run.uuid])[:_CHECKED_AT_ONCE]
        try:
            receipts = await self.io_loop.run_in_executor(None, _receipts, due)
        except BrakelineError:
            return
        for run, receipt in zip(due, receipts, strict=True):
            if receipt is not None and receipt.finished_at is not None:
                self._end(run, receipt)
            checked[run.uuid] = time.monotonic() if run.state == states.STARTED else float("inf")

    def _end(self, run: Any, receipt: Any) -> None:
        if receipt.outcome == Outcome.CANCELLED:
            ending: dict[str, Any] = {"type": "task-revoked"}
        elif run.state != states.STARTED:
            return
        elif receipt.outcome in (Outcome.OK, Outcome.DEFERRED):
            ending = {"type": "task-succeeded", "result": repr(receipt.outcome)}
        else:
            ending = {"type": "task-failed", "exception": receipt.error}
        run.state = states.STARTED  # or Celery would rank its failure above the cancel
        about = {"uuid": run.uuid, "hostname": receipt.worker, "clock": run.clock}
        # With no `local_received`, it does not pass for a sign of the worker's life.
        self.events.state.event(about | ending | {"timestamp": receipt.finished_at, "local_received": None})
