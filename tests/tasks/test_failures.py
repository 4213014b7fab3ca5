"""Declared retries, the outage brake, the lineage brake and triage, on a real worker."""

from pathlib import Path

import pytest

import brakeline
from brakeline.ledger.database import reading
from brakeline.ledger.tables import alerts
from tests.support.pipelines import runs
from tests.support.waiting import PATIENCE, until


@pytest.fixture(scope="module")
def module(any_module_site):
    any_module_site.configure(imports="tests.support.failing")
    any_module_site.start_worker(max_generations=6)
    return any_module_site


@pytest.fixture(autouse=True)
def served(module):
    yield module
    for name in ("down", "service.runs"):
        Path(name).unlink(missing_ok=True)


def ended(pipeline, payload=None, **options):
    return brakeline.submit(pipeline, payload, **options).wait(PATIENCE)


def alerts_of(kind):
    with reading() as tx:
        return [each.title for each in tx.execute(alerts.select().order_by("id")) if each.kind == kind]


def test_declared_retries_cost_no_attempt_and_the_two_budgets_never_multiply():
    job = ended("hook", ["declared"] * 8 + ["bug"] + ["declared"] * 99)
    assert runs(job.id) == [f"1/{n}" for n in range(9)] + [f"2/{n}" for n in range(8, 26)]
    assert (job.reason, job.attempt, len(job.receipts)) == ("retries_exhausted", 2, 27)
    assert job.error.startswith("stopped after 25 retries: ConnectionError")
    assert all(each.outcome == "error" and "in call" in each.traceback for each in job.receipts)


def test_an_undeclared_error_or_a_crash_still_costs_an_attempt():
    job = ended("hook", ["declared", "bug", "kill", "declared", "bug", "declared"])
    assert [each.outcome for each in job.receipts] == ["error", "error", "crashed", "error", "error"]
    assert (job.reason, job.attempt) == ("retries_exhausted", 3)


def test_declared_retries_end_with_their_time_and_an_error_can_ask_for_its_delay():
    Path("down").touch()
    assert ended("brief").error.startswith("stopped after retrying for 1 s")
    job = brakeline.submit("hook", ["busy"])
    until(lambda: job.refresh().error)
    assert 3590 < (job.next_run_at - job.receipts[0].finished_at).total_seconds() < 3610
    job.cancel()


def test_an_outage_fails_no_job_and_spares_the_service(served):
    Path("down").touch()
    jobs = [brakeline.submit("sync") for _ in range(150 if served.embedded else 1000)]
    until(lambda: len(runs("service")) >= 16)
    (held,) = served.json("status", "--json")["held"]
    assert (held["pipeline"], held["phase"], held["error"][:15]) == ("sync", "call", "ConnectionError")
    assert "the outage brake" in jobs[-1].refresh().waiting_for
    assert ended("bare", job_id="other").reason == "retries_exhausted"  # another pipeline is not held
    assert len(runs("service")) < 0.05 * 3 * 1000
    probes = [each for each in runs("service") if each != "other"][-4:]
    assert len(set(probes)) == 4
    Path("down").unlink()
    assert {job.wait(PATIENCE * 2).status for job in jobs} == {"succeeded"}
    assert [title.split()[3] for title in alerts_of("outage")] == ["holds", "has"]


@pytest.mark.parametrize(("pipeline", "bound"), [("bounded", 4), ("unbounded", 6)])
def test_a_phase_that_submits_its_own_pipeline_stops_at_its_bound_or_the_settings(pipeline, bound):
    first = brakeline.submit(pipeline, pipeline)
    (last,) = until(lambda: brakeline.list_jobs(pipeline=pipeline, status="failed"))
    assert (last.reason, last.generation, runs(last.id)) == ("lineage", bound + 1, [])
    assert (len(last.ancestry), last.ancestry[0], last.ancestry[-1]) == (bound, last.made_by, first.id)


def test_a_rerun_made_inside_a_run_is_a_generation():
    ended("bounded", job_id="seed")
    job = ended("bounded", "rerun")
    (again,) = brakeline.get("seed").reruns
    assert (again.made_by, again.generation) == (job.id, 2)


def test_the_idempotency_key_outlives_a_rerun_from_the_failed_phase():
    Path("down").touch()
    first = ended("charge")
    third = first.rerun(from_failed=True).wait(PATIENCE).rerun(from_failed=True).wait(PATIENCE)
    afresh = third.rerun().wait(PATIENCE)
    assert runs("keys") == [first.id] * 3 + [afresh.id]


def test_failures_are_grouped_and_a_group_is_retried_or_rerun_in_one_step(served):
    Path("down").touch()
    lost = [ended("capless") for _ in range(3)]
    bugs = [ended("capless", ["bug"] * 5) for _ in range(2)]
    outage, bug = served.json("jobs", "failures", "--pipeline=capless", "--since=1h", "--json")
    assert [(each["count"], each["example"]) for each in (outage, bug)] == [
        (3, lost[-1].id),
        (2, bugs[-1].id),
    ]
    Path("down").unlink()
    group = f"--group={outage['id']}"
    printed = served.cli("jobs", "retry", group).stdout
    assert ("3 were at the circuit breaker" in printed, f"rerun --from-failed {group}" in printed) == (
        True,
        True,
    )
    assert "Would rerun 3 of 3" in served.cli("jobs", "rerun", group, "--dry-run").stdout
    assert [brakeline.act_on_jobs("rerun", group=outage["id"]).done for _ in range(2)] == [3, 0]
    assert [[each.wait(PATIENCE).status for each in job.refresh().reruns] for job in lost] == [
        ["succeeded"]
    ] * 3
    assert [each["id"] for each in brakeline.list_failures(pipeline="capless")] == [bug["id"]]
