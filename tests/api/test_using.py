"""Submits that are part of the caller's own transaction, with the real libraries."""

import asyncio
import sqlite3
from contextlib import ExitStack, closing, suppress

import psycopg
import psycopg2
import psycopg2.extras
import pytest
import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine
from sqlalchemy.orm import Session

import brakeline
from brakeline.ledger import queries
from tests.support.pipelines import let_go, runs
from tests.support.servers import PgBouncer
from tests.support.site import open_site
from tests.support.waiting import PATIENCE, until


@pytest.fixture(scope="module")
def served(tmp_path_factory, postgres, redis):
    with open_site(tmp_path_factory.mktemp("site"), postgres, redis, imports="tests.support.flow") as site:
        site.url = site.settings["database_url"]
        site.pooled = site.url.replace(str(postgres.port), str(site.adopt(PgBouncer(postgres)).port))
        site.start_worker()
        yield site


def engine_for(stack, url, driver):
    engine = sa.create_engine(sa.make_url(url).set(drivername=f"postgresql+{driver}"))
    stack.callback(engine.dispose)
    return engine


KINDS = {
    "psycopg": lambda stack, url: psycopg.connect(url, row_factory=psycopg.rows.dict_row),
    "psycopg2": lambda stack, url: psycopg2.connect(url, cursor_factory=psycopg2.extras.RealDictCursor),
    "session": lambda stack, url: Session(engine_for(stack, url, "psycopg")),
    "connection": lambda stack, url: engine_for(stack, url, "psycopg2").connect(),
}


@pytest.fixture(params=KINDS)
def connection(request, served):
    with ExitStack() as stack:
        yield stack.enter_context(closing(KINDS[request.param](stack, served.pooled)))


def exists(job):
    with suppress(brakeline.NotFound):
        return bool(brakeline.get(job.id))
    return False


def test_jobs_and_signals_commit_or_roll_back_with_the_caller_and_delay_no_other(connection):
    waiting = brakeline.submit("approval", {"timeout": 600}, supersede="key")
    until(lambda: waiting.refresh().awaited_signal)
    for finish, answer in ((connection.rollback, "no"), (connection.commit, "100% 'yes'")):
        with brakeline.using(connection):
            waiting.signal("yes", answer)
            one = brakeline.submit("approval", {"timeout": 600}).signal("yes", 1)
            many = list(brakeline.submit_many("rows", [{}, {}], partition="a"))
            assert one.payload == {"timeout": 600}
            with pytest.raises(brakeline.InvalidInput, match="belongs to a job of pipeline"):
                brakeline.submit_many("rows", [{}, {}], [f"{one.id}-never", one.id])
        assert brakeline.submit("rows", partition="a").wait(PATIENCE).status == "succeeded"
        assert not any(map(exists, (one, *many)))
        finish()
    assert [job.wait(PATIENCE).result for job in (waiting, one)] == [["at last", answer], ["at last", 1]]
    assert {job.wait(PATIENCE).status for job in many} == {"succeeded"}
    with pytest.raises(brakeline.NotFound):
        brakeline.get(f"{one.id}-never")


def test_a_job_is_superseded_only_by_one_that_commits(connection):
    old = brakeline.submit("approval", {"timeout": 600}, supersede="price")
    until(lambda: old.refresh().awaited_signal)
    for finish, status in ((connection.rollback, "queued"), (connection.commit, "cancelled")):
        with brakeline.using(connection):
            brakeline.submit("approval", {"timeout": 600}, supersede="price")
        finish()
        assert old.refresh().status == status


@pytest.mark.parametrize("driver", ["asyncpg", "psycopg"])
def test_an_async_session_with_a_savepoint(served, driver):
    async def submit():
        engine = create_async_engine(sa.make_url(served.url).set(drivername=f"postgresql+{driver}"))
        async with AsyncSession(engine) as session, session.begin():
            with brakeline.using(session):
                kept = await brakeline.asubmit(
                    "approval", {"timeout": 600}, start_within=60, supersede=driver
                )
                await session.run_sync(lambda _: (kept.signal("yes"), brakeline.submit_many("rows", [{}])))
                savepoint = await session.begin_nested()
                dropped = await brakeline.asubmit("rows")
                await savepoint.rollback()
                with pytest.raises(brakeline.InvalidInput, match="await `asubmit`"):
                    brakeline.submit("rows")
        await engine.dispose()
        return kept, dropped

    kept, dropped = asyncio.run(submit())
    assert (kept.wait(PATIENCE).status, exists(dropped)) == ("succeeded", False)


DJANGO = """
import os, sys
from contextlib import suppress
import django, psycopg
from asgiref.sync import async_to_sync
from django.conf import settings
from django.db import connection, transaction
import brakeline

given = psycopg.conninfo.conninfo_to_dict(sys.argv[1])
database = {name.upper().replace("DBNAME", "NAME"): value for name, value in given.items()}
settings.configure(DATABASES={"default": {"ENGINE": "django.db.backends.postgresql", **database}})
with brakeline.using(connection):
    brakeline.submit("rows", job_id="django-alone", supersede="alone")
    with transaction.atomic():
        async_to_sync(brakeline.asubmit)("rows", job_id="django-kept")
        with suppress(KeyError), transaction.atomic():
            brakeline.submit("rows", job_id="django-dropped")
            async_to_sync(brakeline.asubmit)("rows", job_id="django-dropped-too")
            raise KeyError
os._exit(0)
"""


def test_django_with_a_savepoint_and_a_process_that_dies_after_its_commit(served, python):
    served.call([python, "-c", DJANGO, served.pooled])
    found = [job.wait(PATIENCE) for job in brakeline.list_jobs() if job.id.startswith("django")]
    assert {job.id: job.status for job in found} == {"django-alone": "succeeded", "django-kept": "succeeded"}


def test_a_connection_to_another_database_is_refused_and_its_transaction_goes_on(served, postgres):
    with psycopg.connect(postgres.new_url()) as other, closing(sqlite3.connect(":memory:")) as local:
        for given, why in ((other, "another database"), (local, "not to PostgreSQL"), ("default", "not str")):
            with pytest.raises(brakeline.InvalidInput, match=why), brakeline.using(given):
                brakeline.submit("rows")
        assert other.execute("SELECT 1").fetchone() == (1,)


def test_an_open_signal_leaves_a_running_job_its_lease_and_other_partitions_their_turn(served):
    running = brakeline.submit("pairs", {"gate": "lease"})
    until(lambda: runs(running.id))
    with psycopg.connect(served.url) as connection:
        with brakeline.using(connection):
            running.signal("news")
        assert not queries.is_locked(running.id)
        let_go("lease")
        assert running.wait(PATIENCE).status == "succeeded"
        brakeline.pause("limited")
        locked, free = (brakeline.submit("limited", partition=key) for key in "ab")
        connection.execute("UPDATE brakeline_jobs SET waits = 0 WHERE id = %s", [locked.id])
        brakeline.resume("limited")
        assert free.wait(PATIENCE).status == "succeeded"


def test_supersede_is_refused_where_it_would_miss_a_newer_job(served):
    with psycopg.connect(served.url) as connection, brakeline.using(connection):
        connection.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
        with pytest.raises(brakeline.InvalidInput, match="READ COMMITTED"):
            brakeline.submit("rows", supersede="key")
