"""What a run leaves behind: threads, subprocesses and output."""

import itertools
from pathlib import Path

import psutil
import pytest

import brakeline
from brakeline.tasks.supervision import exit_causes
from brakeline.tasks.worker.process_tree import is_alive
from tests.support.pipelines import runs
from tests.support.waiting import PATIENCE, until


@pytest.fixture
def worker(site):
    site.configure(imports="tests.support.pipelines")
    return site.start_worker(concurrency=2)


@pytest.mark.parametrize(("then", "outcome"), [("hang", "timeout"), ("raise", "error")])
def test_a_failed_runs_thread_ends_before_the_next_run_starts(site, worker, then, outcome):
    job = brakeline.submit("threaded", then, job_id="x").wait(PATIENCE)
    assert [each.outcome for each in job.receipts] == [outcome] * 3
    assert all("in start_a_thread" in each.traceback for each in job.receipts)
    assert [set(each.log.splitlines()) - {"about to fail"} for each in job.receipts] == [
        {f"thread of {attempt}"} for attempt in runs("x")
    ]
    beats = (site.folder / "beats").read_text().splitlines()
    assert [attempt for attempt, _ in itertools.groupby(beats)] == ["x", "x-retry1", "x-retry2"]
    others = [brakeline.submit("plain", {"sleep": 0.3}) for _ in range(2)]
    assert [other.wait(PATIENCE).receipts[0].log for other in others] == [None, None]
    assert (site.folder / "beats").read_text().splitlines() == beats


def test_a_cancelled_runs_thread_ends_before_its_place_under_the_limit_is_free(site, worker):
    first = brakeline.submit("threaded", "hang", job_id="first")
    second = brakeline.submit("threaded", "refuse", job_id="second")
    until(lambda: runs("first"))
    first.cancel()
    assert second.wait(PATIENCE).reason == "refused"
    beats = (site.folder / "beats").read_text().splitlines()
    assert [attempt for attempt, _ in itertools.groupby(beats)] == ["first", "second"]


def test_a_wait_that_left_a_thread_is_still_a_wait(worker):
    job = brakeline.submit("threaded", "later").wait(PATIENCE)
    assert [each.outcome for each in job.receipts] == ["deferred", "error"] * 3


def left_by(then):
    job = brakeline.submit("litter", then).wait(PATIENCE)
    pids = [int(pid) for pid in runs(job.id)[0].split()]

    def alive():
        return [psutil.pid_exists(pid) and is_alive(psutil.Process(pid)) for pid in pids]

    alive.pids = pids
    return alive


def test_subprocesses_end_with_a_run_that_raised_and_otherwise_with_the_worker(site, worker):
    raised, crashed, kept = left_by("raise"), left_by("kill"), left_by("return")
    until(lambda: not any(raised() + crashed()), "the failed run's subprocesses to end")
    assert brakeline.submit("plain", {"sleep": 1}).wait(PATIENCE).receipts[0].log is None
    assert kept() == [True] * 4
    assert Path(f"/proc/{kept.pids[-1]}/fd/1").is_fifo()  # which cannot grow
    assert sum(path.stat().st_size for path in (site.home / "workers").rglob("*")) < 2**20
    assert worker.stop() == 0
    until(lambda: not any(kept()), "the others to end with the worker")


@pytest.mark.parametrize("kind", ["lines", "tracebacks"])
def test_a_phase_adds_only_so_much_to_the_workers_own_log(worker, kind):
    job = brakeline.submit("talker", {kind: 2000}).wait(PATIENCE)
    assert job.receipts[0].log.endswith("\nthe last word\n")
    assert 2**19 < len(worker.logs()) < 2**20 + 2**16
    assert worker.logs().count("has filled its share") == 1
    brakeline.submit("once", {"fail": "raise"}).wait(PATIENCE)
    worker.wait_for_log("about to fail")


def test_a_kill_is_put_down_to_memory_only_if_the_kernel_counted_one(tmp_path):
    counters = tmp_path / "vmstat"
    assert "how the kernel ends a process that is out of memory" in exit_causes.describe(
        -9, exit_causes.MemoryKills(counters)
    )
    counters.write_text("pgfault 7\noom_kill 2\n")
    kills = exit_causes.MemoryKills(counters)
    assert "memory" not in exit_causes.describe(-9, kills)
    counters.write_text("pgfault 9\noom_kill 3\n")
    assert exit_causes.describe(-9, kills).startswith("out of memory")
    assert "memory" not in exit_causes.describe(-11, kills)
    assert exit_causes.MemoryKills().just_happened() is False  # this kernel has the counter
