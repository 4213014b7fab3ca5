"""One function a brake. Each returns what it saw, and the brake engaged if that is what was expected."""

import itertools
from collections.abc import Callable

from brakeline.api.drill.runner import DrillRunner
from brakeline.api.jobs import Job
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


_EXHAUSTED = "then failed (retries_exhausted)"
_WAITS = ", ".join([f"{drill.MAX_WAITS} deferred, 1 error"] * 3)

SCENARIOS: list[tuple[str, str, Callable[[DrillRunner], str]]] = [
    ("retry_cap", f"3 error; {_EXHAUSTED}", _acting(drill.usual, "raise")),
    ("circuit_breaker", "5 error; then failed (circuit_breaker)", _acting(drill.uncapped, "raise")),
    ("nested_id", f"the same job: 3 error; {_EXHAUSTED}", _nested_id),
    ("killed_process", f"3 crashed; {_EXHAUSTED}", _acting(drill.usual, "die")),
    ("timeout", f"1 timeout; {_EXHAUSTED}", _acting(drill.overdue, "hang")),
    ("endless_waiting", f"{_WAITS}; {_EXHAUSTED}", _acting(drill.usual, "wait")),
    ("lost_message", "1 ok; then succeeded", _acting(drill.usual, "succeed", lose=True)),
    ("cancel", "1 cancelled; then cancelled (requested), and its process stopped", _cancel),
]
PROTECTED: list[tuple[str, str, Callable[[DrillRunner], str]]] = [
    ("task_killed_process", f"3 crashed; {_EXHAUSTED}", lambda runner: _story(runner.end_of_task("die"))),
    ("task_sent_again", f"3 error; {_EXHAUSTED}", lambda runner: _story(runner.end_of_task("resend"))),
]
