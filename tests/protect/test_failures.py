"""Declared retries, the outage brake and the lineage brake, for protected tasks."""

from pathlib import Path

import celery
import pytest

import brakeline
from brakeline.api import operations
from tests.protect.checks import errbacks, job, outcome, story
from tests.support.pipelines import runs
from tests.support.waiting import until


@pytest.fixture
def down(served):
    Path("down").touch()
    yield Path("down")
    Path("down").unlink(missing_ok=True)


def test_a_declared_error_is_retried_and_celery_hears_only_of_the_end(served, down):
    assert outcome(served.send("webhook", "hook", then="call")) == "MaxRetriesExceededError"
    assert (story("hook"), len(runs("hook"))) == (["retries_exhausted"] + ["error"] * 8, 8)
    assert (len(errbacks("hook")), job("hook").attempt) == (1, 1)
    assert (outcome(served.send("webhook", "bug", then="raise")), len(runs("bug"))) == ("ValueError", 1)


@pytest.mark.parametrize("name", ["guarded", "fragile"])
def test_an_outage_holds_a_task_and_only_one_that_may_repeat_is_a_free_probe(served, down, name):
    assert [story(served.send(name, f"{name}-{n}", then="call").id)[0] for n in "ab"] == [
        "retries_exhausted"
    ] * 2
    assert [each["pipeline"] for each in operations.status()["held"]] == [name]
    held = [served.send(name, f"{name}{n}", then="call") for n in range(20)]
    until(lambda: sum(len(runs(each.id)) for each in held) >= 2)
    down.unlink()
    outcomes = [outcome(each) for each in held]
    if name == "guarded":
        assert outcomes == [each.id for each in held]
    else:
        assert (2 <= outcomes.count("ConnectionError") < 20, {len(runs(each.id)) for each in held}) == (
            True,
            {1},
        )


def test_a_task_that_sends_itself_stops_at_its_bound_and_a_chain_is_one_generation(served):
    served.send("breeder", "eve", then="breed")
    (last,) = until(lambda: brakeline.list_jobs(pipeline="breeder", status="failed"))
    assert (last.reason, last.ancestry[-1], len(runs("eve"))) == ("lineage", "eve", 3)
    assert outcome(served.app.AsyncResult(last.id)) == "MaxRetriesExceededError"
    chain = celery.chain(served.app.tasks["breeder"].si(f"link{n}") for n in range(5)).delay()
    assert (outcome(chain), job(chain.id).generation) == ("link4", 1)
