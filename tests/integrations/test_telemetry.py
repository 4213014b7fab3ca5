"""What the real libraries send: Sentry's to a server on loopback, and OpenTelemetry's to a file.

Each worker is stopped before anything is read, so what a test does not find was never sent.
"""

import gzip
import json
import sys
from collections import Counter

import pytest
import redis as redis_py
from sentry_sdk.envelope import Envelope

import brakeline
from tests.support.site import open_site
from tests.support.stand_in import Answer, StandIn
from tests.support.waiting import PATIENCE

APP = "tests.support.observed"
# A process that dies takes along what it has not sent, so that job goes first.
JOBS = [*(f"failing-{how}" for how in ("die", "raise", "thread", "busy", "wait")), "tree-", "slow-"]
TASKS = [f"task-{how}" for how in ("die", "raise", "work", "uninstrument", "again", "busy")]


class Observed(StandIn):
    def __init__(self, site):
        super().__init__()
        self.site, self.received = site, []
        self.env = {
            "SENTRY_DSN": self.url.replace("//", "//key@") + "/1",
            "C_FORCE_ROOT": "1",
        }

    def handle(self, request):
        is_packed = "content-encoding" in request.headers
        self.received += Envelope.deserialize(
            gzip.decompress(request.body) if is_packed else request.body
        ).items
        return Answer(200, {})

    def send(self, *names):
        self.site.call([sys.executable, "-m", APP, *names], env=self.env)

    def finish(self, worker, names):
        self.jobs = {name: brakeline.get(name).wait(PATIENCE) for name in names}
        assert worker.stop() == 0

    def items(self, kind):
        return [json.loads(item.get_bytes()) for item in self.received if item.type == kind]

    def events(self, job_id):
        """One an id, as Sentry keeps them: a process that is forked while one is queued sends it too."""
        return [
            *{
                each["event_id"]: each for each in self.items("event") if each["tags"]["job_id"] == job_id
            }.values()
        ]

    def raised(self, job_id):
        return [each["exception"]["values"][-1] for each in self.events(job_id)]

    def sentrys_roots(self):
        return {span["name"] for each in self.items("span") for span in each["items"] if span["is_segment"]}

    def spans(self):
        return [json.loads(line) for line in (self.site.folder / "spans").read_text().splitlines()]

    def trace(self, name):
        (request,) = (each for each in self.spans() if each["name"] == f"request {name}")
        return [
            each for each in self.spans() if each["context"]["trace_id"] == request["context"]["trace_id"]
        ]


@pytest.fixture(scope="module")
def pipelines(tmp_path_factory, postgres, redis):
    folder = tmp_path_factory.mktemp("site")
    with open_site(folder, postgres, redis, plugins="none", lease_seconds=2) as site, Observed(site) as seen:
        seen.send(*JOBS, "many-work")
        with redis_py.from_url(site.settings["broker_url"]) as client:
            assert client.delete("brakeline.tree")  # its first message is lost
        seen.finish(site.start_worker(imports=APP, env=seen.env), [*JOBS, "many-work", "many-work2"])
        yield seen


def test_a_failed_run_is_one_event_with_its_exception_stack_and_ids(pipelines):
    (event,), (raised,) = pipelines.events("failing-raise"), pipelines.raised("failing-raise")
    assert (raised["type"], raised["value"]) == ("ValueError", "no such order at redis://:***@cache")
    assert raised["stacktrace"]["frames"][-1]["function"] == "misbehave"
    ids = {"pipeline": "failing", "phase": "act", "attempt_id": "failing-raise", "attempt": "1"}
    assert event["tags"].items() >= ids.items()
    assert "redis://:hunter22" not in json.dumps([pipelines.items("event"), pipelines.spans()])


@pytest.mark.parametrize(
    ("job_id", "runs", "kind"),
    [
        ("failing-busy", 3, "ConnectionError"),
        ("failing-wait", 3, "Later"),
        ("tree-", 5, "ValueError"),
        ("failing-thread", 1, "KeyError"),  # its process is replaced
        ("slow-", 1, "Interrupted"),
    ],
)
def test_waits_and_declared_retries_are_no_event_until_they_run_out(pipelines, job_id, runs, kind):
    assert len(pipelines.jobs[job_id].receipts) == runs
    assert [each["type"] for each in pipelines.raised(job_id)] == [kind]


def test_a_run_that_died_is_an_event_too(pipelines):
    assert [each["message"] for each in pipelines.events("failing-die")] == [
        pipelines.jobs["failing-die"].error
    ]
    assert sorted(each["tags"]["job_id"] for each in pipelines.items("event")) == sorted(JOBS)


def test_sentry_gets_a_root_span_for_phases_and_none_for_polling(pipelines):
    phases = {"tree.stumble", "tree.spread", "failing.act", "slow.act"}
    assert {"brakeline.tree.spread"} <= pipelines.sentrys_roots() <= {f"brakeline.{each}" for each in phases}


def test_the_request_and_every_phase_retry_and_child_are_one_trace(pipelines):
    spans = pipelines.trace("tree-")
    assert Counter((each["name"], each["kind"]) for each in spans) == {
        ("request tree-", "SpanKind.INTERNAL"): 1,
        ("send tree", "SpanKind.PRODUCER"): 1,
        ("process tree", "SpanKind.CONSUMER"): 5,
        ("process failing", "SpanKind.CONSUMER"): 2,
        ("own work", "SpanKind.INTERNAL"): 2,
    }
    names = {each["context"]["span_id"]: each["name"] for each in spans}
    parents = {each["name"]: names.get(each["parent_id"]) for each in spans}
    assert [parents[name] for name in ("own work", "process failing", "send tree")] == [
        "process failing",
        "send tree",
        "request tree-",
    ]
    runs = sorted(
        (each for each in spans if each["name"] == "process tree"), key=lambda each: each["start_time"]
    )
    assert [each["attributes"].get("error.type") for each in runs] == [
        "ConnectionError",
        None,
        "ValueError",
        None,
        None,
    ]
    assert {each["attributes"]["messaging.message.id"] for each in runs} == {"tree-"}
    assert [each["name"] for each in pipelines.trace("many-work")].count("process failing") == 2
    assert [each for each in pipelines.spans() if each["name"].startswith("run/")] == []


def test_a_temporary_worker_sends_what_it_has_before_it_is_stopped(site):
    with Observed(site) as seen:
        seen.env["BRAKELINE_BROKER_URL"] = ""
        seen.send("run-raise")
        assert [each["type"] for each in seen.raised("run-raise")] == ["ValueError"]
        assert {each["name"] for each in seen.trace("run-raise")} >= {"send failing", "process failing"}
        assert seen.sentrys_roots() <= {"brakeline.failing.act"}


def test_a_protected_task_with_celerys_instrumentation_and_then_without(cluster):
    with Observed(cluster) as seen:
        seen.send(*TASKS)
        options = ["-c1", "--without-mingle", "--without-gossip"]
        seen.finish(
            cluster.spawn([sys.executable, "-m", "celery", "-A", APP, "worker", *options], env=seen.env),
            TASKS,
        )
    assert seen.jobs["task-work"].result == "'task task-work'"
    for job_id, names in (
        ("task-work", ["apply_async/task", "run/task"]),
        ("task-again", ["send task", "process task"]),
    ):
        spans = seen.trace(job_id)
        assert sorted(each["name"] for each in spans) == sorted([f"request {job_id}", "own work", *names])
        assert job_id in [each["attributes"].get("brakeline.job_id") for each in spans]
    assert [each["name"] for each in seen.trace("task-busy")].count("process task") == 3
    assert [len(seen.events(name)) for name in TASKS] == [1, 1, 0, 0, 0, 1]
    assert [seen.raised(name)[0]["type"] for name in ("task-raise", "task-busy")] == [
        "ValueError",
        "ConnectionError",
    ]
    assert seen.sentrys_roots() == {"task"}
