"""Each loop that plain Celery leaves open, stopping on a real worker; and what must stay as it is."""

import celery
import pytest

import brakeline
from brakeline.api import operations, retention
from brakeline.ledger.database import reading, transaction
from brakeline.ledger.tables import jobs
from brakeline.tasks.protect import messages
from tests.protect.checks import errbacks, job, outcome, story
from tests.support.pipelines import let_go, runs
from tests.support.waiting import until


def test_a_task_leaves_a_receipt_with_its_log_and_masked_arguments(served):
    assert outcome(served.send("charge", "paid", options={"argsrepr": "(***)"})) == "paid"
    assert story("paid") == ["succeeded", "ok"]
    found = brakeline.get("paid")
    assert (found.pipeline, found.payload["args"], found.result) == ("charge", "(***)", "'paid'")
    assert found.receipts[0].log == "WARNING shop: working on paid\n"


def test_a_failure_is_celerys_own_and_is_not_repeated(served):
    assert outcome(served.send("late", "bad", then="raise")) == "ValueError"
    assert story("bad") == ["retries_exhausted", "error"]
    assert 'raise ValueError("no such order")' in served.site.cli("jobs", "show", "bad").stdout
    assert (runs("bad"), errbacks("bad")) == (["run"], ["ValueError"])


@pytest.mark.parametrize(("task", "times"), [("poison", 3), ("late", 1), ("charge", 1)])
def test_a_task_that_kills_its_process_runs_no_more_often_than_its_cap_or_than_in_celery(served, task, times):
    assert outcome(served.send(task, task, then="die")) == "WorkerLostError"
    assert story(task) == ["retries_exhausted", *["crashed"] * times]
    assert (errbacks(task), len(runs(task))) == (["WorkerLostError"], times)


def test_a_requeue_after_a_time_out_costs_an_attempt(served):
    served.send("overdue", "slow", sleep=60)
    assert (story("slow"), len(runs("slow"))) == (["retries_exhausted", *["timeout"] * 3], 3)


@pytest.mark.parametrize(
    ("task", "ending", "times"), [("charge", "retries_exhausted", 3), ("stubborn", "circuit_breaker", 5)]
)
def test_a_task_that_sends_itself_under_a_new_spelling_stops_at_the_original_ids_cap(
    served, task, ending, times
):
    key = f"{task}-loop"
    served.send(task, key, then="resend")
    assert (story(key), len(runs(key))) == ([ending, *["error"] * times], times)
    assert outcome(served.app.AsyncResult(key + "-retry1" * times)) == "MaxRetriesExceededError"
    from_outside = served.send(task, key, options={"task_id": f"{key}-retry77"})
    assert (outcome(from_outside), story(key)[-1], len(runs(key))) == (
        "MaxRetriesExceededError",
        "refused",
        times,
    )


def test_an_id_sent_again_by_a_failure_hook_or_an_errback_is_a_further_attempt(served):
    served.send("hooked", "hook", then="raise")
    assert story("hook") == ["retries_exhausted", *["error"] * 3]
    served.send("charge", "again", then="raise", options={"link_error": served.app.signature("send_again")})
    until(lambda: story("again")[-1] == "refused")
    assert (len(runs("hook")), len(runs("again"))) == (3, 3)


def test_any_other_sending_of_a_known_id_runs_as_in_celery(served):
    plain = served.producer(None)
    for times, app in enumerate([served.app, served.app, plain, plain], 1):
        served.send("charge", "nightly", app=app)
        until(lambda times=times: len(runs("nightly")) == times)
    assert (story("nightly"), brakeline.get("nightly").attempt) == (["succeeded", "ok"], 1)


def test_celerys_own_retries_pass_the_breaker_and_stop_at_its_max_retries(served):
    assert outcome(served.send("flaky", "twelve", until=12)) == "twelve"
    assert (story("twelve"), brakeline.get("twelve").attempt) == (["succeeded", *["error"] * 12, "ok"], 1)
    assert outcome(served.send("flaky", "seven", max_retries=7)) == "ConnectionError"
    assert (story("seven")[0], len(runs("seven")), errbacks("seven")) == (
        "retries_exhausted",
        8,
        ["ConnectionError"],
    )


def test_endless_retries_end_at_their_bound(served):
    result = served.send("flaky", "endless", countdown=0.05)
    until(lambda: runs("endless"))
    with transaction() as tx:  # as if it had been going for long
        tx.execute(jobs.update().where(jobs.c.id == "endless").values(retries=998))
    assert (outcome(result), errbacks("endless")) == ("MaxRetriesExceededError", ["MaxRetriesExceededError"])
    assert job("endless").error.startswith("stopped after 1,000 retries: ConnectionError")


def test_a_rejected_task_arrives_as_redelivered_and_costs_no_attempt(served):
    assert outcome(served.send("late", "shy", then="requeue")) == "shy"
    assert (runs("shy"), story("shy")) == (
        ["run", *["redelivered"] * 4],
        ["succeeded", *["deferred"] * 4, "ok"],
    )


def test_replace_goes_on_as_the_same_job_and_ignore_ends_it(served):
    assert outcome(served.send("charge", "swap", then="replace")) == 42
    assert (story("swap"), job("swap").pipeline) == (["succeeded", "ok", "ok"], "add")
    ignored = served.send("charge", "quiet", then="ignore")
    assert (story("quiet"), ignored.state) == (["succeeded", "ok"], "PENDING")


def test_a_canvas_runs_and_a_brake_fails_its_chord(served):
    add, poison = served.app.tasks["add"], served.app.tasks["poison"]
    assert (
        outcome((add.s(1, 2) | celery.group([add.s(10), add.s(20)], app=served.app) | add.s()).delay()) == 36
    )
    chord = celery.chord([add.s(1, 1), poison.s("in-chord", then="die")], add.s(), app=served.app).delay()
    assert (outcome(chord), len(runs("in-chord"))) == ("ChordError", 3)


def test_a_pickled_message_is_stored_and_repeated_without_being_decoded(served):
    served.send("charge", "pickled", then="raise", options={"serializer": "pickle", "compression": "zlib"})
    story("pickled")
    served.site.cli("jobs", "retry", "pickled")
    until(lambda: story("pickled") == ["retries_exhausted", "error", "error"])
    again = brakeline.get("pickled").rerun()
    assert (outcome(served.app.AsyncResult(again.id)), len(runs("pickled"))) == ("ValueError", 3)


def test_what_is_excluded_or_too_large_runs_as_in_celery(served, caplog):
    results = [served.send("left_out", "out"), served.send("charge", "huge", then="x" * 2**20)]
    assert ([outcome(each) for each in results], "is not stored" in caplog.text) == (["out", "huge"], True)
    assert not {"out", "huge"} & {each.id for each in brakeline.list_jobs(limit=500)}


def test_a_limit_and_a_pause_hold_tasks_in_the_ledger(served):
    first = served.send("single", "first", gate="first")
    until(lambda: runs("first"))
    second = served.send("single", "second")
    served.site.cli("pause", "late")
    paused = served.send("late", "paused")
    assert outcome(served.send("charge", "free")) == "free"
    assert (runs("second"), runs("paused"), job("paused").receipts) == ([], [], [])
    let_go("first")
    brakeline.resume("late")
    assert [outcome(each) for each in (first, second, paused)] == ["first", "second", "paused"]


def test_cancel_and_revoke_stop_a_task_and_celery_hears_of_it(served):
    running = served.send("charge", "running", gate="never")
    parked, revoked = (
        served.send("charge", key, options={"countdown": 600}) for key in ("parked", "revoked")
    )
    expired = served.send("charge", "expired", options={"expires": 0.001, "countdown": 0.2})
    until(lambda: runs("running"))
    brakeline.get("running").cancel()
    brakeline.get("parked").cancel()
    revoked.revoke()
    assert [outcome(each) for each in (running, parked, revoked, expired)] == ["TaskRevokedError"] * 4
    assert [story(key)[0] for key in ("running", "parked", "revoked", "expired")] == ["requested"] * 3 + [
        "expired"
    ]


def test_tasks_show_in_status_and_cannot_be_submitted_as_pipelines(served):
    until(lambda: operations.status()["protected"]["everywhere_is_due"])
    said = served.site.cli("status").stdout
    assert ("enforcing" in said, "everywhere=True looks due" in said, "!" in said) == (True, True, False)
    with pytest.raises(brakeline.InvalidInput, match="is a Celery task"):
        brakeline.submit("poison")


def test_a_pruned_success_leaves_no_row_and_its_message_is_dropped(served):
    outcome(served.send("charge", "old"))
    story("old")
    with reading() as tx:
        stored = tx.execute(jobs.select().where(jobs.c.id == "old")).one()
    assert retention.prune(0)["successful_tasks"] > 0
    with served.app.producer_or_acquire() as producer:
        messages.publish(served.app, producer, stored.message, served.queue, messages.own_stamp(stored))
    assert outcome(served.send("charge", "after")) == "after"
    with pytest.raises(brakeline.NotFound):
        brakeline.get("old")
    assert len(runs("old")) == 1
