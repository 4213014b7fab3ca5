"""One function a brake. Each returns what it saw, and the brake engaged if that is what was expected."""

import itertools
from collections.abc import Callable

from brakeline.api import operations
from brakeline.api.drill.runner import DrillRunner
from brakeline.api.jobs import Job
from brakeline.core.brakes import BREAKER
from brakeline.core.definition import Pipeline
from brakeline.ledger import queries
from brakeline.maintenance import drill

_STOP_SECONDS = 8


def _story(job: Job) -> str:
    outcomes = itertools.groupby(receipt.outcome for receipt in job.receipts)
    runs = ", ".join(f"{len(list(group))} {outcome}" for outcome, group in outcomes)
    return f"{runs}; then {job.status}" + (f" ({job.reason})" if job.reason else "")


def _acting(pipeline: Pipeline, act: str, lose: bool = False) -> Callable[[DrillRunner], str]:
    return lambda runner: _story(runner.end_of(runner.submit(pipeline, act, lose=lose).id))


def _nested_id(runner: DrillRunner) -> str:
    first = runner.end_of(runner.submit(drill.usual, "raise").id)
    again = runner.end_of(runner.submit(drill.usual, "raise", f"{first.id}-retry1-retry1").id)
    runner.job_ids = sorted({first.id, again.id})
    return f"{'the same job' if again.id == first.id else 'a second job'}: {_story(again)}"


def _cancel(runner: DrillRunner) -> str:
    job = runner.submit(drill.usual, "hang")
    runner.wait_until(job.id, lambda: job.refresh().progress is not None)
    job.cancel()
    try:  # its worker gives the lease back only once the process has stopped
        runner.wait_until(job.id, lambda: queries.state(job.id).lease is None, _STOP_SECONDS)
    except TimeoutError:
        return f"{_story(job)}, but its process ran on"
    return f"{_story(job)}, and its process stopped"


def _lineage(runner: DrillRunner) -> str:
    job = runner.end_of(runner.submit(drill.breeding, "submit").id)
    while job.status == "succeeded" and job.generation < 5:
        runner.follow(f"{job.id}+")
        job = runner.end_of(f"{job.id}+")
    return f"generation {job.generation}: {_story(job)}"


def _outage(runner: DrillRunner) -> str:
    runner.end_of(runner.submit(drill.guarded, "succeed").id)  # whatever an earlier drill left
    failing = [runner.submit(drill.guarded, "raise") for _ in range(2)]

    def is_over() -> bool:
        return any(job.refresh().ended_at or len(job.receipts) > BREAKER for job in failing)

    runner.wait_until(failing[0].id, is_over)
    outlived = any(job.ended_at is None and len(job.receipts) > BREAKER for job in failing)
    runner.cancel_leftovers()
    healthy = runner.end_of(runner.submit(drill.guarded, "succeed").id)
    is_held = any(each["pipeline"] == drill.guarded.name for each in operations.status()["held"])
    probes = "were" if outlived else "were not"
    return f"probes {probes} free; {_story(healthy)}; the hold {'stayed' if is_held else 'lifted'}"


_EXHAUSTED = "then failed (retries_exhausted)"
_WAITS = ", ".join([f"{drill.MAX_WAITS} deferred, 1 error"] * 3)

SCENARIOS: list[tuple[str, str, Callable[[DrillRunner], str]]] = [
    ("retry_cap", f"3 error; {_EXHAUSTED}", _acting(drill.usual, "raise")),
    ("circuit_breaker", "5 error; then failed (circuit_breaker)", _acting(drill.uncapped, "raise")),
    ("nested_id", f"the same job: 3 error; {_EXHAUSTED}", _nested_id),
    ("killed_process", f"3 crashed; {_EXHAUSTED}", _acting(drill.usual, "die")),
    ("timeout", f"1 timeout; {_EXHAUSTED}", _acting(drill.overdue, "hang")),
    ("endless_waiting", f"{_WAITS}; {_EXHAUSTED}", _acting(drill.usual, "wait")),
    ("declared_retries", f"8 error; {_EXHAUSTED}", _acting(drill.declared, "raise")),
    ("outage", "probes were free; 1 ok; then succeeded; the hold lifted", _outage),
    ("lineage", "generation 4: 1 error; then failed (lineage)", _lineage),
    ("lost_message", "1 ok; then succeeded", _acting(drill.usual, "succeed", lose=True)),
    ("cancel", "1 cancelled; then cancelled (requested), and its process stopped", _cancel),
]
PROTECTED: list[tuple[str, str, Callable[[DrillRunner], str]]] = [
    ("task_killed_process", f"3 crashed; {_EXHAUSTED}", lambda runner: _story(runner.end_of_task("die"))),
    ("task_sent_again", f"3 error; {_EXHAUSTED}", lambda runner: _story(runner.end_of_task("resend"))),
]
