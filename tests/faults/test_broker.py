"""Redis loses messages, hangs, goes away, and carries garbage."""

import base64
import json

import pytest
from redis import Redis

import brakeline
from brakeline import submission
from brakeline.core.messages import Message
from brakeline.ledger import creation
from brakeline.ledger.database import transaction
from brakeline.tasks.brokers import publisher
from tests.faults.checks import running, succeeds
from tests.support.pipelines import let_go, runs
from tests.support.processes import free_port
from tests.support.waiting import PATIENCE, until

one_slot = pytest.mark.parametrize("worker_settings", [[{"concurrency": 1}]])
QUEUE = "brakeline.plain"
BRIEF = "import brakeline; brakeline.Pipeline('brief', expires=1).phase(name='act')(lambda ctx, data: 1)"


@pytest.fixture
def client(cluster):
    with Redis.from_url(cluster.settings["broker_url"]) as connection:
        yield connection


@one_slot
@pytest.mark.parametrize("fault", ["restart", "flush"])
def test_messages_that_redis_loses_are_sent_again(celery_setup, redis, client, fault):
    busy = running("plain", {"gate": "go"})
    queued = [brakeline.submit("plain", {}) for _ in range(10)]
    until(lambda: client.llen(QUEUE) == 10)
    if fault == "restart":
        celery_setup.broker.kill()
        redis.start().ready()
    else:
        redis.flush()
    let_go("go")
    assert all(succeeds(job) == ["ok"] for job in (busy, *queued))
    assert "the broker lost" in celery_setup.worker.logs()
    assert celery_setup.worker.container.status == "running"


@pytest.mark.parametrize("fault", ["SIGSTOP", "SIGKILL"])
def test_while_redis_is_paused_or_down_submit_succeeds_and_time_limits_fire(celery_setup, redis, fault):
    overdue = running("overdue", {})
    celery_setup.broker.kill(fault)
    meanwhile = [brakeline.submit("three", {}) for _ in range(5)]
    assert [each.outcome for each in overdue.wait(PATIENCE).receipts] == ["timeout"]
    celery_setup.worker.container.wait_for_log("the broker is unreachable")
    if fault == "SIGSTOP":
        celery_setup.broker.kill("SIGCONT")
    else:
        redis.start().ready()
    assert all(succeeds(job) == ["ok"] * 3 for job in meanwhile)
    celery_setup.worker.container.wait_for_log("the broker is reachable again")
    assert celery_setup.worker.container.status == "running"


DIES_BEFORE_PUBLISHING = """
import os, brakeline
from brakeline.tasks.brokers import publisher
publisher.publish = lambda messages: os._exit(1)
brakeline.submit("three", {}, job_id="orphan")
"""


def test_a_process_that_dies_between_commit_and_publish_loses_nothing(any_site, python):
    any_site.configure(imports="tests.support.pipelines")
    any_site.start_worker()
    any_site.call([python, "-c", DIES_BEFORE_PUBLISHING], code=1)
    assert succeeds(brakeline.get("orphan")) == ["ok"] * 3


def _envelope(task, body):
    properties = {"delivery_tag": task, "delivery_info": {"exchange": "", "routing_key": QUEUE}}
    return json.dumps(
        {
            "body": base64.b64encode(body).decode(),
            "content-type": "application/json",
            "content-encoding": "utf-8",
            "headers": {"task": task, "id": task},
            "properties": properties | {"body_encoding": "base64"},
        }
    )


GARBAGE = [
    b"\xff not json",
    "[]",
    "{}",
    _envelope("brakeline.plain.act", b"not json"),
    _envelope("brakeline.plain.act", b'[["no-such-job", 1], {}, {}]'),
    _envelope("brakeline.plain.act", b"[[null], {}, {}]"),
    _envelope("somebody.elses.task", b"[[], {}, {}]"),
]


@one_slot
def test_garbage_on_a_queue_stops_nothing(celery_setup, celery_setup_app, client):
    for queue in (QUEUE, "brakeline"):
        client.lpush(queue, *GARBAGE)
    celery_setup_app.send_task("brakeline.submit", ["plain", {}, "after"], queue="brakeline")
    until(lambda: runs("after"), "the job behind the garbage")
    assert succeeds(brakeline.get("after")) == ["ok"]
    assert celery_setup.worker.container.status == "running"


def test_a_doubled_message_runs_once(any_site):
    any_site.configure(imports="tests.support.pipelines")
    job = brakeline.submit("plain", {"sleep": 0.2})
    publisher.publish([Message(job.id, 1, 1, "plain", "act", 0, QUEUE)] * 5)
    assert sum(publisher.depths(QUEUE).values()) == 6
    any_site.start_worker(concurrency=3)
    assert succeeds(job) == ["ok"]
    assert succeeds(brakeline.submit("plain", {})) == ["ok"]  # it queued behind the doubles
    assert runs(job.id) == [job.id]


@one_slot
def test_resending_never_floods_a_queue_of_10_000_that_has_no_free_worker(celery_setup, client):
    running("plain", {"gate": "never"})
    with transaction() as tx:
        creation.create_derived(tx, [submission.prepare("plain", {}) for _ in range(10_000)])
    depths = []

    def full():
        depths.append(client.llen(QUEUE))
        return depths[-1] >= 10_000

    until(full, "the backlog to be published")
    for _ in range(2):  # each refill takes at least two surveys, which see the rest of the queue stand still
        client.ltrim(QUEUE, 0, -1001)
        until(full, "the lost messages to be sent again")
    assert max(depths) <= 20_000


def test_without_a_broker_a_worker_counts_as_absent_so_jobs_expire_and_run_gives_up(cluster):
    (cluster.folder / "brief.py").write_text(BRIEF)
    cluster.configure(imports="brief", lease_seconds=1, broker_url=f"redis://127.0.0.1:{free_port()}")
    assert "the temporary worker stopped" in cluster.cli("submit", "brief", "--wait", "--id=x", code=3).stderr
    cluster.start_worker(ready=None)
    assert brakeline.get("x").wait(PATIENCE).reason == "expired"


def test_a_wrong_redis_password_is_refused_at_once(cluster):
    url = cluster.settings["broker_url"].replace("//", "//nobody:hunter22@")
    said = cluster.cli("worker", code=2, broker_url=url).stderr
    assert ("Redis refused" in said, "hunter22" in said) == (True, False)
