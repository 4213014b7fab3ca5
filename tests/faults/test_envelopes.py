"""Whatever a message holds, the worker lives, and a submit is never lost with its message."""

import copy
import json
import random

import pytest
from redis import Redis

import brakeline
from brakeline import submission
from brakeline.ledger import creation
from brakeline.tasks.brokers import publisher
from brakeline.tasks.celery_app import app
from tests.faults.checks import succeeds
from tests.support.link import Link
from tests.support.pipelines import runs
from tests.support.waiting import PATIENCE, until

HEADERS = """lang task id shadow eta expires group group_index retries timelimit root_id parent_id argsrepr
kwargsrepr origin ignore_result replaced_task_nesting stamped_headers stamps compression redelivered clock
time_limit soft_time_limit utc chord callbacks errbacks chain meth ticket""".split()  # noqa: SIM905
PROPERTIES = (
    "correlation_id reply_to delivery_mode delivery_info priority body_encoding delivery_tag expiration"
)
PLACES = [
    *(("headers", name) for name in HEADERS),
    *(("properties", name) for name in PROPERTIES.split()),
    *((name,) for name in ("body", "content-type", "content-encoding", "headers", "properties")),
]
VALUES = [
    None,
    True,
    0,
    -1,
    1e-9,
    1e308,
    10**40,
    float("nan"),
    "",
    "a",
    "\0",
    "\udcff",
    "x" * 10**5,
    "9999-12-31",
]
VALUES += [[], ["a", "b"], [1e-9, 1e-9], [-1, None], [[]], {}, {"a": 1}, {"task": "celery.chord"}, "[[1, 2]]"]
VALUES += [{"__type__": kind, "__value__": "x"} for kind in ("decimal", "uuid", "datetime", "nonsense")]


def envelope(task, task_id, body, queue):
    return {
        "body": json.dumps(body),
        "content-type": "application/json",
        "content-encoding": "utf-8",
        "headers": {"task": task, "id": task_id},
        "properties": {"delivery_tag": task_id, "delivery_info": {"exchange": "", "routing_key": queue}},
    }


def damaged(message, changes):
    message = copy.deepcopy(message)
    for place, value in sorted(changes, key=lambda change: -len(change[0])):
        (message[place[0]] if len(place) == 2 else message)[place[-1]] = value
    return message


def put(queue, message):
    with publisher._link.open() as channel:
        if app().settings.embedded:
            channel._put(queue, {"properties": {}})  # then the file is written over, as kombu would refuse to
            max(channel._folder(queue).iterdir(), key=lambda path: path.name).write_text(json.dumps(message))
        else:
            channel.client.lpush(queue, json.dumps(message))


def test_no_value_in_any_header_stops_a_worker(any_site):
    any_site.configure(imports="tests.support.pipelines")
    chance = random.Random(12)
    every = [[(place, value)] for place in PLACES for value in VALUES]
    mixed = [[(chance.choice(PLACES), chance.choice(VALUES)) for _ in range(3)] for _ in range(100)]
    stale = envelope("brakeline.plain.act", "t", [["no-such-job", 1], {}, {}], "brakeline.plain")
    tick = envelope("brakeline.forget_dead_workers", "t", [[], {}, {}], "brakeline")
    for changes in chance.sample(every, 300) + mixed if any_site.embedded else every + mixed:
        put("brakeline.plain", damaged(stale, changes))
    for number, changes in enumerate(chance.sample(every, 150) + mixed[:50]):
        put("brakeline", damaged(tick, [(("headers", "origin"), number), *changes]))
    put("brakeline", envelope("brakeline.submit", "behind", [["plain", {}], {}, {}], "brakeline"))
    worker = any_site.start_worker(concurrency=1)
    if not any_site.embedded:
        ping = envelope("", "t", {"method": "ping", "arguments": {}}, "")
        with Redis.from_url(any_site.settings["broker_url"]) as client:
            channel = f"/{client.get_connection_kwargs()['db']}.brakeline.pidbox"
            until(lambda: client.publish(channel, "[]") == 1, "the worker to listen for commands")
            for changes in chance.sample(every, 200):
                client.publish(channel, json.dumps(damaged(ping, changes)))
    until(lambda: runs("behind") or worker.status != "running")
    assert succeeds(brakeline.get("behind")) == ["ok"]
    until(lambda: not any(publisher.depths("brakeline").values()))
    assert (worker.stop(), "Connection to broker lost" in worker.logs()) == (0, False)


@pytest.mark.parametrize(
    "header", [{"timelimit": ["a", "b"]}, {"timelimit": [0.01, 0.01]}, {"eta": "2999-01-01"}]
)
def test_a_phase_runs_as_the_ledger_says_whatever_its_headers_say(cluster, header):
    cluster.configure(imports="tests.support.pipelines")
    new = submission.prepare("once", {"sleep": 0.3})
    creation.create_alone(creation.NewJob(new.id, new.policy, new.payload, broker_queue="brakeline.once"))
    message = envelope("brakeline.once.act", "t", [[new.id, 1], {}, {}], "brakeline.once")
    put("brakeline.once", message | {"headers": message["headers"] | header})
    worker = cluster.start_worker()
    assert succeeds(brakeline.get(new.id)) == ["ok"]
    assert (worker.status, "the broker lost" in worker.logs()) == ("running", False)


def test_a_submit_outlives_the_worker_that_was_reading_it(cluster):
    cluster.configure(imports="tests.support.pipelines", lease_seconds=2)
    link = Link(cluster, cluster.settings["database_url"])
    doomed = cluster.start_worker(database_url=link.url, database_timeout_seconds=1)
    link.kill()
    put("brakeline", envelope("brakeline.submit", "sent", [["plain", {}], {}, {}], "brakeline"))
    doomed.wait_for_log("cannot use the ledger")
    until(lambda: "housekeeper is held up" in doomed.logs() or "trying again" in doomed.logs())
    doomed.kill()
    cluster.start_worker()
    until(lambda: runs("sent"))
    assert succeeds(brakeline.get("sent")) == ["ok"]


DEADLY = """
import os, pydantic, brakeline

class Deadly(pydantic.BaseModel):
    def model_post_init(self, _):
        open("deadly.runs", "a").write("read\\n")
        os._exit(1)

brakeline.Pipeline("deadly", payload=Deadly).phase(name="never")(lambda ctx, data: None)
"""


def test_a_submit_that_kills_its_reader_is_refused_after_three_workers(any_site):
    (any_site.folder / "deadly.py").write_text(DEADLY)
    any_site.configure(imports="deadly", lease_seconds=1)
    put("brakeline", envelope("brakeline.submit", "sent", [["deadly", {}], {}, {}], "brakeline"))
    for _ in range(3):
        assert any_site.start_worker(ready=None).wait() == 1
    any_site.start_worker()
    (job,) = until(brakeline.list_jobs)
    assert (job.wait(PATIENCE).reason, len(runs("deadly"))) == ("refused", 3)
    assert "3 workers died" in job.error
