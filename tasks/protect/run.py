"""One run of a protected task, in the worker's main process: what Celery makes of it, and the settle."""

import json
import logging
import math
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from billiard.einfo import ExceptionWithTraceback
from celery import exceptions

from brakeline import ledger
from brakeline.core import brakes, serialization
from brakeline.core.policy import Policy
from brakeline.core.sendings import Sending
from brakeline.core.states import Outcome, Reason, Status
from brakeline.core.verdicts import Failed, Finished, Lease, Retried
from brakeline.ledger import Ending
from brakeline.ledger.database import BRIEFLY
from brakeline.tasks.protect import messages
from brakeline.tasks.protect.keeper import Keeper, giving_up_unless_down
from brakeline.tasks.protect.rules import CHORD_UNLOCK
from brakeline.tasks.protect.running import Report, reporting_to

log = logging.getLogger(__name__)

REVOKED = Ending(Status.CANCELLED, Reason.REQUESTED, "revoked")
_PLANNED = (exceptions.Retry, exceptions.Ignore, exceptions.Reject)
_LOST = (exceptions.WorkerLostError, exceptions.Terminated, SystemExit, KeyboardInterrupt)


def _outcome(error: BaseException | None) -> tuple[Outcome, str | None]:
    match error:
        case None | exceptions.Ignore():
            return Outcome.OK, None
        case exceptions.Retry():
            return (Outcome.ERROR, _outcome(error.exc)[1]) if error.exc else (Outcome.DEFERRED, str(error))
        case exceptions.Reject():
            return Outcome.DEFERRED if error.requeue else Outcome.REFUSED, f"rejected: {error.reason}"
    try:
        text = f"{type(error).__name__}: {error}"
    except Exception:
        text = type(error).__name__
    if isinstance(error, exceptions.SoftTimeLimitExceeded | exceptions.TimeLimitExceeded):
        return Outcome.TIMEOUT, text
    return Outcome.CRASHED if isinstance(error, _LOST) else Outcome.ERROR, text


class Run:
    """Celery handles each result first, as it would without us. Only a requeue waits for the settle."""

    def __init__(
        self,
        request: Any,
        lease: Lease,
        rules: Policy,
        report: Report,
        keeper: Keeper,
        ended: Callable[["Run", bool], None],
    ) -> None:
        self.request, self.lease, self._rules, self._keeper, self._ended = (
            request,
            lease,
            rules,
            keeper,
            ended,
        )
        self._report = report
        self._requeue: Callable[[], None] | None = None
        self._is_over = self.is_cancelled = False
        # After that, the broker may have delivered it again, and the copy have been dropped as stale.
        self.can_requeue_until = request.delivery.received_at + getattr(
            request.message.channel, "visibility_timeout", math.inf
        )
        self._reject, request.on_reject = request.on_reject, self._on_reject

    def callbacks(self, options: dict[str, Any]) -> dict[str, Any]:
        ours: dict[str, Any] = {
            "callback": self._returned,
            "error_callback": self._raised,
            "timeout_callback": self._timed_out,
        }
        return {name: partial(method, options[name]) for name, method in ours.items()}

    def _on_reject(self, logger: Any, errors: Any, requeue: bool = False) -> None:
        if requeue and not self._is_over:
            self._requeue = partial(self._reject, logger, errors, True)
            self._acknowledge = partial(self.request.on_ack, logger, errors)
        else:
            self._reject(logger, errors, requeue)

    def _returned(self, celerys: Any, result: Any) -> None:
        is_killed = isinstance(result, tuple)  # what gevent's pool says of a greenlet that it has killed
        if isinstance(result, Report):
            self._report, result = result, result.result
        failed, value, _ = result if isinstance(result, tuple) else (True, result, None)
        self._report.failing = bool(failed)
        try:
            with reporting_to(self._report):
                celerys(result)
        finally:
            if is_killed:
                self._finish(exceptions.Terminated("its worker cancelled it"))
            else:
                self._finish(value if failed else None, None if failed else value)

    def _raised(self, celerys: Any, info: Any) -> None:
        self._report.failing = True
        try:
            with reporting_to(self._report):
                celerys(info)
        finally:
            if not isinstance(
                _error_in(info), exceptions.TimeLimitExceeded
            ):  # that one's hooks are still to run
                self._finish(info)

    def _timed_out(self, celerys: Any, soft: bool, timeout: float) -> None:
        if soft:
            celerys(soft, timeout)
            return
        self._report.failing = True
        try:
            with reporting_to(self._report):
                celerys(soft, timeout)
        finally:
            self._finish(exceptions.TimeLimitExceeded(timeout))

    def revoked(self) -> None:
        self._end(partial(ledger.give_up_lease, self.lease, REVOKED))

    def cut_short(self) -> None:
        if not self.put_back_unless_started():
            self._finish(exceptions.Terminated("its worker was shutting down"))

    def put_back_unless_started(self) -> bool:
        """A pool drops the tasks that it has not started, and calls nobody."""
        if self.request.time_start is not None:
            return False
        verdict = Retried(Outcome.DEFERRED, "the pool dropped it unstarted", None, brakes.UNCOUNTED_RETRIES)
        settle = partial(ledger.settle_task, self.lease, verdict, None, requeued=not self._rules.enforce)
        self._end(settle, frees_work=True)
        return True

    def _end(self, change: Callable[[], object], frees_work: bool = False) -> None:
        def record() -> None:
            with giving_up_unless_down():
                change()
            self._keeper.leases.pop(self.lease, None)
            self._ended(self, frees_work or self._rules.limited)

        if not self._is_over:
            self._is_over = True
            self._keeper.record(record)

    def _finish(self, info: Any, result: Any = None) -> None:
        error, then = _error_in(info), self._report.then
        if self._keeper.down and not self._rules.enforce:
            self._go_on_as_celery_would()
            then = None
        outcome, text = _outcome(error)
        if (
            then is None
            and self._requeue is None
            and (outcome == Outcome.OK or isinstance(error, exceptions.Retry))
        ):
            self._succeed(result)
            return
        traceback = None if outcome in (Outcome.OK, Outcome.DEFERRED) else getattr(info, "traceback", None)
        verdict = self._verdict(
            error, then, outcome, self._report.error or text, self._report.traceback or traceback
        )
        self._end(partial(self._settle, verdict, then, self._has_celery_heard(error, then)), frees_work=True)

    def _verdict(
        self, error: Any, then: Sending | None, outcome: Outcome, text: str | None, traceback: str | None
    ) -> Failed | Retried:
        if then.is_attempt if then else self._requeue and not isinstance(error, exceptions.Reject):
            is_failure = outcome not in (Outcome.OK, Outcome.DEFERRED, Outcome.REFUSED)
            text = text or f"it sent itself again as {then and then.task_id}"
            return Failed(outcome if is_failure else Outcome.ERROR, text, traceback, again=True)
        if then is None and self._requeue is None:
            is_cut_short = isinstance(error, exceptions.Terminated)
            return Failed(
                outcome,
                text or "",
                traceback,
                by_shutdown=is_cut_short,
                again=None if is_cut_short else False,
            )
        if self.request.type == CHORD_UNLOCK:  # it polls for as long as its chord takes
            return Retried(outcome, text, traceback, times=None, within=self._rules.expires)
        if self._report.delays is not None:
            retry = self.request.task.brakes["retry"]
            return Retried(outcome, text, traceback, retry.times, retry.within, *self._report.delays)
        times = brakes.MOST_RETRIES if self._report.celery_counts else brakes.UNCOUNTED_RETRIES
        return Retried(outcome, text, traceback, times)

    def _has_celery_heard(self, error: Any, then: Sending | None) -> bool:
        """Whether it has stored a failure under the id that a brake would end."""
        if then is not None and then.task_id != self._report.task_id:
            return False
        if isinstance(error, _LOST):
            is_retried = then is not None and getattr(self.request.task, "retry_on_worker_lost", False)
            return not (self._requeue or is_retried or isinstance(error, exceptions.Terminated))
        if isinstance(error, exceptions.Reject):
            return not self._requeue
        return error is not None and not isinstance(error, _PLANNED)

    def _succeed(self, result: Any) -> None:
        shown = json.dumps(serialization.head(result) if isinstance(result, str) else None)
        run = self.lease, Finished(shown, None, alone=True), self._report.log

        def settle() -> None:
            if ledger.settle(*run, BRIEFLY) is None:
                ledger.give_up_lease(self.lease, REVOKED)

        # One that may repeat is settled before it is acknowledged, or a crash in between would repeat it.
        if self._rules.repeats or self._rules.limited or self.lease.outage or self.is_cancelled:
            self._end(settle)
        elif not self._is_over:
            self._is_over = True
            self._keeper.succeed_soon(run)
            self._ended(self, False)

    def _settle(self, verdict: Failed | Retried, then: Sending | None, heard: bool) -> None:
        can_requeue = time.monotonic() < self.can_requeue_until or not self._rules.enforce
        requeued = bool(self._requeue) and can_requeue
        job = ledger.settle_task(
            self.lease, verdict, self._report.log, then=then, requeued=requeued, heard=heard
        )
        if job is None:
            ledger.give_up_lease(self.lease, REVOKED)
        if not self._rules.enforce and (job is None or job.ended_at is not None):
            if job is not None and (then or self._requeue):
                log.warning("with enforce=True, %s would end here (%s): %s", job.id, job.reason, job.error)
            self._go_on_as_celery_would()
        elif self._requeue:
            is_ledgers = job is not None and job.broker_queue is None  # it has ended, or the ledger sends it
            (self._acknowledge if is_ledgers else self._requeue)()

    def _go_on_as_celery_would(self) -> None:
        if then := self._report.then:
            with self.request.app.producer_or_acquire() as producer:
                messages.publish(self.request.app, producer, then.message, then.policy.queue, None)
        if self._requeue:
            self._requeue()
        self._report.then = self._requeue = None


def _error_in(info: Any) -> BaseException | None:
    error = getattr(info, "exception", info)
    found: BaseException | None = error.exc if isinstance(error, ExceptionWithTraceback) else error
    return found
