"""The sweep's board, one item, and release."""

from typing import Annotated, Literal

from fastapi import APIRouter, Form, Query, Request, Response

from brakeline.api import browsing
from brakeline.errors import InvalidInput
from brakeline.pipeline.repos import api
from brakeline.pipeline.verify.api import items, sweeping
from brakeline.pipeline.verify.ledger import strikes
from brakeline.pipeline.verify.ledger.items import seen_as
from brakeline.web.pages import rendering

router = APIRouter()

_PAGE = 50
_CHECKS = 30

NAVIGATION = {"Board": "/board"}
FILTERS = {"item_page": strikes.item_page}
GLOBALS = {
    "list_items": items.list_items,
    "why_item": items.why_item,
    "item_seen_as": seen_as,
    "strike_limit": strikes.LIMIT,
}


@router.get("/board")
def board(
    request: Request,
    show: Literal["waiting", "gave_up", "cooldown", "running", "verified"] = "waiting",
    repo: str = "",
    search: str = "",
    offset: Annotated[int, Query(ge=0, le=10**9)] = 0,
) -> Response:
    state, hold = "verified" if show == "verified" else "done", show if show in set(strikes.Hold) else None
    found = items.list_items(
        repo=repo or None,
        state=state,
        hold=hold,
        limit=_PAGE + 1,
        offset=offset,
        search=search,
        newest_first=show == "verified",
    )
    counts = items.count_items(repo=repo or None)
    return rendering.page(
        request,
        "verify/board.html",
        items=found[:_PAGE],
        has_more=bool(found[_PAGE:]),
        search=search,
        obstacle=items.sweep_obstacle(),
        counts=counts | {"waiting": sum(counts.values()) - counts["verified"]},
        show=show,
        repo=repo,
        repos=[each.name for each in api.list_repos()],
        offset=offset,
        page_size=_PAGE,
        sweep=sweeping.heartbeat(),
        paused=browsing.pipeline_names()[strikes.PIPELINE],
    )


@router.get("/board/item")
def one_item(request: Request, key: str) -> Response:
    item = items.get_item(key)
    return rendering.page(
        request,
        "verify/item.html",
        item=item,
        checks=item.checks[::-1][:_CHECKS],
        registered=item.repo in {each.name for each in api.list_repos()},
    )


@router.post("/board/release")
def release(
    key: Annotated[str, Form()],
    seen: Annotated[str | None, Form()] = None,
    back: Annotated[str, Form()] = "/board",
) -> Response:
    try:
        items.release_as_seen(key, seen or seen_as(items.get_item(key)))
    except InvalidInput as refusal:
        return rendering.go(back, str(refusal), bad=True)
    return rendering.go(back, f"Released {key}. The sweep will check it again, with three new strikes.")


@router.post("/board/done")
def mark_done(
    key: Annotated[str, Form()], seen: Annotated[str, Form()], ref: Annotated[str, Form()] = ""
) -> Response:
    item, back = items.get_item(key), strikes.item_page(key)
    if not ref.strip():  # the default branch may lack the work, and pass
        return rendering.go(back, "Name the branch or commit that has the fix.", bad=True)
    try:
        commit = items.move_as_seen(item, ref.strip(), seen).commit
    except InvalidInput as refusal:
        return rendering.go(back, str(refusal), bad=True)
    if commit == item.commit:
        return rendering.go(back, f"That is still {commit[:12]}, the commit that it has.", bad=True)
    return rendering.go(back, f"The sweep will check {key} at {commit[:12]}, with three new strikes.")
