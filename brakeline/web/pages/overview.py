"""The first page: what needs a person, then how everything stands."""

from fastapi import APIRouter, Request, Response

from brakeline.api import figures, items, operations
from brakeline.ledger.brakes import BREAKER
from brakeline.ledger.words import Status
from brakeline.web.pages import charts, rendering

router = APIRouter()

_LISTED = 5


@router.get("/")
def overview(request: Request) -> Response:
    status, census = operations.status(), figures.census()
    failure_count, failures = figures.open_failures(_LISTED)
    last_counts, _ = figures.on_last_attempt()
    columns, top = charts.columns(figures.outcomes(periods=24, seconds=3600))
    return rendering.page(
        request,
        "overview.html",
        status=status,
        overdue=operations.overdue(status),
        failures=failures,
        failure_count=failure_count,
        most_counted=figures.MOST_COUNTED,
        news_days=figures.NEWS_DAYS,
        given_up=items.list_items(state="done", hold="gave_up", limit=_LISTED + 1),
        listed=_LISTED,
        states={state.value: census.in_state(state) for state in Status},
        retrying=census.retrying.total(),
        on_last_attempt=sum(last_counts.values()),
        attempts={count: census.attempts[count] for count in range(1, BREAKER + 1)},
        brakes=figures.brakes(),
        columns=columns,
        top=top,
    )
