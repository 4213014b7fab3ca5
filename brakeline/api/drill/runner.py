"""Where a drill's jobs run: on the workers, or on one of its own if those are absent or busy."""

import os
import secrets
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import replace

from brakeline import ledger, submission
from brakeline.api import submitting
from brakeline.api.jobs import Job, get, poll
from brakeline.api.running import JobRunner
from brakeline.core.definition import Pipeline
from brakeline.core.messages import broker_queue_for
from brakeline.errors import NotFound
from brakeline.ledger import queries
from brakeline.tasks.brokers import publisher

TIMEOUT = 30.0  # for one brake. A working one takes a few seconds.
_BUSY_AFTER = 3.0


class DrillRunner(JobRunner):
    def __init__(self) -> None:
        super().__init__(log_level="critical")  # every job here fails, and none of that is news
        self.id, self.cleanups = secrets.token_hex(4), ExitStack()
        self.job_ids: list[str] = []
        self._on_own_worker = self._has_protected_worker = False
        self._waiting_since = time.monotonic()

    def __enter__(self) -> "DrillRunner":
        return self

    def __exit__(self, *error: object) -> None:
        super().__exit__(*error)
        self.cleanups.close()

    def submit(self, pipeline: Pipeline, act: str, job_id: str | None = None, lose: bool = False) -> Job:
        new = submission.prepare(pipeline, {"act": act}, job_id=job_id, priority=submission.HIGHEST_PRIORITY)
        if self._on_own_worker or not submitting.is_served(new):
            new = replace(new, owner=self.start_worker())
        self.follow(new.id)
        if not lose:
            return submitting.store(new)
        # The ledger says that its message was sent, and the broker has none.
        ledger.submit(replace(new, broker_queue=broker_queue_for(pipeline.queue, new.owner)))
        return get(new.id)

    def end_of_task(self, act: str) -> Job:
        """Of one of the two tasks that the drill's own protected worker sends as it starts."""
        if not self._has_protected_worker:
            self._has_protected_worker = True
            command = [
                sys.executable,
                "-P",
                "-m",
                "celery",
                "-A",
                "brakeline.tasks.protect.drill",
                "worker",
                "-c2",
                f"-ndrill-{self.id}@%h",
            ]
            env = {name: value for name, value in os.environ.items() if not name.startswith("CELERY_")}
            env |= {"DRILL_ID": self.id, "C_FORCE_ROOT": "1", "DJANGO_SETTINGS_MODULE": ""}
            worker = subprocess.Popen(command, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
            self.cleanups.enter_context(worker)
            self.cleanups.callback(worker.terminate)
        self.follow(job_id := f"drill-{self.id}-{act}")

        def has_ended() -> bool:
            with suppress(NotFound):
                return get(job_id).ended_at is not None
            return False

        poll(has_ended, lambda: None, TIMEOUT, job_id)
        return get(job_id)

    def follow(self, job_id: str) -> None:
        self.job_ids.append(job_id)
        self._waiting_since = time.monotonic()

    def end_of(self, job_id: str) -> Job:
        self.wait_for([job_id], TIMEOUT, lambda: self._step_in_if_busy(job_id))
        return get(job_id)

    def wait_until(self, job_id: str, condition: Callable[[], bool], timeout: float = TIMEOUT) -> None:
        poll(condition, lambda: self._step_in_if_busy(job_id), timeout, job_id)

    def _step_in_if_busy(self, job_id: str) -> None:
        """Only for a message that is really there, so that this never stands in for the re-sending."""
        if not self._on_own_worker and time.monotonic() < self._waiting_since + _BUSY_AFTER:
            return
        for job in queries.queued_family(job_id):
            with suppress(publisher.BrokerDown):
                if (
                    job.owner is None
                    and job.broker_queue
                    and publisher.depths(job.broker_queue).get(job.priority)
                ):
                    self._on_own_worker = True
                    ledger.adopt([job.id], self.start_worker())

    def cancel_leftovers(self) -> None:
        for job_id in self.job_ids:
            if not queries.has_ended(job_id):
                ledger.cancel(job_id)
