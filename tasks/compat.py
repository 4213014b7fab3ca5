"""Every use of a private name of another library, each with its reason.

tests/tasks/test_compat.py says when upstream has changed one. This module imports no library at its top,
so that any layer can use it.
"""

import os
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from queue import Empty
from typing import Any

# The standard library


def raw_environment() -> dict[bytes, bytes]:
    """What `os.environ` holds, which is a hundred times cheaper to compare, and is set with no `putenv`."""
    return os.environ._data  # type: ignore[attr-defined, no-any-return]


def set_multiprocessing_folder(folder: str | None) -> None:
    """Where `multiprocessing` and billiard keep temporary files. With `None`, they make a new folder."""
    import multiprocessing

    multiprocessing.current_process()._config["tempdir"] = folder  # type: ignore[attr-defined]


def format_of(handler: Any) -> str | None:
    """A log formatter does not say what format it was given."""
    return getattr(handler.formatter, "_fmt", None)


def threads_of(executor: ThreadPoolExecutor) -> set[threading.Thread]:
    """An executor does not say whether it has started a thread, and cannot wait for one with a time limit."""
    return executor._threads  # type: ignore[return-value]


# SQLAlchemy


def hide_statements(engine: Any, from_package: str) -> None:
    """From the listeners that a package puts on the class `Engine`, of which no one engine can opt out."""
    hook = engine.dispatch.before_cursor_execute.for_modify(engine.dispatch)
    hook.parent_listeners = _ListenersWithout(hook.parent_listeners, f"{from_package}.")


class _ListenersWithout:
    """A view, since the package may add its own later. SQLAlchemy wraps most in a closure."""

    def __init__(self, listeners: Any, prefix: str) -> None:
        self._listeners, self._prefix = listeners, prefix

    def __iter__(self) -> Iterator[Any]:
        for listener in self._listeners:
            wrapped = [cell.cell_contents for cell in getattr(listener, "__closure__", None) or ()]
            modules = (str(getattr(each, "__module__", "")) for each in (listener, *wrapped))
            if not any(module.startswith(self._prefix) for module in modules):
                yield listener

    def __len__(self) -> int:
        return sum(1 for _ in self)


# Django


def is_opened(handler: Any, alias: str) -> bool:
    """`handler[alias]` would open it, and what `handler.all` returns for a cache does not know its alias."""
    return hasattr(handler._connections, alias)


def connection_pools(wrapper: Any) -> dict[str, Any]:
    """By alias. Django can close a pool but not forget one, as a fork must. Before 5.1 it has none."""
    return getattr(wrapper, "_connection_pools", {})


def set_return_value(result: Any, value: Any) -> None:
    """A `TaskResult` is frozen, and its constructor lacks this field. Django's backends do the same."""
    object.__setattr__(result, "_return_value", value)


# Celery


def default_app() -> Any:
    """`current_app` would make an app where there is none."""
    from celery import _state

    return _state.default_app


def set_default_app(app: Any) -> None:
    """`Celery.set_default` cannot go back to none."""
    from celery import _state

    _state.set_default_app(app)


def set_call(request: Any, name: str, args: list[Any]) -> None:
    """What `inspect active` shows of a request, which has no setter for these."""
    request._type, request._args, request._argsrepr = name, args, repr(tuple(args))


class ExposesProcesses:
    """For `prefork.TaskPool`, whose `info` gives only pids: no exit code, and nothing to wait on."""

    _pool: Any

    @property
    def billiard_pool(self) -> Any:
        return self._pool

    @billiard_pool.setter
    def billiard_pool(self, pool: Any) -> None:
        self._pool = pool

    @property
    def processes(self) -> list[Any]:
        return [] if self._pool is None else list(self._pool._pool)


class HandsOverDirectly:
    """For `AsynPool`. Gives a task to an idle process, where Celery first polls every pipe, every turn."""

    def _create_write_handlers(self: Any, hub: Any) -> None:
        super()._create_write_handlers(hub)  # type: ignore[misc]
        enqueue, watch_pipes = self._quick_put, self.on_poll_start

        def hand_over(task: Any) -> None:
            enqueue(task)
            if idle := self._all_inqueues - self._busy_workers - self._active_writes:
                hub.consolidate_callback([min(idle)])

        def watch_pipes_if_needed() -> None:
            if self.outbound_buffer or hub.consolidate:
                watch_pipes()

        self._quick_put, self.on_poll_start = hand_over, watch_pipes_if_needed


class KeepsRunningTasks:
    """For `AsynPool`, which is flushed when the broker is lost.

    Before 5.7 that forgets running tasks, so their ends go unheard and their processes count as idle.
    """

    def flush(self: Any) -> None:
        running = {key: job for key, job in self._cache.copy().items() if job.accepted()}
        super().flush()  # type: ignore[misc]
        for key, job in running.items():
            if not job.ready():
                self._cache[key] = job
                if job._write_to and job._write_to.exitcode is None:
                    self._busy_workers.add(job._write_to.inqW_fd)


# kombu


def callbacks_by_queue(transport: Any) -> dict[str, Any]:
    """These get a message raw. A consumer's own callback comes after kombu has trusted its fields."""
    return transport._callbacks  # type: ignore[no-any-return]


class RedisReadHooks:
    """For kombu's Redis channel, which has no hook around a read. It calls `packed_pop` and `drop`."""

    def queues_for_slots(self: Any) -> list[str]:
        """kombu moves a queue to the back once it has served it, and does not show that order."""
        return list(self._queue_cycle.consume(len(self.active_queues)))

    def has_had_its_turn(self: Any, queue: str) -> None:
        self._queue_cycle.rotate(queue)

    def _brpop_start(self: Any, timeout: float | None = None) -> None:
        """Ten keys a queue take longer to spell out than a task takes to hand over, so they are kept."""
        if timeout is None:
            timeout = getattr(self, "brpop_timeout", 1)  # kombu 5.5 has no such setting
        if queues := tuple(self.queues_for_slots()):
            self._in_poll, self._brpop_sent_at = self.client.connection, time.monotonic()
            self.client.connection.send_packed_command(self.packed_pop(queues, timeout or 0))

    def _brpop_read(self: Any, **options: Any) -> Any:
        """An entry that is not JSON would stop the worker."""
        try:
            return super()._brpop_read(**options)  # type: ignore[misc]
        except Empty:
            raise
        except Exception as error:
            self.drop("Redis", error)
            raise Empty from None

    def _receive_one(self: Any, client: Any) -> Any:
        """So would a malformed control command."""
        try:
            return super()._receive_one(client)  # type: ignore[misc]
        except Exception as error:
            self.drop("Redis", error)
            return None
