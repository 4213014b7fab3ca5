"""What a page offers to do with a job, what else that would end, and doing it to the job as it was shown."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal

from brakeline import ledger
from brakeline.api.jobs import Job, get
from brakeline.core import policy
from brakeline.core.brakes import BREAKER
from brakeline.core.states import Status
from brakeline.errors import InvalidInput
from brakeline.ledger import browsing, queries
from brakeline.ledger.database import reading

Action = Literal["cancel", "retry", "rerun", "rerun_from_failed"]


@dataclass(frozen=True)
class Offer:
    actions: list[Action]
    """The likeliest first. The ledger decides again when one is asked for."""
    seen: str
    """Goes back with the action, which is refused if the job has changed since."""
    rerun: Job | None
    """The rerun that stands for it."""
    also_ends: str
    """What a cancel would end besides."""
    worker_lost: bool


def _actions(job: Job, was_rerun: bool) -> list[Action]:
    if job.ended_at is None:
        return ["cancel"]
    if job.pruned or not policy.load(job._row.policy).by_hand:
        return []
    if policy.load(job._row.policy).is_undo and (was_rerun or job.status == Status.SUCCEEDED):
        return []
    if ledger.is_undone(job._row) or browsing.has_descendant_with_undos(job._row):
        return [] if job.parent_id else ["rerun"]
    can_retry = job.status == Status.FAILED and job.attempt < BREAKER and not was_rerun
    can_retry = can_retry and not browsing.has_descendant_at_breaker(job._row)
    if job.parent_id is not None:  # only a waiting parent takes a retry's result, and none takes a rerun's
        return ["retry"] if can_retry and get(job.parent_id).status == Status.WAITING else []
    if job.status == Status.SUCCEEDED or job._row.sending:
        return ["retry", "rerun"] if can_retry else ["rerun"]
    return ["retry", "rerun", "rerun_from_failed"] if can_retry else ["rerun_from_failed", "rerun"]


def _undoing(job: Job) -> str:
    if policy.load(job._row.policy).is_undo:
        return "The undos that come after it will not run." if job._row.to_undo else ""
    if job._row.to_undo or browsing.has_descendant_with_undos(job._row):
        return "Finished phases will be undone."
    return ""


def offers(jobs: Sequence[Job]) -> dict[str, Offer]:
    with reading() as tx:
        reruns = queries.reruns(tx, [job.id for job in jobs if job.ended_at is not None])
    count_live, parent_of, undoing = cache(browsing.count_live_descendants), cache(get), cache(_undoing)

    def also_ends(job: Job) -> str:
        top = job
        while top.parent_id and (parent := parent_of(top.parent_id))._row.fan:
            if ledger.Fan.of(parent._row).partial:
                break
            top = parent
        below = count_live(top.id) if top.status == Status.WAITING else 0
        if top is job:
            ends = f"That also cancels {below:,} unfinished under {job.id}." if below else ""
        else:
            ends = f"That fails {top.id}, and ends all {below:,} unfinished under it."
        return f"{ends} {undoing(top)}".strip()

    def offer(job: Job) -> Offer:
        theirs = reruns[job.id]
        standing = [Job(each) for each in theirs if each.status != Status.CANCELLED]
        return Offer(
            _actions(job, bool(standing)),
            ledger.seen_as(job._row, len(theirs)),
            standing[-1] if standing else None,
            also_ends(job) if job.ended_at is None else "",
            job.status == Status.RUNNING and job.waiting_for is not None,
        )

    return {job.id: offer(job) for job in jobs}


def act(action: Action, job: Job, seen: str | None) -> Job:
    """Returns the job that goes on, which after a rerun is the new one."""
    if action == "cancel":
        if job.ended_at is not None or job.cancel(seen=seen).status != Status.CANCELLED:
            raise InvalidInput(f"{job.id} had already ended")
        return job
    if action == "retry":
        ledger.retry(job.id, unless_rerun=True, seen=seen)
        return job
    if job.parent_id is not None:
        raise InvalidInput(f"{job.id} is a child, and runs again only as a part of {job._row.root_id}")
    return job.rerun(action == "rerun_from_failed", seen=seen)


def signal(job: Job, name: str, data: Any) -> None:
    """`Job.signal`, which refuses to drop other data in silence."""
    kept = queries.signal_of(job.signal(name, data).id, name)
    if kept and json.dumps(json.loads(kept.data), sort_keys=True) != json.dumps(data, sort_keys=True):
        raise InvalidInput(f"{job.id} already has the signal {name!r}, and keeps its data: {kept.data:.100}")
