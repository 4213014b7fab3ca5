"""Another session holds a job's row in a transaction that it never ends. Only that job may wait."""

from contextlib import closing, contextmanager

import psycopg2
import pytest

import brakeline
from tests.faults.checks import holder, running, succeeds
from tests.support.pipelines import let_go, runs
from tests.support.waiting import PATIENCE, until


@contextmanager
def locked(cluster, job):
    with closing(psycopg2.connect(cluster.settings["database_url"])) as connection:
        cursor = connection.cursor()
        cursor.execute("UPDATE brakeline_jobs SET priority = priority WHERE id = %s", [job.id])
        expired = (
            "SELECT lease_until < date_part('epoch', clock_timestamp()) - 2 FROM brakeline_jobs WHERE id = %s"
        )
        yield lambda: cursor.execute(expired, [job.id]) or cursor.fetchone()[0]


@pytest.mark.parametrize("worker_settings", [[{}, {}]])
def test_a_locked_running_job_switches_off_no_brake_and_is_not_taken_for_lost(celery_setup, cluster):
    cluster.configure(database_timeout_seconds=2)
    held = running("once", {"gate": "go"})
    with locked(cluster, held) as lease_has_run_out:
        until(lease_has_run_out)
        assert brakeline.submit("plain", {"fail": "kill"}).wait(PATIENCE).reason == "retries_exhausted"
        watchful = running("watchful", {}).cancel()
        until(lambda: "noticed 1" in runs(watchful.id), "the cancel to stop its phase")
        assert len(cluster.json("status", "--json")["workers"]) == 2
        with pytest.raises(brakeline.LedgerUnavailable, match="another session has locked"):
            held.cancel()

        third = cluster.start_worker("--queues=slow")
        orphan = running("elsewhere", {"gate": "go"})
        while "@test" in orphan.receipts[-1].worker:  # until the third worker has one
            orphan.cancel()
            orphan = running("elsewhere", {"gate": "go"})
        third.kill()
        until(lambda: orphan.refresh().attempt == 2, "a lost worker's lease to be reaped")
    assert succeeds(brakeline.submit("once", {"sleep": 3})) == ["ok"]
    let_go("go")
    assert (succeeds(held), len(runs(held.id))) == (["ok"], 1)


def test_a_locked_job_that_crashes_holds_up_no_other_crash(celery_setup, cluster):
    held = running("once", {"gate": "go", "fail": "kill"})
    with locked(cluster, held):
        let_go("go")
        assert brakeline.submit("plain", {"fail": "kill"}).wait(PATIENCE).reason == "retries_exhausted"
        assert holder(celery_setup, held).container.status == "running"
    assert "SIGKILL" in held.wait(PATIENCE).error


@pytest.mark.parametrize("worker_settings", [[{"concurrency": 1}]])
@pytest.mark.parametrize("pipeline", ["plain", "alone"])
def test_a_locked_queued_job_holds_no_slot_and_no_place_under_a_limit(celery_setup, cluster, pipeline):
    running("once", {"gate": "go"})
    held = brakeline.submit(pipeline, {})
    until(lambda: held.refresh()._row.broker_queue, "its message to be sent")
    with locked(cluster, held):
        let_go("go")
        assert all(succeeds(brakeline.submit(pipeline, {})) == ["ok"] for _ in range(3))
        assert runs(held.id) == []
        assert "locked its row" in held.refresh().waiting_for
    assert succeeds(held) == ["ok"]


def test_a_submit_that_supersedes_a_locked_job_holds_up_no_other(celery_setup, celery_setup_app, cluster):
    held = running("plain", {"gate": "never"}, supersede="k")
    with locked(cluster, held):
        for options in ({"job_id": "newer", "supersede": "k"}, {"job_id": "other"}):
            celery_setup_app.send_task("brakeline.submit", ["plain", {}], options, queue="brakeline")
        until(lambda: runs("other"))
    until(lambda: runs("newer"))
    assert held.refresh().reason == "superseded"


def test_the_children_of_a_locked_parent_hold_no_slot_and_run_once(celery_setup, cluster):
    parent = brakeline.submit("fan", {"children": [{"gate": "go"}] * 6})
    children = until(lambda: parent.refresh().children)
    with locked(cluster, parent):
        let_go("go")
        until(lambda: all(runs(child.id) for child in children))
        assert succeeds(brakeline.submit("once", {"sleep": 5})) == ["ok"]  # longer than a lease
    assert parent.wait(PATIENCE).result["results"] == [{"gate": "go"}] * 6
    assert [len(runs(child.id)) for child in children] == [1] * 6
