"""The route that gives a scan's or a review's report."""

from collections.abc import Callable
from typing import Literal

from fastapi import APIRouter

from brakeline.api.jobs import get
from brakeline.errors import InvalidInput
from brakeline.web.responses import Text
from brakeline.web.rest import conflicts

router = APIRouter()
REPORTS: dict[str, Callable[[str, str], str]] = {}
"""By pipeline: what renders a job's report in a format. The scan and the review each add theirs."""

_MEDIA = {
    "json": "application/json",
    "sarif": "application/sarif+json",
    "codequality": "application/json",
    "html": "text/html",
    "markdown": "text/markdown",
    "text": "text/plain",
}
# The report has a policy of its own, which allows one script. The sandbox keeps it from the dashboard.
_REPORT_POLICY = "sandbox allow-scripts; frame-ancestors 'none'"


@router.get(
    "/jobs/{job_id:text}/report",
    response_class=Text,
    responses={200: {"content": {media: {} for media in _MEDIA.values()}}},
)
def get_report(
    job_id: str, format: Literal["json", "sarif", "codequality", "html", "markdown", "text"] = "json"
) -> Text:
    """The report of a finished scan or review. Only a scan has `html` and `codequality`."""
    with conflicts():
        report = _report(job_id, format)
    return Text(report, headers={"content-security-policy": _REPORT_POLICY}, media_type=_MEDIA[format])


def _report(job_id: str, format: str) -> str:
    job = get(job_id)
    if job.pipeline not in REPORTS:
        raise InvalidInput(f"{job.id} has no report: only a scan or a review has one")
    if job.pruned:
        raise InvalidInput(f"{job.id} has no report: it was pruned")
    return REPORTS[job.pipeline](job.id, format)
