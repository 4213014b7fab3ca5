"""One worker loses its network to PostgreSQL, or to both servers, while the others keep theirs."""

import time

import pytest

import brakeline
from tests.faults.checks import running, succeeds
from tests.support.link import Link
from tests.support.pipelines import let_go, runs
from tests.support.waiting import until

LEASE = 6


@pytest.fixture
def links(cluster):
    """A worker's links to the ledger and to the broker."""
    cluster.configure(imports="tests.support.pipelines", lease_seconds=LEASE)
    made = [Link(cluster, cluster.settings[name]) for name in ("database_url", "broker_url")]
    cluster.start_worker(database_url=made[0].url, broker_url=made[1].url)
    return made


def start_steady_worker(cluster):
    """It has had the ledger for a lease, so it reaps without delay."""
    cluster.start_worker("--queues=watchful,watchful_alone,slow")
    ready_at = time.monotonic() + LEASE
    until(lambda: time.monotonic() > ready_at)


def test_a_cancel_reaches_it_through_the_broker_with_no_other_worker(links):
    job = running("watchful", {})
    links[0].cut()
    job.cancel()
    until(lambda: runs(job.id) == ["start 1", "noticed 1"])


def test_it_is_told_that_its_lease_was_reaped_and_under_a_limit_before_that(cluster, links):
    free, limited = running("watchful", {}), running("watchful_alone", {})
    start_steady_worker(cluster)
    links[0].cut()
    until(lambda: len(runs(free.id)) == len(runs(limited.id)) == 3)
    assert sorted(runs(free.id)) == ["noticed 1", "start 1", "start 2"]
    assert runs(limited.id) == ["start 1", "noticed 1", "start 2"]
    links[0].mend()
    let_go("go")
    assert succeeds(free) == succeeds(limited) == ["crashed", "ok"]


def test_reaching_neither_it_stops_a_limited_phase_by_the_end_of_its_lease_and_no_other(cluster, links):
    free, limited = running("watchful", {}), running("watchful_alone", {})
    start_steady_worker(cluster)
    for link in links:
        link.cut()
    until(lambda: "start 2" in runs(free.id) and "start 2" in runs(limited.id))
    assert runs(limited.id) == ["start 1", "noticed 1", "start 2"]
    assert runs(free.id) == ["start 1", "start 2"]


@pytest.mark.parametrize("fault", ["SIGSTOP", "SIGQUIT"], ids=["frozen", "down"])
def test_an_outage_of_the_database_alone_stops_no_limited_phase(cluster, postgres, fault):
    cluster.configure(imports="tests.support.pipelines", lease_seconds=4)
    for _ in range(2):
        cluster.start_worker()
    job = running("watchful_alone", {})
    postgres.kill(fault) if fault == "SIGSTOP" else postgres.teardown()
    back_at = time.monotonic() + 2 * 4
    until(lambda: time.monotonic() > back_at)
    postgres.kill("SIGCONT") if fault == "SIGSTOP" else postgres.start().ready()
    assert succeeds(brakeline.submit("once", {"sleep": 1.5 * 4})) == ["ok"]  # reaping has begun again
    let_go("go")
    assert (succeeds(job), runs(job.id)) == (["ok"], ["start 1"])
