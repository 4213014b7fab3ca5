"""Finds the job behind a past scan or review, or says why it has no report."""

from typing import Any

from brakeline.api.jobs import Job, get
from brakeline.errors import InvalidInput


def job_of(pipeline: str, job_id: str) -> Job:
    job = get(job_id)
    if job.pipeline != pipeline:
        raise InvalidInput(f"{job.id} is a job of the pipeline {job.pipeline!r}, not a {pipeline}")
    return job


def result_of(pipeline: str, job_id: str) -> dict[str, Any]:
    job = job_of(pipeline, job_id)
    if job.status != "succeeded":
        raise InvalidInput(f"{job.id} has no report: it is {job.status}; see `brakeline jobs show {job.id}`")
    result: dict[str, Any] = job.result
    return result
