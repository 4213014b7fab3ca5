"""What must hold after every fault."""

from collections import Counter

import brakeline
from tests.support.pipelines import runs
from tests.support.waiting import PATIENCE, until


def running(pipeline, payload, **options):
    job = brakeline.submit(pipeline, payload, **options)
    until(lambda: runs(job.id), f"{job.id} to start")
    return job.refresh()


def succeeds(job):
    """The job succeeds, with each phase's result recorded once. Returns its receipts' outcomes."""
    assert job.wait(PATIENCE).status == "succeeded", job.to_dict()
    assert set(Counter(each.phase for each in job.receipts if each.outcome == "ok").values()) == {1}
    return [each.outcome for each in job.receipts]


def holder(setup, job):
    """The worker that runs the job."""
    return setup.worker_cluster[int(job.refresh().receipts[-1].worker[1])]
