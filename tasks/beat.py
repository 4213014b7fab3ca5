"""Celery beat's scheduler: it sends the periodic ticks, and drives the schedules that the ledger holds."""

import logging
from typing import Any

from celery import beat

from brakeline.errors import BrakelineError
from brakeline.maintenance import schedules

log = logging.getLogger(__name__)


class Scheduler(beat.Scheduler):
    """It keeps no file, and needs no pipeline's code, so a deploy need not restart it."""

    _problem: str | None = None

    def tick(self, *args: Any, **options: Any) -> float:
        try:
            rest, self._problem = schedules.one_round(), None
        except BrakelineError as error:
            if self._problem is None:
                log.warning("the schedules wait: %s", error)
            rest, self._problem = 1.0, str(error)
        return min(rest, float(super().tick(*args, **options)))
