"""The list of jobs, one job, the pipelines, and what a person can do to them."""

from collections.abc import Callable
from datetime import UTC, datetime
from typing import Annotated, Literal

from fastapi import APIRouter, Form, Request, Response

from brakeline.api import browsing, operations, stats
from brakeline.api.jobs import Job, get
from brakeline.core import registry, serialization
from brakeline.core.states import Status
from brakeline.errors import InvalidInput
from brakeline.ledger.alerts import job_page
from brakeline.web.pages import rendering

router = APIRouter()

_RECEIPTS = 100
_CHILDREN = 25
_PREVIEW_CHARACTERS = 20_000
_ACTIONS: dict[str, tuple[str, Callable[[Job], Job]]] = {
    "cancel": ("Cancelled", Job.cancel),
    "retry": ("Retried", Job.retry),
    "rerun": ("Reran", Job.rerun),
    "rerun_from_failed": ("Reran", lambda job: job.rerun(from_failed=True)),
}


@router.get("/jobs")
def job_list(
    request: Request,
    search: str = "",
    pipeline: str = "",
    status: str = "",
    parent: str = "",
    children: bool = False,
    retrying: bool = False,
    cursor: str = "",
) -> Response:
    names = {"search": search, "pipeline": pipeline, "status": status, "parent": parent}
    flags = {"children": children, "retrying": retrying}
    found = browsing.find_jobs(
        search=search,
        pipeline=pipeline,
        status=status,
        parent=parent,
        children=children,
        retrying=retrying,
        cursor=cursor,
    )
    return rendering.page(
        request,
        "jobs.html",
        found=found,
        wanted={**names, **flags},
        cursor=cursor,
        pipelines=browsing.pipeline_names(),
        statuses=[each.value for each in Status],
    )


@router.get("/jobs/{job_id:text}")
def one_job(request: Request, job_id: str) -> Response:
    job = get(job_id)
    receipts, receipt_count = browsing.last_receipts(job, _RECEIPTS)
    payload, result = browsing.previews(job, _PREVIEW_CHARACTERS)
    now = datetime.now(UTC)
    return rendering.page(
        request,
        "job.html",
        job=job,
        why=browsing.why(job),
        phases=browsing.phase_names(job),
        runs=[
            (each, max(0, ((each.finished_at or now) - each.started_at).total_seconds())) for each in receipts
        ],
        receipt_count=receipt_count,
        child_counts=browsing.count_children(job),
        children=browsing.telling_children(job, _CHILDREN),
        successors=browsing.successors(job, _CHILDREN),
        payload=payload,
        result=result,
        results=browsing.result_previews(job, _PREVIEW_CHARACTERS),
    )


@router.post("/jobs")
def act_on_jobs(
    action: Annotated[Literal["cancel", "retry", "rerun", "rerun_from_failed"] | None, Form()] = None,
    job: Annotated[list[str], Form(max_length=browsing.PAGE_LIMIT)] = [],  # noqa: B006 (FastAPI copies it)
    back: Annotated[str, Form()] = "/jobs",
) -> Response:
    """One that is refused does not hold up the others."""
    if not (job and action):
        return rendering.go(back, "Select at least one job first.", bad=True)
    verb, act = _ACTIONS[action]
    done, refusals = [], []
    for job_id in dict.fromkeys(job):
        try:
            found = get(job_id)
            if action == "cancel" and found.ended_at is not None:
                raise InvalidInput(f"{found.id} had already ended")
            done.append(act(found))
        except InvalidInput as refusal:
            refusals.append(str(refusal))
    if len(job) == 1:
        note = refusals[0] if refusals else f"{verb} {job[0]}."
        return rendering.go(
            job_page(done[0].id) if done and "rerun" in action else back, note, bool(refusals)
        )
    more = f", and {len(refusals) - 1} more" * (len(refusals) > 1)
    note = f"{verb} {len(done)} of {len(job)} jobs." + (f" Refused: {refusals[0]}{more}." if refusals else "")
    return rendering.go(back, note, bool(refusals))


@router.post("/signals")
def signal_job(
    job: Annotated[str, Form()], name: Annotated[str, Form()], data: Annotated[str, Form()] = "null"
) -> Response:
    try:
        get(job).signal(name, serialization.from_json(data.strip() or "null", "the signal's data"))
    except InvalidInput as refusal:
        return rendering.go(job_page(job), str(refusal), bad=True)
    return rendering.go(job_page(job), f"Sent the signal {name}.")


@router.get("/pipelines")
def pipeline_list(request: Request) -> Response:
    workers = operations.status()["workers"]
    census, paused = stats.census(), browsing.pipeline_names()
    used = {name for name, _ in census.jobs}
    return rendering.page(
        request,
        "pipelines.html",
        # A part of another pipeline is listed once it has had a job.
        names=sorted(used | {name for name in paused if paused[name] or not registry.is_part(name)}),
        paused=paused,
        counts=census.jobs,
        served={name for each in workers if not each["one_shot"] for name in each["pipelines"]},
        statuses=[each.value for each in Status],
    )


@router.post("/pipelines")
def act_on_pipeline(
    action: Annotated[Literal["pause", "resume", "lift"], Form()],
    pipeline: Annotated[str, Form()],
    back: Annotated[str, Form()] = "/pipelines",
) -> Response:
    if action == "lift":
        phases = operations.lift(pipeline)
        return rendering.go(
            back, f"Lifted the hold on {pipeline}." if phases else f"{pipeline} was not held."
        )
    if action == "pause":
        operations.pause(pipeline)
        return rendering.go(back, f"Paused {pipeline}. Its running phases finish, and no more start.")
    operations.resume(pipeline)
    return rendering.go(back, f"Resumed {pipeline}.")
