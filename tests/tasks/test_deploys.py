"""Schedules and jobs in flight, while beats die and a pipeline's code changes."""

import brakeline
from brakeline.api import operations
from tests.support.pipelines import runs
from tests.support.waiting import PATIENCE, until


def start_worker(site, version):
    return site.start_worker(imports="tests.support.flow", env={"FLOW": version}, concurrency=1)


def test_each_slot_gets_one_job_through_two_beats_their_deaths_and_deploys(any_site):
    any_site.configure(lease_seconds=1)
    beats = [any_site.start("beat", ready="beat is ticking") for _ in range(2)]
    old = start_worker(any_site, "old")
    until(lambda: len(runs("old")) > 1)
    for beat in beats:
        beat.kill()
    until(lambda: operations.overdue(operations.status()).count("schedule ticking"))
    any_site.start("beat", ready="beat is ticking")
    new = start_worker(any_site, "new")
    until(lambda: runs("new"))
    old.teardown()
    old = start_worker(any_site, "old")
    count = len(runs("new"))
    until(lambda: len(runs("new")) > count + 1)
    start_worker(any_site, "")
    for worker in (old, new):
        worker.teardown()
    until(lambda: brakeline.list_schedules() == [])
    slots = [
        job.wait(PATIENCE).scheduled_for.timestamp()
        for job in brakeline.list_jobs(limit=999, pipeline="ticking")
    ]
    assert sorted(slots) == list(range(int(min(slots)), int(max(slots)) + 1))
    assert max(map(int, runs("old"))) < min(map(int, runs("new")))


def test_a_job_that_is_past_an_inserted_phase_makes_up_for_it(site):
    old = start_worker(site, "")
    before = brakeline.submit("changing")
    until(lambda: before.refresh().awaited_signal)
    old.teardown()
    start_worker(site, "new")
    results = [job.signal("go").wait(PATIENCE).result for job in (before, brakeline.submit("changing"))]
    assert results == [["take", "screen", "send"]] * 2
