"""The routes under `/api`."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any, Literal

from fastapi import APIRouter, HTTPException, Query

from brakeline.api import actions, browsing, operations, remote, schedules, stats, triage
from brakeline.api.jobs import get
from brakeline.core.states import Status
from brakeline.errors import InvalidInput, NotFound
from brakeline.web import schemas
from brakeline.web.responses import Json

_PROBLEMS = {
    400: "The body cannot be read",
    401: "The token is missing or wrong",
    403: "The request came from another site",
    404: "Nothing has that name",
    409: "Its state does not allow that",
    413: "The body is too large",
    422: "The input is refused",
    429: "Too many requests",
    502: "Git cannot reach the repository",
    503: "The ledger cannot be reached",
}
_PROBLEM = {"application/json": {"schema": schemas.Problem.model_json_schema()}}
PROBLEMS: dict[int | str, dict[str, Any]] = {
    code: {"description": text, "content": _PROBLEM} for code, text in _PROBLEMS.items()
}

router = APIRouter()

Limit = Annotated[int, Query(ge=1, le=browsing.PAGE_LIMIT)]
Seen = Annotated[
    str | None,
    Query(
        max_length=400,
        description="The `seen` that was read, or a schedule's `last_job`. 409 if that is stale.",
    ),
]


@contextmanager
def conflicts() -> Iterator[None]:
    """For a request that is well formed, so that any refusal is about the job's state."""
    try:
        yield
    except NotFound:
        raise
    except InvalidInput as refusal:
        raise HTTPException(409, str(refusal)) from None


@router.post("/jobs", response_model=schemas.Job)
def submit_job(new: schemas.NewJob) -> Json:
    """Store a job. A known `job_id` returns the job that exists, so the request is safe to repeat."""
    return Json(browsing.describe(remote.submit(**vars(new))))


@router.get("/jobs", response_model=schemas.JobPage)
def list_jobs(
    pipeline: str = "",
    status: Status | None = None,
    search: Annotated[str, Query(description="Part of an id, or any attempt's spelling of one.")] = "",
    parent: Annotated[str, Query(description="List this job's children.")] = "",
    children: Annotated[bool, Query(description="Include every job's children.")] = False,
    retrying: Annotated[bool, Query(description="Only live jobs that have had a retry.")] = False,
    cursor: Annotated[str, Query(description="The `next_cursor` of the page before.")] = "",
    limit: Limit = 50,
) -> Json:
    """The newest first."""
    page = browsing.find_jobs(
        pipeline=pipeline,
        status=status,
        search=search,
        parent=parent,
        children=children,
        retrying=retrying,
        cursor=cursor,
        limit=limit,
    )
    return Json({"jobs": [job.to_dict(detail=False) for job in page.jobs], "next_cursor": page.next_cursor})


@router.get("/jobs/{job_id:text}", response_model=schemas.Job)
def get_job(job_id: str) -> Json:
    return Json(browsing.describe(get(job_id)))


@router.post("/jobs/{job_id:text}/cancel", response_model=schemas.Job)
def cancel_job(job_id: str, seen: Seen = None) -> Json:
    """End the job and its children. One that has already ended stays as it is."""
    with conflicts():
        return Json(browsing.describe(get(job_id).cancel(seen=seen)))


@router.post("/jobs/{job_id:text}/retry", response_model=schemas.Job)
def retry_job(job_id: str, seen: Seen = None) -> Json:
    """Grant a failed job one more attempt, within the circuit breaker, unless it has been rerun."""
    with conflicts():
        return Json(browsing.describe(actions.act("retry", get(job_id), seen).refresh()))


@router.post("/jobs/{job_id:text}/rerun", response_model=schemas.Job)
def rerun_job(job_id: str, how: schemas.Rerun | None = None, seen: Seen = None) -> Json:
    """Make a new job from one that has ended, and return the new one."""
    with conflicts():
        return Json(browsing.describe(get(job_id).rerun(**vars(how or schemas.Rerun()), seen=seen)))


@router.post("/jobs/{job_id:text}/signal", response_model=schemas.Job)
def signal_job(job_id: str, signal: schemas.Signal) -> Json:
    """Send a live job a signal. A repeat changes nothing."""
    remote.check_nesting(signal.data)
    with conflicts():
        return Json(browsing.describe(get(job_id).signal(signal.name, signal.data)))


@router.get("/schedules", response_model=list[dict[str, Any]])
def list_schedules() -> Json:
    """What `brakeline schedules --json` prints."""
    return Json(schedules.list_schedules())


@router.post("/schedules/{name:text}/{action}", response_model=schemas.ScheduleAction)
def act_on_schedule(name: str, action: Literal["pause", "resume", "run"], seen: Seen = None) -> Json:
    with conflicts():
        job = schedules.run(name, seen) if action == "run" else getattr(schedules, action)(name)
    return Json({"name": name, "job_id": job and job.id})


@router.get("/failures", response_model=list[schemas.FailureGroup])
def list_failures(pipeline: str = "", since: str = "") -> Json:
    """The open failures, by pipeline, phase, error class and the place that raised."""
    return Json(triage.list_failures(pipeline=pipeline or None, since=since or None))


@router.post("/bulk", response_model=triage.Progress)
def act_on_jobs(asked: schemas.Bulk) -> Json:
    """Works for up to ten seconds. If the answer has `after`, send that and its `before` to go on."""
    return Json(vars(triage.act_on_jobs(**vars(asked), seconds=10)))


@router.post("/pipelines/{name:text}/lift", response_model=list[str])
def lift_outage_brake(name: str) -> Json:
    """Returns the phases that it held."""
    return Json(operations.lift(name))


@router.get("/pipelines", response_model=list[schemas.Pipeline])
def list_pipelines() -> Json:
    return Json([{"name": name, "paused": paused} for name, paused in browsing.pipeline_names().items()])


@router.post("/pipelines/{name:text}/pause", response_model=schemas.Pipeline)
def pause_pipeline(name: str) -> Json:
    """Start no more of its phases. Running ones finish."""
    operations.pause(name)
    return Json({"name": name, "paused": True})


@router.post("/pipelines/{name:text}/resume", response_model=schemas.Pipeline)
def resume_pipeline(name: str) -> Json:
    operations.resume(name)
    return Json({"name": name, "paused": False})


@router.get("/retries", response_model=schemas.Retries)
def get_retry_figures() -> Json:
    return Json(stats.retry_stats())


@router.get("/status", response_model=dict[str, Any])
def get_status() -> Json:
    """What `brakeline status --json` prints."""
    return Json(operations.status())
