"""One worker surveys the backlog for all, and another takes over."""

import pytest

import brakeline
from brakeline import ledger, submission
from brakeline.ledger.database import reading
from brakeline.ledger.tables import leader
from tests.faults.checks import succeeds
from tests.support.waiting import until

RESENT = "the broker lost 1 message"


def has_leader():
    with reading() as tx:
        return tx.execute(leader.select()).first()


def lost_job(job_id):
    """The ledger says that its message was sent, and the broker has none."""
    new = submission.prepare("plain", {}, job_id=job_id)
    ledger.submit(ledger.NewJob(new.id, new.policy, new.payload, broker_queue="brakeline.plain"))
    return brakeline.get(job_id)


@pytest.mark.parametrize("signal", ["SIGKILL", "SIGSTOP"])
def test_another_worker_takes_over_from_a_leader_that_dies_or_freezes(cluster, signal):
    cluster.configure(imports="tests.support.pipelines", lease_seconds=2)
    first = cluster.start_worker("--queues=slow")  # it reads no queue of these jobs
    until(has_leader)
    second = cluster.start_worker()
    assert succeeds(lost_job("one")) == ["ok"]
    assert (RESENT in first.logs(), RESENT in second.logs()) == (True, False)
    first.kill(signal)
    assert succeeds(lost_job("two")) == ["ok"]
    assert RESENT in second.logs()
