"""Workers die, freeze, hog the interpreter, are stopped, and are replaced."""

import itertools

import psutil
import pytest

import brakeline
from brakeline.ledger import worker_registry
from brakeline.tasks.worker.process_tree import is_alive
from tests.faults.checks import holder, running, succeeds
from tests.support.pipelines import let_go, runs
from tests.support.waiting import PATIENCE, until

two_workers = pytest.mark.parametrize("worker_settings", [[{}, {}]])


@two_workers
@pytest.mark.parametrize("lease", [None])
def test_a_killed_worker_is_noticed_within_30_seconds_at_default_settings(celery_setup):
    job = running("plain", {"gate": "go"})
    holder(celery_setup, job).kill()
    let_go("go")
    assert succeeds(job) == ["crashed", "ok"]
    lost, rescued = job.receipts
    assert "the worker was lost" in lost.error
    assert lost.worker != rescued.worker
    assert (lost.finished_at - lost.started_at).total_seconds() < 30  # a lease's length, not a speed


@two_workers
def test_a_worker_frozen_past_its_lease_writes_nothing_when_it_wakes(celery_setup):
    job = running("plain", {"gate": "go"})
    frozen = holder(celery_setup, job)
    frozen.kill("SIGSTOP")
    let_go("go")
    assert succeeds(job) == ["crashed", "ok"]
    before = job.to_dict()
    frozen.kill("SIGCONT")
    frozen.container.wait_for_log("the run was not recorded")
    assert job.refresh().to_dict() == before


def test_a_phase_that_holds_the_gil_for_three_leases_keeps_its_lease(celery_setup, lease):
    assert succeeds(brakeline.submit("greedy", {"seconds": 3 * lease})) == ["ok"]


def test_sigterm_takes_no_new_work_lets_running_phases_finish_and_exits_0(celery_setup, postgres, cluster):
    worker = celery_setup.worker.container
    job = running("plain", {"gate": "go"})
    worker.send("SIGTERM")
    worker.wait_for_log("1 running phase(s)")
    late = brakeline.submit("plain", {})
    let_go("go")
    assert worker.wait() == 0
    assert succeeds(job) == ["ok"]
    assert (late.refresh().status, late.receipts) == ("queued", [])
    assert worker.logs().rstrip().endswith("stopped")
    assert not worker.tree()
    assert cluster.json("status", "--json")["workers"] == []


@pytest.mark.parametrize("worker_settings", [[{"shutdown_seconds": 1}] * 2])
def test_past_the_shutdown_budget_the_run_is_cut_short_and_another_worker_takes_it(celery_setup):
    job = running("patient", {"gate": "go"})  # its backoff is a minute, but the fault is not the job's
    assert holder(celery_setup, job).container.stop() == 0
    let_go("go")
    assert succeeds(job) == ["crashed", "ok"]
    assert "cut short" in job.receipts[0].error


def test_rolling_deploys_cost_a_long_job_no_attempt(cluster):
    cluster.configure(imports="tests.support.pipelines", shutdown_seconds=1)
    job, single = (brakeline.submit(name, {"gate": "go"}) for name in ("plain", "once"))
    for deploy in range(1, 4):
        worker = cluster.start_worker()
        until(lambda deploy=deploy: len(runs(job.id)) == deploy and runs(single.id))
        worker.send("SIGTERM")
        if deploy == 3:  # as on a platform that signals every process
            worker.wait_for_log("stopping: 1 running")
            worker.kill("SIGTERM")
        assert worker.wait() == 0
    let_go("go")
    cluster.start_worker()
    assert (succeeds(job), runs(job.id)) == (["crashed"] * 3 + ["ok"], [job.id] * 4)
    assert (single.refresh().status, len(runs(single.id))) == ("failed", 1)  # it may not repeat


@two_workers
def test_cancel_ends_a_phase_that_never_checks_and_its_subprocesses(celery_setup):
    job = running("spawner", {})
    started = [psutil.Process(int(pid)) for pid in runs(job.id)[0].split()]
    job.cancel()
    until(lambda: not any(map(is_alive, started)), "the subprocesses to end")
    assert (job.refresh().reason, [each.outcome for each in job.receipts]) == ("requested", ["cancelled"])
    assert succeeds(brakeline.submit("plain", {})) == ["ok"]


def test_a_worker_whose_main_process_is_killed_leaves_nothing_behind(celery_setup):
    worker = celery_setup.worker.container
    job = running("plain", {"gate": "go"})
    worker.stop("SIGKILL")
    until(lambda: not worker.tree(), "its other processes to end")
    let_go("go")
    celery_setup.worker.restart()
    assert succeeds(job) == ["crashed", "ok"]
    assert (job.attempt, job.receipts[0].error) == (2, "its worker's main process died")


VERSION = """
import brakeline
from tests.support.pipelines import act

invoices = brakeline.Pipeline("invoices", max_retries=0, expires=4)
invoices.phase(name="fetch")(act)
invoices.phase(name={second!r})(lambda ctx, data: {second!r})
"""


def test_a_rolling_deploy_costs_no_attempt_and_a_job_whose_phase_is_gone_expires(cluster):
    cluster.configure(lease_seconds=3)
    for module, second in (("old", "send"), ("new", "deliver")):
        (cluster.folder / f"{module}.py").write_text(VERSION.format(second=second))
    old = cluster.start_worker(imports="old")
    stranded = running("invoices", {"gate": "go"})
    cluster.start_worker(imports="new")

    mixed = [brakeline.submit("invoices", {"sleep": 0.05}) for _ in range(30)]
    assert all(succeeds(job) == ["ok", "ok"] for job in mixed)
    assert {job.result for job in mixed} == {"send", "deliver"}

    old.send("SIGTERM")
    old.wait_for_log("1 running phase(s)")
    brakeline.pause("invoices")  # which holds off the expiry while `status` starts up
    let_go("go")
    assert old.wait() == 0
    assert "no live worker serves phase 'send'" in cluster.cli("status").stdout
    brakeline.resume("invoices")
    assert (stranded.wait(PATIENCE).reason, stranded.attempt) == ("expired", 1)
    assert "phase 'send'" in stranded.error


SLEEPER = """
import brakeline

def nap(ctx, data):
    raise brakeline.Later(3600)

brakeline.Pipeline("sleeper").phase(name={name!r})(nap)
parent = brakeline.Pipeline("parent")
parent.phase(name="spread")(lambda ctx, data: brakeline.FanOut("sleeper", [{{}}]))
parent.phase(name={name!r})(lambda ctx, data: data)
"""


def test_a_job_that_sleeps_or_waits_while_its_next_phase_is_renamed_shows_as_unserved(site):
    for name in ("old", "new"):
        (site.folder / f"{name}.py").write_text(SLEEPER.format(name=name))
    old = site.start_worker(imports="old")
    job = brakeline.submit("parent")
    until(
        lambda: [each.outcome for child in job.refresh().children for each in child.receipts] == ["deferred"]
    )
    assert site.json("status", "--json")["unserved"] == []
    site.start_worker(imports="new")
    assert old.stop() == 0
    assert [(each["jobs"], each["why"]) for each in site.json("status", "--json")["unserved"]] == [
        (1, f"no live worker serves phase 'old' of pipeline {name!r}") for name in ("parent", "sleeper")
    ]


REORDERED = """
import brakeline

swapped = brakeline.Pipeline("swapped")
for name in {order!r}:
    swapped.phase(name=name)(lambda ctx, data: brakeline.pause("swapped"))
"""


def test_two_versions_with_their_phases_in_different_orders_cannot_pass_a_job_to_and_fro(site):
    for order in ("ab", "ba"):
        (site.folder / f"{order}.py").write_text(REORDERED.format(order=order))
    site.cli("submit", "swapped", "--id=passed", imports="ab")
    job = brakeline.get("passed")
    for turn, order in enumerate(("ab", "ba", "ab"), start=1):
        site.cli("resume", "swapped", imports=order)
        worker = site.start_worker(imports=order)
        until(lambda turn=turn: sum(bool(each.finished_at) for each in job.refresh().receipts) == turn)
        assert worker.stop() == 0
    assert [(each.phase, each.outcome) for each in job.receipts] == [
        ("a", "ok"),
        ("b", "ok"),
        ("a", "refused"),
    ]
    assert "different orders" in job.error


def test_a_worker_that_is_restarted_after_every_crash_does_not_keep_a_job_from_expiring(site):
    site.configure(lease_seconds=2)
    site.start_worker()
    (site.folder / "old.py").write_text(VERSION.format(second="send"))
    site.cli("submit", "invoices", "--id=stranded", imports="old")
    lives = itertools.count()

    def starts_and_crashes_until_the_job_ends():
        serves = {"invoices": ["fetch", "send"]}
        worker_registry.heartbeat(
            worker_registry.Worker(f"w{next(lives)}", "w", "m", False, 1, serves, ["brakeline.invoices"]), 2
        )
        return brakeline.get("stranded").ended_at

    until(starts_and_crashes_until_the_job_ends)
    assert brakeline.get("stranded").reason == "expired"
