"""`brakeline.run` and the commands that wait bring a worker of their own."""

import asyncio
import json
from pathlib import Path

import psutil
import pytest

import brakeline
from brakeline import testing
from brakeline.testing import brakeline_home
from tests.support.pipelines import let_go, runs
from tests.support.waiting import PATIENCE, until

__all__ = ["brakeline_home"]

IMPORTS = "tests.support.pipelines"
SCRIPT = """
import brakeline

print("top of the script")
squares = brakeline.Pipeline("squares")
square = brakeline.Pipeline("square")
squares.phase(name="spread")(lambda ctx, data: brakeline.FanOut(square, data))
squares.phase(name="add")(lambda ctx, data: sum(data))
square.phase(name="multiply")(lambda ctx, data: data * data)
print(brakeline.run("squares", [1, 2, 3], job_id="mine").result)
"""


def processes_in(folder):
    found = psutil.process_iter(["cwd", "status", "name"])
    ours = [each for each in found if each.info["cwd"] and Path(each.info["cwd"]) == folder.resolve()]
    return [each for each in ours if each.pid != psutil.Process().pid]


def test_run_works_for_a_pipeline_of_the_calling_script_and_leaves_no_process(any_site, python):
    (any_site.folder / "script.py").write_text(SCRIPT)
    done = any_site.call([python, "script.py"])
    assert (done.stdout, done.stderr) == ("top of the script\n14\n", "")
    assert processes_in(any_site.folder) == []
    assert any_site.json("jobs", "show", "mine", "--json")["result"] == 14  # with no import of the script


def test_two_at_once_on_a_new_home_both_succeed_and_each_serves_only_its_own(site):
    site.configure(imports=IMPORTS)
    both = [site.start("submit", "plain", '{"gate": "go"}', "--wait", f"--id={name}") for name in "ab"]
    until(lambda: runs("a") and runs("b"))
    bystander = brakeline.submit("plain", {})
    assert "no live worker" in bystander.waiting_for
    let_go("go")
    assert [process.wait() for process in both] == [0, 0]
    assert brakeline.get("a").receipts[0].worker != brakeline.get("b").receipts[0].worker
    assert bystander.refresh().status == "queued"


@pytest.mark.parametrize("signal", ["SIGINT", "SIGTERM"])
def test_ctrl_c_cancels_the_job(site, signal):
    command = site.start("submit", "spawner", "--wait", "--id=x", imports=IMPORTS)
    until(lambda: runs("x"))
    assert command.stop(signal) == 130
    assert (brakeline.get("x").status, brakeline.get("x").reason) == ("cancelled", "requested")
    assert "Traceback" not in command.logs()
    until(lambda: processes_in(site.folder) == [])


def test_a_killed_caller_leaves_no_worker_and_its_job_is_resumed(site):
    site.configure(imports=IMPORTS, lease_seconds=3)
    command = site.start("submit", "three", '{"gate": "go"}', "--wait", "--id=x")
    until(lambda: runs("x") == ["first", "x"])
    command.stop("SIGKILL")
    until(lambda: processes_in(site.folder) == [])
    let_go("go")
    assert site.json("submit", "three", "--wait", "--id=x") == ["first", "second", "third"]
    assert runs("x") == ["first", "x", "x", "third"]  # its worker stopped in good order, at no cost


def test_no_worker_is_brought_where_a_standing_one_serves_the_pipeline(site):
    site.start_worker("--name=standing@test", imports=IMPORTS)
    assert brakeline.run("plain", {}).receipts[0].worker == "standing@test"


def test_exit_codes_tell_a_refusal_from_a_failure(site):
    site.configure(imports=IMPORTS)
    failed = site.cli("submit", "once", "-", "--wait", "--id=x", input='\ufeff{"fail": "raise"}\r\n', code=3)
    assert (failed.stdout, "jobs show x" in failed.stderr) == ("", True)
    assert "void" in site.cli("submit", "once", '{"fail": "refuse"}', "--wait", code=2).stderr
    for arguments, cause in [
        (["submit", "plian"], "plain"),
        (["submit", "plain", "{"], "not valid JSON"),
        (["jobs", "show", "nobody"], "no job 'nobody'"),
        (["jobs", "list", "--status=dead"], "failed"),
    ]:
        said = site.cli(*arguments, code=2).stderr
        assert (cause in said, "Traceback" in said) == (True, False)
    assert [job["id"] for job in site.json("jobs", "list", "--json")][1] == "x"
    assert site.json("jobs", "retry", "x", "--json")["attempt"] == 2
    assert site.cli("jobs", "cancel", "x-retry1").stdout == "x: cancelled\n"
    assert site.json("jobs", "rerun", "x", "--json")["rerun_of"] == "x"


WAITS = """
import brakeline
jobs = [brakeline.submit("plain", {}) for _ in range(3)]
try:
    jobs[0].wait(0.6)
except TimeoutError as error:
    print(error)
"""


def test_submit_and_wait_warn_once_when_no_worker_serves_the_job(site, python):
    done = site.call([python, "-c", WAITS], imports=IMPORTS)
    assert "has not ended after 0.6 s" in done.stdout
    assert done.stderr.count("no live worker serves phase 'act'") == 1


def test_asubmit_is_idempotent_under_a_race(any_site):
    async def race():
        return await asyncio.gather(*(brakeline.asubmit("plain", {"n": n}, job_id="one") for n in range(8)))

    assert len({json.dumps(job.payload) for job in asyncio.run(race())}) == 1
    assert len(brakeline.list_jobs()) == 1


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"payload": "x" * 2**21}, "1 MiB"),
        ({"payload": {1, 2}}, "set"),
        ({"job_id": "a\nb"}, "cannot be a job id"),
        ({"job_id": "-retry1"}, "cannot be a job id"),
        ({"priority": 10}, "priority"),
        ({"run_at": "tomorrow"}, "time zone"),
    ],
)
def test_a_bad_submit_is_refused_and_stores_nothing(site, options, cause):
    with pytest.raises(brakeline.InvalidInput, match=cause):
        brakeline.submit("plain", **options)
    assert brakeline.list_jobs() == []


def test_testing_run_sits_out_no_backoff(site, brakeline_home):
    job = testing.run("patient", {"fail": "raise", "until": 3}, timeout=PATIENCE / 2)
    assert (job.status, job.attempt) == ("succeeded", 3)
    assert (brakeline_home / "ledger.db").exists()
    assert not site.home.exists()


def test_a_time_out_cancels_only_a_job_that_this_call_submitted(site):
    site.configure(imports="tests.support.pipelines")
    site.start_worker()
    brakeline.submit("plain", {"gate": "never"}, job_id="theirs")
    for job_id in ("theirs", "ours"):
        with pytest.raises(TimeoutError):
            brakeline.run("plain", {"gate": "never"}, job_id=job_id, timeout=0.2)
    assert (brakeline.get("theirs").ended_at, brakeline.get("ours").status) == (None, "cancelled")
