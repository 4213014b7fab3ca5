"""Which failures are open, and acting on many."""

from dataclasses import replace

import pytest

import brakeline
from brakeline import ledger as the_ledger
from brakeline.core import lineage, verdicts
from brakeline.core.states import Outcome
from brakeline.ledger.database import reading, transaction
from brakeline.ledger.tables import alerts, jobs
from tests.ledger import steps

pytestmark = pytest.mark.usefixtures("ledger")


def fail(job_id, error="KeyError", line=7, **policy):
    steps.submit(job_id, **{"max_retries": 0} | policy)
    place = f'File "/srv/{job_id}/shop.py", line {line}, in pay'
    the_ledger.settle(steps.claim(job_id), verdicts.Failed(Outcome.ERROR, f"{error}: {job_id}", place), None)


def counts(**wanted):
    return [each["count"] for each in brakeline.list_failures(**wanted)]


def test_groups_differ_by_pipeline_class_and_place_whichever_release_ended_them():
    for job_id in "abc":
        fail(job_id)
    fail("d", "OSError")
    fail("e", line=8)
    fail("f", pipeline="q")
    found = brakeline.list_failures()
    assert (counts(), counts(pipeline="q"), found[0]["example"]) == ([3, 1, 1, 1], [1], "c")
    with transaction() as tx:
        tx.execute(jobs.update().values(failure_group=None))
    assert brakeline.list_failures() == found


def test_a_rerun_closes_a_failure_unless_it_is_cancelled():
    fail("a")
    again = brakeline.get("a").rerun()
    assert (counts(), brakeline.get("a").rerun(once=True).id) == ([], again.id)
    again.cancel()
    assert counts() == [1]
    brakeline.act_on_jobs("cancel", group=brakeline.list_failures()[0]["id"])
    assert (counts(), brakeline.get("a").status) == ([], "failed")


def test_a_bulk_action_can_be_interrupted_and_repeated():
    for job_id in "abcd":
        fail(job_id)
    fail("other", "OSError")
    fail("kept", by_hand=False)

    def interrupt(progress):
        if progress.done == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        brakeline.act_on_jobs("rerun", error="keyerror", on_progress=interrupt)
    rest = brakeline.act_on_jobs("rerun", error="keyerror")
    assert (rest.matched, rest.done, rest.refused) == (3, 2, 1)
    assert [len(brakeline.get(each).reruns) for each in (*"abcd", "other", "kept")] == [1, 1, 1, 1, 0, 0]
    assert brakeline.act_on_jobs("cancel", pipeline="p").done == 4


def test_a_bulk_retry_passes_over_a_job_that_has_a_rerun_or_is_at_the_breaker():
    for job_id in "abc":
        fail(job_id)
    brakeline.get("a").rerun()
    with transaction() as tx:
        tx.execute(jobs.update().where(jobs.c.id == "b").values(attempt=5))
    for dry_run, status in ((True, "failed"), (False, "queued")):
        done = brakeline.act_on_jobs("retry", ["a", "b", "c"], dry_run=dry_run)
        assert (done.refused, done.at_breaker, done.done, brakeline.get("c").status) == (1, 1, 1, status)


@pytest.mark.parametrize(
    "wanted", [{}, {"error": ""}, {"since": "yesterday"}, {"ids": [], "since": "2h"}, {"pipeline": "typo"}]
)
def test_a_filter_that_might_mean_every_job_is_refused(wanted):
    with pytest.raises(brakeline.InvalidInput):
        brakeline.act_on_jobs("cancel", **wanted)


def test_a_long_lineage_goes_on_and_raises_one_alert():
    new = the_ledger.NewJob("", steps.POLICY, "{}", lineage="first")
    for n, past in enumerate((-1, 0, 0, 1)):
        assert (
            the_ledger.submit(replace(new, id=f"j{n}", generation=lineage.ALERT_AT + past)).status == "queued"
        )
    with reading() as tx:
        assert [each.kind for each in tx.execute(alerts.select())] == ["lineage"]
