"""Workers on separate hosts, which share nothing but a network."""

import brakeline
from brakeline.api import operations
from tests.support.hosts import hosts
from tests.support.pipelines import let_go, runs
from tests.support.waiting import PATIENCE, until


def machines():
    return sorted(worker["machine"] for worker in operations.status()["workers"])


def test_hosts_share_a_fan_out_and_one_takes_over_when_the_others_cable_is_pulled(cluster):
    cluster.configure(imports="tests.support.pipelines", lease_seconds=3)
    with hosts(cluster, "north", "south") as (north, south):
        for worker in [host.start_worker("--concurrency=1") for host in (north, south)]:
            worker.wait_for_log(" is ready")
        until(lambda: machines() == ["north", "south"])
        fan = brakeline.submit("fan", {"to": "plain", "children": [{"gate": "both"}] * 2})
        until(lambda: [bool(runs(child.id)) for child in fan.refresh().children] == [True, True])
        let_go("both")
        assert fan.wait(PATIENCE).status == "succeeded"
        assert len({child.receipts[-1].worker for child in fan.children}) == 2

        job = brakeline.submit("plain", {"gate": "cut"})
        until(lambda: runs(job.id))
        lost, other = (north, south) if "north" in job.refresh().receipts[0].worker else (south, north)
        lost.cable("down")
        until(lambda: len(runs(job.id)) == 2, "the other host to take the job")
        let_go("cut")
        job.wait(PATIENCE)
        lost.cable("up")
        until(lambda: machines() == ["north", "south"], "the host to come back")
        assert [each.outcome for each in job.refresh().receipts] == ["crashed", "ok"]
        assert other.name in job.receipts[1].worker
