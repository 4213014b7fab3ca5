"""A slot that goes straight on with its job's next phase or the next message, and what stops it doing so."""

import threading
from collections import Counter
from contextlib import contextmanager
from itertools import pairwise

from redis import Redis

import brakeline
from brakeline.core.messages import Message
from brakeline.tasks.brokers import publisher
from brakeline.tasks.celery_app import app
from tests.faults.checks import running, succeeds
from tests.support.pipelines import let_go, runs
from tests.support.waiting import PATIENCE, until


def in_its_second_phase(**payload):
    job = brakeline.submit("three", payload)
    until(lambda: len(runs(job.id)) == 2)
    return job


@contextmanager
def events():
    seen = app().events.State()
    with app().connection_for_read() as connection:
        receiver = app().events.Receiver(connection, handlers={"*": seen.event})
        listener = threading.Thread(target=receiver.capture, kwargs={"wakeup": False})
        listener.start()
        try:
            yield seen
        finally:
            receiver.should_stop = True
            listener.join()


def test_each_phase_is_still_a_task_with_its_own_events_and_a_crash_is_the_later_ones(cluster):
    cluster.configure(imports="tests.support.pipelines")
    with events() as seen:
        cluster.start_worker(concurrency=1)
        job = in_its_second_phase(gate="events", fail="kill", until=2)

        def active():
            ((task,),) = app().control.inspect(timeout=PATIENCE, limit=1).active().values()
            return task["id"].split(":")[:2], task["type"], task["args"]

        until(lambda: active() == ([job.id, "second"], "brakeline.three.second", [job.id, 2]))
        let_go("events")
        expected = [("first", "SUCCESS"), ("second", "FAILURE"), ("second", "SUCCESS"), ("third", "SUCCESS")]
        until(lambda: sorted((t.uuid.split(":")[1], t.state) for t in list(seen.tasks.values())) == expected)
    assert {each.name for each in seen.tasks.values()} == {f"brakeline.three.{name}" for name, _ in expected}


def test_it_yields_to_a_higher_priority_a_pause_and_a_shutdown(any_site):
    any_site.configure(imports="tests.support.pipelines")
    worker = any_site.start_worker(concurrency=1)
    job, urgent = in_its_second_phase(gate="priority"), brakeline.submit("plain", priority=5)
    let_go("priority")
    assert urgent.wait(PATIENCE).ended_at <= job.wait(PATIENCE).receipts[-1].started_at

    job = in_its_second_phase(gate="pause")
    brakeline.pause("three")
    let_go("pause")
    until(lambda: job.refresh().phase == "third")
    assert (job.status, len(job.receipts)) == ("queued", 2)
    brakeline.resume("three")

    job = in_its_second_phase(gate="shutdown")
    worker.send("SIGTERM")
    worker.wait_for_log("stopping")
    let_go("shutdown")
    worker.wait()
    assert (job.refresh().status, job.phase, len(job.receipts)) == ("queued", "third", 2)


def test_a_worker_that_replaces_its_processes_counts_each_phase(site, python):
    (site.folder / "pids.py").write_text(
        "import os, brakeline\npids = brakeline.Pipeline('pids')\n"
        "for name in 'ab': pids.phase(name=name)(lambda ctx, data: [*data, os.getpid()])"
    )
    options = ["worker", "--concurrency=1", "--max-tasks-per-child=1"]
    site.spawn([python, "-m", "celery", "-A", "brakeline.tasks", *options], ready=" is ready", imports="pids")
    assert len(set(brakeline.submit("pids", []).wait(PATIENCE).result)) == 2


def test_a_slot_works_through_a_backlog_in_order_and_shares_its_commits(cluster):
    cluster.configure(imports="tests.support.pipelines")
    with events() as seen, Redis.from_url(cluster.settings["broker_url"]) as client:
        worker = cluster.start_worker(concurrency=1)
        assert app().control.cancel_consumer("brakeline.once", reply=True, timeout=PATIENCE, limit=1)
        busy = running("plain", {"gate": "backlog"})
        jobs = []
        for number in range(40):
            jobs.append(brakeline.submit("plain", {"fail": "refuse"} if number == 20 else {}))
            if number == 10:
                client.lpush("brakeline.plain", "not a message")
                publisher.publish([Message("lost", 1, 1, "plain", "newer", 0, "brakeline.plain")])
        cancelled, limited = jobs.pop(30).cancel(), brakeline.submit("limited", {})
        urgent, ignored = brakeline.submit("elsewhere", {}, priority=1), brakeline.submit("once", {})
        let_go("backlog")
        ran = [each.wait(PATIENCE) for each in (busy, urgent, *jobs)]
        assert succeeds(limited) == ["ok"]
        expected = {job.id: "SUCCESS" if job.status == "succeeded" else "FAILURE" for job in ran}
        until(
            lambda: (
                expected.items() <= {t.uuid.split(":")[0]: t.state for t in list(seen.tasks.values())}.items()
            )
        )
    assert Counter(job.status for job in ran) == {"succeeded": 40, "failed": 1}
    assert [len(runs(job.id)) for job in (*ran, cancelled, ignored)] == [1] * 41 + [0, 0]
    turns = list(pairwise(job.receipts[0] for job in ran))
    assert all(before.finished_at <= after.started_at for before, after in turns)
    assert any(before.finished_at == after.started_at for before, after in turns)
    assert worker.status == "running" and worker.logs().count("dropped a message") == 1


def test_a_slot_that_is_told_to_stop_leaves_the_backlog_in_the_broker(cluster):
    cluster.configure(imports="tests.support.pipelines")
    jobs = brakeline.submit_many("plain", [{}] * 400)
    worker = cluster.start_worker(concurrency=1)
    until(lambda: runs(jobs[20].id))
    worker.send("SIGTERM")
    assert worker.wait() == 0
    statuses = Counter(job.refresh().status for job in jobs)
    assert statuses.keys() == {"succeeded", "queued"}
    with Redis.from_url(cluster.settings["broker_url"]) as client:
        assert client.llen("brakeline.plain") == statuses["queued"]


def test_queues_take_equal_turns_and_a_main_process_that_lags_misses_no_task(cluster):
    (cluster.folder / "long.py").write_text(
        "import brakeline, tests.support.pipelines as shared\nlong = brakeline.Pipeline('long')\n"
        "for n in range(400): long.phase(name=f'p{n}')(shared.act)"
    )
    cluster.configure(imports="tests.support.pipelines")
    payloads = {
        "plain": {},
        "once": {},
        "elsewhere": {"sleep": 0.3},
    }  # after that one, the main process takes
    jobs = [brakeline.submit(*each) for each in payloads.items() for _ in range(4)]
    with events() as seen:
        worker = cluster.start_worker(concurrency=1, imports="long")
        order = [job.pipeline for job in sorted(jobs, key=lambda job: job.wait(PATIENCE).ended_at)]
        assert order == order[:3] * 4

        job = running("long", {"gate": "lag"})
        worker.send("SIGSTOP")
        let_go("lag")
        until(lambda: job.refresh().status != "running")
        worker.send("SIGCONT")
        assert len(succeeds(job)) == 400
        until(lambda: sum(task.state == "SUCCESS" for task in list(seen.tasks.values())) == 412)
