"""Alerts and pruning, which a protected worker does by itself, since its team may run no other process."""

import json
import time

from brakeline import beat_schedule, execution, ledger
from brakeline.core.context import Context, Unsupervised
from brakeline.core.definition import Pipeline
from brakeline.core.verdicts import Finished, Lease, Verdict
from brakeline.ledger import outbox, queries
from brakeline.maintenance import pipelines, scheduler
from brakeline.plugins import Entry
from brakeline.settings import settings
from brakeline.tasks.protect.keeper import Keeper

_PRUNE_TASKS = Entry("prune_tasks", "brakeline.maintenance.pruner:successful_tasks_round", every=600)


def served() -> dict[str, Pipeline]:
    return {
        each.name: each
        for each in (pipelines.pruning, *([pipelines.alerting] if settings().alert_urls else []))
    }


class Upkeep:
    def __init__(self, keeper: Keeper) -> None:
        self._keeper, self._served = keeper, served()
        self._due = dict.fromkeys([*beat_schedule.upkeep_entries(), _PRUNE_TASKS], 0.0)
        self._outbox = outbox.Outbox(
            keeper.worker, dict.fromkeys(self._served, outbox.Route(pipelines.QUEUE))
        )

    def round(self) -> None:
        for entry in [entry for entry, due in self._due.items() if due <= time.monotonic()]:
            self._due[entry] = time.monotonic() + entry.tick_seconds
            scheduler.tick(entry, self._keeper.worker.id)
        for message in self._outbox.take():
            self._run(message.job_id, message.version, self._served[message.pipeline], message.phase)

    def _run(self, job_id: str, version: int, pipeline: Pipeline, name: str) -> None:
        worker, phase = self._keeper.worker, pipeline.phases[name]
        lease = Lease(job_id, job_id, ledger.new_token(worker.id))
        job = ledger.claim(
            ledger.Request(
                job_id, version, pipeline.name, name, worker.name, lease.token, self._keeper.lease_seconds
            )
        )
        if job is None:
            return
        self._keeper.leases[lease] = lambda: None
        try:
            # These phases bound themselves: a delivery has a time-out, and a prune only moves forward.
            result = phase.function(Context(job, Unsupervised(), queries), json.loads(job.payload))
            verdict: Verdict = Finished(json.dumps(result), None, alone=True)
        except Exception as error:
            verdict = execution.classify(error, phase)
        finally:
            del self._keeper.leases[lease]
        ledger.settle(lease, verdict)
