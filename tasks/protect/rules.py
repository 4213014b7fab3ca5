"""Which of an app's tasks are protected, and the policy of each."""

from fnmatch import fnmatchcase
from typing import Any

from brakeline.core import bounds
from brakeline.core.failures import check_options
from brakeline.core.policy import TASK_PHASE, Policy
from brakeline.errors import InvalidInput

CHORD_UNLOCK = "celery.chord_unlock"
_DEFAULTS: dict[str, Any] = {
    "max_retries": 2,
    "backoff": 0,
    "limit": None,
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
        if found["limit"] is not None:
            bounds.count("limit", found["limit"], 1, 10**6)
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
                limited=brakes["limit"] is not None,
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
