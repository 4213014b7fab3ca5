import pytest

import brakeline
from tests.support.pipelines import runs
from tests.support.waiting import PATIENCE, until

pytestmark = pytest.mark.usefixtures("served")


def fanned(children, **payload):
    return brakeline.submit("fan", {"children": children, **payload})


def test_the_next_phase_gets_the_results_in_order():
    children = [{"sleep": 0.2}, {"n": 1}, {"fail": "raise", "until": 3}, {"n": 3}]
    job = fanned(children).wait(PATIENCE)
    assert job.result == {"results": children, "failures": {}, "carry": "kept"}
    assert (job.attempt, [child.attempt for child in job.children]) == (1, [1, 1, 3, 1])


def test_no_children_go_straight_on():
    assert fanned([]).wait(PATIENCE).result["results"] == []


def test_a_failed_child_fails_the_parent_without_a_retry_and_cancels_its_siblings(served):
    job = fanned([{"gate": "never"}, {"fail": "refuse"}]).wait(PATIENCE)
    assert (job.reason, job.attempt, runs(job.id)) == ("child_failed", 1, ["spread"])
    assert [child.status for child in job.children] == ["cancelled", "failed"]
    shown = served.cli("jobs", "show", job.id).stdout
    assert "the invoice is void" in shown
    assert "in _fail" in shown


def test_a_partial_fan_out_goes_on_without_its_failed_child():
    result = fanned([{"fail": "refuse"}, {"n": 1}], partial=True).wait(PATIENCE).result
    assert (result["results"], result["failures"]) == ([None, {"n": 1}], {"0": "the invoice is void"})


def test_retrying_a_parent_runs_only_the_children_that_did_not_succeed():
    job = fanned([{}, {"fail": "raise", "until": 4, "sleep": 0.3}]).wait(PATIENCE)
    assert [child.status for child in job.children] == ["succeeded", "failed"]
    assert job.retry().wait(PATIENCE).status == "succeeded"
    assert [len(runs(each.id)) for each in (job, *job.children)] == [1, 1, 4]
    assert job.to_dict()["cap"] == 3


def test_cancelling_a_parent_cancels_its_children():
    job = fanned([{"gate": "never"}] * 5)
    until(lambda: any(runs(child.id) for child in job.refresh().children))
    assert job.status == "waiting"
    assert {(child.status, child.receipts[-1].outcome) for child in job.cancel().children} == {
        ("cancelled",) * 2
    }


@pytest.mark.parametrize(("payload", "cause"), [({}, "nested deeper"), ({"width": 10_001}, "at most 10,000")])
def test_depth_and_width_have_limits(payload, cause):
    job = brakeline.submit("endless", payload).wait(PATIENCE)
    assert job.status == "failed"
    assert cause in job.error
