"""Installations to test on. `site` and `any_site` are new for each test; a module shares a `module_site`."""

import inspect
import re
import signal
import sys
from functools import cache
from types import SimpleNamespace

import pytest

from brakeline.testing import git_repo, git_repos
from tests.support.servers import Postgres, Redis
from tests.support.site import open_site

__all__ = ["git_repo", "git_repos"]

SIZES = ["embedded", "cluster"]
_SLOW_FIXTURES = {
    "postgres",
    "redis",
    "cluster",
    "celery_setup",
    "open_shop",
    "served",
    "module_site",
    "any_module_site",
}
_SLOW_CALLS = re.compile(r"\.(cli|json|call|spawn|start|start_worker|run|sweep|wait)\(|\b(until|serving)\(")


def pytest_configure():
    """A shell starts a background job with SIGINT ignored, and the tests' processes would inherit that."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        on_a_cluster = "cluster" in getattr(item, "callspec", SimpleNamespace(params={})).params.values()
        if not (on_a_cluster or _SLOW_FIXTURES & set(item.fixturenames) or _starts_processes(item.module)):
            item.add_marker("quick")


@cache
def _starts_processes(module):
    return bool(_SLOW_CALLS.search(inspect.getsource(module)))


@pytest.fixture(scope="session")
def postgres():
    server = Postgres()
    yield server
    server.remove()


@pytest.fixture(scope="session")
def redis(tmp_path_factory):
    server = Redis(tmp_path_factory.mktemp("redis"))
    yield server
    server.teardown()


def _site(request, size):
    servers = [request.getfixturevalue(name) for name in ("postgres", "redis") if size == "cluster"]
    with open_site(request.getfixturevalue("tmp_path_factory").mktemp("site"), *servers) as opened:
        yield opened


@pytest.fixture
def site(request):
    yield from _site(request, "embedded")


@pytest.fixture
def cluster(request):
    yield from _site(request, "cluster")


@pytest.fixture(params=SIZES)
def any_site(request):
    yield from _site(request, request.param)


@pytest.fixture
def ledger(any_site):
    """An empty ledger for this process: on SQLite, and then on PostgreSQL."""
    return any_site


@pytest.fixture(scope="module")
def module_site(request):
    yield from _site(request, "embedded")


@pytest.fixture(scope="module", params=SIZES)
def any_module_site(request):
    yield from _site(request, request.param)


@pytest.fixture
def python():
    return sys.executable
