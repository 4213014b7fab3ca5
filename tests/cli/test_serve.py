"""The processes that stay: worker, beat, Flower and `up`, by Brakeline's commands and by Celery's."""

import os
import re
import signal
from contextlib import suppress

import httpx
import psutil
import pytest

import brakeline
from brakeline import ledger
from brakeline.api import operations
from brakeline.cli.supervisor import RESTARTS
from brakeline.core.states import Outcome
from brakeline.core.verdicts import Failed, Lease
from tests.support.pipelines import runs
from tests.support.processes import free_port, is_listening
from tests.support.waiting import PATIENCE, until

IMPORTS = "tests.support.pipelines"


@pytest.fixture
def celery(python):
    return [python, "-m", "celery", "-A", "brakeline.tasks"]


def listens_on(process, port):
    until(lambda: is_listening(port), f"port {port}")
    sockets = [each for part in process.tree() for each in part.net_connections()]
    return {each.laddr.ip for each in sockets if each.status == psutil.CONN_LISTEN}


def has_ticked():
    return all(entry["last_at"] for entry in operations.status()["periodic"])


def test_the_stock_celery_commands_work(any_site, celery):
    any_site.configure(imports=IMPORTS)
    worker = any_site.spawn([*celery, "worker", "-c", "1", "-n", "stock@test"], ready=" is ready")
    any_site.spawn([*celery, "beat"])
    assert brakeline.submit("three", {}).wait(PATIENCE).receipts[0].worker == "stock@test"
    listed = any_site.call([*celery, "inspect", "registered", "-t", "60", "-d", "stock@test"]).stdout
    assert "brakeline.three.second" in listed
    until(has_ticked)
    assert worker.stop() == 0
    assert not list(any_site.folder.glob("celerybeat*"))


def test_flower_shows_every_run_under_its_job_id_and_failures_as_failures(any_site):
    any_site.configure(imports=IMPORTS)
    port = free_port()
    flower = any_site.start("flower", f"--port={port}", env={"FLOWER_UNAUTHENTICATED_API": "1"})
    assert listens_on(flower, port) == {"127.0.0.1"}
    any_site.start_worker(concurrency=1)
    with httpx.Client(base_url=f"http://127.0.0.1:{port}/api", timeout=PATIENCE, trust_env=False) as api:
        until(lambda: api.get("/workers", params={"status": 1}).json())
        brakeline.submit("three", {"fail": "raise", "until": 2}, job_id="inv-7")
        brakeline.submit("once", {"fail": "kill"}, job_id="inv-8")

        def shown():
            tasks = api.get("/tasks").json()
            return sorted((key.rpartition(":")[0], task["state"]) for key, task in tasks.items())

        expected = [
            ("inv-7-retry1:second", "SUCCESS"),
            ("inv-7-retry1:third", "SUCCESS"),
            ("inv-7:first", "SUCCESS"),
            ("inv-7:second", "FAILURE"),
            ("inv-8:act", "FAILURE"),
        ]
        until(lambda: shown() == expected, "Flower to show each run")
        if not any_site.embedded:
            busy = brakeline.submit("plain", {"gate": "never"})
            until(lambda: runs(busy.id))
            for priority in (0, 0, 7):
                brakeline.submit("plain", {}, priority=priority)
            lengths = lambda: api.get("/queues/length").json()["active_queues"]  # noqa: E731
            until(lambda: {"name": "brakeline.plain", "messages": 3} in lengths(), "the queue's length")


def test_flower_keeps_its_runs_ends_them_as_their_receipts_do_and_asks_for_the_token(site):
    site.configure(imports=IMPORTS, api_token="a:token,of-decent-length")
    port = free_port()
    flower, worker = site.start("flower", f"--port={port}"), site.start_worker()
    assert listens_on(flower, port) == {"127.0.0.1"}
    login = ("brakeline", site.settings["api_token"])
    with httpx.Client(
        base_url=f"http://127.0.0.1:{port}", timeout=PATIENCE, trust_env=False, auth=login
    ) as web:

        def shown():
            return {key.split(":")[0]: task["state"] for key, task in web.get("/api/tasks").json().items()}

        assert web.get("/", auth=None).status_code == 401
        until(lambda: "brakeline.plain" in web.get("/broker").text, "the Broker tab to list the queues")
        cancelled, killed = (brakeline.submit("once", {"gate": "never"}, job_id=name) for name in "ab")
        until(lambda: runs("a") and runs("b") and shown() == {"a": "STARTED", "b": "STARTED"})
        cancelled.cancel()
        worker.teardown()
        ledger.settle(Lease("b", "b", killed.refresh()._row.lease), Failed(Outcome.CRASHED, "lost"), None)
        until(lambda: shown() == {"a": "REVOKED", "b": "FAILURE"})
        flower.stop()
        assert "Inspect method" not in flower.logs()
        flower.start()
        until(lambda: is_listening(port))
        assert shown() == {"a": "REVOKED", "b": "FAILURE"}


def test_flower_demands_its_login_once_it_has_one(site):
    port = free_port()
    site.start("flower", f"--port={port}", flower_auth="ops:pass-word", env={"FLOWER_ADDRESS": "127.0.0.1"})
    until(lambda: is_listening(port))
    with httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=PATIENCE, trust_env=False) as flower:
        assert [flower.get("/", auth=auth).status_code for auth in (None, ("ops", "pass-word"))] == [401, 200]
    assert "USER:PASSWORD" in site.cli("flower", flower_auth="ops", code=2).stderr


def test_a_worker_takes_only_its_queues_and_status_names_the_unserved_one(any_site):
    any_site.configure(imports=IMPORTS)
    any_site.start_worker("--queues=slow", "--name=slow@test")
    stuck = any_site.cli("submit", "plain")
    assert stuck.stderr.count("no live worker serves") == 1
    assert brakeline.submit("elsewhere", {}).wait(PATIENCE).status == "succeeded"
    status = any_site.json("status", "--json")
    assert [(each["name"], each["pipelines"]) for each in status["workers"]] == [("slow@test", ["elsewhere"])]
    assert status["queues"] == [{"name": "plain", "depth": 1}]
    assert status["oldest_waiting"]["id"] == stuck.stdout.strip()
    assert "queue plain has 1 unserved" in any_site.cli("status").stdout
    rerun = any_site.cli("jobs", "rerun", brakeline.get(stuck.stdout.strip()).cancel().id)
    assert "no live worker serves" in rerun.stderr


@pytest.mark.parametrize(
    ("arguments", "settings", "cause"),
    [
        (["worker", "--queues=slwo"], {"imports": IMPORTS}, r"no queue 'slwo'.*slow"),
        (["worker"], {"imports": "no_such_module"}, "no_such_module"),
        (["up"], {"start_api": "no", "start_worker": "no"}, "both off"),
        (["up"], {"database_url": "postgresql://127.0.0.1:1/unused"}, "run `brakeline web`"),
    ],
)
def test_a_bad_start_is_refused_by_name(site, arguments, settings, cause):
    said = site.cli(*arguments, code=2, **settings).stderr
    assert re.search(cause, said)
    assert "Traceback" not in said


def test_housekeeping_never_waits_behind_long_jobs(any_site):
    any_site.configure(imports=IMPORTS)
    any_site.start_worker(concurrency=1)
    busy = brakeline.submit("plain", {"gate": "never"})
    until(lambda: runs(busy.id))
    any_site.start("beat", ready="beat is ticking")
    until(has_ticked)
    assert busy.refresh().status == "running"


def up_arguments(site):
    return ["up", "--concurrency=1", f"--port={free_port()}"]


def pids_of(up, part):
    return [int(pid) for pid in re.findall(rf"^{part}: process (\d+)", up.logs(), re.MULTILINE)]


def test_up_runs_its_parts_restarts_one_that_dies_and_stops_them_all(any_site):
    port = free_port()
    up = any_site.start(*up_arguments(any_site), f"--flower-port={port}", ready=" is ready", imports=IMPORTS)
    assert f"http://127.0.0.1:{port}" in up.logs()
    assert listens_on(up, port) == {"127.0.0.1"}
    until(has_ticked)
    os.kill(pids_of(up, "worker")[0], signal.SIGKILL)
    until(lambda: up.logs().count(" is ready") == 2)
    assert brakeline.submit("three", {}).wait(PATIENCE).status == "succeeded"
    assert up.stop() == 0
    assert not up.tree()


def test_up_gives_up_on_a_part_that_keeps_dying(site):
    up = site.start(*up_arguments(site), "--no-flower")
    for death in range(RESTARTS + 1):
        with suppress(ProcessLookupError):
            os.kill(until(lambda seen=death: pids_of(up, "beat")[seen:])[0], signal.SIGKILL)
    assert up.wait() == 3
    assert up.logs().count("gave up: beat died") == 1
    assert not pids_of(up, "flower")
