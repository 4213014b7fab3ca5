"""What phases that use Django need. Nothing here imports Django unless the app uses it."""

import gc
import importlib.util
import os
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any

from brakeline.tasks.compat import connection_pools, is_opened, threads_of

_POOLING_BACKENDS = ("django.db.backends.postgresql.base", "django.db.backends.oracle.base")
_CLOSE_SECONDS = 2.0  # a query that the phase gave up on may still hold asgiref's thread

_owner = os.getpid()
_inherited: list[object] = []  # never freed, since some drivers hang up when a connection is


def is_set_up() -> bool:
    """Or is being set up."""
    apps = getattr(sys.modules.get("django.apps"), "apps", None)
    return apps is not None and (apps.ready or apps.loading)


def set_up() -> None:
    """If Django is in use, since a pipeline's module may import a model."""
    if os.environ.get("DJANGO_SETTINGS_MODULE") and not is_set_up() and importlib.util.find_spec("django"):
        importlib.import_module("django").setup()


def _connections() -> Iterator[tuple[Any, str]]:
    """This thread's databases and caches, each as its handler and its alias."""
    conf = sys.modules.get("django.conf")
    for module, name in (("django.db", "connections"), ("django.core.cache", "caches")):
        if conf and conf.settings.configured and (handler := getattr(sys.modules.get(module), name, None)):
            yield from ((handler, alias) for alias in handler if is_opened(handler, alias))


def _take_pools() -> Iterator[Any]:
    for backend in filter(None, map(sys.modules.get, _POOLING_BACKENDS)):
        pools = connection_pools(backend.DatabaseWrapper)
        yield from map(pools.pop, list(pools))


def forget_inherited() -> None:
    """In a fork, drop the parent's connections unclosed: closing one ends the parent's session too."""
    global _owner
    if _owner == os.getpid():
        return
    _owner = os.getpid()
    gc.freeze()  # for the connections of the parent's other threads
    _inherited.extend(_take_pools())
    for handler, alias in _connections():
        old = handler[alias]
        if not getattr(old, "is_in_memory_db", bool)():  # that one is this process's own copy of the data
            _inherited.append(vars(old))
            old.__dict__ = vars(handler.create_connection(alias))  # in place, for code that holds `old`
    if asgiref := sys.modules.get("asgiref.sync"):  # it would wait for threads that only the parent has
        asgiref.AsyncToSync.executors.current = None
        asgiref.SyncToAsync.single_thread_executor = ThreadPoolExecutor(max_workers=1)
        for name in ("thread_sensitive_context", "deadlock_context"):
            setattr(asgiref.SyncToAsync, name, ContextVar(name))


def _close_connections() -> None:
    for handler, alias in _connections():
        with suppress(Exception):  # the phase's own result or error is the one to report
            handler[alias].close()


def _end_asgirefs_thread() -> None:
    """The ORM's async calls all run in it, from an async phase or from a phase's own `asyncio.run`."""
    bridge = sys.modules["asgiref.sync"].SyncToAsync
    executor = bridge.single_thread_executor
    if threads := threads_of(executor):
        bridge.single_thread_executor = ThreadPoolExecutor(max_workers=1)
        executor.submit(_close_connections)
        executor.shutdown(wait=False)
        for thread in threads:
            thread.join(_CLOSE_SECONDS)


@contextmanager
def own_connections() -> Iterator[None]:
    """A run's connections end with it, as a request's do, so that a broken one reaches no later run."""
    forget_inherited()
    try:
        yield
    finally:
        if "django.db" in sys.modules:
            _end_asgirefs_thread()
            _close_connections()
            for pool in _take_pools():
                with suppress(Exception):
                    pool.close()


@contextmanager
def in_a_tests_transaction() -> Iterator[None]:
    """A run whose query fails is rolled back, or the test's transaction would be of no more use."""
    db = sys.modules.get("django.db")
    held = (
        [each for each in db.connections.all() if each.in_atomic_block] if db and any(_connections()) else []
    )
    savepoints, is_broken = [each.savepoint() for each in held], False
    try:
        yield
    except Exception as error:
        is_broken = db is not None and isinstance(error, db.Error)
        raise
    finally:
        for connection, savepoint in zip(held, savepoints, strict=True):
            if is_broken or connection.get_rollback():
                connection.set_rollback(False)
                connection.savepoint_rollback(savepoint)
