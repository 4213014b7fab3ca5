"""What follows a failed attempt. The count comes from the job's own row, which only a settle advances."""

import random
from dataclasses import dataclass
from typing import TYPE_CHECKING

from brakeline.core.ids import attempt_id
from brakeline.core.states import Reason

if TYPE_CHECKING:
    from brakeline.core.verdicts import Retried

BREAKER = 5
FREE_SHUTDOWNS = 10
MOST_RETRIES = 10_000  # planned ones, a job
UNCOUNTED_RETRIES = 1_000  # of a protected task, where Celery's own `max_retries` does not apply
RESENDS = 5  # of a protected task's message that keeps going missing
_JITTER = 0.2


@dataclass(frozen=True)
class Retry:
    delay: float


def after_failure(attempt: int, cap: int, backoff: float) -> Retry | Reason:
    """Retry, or the reason to give up. `cap` counts attempts, so it is `max_retries + 1`."""
    if attempt >= cap:
        return Reason.RETRIES_EXHAUSTED
    if attempt >= BREAKER:
        return Reason.CIRCUIT_BREAKER
    return Retry(backoff * 2 ** (attempt - 1) * (1 + random.random() * _JITTER))


def backoff_for(retries: int, backoff: float, most: float) -> float:
    """Of a declared retry. The jitter shortens it, so that it spreads retries at the cap too."""
    return float(min(backoff * 2 ** min(retries, 60), most) * (1 - random.random() * _JITTER))


def spent(retried: "Retried", used: int, in_all: int, seconds_left: float) -> str | None:
    """What has run out, if a planned retry may not go on."""
    if retried.times is not None and (used >= retried.times or in_all >= MOST_RETRIES):
        return f"{used:,} retries"
    if retried.asked > seconds_left > 0:
        return f"being asked to wait {retried.asked:,.0f} s, which is past its `within`"
    return f"retrying for {retried.within:,.0f} s" if seconds_left <= 0 else None


def is_free_shutdown(shutdowns: int, max_retries: int) -> bool:
    """Whether a run that a graceful shutdown cut short costs no attempt, after that many which did not."""
    return max_retries > 0 and shutdowns < FREE_SHUTDOWNS


def log_fields(job_id: str, pipeline: str, phase: str, attempt: int, cap: int) -> dict[str, str | int]:
    """What every log line about a job carries."""
    return {
        "job_id": job_id,
        "attempt_id": attempt_id(job_id, attempt),
        "pipeline": pipeline,
        "phase": phase,
        "attempt": attempt,
        "cap": cap,
        "breaker": BREAKER,
    }
