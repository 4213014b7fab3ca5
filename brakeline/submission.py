"""Turns a request for a job into one that the ledger can store."""

import time
from dataclasses import replace
from datetime import datetime
from typing import Any
from uuid import UUID

from pydantic import BaseModel

from brakeline.core import bounds, ids, lineage, payloads, registry, serialization
from brakeline.core.definition import Pipeline
from brakeline.core.policy import UNDO, Policy
from brakeline.errors import InvalidInput
from brakeline.ledger import NewJob, worker_registry
from brakeline.settings import require_broker, settings

HIGHEST_PRIORITY = 9


def policy_of(name: str, follow_up: bool = True) -> Policy:
    """From the pipeline's code where this process has it, and otherwise as a worker recorded it."""
    pipeline = registry.find(name) if isinstance(name, str) else None
    if pipeline is None:
        recorded = worker_registry.recorded_pipelines() if isinstance(name, str) else {}
        if not (recorded and name in recorded):
            bounds.name("a pipeline's name", name)  # a protected task's may be any
            known = ", ".join(sorted({*registry.everything(), *recorded}))
            raise InvalidInput(
                f"there is no pipeline {name!r}; the known ones are: {known}. "
                "List the module that defines yours in BRAKELINE_IMPORTS"
            )
        return recorded[name]
    if not pipeline.phases:
        raise InvalidInput(f"pipeline {name!r} has no phases")
    return Policy(
        name,
        next(iter(pipeline.phases)),
        pipeline.queue,
        pipeline.max_retries,
        pipeline.backoff,
        pipeline.expires,
        limited=pipeline.limits.on_running,
        limits=pipeline.limits,
        keep_results=pipeline.keep_results,
        is_undo=pipeline.is_undo,
        by_hand=pipeline.by_hand,
        alert=pipeline.alert,
        max_generations=pipeline.max_generations,
        typed=pipeline.payload is not None,
        part=registry.is_part(name),
        on_end=policy_of(pipeline.on_end, follow_up=False) if follow_up and pipeline.on_end else None,
    )


def check_payload(name: str, payload: Any, remote: bool = False) -> tuple[str, str | None]:
    """The payload's JSON, and the machine that it ties the job to, if any."""
    pipeline = registry.find(name)
    checking = payloads.Checking(at_submit=True, remote=remote)
    if pipeline and pipeline.typed and not pipeline.payload and isinstance(payload, BaseModel):
        return serialization.to_json(payload, "the payload", serialization.PAYLOAD_BYTES), None
    stored = payloads.to_store(name, pipeline.payload if pipeline else None, payload, checking)
    # An embedded ledger has one machine, whose name may change from one network to the next.
    return stored, settings().machine if checking.local and not settings().embedded else None


def _start_time(run_at: datetime | None) -> float:
    if run_at is None:
        return 0.0
    if not isinstance(run_at, datetime) or run_at.utcoffset() is None:
        raise InvalidInput(f"run_at must be a datetime with a time zone, not {run_at!r}")
    if run_at.timestamp() > time.time() + 366 * bounds.DAY:
        raise InvalidInput(f"run_at is {run_at:%Y-%m-%d}, more than a year away")
    return run_at.timestamp()


def prepare(pipeline: str | Pipeline, payload: Any = None, *, remote: bool = False, **options: Any) -> NewJob:
    job = without_payload(pipeline, remote=remote, **options)
    stored, machine = check_payload(job.policy.pipeline, payload, remote)
    return replace(job, payload=stored, machine=machine)


def without_payload(
    pipeline: str | Pipeline,
    *,
    job_id: str | None = None,
    priority: int = 0,
    run_at: datetime | None = None,
    supersede: str | None = None,
    partition: str | int | UUID | None = None,
    start_within: float | None = None,
    remote: bool = False,
) -> NewJob:
    name = pipeline.name if isinstance(pipeline, Pipeline) else pipeline
    policy = policy_of(name)
    if policy.protected:
        raise InvalidInput(
            f"{name!r} is a Celery task, which only its app can send; `jobs rerun` repeats one"
        )
    if policy.is_undo:
        raise InvalidInput(f"{name!r} runs only when a job of {name.removesuffix(UNDO)!r} does not succeed")
    require_broker()
    if start_within is not None:
        bounds.seconds("start_within", start_within, most=366 * bounds.DAY, zero=False)
    if remote and (policy.part or registry.is_part(name)):
        # Their payloads are what a built-in pipeline's own phases made, so they are trusted to name paths.
        raise InvalidInput(f"{name!r} is a part of a built-in pipeline, and cannot be submitted on its own")
    if remote and policy.typed and registry.find(name) is None:
        # Only the model knows which fields name a repository, and a worker cannot tell who submitted.
        raise InvalidInput(
            f"this server cannot check a payload for {name!r}; list its module in its BRAKELINE_IMPORTS"
        )
    if supersede is not None and not (
        isinstance(supersede, str) and supersede.isprintable() and 0 < len(supersede) <= ids.LONGEST
    ):
        raise InvalidInput(f"supersede takes a key of 1 to {ids.LONGEST} printable characters")
    return NewJob(
        ids.fresh(name) if job_id is None else ids.checked(job_id),
        policy,
        "null",
        bounds.count("priority", priority, 0, HIGHEST_PRIORITY),
        _start_time(run_at),
        supersede,
        partition="" if partition is None else bounds.key("partition", partition),
        start_within=start_within,
        **lineage.fields(),
    )
