"""The routes under `/api` for reviews, and GitHub's webhook."""

from fastapi import APIRouter, Request
from pydantic import BaseModel
from starlette.concurrency import run_in_threadpool

from brakeline.pipeline.repos.routes import REPORTS
from brakeline.pipeline.review.api import reviews, webhooks
from brakeline.web.responses import Json, Text
from brakeline.web.rest import conflicts

router = APIRouter()
REPORTS["review"] = reviews.review_report


class Finding(BaseModel):
    id: str
    wrong: bool


@router.get("/jobs/{job_id:text}/diff", response_class=Text)
def get_diff(job_id: str) -> Text:
    """The unified diff that a review read, however the review ended."""
    with conflicts():
        return Text(reviews.review_diff(job_id))


@router.post("/jobs/{job_id:text}/findings/{finding_id:text}/dismiss", response_model=Finding)
def dismiss_finding(job_id: str, finding_id: str) -> Json:
    """Mark a review's finding wrong, so that later reviews of the repository drop it."""
    with conflicts():
        reviews.dismiss_finding(job_id, finding_id)
    return Json({"id": finding_id, "wrong": True})


@router.post("/jobs/{job_id:text}/findings/{finding_id:text}/restore", response_model=Finding)
def restore_finding(job_id: str, finding_id: str) -> Json:
    with conflicts():
        reviews.restore_finding(job_id, finding_id)
    return Json({"id": finding_id, "wrong": False})


async def github_webhook(request: Request) -> Text:
    answer = await run_in_threadpool(webhooks.github_webhook, request.headers, await request.body())
    return Text(answer.message, answer.status)


WEBHOOKS = {"/webhooks/github": (github_webhook, webhooks.BODY_BYTES)}
