"""Each brake stops a real worker process, which counts its own runs."""

import json

import psutil
import pytest

import brakeline
from tests.support.pipelines import runs
from tests.support.waiting import PATIENCE, until

pytestmark = pytest.mark.usefixtures("served")


def ended(pipeline, payload, **options):
    return brakeline.submit(pipeline, payload, **options).wait(PATIENCE)


def outcomes(job):
    return [receipt.outcome for receipt in job.receipts]


def test_phases_chain_and_each_leaves_a_receipt():
    job = ended("three", {})
    assert (job.status, job.result) == ("succeeded", ["first", "second", "third"])
    assert [(each.phase, each.outcome) for each in job.receipts] == [(name, "ok") for name in job.result]
    assert all(each.worker and each.started_at <= each.finished_at for each in job.receipts)


def test_always_raising_runs_three_times_and_no_spelling_gets_a_new_budget(served):
    job = ended("plain", {"fail": "raise"}, job_id="x")
    assert (job.status, job.reason, job.error) == ("failed", "retries_exhausted", "ValueError: no such month")
    assert [each.attempt_id for each in job.receipts] == ["x", "x-retry1", "x-retry2"]
    assert all("in _fail" in each.traceback and "about to fail" in each.log for each in job.receipts)

    again = ended("plain", {"fail": "raise"}, job_id="x-retry1-retry1")
    ended("plain", {})  # the queue has been read past anything that the resubmit could have sent
    assert (again.id, again.attempt) == ("x", 3)
    assert runs("x") == ["x", "x-retry1", "x-retry2"]

    lines = [json.loads(line) for line in served.worker.logs().splitlines() if line.startswith("{")]
    (gave_up,) = [line for line in lines if line.get("job_id") == "x" and "gave up" in line["event"]]
    expected = {"attempt_id": "x-retry2", "phase": "act", "attempt": 3, "cap": 3, "breaker": 5}
    assert expected.items() <= gave_up.items()


def test_the_breaker_stops_a_cap_of_99_at_five_and_no_manual_retry_passes_it():
    job = ended("stubborn", {"fail": "raise"})
    assert (job.reason, len(runs(job.id))) == ("circuit_breaker", 5)
    with pytest.raises(brakeline.InvalidInput, match="circuit breaker"):
        job.retry()


@pytest.mark.parametrize(
    ("how", "cause"),
    [("kill", "SIGKILL"), ("segfault", "SIGSEGV"), ("exit", "sys.exit(7)"), ("hard-exit", "code 9")],
)
def test_a_phase_that_ends_its_process_runs_three_times(how, cause):
    job = ended("plain", {"fail": how})
    assert (job.reason, outcomes(job), len(runs(job.id))) == ("retries_exhausted", ["crashed"] * 3, 3)
    assert all(cause in each.error and "about to fail" in each.log for each in job.receipts)


def test_a_phase_that_ignores_its_time_limit_is_killed():
    job = ended("overdue", {})
    assert (job.status, outcomes(job)) == ("failed", ["timeout"])
    until(lambda: not psutil.pid_exists(int(runs(job.id)[0])))


def test_refuse_runs_once():
    job = ended("plain", {"fail": "refuse"})
    assert (job.reason, job.error, outcomes(job)) == ("refused", "the invoice is void", ["refused"])
    assert len(runs(job.id)) == 1


def test_endless_waiting_ends():
    job = ended("plain", {"fail": "later"})
    assert (job.reason, outcomes(job)) == ("retries_exhausted", ["deferred", "deferred", "error"] * 3)
    assert "the bank is closed" in job.error
    assert len(runs(job.id)) == 9


def test_a_retry_does_not_repeat_finished_phases():
    job = ended("three", {"fail": "raise", "until": 3}, job_id="y")
    assert (job.status, job.error) == ("succeeded", None)
    assert runs("y") == ["first", "y", "y-retry1", "y-retry2", "third"]


def test_a_manual_retry_grants_exactly_one_attempt_and_keeps_the_receipts():
    job = ended("plain", {"fail": "raise", "until": 5})
    assert outcomes(job.retry().wait(PATIENCE)) == ["error"] * 4
    assert outcomes(job.retry().wait(PATIENCE)) == ["error"] * 4 + ["ok"]


def test_a_rerun_is_a_new_job_that_can_keep_the_finished_phases():
    old = ended("three", {"fail": "refuse"})
    whole, resumed = old.rerun().wait(PATIENCE), old.rerun(from_failed=True).wait(PATIENCE)
    assert runs(whole.id) == ["first", whole.id]
    assert runs(resumed.id) == [resumed.id]
    assert whole.rerun_of == resumed.rerun_of == old.id
    assert outcomes(old.refresh()) == ["ok", "refused"]


def test_a_retry_waits_out_its_backoff_and_says_until_when(served):
    job = brakeline.submit("patient", {"fail": "raise"})
    until(lambda: job.refresh().attempt == 2)
    assert 59 <= (job.next_run_at - job.receipts[0].finished_at).total_seconds() <= 73
    shown = served.cli("jobs", "show", f"{job.id}-retry1").stdout
    assert all(part in shown for part in ("its retry, due at", "no such month", "in _fail", "about to fail"))
    assert outcomes(job.cancel()) == ["error", "cancelled"]


@pytest.mark.parametrize(("kind", "cause"), [("set", "set"), ("nan", "JSON"), ("huge", "16 MiB")])
def test_a_result_that_cannot_be_stored_still_ends_the_job(kind, cause):
    job = ended("unstorable", {"kind": kind})
    assert (job.status, outcomes(job)) == ("failed", ["refused"])
    assert cause in job.error


def test_a_result_with_nul_or_broken_unicode_comes_back_whole():
    assert ended("unstorable", {"kind": "odd"}).result == "a\0b \udcff"


@pytest.mark.parametrize(("how", "cause"), [("nul", "ValueError: a"), ("unprintable", "Unprintable")])
def test_an_error_text_that_cannot_be_stored_still_closes_its_receipt(how, cause):
    job = ended("once", {"fail": how})
    assert outcomes(job) == ["error"]
    assert cause in job.error


def test_secrets_reach_no_receipt_or_log(served):
    job = ended("once", {"fail": "secret"})
    everything = json.dumps(job.to_dict()) + served.worker.logs()
    assert "example.com" in job.error
    assert "s3cret-t0ken" not in everything
    assert "hunter22" not in everything


def test_a_payload_is_checked_at_submit():
    assert ended("typed", {"month": "May"}).result == {"month": "May", "copies": 1}
    with pytest.raises(brakeline.InvalidInput, match="month"):
        brakeline.submit("typed", {"copies": 2})


def test_a_bad_payload_from_a_process_without_the_model_fails_once_at_the_claim(served):
    job = brakeline.get(served.cli("submit", "typed", "{}", imports="").stdout.strip()).wait(PATIENCE)
    assert (job.reason, outcomes(job), runs(job.id)) == ("refused", ["refused"], [])
    assert "month" in job.error


@pytest.mark.parametrize("payload", [{}, {"fail": "kill"}])
def test_a_follow_up_runs_however_the_job_ends_and_has_none_of_its_own(payload):
    job = ended("followed", payload)
    family = lambda: [each for each in brakeline.list_jobs(limit=500) if each.id.startswith(f"{job.id}~")]  # noqa: E731
    (follow_up,) = family()
    assert follow_up.wait(PATIENCE).result.items() >= {"job_id": job.id, "status": job.status}.items()
    assert len(family()) == 1


@pytest.mark.parametrize("payload", [{"month": "May"}, {"copies": "many"}])
def test_a_known_id_under_another_pipeline_is_refused(served, payload):
    ended("plain", {}, job_id="taken")
    for submit in (brakeline.submit, brakeline.run):
        with pytest.raises(
            brakeline.InvalidInput, match=r"'taken' belongs to .* 'plain', so a job of 'typed'"
        ):
            submit("typed", payload, job_id="taken-retry1")
