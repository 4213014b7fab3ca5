"""The first page: what needs a person, then how everything stands."""

from fastapi import APIRouter, Request, Response

from brakeline.api import operations, stats
from brakeline.core.brakes import BREAKER
from brakeline.core.states import Status
from brakeline.web.pages import charts, rendering, slow_counts

router = APIRouter()

_LISTED = 5


@router.get("/")
def overview(request: Request) -> Response:
    backlog, surveyed_at = slow_counts.read(operations.count_backlog)
    status = operations.status(backlog)
    census, counted_at = slow_counts.read(stats.census)
    outcomes, charted_at = slow_counts.read(stats.outcomes, 24, 3600)
    failure_count, failures = stats.open_failures(_LISTED)
    (last_counts, _), last_counted_at = slow_counts.read(stats.on_last_attempt)
    return rendering.page(
        request,
        "overview.html",
        status=status,
        overdue=operations.overdue(status),
        failures=failures,
        failure_count=failure_count,
        most_counted=stats.MOST_COUNTED,
        news_days=stats.NEWS_DAYS,
        listed=_LISTED,
        states={state.value: census.in_state(state) for state in Status},
        retrying=census.retrying.total(),
        on_last_attempt=sum(last_counts.values()),
        attempts={count: census.attempts[count] for count in range(1, BREAKER + 1)},
        brakes=stats.brakes(),
        outcomes=charts.columns(outcomes),
        counted_at=counted_at,
        charted_at=charted_at,
        surveyed_at=surveyed_at,
        last_counted_at=last_counted_at,
    )
