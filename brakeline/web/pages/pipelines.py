"""The pipelines and tasks, each one's charts, and pausing one."""

from typing import Annotated, Literal

from fastapi import APIRouter, Form, Request, Response

from brakeline.api import browsing, operations, stats
from brakeline.core.states import Status
from brakeline.web.pages import charts, rendering, slow_counts

router = APIRouter()

# How many periods, of how many seconds.
_WINDOWS = {"hour": (30, 120), "day": (24, 3600), "week": (28, 6 * 3600)}


@router.get("/pipelines")
def pipeline_list(request: Request, search: str = "") -> Response:
    census, counted_at = slow_counts.read(stats.census)
    paused = browsing.pipeline_names()
    used = {name for name, _ in census.jobs}
    names = used | {name for name in paused if paused[name] or not browsing.is_internal(name)}
    return rendering.page(
        request,
        "pipelines.html",
        names=sorted(name for name in names if search.strip().lower() in name.lower()),
        search=search,
        paused=paused,
        counts=census.jobs,
        counted_at=counted_at,
        served=browsing.served_pipelines(),
        statuses=[each.value for each in Status],
    )


@router.get("/pipelines/{name:text}")
def one_pipeline(request: Request, name: str, last: Literal["hour", "day", "week"] = "day") -> Response:
    count, seconds = _WINDOWS[last]
    periods, counted_at = slow_counts.read(stats.history, name, count, seconds)
    return rendering.page(
        request,
        "pipeline.html",
        name=name,
        paused=browsing.pipeline_names().get(name),
        last=last,
        counted_at=counted_at,
        windows=list(_WINDOWS),
        seconds=seconds,
        sampled=stats.SAMPLED,
        ended=charts.columns([(each.start, each.endings) for each in periods]),
        failed=charts.columns([(each.start, {"failed": each.endings["failed"]}) for each in periods]),
        waits=charts.durations([(each.start, each.waits) for each in periods]),
        runs=charts.durations([(each.start, each.runs) for each in periods]),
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
