"""Open failures by group, and acting on many jobs in one step."""

import re
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any, Literal

from brakeline import ledger
from brakeline.api.jobs import Job, get, moment, plain
from brakeline.core import policy
from brakeline.errors import InvalidInput, Locked, NotFound
from brakeline.ledger import triage
from brakeline.ledger.database import reading

Action = Literal["retry", "rerun", "cancel"]
Age = str | float | timedelta | None

GROUPS_LISTED = 1_000
_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_REFUSALS_LISTED = 10


def _seconds(since: Age) -> float | None:
    if isinstance(since, timedelta):
        return since.total_seconds()
    if since is None or isinstance(since, int | float):
        return since
    if not (found := re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]+)?) ?([smhdw])", str(since).strip().lower())):
        raise InvalidInput(f"since is {since!r:.50}; write it as 90s, 15m, 2h, 3d or 1w")
    return float(found[1]) * _UNITS[found[2]]


def _filter(since: Age, before: float | None = None, **texts: str | None) -> triage.Filter:
    for name, text in texts.items():
        # An empty one, as from a shell variable that is unset, would match every job.
        if text is not None and not (0 < len(text) <= 500 and text.isprintable()):
            raise InvalidInput(f"{name} takes 1 to 500 printable characters")
    if (name := texts.get("pipeline") or "") and not triage.is_known(name):
        raise NotFound(f"there is no pipeline {name!r}")
    return triage.Filter(since=_seconds(since), before=before, **texts)


def list_failures(*, pipeline: str | None = None, since: Age = None) -> list[dict[str, Any]]:
    """Open failures by pipeline, phase, error class and the place that raised: the largest group first."""
    return [
        {
            "id": row.group,
            "count": row.jobs,
            "pipeline": row.pipeline,
            "phase": row.phase,
            "error": row.error,
            "example": row.example,
        }
        | plain([("first_at", moment(row.first_at)), ("last_at", moment(row.last_at))])
        for row in triage.groups(_filter(since, pipeline=pipeline), GROUPS_LISTED)
    ]


def count_retrying(since: Age) -> dict[str, int]:
    """By group, the live jobs that cancelling it would end."""
    return triage.retrying(_filter(since))


@dataclass
class Progress:
    action: Action
    dry_run: bool
    before: float
    matched: int = 0
    done: int = 0
    at_breaker: int = 0
    refused: int = 0
    refusals: list[str] = field(default_factory=list)
    after: str | None = None
    """Set if it stopped early. Pass it, with `before`, to go on."""

    @property
    def summary(self) -> str:
        verb = (
            f"Would {self.action}"
            if self.dry_run
            else {"retry": "Retried", "rerun": "Reran", "cancel": "Cancelled"}[self.action]
        )
        text = f"{verb} {self.done:,} of {self.matched:,} jobs."
        if not self.matched:
            text += " No job matches; `brakeline jobs failures` lists the open groups."
        if self.at_breaker:
            text += f" {self.at_breaker:,} were at the circuit breaker, and need a rerun."
        return text + (f" {self.refused:,} were refused, such as: {self.refusals[0]}" if self.refused else "")


def _act(job: Job, progress: Progress, from_failed: bool, dismiss: bool) -> None:
    action = progress.action
    if action == "cancel" and job.ended_at is not None and not dismiss:
        raise InvalidInput(f"{job.id} had already ended")
    if job.ended_at is not None and job._row.ended_at > progress.before:
        raise InvalidInput(f"{job.id} has ended since it was chosen")
    if action != "cancel" and not policy.load(job._row.policy).by_hand:
        raise InvalidInput(f"pipeline {job.pipeline!r} forbids a {action} by hand")
    if action == "retry":
        seen = ledger.seen_as(job._row, len(job.reruns))  # another request may be retrying it too
        ledger.retry(job.id, unless_rerun=True, dry_run=progress.dry_run, seen=seen)
    elif progress.dry_run:
        pass
    elif action == "rerun":
        job.rerun(from_failed, once=True)
    elif job.ended_at is None:
        job.cancel()
    else:
        ledger.dismiss(job.id)
    progress.done += 1


def act_on_jobs(
    action: Action,
    ids: Iterable[str] | None = None,
    *,
    group: str | None = None,
    pipeline: str | None = None,
    error: str | None = None,
    since: Age = None,
    from_failed: bool = False,
    dry_run: bool = False,
    on_progress: Callable[[Progress], None] = lambda _progress: None,
    seconds: float | None = None,
    before: float | None = None,
    after: str = "",
) -> Progress:
    """Retry or rerun the open failures that match, or cancel the live jobs that do.

    Cancelling a group also closes its failures. Each job is a transaction of its own, so this is safe to
    interrupt, and a job that has a rerun gets no second. With `seconds`, it stops after that long.
    """
    if action not in ("retry", "rerun", "cancel"):
        raise InvalidInput(f"there is no action {action!r}; use retry, rerun or cancel")
    named = [ids] if isinstance(ids, str) else list(ids or ())
    if (ids is not None) == any(each is not None for each in (group, pipeline, error, since)):
        raise InvalidInput("name either jobs, or a group or filter")
    with reading() as tx:
        progress = Progress(action, dry_run, tx.now() if before is None else before)
    wanted = _filter(since, progress.before, group=group, pipeline=pipeline, error=error)
    failed = action != "cancel" or group is not None
    picked = (
        sorted({each for each in named if each > after})
        if ids is not None
        else triage.pick(wanted, failed, action == "cancel", after)
    )
    progress.matched, started = len(picked), time.monotonic()
    for job_id in picked:
        try:
            _act(get(job_id), progress, from_failed, dismiss=group is not None)
        except ledger.AtBreaker:
            progress.at_breaker += 1
        except (InvalidInput, Locked) as refusal:
            progress.refused += 1
            progress.refusals = [*progress.refusals, str(refusal)][:_REFUSALS_LISTED]
        on_progress(progress)
        if seconds is not None and time.monotonic() > started + seconds and job_id != picked[-1]:
            progress.after = job_id
            break
    return progress
