"""`run`: submit and wait, bringing a worker if the job needs one."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, Unpack

from brakeline import ledger
from brakeline.api import submitting
from brakeline.api.jobs import Job, get, poll, warn_once, warn_unserved
from brakeline.core import registry
from brakeline.core.definition import Options, Pipeline
from brakeline.core.states import Status
from brakeline.errors import BrakelineError, InvalidInput
from brakeline.ledger import backlog, callers, queries, worker_registry
from brakeline.ledger.database import reading
from brakeline.settings import settings
from brakeline.tasks.temporary_worker import TemporaryWorker
from brakeline.tasks.worker import executor


class JobRunner:
    """Sees jobs through to their end: whatever part of them no worker serves, it serves itself."""

    def __init__(self, log_level: str | None = None) -> None:
        self._temporary = TemporaryWorker(log_level)

    def __enter__(self) -> "JobRunner":
        return self

    def __exit__(self, *_: object) -> None:
        self._temporary.stop()

    def start_worker(self) -> str:
        if not self._temporary.started:
            self._temporary.start()
        return self._temporary.id

    def wait_for(
        self, job_ids: Sequence[str], timeout: float | None = None, watch: Callable[[], None] = lambda: None
    ) -> None:
        def is_done() -> bool:
            return all(map(queries.has_ended, job_ids)) and not self._look_after(job_ids)

        def meanwhile() -> None:
            self._look_after(job_ids)
            watch()

        self._look_after(job_ids)
        # Whoever brought a worker is one command at a terminal, not one of a service's many waiters.
        poll(is_done, meanwhile, timeout, ", ".join(job_ids), 0.02 if self._temporary.started else 0.2)

    def _look_after(self, job_ids: Sequence[str]) -> bool:
        """Adopt what nobody serves. True while this caller's worker has work, such as a follow-up."""
        self._temporary.check()
        with reading() as tx:
            live = [job for job_id in job_ids for job in queries.live_family(tx, job_id)]
            workers, paused = worker_registry.alive(tx), worker_registry.paused(tx)
        for name in paused & {job.pipeline for job in live}:
            warn_once(f"pipeline {name!r} is paused, so the job waits; see `brakeline resume`")
        orphans, has_work = [], False
        for job in live:
            pipeline = registry.find(job.pipeline)
            can_run = (
                pipeline is not None
                and job.phase in pipeline.phases
                and job.machine in (None, settings().machine)
            )
            if job.owner == self._temporary.id:
                has_work |= can_run
                if not can_run and job.status == Status.QUEUED:
                    ledger.undo_adoption(job.id, self._temporary.id)  # another worker may have that pipeline
            elif job.status == Status.QUEUED and not any(
                each.can_run(job.pipeline, job.phase, job.owner, job.machine) for each in workers
            ):
                if can_run:
                    orphans.append(job.id)
                else:
                    warn_unserved(backlog.unserved_text(job.pipeline, job.phase, job.machine))
            elif job.status == Status.RUNNING and not workers and can_run:
                self.start_worker()  # its own worker was killed, and somebody has to reap the lease
        if orphans:
            ledger.adopt(orphans, self.start_worker())
        return has_work or bool(orphans)


def run_watching(
    pipeline: str | Pipeline,
    payload: Any,
    watch: Callable[[Job], None],
    job_id: str | None = None,
    timeout: float | None = None,
    **options: Any,
) -> Job:
    if executor.is_pool_process():
        raise InvalidInput("`run` would hold this phase's slot while it waits for another; return a FanOut")
    if callers.withholds_messages():
        raise InvalidInput("`run` would wait for ever inside `using` or `testing.submitted`; call `submit`")
    new = submitting.prepare(pipeline, payload, job_id, **options)
    is_ours = job_id is None  # a job that already had the id is somebody else's
    with JobRunner() as runner:
        try:
            if isinstance(new, Job):
                job = new
            elif submitting.is_served(new) or registry.find(new.policy.pipeline) is None:
                job, is_ours = submitting.store_if_new(new)
            else:
                job, is_ours = submitting.store_if_new(replace(new, owner=runner.start_worker()))
            runner.wait_for([job.id], timeout, lambda: watch(job.refresh()))
        except (KeyboardInterrupt, TimeoutError) as error:
            if is_ours:
                with suppress(BrakelineError):
                    get(new.id).cancel()
            else:
                error.add_note(f"{new.id} was not submitted by this call, so it goes on")
            raise
    return get(job.id)


def run(
    pipeline: str | Pipeline,
    payload: Any = None,
    *,
    timeout: float | None = None,
    **options: Unpack[Options],
) -> Job:
    """Submit a job and return it once it has ended, however it ended. Takes `submit`'s options.

    Ctrl-C cancels the job, and so does passing `timeout`, which raises `TimeoutError`. A job that
    already had that `job_id` goes on.
    """
    return run_watching(pipeline, payload, lambda _job: None, timeout=timeout, **options)
