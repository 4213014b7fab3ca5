"""Reads an app, and says of each task what can loop, hang, be lost or run twice."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from celery.app.utils import find_app
from celery.utils.imports import import_from_cwd

from brakeline.core.brakes import BREAKER, UNCOUNTED_RETRIES
from brakeline.errors import InvalidInput
from brakeline.tasks.protect.rules import brakes_of, has_own_strategy, may_repeat


@dataclass(frozen=True)
class Finding:
    risk: str  # loop, hang, lost or twice
    what: str
    protected: str


def load_app(name: str) -> Any:
    """As `celery -A` finds it, with its tasks."""
    try:
        app = find_app(name, imp=import_from_cwd)
        app.loader.import_default_modules()
        app.finalize()
    except Exception as error:
        raise InvalidInput(f"cannot load the Celery app {name!r}: {type(error).__name__}: {error}") from error
    return app


def _visibility_timeout(app: Any) -> float | None:
    if not str(app.conf.broker_url or "").startswith(("redis", "sentinel")):
        return None
    return float(app.conf.broker_transport_options.get("visibility_timeout", 3600))


def _of_every_task(app: Any) -> Iterator[Finding]:
    yield Finding(
        "lost", "a message is gone if its queue is emptied", "reported; sent again with everywhere=True"
    )
    yield Finding("lost", "sending raises while the broker is down", "it returns, and the task runs later")
    yield Finding("loop", "a task that sends its own id again has no bound", "it ends at its cap")
    if seconds := _visibility_timeout(app):
        yield Finding(
            "twice",
            f"a countdown of more than {seconds:g} s is delivered again",
            "parked in the ledger, and run once",
        )
        yield Finding(
            "hang",
            f"what a killed worker had prefetched waits {seconds:g} s",
            "within a minute, with everywhere=True",
        )


def _of_task(app: Any, task: Any) -> Iterator[Finding]:
    attempts = f"ends after {min(brakes_of(task)['max_retries'] + 1, BREAKER)} attempts"
    limit, seconds = task.time_limit or app.conf.task_time_limit, _visibility_timeout(app)
    if (getattr(task, "retry_kwargs", None) or {}).get("max_retries", task.max_retries) is None:
        yield Finding(
            "loop",
            "with max_retries=None, it can retry for ever",
            f"ends after {UNCOUNTED_RETRIES:,} retries",
        )
    if task.acks_late and task.reject_on_worker_lost:
        yield Finding("loop", "if it kills its process, it is requeued for ever", attempts)
    if (
        task.acks_late
        and limit
        and getattr(task, "acks_on_timeout", task.acks_on_failure_or_timeout) is False
    ):
        yield Finding("loop", "if it passes its time limit, it is requeued for ever", attempts)
    if not limit:
        yield Finding("hang", "it has no hard time limit", "no change: set time_limit")
    if may_repeat(task):
        yield Finding("twice", "it runs again if its worker dies, so it must be safe to repeat", attempts)
    else:
        yield Finding(
            "lost",
            "if its worker dies, its result stays pending",
            "it fails, with a receipt, and its errbacks run",
        )
    if task.acks_late and seconds and (limit or seconds + 1) > seconds:
        yield Finding(
            "twice",
            f"a run of more than {seconds:g} s is delivered again",
            "the second delivery does nothing",
        )


def examine(app: Any) -> dict[str, Any]:
    """Plain JSON. It reads the app's settings and its tasks' options, not their code."""
    rules = vars(app).get("brakeline_rules")
    return {
        "every_task": [vars(each) for each in _of_every_task(app)],
        "tasks": [
            {
                "name": name,
                "protected": bool(rules and rules.covers(name) and not has_own_strategy(task)),
                "findings": [vars(each) for each in _of_task(app, task)],
            }
            for name, task in sorted(app.tasks.items())
            if not name.startswith("celery.")
        ],
    }
