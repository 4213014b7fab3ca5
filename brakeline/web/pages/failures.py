"""The open failures by group, and acting on a whole group."""

from typing import Annotated

from fastapi import APIRouter, Form, Request, Response

from brakeline.api import stats, triage
from brakeline.errors import NotFound
from brakeline.web.pages import rendering

router = APIRouter()


@router.get("/failures")
def failure_list(request: Request, pipeline: str = "", since: str = "", alerting: bool = False) -> Response:
    now = stats.ledger_time()
    try:
        groups = triage.list_failures(pipeline=pipeline.strip() or None, since=since or None)
    except NotFound:  # it is only a part of a name
        groups = triage.list_failures(since=since or None)
        groups = [group for group in groups if pipeline.strip().lower() in group["pipeline"].lower()]
    quiet = stats.quiet_pipelines() if alerting else []
    groups = [group for group in groups if group["pipeline"] not in quiet]
    retrying = triage.count_retrying(since or None) if groups else {}
    return rendering.page(
        request,
        "failures.html",
        groups=groups,
        retrying=retrying,
        now=now,
        pipeline=pipeline,
        since=since,
        alerting=alerting,
    )


@router.post("/failures")
def act_on_group(
    request: Request,
    action: Annotated[triage.Action, Form()],
    group: Annotated[str, Form()],
    before: Annotated[float, Form(allow_inf_nan=False)],
    since: Annotated[str, Form()] = "",
    after: Annotated[str, Form()] = "",
    dry_run: Annotated[bool, Form()] = False,
    done: Annotated[int, Form(ge=0)] = 0,
    at_breaker: Annotated[int, Form(ge=0)] = 0,
    seen: Annotated[int, Form(ge=0)] = 0,
) -> Response:
    """Two seconds' worth at a time. The page that shows the progress sends the form for the rest."""
    part = triage.act_on_jobs(
        action,
        group=group,
        since=since or None,
        from_failed=True,
        dry_run=dry_run,
        seconds=2,
        before=before,
        after=after,
    )
    part.matched, seen = seen + part.matched, seen + part.done + part.at_breaker + part.refused
    part.done, part.at_breaker = done + part.done, at_breaker + part.at_breaker
    if part.after is None:
        return rendering.go("/failures", part.summary, bad=part.done < part.matched)
    rest = {
        "action": action,
        "group": group,
        "before": before,
        "since": since,
        "after": part.after,
        "dry_run": dry_run,
    }
    rest |= {"done": part.done, "at_breaker": part.at_breaker, "seen": seen}
    return rendering.page(request, "progress.html", part=part, rest=rest)
