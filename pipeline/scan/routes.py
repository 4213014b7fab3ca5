"""The routes under `/api` for repositories, their scans and the cache."""

from datetime import datetime

from fastapi import APIRouter
from pydantic import BaseModel

from brakeline.pipeline.repos.routes import REPORTS
from brakeline.pipeline.scan.api import history, scans
from brakeline.web.responses import Json

router = APIRouter()
REPORTS["scan"] = scans.scan_report


class Scan(BaseModel):
    job_id: str
    scanned_at: datetime
    commit: str | None
    files: int
    lines: int
    duplicated_lines: int
    percent: float
    scope: str
    has_report: bool
    head: str | None
    asked: str


class Repo(BaseModel):
    name: str
    location: str
    credential: str | None
    require_sandbox: bool
    priority: int
    frequency: str
    groups: list[str]
    excludes: list[str]
    enabled: bool
    reviews: bool
    scanned_at: datetime | None
    last_scan: Scan | None


class RepoWithScans(Repo):
    scans: list[Scan]


class Group(BaseModel):
    name: str
    repos: list[str]


class Cache(BaseModel):
    entries: int
    bytes: int
    limit_bytes: int


class Cleared(BaseModel):
    deleted: int


@router.get("/repos", response_model=list[Repo])
def list_repos() -> Json:
    return Json(history.repos())


@router.get("/repos/{name:text}", response_model=RepoWithScans)
def get_repo(name: str) -> Json:
    """With its scans, from the newest."""
    repo, past = history.repo(name)
    return Json(repo | {"scans": [scan.to_dict() for scan in past]})


@router.get("/groups", response_model=list[Group])
def list_groups() -> Json:
    return Json(history.groups())


@router.get("/cache", response_model=Cache)
def get_cache() -> Json:
    return Json(scans.cache_status())


@router.delete("/cache", response_model=Cleared)
def clear_cache() -> Json:
    return Json({"deleted": scans.clear_cache()})
