"""The schedules, and pausing one or running it now."""

from typing import Annotated, Literal

from fastapi import APIRouter, Form, Request, Response

from brakeline.api import schedules
from brakeline.errors import InvalidInput
from brakeline.web.pages import rendering

router = APIRouter()


@router.get("/schedules")
def schedule_list(request: Request) -> Response:
    return rendering.page(request, "schedules.html", schedules=schedules.list_schedules())


@router.post("/schedules")
def act_on_schedule(
    action: Annotated[Literal["pause", "resume", "run"], Form()],
    name: Annotated[str, Form()],
    seen: Annotated[str | None, Form()] = None,
) -> Response:
    try:
        job = schedules.run(name, seen) if action == "run" else getattr(schedules, action)(name)
    except InvalidInput as refusal:
        return rendering.go("/schedules", str(refusal), bad=True)
    return rendering.go("/schedules", f"Submitted {job.id}." if job else f"{action.title()}d {name}.")
