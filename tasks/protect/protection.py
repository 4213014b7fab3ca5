"""`protect` and `Task`: they hook into an app, and import the rest only once it sends or works."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

import celery
from celery import bootsteps, signals

from brakeline.errors import InvalidInput
from brakeline.tasks.protect import control
from brakeline.tasks.protect.rules import Rules


class _Step(bootsteps.StartStopStep):
    label = "Brakeline"
    requires = ("celery.worker.consumer.tasks:Tasks",)
    _worker: Any = None

    def start(self, consumer: Any) -> None:
        """Again after each reconnection to the broker."""
        from brakeline.tasks.protect.worker import ProtectedWorker

        self._worker = self._worker or ProtectedWorker(rules_of(consumer.app), consumer)
        self._worker.connected()

    def stop(self, consumer: Any) -> None:
        pass

    def shutdown(self, consumer: Any) -> None:
        if self._worker is not None:
            self._worker.stop()


def _before_the_pool(sender: Any, **_: Any) -> None:
    """Its processes take each task's `run` as they start."""
    if rules := vars(sender.app).get("brakeline_rules"):
        from brakeline.tasks.protect import running, wrapping

        wrapping.wrap_tasks(rules)
        for name, task in sender.app.tasks.items():
            brakes = getattr(task, "brakes", None)
            if (
                rules.enforce
                and rules.has(name)
                and isinstance(brakes, dict)
                and (brakes.get("retry") or brakes.get("outage"))
            ):
                task.run = running.retrying(task, brakes.get("retry"))


class _Sender:
    """Stands in for `app.send_task`, through which Celery sends every task."""

    def __init__(self, rules: Rules) -> None:
        self._rules, self._plain = rules, rules.app.send_task

    @cached_property
    def _producer(self) -> Any:
        from brakeline.tasks.protect.producer import Producer

        return Producer(self._rules)

    def __call__(self, name: str, *args: Any, **options: Any) -> Any:
        if self._rules.covers(name) and not self._rules.app.conf.task_always_eager:
            self._producer.hook_in()
        return self._plain(name, *args, **options)


def rules_of(app: Any) -> Rules:
    """The app's, hooking into it the first time. Its configuration may come later, so none is read."""
    if "brakeline_rules" not in vars(app):
        app.brakeline_rules = rules = Rules(app)
        app.send_task = _Sender(rules)
        app.steps["consumer"].add(_Step)
        signals.worker_init.connect(_before_the_pool)
        control.hook_in(rules)
    found: Rules = app.brakeline_rules
    return found


def protect(app: Any, *, everywhere: bool = False, enforce: bool = True, exclude: Iterable[Any] = ()) -> None:
    """Put the brakes on every task of a Celery app, those defined earlier or later.

    `everywhere` vouches that every worker of the app is protected, so a missing message can be sent again.
    Without `enforce` it records and warns, and changes nothing. `exclude` takes names, patterns or tasks.
    """
    if not isinstance(app, celery.Celery):
        raise InvalidInput(f"protect takes a Celery app, not {type(app).__name__}")
    rules = rules_of(app)
    rules.whole_app, rules.everywhere, rules.enforce = True, everywhere, enforce
    rules.excluded = [exclude] if isinstance(exclude, str) else list(exclude)


class Task(celery.Task):
    """The base of a task that is protected on its own."""

    @classmethod
    def on_bound(cls, app: Any) -> None:
        super().on_bound(app)
        if cls.name:
            rules_of(app).chosen.add(cls.name)
