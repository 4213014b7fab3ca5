"""What the MCP tools that name a repository share."""

from typing import Annotated

from pydantic import Field

from brakeline.api import browsing
from brakeline.api.jobs import Job
from brakeline.errors import InvalidInput
from brakeline.mcp_server import temporary_workers
from brakeline.mcp_server.tools import Json

# Most clients give up on a call after a minute.
Wait = Annotated[int, Field(ge=0, le=600, description="Seconds to wait for the job to end.")]
Offset = Annotated[int, Field(ge=0)]
Limit = Annotated[int, Field(ge=1, le=100)]
Repo = Annotated[
    str, Field(description="A registered name, as list_repositories gives it. Not a path or URL.")
]

WAIT_SECONDS = 45
LISTED = 20


def finished(job: Job, pipeline: str, seconds: int, ask_again: str) -> Json | None:
    """None once there is a result to read. Otherwise, what to tell the caller."""
    if job.pipeline != pipeline:
        raise InvalidInput(f"{job.id} is a job of the pipeline {job.pipeline!r}, not a {pipeline}")
    if job.ended_at is None:
        temporary_workers.attend(job)
        try:
            job.wait(seconds)
        except TimeoutError:
            job.refresh()
    if job.ended_at is None:
        return {"job_id": job.id, "status": job.status, "why": browsing.why(job), "next": f"call {ask_again}"}
    if job.pruned:
        raise InvalidInput(f"{job.id} has no report: it was pruned")
    if job.status != "succeeded":
        raise InvalidInput(f"{job.id} {job.status}: {job.error}; explain_job tells more")
    return None
