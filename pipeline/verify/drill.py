"""The sweep's brakes, for `brakeline drill`."""

from brakeline.api.drill.runner import DrillRunner
from brakeline.pipeline.verify.api.items import get_item
from brakeline.pipeline.verify.ledger import items
from brakeline.pipeline.verify.ledger.strikes import Board
from brakeline.pipeline.verify.sweep import one_round

_NOWHERE = "(the drill's missing repository)"  # no repository can be registered under this name


def _board(runner: DrillRunner) -> Board:
    return Board(f"drill-{runner.id}", cooldown=0)


def _round(runner: DrillRunner) -> tuple[list[str], str]:
    """The items that one round checked, and its own word on why."""
    started = one_round(_board(runner), attended=True)
    for job_id in started.checks:
        runner.follow(job_id)
        runner.end_of(job_id)
    return list(started.checks.values()), started.condition.text


def _three_strikes(runner: DrillRunner) -> str:
    runner.cleanups.callback(items.drop_board, _board(runner))
    items.mark_done(_board(runner), "refused", _NOWHERE, "0" * 40)
    *_, (_, last_word) = [_round(runner) for _ in range(5)]
    item = get_item("refused", board=_board(runner))
    refusals = sum(check.outcome == "refused" for check in item.checks)
    return f"5 rounds: {refusals} refusals, {item.strikes} strikes, hold {item.hold}; then {last_word}"


def _stepped_over(runner: DrillRunner) -> str:
    items.mark_done(_board(runner), "behind", _NOWHERE, "0" * 40)
    checked, word = _round(runner)
    hold = get_item("refused", board=_board(runner)).hold
    return f"the first item's hold is {hold}; the round checked {' and '.join(checked) or f'none: {word}'}"


SCENARIOS = [
    (
        "three_strikes",
        "5 rounds: 3 refusals, 3 strikes, hold gave_up; then every waiting item is held",
        _three_strikes,
    ),
    ("held_item_stepped_over", "the first item's hold is gave_up; the round checked behind", _stepped_over),
]
