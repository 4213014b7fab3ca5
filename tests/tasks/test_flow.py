"""Partitions, rates, signals and undo, on two real workers."""

import time

import pytest

import brakeline
from brakeline.ledger import alerts
from brakeline.ledger.database import reading
from tests.support.pipelines import let_go, runs
from tests.support.waiting import PATIENCE, until


@pytest.fixture(scope="module", autouse=True)
def workers(any_module_site):
    any_module_site.configure(imports="tests.support.flow")
    for _ in range(2):
        any_module_site.start_worker()


def finished(pipeline, jobs):
    """Each run's partition, number, start and end, by its start."""
    assert {job.wait(PATIENCE).status for job in jobs} == {"succeeded"}
    found = [
        (key, int(n), float(began), float(ended)) for key, n, began, ended in map(str.split, runs(pipeline))
    ]
    return sorted(found, key=lambda run: run[2])


def most_at_once(found):
    return max(sum(began <= start < ended for _, _, began, ended in found) for _, _, start, _ in found)


def most_in_a_second(jobs):
    starts = [job.refresh().receipts[0].started_at.timestamp() for job in jobs]
    return max(sum(start <= each < start + 0.99 for each in starts) for start in starts)


def test_a_small_partition_does_not_wait_for_a_large_one_unless_that_has_priority():
    brakeline.pause("rows")
    jobs = [brakeline.submit("rows", partition=key) for key in ["large"] * 100 + ["small"] * 5]
    jobs += [brakeline.submit("rows", partition="urgent", priority=5) for _ in range(30)]
    brakeline.resume("rows")
    order = [key for key, *_ in finished("rows", jobs)]
    assert (order[:34].count("urgent") > 25, order[:60].count("small")) == (True, 5)


def test_a_partition_limit_holds_across_workers_and_binds_no_other_partition():
    jobs = [brakeline.submit("pairs", {"gate": "pair", "sleep": 0.05}, partition=key) for key in "aaaaaab"]
    until(lambda: runs(jobs[-1].id) and sum(bool(runs(job.id)) for job in jobs) == 3)
    assert "limit of 2 running in its partition 'a'" in jobs[5].refresh().waiting_for
    let_go("pair")
    assert most_at_once([run for run in finished("pairs", jobs) if run[0] == "a"]) == 2


def test_a_limit_of_one_keeps_the_order_of_submission_through_retries_and_priorities():
    payloads = [{"n": n} | ({"fail": "raise", "until": 2} if n % 4 == 0 else {}) for n in range(10)]
    jobs = [
        brakeline.submit("locked", each, partition=key, priority=each["n"])
        for each in payloads
        for key in (7, 8)
    ]
    found = finished("locked", jobs)
    for key in "78":
        theirs = [run for run in found if run[0] == key]
        assert ([n for _, n, *_ in theirs], most_at_once(theirs)) == (list(range(10)), 1)


def test_children_inherit_the_partition_and_pass_their_parents_lock():
    first, second = (brakeline.submit("tree", {"depth": 2}, partition="oak") for _ in range(2))
    assert (second.wait(PATIENCE).result, runs(second.children[1].id)) == ([[1, 1], [1, 1]], ["oak"])
    assert first.refresh().ended_at <= second.receipts[0].started_at


def test_a_rate_bounds_starts_across_workers_and_a_held_job_writes_no_receipt():
    jobs = [brakeline.submit("rated") for _ in range(12)]
    ours = [brakeline.submit("each-rated", partition=key) for key in "aaaaabbbbb"]
    finished("rated", jobs + ours)
    assert (most_in_a_second(jobs), most_in_a_second(ours[:5]), most_in_a_second(ours) > 2) == (5, 2, True)
    assert {len(job.receipts) for job in jobs + ours} == {1}


def test_a_job_that_has_not_started_in_time_expires_and_one_that_has_goes_on():
    started = brakeline.submit("approval", {"timeout": 600}, start_within=3)
    until(lambda: started.refresh().awaited_signal)
    brakeline.pause("approval")
    late = brakeline.submit("approval", {"timeout": 600}, start_within=3)
    assert "expires if it has not started by" in late.waiting_for
    assert (late.wait(PATIENCE).reason, late.receipts[0].worker) == ("expired", None)
    brakeline.resume("approval")
    assert started.signal("yes").wait(PATIENCE).status == "succeeded"
    assert late.retry().signal("yes").wait(PATIENCE).status == "succeeded"


def test_a_signal_wakes_its_job_and_the_first_one_counts():
    job = brakeline.submit("approval", {"timeout": 600, "careless": True})
    until(lambda: job.refresh().awaited_signal)
    brakeline.pause("approval")
    assert job.signal("other").awaited_signal == "yes"
    job.signal("yes", 1).signal("yes", 2)
    brakeline.resume("approval")
    assert (job.wait(PATIENCE).result, [each.outcome for each in job.receipts]) == (
        ["at last", 1],
        ["deferred", "ok"],
    )
    with pytest.raises(brakeline.InvalidInput, match="already ended"):
        job.signal("yes")


def test_no_signal_is_lost_whenever_it_comes():
    jobs = []
    for n in range(30):
        jobs.append(brakeline.submit("approval", {"timeout": 600}))
        time.sleep(n / 1000)
        jobs[-1].signal("yes", n)
    assert [job.wait(PATIENCE).result[1] for job in jobs] == list(range(30))


def test_a_wait_ends_at_its_timeout_with_no_retry_and_a_person_can_grant_another():
    job = brakeline.submit("approval", {"timeout": 1}).wait(PATIENCE)
    assert (job.reason, job.attempt, job.error) == ("expired", 1, "the signal 'yes' did not come within 1 s")
    assert job.retry().signal("yes", 3).wait(PATIENCE).result == ["at last", 3]


def test_a_wait_that_timed_out_stays_so_when_its_signal_comes_late():
    job = brakeline.submit("approval", {"reminders": 2, "first": 0.1, "timeout": 600})
    until(lambda: len(job.refresh().receipts) == 3 and job.awaited_signal)
    assert job.signal("yes", 4).wait(PATIENCE).result == ["at last", 4]


def undone(job, count):
    until(lambda: [bool(each.ended_at) for each in job.refresh().undos] == [True] * count)
    return [each for each in runs(job.id) if each.startswith("undo")]


def test_a_failed_job_is_undone_in_reverse_and_cannot_go_on_from_there():
    job = brakeline.submit("trip", {"fail": "raise"})
    assert undone(job, 2) == ["undo hotel booked", "undo flight booked"]
    assert job.results == {"flight": "flight booked", "hotel": "hotel booked"}
    for again in (job.retry, lambda: job.rerun(from_failed=True)):
        with pytest.raises(brakeline.InvalidInput, match="undone"):
            again()
    assert len(undone(job.rerun(), 2)) == 2
    assert brakeline.submit("trip").wait(PATIENCE).undos == []


def test_a_cancelled_job_is_undone_once_its_run_has_stopped():
    job = brakeline.submit("trip", {"gate": "never"})
    until(lambda: "car" in runs(job.id))
    assert undone(job.cancel(), 2) == ["undo hotel booked", "undo flight booked"]


@pytest.mark.parametrize("mend", ["retry", "rerun"])
def test_an_undo_that_fails_ends_alerts_and_holds_the_rest_for_a_person(mend):
    job = brakeline.submit("trip", {"fail": "refuse", "stuck": "hotel"})
    assert (undone(job, 1), job.undos[0].reason) == (["undo hotel booked"] * 2, "retries_exhausted")
    with reading() as tx:
        assert job.undos[0].id in alerts.latest(tx, "failed").title
    let_go(job.id)
    getattr(job.undos[0], mend)()
    assert undone(job, 2 + (mend == "rerun"))[2:] == ["undo hotel booked", "undo flight booked"]
