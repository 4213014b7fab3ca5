"""A worker's home is on a small disk of its own, which fills up."""

from contextlib import suppress
from pathlib import Path

import pytest

import brakeline
from tests.faults.checks import running, succeeds
from tests.support.pipelines import let_go
from tests.support.servers import program
from tests.support.site import BRAKELINE
from tests.support.waiting import until


@pytest.fixture
def start(cluster):
    cluster.configure(imports="tests.support.pipelines")
    home = cluster.folder / "small"
    home.mkdir()

    def start(before="true", ready=" is ready"):
        sandbox = [program("bwrap"), "--dev-bind", "/", "/", "--size", 2**22, "--tmpfs", home]
        shell = ["sh", "-c", f'{before}; exec "$@"', "sh"]
        command = [*sandbox, *shell, *BRAKELINE, "worker", "--name=sick@test", "--concurrency=2"]
        worker = cluster.spawn(command, ready=ready, home=home)
        inside = next(each for each in worker.tree() if each.ppid() == worker.pid)
        worker.filler = Path(f"/proc/{inside.pid}/root{home}/filler")
        return worker

    return start


def test_a_full_disk_fails_no_job_and_its_worker_takes_none_until_there_is_room(cluster, start):
    sick = start()
    printing, crashing = (
        running("talker", {"gate": "go", **more}) for more in ({"lines": 50}, {"fail": "kill"})
    )
    with suppress(OSError):
        sick.filler.write_bytes(bytes(2**23))
    let_go("go")
    assert succeeds(printing) == ["ok"]
    assert printing.receipts[0].log.endswith("yyy\nthe last word\n")
    until(lambda: crashing.refresh().ended_at)
    assert ("SIGKILL" in crashing.error, crashing.receipts[0].log) == (True, "about to fail\n")

    until(lambda: "sick@test cannot run phases: No space left on device" in cluster.cli("status").stdout)
    healthy = cluster.start_worker("--name=well@test")
    jobs = [brakeline.submit("talker", {}) for _ in range(40)]
    assert {(*succeeds(job), job.receipts[0].worker) for job in jobs} == {("ok", "well@test")}
    assert [each["name"] for each in cluster.json("status", "--json")["workers"]] == ["well@test"]

    assert healthy.stop() == 0
    sick.filler.unlink()
    assert all(succeeds(job) == ["ok"] for job in [brakeline.submit("talker", {}) for _ in range(4)])


def test_a_worker_that_starts_on_a_full_disk_says_so_and_waits_for_room(cluster, start):
    sick = start(before="cat /dev/zero >small/filler", ready="cannot run phases: No space left")
    job = brakeline.submit("talker", {})
    until(lambda: "sick@test cannot run phases" in cluster.cli("status").stdout)
    assert job.refresh().receipts == []
    sick.filler.unlink()
    assert succeeds(job) == ["ok"]
