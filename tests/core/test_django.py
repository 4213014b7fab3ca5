"""Phases that use Django's ORM, in projects of their own, on a real PostgreSQL."""

from pathlib import Path

import pytest

import brakeline
from tests.support.waiting import PATIENCE

SHOP = Path(__file__).parents[2] / "examples" / "django_shop"

PIPELINES = """
import asyncio
import threading

from asgiref.sync import sync_to_async
from django.core.cache import cache
from django.db import connection

import brakeline


def query(statement="SELECT pg_backend_pid()"):
    with connection.cursor() as cursor:
        cursor.execute(statement)
        return cursor.fetchone()[0]


blocking, awaiting, nested, caching, threads = (
    brakeline.Pipeline(name, max_retries=0)
    for name in ("blocking", "awaiting", "nested", "caching", "threads")
)


@blocking.phase(timeout=20)
def ask(ctx, data):
    return query(**data)


@awaiting.phase(timeout=20)
async def ask(ctx, data):
    return await sync_to_async(query)(**data)


@nested.phase(timeout=20)
def ask(ctx, data):
    return asyncio.run(sync_to_async(query)(**data))


@caching.phase
def ask(ctx, data):
    return cache._cache.get_client().client_id()


@threads.phase
def count(ctx, data):
    return threading.active_count()
"""

CALLERS_TESTS = """
import asyncio

import pytest
from asgiref.sync import async_to_sync, sync_to_async
from django.core.cache import cache
from django.db import connection

import brakeline
from brakeline import testing
from phases import query
from shop.models import Order
from shop.pipelines import shipping


@pytest.mark.django_db
@pytest.mark.parametrize("run", [brakeline.run, testing.run])
def test_the_transaction_and_its_connection_stay_the_callers(brakeline_home, run):
    Order.objects.create(item="kettle")
    mine = query()
    assert run("blocking").result not in (None, mine)
    assert (query(), Order.objects.count()) == (mine, 1)


@pytest.mark.django_db(transaction=True)
def test_a_phase_sees_what_is_committed(brakeline_home):
    order = Order.objects.create(item="kettle")
    assert testing.run(shipping, {"order": order.pk}).result == "kettle"
    assert Order.objects.get().shipped


@pytest.mark.django_db(transaction=True)
def test_a_caller_that_has_used_asgiref(brakeline_home):
    theirs = asyncio.run(sync_to_async(query)())
    run = sync_to_async(testing.run)
    for job in (testing.run("awaiting"), asyncio.run(run("awaiting")), async_to_sync(run)("awaiting")):
        assert job.result not in (None, theirs), job.error
    assert asyncio.run(sync_to_async(query)()) == theirs
    asyncio.run(sync_to_async(lambda: connection.close())())


def test_the_cache_keeps_its_connection(brakeline_home):
    mine = cache._cache.get_client().client_id()
    assert testing.run("caching").result not in (None, mine)
    assert cache._cache.get_client().client_id() == mine
"""

IN_MEMORY_TEST = """
import pytest

from brakeline import testing
from shop.models import Order
from shop.pipelines import shipping


@pytest.mark.django_db
def test_a_phase_sees_a_copy_of_the_database(brakeline_home):
    order = Order.objects.create(item="kettle")
    assert testing.run(shipping, {"order": order.pk}).result == "kettle"
    assert not Order.objects.get().shipped
"""


def on_postgres(postgres, pool=False):
    return {
        "ENGINE": "django.db.backends.postgresql",
        "NAME": postgres.new_url().rpartition("/")[2],
        "USER": "brakeline",
        "HOST": "127.0.0.1",
        "PORT": postgres.port,
        "OPTIONS": {"pool": pool},
    }


def project(site, how, database, **more):
    """Write a project that is set up by importing `boot`, and return its environment."""
    values = {"INSTALLED_APPS": ["shop"], "DATABASES": {"default": database}, **more}
    env = {"PYTHONPATH": f"{SHOP}:{SHOP.parents[1]}"}
    boot = f"import django.conf\ndjango.conf.settings.configure(**{values})\ndjango.setup()\n"
    if how == "module":
        (site.folder / "chosen.py").write_text(f"globals().update({values})")
        boot, env["DJANGO_SETTINGS_MODULE"] = "", "chosen"
    (site.folder / "boot.py").write_text(boot)
    (site.folder / "phases.py").write_text(f"import boot\n{PIPELINES}")
    return env


def run_pytest(site, python, tests, env):
    (site.folder / "conftest.py").write_text('import boot\npytest_plugins = ["brakeline.testing"]')
    (site.folder / "test_shop.py").write_text(tests)
    plugins = ["--disable-plugin-autoload", "-p", "pytest_django.plugin"]
    return site.call([python, "-m", "pytest", *plugins, "test_shop.py"], env=env).stdout


@pytest.mark.parametrize("pool", [False, True], ids=["direct", "pool"])
@pytest.mark.parametrize("how", ["module", "configure"])
def test_run_shares_no_connection_with_its_caller(site, python, postgres, redis, how, pool):
    cache = {"BACKEND": "django.core.cache.backends.redis.RedisCache", "LOCATION": redis.new_url()}
    env = project(site, how, on_postgres(postgres, pool), CACHES={"default": cache})
    assert "5 passed" in run_pytest(site, python, CALLERS_TESTS, env)


@pytest.mark.parametrize("how", ["module", "configure"])
def test_an_in_memory_test_database_reaches_the_phase(site, python, how):
    env = project(site, how, {"ENGINE": "django.db.backends.sqlite3", "NAME": "shop.db"})
    assert "1 passed" in run_pytest(site, python, IN_MEMORY_TEST, env)


@pytest.mark.parametrize("pool", [False, True], ids=["direct", "pool"])
@pytest.mark.parametrize("how", ["module", "configure"])
def test_a_dropped_connection_fails_no_later_job(site, postgres, how, pool):
    database = on_postgres(postgres, pool)
    site.start_worker(concurrency=1, imports="phases", env=project(site, how, database))

    def ended(pipeline, **payload):
        return brakeline.submit(pipeline, payload).wait(PATIENCE)

    threads = ended("threads").result
    for pipeline in ("awaiting", "nested", "blocking"):
        assert ended(pipeline, statement="SELECT pg_terminate_backend(pg_backend_pid())").status == "failed"
        assert ended(pipeline).error is None
        sessions = f"pg_stat_activity WHERE datname = '{database['NAME']}'"
        postgres.query(f"SELECT pg_terminate_backend(pid, 10000) FROM {sessions}")
        assert ended(pipeline).error is None
        assert ended("threads").result == threads


def test_a_connection_opened_by_an_import_is_not_shared_by_the_pool(site, postgres):
    env = project(site, "configure", on_postgres(postgres))
    (site.folder / "eager.py").write_text("import phases\nopen('pid', 'w').write(str(phases.query()))")
    site.start_worker(imports="eager", env=env)
    job = brakeline.submit("blocking").wait(PATIENCE)
    assert job.result not in (None, int((site.folder / "pid").read_text()))


def test_an_app_without_django_loads_none_of_it(site, python):
    """Celery itself imports `django.utils.functional` wherever that is installed."""
    script = """
import sys, brakeline
@brakeline.Pipeline("p").phase
async def look(ctx, data):
    return sorted({"django.conf", "django.db", "asgiref"} & sys.modules.keys())
print(brakeline.run("p").result)
"""
    assert site.call([python, "-c", script]).stdout == "[]\n"
