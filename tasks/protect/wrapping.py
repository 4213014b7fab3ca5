"""Puts `around_phase`, Sentry's tags and a span around a protected task's own code."""

from collections.abc import Callable
from functools import cached_property, partial, wraps
from pathlib import Path
from typing import Any

from celery import exceptions, signals

from brakeline import execution
from brakeline.core import middleware
from brakeline.core.context import Context
from brakeline.core.failures import Retry
from brakeline.core.states import Outcome
from brakeline.core.verdicts import Failed, Retried, Verdict
from brakeline.errors import InvalidInput
from brakeline.integrations import otel
from brakeline.integrations.runs import Claimed, Observation, flush
from brakeline.tasks.protect import running
from brakeline.tasks.protect.rules import Rules


class _TaskContext(Context):
    """What a wrapper can know of a task, whose worker keeps no folder or progress for it."""

    def __init__(self, job: Claimed, args: Any, kwargs: Any) -> None:
        vars(self).update(
            {name: job.fields[name] for name in ("job_id", "attempt", "attempt_id", "pipeline", "phase")},
            idempotency_key=job.fields["job_id"],
            retries=job.phase_retries,
            waits=0,
            payload={"args": list(args), "kwargs": kwargs},
            carry=None,
            failures={},
            partition=job.partition,
            scheduled_for=None,
        )

    @property
    def workdir(self) -> Path:
        raise InvalidInput(f"{self.pipeline!r} is a Celery task, which has no ctx.workdir")

    @cached_property
    def results(self) -> dict[str, Any]:
        return {}

    def wait_for(self, name: str, *, timeout: float) -> Any:
        raise InvalidInput(f"{self.pipeline!r} is a Celery task, which cannot wait for a signal")

    def progress(self, done: float, total: float) -> None:
        pass

    def check(self) -> None:
        pass


def _verdict(error: BaseException, retry: Retry | None, retries: int) -> Verdict | None:
    """A failure gets no traceback, since Sentry's integration with Celery reports it."""
    if isinstance(error, exceptions.Ignore):
        return None
    cause = error.exc if isinstance(error, exceptions.Retry) else error
    if cause is None or (isinstance(error, exceptions.Reject) and error.requeue):
        return Retried(Outcome.DEFERRED, None, None, None)
    is_late = isinstance(error, exceptions.SoftTimeLimitExceeded)
    if retry and isinstance(error, retry.on) and not (is_late or isinstance(error, exceptions.TaskPredicate)):
        delays = retry.delays(error, retries)
        return Retried(Outcome.ERROR, execution.describe(error), None, retry.times, retry.within, *delays)
    return Failed(Outcome.TIMEOUT if is_late else Outcome.ERROR, execution.describe(cause))


def wrap_tasks(rules: Rules) -> None:
    """Before the pool starts, since its processes take each task's `run` as they do."""
    signals.worker_process_shutdown.connect(flush)
    for name, task in rules.app.tasks.items():
        if rules.has(name) and not name.startswith("celery."):
            brakes = getattr(task, "brakes", None)
            task.run = _wrapped(
                task, brakes.get("retry") if rules.enforce and isinstance(brakes, dict) else None
            )


def _wrapped(task: Any, retry: Retry | None) -> Callable[..., Any]:
    """The task's `run`. A call of it from other code is no run of a job, and stays as it was."""
    plain = task.run

    @wraps(plain)
    def run(*args: Any, **kwargs: Any) -> Any:
        if (job := running.take_claimed(task.request.id)) is None:
            return plain(*args, **kwargs)
        observation, verdict = Observation(job, vars(task.request), is_task=True), None
        try:
            with observation.active():
                if not middleware.has_wrappers():
                    return plain(*args, **kwargs)
                return middleware.call(_TaskContext(job, args, kwargs), partial(plain, *args, **kwargs))
        except BaseException as error:
            observation.error, verdict = error, _verdict(error, retry, job.phase_retries)
            # A declared retry is sent after this span, with these headers, which may lack the context.
            if isinstance(verdict, Retried) and (context := otel.fields_in(vars(task.request))):
                task.request.headers = context | (task.request.headers or {})
            raise
        finally:
            observation.end(verdict)

    return run
