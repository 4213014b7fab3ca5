"""The list of jobs, one job, and what a person can do to them."""

from typing import Annotated

from fastapi import APIRouter, Form, Request, Response

from brakeline.api import actions, browsing, timeline
from brakeline.api.jobs import get
from brakeline.core import serialization
from brakeline.core.states import Status
from brakeline.errors import InvalidInput, Locked
from brakeline.ledger.alerts import job_page
from brakeline.web.pages import rendering

router = APIRouter()

_RECEIPTS = 100
_CHILDREN = 25
_PREVIEW_CHARACTERS = 20_000
_VERBS = {"cancel": "Cancelled", "retry": "Retried", "rerun": "Reran", "rerun_from_failed": "Reran"}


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
        children=children or bool(pipeline),
        retrying=retrying,
        cursor=cursor,
        counted=True,
    )
    return rendering.page(
        request,
        "jobs.html",
        found=found,
        most_counted=browsing.MOST_COUNTED,
        wanted={**names, **flags},
        cursor=cursor,
        pipelines=dict(
            sorted(browsing.pipeline_names().items(), key=lambda each: browsing.is_internal(each[0]))
        ),
        statuses=[each.value for each in Status],
    )


@router.get("/jobs/{job_id:text}")
def one_job(request: Request, job_id: str) -> Response:
    job = get(job_id)
    offer = actions.offers([job])[job.id]
    spans, left_out = timeline.spans(job, _RECEIPTS)
    payload, result = browsing.previews(job, _PREVIEW_CHARACTERS)
    is_stranded = job.parent_id and job.reason and not offer.actions
    return rendering.page(
        request,
        "job.html",
        job=job,
        offer=offer,
        root=root if is_stranded and (root := get(job._row.root_id)).reason else None,
        why=browsing.why(job),
        phases=browsing.phase_names(job),
        spans=spans,
        width=max([0.001, *(each.start + each.seconds - spans[0].start for each in spans)]),
        left_out=left_out,
        child_counts=browsing.count_children(job),
        children=browsing.telling_children(job, _CHILDREN),
        successors=browsing.successors(job, _CHILDREN),
        payload=payload,
        result=result,
        results=browsing.result_previews(job, _PREVIEW_CHARACTERS),
    )


@router.post("/jobs")
def act_on_jobs(
    action: Annotated[actions.Action | None, Form()] = None,
    job: Annotated[list[str], Form(max_length=browsing.PAGE_LIMIT)] = [],  # noqa: B006 (FastAPI copies it)
    seen: Annotated[list[str], Form(max_length=browsing.PAGE_LIMIT)] = [],  # noqa: B006
    back: Annotated[str, Form()] = "/jobs",
) -> Response:
    """One that is refused does not hold up the others. Each of `seen` is an offer's, and its job's id."""
    if not (job and action):
        return rendering.go(back, "Select at least one job first.", bad=True)
    verb, shown = _VERBS[action], {each.partition(" ")[2]: each.partition(" ")[0] for each in seen}
    found, done, refusals = [], [], []
    for job_id in dict.fromkeys(job):  # all are read first, since cancelling one may end the next
        try:
            found.append(get(job_id))
        except InvalidInput as refusal:
            refusals.append(str(refusal))
    for each in found:
        try:
            done.append(actions.act(action, each, shown.get(each.id)))
        except (InvalidInput, Locked) as refusal:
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
        actions.signal(get(job), name, serialization.from_json(data.strip() or "null", "the signal's data"))
    except InvalidInput as refusal:
        return rendering.go(job_page(job), str(refusal), bad=True)
    return rendering.go(job_page(job), f"Sent the signal {name}.")
