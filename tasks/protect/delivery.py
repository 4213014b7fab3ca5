"""One message that a protected worker has received, and the job that it stands for."""

import logging
import time
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

from brakeline import ledger
from brakeline.core import sendings
from brakeline.core.lineage import Origin
from brakeline.core.sendings import Sending
from brakeline.errors import LedgerUnavailable
from brakeline.integrations.runs import Claimed
from brakeline.ledger import Refusal, facts, outages
from brakeline.ledger.database import reading
from brakeline.settings import settings
from brakeline.tasks.protect import messages
from brakeline.tasks.protect.rules import Rules
from brakeline.tasks.protect.running import Report

log = logging.getLogger(__name__)

_other_ledgers: set[str] = set()


class Delivery:
    def __init__(self, rules: Rules, message: Any, queue: str, lease_token: str) -> None:
        self._rules, self._message, self.lease_token = rules, message, lease_token
        self.policy = rules.policy(message.headers["task"], queue)
        self._stamp = messages.stamp_in(message.headers)
        self.job_id = self._stamp and self._stamp.job_id
        self.token = self._stamp.token if self._stamp else messages.token_of_unstamped(message)
        self.outage = rules.brake(self.policy.pipeline, "outage")
        self.partition = ""  # once Celery has decoded its arguments
        self.job: Any = None  # once it is claimed
        self.received_at = time.monotonic()
        self.held_at = 0.0  # when the ledger was last told that this worker has it
        self.in_doubt = False  # a claim was sent, and its answer was lost
        self.has_own_place = False  # outside the prefetch count

    @staticmethod
    def of(rules: Rules, message: Any, lease_token: str) -> "Delivery | None":
        """None for a message that runs as in Celery."""
        headers, route = message.headers or {}, message.delivery_info or {}
        if headers.get("task") not in rules.tasks or "id" not in headers:
            return None
        queue = messages.queue_of(rules.app, route.get("exchange"), route.get("routing_key"))
        if queue is None or not messages.fits(headers["task"], message.body):
            return None
        return Delivery(rules, message, queue, lease_token)

    @cached_property
    def sending(self) -> Sending:
        message = self._message
        content = {"content_type": message.content_type, "content_encoding": message.content_encoding}
        found = messages.sending(
            self._rules,
            self.policy.queue,
            self.token,
            message.body,
            message.headers,
            message.properties | content,
        )
        is_attempt = self._stamp.ledger == messages.UNSTORED_ATTEMPT if self._stamp else found.is_attempt
        return replace(found, is_attempt=is_attempt)

    def _receive(self) -> Refusal | None:
        """Make it a queued job, if it may be one."""
        stamp = self._stamp
        is_ours = stamp is not None and stamp.ledger == facts.ledger_id()
        if stamp and not is_ours and stamp.ledger.isalnum() and stamp.ledger not in _other_ledgers:
            _other_ledgers.add(stamp.ledger)
            log.warning("tasks arrive from another ledger; give their senders this BRAKELINE_DATABASE_URL")
        found = ledger.receive(self.sending, self.job_id if is_ours else None)
        # Only the broker knows a second delivery of an unstamped message from a second sending like it.
        is_new = stamp is None and not (self._message.delivery_info or {}).get("redelivered")
        if found is Refusal.STALE and (is_new or not self.policy.enforce):
            if not is_new:
                log.warning("with enforce=True, this second delivery of %s would do nothing", self.job_id)
            self.token = sendings.new_token()
            self.sending = replace(self.sending, token=self.token)
            found = ledger.receive(self.sending, None)
        if isinstance(found, Refusal):
            return found
        self.job_id = found
        return None

    def park(self) -> bool:
        """True if the ledger has it now."""
        if self.job_id and ledger.park(self.job_id, self.sending):
            return True
        return self._receive() is None and ledger.park(str(self.job_id), self.sending)

    def claim(self, worker: str) -> Refusal | None:
        """None once it is this worker's to run. STALE also if a limit or a pause has taken it back."""
        if self.job_id and self._claim(worker):
            return None
        return self._receive() or (None if self._claim(worker) else Refusal.STALE)

    def report(self) -> Report:
        is_held = False
        if self.outage and self.policy.repeats and self.policy.max_retries:
            with suppress(LedgerUnavailable), reading() as tx:
                is_held = any(each.pipeline == self.policy.pipeline for each in outages.held(tx))
        task_id, job = str(self._message.headers["id"]), self.job
        return Report(task_id, Origin.of(job), job.phase_retries, is_held, Claimed.of(job))

    def _claim(self, worker: str) -> bool:
        request = ledger.TaskRequest(
            str(self.job_id),
            self.token,
            self.policy,
            worker,
            self.lease_token,
            settings().lease_seconds,
            self.policy.limits,
            self.outage is not None,
            self.partition,
        )
        was_in_doubt, self.in_doubt = self.in_doubt, True
        job = ledger.claim_task(request) or (ledger.recover(request) if was_in_doubt else None)
        self.in_doubt, self.job = False, job
        return job is not None
