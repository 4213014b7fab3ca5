"""Where a drill's jobs run: on the standing workers, or on one of its own if those are absent or busy."""

import secrets
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from brakeline.api import submitting
from brakeline.api.jobs import Job, get, poll
from brakeline.api.running import Attendant
from brakeline.ledger import commands, creation, items, queries
from brakeline.ledger.messages import lane_for
from brakeline.ledger.strikes import Board
from brakeline.pipeline import submission
from brakeline.pipeline.definition import Pipeline
from brakeline.tasks import publisher

PATIENCE = 30.0  # for one brake. A working one takes a few seconds.
_BUSY_AFTER = 3.0


class Ground(Attendant):
    def __init__(self) -> None:
        super().__init__(log_level="critical")  # every job here fails, and none of that is news
        self.board = Board(f"drill-{secrets.token_hex(4)}", cooldown=0)
        self.job_ids: list[str] = []
        self._on_own_worker = False
        self._waiting_since = time.monotonic()

    def __enter__(self) -> "Ground":
        return self

    def __exit__(self, *error: object) -> None:
        super().__exit__(*error)
        items.drop_board(self.board)

    def submit(self, pipeline: Pipeline, act: str, job_id: str | None = None, lose: bool = False) -> Job:
        new = submission.prepare(pipeline, {"act": act}, job_id=job_id, priority=submission.HIGHEST_PRIORITY)
        if self._on_own_worker or not submitting.is_served(new):
            new = replace(new, owner=self.bring_worker())
        self.follow(new.id)
        if not lose:
            return submitting.store(new)
        # The ledger says that its message was sent, and the broker has none.
        creation.create_at_once(replace(new, lane=lane_for(pipeline.queue, new.owner)))
        return get(new.id)

    def follow(self, job_id: str) -> None:
        self.job_ids.append(job_id)
        self._waiting_since = time.monotonic()

    def end_of(self, job_id: str) -> Job:
        self.see_through([job_id], PATIENCE, lambda: self._step_in_if_busy(job_id))
        return get(job_id)

    def wait_until(self, job_id: str, condition: Callable[[], bool], timeout: float = PATIENCE) -> None:
        poll(condition, lambda: self._step_in_if_busy(job_id), timeout, job_id)

    def _step_in_if_busy(self, job_id: str) -> None:
        """Only for a message that is really there, so that this never stands in for the re-sending."""
        if not self._on_own_worker and time.monotonic() < self._waiting_since + _BUSY_AFTER:
            return
        for job in queries.queued_family(job_id):
            with suppress(publisher.BrokerDown):
                if job.owner is None and job.lane and publisher.depths(job.lane).get(job.priority):
                    self._on_own_worker = True
                    commands.adopt([job.id], self.bring_worker())

    def cancel_leftovers(self) -> None:
        for job_id in self.job_ids:
            if not queries.has_ended(job_id):
                commands.cancel(job_id)
