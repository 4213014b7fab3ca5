"""The base task. Each phase of each pipeline is one of these."""

import json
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
from brakeline.tasks.worker import executor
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
        job = self.worker_state.continuation.claimed()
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
                self.worker_state.continuation.go_on(claimed)
                return "ok"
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

    def _following(self, job: JobRow, verdict: Finished) -> ledger.Request | None:
        """The claim that can share the settle's commit: of the next phase, or else of the next message."""
        state = self.worker_state
        if self.pipeline.limits or self.pipeline.outage or job.partition or not state.may_go_on:
            return None
        if verdict.next_phase is not None:
            return self._request(job.id, job.version + 1, verdict.next_phase)
        message = state.continuation.take_ahead() if verdict.alone else None
        task: PhaseTask | None = state.tasks.get(message["headers"]["task"]) if message else None
        if message is None or task is None or task.pipeline.limits or task.pipeline.outage:
            return None
        (attempt_id, version), *_ = json.loads(message["body"])
        return task._request(ids.original(attempt_id), version, task.phase.name)

    def _go_on(self, job: JobRow, run: Run, verdict: Finished, log_tail: str) -> JobRow | None:
        if (request := self._following(job, verdict)) is None:
            return None
        go_on = partial(ledger.settle_and_claim, job, run.lease, verdict, log_tail, request, _LOCK_WAIT)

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
            worker_state.tasks[name] = app.register_task(type(phase.name, (PhaseTask,), bound))
