"""A slot that goes straight on with its job's next phase, and what stops it doing so."""

import threading

import brakeline
from brakeline.tasks.celery_app import app
from tests.support.pipelines import let_go, runs
from tests.support.waiting import PATIENCE, until


def in_its_second_phase(**payload):
    job = brakeline.submit("three", payload)
    until(lambda: len(runs(job.id)) == 2)
    return job


def test_each_phase_is_still_a_task_with_its_own_events_and_a_crash_is_the_later_ones(cluster):
    cluster.configure(imports="tests.support.pipelines")
    seen = app().events.State()
    with app().connection_for_read() as connection:
        receiver = app().events.Receiver(connection, handlers={"*": seen.event})
        listener = threading.Thread(target=receiver.capture, kwargs={"wakeup": False})
        listener.start()
        try:
            cluster.start_worker(concurrency=1)
            job = in_its_second_phase(gate="events", fail="kill", until=2)
            ((active,),) = app().control.inspect(timeout=PATIENCE, limit=1).active().values()
            assert active["id"].startswith(f"{job.id}:second:")
            let_go("events")
            expected = [
                ("first", "SUCCESS"),
                ("second", "FAILURE"),
                ("second", "SUCCESS"),
                ("third", "SUCCESS"),
            ]
            until(
                lambda: (
                    sorted((each.uuid.split(":")[1], each.state) for each in list(seen.tasks.values()))
                    == expected
                )
            )
        finally:
            receiver.should_stop = True
            listener.join()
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
