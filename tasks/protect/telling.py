"""Tells Celery of the endings that it has not seen, so that results, errbacks and chords go on."""

import logging
from typing import Any

from celery import exceptions, states
from celery.backends.base import DisabledBackend

from brakeline import ledger
from brakeline.core import policy
from brakeline.core.lineage import Origin
from brakeline.core.states import Outcome, Reason, Status
from brakeline.ledger import rows
from brakeline.ledger.rows import JobRow
from brakeline.settings import settings
from brakeline.tasks.protect import messages
from brakeline.tasks.protect.rules import CHORD_UNLOCK, Rules
from brakeline.tasks.protect.running import Report, reporting_to

log = logging.getLogger(__name__)


def stored_result(app: Any, task_id: str) -> dict[str, Any]:
    """Empty where the backend keeps none that this process could read."""
    can_read = app.backend.persistent and not isinstance(app.backend, DisabledBackend)
    return dict(app.backend.get_task_meta(task_id, cache=False)) if can_read else {}


def tell_all(rules: Rules) -> None:
    while found := ledger.take_untold(rules.tasks):
        for job in found:
            try:
                if policy.load(job.policy).enforce:
                    _tell(rules.app, rules.tasks[job.pipeline], job)
            except Exception:
                log.exception("Celery could not be told that %s has ended; trying again in a minute", job.id)
                continue
            ledger.mark_told(job.id)


def _tell(app: Any, task: Any, job: JobRow) -> None:
    request = messages.context_of(app, job.message, policy.load(job.policy).queue)
    is_ignored = task.ignore_result if request.ignore_result is None else request.ignore_result
    store = not is_ignored or task.store_errors_even_if_ignored
    if job.status == Status.CANCELLED:
        task.backend.mark_as_revoked(request.id, "revoked", request=request, store_result=store)
        return
    if job.outcome == Outcome.CRASHED and stored_result(app, request.id).get("status") == states.SUCCESS:
        return  # its worker died between the result and the settle
    log.error("gave up on %s: %s", job.id, job.error, extra=rows.log_fields(job) | {"reason": job.reason})
    kind = (
        exceptions.WorkerLostError if job.outcome == Outcome.CRASHED else exceptions.MaxRetriesExceededError
    )
    try:
        raise kind(f"{job.reason}: {job.error}")
    except kind as error:
        # An errback that sends the task again would be refused too, and must not be called for that.
        bound = policy.load(job.policy).max_generations or settings().max_generations
        if job.reason == Reason.LINEAGE and job.generation > bound + 1:
            request.errbacks = None
        with reporting_to(Report(request.id, Origin.of(job), failing=True, can_keep=False)):
            task.backend.mark_as_failure(request.id, error, request=request, store_result=store)
            if job.pipeline == CHORD_UNLOCK:
                task.backend.chord_error_from_stack(app.signature(request.args[1]), error)
