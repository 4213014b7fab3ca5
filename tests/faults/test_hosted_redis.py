"""Redis as it is hosted: behind TLS, with an ACL, and under Sentinel."""

import re
from pathlib import Path

import celery
import httpx
import pytest
import redis as redis_py

import brakeline
from tests.faults.checks import running, succeeds
from tests.support.pipelines import let_go, runs
from tests.support.processes import free_port, is_listening
from tests.support.servers import Redis, Sentinel, certificates
from tests.support.waiting import PATIENCE, until

MANUAL = Path(__file__).parents[2] / "docs" / "hosting.md"
PASSWORD = ("--requirepass", "hunter22", "--masterauth", "hunter22")


@pytest.fixture(autouse=True)
def pipelines(cluster):
    cluster.configure(imports="tests.support.pipelines", lease_seconds=4)


def start_flower(cluster):
    port = free_port()
    flower = cluster.start("flower", f"--port={port}", env={"FLOWER_UNAUTHENTICATED_API": "true"})
    until(lambda: is_listening(port), "Flower")
    flower.get = lambda path: httpx.get(
        f"http://127.0.0.1:{port}/api/{path}", timeout=PATIENCE, trust_env=False
    )
    return flower


def every_process_works(cluster):
    """A submitter, a worker, beat, remote control and Flower all get through."""
    flower, worker, beat = start_flower(cluster), cluster.start_worker(), cluster.start("beat")
    until(lambda: any(each.get("active_queues") for each in flower.get("workers").json().values()), "a reply")
    job = brakeline.submit("three", {})
    assert succeeds(job) == ["ok"] * 3
    until(lambda: f"{job.id}:third" in flower.get("tasks").text, "Flower to show the job")
    assert "brakeline.three" in flower.get("queues/length").text
    until(lambda: any(each["last_at"] for each in cluster.json("status", "--json")["periodic"]), "a tick")
    assert "hunter22" not in flower.logs() + worker.logs() + beat.logs()
    assert "the broker lost" not in worker.logs()
    return worker


@pytest.fixture
def tls_redis(cluster):
    certificates(cluster.folder)
    return cluster.adopt(Redis(cluster.folder, *PASSWORD, tls=cluster.folder))


@pytest.mark.parametrize("trusted_by", ["the URL", "the system"])
def test_every_process_uses_tls(cluster, tls_redis, monkeypatch, trusted_by):
    url = f"rediss://:hunter22@localhost:{tls_redis.port}/0"
    if trusted_by == "the system":
        monkeypatch.setenv("SSL_CERT_FILE", str(cluster.folder / "ca.crt"))
    cluster.configure(broker_url=url if trusted_by == "the system" else f"{url}?ssl_ca_certs=ca.crt")
    every_process_works(cluster)
    assert "wrong version number" not in tls_redis.logs()  # what it logs when somebody speaks in the clear


@pytest.mark.parametrize(
    "address", ["localhost:{}/0", "127.0.0.1:{}/0?ssl_ca_certs=ca.crt"], ids=["CA", "name"]
)
def test_no_process_gives_its_password_to_a_server_that_it_cannot_verify(cluster, tls_redis, address):
    cluster.configure(broker_url=f"rediss://:hunter22@{address.format(tls_redis.port)}")
    assert "certificate was refused" in cluster.cli("worker", code=2).stderr.splitlines()[-1]
    assert "certificate verify failed" in cluster.cli("submit", "plain").stderr
    assert not cluster.json("status", "--json")["broker_up"]
    flower = start_flower(cluster)
    for process in (flower, cluster.start("beat")):
        process.wait_for_log("certificate verify failed")
    flower.get("queues/length")
    tls = {"ssl": True, "ssl_ca_certs": "ca.crt"}
    with redis_py.Redis("localhost", tls_redis.port, password="hunter22", protocol=2, **tls) as client:
        logins = client.info("commandstats")
    assert (logins["cmdstat_auth"]["calls"], "cmdstat_hello" in logins) == (1, False)  # this test's own


def test_verifying_can_be_switched_off(cluster, tls_redis):
    url = f"rediss://:hunter22@127.0.0.1:{tls_redis.port}/0?ssl_cert_reqs=CERT_NONE"
    assert cluster.json("status", "--json", broker_url=url)["broker_up"]


@pytest.fixture
def admin(cluster):
    """The administrator of a Redis on which Brakeline has the user that the manual describes."""
    server = cluster.adopt(Redis(cluster.folder))
    (rule,) = re.findall(r"^ACL SETUSER .*?(?=^```)", MANUAL.read_text(), re.MULTILINE | re.DOTALL)
    with redis_py.Redis(port=server.port, decode_responses=True) as client:
        client.execute_command(*rule.replace("PASSWORD", "hunter22").split())
        cluster.configure(broker_url=f"redis://brakeline:hunter22@127.0.0.1:{server.port}/0")
        yield client


def test_the_acl_in_the_manual_is_enough(cluster, admin):
    worker = every_process_works(cluster)
    running("plain", {"gate": "never"}).cancel()
    assert cluster.json("submit", "elsewhere", "--wait") == {}
    assert worker.stop() == 0
    assert [(each["reason"], each["object"]) for each in admin.acl_log()] == []


@pytest.mark.parametrize(
    ("taken", "named"),
    [
        ("-brpop", "BRPOP brakeline."),
        ("-multi", "MULTI"),
        ("resetchannels", "PSUBSCRIBE /0.brakeline.pidbox"),
        ("resetkeys ~brakeline*", "SADD _kombu.binding.brakeline.pidbox"),
    ],
)
def test_a_worker_that_lacks_a_right_says_which_and_does_not_start(cluster, admin, taken, named):
    admin.execute_command("ACL", "SETUSER", "brakeline", *taken.split())
    assert named in cluster.cli("worker", code=2).stderr.splitlines()[-1]
    assert (cluster.json("status", "--json")["workers"], admin.keys()) == ([], [])


def test_a_worker_that_loses_a_right_does_not_show_as_up_until_it_has_it_again(cluster, admin):
    cluster.start_worker()
    admin.execute_command("ACL", "SETUSER", "brakeline", "-brpop")
    until(lambda: "lacks the right to BRPOP" in cluster.cli("status").stdout)
    assert cluster.json("status", "--json")["workers"] == []
    job = brakeline.submit("plain", {})
    admin.execute_command("ACL", "SETUSER", "brakeline", "+brpop")
    assert succeeds(job) == ["ok"]
    until(lambda: cluster.json("status", "--json")["workers"])


@pytest.mark.parametrize("secure", [False, True], ids=["plain", "TLS"])
def test_work_goes_on_through_a_sentinel_failover(cluster, secure):
    tls = certificates(cluster.folder).parent if secure else None
    shared = (*PASSWORD, "--replica-announce-ip", "localhost", "--repl-diskless-sync-delay", "0")
    master = cluster.adopt(Redis(cluster.folder, *shared, tls=tls))
    replica = cluster.adopt(
        Redis(cluster.folder, *shared, "--replicaof", "localhost", str(master.port), tls=tls)
    )
    replica.wait_for_log("Finished with success")
    sentinel = cluster.adopt(Sentinel(cluster.folder, master, "hunter22", tls))
    urls = [f"sentinel://:hunter22@localhost:{port}/0" for port in (sentinel.port, free_port())]
    options = "?master_name=main&sentinel_password=watch-word" + "&ssl_ca_certs=ca.crt" * secure
    cluster.configure(broker_url=";".join(urls) + options)
    every_process_works(cluster).stop()
    cluster.configure(broker_url=";".join(reversed(urls)) + options)  # now the first sentinel is down
    worker = cluster.start_worker()
    busy = [running("once", {"gate": "go"}) for _ in range(2)]
    before = [brakeline.submit("three", {}) for _ in range(5)]
    master.kill()
    during = [brakeline.submit("three", {}) for _ in range(5)]
    let_go("go")
    assert all(succeeds(job) == ["ok"] for job in busy)
    assert all(succeeds(job) == ["ok"] * 3 and len(runs(job.id)) == 3 for job in before + during)
    assert ("+switch-master" in sentinel.logs(), worker.status) == (True, "running")


def test_submits_that_have_filled_redis_are_still_stored(cluster):
    server = cluster.adopt(Redis(cluster.folder))
    cluster.configure(broker_url=server.new_url(), imports="tests.support.pipelines")
    worker = cluster.start_worker()
    worker.kill("SIGSTOP")
    with celery.Celery(broker=cluster.settings["broker_url"], set_as_current=False) as client:
        client.send_task("brakeline.submit", ["plain", {}], {"job_id": "x"}, queue="brakeline")
    with redis_py.Redis(port=server.port) as admin:
        admin.config_set("maxmemory", 1)
    worker.kill("SIGCONT")
    until(lambda: brakeline.list_jobs(pipeline="plain"), "the submit to be stored")
