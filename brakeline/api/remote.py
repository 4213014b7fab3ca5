"""What HTTP and MCP callers can ask for. They may name a repository only as it was registered."""

from typing import Any

from brakeline.api import submitting
from brakeline.api.jobs import Job
from brakeline.errors import InvalidInput

NESTING = 100


def check_nesting(payload: Any) -> None:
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
    check_nesting(payload)
    new = submitting.prepare(pipeline, payload, job_id, remote=True, **options)
    return new if isinstance(new, Job) else submitting.store(new)
