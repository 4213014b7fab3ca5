"""The base task. Each phase of each pipeline is one of these."""

import logging
import time
from typing import Any

from celery import Task

from brakeline import logs
from brakeline.errors import LedgerUnavailable
from brakeline.ledger import claims, ids, leases, rows, settling
from brakeline.ledger.rows import JobRow
from brakeline.ledger.settling import Deferred, Finished, Verdict
from brakeline.pipeline.definition import Phase, Pipeline
from brakeline.settings import settings
from brakeline.tasks import envelope, executor, publisher
from brakeline.tasks.patience import through_outage
from brakeline.tasks.slot import Run
from brakeline.tasks.station import Station

log = logging.getLogger(__name__)


class RunFailed(Exception):
    """Raised once the ledger has recorded the failure, so that Flower shows it as one."""


class PhaseTask(Task):
    station: Station
    pipeline: Pipeline
    phase: Phase
    throws = (RunFailed,)
    typing = False

    def run(self, attempt_id: str, step: int) -> str:
        here = self._executor()
        if here is None:
            self.station.wake_dispatcher(hand_back=(ids.original(attempt_id), step))
            return "skipped: this worker cannot write to its home"
        job = self._claim(ids.original(attempt_id), step)
        if job is None:
            return "skipped: the message is stale or doubled, or a limit, pause or lock holds the job"
        run = Run(
            job.id,
            job.root_id,
            job.lease,
            self.phase.timeout,
            self.pipeline.limit is not None,
            time.monotonic(),
        )
        with logs.about(rows.log_fields(job)), here.supervised():
            log.debug("phase started")
            verdict = here.run(run, self.pipeline, self.phase, job)
            # At a higher priority, the message that the slot should take next may be this job's own.
            if job.priority == 0 and not settings().embedded:
                self.station.intake.phase_is_over(self.request.id)
            # The settle applies the retry cap and the breaker, so no caller can skip them.
            settled = through_outage(lambda: settling.settle(run.lease, verdict, here.log_tail()))
            if settled is None:
                leases.release(run.lease)
                log.info(leases.NOT_RECORDED)
                raise RunFailed("the job was cancelled, or the lease was lost")
        if settled.message:
            publisher.publish([settled.message])
        elif self._may_have_freed_work(verdict):
            self.station.wake_dispatcher()
        if settled.error is not None:
            raise RunFailed(settled.error)
        return "deferred" if isinstance(verdict, Deferred) else "ok"

    def _executor(self) -> executor.Executor | None:
        try:
            return None if self.station.disk.problem else executor.current(self.station)
        except OSError:
            return None

    def _claim(self, job_id: str, step: int) -> JobRow | None:
        request = claims.Request(
            job_id,
            step,
            self.pipeline.name,
            self.phase.name,
            self.station.worker.name,
            leases.new_token(self.station.worker.id),
            settings().lease_seconds,
            self.pipeline.limit,
        )
        try:
            return claims.claim(request)
        except LedgerUnavailable:  # it may have committed all the same, or do so when a frozen server wakes
            return through_outage(lambda: claims.claim(request) or claims.recover(request))

    def _may_have_freed_work(self, verdict: Verdict) -> bool:
        return not (isinstance(verdict, Finished) and verdict.alone and self.pipeline.limit is None)


def register(app: Any, station: Station) -> None:
    for pipeline in station.pipelines.values():
        for phase in pipeline.phases.values():
            name = envelope.task_name(pipeline.name, phase.name)
            bound = {"name": name, "station": station, "pipeline": pipeline, "phase": phase}
            app.register_task(type(phase.name, (PhaseTask,), bound))
