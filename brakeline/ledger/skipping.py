"""For tests: moves the embedded ledger's clock past a wait, as this process and its forks see it."""

import time
from typing import Any
from weakref import WeakKeyDictionary

from sqlalchemy import Engine, event, func, select

from brakeline.ledger import queries, rows
from brakeline.ledger.database import NOW, reading
from brakeline.ledger.tables import jobs, outages, starts

_skipped: WeakKeyDictionary[Engine, list[float]] = WeakKeyDictionary()


def _clock_of(engine: Engine) -> list[float]:
    if engine not in _skipped:
        ahead = _skipped[engine] = [0.0]

        @event.listens_for(engine, "checkout")
        def replace_the_clock(connection: Any, _record: object, _proxy: object) -> None:
            connection.create_function(
                "julianday", 1, lambda _now: (time.time() + ahead[0]) / 86_400 + 2440587.5
            )

    return _skipped[engine]


def skip_to_next_event(job_id: str) -> bool:
    """Whichever could next let the job or its family go on. False if time alone would change nothing."""
    family = (queries.descends_from(job_id), rows.LIVE)
    events: list[Any] = [
        (jobs.c.due_at, *family),
        (starts.c.until,),
        (outages.c.probed_at + outages.c.probe_every,),
    ]
    events.append((outages.c.since + outages.c.give_up_after,))
    with reading() as tx:
        waits = [
            tx.execute(select(func.min(at) - NOW).where(at > NOW, *which)).scalar() for at, *which in events
        ]
        if found := [each for each in waits if each is not None]:
            _clock_of(tx.connection.engine)[0] += min(found) + 0.001
    return bool(found)
