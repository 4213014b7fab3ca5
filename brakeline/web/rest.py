"""The routes under `/api`."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any, Literal

from fastapi import APIRouter, HTTPException, Query

from brakeline.api import browsing, figures, history, items, operations, remote, reviews, scans
from brakeline.api.jobs import get
from brakeline.errors import InvalidInput, NotFound
from brakeline.ledger.strikes import Hold
from brakeline.ledger.words import Status
from brakeline.web import schemas
from brakeline.web.answers import Json, Text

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
_MEDIA = {
    "json": "application/json",
    "sarif": "application/sarif+json",
    "html": "text/html",
    "markdown": "text/markdown",
    "text": "text/plain",
}
# The report has a policy of its own, which allows one script. The sandbox keeps it from the dashboard.
_REPORT_POLICY = "sandbox allow-scripts; frame-ancestors 'none'"

router = APIRouter(
    prefix="/api",
    responses={code: {"description": text, "content": _PROBLEM} for code, text in _PROBLEMS.items()},
)

Limit = Annotated[int, Query(ge=1, le=browsing.PAGE_LIMIT)]


@contextmanager
def _conflicts() -> Iterator[None]:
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
    retrying: Annotated[bool, Query(description="Only live jobs past their first attempt.")] = False,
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
def cancel_job(job_id: str) -> Json:
    """End the job and its children. One that has already ended stays as it is."""
    return Json(browsing.describe(get(job_id).cancel()))


@router.post("/jobs/{job_id:text}/retry", response_model=schemas.Job)
def retry_job(job_id: str) -> Json:
    """Grant a failed job one more attempt, within the circuit breaker."""
    with _conflicts():
        return Json(browsing.describe(get(job_id).retry()))


@router.post("/jobs/{job_id:text}/rerun", response_model=schemas.Job)
def rerun_job(job_id: str, how: schemas.Rerun | None = None) -> Json:
    """Make a new job from one that has ended, and return the new one."""
    with _conflicts():
        return Json(browsing.describe(get(job_id).rerun(from_failed=bool(how and how.from_failed))))


@router.get(
    "/jobs/{job_id:text}/report",
    response_class=Text,
    responses={200: {"content": {media: {} for media in _MEDIA.values()}}},
)
def get_report(job_id: str, format: Literal["json", "sarif", "html", "markdown", "text"] = "json") -> Text:
    """The report of a finished scan or review. Only a scan has `html`."""
    with _conflicts():
        report = remote.report(job_id, format)
    return Text(report, headers={"content-security-policy": _REPORT_POLICY}, media_type=_MEDIA[format])


@router.get("/jobs/{job_id:text}/diff", response_class=Text)
def get_diff(job_id: str) -> Text:
    """The unified diff that a review read, however the review ended."""
    with _conflicts():
        return Text(reviews.review_diff(job_id))


@router.post("/jobs/{job_id:text}/findings/{finding_id:text}/dismiss", response_model=schemas.Finding)
def dismiss_finding(job_id: str, finding_id: str) -> Json:
    """Mark a review's finding wrong, so that later reviews of the repository drop it."""
    with _conflicts():
        reviews.dismiss_finding(job_id, finding_id)
    return Json({"id": finding_id, "wrong": True})


@router.post("/jobs/{job_id:text}/findings/{finding_id:text}/restore", response_model=schemas.Finding)
def restore_finding(job_id: str, finding_id: str) -> Json:
    with _conflicts():
        reviews.restore_finding(job_id, finding_id)
    return Json({"id": finding_id, "wrong": False})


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


@router.get("/repos", response_model=list[schemas.Repo])
def list_repos() -> Json:
    return Json(history.repos())


@router.get("/repos/{name:text}", response_model=schemas.RepoWithScans)
def get_repo(name: str) -> Json:
    """With its scans, from the newest."""
    repo, past = history.repo(name)
    return Json(repo | {"scans": [scan.to_dict() for scan in past]})


@router.get("/groups", response_model=list[schemas.Group])
def list_groups() -> Json:
    return Json(history.groups())


@router.get("/items", response_model=list[schemas.ItemSummary])
def list_items(
    repo: str = "",
    state: Literal["done", "verified"] | None = None,
    hold: Hold | None = None,
    limit: Limit = 100,
    offset: Annotated[int, Query(ge=0, le=10**9)] = 0,
) -> Json:
    """The oldest first, which is the order of the sweep."""
    found = items.list_items(repo=repo or None, state=state, hold=hold, limit=limit, offset=offset)
    return Json([item.to_dict(detail=False) for item in found])


@router.post("/items", response_model=schemas.Item)
def mark_item_done(new: schemas.NewItem) -> Json:
    """Put an item on the board, at `ref` of a registered repository or the head of its default branch."""
    return Json(items.mark_done(new.key, new.repo, new.ref).to_dict())


@router.get("/items/{key:text}", response_model=schemas.Item)
def get_item(key: str) -> Json:
    return Json(items.get_item(key).to_dict())


@router.post("/items/{key:text}/release", response_model=schemas.Item)
def release_item(key: str) -> Json:
    """Give it three new strikes."""
    items.release_items(key)
    return Json(items.get_item(key).to_dict())


@router.get("/cache", response_model=schemas.Cache)
def get_cache() -> Json:
    return Json(scans.cache_status())


@router.delete("/cache", response_model=schemas.Cleared)
def clear_cache() -> Json:
    return Json({"deleted": scans.clear_cache()})


@router.get("/retries", response_model=schemas.Retries)
def get_retry_figures() -> Json:
    return Json(figures.retry_figures())


@router.get("/status", response_model=dict[str, Any])
def get_status() -> Json:
    """What `brakeline status --json` prints."""
    return Json(operations.status())
