"""Registered repositories, their scans, and their duplication over time."""

from typing import Annotated

from fastapi import APIRouter, Form, Request, Response

from brakeline.api import browsing, history, remote, scans
from brakeline.ledger.alerts import job_page
from brakeline.web.pages import charts, rendering

router = APIRouter()

_SCANS = 30
_REVIEWS = 10


@router.get("/repos")
def repo_list(request: Request) -> Response:
    reviews = browsing.find_jobs(pipeline="review", limit=_REVIEWS).jobs
    return rendering.page(
        request, "repos.html", repos=history.repos(), cache=scans.cache_status(), reviews=reviews
    )


@router.get("/repos/{name:text}")
def one_repo(request: Request, name: str) -> Response:
    repo, past = history.repo(name)
    trend = history.trend(past)
    points, top = charts.line([(scan.scanned_at, scan.percent) for scan in trend]) if trend else ([], 0)
    return rendering.page(
        request, "repo.html", repo=repo, scans=past[:_SCANS], trend=trend, points=points, top=top
    )


@router.post("/repos/scan")
def scan_now(repo: Annotated[str, Form()]) -> Response:
    return rendering.go(job_page(remote.submit("scan", {"repos": [repo]}).id), f"Submitted a scan of {repo}.")
