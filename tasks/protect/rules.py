"""Which of an app's tasks are protected, and the policy of each."""

import logging
from fnmatch import fnmatchcase
from typing import Any

from brakeline.core import bounds
from brakeline.core.failures import check_options
from brakeline.core.limits import UNLIMITED, Limits
from brakeline.core.policy import TASK_PHASE, Policy
from brakeline.errors import InvalidInput

log = logging.getLogger(__name__)

CHORD_UNLOCK = "celery.chord_unlock"
_DEFAULTS: dict[str, Any] = {
    "max_retries": 2,
    "backoff": 0,
    "limit": None,
    "rate": None,
    "partition": None,
    "partition_limit": None,
    "partition_rate": None,
    "expires": 7 * bounds.DAY,
    "by_hand": True,
    "alert": True,
    "retry": None,
    "outage": None,
    "max_generations": None,
}


def brakes_of(task: Any) -> dict[str, Any]:
    given = getattr(task, "brakes", None) or {}
    try:
        if not isinstance(given, dict) or given.keys() - _DEFAULTS.keys():
            raise InvalidInput(f"it must be a dict with keys among {', '.join(_DEFAULTS)}, not {given!r}")
        found = _DEFAULTS | given
        bounds.count("max_retries", found["max_retries"], 0, 10**9)
        bounds.seconds("backoff", found["backoff"], most=bounds.DAY)
        bounds.seconds("expires", found["expires"], most=366 * bounds.DAY, zero=False)
        check_options(found["retry"], found["outage"], found["max_generations"])
        found["limits"] = Limits.of(*map(found.get, ("limit", "partition_limit", "rate", "partition_rate")))
        if bool(found["partition_limit"] or found["partition_rate"]) != callable(found["partition"]):
            raise InvalidInput(
                "partition, a function of the task's arguments, goes with partition_limit or partition_rate"
            )
    except InvalidInput as error:
        raise InvalidInput(f"brakes= of the task {task.name}: {error}") from None
    return found


def may_repeat(task: Any) -> bool:
    return bool(task.acks_late or getattr(task, "retry_on_worker_lost", False))


def has_own_strategy(task: Any) -> bool:
    """As celery-batches' tasks have. Their messages never reach the pool one at a time."""
    return bool(task.Strategy != "celery.worker.strategy:default")


class Rules:
    def __init__(self, app: Any) -> None:
        self.app = app
        self.whole_app, self.everywhere, self.enforce = False, False, True
        self.excluded: list[Any] = []
        self.chosen: set[str] = set()
        self.tasks: dict[str, Any] = {}  # in a worker's main process, the protected ones
        self._policies: dict[tuple[object, ...], Policy] = {}

    def covers(self, name: str) -> bool:
        patterns = (each if isinstance(each, str) else each.name for each in self.excluded)
        return (self.whole_app or name in self.chosen) and not any(
            fnmatchcase(name, each) for each in patterns
        )

    def has(self, name: str) -> bool:
        """Whether this process has that task's code, and protects it."""
        return name in self.app.tasks and self.covers(name) and not has_own_strategy(self.app.tasks[name])

    def load_tasks(self) -> None:
        self.tasks = {name: task for name, task in self.app.tasks.items() if self.has(name)}
        self._policies.clear()

    def policy(self, name: str, queue: str) -> Policy:
        """A producer may lack the task's code, so it has the defaults until a worker claims the job."""
        key = (name, queue, self.enforce, self.everywhere)
        if key not in self._policies:
            task = self.app.tasks.get(name) if self.app.finalized else None
            brakes = brakes_of(task)
            self._policies[key] = Policy(
                name,
                TASK_PHASE,
                queue,
                brakes["max_retries"],
                brakes["backoff"] if self.enforce else 0,
                brakes["expires"],
                limited=brakes["limits"].on_running,
                limits=brakes["limits"] if self.enforce else UNLIMITED,
                by_hand=brakes["by_hand"],
                alert=brakes["alert"],
                max_generations=brakes["max_generations"],
                repeats=self.enforce and task is not None and may_repeat(task),
                enforce=self.enforce,
                everywhere=self.everywhere and self.enforce,
            )
        return self._policies[key]

    def brake(self, name: str, key: str) -> Any:
        """One of those that `enforce=False` switches off."""
        return (getattr(self.app.tasks[name], "brakes", None) or {}).get(key) if self.enforce else None

    def partition(self, name: str, args: Any, kwargs: Any) -> str:
        """Empty where this process lacks the task's code."""
        if not (self.app.finalized and name in self.app.tasks and (find := self.brake(name, "partition"))):
            return ""
        try:
            found = find(*args, **kwargs)
            return "" if found is None else bounds.key("a partition", found)
        except Exception as error:  # such tasks share one, so that its limits still hold
            log.warning("the partition of %s cannot be told: %s: %s", name, type(error).__name__, error)
            return "unknown"
