"""A backend for `django.tasks`, which came with Django 6. Each of its queues is a pipeline of one phase."""

import bisect
import re
import traceback
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from typing import Any

import pydantic
from django.apps import apps
from django.core.exceptions import ImproperlyConfigured
from django.tasks import DEFAULT_TASK_BACKEND_ALIAS, signals, task_backends
from django.tasks.backends.base import BaseTaskBackend
from django.tasks.base import Task, TaskContext, TaskError, TaskResult, TaskResultStatus
from django.tasks.exceptions import TaskResultDoesNotExist
from django.utils import timezone
from django.utils.json import normalize_json
from django.utils.module_loading import import_string

import brakeline
from brakeline import django_settings
from brakeline.api.jobs import Job, Receipt
from brakeline.core import registry
from brakeline.core.context import Context
from brakeline.core.definition import Pipeline
from brakeline.core.states import Outcome, Status
from brakeline.errors import InvalidInput, NotFound, Refuse
from brakeline.tasks.compat import set_return_value

# The least of Django's priorities, -100 to 100, that gets each of ours from 1 to 9.
_PRIORITIES = (-10, 0, 1, 2, 5, 10, 25, 50, 100)
_STATUSES = {
    Status.QUEUED: TaskResultStatus.READY,
    Status.RUNNING: TaskResultStatus.RUNNING,
    Status.SUCCEEDED: TaskResultStatus.SUCCESSFUL,
}
_OPTIONS = ("timeout", "max_retries", "backoff", "retry", "outage", "limit", "expires", "alert")
_RAISED = re.compile(r"^  File .*\n(?:  .*\n)*([\w.<>]+)", re.MULTILINE)


class Call(pydantic.BaseModel):
    task: str
    args: list[Any] = []
    kwargs: dict[str, Any] = {}
    priority: int = 0
    run_after: datetime | None = None


def _error(receipt: Receipt) -> TaskError:
    raised = _RAISED.findall(receipt.traceback or "")
    if receipt.outcome == Outcome.TIMEOUT:
        path = "brakeline.OutOfTime"
    elif raised:
        path = raised[-1] if "." in raised[-1] else f"builtins.{raised[-1]}"
    else:
        path = "brakeline.BrakelineError"
    return TaskError(exception_class_path=path, traceback=receipt.traceback or receipt.error or "")


def _time(moment: datetime | None) -> datetime | None:
    """As `timezone.now` would give it."""
    return timezone.make_naive(moment) if moment and timezone.is_naive(timezone.now()) else moment


class TaskBackend(BaseTaskBackend):
    supports_defer = supports_async_task = supports_get_result = supports_priority = True

    def __init__(self, alias: str, params: dict[str, Any]) -> None:
        super().__init__(alias, params)
        if not apps.is_installed(django_settings.APP):
            raise ImproperlyConfigured(f"TASKS[{alias!r}] needs {django_settings.APP!r} in INSTALLED_APPS")
        if not self.queues:
            raise ImproperlyConfigured(f"TASKS[{alias!r}] must list its QUEUES, so that workers know them")
        if unknown := set(self.options) - set(_OPTIONS):
            raise ImproperlyConfigured(
                f"TASKS[{alias!r}] has no option {min(unknown)!r}; the known ones are: {', '.join(_OPTIONS)}"
            )
        prefix = "django" if alias == DEFAULT_TASK_BACKEND_ALIAS else f"django.{alias}"
        self._pipelines = {queue: f"{prefix}.{queue}" for queue in self.queues}
        try:
            for queue, name in self._pipelines.items():
                if not registry.is_defined(name):  # Django makes a backend for each thread
                    self._define(name, queue)
        except InvalidInput as error:
            raise ImproperlyConfigured(f"TASKS[{alias!r}]: {error}") from None

    def _define(self, name: str, queue: str) -> None:
        options, alias = {"max_retries": 0, **self.options}, self.alias
        of_phase = {"timeout": options.pop("timeout")} if "timeout" in options else {}

        @Pipeline(name, queue=queue, payload=Call, **options).phase(**of_phase)
        def run(ctx: Context, data: Any) -> Any:
            return task_backends[alias].run(ctx.job_id)

    def enqueue(self, task: Any, args: Any, kwargs: Any) -> Any:
        self.validate_task(task)
        call = Call(
            task=task.module_path,
            args=normalize_json(args),
            kwargs=normalize_json(kwargs),
            priority=task.priority,
            run_after=task.run_after,
        )
        start = task.run_after
        job = brakeline.submit(
            self._pipelines[task.queue_name],
            call,
            priority=bisect.bisect(_PRIORITIES, task.priority),
            run_at=timezone.make_aware(start) if start and timezone.is_naive(start) else start,
        )
        result = self._result(task, call, job, [])  # with no read: the caller may have yet to commit
        signals.task_enqueued.send(type(self), task_result=result)
        return result

    def get_result(self, result_id: str) -> Any:
        queues = {name: queue for queue, name in self._pipelines.items()}
        with suppress(NotFound):
            job = brakeline.get(str(result_id))
            if job.pipeline in queues and not job.pruned:
                call = Call(**job.payload)
                return self._result(self._task(call, queues[job.pipeline]), call, job, job.receipts)
        raise TaskResultDoesNotExist(result_id)

    def _task(self, call: Call, queue: str) -> Any:
        if not isinstance(task := import_string(call.task), Task):
            raise Refuse(f"{call.task} is not a task; decorate it with django.tasks.task")
        return task.using(
            priority=call.priority, queue_name=queue, run_after=call.run_after, backend=self.alias
        )

    def _result(self, task: Any, call: Call, job: Job, receipts: list[Receipt]) -> Any:
        runs = [each for each in receipts if each.worker]
        fine = (Outcome.RUNNING, Outcome.OK, Outcome.DEFERRED)
        result = TaskResult(
            task=task,
            id=job.id,
            status=_STATUSES.get(job.status, TaskResultStatus.FAILED),
            enqueued_at=_time(job.created_at),
            started_at=_time(runs[0].started_at) if runs else None,
            last_attempted_at=_time(runs[-1].started_at) if runs else None,
            finished_at=_time(job.ended_at),
            args=call.args,
            kwargs=call.kwargs,
            backend=self.alias,
            errors=[_error(each) for each in receipts if each.outcome not in fine],
            worker_ids=[each.worker for each in runs],
        )
        set_return_value(result, job.result)
        return result

    def run(self, job_id: str) -> Any:
        """The phase."""
        result = self.get_result(job_id)
        signals.task_started.send(type(self), task_result=result)
        context = [TaskContext(task_result=result)] if result.task.takes_context else []
        try:
            value = normalize_json(result.task.call(*context, *result.args, **result.kwargs))
        except brakeline.Later:
            raise
        except BaseException as error:
            path = f"{type(error).__module__}.{type(error).__qualname__}"
            raised = TaskError(exception_class_path=path, traceback=traceback.format_exc())
            self._finished(replace(result, errors=[*result.errors, raised]), TaskResultStatus.FAILED)
            raise
        self._finished(result, TaskResultStatus.SUCCESSFUL, value)
        return value

    def _finished(self, result: Any, status: Any, value: Any = None) -> None:
        result = replace(result, status=status, finished_at=timezone.now())
        set_return_value(result, value)
        signals.task_finished.send_robust(type(self), task_result=result)  # the task's work is done
