"""The base task. Each phase of each pipeline is one of these."""

import logging
import time
from functools import partial
from typing import Any

from celery import Task

from brakeline import ledger, logs
from brakeline.core import ids
from brakeline.core.definition import Phase, Pipeline
from brakeline.core.verdicts import Deferred, Finished, Verdict
from brakeline.errors import LedgerUnavailable, Locked
from brakeline.ledger import rows
from brakeline.ledger.rows import JobRow
from brakeline.settings import settings
from brakeline.tasks.brokers import envelope, publisher
from brakeline.tasks.outage_retry import retry_in_outage
from brakeline.tasks.worker import continuation, executor
from brakeline.tasks.worker.slot import Run, UnsettledRun
from brakeline.tasks.worker.worker_state import WorkerState

log = logging.getLogger(__name__)

_LOCK_WAIT = 0.5  # the slot then goes to another job


class RunFailed(Exception):
    """Raised once the ledger has recorded the failure, so that Flower shows it as one."""


class PhaseTask(Task):
    worker_state: WorkerState
    pipeline: Pipeline
    phase: Phase
    throws = (RunFailed,)
    typing = False

    def run(self, attempt_id: str, version: int) -> str:
        job = continuation.claimed.pop()[0] if continuation.claimed else None
        here = executor.current(self.worker_state) if job else self._executor()
        if here is None:
            self.worker_state.wake_dispatcher(hand_back=(ids.original(attempt_id), version))
            return "skipped: this worker cannot write to its home"
        job = job or self._claim(ids.original(attempt_id), version)
        if job is None:
            return "skipped: the message is stale or doubled, or a limit, pause or lock holds the job"
        run = Run(
            job.id,
            job.root_id,
            job.lease,
            self.phase.timeout,
            self.pipeline.limits.on_running,
            time.monotonic(),
            vars(self.pipeline.outage) if self.pipeline.outage else None,
        )
        with logs.about(rows.log_fields(job)), here.supervised():
            log.debug("phase started")
            verdict = here.run(run, self.pipeline, self.phase, job)
            if isinstance(verdict, Finished) and (claimed := self._go_on(job, run, verdict, here.log_tail())):
                continuation.claimed.append((claimed, self.worker_state.prefetch.tell))
                return "ok"
            # At a higher priority, the message that the slot should take next may be this job's own.
            if job.priority == 0 and not settings().embedded:
                self.worker_state.prefetch.phase_is_over(self.request.id)
            # The settle applies the retry cap and the breaker, so no caller can skip them.
            try:
                settled = retry_in_outage(
                    lambda: ledger.settle(run.lease, verdict, here.log_tail(), _LOCK_WAIT)
                )
            except Locked:
                UnsettledRun(run, verdict, here.log_tail()).leave_in(self.worker_state.folder)
                return "left to the lease keeper: another session has locked the job, or its parent"
            if settled is None:
                ledger.release(run.lease)
                log.info(ledger.NOT_RECORDED)
                raise RunFailed("the job was cancelled, or the lease was lost")
        if settled.message:
            publisher.publish([settled.message])
        elif job.partition or self.pipeline.limits or _may_have_freed_work(verdict, settled):
            self.worker_state.wake_dispatcher()
        if settled.error is not None:
            raise RunFailed(settled.error)
        return "deferred" if isinstance(verdict, Deferred) else "ok"

    def _executor(self) -> executor.Executor | None:
        try:
            return None if self.worker_state.disk.problem else executor.current(self.worker_state)
        except OSError:
            return None

    def _request(self, job_id: str, version: int, phase: str) -> ledger.Request:
        return ledger.Request(
            job_id,
            version,
            self.pipeline.name,
            phase,
            self.worker_state.worker.name,
            ledger.new_token(self.worker_state.worker.id),
            settings().lease_seconds,
            self.pipeline.limits,
            self.pipeline.outage is not None,
        )

    def _claim(self, job_id: str, version: int) -> JobRow | None:
        request = self._request(job_id, version, self.phase.name)
        try:
            return ledger.claim(request)
        except LedgerUnavailable:  # it may have committed all the same, or do so when a frozen server wakes
            return retry_in_outage(lambda: ledger.claim(request) or ledger.recover(request))

    def _go_on(self, job: JobRow, run: Run, verdict: Finished, log_tail: str) -> JobRow | None:
        """Settle and claim the next phase, unless that must take its turn or go to another worker."""
        state = self.worker_state
        must_wait = (
            verdict.next_queue is None or self.pipeline.outage or state.is_stopping or state.disk.problem
        )
        if verdict.next_phase is None or must_wait or state.recycles:
            return None
        request = self._request(job.id, job.version + 1, verdict.next_phase)
        go_on = partial(ledger.settle_and_claim, run.lease, verdict, log_tail, request, _LOCK_WAIT)

        def after_no_answer() -> JobRow | None:
            try:
                return go_on() or ledger.recover(request)
            except Locked:  # perhaps by the first try, which may yet commit
                raise LedgerUnavailable("the job is locked") from None

        try:
            return go_on()
        except Locked:
            return None
        except LedgerUnavailable:
            return retry_in_outage(after_no_answer)


def _may_have_freed_work(verdict: Verdict, settled: ledger.Settled) -> bool:
    return not (settled.frees_nothing or (isinstance(verdict, Finished) and verdict.alone))


def register(app: Any, worker_state: WorkerState) -> None:
    for pipeline in worker_state.pipelines.values():
        for phase in pipeline.phases.values():
            name = envelope.task_name(pipeline.name, phase.name)
            bound = {"name": name, "worker_state": worker_state, "pipeline": pipeline, "phase": phase}
            app.register_task(type(phase.name, (PhaseTask,), bound))
