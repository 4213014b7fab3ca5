"""The health checks, and the route that Prometheus reads."""

from fastapi import APIRouter, Response
from prometheus_client.exposition import generate_latest

from brakeline.api import stats
from brakeline.errors import BrakelineError
from brakeline.web import metrics
from brakeline.web.responses import Json

router = APIRouter()


@router.head("/health/live", include_in_schema=False)
@router.get("/health/live")
async def live() -> Json:
    """The process answers. It asks nothing of the ledger, so an outage restarts no server."""
    return Json({"status": "live"})


@router.head("/health/ready", include_in_schema=False)
@router.get("/health/ready", responses={503: {"description": "The ledger cannot be used"}})
def ready() -> Json:
    """The ledger answers. A submit needs no broker, so neither does this."""
    try:
        stats.ledger_time()
    except BrakelineError:  # its text has the database's address, and this route needs no token
        return Json({"status": "the ledger cannot be used"}, 503)
    return Json({"status": "ready"})


@router.get("/metrics", include_in_schema=False)
def scrape() -> Response:
    return Response(generate_latest(metrics.Cluster()), media_type="text/plain; version=0.0.4")
