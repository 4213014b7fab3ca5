"""Celery's own ways to size a pool, and its remote control, leave no slot idle and no message hoarded."""

import pytest
from redis import Redis

import brakeline
from brakeline.tasks.celery_app import app
from tests.faults.checks import succeeds
from tests.support.pipelines import let_go, runs
from tests.support.waiting import PATIENCE, until


@pytest.fixture
def start(cluster, python):
    cluster.configure(imports="tests.support.pipelines")
    command = [python, "-m", "celery", "-A", "brakeline.tasks", "worker", "--hostname=stock@test"]
    return lambda *options: cluster.spawn([*command, *options], ready=" is ready")


def control(command, **arguments):
    with app().connection_for_write() as connection:
        (reply,) = app().control.broadcast(
            command, arguments, ["stock@test"], connection, reply=True, timeout=PATIENCE
        )
    assert "ok" in reply["stock@test"]


def fills(cluster, slots):
    """That many phases run at once, and the next message is left in Redis for another worker."""
    gate = f"gate{slots}"
    jobs = [brakeline.submit("plain", {"gate": gate}) for _ in range(slots + 1)]
    until(lambda: sum(bool(runs(job.id)) for job in jobs) == slots, f"{slots} phases to run")
    with Redis.from_url(cluster.settings["broker_url"]) as client:
        assert client.llen("brakeline.plain") == 1
    let_go(gate)
    assert all(succeeds(job) == ["ok"] for job in jobs)


def test_an_autoscaled_worker_has_the_slots_of_its_current_maximum(cluster, start):
    assert "with 2 slots" in start("--autoscale=2,0").logs()
    fills(cluster, 2)
    control("autoscale", max=3, min=0)
    fills(cluster, 3)


def test_a_grown_pool_is_used_and_its_processes_are_replaced_after_each_task(cluster, start):
    start("--concurrency=1", "--max-tasks-per-child=1")
    control("pool_grow", n=1)
    fills(cluster, 2)


def test_a_rate_limit_holds_nothing_back(cluster, start):
    start("--concurrency=2")
    control("rate_limit", task_name="brakeline.plain.act", rate_limit="1/h")
    fills(cluster, 2)
