"""Registered repositories, their scans, and their duplication over time."""

from typing import Annotated

from fastapi import APIRouter, Form, Request, Response

from brakeline.api import remote
from brakeline.ledger.alerts import job_page
from brakeline.pipeline.scan.api import history, scans
from brakeline.web.pages import charts, rendering

router = APIRouter()

_SCANS, _FAILURES = 30, 5

NAVIGATION = {"Repos": "/repos"}


@router.get("/repos")
def repo_list(request: Request) -> Response:
    return rendering.page(
        request,
        "scan/repos.html",
        repos=history.repos(),
        current=history.current(),
        failures=history.failures(),
        cache=scans.cache_status(),
    )


@router.get("/repos/{name:text}")
def one_repo(request: Request, name: str) -> Response:
    repo, past = history.repo(name)
    trend = history.trend(past)
    points, top = charts.line([(scan.scanned_at, scan.percent) for scan in trend]) if trend else ([], 0)
    return rendering.page(
        request,
        "scan/repo.html",
        repo=repo,
        scans=past[:_SCANS],
        unlike=len(past) - len(trend),
        failures=history.failures().get(name, [])[:_FAILURES],
        trend=trend,
        points=points,
        top=top,
    )


@router.post("/repos/scan")
def scan_now(
    repo: Annotated[str, Form()], once: Annotated[str, Form(pattern="^[0-9a-f]{0,24}$")] = ""
) -> Response:
    """The form's `once` names the job, so sending it twice starts one scan."""
    job = remote.submit("scan", {"repos": [repo]}, f"scan-{once}" if once else None)
    return rendering.go(job_page(job.id), f"Submitted a scan of {repo}.")
