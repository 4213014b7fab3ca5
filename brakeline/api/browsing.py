"""Searching and paging jobs, and what a page or a tool tells of one."""

import base64
import json
import math
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from brakeline import ledger
from brakeline.api import waiting
from brakeline.api.jobs import Job, Receipt, checked_status, get
from brakeline.core import bounds, ids, policy, registry
from brakeline.core.brakes import BREAKER
from brakeline.core.states import Reason, Status
from brakeline.errors import InvalidInput, NotFound
from brakeline.ledger import browsing, worker_registry
from brakeline.ledger.database import reading

PAGE_LIMIT = 500
MOST_COUNTED = 10_000
_LONGEST_FILTER = 500
_RUN_ID = re.compile(r"(.+):[^:]+:[0-9a-f]{6}")  # as Flower lists a run
_AFTER_ALL = 1e18

_WHY = {
    Reason.REFUSED: "It was refused, so it ended at once: another attempt would meet the same error.",
    Reason.RETRIES_EXHAUSTED: "The retry cap stopped it after {} attempts.",
    Reason.CIRCUIT_BREAKER: "The circuit breaker stopped it after {} attempts, below its own retry cap.",
    Reason.CHILD_FAILED: "It ended because a job in its fan-out did not succeed.",
    Reason.EXPIRED: "It expired while no worker served its next phase.",
    Reason.UNCONFIRMED: "Its message left the queue, and nothing says whether a plain worker ran it.",
    Reason.LINEAGE: "The lineage brake stopped it: too many jobs in a row had each submitted the next.",
    Reason.SUPERSEDED: "A newer job superseded it.",
    Reason.REQUESTED: "It was cancelled on request.",
}


@dataclass(frozen=True)
class Page:
    jobs: list[Job]
    next_cursor: str | None
    total: int | None = None
    """Up to `MOST_COUNTED`, if it was asked for."""


def _position(cursor: str) -> tuple[float, str]:
    with suppress(ValueError):
        created_at, _, job_id = base64.urlsafe_b64decode(cursor + "==").decode().partition(" ")
        if math.isfinite(float(created_at)) and job_id.isprintable():
            return float(created_at), job_id
    raise InvalidInput("cursor is not one that a page of jobs gave")


def _filter(name: str, text: str | None) -> str | None:
    """Blank means no filter, as an empty form field does."""
    text = (text or "").strip()
    if len(text) > _LONGEST_FILTER or not text.isprintable():
        raise InvalidInput(f"{name} takes up to {_LONGEST_FILTER} printable characters")
    return text or None


def _named_by(search: str) -> Job | None:
    for spelling in (search, *_RUN_ID.findall(search)):
        with suppress(NotFound):
            return get(spelling)
    return None


def is_retrying(job: Job) -> bool:
    return job.ended_at is None and (job.attempt > 1 or job._row.retries > 0)


def _fits(job: Job, wanted: browsing.Wanted) -> bool:
    return (
        wanted.pipeline in (None, job.pipeline)
        and wanted.status in (None, job.status)
        and (wanted.parent is None or ids.original(wanted.parent) == job.parent_id)
        and (not wanted.retrying or is_retrying(job))
    )


def find_jobs(
    *,
    pipeline: str | None = None,
    status: str | None = None,
    search: str | None = None,
    parent: str | None = None,
    children: bool = False,
    retrying: bool = False,
    cursor: str | None = None,
    limit: int = 50,
    counted: bool = False,
) -> Page:
    """The newest first. `search` is a part of an id. A job that it names, under any of its ids, leads."""
    limit, search = bounds.count("limit", limit, 1, PAGE_LIMIT), _filter("search", search)
    wanted = browsing.Wanted(
        _filter("pipeline", pipeline),
        checked_status(status or None),
        search and (ids.original(search) or search),
        _filter("parent", parent),
        children,
        retrying,
    )
    named = _named_by(search) if search else None  # the one way to list a pruned job
    exact = [named] if named and _fits(named, wanted) else []
    wanted = replace(wanted, but=exact[0].id if exact else None)
    first = [] if cursor else exact
    room = limit - len(first)
    found = browsing.newest(wanted, _position(cursor) if cursor else None, room + 1)
    next_cursor = total = None
    if found[room:]:
        last = f"{found[room - 1].created_at!r} {found[room - 1].id}" if room else f"{_AFTER_ALL} "
        next_cursor = base64.urlsafe_b64encode(last.encode()).decode().rstrip("=")
    if counted:
        others = browsing.count(wanted, MOST_COUNTED) if cursor or next_cursor else len(found)
        total = min(MOST_COUNTED, len(exact) + others)
    return Page([*first, *map(Job, found[:room])], next_cursor, total)


def pipeline_names() -> dict[str, bool]:
    """Each pipeline that this process or any worker knows, and whether it is paused."""
    names = {*registry.everything(), *worker_registry.recorded_pipelines()}
    with reading() as tx:
        paused = worker_registry.paused(tx)
    return {name: name in paused for name in sorted(names)}


def is_internal(name: str) -> bool:
    """Whether it is one of Celery's own tasks, or a part of a built-in pipeline."""
    return name.startswith("celery.") or registry.is_part(name)


def served_pipelines() -> set[str]:
    with reading() as tx:
        return {name for each in worker_registry.alive(tx) if not each.temporary for name in each.serves}


def phase_names(job: Job) -> list[str]:
    """As this process defines them, or else as a live worker does."""
    if pipeline := registry.find(job.pipeline):
        return list(pipeline.phases)
    with reading() as tx:
        serving = [
            each.serves[job.pipeline] for each in worker_registry.alive(tx) if job.pipeline in each.serves
        ]
    return list(serving[-1]) if serving else []


def is_served(job: Job) -> bool:
    """By a worker that is not temporary."""
    return waiting.is_served(job._row, owner=None)


def attempts_allowed(job: Job) -> int:
    return min(int(job._row.cap), BREAKER)


def why(job: Job) -> str:
    """Why it stopped, or why it has not."""
    if (
        job.reason == Reason.RETRIES_EXHAUSTED
        and job.phase == policy.TASK_PHASE
        and job.attempt < job._row.cap
    ):
        return "The task failed, and had no retry left. Its receipts say how each run ended."
    if job.reason == Reason.RETRIES_EXHAUSTED and (job.error or "").startswith("stopped after"):
        return "Its declared retries ran out."
    if job.reason == Reason.RETRIES_EXHAUSTED and job.attempt == 1:
        return "Its only attempt failed, and its pipeline does not retry by itself."
    if job.reason == Reason.EXPIRED and not (job.error or "").startswith("expired after"):
        return "It expired: what it waited for did not come in time."
    if job.reason is not None:
        return _WHY[job.reason].format(job.attempt)
    if job.status == Status.SUCCEEDED:
        return f"It succeeded on attempt {job.attempt}."
    if job.waiting_for is None:
        return f"It is running the phase {job.phase}, on attempt {job.attempt} of {attempts_allowed(job)}."
    return f"It is waiting for {job.waiting_for}."


def last_receipts(job: Job, limit: int) -> tuple[list[Receipt], int]:
    """Oldest first, and how many there are in all."""
    found, total = browsing.last_receipts(job.id, limit)
    return [Receipt._of(row) for row in found], total


def count_children(job: Job) -> dict[str, int]:
    counts = browsing.count_children(job.id)
    return {status.value: counts[status] for status in Status if status in counts}


def telling_children(job: Job, limit: int) -> list[Job]:
    return [Job(row) for row in browsing.telling_children(job.id, limit)]


def successors(job: Job, limit: int) -> list[Job]:
    return [Job(row) for row in browsing.successors(job.id, limit)]


@dataclass(frozen=True)
class Preview:
    text: str
    whole: bool


def _preview(stored: str, characters: int) -> Preview:
    """Laid out if it is short, and otherwise cut."""
    with suppress(RecursionError):
        if len(stored) <= characters:
            laid_out = json.dumps(json.loads(stored), indent=2, ensure_ascii=False)
            return Preview(laid_out if len(laid_out) < 5 * characters else stored, True)
    return Preview(stored[:characters], len(stored) <= characters)


def previews(job: Job, characters: int) -> tuple[Preview, Preview | None]:
    """Its payload and its result."""
    payload, data = browsing.heads(job.id, characters + 1)
    has_result = data and job.status == Status.SUCCEEDED
    return _preview(payload, characters), _preview(str(data), characters) if has_result else None


def result_previews(job: Job, characters: int) -> dict[str, Preview]:
    return {name: _preview(json.dumps(result), characters) for name, result in job.results.items()}


def describe(job: Job) -> dict[str, Any]:
    """Plain JSON, as `jobs show` gives it, but with the children counted: there can be 10,000."""
    seen = ledger.seen_as(job._row, len(job.reruns))
    return job.to_dict(children=False) | {"why": why(job), "child_counts": count_children(job), "seen": seen}
