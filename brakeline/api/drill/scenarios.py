"""One function a brake. Each returns what it saw, and the brake engaged if that is what was expected."""

import itertools
from collections.abc import Callable

from brakeline.api.drill.ground import Ground
from brakeline.api.items import get_item
from brakeline.api.jobs import Job
from brakeline.ledger import items, queries
from brakeline.pipeline import drill
from brakeline.pipeline.definition import Pipeline
from brakeline.pipeline.verify.sweep import one_round

_NOWHERE = "(the drill's missing repository)"  # no repository can be registered under this name
_STOP_SECONDS = 8


def _story(job: Job) -> str:
    outcomes = itertools.groupby(receipt.outcome for receipt in job.receipts)
    runs = ", ".join(f"{len(list(group))} {outcome}" for outcome, group in outcomes)
    return f"{runs}; then {job.status}" + (f" ({job.reason})" if job.reason else "")


def _acting(pipeline: Pipeline, act: str, lose: bool = False) -> Callable[[Ground], str]:
    return lambda ground: _story(ground.end_of(ground.submit(pipeline, act, lose=lose).id))


def _nested_id(ground: Ground) -> str:
    first = ground.end_of(ground.submit(drill.usual, "raise").id)
    again = ground.end_of(ground.submit(drill.usual, "raise", f"{first.id}-retry1-retry1").id)
    ground.job_ids = sorted({first.id, again.id})
    return f"{'the same job' if again.id == first.id else 'a second job'}: {_story(again)}"


def _cancel(ground: Ground) -> str:
    job = ground.submit(drill.usual, "hang")
    ground.wait_until(job.id, lambda: job.refresh().progress is not None)
    job.cancel()
    try:  # its worker gives the lease back only once the process has stopped
        ground.wait_until(job.id, lambda: queries.state(job.id).lease is None, _STOP_SECONDS)
    except TimeoutError:
        return f"{_story(job)}, but its process ran on"
    return f"{_story(job)}, and its process stopped"


def _round(ground: Ground) -> tuple[list[str], str]:
    """The items that one round checked, and its own word on why."""
    started = one_round(ground.board, attended=True)
    for job_id in started.checks:
        ground.follow(job_id)
        ground.end_of(job_id)
    return list(started.checks.values()), started.condition.text


def _three_strikes(ground: Ground) -> str:
    items.mark_done(ground.board, "refused", _NOWHERE, "0" * 40)
    *_, (_, last_word) = [_round(ground) for _ in range(5)]
    item = get_item("refused", board=ground.board)
    refusals = sum(check.outcome == "refused" for check in item.checks)
    return f"5 rounds: {refusals} refusals, {item.strikes} strikes, hold {item.hold}; then {last_word}"


def _stepped_over(ground: Ground) -> str:
    items.mark_done(ground.board, "behind", _NOWHERE, "0" * 40)
    checked, word = _round(ground)
    hold = get_item("refused", board=ground.board).hold
    return f"the first item's hold is {hold}; the round checked {' and '.join(checked) or f'none: {word}'}"


_EXHAUSTED = "then failed (retries_exhausted)"
_WAITS = ", ".join([f"{drill.MAX_WAITS} deferred, 1 error"] * 3)

SCENARIOS: list[tuple[str, str, Callable[[Ground], str]]] = [
    ("retry_cap", f"3 error; {_EXHAUSTED}", _acting(drill.usual, "raise")),
    ("circuit_breaker", "5 error; then failed (circuit_breaker)", _acting(drill.uncapped, "raise")),
    ("nested_id", f"the same job: 3 error; {_EXHAUSTED}", _nested_id),
    ("killed_process", f"3 crashed; {_EXHAUSTED}", _acting(drill.usual, "die")),
    ("timeout", f"1 timeout; {_EXHAUSTED}", _acting(drill.overdue, "hang")),
    ("endless_waiting", f"{_WAITS}; {_EXHAUSTED}", _acting(drill.usual, "wait")),
    ("lost_message", "1 ok; then succeeded", _acting(drill.usual, "succeed", lose=True)),
    ("cancel", "1 cancelled; then cancelled (requested), and its process stopped", _cancel),
    (
        "three_strikes",
        "5 rounds: 3 refusals, 3 strikes, hold gave_up; then every waiting item is held",
        _three_strikes,
    ),
    ("held_item_stepped_over", "the first item's hold is gave_up; the round checked behind", _stepped_over),
]
