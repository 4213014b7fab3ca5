"""The routes under `/api` for items."""

from datetime import datetime
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query
from pydantic import BaseModel

from brakeline.pipeline.verify.api import items
from brakeline.pipeline.verify.ledger.strikes import Hold
from brakeline.web.responses import Json
from brakeline.web.rest import Limit, Seen, conflicts
from brakeline.web.schemas import Body, Name

router = APIRouter()


class NewItem(Body):
    key: Name
    repo: Name
    ref: Name | None = None


class ItemSummary(BaseModel):
    key: str
    repo: str
    commit: str
    state: Literal["done", "verified"]
    strikes: int
    hold: Hold | None
    held_until: datetime | None
    reason: str | None
    series: int
    done_at: datetime
    verified_at: datetime | None


class Item(ItemSummary):
    why: str
    seen: str
    checks: list[dict[str, Any]]


@router.get("/items", response_model=list[ItemSummary])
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


@router.post("/items", response_model=Item)
def mark_item_done(new: NewItem) -> Json:
    """Put an item on the board, at `ref` of a registered repository or the head of its default branch."""
    return Json(items.mark_done(new.key, new.repo, new.ref).to_dict())


@router.get("/items/{key:text}", response_model=Item)
def get_item(key: str) -> Json:
    return Json(items.get_item(key).to_dict())


@router.post("/items/{key:text}/release", response_model=Item)
def release_item(key: str, seen: Seen = None) -> Json:
    """Give it three new strikes."""
    key = items.get_item(key).key
    with conflicts():
        items.release_as_seen(key, seen)
    return Json(items.get_item(key).to_dict())
