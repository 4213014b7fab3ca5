"""What happens around a protected task's own code: its log is kept, and so is a sending of its own id."""

import logging
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import wraps
from types import FrameType
from typing import Any

from celery import current_task, exceptions

from brakeline import execution
from brakeline.core import lineage, sendings
from brakeline.core.failures import Retry
from brakeline.core.lineage import Origin
from brakeline.core.sendings import Sending
from brakeline.core.serialization import TAIL_CHARS
from brakeline.integrations.runs import Claimed


@dataclass
class Report:
    """It travels from the pool to the worker's main process with the run's result."""

    task_id: str
    origin: Origin
    retries: int = 0  # planned ones so far
    is_probe: bool = False  # of an outage, and free to run again
    claimed: Claimed | None = None  # until the task's own code starts
    delays: tuple[float, float] | None = None  # of a retry that `brakes=` declares
    error: str | None = None  # and its error, which may not survive pickling
    traceback: str | None = None
    failing: bool = False  # whatever runs now is a failure hook or an errback
    can_keep: bool = True
    then: Sending | None = None
    celery_counts: bool = False  # `then` is a retry that Celery's own `max_retries` bounds
    log: str = ""
    result: Any = None


_current: ContextVar[Report | None] = ContextVar("brakeline_report", default=None)
lineage.finders.append(lambda: (report := _current.get()) and report.origin)


@contextmanager
def reporting_to(report: Report) -> Iterator[Report]:
    before = _current.set(report)
    try:
        yield report
    finally:
        _current.reset(before)


class _Log(logging.Handler):
    """It sees what the worker's own level lets through, prints included where Celery redirects them."""

    _last: logging.LogRecord | None = None

    def handle(self, record: logging.LogRecord) -> bool:
        report = _current.get()
        if report is None or record is self._last or record.name.startswith(("celery.app.", "kombu")):
            return False
        self._last = record  # it arrives twice where the task logger propagates
        try:
            line = self.format(record)
        except Exception:  # the app's own handlers report a bad format
            return False
        report.log = f"{report.log}{line}\n"[-TAIL_CHARS:]
        return True


_log = _Log()
_log.setFormatter(logging.Formatter("%(levelname)s %(name)s: %(message)s"))
_LOGGERS = (logging.getLogger(), logging.getLogger("celery.task"))


def run(report: Report, trace: Any, *args: Any) -> Report:
    """Celery's tracer, as the pool calls it."""
    for logger in _LOGGERS:
        if _log not in logger.handlers:  # late, since Celery leaves a logger that has a handler alone
            logger.addHandler(_log)
    with reporting_to(report):
        report.result = trace(*args)
    return report


def take_claimed(task_id: Any) -> Claimed | None:
    """The job, for the one call of a task's `run` that Celery's tracer makes."""
    if (report := _current.get()) is None or report.task_id != str(task_id):
        return None
    claimed, report.claimed = report.claimed, None
    return claimed


def retrying(task: Any, retry: Retry | None) -> Callable[..., Any]:
    """The task's `run`, which turns a declared error, or a probe's, into a retry before Celery fails it."""
    plain = task.run

    @wraps(plain)
    def run(*args: Any, **kwargs: Any) -> Any:
        try:
            return plain(*args, **kwargs)
        except exceptions.TaskPredicate:
            raise
        except Exception as error:
            report, is_late = _current.get(), isinstance(error, exceptions.SoftTimeLimitExceeded)
            is_declared = retry is not None and isinstance(error, retry.on) and not is_late
            if not (
                report
                and str(task.request.id) == report.task_id
                and not report.then
                and (is_declared or report.is_probe)
            ):
                raise
            report.delays = retry.delays(error, report.retries) if retry and is_declared else None
            report.error, report.traceback = execution.describe(error), execution.trace(error)
            task.signature_from_request().apply_async()  # with `retries` as it was: that count is Celery's
            raise exceptions.Retry(exc=error) from error

    return run


def _callers() -> Iterator[tuple[str, FrameType]]:
    """Celery says nowhere else why it is sending."""
    for frame, _line in traceback.walk_stack(None):
        if frame.f_globals.get("__name__") in ("celery.app.trace", "celery.app.task"):
            yield frame.f_code.co_name, frame


def _in_failure_hook() -> bool:
    return any(
        name == "handle_failure" or (name == "trace_task" and frame.f_locals.get("state") == "FAILURE")
        for name, frame in _callers()
    )


def _is_celerys_own() -> bool:
    """Whether it is the next link of a canvas, rather than a sending by the task's code or hooks."""
    for frame, _line in traceback.walk_stack(None):
        name, module = frame.f_code.co_name, frame.f_globals.get("__name__")
        if name in ("on_success", "after_return") or module == "celery.utils.dispatch.signal":
            return False
        if module == "celery.app.builtins" or (name, module) == ("trace_task", "celery.app.trace"):
            return module == "celery.app.builtins" or frame.f_locals.get("state") == "SUCCESS"
    return False


def classified(sending: Sending) -> Sending:
    """With `is_attempt` and its lineage set by where it is sent from."""
    report, request = _current.get(), getattr(current_task, "request", None)
    if origin := lineage.current():
        sending = replace(sending, origin=origin, is_link=report is not None and _is_celerys_own())
    if report is not None and sendings.job_id_of(report.task_id) == sending.job_id:
        is_new_spelling = sending.task_id != report.task_id
        return replace(sending, is_attempt=is_new_spelling or report.failing or _in_failure_hook())
    # An errback that is a task of its own gets the failed task's id as its first argument.
    if (
        request is not None
        and request.parent_id == sending.task_id
        and list(request.args or ())[:1] == [sending.task_id]
    ):
        return replace(sending, is_attempt=True)
    return sending


def can_keep(sending: Sending) -> bool:
    """Whether it is the running job's own id, which goes on with it once this run has settled."""
    report = _current.get()
    return bool(
        report
        and report.can_keep
        and not report.then
        and sendings.job_id_of(report.task_id) == sending.job_id
    )


def keep(sending: Sending) -> None:
    if report := _current.get():
        report.then = sending
        report.celery_counts = any(
            name == "retry" and frame.f_locals["max_retries"] is not None for name, frame in _callers()
        )
