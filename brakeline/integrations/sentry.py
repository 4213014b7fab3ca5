"""One event for each failed run, with the job's ids."""

import importlib
import sys
from collections.abc import Mapping
from functools import cache
from typing import Any

from brakeline.core.policy import TASK_PHASE
from brakeline.core.states import Outcome
from brakeline.core.verdicts import Failed, Verdict
from brakeline.integrations import harmless
from brakeline.redaction import redact

_TAGS = ("job_id", "attempt_id", "attempt", "pipeline", "phase")
_GIVING_UP = ("brakeline.ledger.endings", "brakeline.tasks.protect.telling")


def is_in_use() -> bool:
    """Never an SDK before version 2, which has no `new_scope`."""
    return hasattr(sys.modules.get("sentry_sdk"), "new_scope") and _sdk().is_initialized()


@cache
def _sdk() -> Any:
    # Where errors in the log are events too, giving up on a job would be a second one for its last run.
    logs = importlib.import_module("sentry_sdk.integrations.logging")
    for name in _GIVING_UP:
        getattr(logs, "ignore_logger_for_events", logs.ignore_logger)(name)
    return importlib.import_module("sentry_sdk")


def _tags(fields: Mapping[str, Any]) -> dict[str, str]:
    return {name: str(fields[name]) for name in _TAGS}


@harmless()
def tag(fields: Mapping[str, Any]) -> None:
    """Sentry's integration with Celery gives each task a scope, and so each run."""
    if is_in_use():
        for name, value in _tags(fields).items():
            _sdk().set_tag(name, value)


def _masked(value: Any) -> Any:
    if isinstance(value, dict):
        is_our_frame = str(value.get("module")).startswith("brakeline.")  # its variables may hold any token
        return {name: _masked(each) for name, each in value.items() if not (is_our_frame and name == "vars")}
    if isinstance(value, list | tuple):
        return [_masked(each) for each in value]
    return redact(value) if isinstance(value, str) else value


@harmless()
def report(error: BaseException, described: str | None) -> None:
    if not is_in_use():
        return

    def finish(event: Any, _hint: Any) -> Any:
        for each in event.get("exception", {}).get("values", [])[-1:]:
            each["value"] = each.get("value") or described  # the interruption at a time limit has no text
            each["mechanism"] = {**(each.get("mechanism") or {}), "type": "brakeline", "handled": False}
        return event | {name: _masked(event[name]) for name in ("exception", "breadcrumbs") if name in event}

    with _sdk().new_scope() as scope:
        scope.add_event_processor(finish)
        scope.capture_exception(error)


def is_lost(phase: str, verdict: Verdict, may_repeat: bool) -> bool:
    """Whether a run was killed or died, so that its own process has reported no exception."""
    if not (is_in_use() and isinstance(verdict, Failed)):
        return False
    if verdict.by_shutdown:
        return not may_repeat
    if verdict.outcome == Outcome.CRASHED and phase == TASK_PHASE:  # its traceback is the pool's
        return True
    return verdict.traceback is None and verdict.outcome in (Outcome.CRASHED, Outcome.TIMEOUT)


@harmless()
def report_lost(fields: Mapping[str, Any], outcome: Outcome, error: str | None) -> None:
    group = ["brakeline", fields["pipeline"], fields["phase"], outcome.value]
    _sdk().capture_message(error, "error", tags=_tags(fields), fingerprint=group)


def flush(seconds: float) -> None:
    _sdk().flush(seconds)
