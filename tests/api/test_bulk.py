"""`submit_many`."""

import tracemalloc

import pytest

import brakeline
from tests.support import flow

pytestmark = pytest.mark.usefixtures("ledger")


def test_each_payload_gets_a_job_in_order():
    payloads = [{"n": n, "text": "100% \0 'é' \udcff"} for n in range(2_100)]
    jobs = brakeline.submit_many(flow.tree, iter(payloads), partition=7, priority=3)
    assert (len(jobs), [job.payload for job in jobs[1_998:2_002]]) == (2_100, payloads[1_998:2_002])
    assert (jobs[-1].partition, jobs[-1].priority, jobs[-1].status) == ("7", 3, "queued")
    assert list(brakeline.submit_many("rows", [])) == []


def test_a_known_id_keeps_its_job():
    brakeline.submit("rows", 1, job_id="a")
    assert [job.payload for job in brakeline.submit_many("rows", [2, 3, 4], ["a-retry1", "b", "b"])] == [
        1,
        3,
        3,
    ]


@pytest.mark.parametrize(
    ("payloads", "job_ids", "why"),
    [
        ([*[{}] * 2_500, {1}], None, "job 2500: the payload cannot be stored"),
        ([{}, {}], ["a"], "one for each payload"),
        ([{}], ["a", "b"], "one for each payload"),
        ([{}, {}], ["a", "taken"], "belongs to a job of pipeline 'tree'"),
        ({"n": 1}, None, "a list of payloads"),
    ],
)
def test_none_is_stored_if_one_is_refused(payloads, job_ids, why):
    brakeline.submit("tree", job_id="taken")
    with pytest.raises(brakeline.InvalidInput, match=why):
        brakeline.submit_many("rows", payloads, job_ids)
    assert brakeline.list_jobs(pipeline="rows") == []


def test_memory_does_not_grow_with_the_payloads():
    tracemalloc.start()
    try:
        brakeline.submit_many("rows", ("x" * 100_000 for _ in range(800)))
        assert tracemalloc.get_traced_memory()[1] < 50_000_000
    finally:
        tracemalloc.stop()
