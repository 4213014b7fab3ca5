"""The pipelines' schedules, as a person sees and steers them."""

import itertools
import json
from typing import Any

from brakeline.api.jobs import Job, get, moment, plain
from brakeline.ledger import schedules
from brakeline.ledger.database import reading
from brakeline.ledger.rows import JobRow
from brakeline.maintenance.schedules import is_overdue


def _described(row: JobRow, served: set[str]) -> dict[str, Any]:
    found = schedules.definition(row)
    coming = () if row.paused else itertools.islice(found.after(max(row.now, row.next_at - 1)), 3)
    return vars(found) | {
        "payload": json.loads(found.payload),
        "timing": found.timing,
        "paused": row.paused,
        "overdue": is_overdue(row),
        "served": found.pipeline in served,
        "next_times": list(plain((str(slot), moment(slot)) for slot in coming).values()),
        "last_job": row.last_job,
        "last_status": row.last_status,
        "history": [
            each | plain((end, moment(each[end])) for end in ("first", "last"))
            for each in reversed(json.loads(row.history))
        ],
    }


def list_schedules() -> list[dict[str, Any]]:
    """Plain JSON: each one's definition, next times and last job, and what became of its last slots."""
    served = schedules.synchronize()
    with reading() as tx:
        return [_described(row, served) for row in schedules.everything(tx)]


def pause(name: str) -> None:
    schedules.set_paused(name, True)


def resume(name: str) -> None:
    schedules.set_paused(name, False)


def run(name: str, seen: str | None = None) -> Job:
    """Submit its job now, paused or not. Its slots stay as they are. `seen` is its `last_job`, as text."""
    return get(schedules.run_now(name, seen))
