"""The upkeep that needs doing once: one elected worker surveys the backlog for all.

Each change that follows from a survey checks its own condition again, so two leaders do no harm.
"""

import time
from collections.abc import Callable, Mapping
from functools import partial

from brakeline import ledger
from brakeline.ledger import backlog, limits, worker_registry
from brakeline.ledger.database import reading
from brakeline.maintenance import rescuer
from brakeline.maintenance.resender import Resender
from brakeline.settings import settings

EVERY = 2.0
_TERM = 3 * EVERY  # seconds from a leader's death until another may take over


class Candidate:
    def __init__(self, worker: worker_registry.Worker, depths: Callable[[str], Mapping[int, int]]) -> None:
        self._worker = worker
        self._resender = Resender(depths)
        self._survey_at = 0.0

    def round(self, steady: bool, has_broker: bool) -> None:
        """`steady`: it has had the ledger for a whole lease, so a worker that seems dead is."""
        fitness = 4 * has_broker + 2 * steady + (not self._worker.temporary)
        elect = partial(ledger.elect, "survey", self._worker.id, fitness)
        if not elect(_TERM) or (started := time.monotonic()) < self._survey_at:
            return
        try:
            self._survey(steady, has_broker)
        except Exception:
            elect(0)  # another may fare better
            raise
        took = time.monotonic() - started
        if took > EVERY / 2:
            elect(_TERM)
        # However large the backlog, looking it over takes a small share of the time.
        self._survey_at = time.monotonic() + min(10.0, 20 * took)

    def _survey(self, steady: bool, has_broker: bool) -> None:
        ledger.expire_unstarted()
        limits.forget_old_starts()
        with reading() as tx:
            groups, workers, paused = (
                backlog.survey(tx),
                worker_registry.alive(tx),
                worker_registry.paused(tx),
            )
            proven = worker_registry.proven(tx, settings().lease_seconds)
        for group in groups if steady else ():
            rescuer.rescue(group, workers, proven, group.pipeline in paused)
        if has_broker:
            self._resender.resend(groups, workers)
