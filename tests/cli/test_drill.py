from sqlalchemy import select

import brakeline
from brakeline.ledger.database import reading
from brakeline.ledger.tables import alerts
from tests.support.pipelines import runs
from tests.support.processes import free_port
from tests.support.waiting import until


def drilled(site):
    results = site.json("drill", "--json")
    assert len(results) == 15
    assert all(result["engaged"] and result["job_ids"] for result in results), results
    return [brakeline.get(job_id) for result in results for job_id in result["job_ids"]]


def workers_of(jobs):
    return {receipt.worker.partition("-")[0] for job in jobs for receipt in job.receipts if receipt.worker}


def test_the_drill_brings_a_worker_leaves_the_board_alone_and_is_remembered(site):
    assert "Drill: never passed" in site.cli("status").stdout
    assert workers_of(drilled(site)) == {"temporary", "drill"}
    assert "Drill: last passed" in site.cli("status").stdout
    assert site.json("item", "list", "--json") == []


def test_the_drill_runs_on_the_standing_workers_beside_real_work(cluster):
    cluster.configure(alert_urls=f"json://127.0.0.1:{free_port()}")
    cluster.start_worker("--name=standing-1@test", imports="tests.support.pipelines")
    real = brakeline.submit("once", {"gate": "never"})
    assert workers_of(drilled(cluster)) == {"standing", "drill"}
    assert (real.refresh().status, runs(real.id)) == ("running", [real.id])
    with reading() as tx:
        assert tx.execute(select(alerts)).all() == []


def test_the_drill_does_not_wait_for_workers_that_are_all_busy(site):
    site.start_worker(concurrency=1, imports="tests.support.pipelines")
    real = brakeline.submit("once", {"gate": "never"})
    until(lambda: runs(real.id))
    brakeline.pause("verify")
    printed = site.cli("drill", code=1).stdout
    assert "13 of 15 brakes engaged" in printed
    assert "three_strikes: DID NOT ENGAGE" in printed
    assert "it is paused" in printed
    assert site.json("status", "--json")["drill"] == {"last_passed_at": None}
