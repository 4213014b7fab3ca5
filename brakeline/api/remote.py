"""What HTTP and MCP callers can ask for. They may name a repository only as it was registered."""

from typing import Any

from brakeline.api import reviews, scans, submitting
from brakeline.api.jobs import Job, get
from brakeline.errors import InvalidInput

NESTING = 100
_REPORTS = {"scan": scans.scan_report, "review": reviews.review_report}


def _check_nesting(payload: Any) -> None:
    """What is nested nearly as deeply as Python can bear could be stored, and then never shown."""
    level = [payload]
    for _ in range(NESTING + 1):
        nested = (
            each.values() if isinstance(each, dict) else each
            for each in level
            if isinstance(each, dict | list)
        )
        if not (level := [value for values in nested for value in values]):
            return
    raise InvalidInput(f"the payload is nested more than {NESTING} levels deep")


def submit(pipeline: str, payload: Any = None, job_id: str | None = None, **options: Any) -> Job:
    """Any spelling of a known `job_id` returns the job that exists."""
    _check_nesting(payload)
    new = submitting.prepare(pipeline, payload, job_id, remote=True, **options)
    return new if isinstance(new, Job) else submitting.store(new)


def report(job_id: str, format: str) -> str:
    job = get(job_id)
    if job.pipeline not in _REPORTS:
        raise InvalidInput(f"{job.id} has no report: only a scan or a review has one")
    if job.pruned:
        raise InvalidInput(f"{job.id} has no report: it was pruned")
    return _REPORTS[job.pipeline](job.id, format)
