"""A worker takes its next message while a finished phase is being recorded, and at no other busy time."""

from contextlib import closing, contextmanager

import psycopg2
import pytest
from redis import Redis

import brakeline
from tests.faults.checks import running, succeeds
from tests.support.pipelines import let_go, runs
from tests.support.waiting import until

pytestmark = [
    pytest.mark.parametrize("worker_settings", [[{"concurrency": 1}]]),
    pytest.mark.parametrize("lease", [None]),
]


@pytest.fixture
def waiting(cluster):
    """How many messages of priority 0 are on the queue."""
    with Redis.from_url(cluster.settings["broker_url"]) as client:
        yield lambda: client.llen("brakeline.plain")


@contextmanager
def stuck_in_its_settle(cluster, job):
    with closing(psycopg2.connect(cluster.settings["database_url"])) as connection:
        cursor = connection.cursor()
        cursor.execute("SELECT FROM brakeline_jobs WHERE id = %s FOR UPDATE", [job.id])
        let_go("go")

        def is_blocked():
            cursor.execute("SELECT pg_stat_clear_snapshot()")
            cursor.execute(
                "SELECT FROM pg_stat_activity WHERE datname = current_database()"
                " AND wait_event_type = 'Lock' AND query ~ ';(PREPARE|EXECUTE)'"
            )
            return cursor.rowcount

        until(is_blocked)
        yield


@pytest.mark.parametrize("then", ["nothing", "redis dies", "the worker stops"])
def test_a_slot_takes_one_message_ahead_and_none_is_lost(celery_setup, cluster, redis, waiting, then):
    worker = celery_setup.worker.container
    busy = running("plain", {"gate": "go"})
    queued = [brakeline.submit("plain", {}) for _ in range(3)]
    assert waiting() == 3
    with stuck_in_its_settle(cluster, busy):
        until(lambda: waiting() == 2)
        if then == "redis dies":
            celery_setup.broker.kill()
            worker.wait_for_log("Connection to broker lost")
            redis.start().ready()
        elif then == "the worker stops":
            worker.send("SIGTERM")
            worker.wait_for_log("stopping: 1 running")
    if then == "the worker stops":
        assert (worker.wait(), waiting()) == (0, 3)
        worker = cluster.start_worker()
    assert all(succeeds(job) == ["ok"] for job in (busy, *queued))
    assert worker.status == "running"


def test_an_urgent_jobs_next_phase_is_not_passed_by_the_backlog(celery_setup, cluster):
    urgent = brakeline.submit("three", {"gate": "go"}, priority=5)
    until(lambda: len(runs(urgent.id)) == 2)
    backlog = brakeline.submit("plain", {})
    with stuck_in_its_settle(cluster, urgent):
        pass
    assert (succeeds(urgent), succeeds(backlog)) == (["ok"] * 3, ["ok"])
    assert urgent.receipts[-1].started_at < backlog.receipts[0].started_at
