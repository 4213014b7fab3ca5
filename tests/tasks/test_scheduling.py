"""Which job runs when: limits, priorities, start times, pauses, queues and supersession."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

import brakeline
from tests.support.pipelines import let_go, runs
from tests.support.waiting import PATIENCE, until

pytestmark = pytest.mark.usefixtures("served")


def span(job):
    """When its phase began and ended, as the phase itself wrote."""
    assert job.wait(PATIENCE).status == "succeeded"
    return [float(line) for line in Path(f"{job.id}.times").read_text().split()]


def most_at_once(jobs):
    spans = list(map(span, jobs))
    return max(sum(start <= moment < end for start, end in spans) for moment, _ in spans)


def test_a_limit_holds_across_workers_and_frees_its_slots(served):
    second = served.start_worker(concurrency=3)
    assert most_at_once([brakeline.submit("limited", {"sleep": 0.15}) for _ in range(14)]) == 2
    assert second.stop() == 0


def test_a_higher_priority_runs_first():
    busy = [brakeline.submit("plain", {"gate": f"slot{n}"}) for n in range(3)]
    until(lambda: all(runs(job.id) for job in busy))
    wanted = [("plain", 0), ("plain", 5), ("plain", 9), ("plain", 0), ("once", 1)]
    jobs = [brakeline.submit(name, {}, priority=priority) for name, priority in wanted]
    let_go("slot0")
    order = sorted(jobs, key=span)
    assert order == [jobs[n] for n in (2, 1, 4, 0, 3)]
    for job in busy:
        job.cancel()


def test_a_job_does_not_start_before_run_at():
    run_at = datetime.now(UTC) + timedelta(seconds=1)
    assert span(brakeline.submit("plain", {}, run_at=run_at))[0] >= run_at.timestamp()


def test_a_pause_holds_one_pipeline_until_it_is_resumed(served):
    served.cli("pause", "once")
    held = brakeline.submit("once", {})
    assert brakeline.submit("three", {}).wait(PATIENCE).status == "succeeded"
    assert (held.refresh().receipts, held.waiting_for) == ([], "a resume: pipeline 'once' is paused")
    brakeline.resume("once")
    assert (held.wait(PATIENCE).status, held.attempt) == ("succeeded", 1)


def test_a_new_job_supersedes_the_live_ones_with_its_key():
    old = brakeline.submit("plain", {"gate": "never"}, supersede="pr-1")
    other = brakeline.submit("plain", {"gate": "other"}, supersede="pr-2")
    until(lambda: runs(old.id))
    new = brakeline.submit("plain", {}, supersede="pr-1")
    let_go("other")
    assert [job.wait(PATIENCE).status for job in (old, other, new)] == ["cancelled", "succeeded", "succeeded"]
    assert (old.reason, old.error) == ("superseded", f"superseded by {new.id}")


def test_no_retry_or_rerun_makes_a_second_live_job_under_one_key():
    old = brakeline.submit("once", {"fail": "raise", "until": 2}, supersede="pr-3").wait(PATIENCE)
    new = brakeline.submit("once", {"gate": "never"}, supersede="pr-3")
    for by_hand in (old.retry, old.rerun):
        with pytest.raises(brakeline.InvalidInput, match=f"{new.id} is live"):
            by_hand()
    new.cancel()
    assert old.retry().wait(PATIENCE).status == "succeeded"


def test_progress_and_log_show_while_a_phase_runs_and_check_raises_on_cancel():
    job = brakeline.submit("reporting", {})
    until(lambda: job.refresh().progress == (3, 10) and "three of ten" in (job.receipts[0].log or ""))
    job.cancel()
    until(lambda: runs(job.id) == ["noticed"])
