"""One worker surveys the backlog for all, and another takes over."""

import pytest

import brakeline
from brakeline import ledger, submission
from tests.faults.checks import succeeds
from tests.support.waiting import until

LEADS = "now surveys the backlog"


def lost_job(job_id):
    """The ledger says that its message was sent, and the broker has none."""
    new = submission.prepare("plain", {}, job_id=job_id)
    ledger.submit(ledger.NewJob(new.id, new.policy, new.payload, broker_queue="brakeline.plain"))
    return brakeline.get(job_id)


@pytest.mark.parametrize("signal", ["SIGKILL", "SIGSTOP"])
def test_another_worker_takes_over_from_a_leader_that_dies_or_freezes(cluster, signal):
    cluster.configure(imports="tests.support.pipelines", lease_seconds=2)
    first = cluster.start_worker("--queues=slow")  # it reads no queue of these jobs
    first.wait_for_log(LEADS)
    second = cluster.start_worker()
    assert succeeds(lost_job("one")) == ["ok"]
    until(lambda: "the broker lost 1" in first.logs())
    assert LEADS not in second.logs()
    first.kill(signal)
    assert succeeds(lost_job("two")) == ["ok"]
    assert LEADS in second.logs()
