"""A review's check run, which only an App can make. It is found by its job's id, so none is made twice."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from brakeline.pipeline.repos.github.client import GitHub, Refused, is_app
from brakeline.pipeline.review.findings import Json

log = logging.getLogger(__name__)

NAME = "Brakeline review"


@contextmanager
def optional(what: str) -> Iterator[None]:
    """A permission that the login lacks costs it this part, and not the review."""
    try:
        yield
    except Refused as error:
        log.warning("went on without %s: %s", what, error)


def begin(github: GitHub, head: str, job_id: str) -> None:
    with optional("a check run"):
        if is_app() and _find(github, head, job_id) is None:
            github.write("POST", "check-runs", _new(head, job_id) | {"status": "in_progress"})


def finish(
    github: GitHub, head: str, job_id: str, conclusion: str, title: str, summary: str, create: bool
) -> None:
    ending = {"status": "completed", "conclusion": conclusion, "output": {"title": title, "summary": summary}}
    with optional("a check run"):
        if not is_app():
            return
        if run := _find(github, head, job_id):
            github.write("PATCH", f"check-runs/{run['id']}", ending)
        elif create:
            github.write("POST", "check-runs", _new(head, job_id) | ending)


def _new(head: str, job_id: str) -> Json:
    return {"name": NAME, "head_sha": head, "external_id": job_id}


def _find(github: GitHub, head: str, job_id: str) -> Json | None:
    runs = github.each(f"commits/{head}/check-runs", "check_runs", check_name=NAME, filter="all")
    return next((run for run in runs if run["external_id"] == job_id), None)
