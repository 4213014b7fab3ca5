"""A review's diff, with its findings in place."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Form, Query, Request, Response

from brakeline.api import browsing
from brakeline.api.jobs import Job, get, moment
from brakeline.pipeline.review.api import reviews
from brakeline.pipeline.review.formats import wording
from brakeline.pipeline.review.ledger.reviews import marks, unmark
from brakeline.redaction import redact
from brakeline.web.pages import rendering

router = APIRouter()

_LINES = 1_500  # a page; a longer file has one to itself
_HEADING = 10  # what a file's heading counts as
_LISTED = 100
_MARKS = 1_000
_SEARCHED = 200  # reviews, for the titles of those


def _latest_reviews() -> list[tuple[Job, str, str]]:
    """Each with its repository or pull request, and its branches."""
    found = []
    for job in browsing.find_jobs(pipeline="review", limit=10).jobs:
        asked = job.payload if isinstance(job.payload, dict) else {}  # a refused one may be anything
        change = f"{asked['base']}..{asked.get('head') or 'HEAD'}" if asked.get("base") else ""
        found.append((job, redact(str(asked.get("pr") or asked.get("repo") or "")), change))
    return found


GLOBALS = {"latest_reviews": _latest_reviews}


def _pages(files: list[dict[str, Any]]) -> Iterator[list[dict[str, Any]]]:
    page: list[dict[str, Any]] = []
    lines = 0
    for file in sorted(files, key=lambda file: (not file["findings"], not file["length"])):
        size = _HEADING + file["length"]
        if page and lines + size > _LINES:
            yield page
            page, lines = [], 0
        page.append(file)
        lines += size
    yield page


@router.get("/jobs/{job_id:text}/diff")
def diff(request: Request, job_id: str, page: Annotated[int, Query(ge=1)] = 1) -> Response:
    job = get(job_id)
    pages = list(_pages(reviews.review_files(job.id, hunks_of=())))
    page = min(page, len(pages))
    paths = [file["path"] for file in pages[page - 1]]
    shown = {file["path"]: file for file in reviews.review_files(job.id, hunks_of=set(paths))}
    return rendering.page(
        request,
        "review/review.html",
        live=job.ended_at is None,
        job=job,
        report=job.result,
        wording=wording,
        files=[shown[path] for path in paths],
        findings=[
            (number, each)
            for number, files in enumerate(pages, 1)
            for file in files
            for each in file["findings"]
        ],
        page=page,
        pages=len(pages),
        listed=_LISTED,
    )


@router.post("/jobs/{job_id:text}/findings")
def judge_finding(
    job_id: str,
    action: Annotated[Literal["dismiss", "restore"], Form()],
    finding: Annotated[str, Form()],
    back: Annotated[str, Form()] = "/",
) -> Response:
    if action == "dismiss":
        reviews.dismiss_finding(job_id, finding)
        return rendering.go(back, "Marked wrong. Later reviews of this repository will leave it out.")
    reviews.restore_finding(job_id, finding)
    return rendering.go(back, "Restored. Later reviews will report it again.")


@lru_cache(maxsize=2 * _SEARCHED)
def _titles_in(job_id: str) -> dict[str, str]:
    report = get(job_id).result or {}
    listed = (*report.get("findings", ()), *report.get("dropped", ()))
    return {each["id"]: f"{each['title']} ({each['path']})" for each in listed if each["id"]}


def _titles(findings: set[str]) -> dict[str, str]:
    """A mark holds only an id, but each review that meets the finding again lists it as dropped."""
    found: dict[str, str] = {}
    for job in browsing.find_jobs(pipeline="review", status="succeeded", limit=_SEARCHED).jobs:
        if findings <= found.keys():
            break
        found = {name: title for name, title in _titles_in(job.id).items() if name in findings} | found
    return found


@router.get("/findings")
def marked_wrong(request: Request) -> Response:
    """A mark outlives the review that it was made in."""
    found = [
        {
            "finding": finding,
            "at": at,
            "when": moment(at),
            "repo": redact(key.removeprefix("named ").strip("'")),
        }
        for finding, at, key in marks(_MARKS)
    ]
    titles = _titles({str(mark["finding"]) for mark in found})
    return rendering.page(request, "review/marks.html", marks=found, titles=titles, most=_MARKS)


@router.post("/findings")
def restore(
    finding: Annotated[str, Form(pattern=r"^[\w-]+$")], at: Annotated[float, Form(allow_inf_nan=False)]
) -> Response:
    unmark(finding, at)
    return rendering.go("/findings", "Restored. Later reviews will report it again.")
