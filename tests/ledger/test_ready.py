"""The count of jobs that could start now, checked against what the claim then lets start."""

import time
from dataclasses import replace

import pytest

from brakeline.api import demand
from brakeline.core.failures import Outage
from brakeline.core.limits import Limits
from brakeline.ledger import creation, settling, worker_registry
from brakeline.ledger.database import transaction
from brakeline.ledger.ready import Demand
from brakeline.ledger.tables import jobs
from tests.ledger import steps

pytestmark = pytest.mark.usefixtures("any_module_site")

PARTITIONS = ["a", "a", "a", "a", "b", "b", "b", "", ""]


def submit(name, job_id, limits=None, **fields):
    chosen = replace(steps.POLICY, pipeline=name, queue=name, **{"limits": limits} if limits else {})
    creation.create_alone(creation.NewJob(f"{name}-{job_id}", chosen, "{}", **fields))
    return chosen


@pytest.mark.parametrize(
    ("options", "ready"),
    [
        ((None, None, None, None), 8),
        ((1, None, None, None), 0),
        ((4, None, None, None), 3),
        ((None, 1, None, None), 3),
        ((None, 2, None, None), 5),
        ((None, None, "3/h", None), 2),
        ((None, None, None, "3/h"), 7),
        ((5, 2, "9/h", "3/h"), 4),
    ],
    ids=str,
)
def test_it_counts_as_many_as_the_limits_let_start(options, ready):
    name, limits = "-".join(map(str, options)), Limits.of(*options)
    for number, partition in enumerate(PARTITIONS):
        submit(name, number, limits, partition=partition)
    assert steps.claim(f"{name}-0", **vars(limits))
    found = demand.by_queue()[name]
    assert (found.ready, found.running) == (ready, 1)
    assert sum(bool(steps.claim(f"{name}-{number}", **vars(limits))) for number in range(1, 9)) == ready
    assert demand.by_queue()[name] == Demand(0, 0, ready + 1)


def test_a_partition_is_held_by_its_first_job_while_that_one_waits():
    for job_id, partition in (("first", "a"), ("second", "a"), ("other", "b")):
        submit("line", job_id, Limits(partition_limit=1), partition=partition)
    with transaction() as tx:
        for job_id, seconds in (("first", 1000), ("second", -5000), ("other", -500)):
            tx.execute(
                jobs.update().where(jobs.c.id == f"line-{job_id}").values(due_at=jobs.c.due_at + seconds)
            )
    found = demand.by_queue()["line"]
    assert (found.ready, 500 <= found.oldest_seconds < 5000) == (1, True)


def test_it_leaves_out_what_is_not_due_tied_or_paused_and_follows_the_workers_limit():
    submit("held", "later", run_at=time.time() + 1000)
    submit("held", "local", machine="laptop")
    submit("held", "owned", owner="a temporary worker")
    for number in range(3):
        chosen = submit("held", number)
    assert demand.by_queue()["held"].ready == 3
    worker_registry.record_pipelines([replace(chosen, limits=Limits(limit=2))])
    assert demand.by_queue()["held"].ready == 2
    worker_registry.set_paused(chosen, True)
    assert demand.by_queue()["held"] == Demand(0, 0, 0)


def test_it_leaves_out_what_the_outage_brake_holds():
    outage = Outage(after=2, probe_every=1000, give_up_after=10_000)
    for number, ready in enumerate((1, 0)):
        submit("down", number)
        settling.settle(replace(steps.claim(f"down-{number}"), outage=outage), steps.ERROR)
        assert demand.by_queue().get("down", Demand()).ready == ready
