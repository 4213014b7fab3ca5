"""Other libraries' private names: used only in compat.py, and still meaning what it takes them to."""

import ast
import functools
import importlib
import inspect
import multiprocessing.util
import os
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from queue import Empty

import billiard.pool
import billiard.util
import celery
import django
import pytest
from celery.concurrency import asynpool, prefork
from django.utils.connection import BaseConnectionHandler
from kombu.transport import redis as kombu_redis
from redis import Redis

import brakeline
from brakeline.core.messages import Message
from brakeline.tasks import compat
from brakeline.tasks.celery_app import PRIORITIES, app
from tests.faults.checks import running, succeeds
from tests.support.pipelines import let_go
from tests.support.waiting import until

ROOT = Path(__file__).parents[2]
PRIVATE = re.compile(r"_(?!_)\w+")
DOCUMENTED = {"_exit", "_asdict", "_fields", "_make", "_replace"}  # `os._exit`, and a namedtuple's
# What kombu's `virtual.Channel` declares for a transport to implement.
FOLDER_TRANSPORT = {"_put", "_get", "_size", "_purge", "_queue_bind", "_put_fanout"}


def changed(what):
    return f"Upstream has changed {what}. Bring tasks/compat.py in line with it."


@functools.cache
def private_names_of(kind):
    """Those of the class, and those that it sets on an instance."""
    try:
        source = inspect.getsource(kind)
    except (OSError, TypeError):
        source = ""
    return set(filter(PRIVATE.fullmatch, [*vars(kind), *re.findall(r"\bself\.(\w+)", source)]))


def defined_names(tree):
    for node in ast.walk(tree):
        match node:
            case ast.FunctionDef(name) | ast.AsyncFunctionDef(name) | ast.ClassDef(name):
                yield name
            case ast.Name(name, ast.Store()) | ast.Attribute(ast.Name("self" | "cls"), name, ast.Store()):
                yield name


def foreign_names(tree, namespace, ours):
    """Private names that are imported from a library, inherited from one, or defined nowhere in `ours`."""
    found = set()
    for node in ast.walk(tree):
        match node:
            case ast.Import(names):
                found |= {part for each in names for part in each.name.split(".")}
            case ast.ImportFrom(module, names, 0) if not module.startswith("brakeline"):
                found |= {*module.split("."), *(each.name for each in names)}
            case ast.Attribute(_, name):
                found |= {name} - ours
            case ast.Call(ast.Name("getattr" | "setattr" | "hasattr"), [_, ast.Constant(str(name)), *_]):
                found |= {name} - ours
            case ast.ClassDef(name) if inspect.isclass(namespace.get(name)):
                used = {each.attr for each in ast.walk(node) if isinstance(each, ast.Attribute)}
                for base in namespace[name].__mro__[1:]:
                    if not base.__module__.startswith("brakeline"):
                        found |= private_names_of(base) & {*used, *defined_names(node)}
    return set(filter(PRIVATE.fullmatch, found)) - DOCUMENTED


def test_no_other_module_uses_a_librarys_private_name():
    paths = [path for top in ("tasks", "pipeline", "brakeline") for path in (ROOT / top).rglob("*.py")]
    trees = {
        path.relative_to(ROOT): ast.parse(path.read_text())
        for path in {path.resolve() for path in paths} - {Path(compat.__file__).resolve()}
    }
    ours = {name for tree in trees.values() for name in defined_names(tree)}
    found = {}
    for path, tree in trees.items():
        module = "brakeline." + ".".join(path.with_suffix("").parts).removeprefix("brakeline.")
        inherits = any(isinstance(node, ast.ClassDef) and node.bases for node in tree.body)
        inherits &= module != "brakeline.django.backend" or django.VERSION >= (6,)  # or it cannot be imported
        namespace = vars(importlib.import_module(module.removesuffix(".__init__"))) if inherits else {}
        allowed = FOLDER_TRANSPORT if path.name == "folder_transport.py" else set()
        if names := foreign_names(tree, namespace, ours) - allowed:
            found[str(path)] = sorted(names)
    assert not found, "Use a public name, or move the use to tasks/compat.py with its reason and a test."


@pytest.mark.parametrize(
    ("source", "name"),
    [
        ("from celery import _state", "_state"),
        ("import celery._state", "_state"),
        ("import os; os.environ._data", "_data"),
        ("getattr(int, '_pools', None)", "_pools"),
        ("import celery\nclass App(celery.Celery):\n def _get_backend(self): ...", "_get_backend"),
        ("import celery\nclass App(celery.Celery):\n def f(self): self._conf = None", "_conf"),
    ],
)
def test_the_search_finds_each_kind_of_use(source, name):
    tree, namespace = ast.parse(source), {}
    exec(source, namespace)
    assert foreign_names(tree, namespace, set(defined_names(tree))) == {name}


def test_compat_imports_no_library(site, python):
    libraries = "{'celery', 'kombu', 'billiard', 'redis', 'django'}"
    site.call(
        [python, "-c", f"import sys, brakeline.tasks.compat; assert not {libraries} & {{*sys.modules}}"]
    )


def test_raw_environment(monkeypatch):
    monkeypatch.setenv("COMPAT_TEST", "one")
    assert compat.raw_environment().get(b"COMPAT_TEST") == b"one", changed("os.environ._data")
    compat.raw_environment()[b"COMPAT_TEST"] = b"two"
    assert os.environ["COMPAT_TEST"] == "two", changed("os.environ._data")


def test_multiprocessing_folder(tmp_path):
    compat.set_multiprocessing_folder(str(tmp_path))
    try:
        folders = {multiprocessing.util.get_temp_dir(), billiard.util.get_temp_dir()}
    finally:
        compat.set_multiprocessing_folder(None)
    assert folders == {str(tmp_path)}, changed("a process's _config['tempdir']")


def test_threads_of_an_executor():
    with ThreadPoolExecutor(1) as executor:
        assert hasattr(executor, "_threads"), changed("ThreadPoolExecutor._threads")
        assert not compat.threads_of(executor), changed("when a ThreadPoolExecutor starts its threads")
        thread = executor.submit(threading.current_thread).result()
        assert compat.threads_of(executor) == {thread}, changed("ThreadPoolExecutor._threads")


def test_djangos_opened_connections():
    class Handler(BaseConnectionHandler):
        settings = ("used", "unused")

        def create_connection(self, alias):
            return object()

    handler = Handler()
    assert handler["used"] and hasattr(handler, "_connections"), changed("a handler's _connections")
    opened = [alias for alias in handler if compat.is_opened(handler, alias)]
    assert opened == ["used"], changed("a handler's _connections")


def test_djangos_connection_pools(monkeypatch):
    from django.db.backends.postgresql.base import DatabaseWrapper

    wrapper = DatabaseWrapper({"OPTIONS": {"pool": True}}, "pooled")
    monkeypatch.setitem(compat.connection_pools(DatabaseWrapper), "pooled", pool := object())
    assert hasattr(wrapper, "_connection_pools") and wrapper.pool is pool, changed("_connection_pools")


def test_default_app():
    before, seen = compat.default_app(), []
    with celery.Celery("host", set_as_current=False) as host:
        try:
            host.set_default()
            seen.append(compat.default_app())
            compat.set_default_app(None)
            seen.append(compat.default_app())
        finally:
            compat.set_default_app(before)
    assert seen == [host, None], changed("celery._state.default_app")


@pytest.mark.parametrize(
    ("function", "uses"),
    [
        (prefork.TaskPool.on_start, ["self._pool = "]),
        (prefork.TaskPool.on_stop, ["self._pool is not None"]),
        (billiard.pool.Pool._create_worker_process, ["self._pool.append("]),
        (asynpool.AsynPool.register_with_event_loop, ["._create_write_handlers(hub)", "self.on_poll_start"]),
        (billiard.pool.Pool.apply_async, ["self._quick_put("]),
        (asynpool.AsynPool.flush, ["self._cache", "self._busy_workers", "job._write_to"]),
    ],
    ids=lambda value: getattr(value, "__qualname__", ""),
)
def test_the_pool_still_uses_what_is_exposed_or_replaced(function, uses):
    for use in uses:
        assert use in inspect.getsource(function), changed(f"{use!r} in {function.__qualname__}")


def test_the_pools_write_handlers():
    source = inspect.getsource(asynpool.AsynPool._create_write_handlers)
    sets = ["self._quick_put = ", "self.on_poll_start = ", "hub.consolidate_callback = "]
    for use in [*sets, "self._all_inqueues", "self._busy_workers", "self._active_writes"]:
        assert use in source, changed(f"{use!r} in AsynPool._create_write_handlers")


def test_a_running_phase_keeps_its_slot_when_the_broker_is_lost(cluster):
    cluster.configure(imports="tests.support.pipelines")
    worker = cluster.start_worker(concurrency=2)
    slow = running("plain", {"gate": "go"})
    with Redis.from_url(cluster.settings["broker_url"]) as client:
        client.client_kill_filter(_type="pubsub")
    until(lambda: worker.logs().count("Connection to broker lost"))
    for job in [brakeline.submit("plain", {}) for _ in range(4)]:  # none waits behind the slow one
        assert succeeds(job) == ["ok"]
    let_go("go")
    assert succeeds(slow) == ["ok"]
    for _ in range(2):  # and its slot is free again
        running("plain", {"gate": "again"})
    let_go("again")


@pytest.fixture
def channel(any_site):
    with app().connection_for_write(transport=app().own_transport) as connection:
        yield connection.default_channel


def test_both_brokers_send_count_handle_and_purge(channel):
    for number, priority in enumerate((0, 0, 7)):
        channel.send(Message(f"job{number}", 1, 1, "plain", "act", priority, "q"))
    assert {level: count for level, count in channel.depths("q").items() if count} == {0: 2, 7: 1}
    assert channel.handle_in_place("q", lambda raw, tries: b"job2" in raw, 5)
    assert (channel.depths("q")[0], channel.depths("q")[7]) == (2, 0)
    channel.queue_purge("q")
    assert not any(channel.depths("q").values())


def test_a_queues_callback_gets_the_raw_message(channel):
    seen = []
    assert hasattr(channel.connection, "_callbacks"), changed("Transport._callbacks")
    channel.basic_consume("q", True, callback=None, consumer_tag="tag")
    compat.callbacks_by_queue(channel.connection)["q"] = seen.append
    channel.send(Message("job", 1, 1, "plain", "act", 0, "q"))
    channel.connection.drain_events(None, timeout=5)
    assert [type(raw) for raw in seen] == [dict], changed("Transport._callbacks")


def test_redis_keys_are_those_of_any_celery_client(cluster):
    with (
        app().connection_for_write() as stock,
        app().connection_for_write(transport=app().own_transport) as own,
    ):
        for priority in PRIORITIES:
            stock.Producer().publish("", routing_key="q", priority=priority)
        assert own.default_channel.depths("q") == dict.fromkeys(PRIORITIES, 1), (
            "kombu has changed the key of a priority. Bring `key` in redis_transport.py in line with it."
        )


def test_kombu_still_calls_the_redis_read_hooks():
    for name in filter(PRIVATE.fullmatch, vars(compat.RedisReadHooks)):
        is_called = re.search(rf"\w\.{name}\b", inspect.getsource(kombu_redis))
        assert hasattr(kombu_redis.Channel, name) and is_called, changed(f"the Redis channel's {name}")


def test_the_pop_that_is_replaced_keeps_no_other_state():
    def names(*methods):
        return set(re.findall(r"self\.(_\w+)", "".join(map(inspect.getsource, methods))))

    theirs = names(kombu_redis.Channel._brpop_start) - {"_q_for_pri"}
    ours = names(compat.RedisReadHooks._brpop_start, compat.RedisReadHooks.queues_for_slots)
    assert theirs | {"_brpop_sent_at"} == ours, changed("_brpop_start")  # older kombus keep no time


def test_a_redis_entry_that_is_not_json_is_dropped(cluster, caplog):
    with app().connection_for_write(transport=app().own_transport) as connection:
        channel = connection.default_channel
        channel.client.lpush("q", "not JSON")
        channel.basic_consume("q", False, callback=None, consumer_tag="tag")
        channel.connection.cycle.on_poll_start()
        with pytest.raises(Empty):
            channel.handlers["BRPOP"]()
    assert "dropped a message" in caplog.text, changed("_brpop_read")
