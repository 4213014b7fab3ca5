"""Submitting: a ledger write, then a message. Only the write has to succeed."""

import asyncio
import importlib
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import datetime
from typing import Any, Unpack, cast
from uuid import UUID

from brakeline import ledger, submission
from brakeline.api.jobs import Job, get, warn_unserved
from brakeline.core.definition import Options, Pipeline
from brakeline.core.messages import Message, broker_queue_for
from brakeline.errors import InvalidInput, LedgerUnavailable, NotFound
from brakeline.integrations import otel
from brakeline.ledger import NewJob, backlog, callers, worker_registry
from brakeline.ledger.database import reading
from brakeline.settings import settings
from brakeline.tasks.brokers import publisher

_SERVED_FOR = 5.0  # seconds between two looks at the workers, which only a warning depends on
_seen_served: dict[tuple[object, ...], float] = {}


def is_served(job: NewJob) -> bool:
    with saying_if_stored(), reading() as tx:
        workers = worker_registry.alive(tx)
    return any(
        each.can_run(job.policy.pipeline, job.policy.first_phase, None, job.machine) for each in workers
    )


def recently_served(job: NewJob) -> bool:
    key = (settings(), job.policy.pipeline, job.machine)
    if callers.is_testing() or time.monotonic() < _seen_served.get(key, 0):
        return True
    if served := is_served(job):
        _seen_served[key] = time.monotonic() + _SERVED_FOR
    return served


@contextmanager
def saying_if_stored(job_id: str | None = None) -> Iterator[None]:
    """Add to an outage what its caller needs to know: whether the job exists."""
    try:
        yield
    except LedgerUnavailable as error:
        if error.may_have_committed and job_id:
            outcome = f"The job may have been stored: submit it again with the id {job_id!r}, which is safe"
        else:
            outcome = "This call stored no job"
        error.args = (f"{str(error).rstrip('.')}. {outcome}",)
        error.job_id = job_id
        raise


def _known(job_id: str, pipeline: str) -> Job:
    job = get(job_id)
    ledger.check_same_pipeline(job._row, pipeline)
    return job


def prepare(pipeline: str | Pipeline, payload: Any, job_id: str | None, **options: Any) -> NewJob | Job:
    """The job to store; or, if its id is known, that job, even when this payload would be refused."""
    with saying_if_stored():
        try:
            return submission.prepare(pipeline, payload, job_id=job_id, **options)
        except InvalidInput as refusal:
            if isinstance(job_id, str) and "~" not in job_id:
                with suppress(NotFound):
                    return _known(job_id, pipeline.name if isinstance(pipeline, Pipeline) else pipeline)
            raise refusal from None


def store(new: NewJob) -> Job:
    return store_if_new(new)[0]


def store_if_new(new: NewJob) -> tuple[Job, bool]:
    """The job, and whether it was this call that stored it."""
    policy = new.policy
    # A limit, a partition's turn or a start time is the dispatcher's to apply.
    is_held = policy.is_throttled or new.partition or new.run_at or callers.withholds_messages()
    broker_queue = None if is_held else broker_queue_for(policy.queue, new.owner, new.machine)
    new = replace(new, broker_queue=broker_queue)
    with otel.sending(policy.pipeline, new.id) as trace, saying_if_stored(new.id), callers.joined():
        row = ledger.submit(replace(new, trace=trace) if trace else new)
    if row is None:
        with saying_if_stored():
            return _known(new.id, policy.pipeline), False
    if row.broker_queue:
        publisher.publish([Message.of(row)])
    return Job(row), True


def submit(
    pipeline: str | Pipeline,
    payload: Any = None,
    *,
    job_id: str | None = None,
    priority: int = 0,
    run_at: datetime | None = None,
    supersede: str | None = None,
    partition: str | int | UUID | None = None,
    start_within: float | None = None,
) -> Job:
    """Store a job and return it. From then on it outlives any worker and the broker.

    Any spelling of a known `job_id` returns the job that exists, if it is this pipeline's.
    A higher `priority` (0 to 9) runs first.
    `supersede` is a key: the pipeline's live jobs that were submitted with the same one are cancelled.
    Partitions, such as tenants, take turns. A job not started `start_within` seconds after it is due expires.
    """
    options = {"supersede": supersede, "partition": partition, "start_within": start_within}
    new = prepare(pipeline, payload, job_id, priority=priority, run_at=run_at, **options)
    if isinstance(new, Job):
        return new
    served = recently_served(new)  # before the write, so that nothing can fail after it
    job = store(new)
    if not served and job.ended_at is None:
        warn_that_it_waits(new)
    return job


def warn_that_it_waits(new: NewJob) -> None:
    warn_unserved(backlog.unserved_text(new.policy.pipeline, new.policy.first_phase, new.machine))


async def asubmit(pipeline: str | Pipeline, payload: Any = None, **options: Unpack[Options]) -> Job:
    """`submit`, without blocking the event loop."""
    if run_sync := getattr(callers.offered(), "run_sync", None):
        job: Job = await run_sync(lambda _: submit(pipeline, payload, **options))
        return job
    if hasattr(callers.offered(), "ensure_connection"):  # Django's transaction belongs to one thread
        in_its_thread = importlib.import_module("asgiref.sync").sync_to_async(submit)
        return cast(Job, await in_its_thread(pipeline, payload, **options))
    return await asyncio.to_thread(submit, pipeline, payload, **options)
