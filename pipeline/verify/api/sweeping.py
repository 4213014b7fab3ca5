"""One round of the sweep now, and how the sweep stands."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from brakeline import ledger
from brakeline.api.jobs import moment
from brakeline.api.running import JobRunner
from brakeline.errors import BrakelineError
from brakeline.pipeline.verify.api.items import Item, get_item
from brakeline.pipeline.verify.ledger import rounds
from brakeline.pipeline.verify.ledger.rounds import Condition
from brakeline.pipeline.verify.ledger.strikes import Board
from brakeline.pipeline.verify.sweep import one_round

_WIND_DOWN_SECONDS = 10


@dataclass(frozen=True)
class Round:
    condition: Condition
    counts: dict[str, int]
    """The waiting items as the round found them: how many were `ready`, and how many under each hold."""
    checked: dict[str, Item]
    """Each check's job id, and its item as the check left it."""

    def to_dict(self) -> dict[str, Any]:
        checked = [{"job_id": job_id, **item.to_dict(detail=False)} for job_id, item in self.checked.items()]
        return {"condition": self.condition.value, "counts": self.counts, "checked": checked}


def sweep(*, board: Board | None = None) -> Round:
    """Run one round and wait for its checks, bringing a worker if they need one. Ctrl-C cancels them."""
    return sweep_telling(lambda _news: None, board or Board())


def sweep_telling(tell: Callable[[str], None], board: Board) -> Round:
    with JobRunner() as runner:
        # With no worker, nobody else would ever end these, and their items would stay held.
        if abandoned := rounds.abandoned(board):
            tell(f"finishing {', '.join(abandoned)}, which no live worker serves")
            runner.wait_for(abandoned)
        started = one_round(board, attended=True)
        job_ids = list(started.checks)
        try:
            for job_id, key in started.checks.items():
                tell(f"checking {key} as {job_id}")
            runner.wait_for(job_ids)
        except KeyboardInterrupt:
            with suppress(BrakelineError, TimeoutError):
                for job_id in job_ids:
                    ledger.cancel(job_id)
                runner.wait_for(job_ids, _WIND_DOWN_SECONDS)
            raise
    checked = {job_id: get_item(key, board=board) for job_id, key in started.checks.items()}
    return Round(started.condition, started.counts, checked)


def heartbeat() -> dict[str, Any]:
    """What the last round left, as plain JSON."""
    found = rounds.heartbeat(Board())
    last_at = moment(found.last_at)
    return {
        "last_at": last_at and last_at.isoformat(),
        "overdue": found.overdue,
        "condition": found.condition and found.condition.value,
        "summary": found.condition and found.condition.text,
        "counts": found.counts,
    }
