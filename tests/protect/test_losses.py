"""Queues are emptied, workers killed and servers stopped, beside plain producers and workers too."""

import http.client
import socket
import time

import celery
import pytest
from kombu.exceptions import OperationalError

import brakeline
from brakeline.api import operations
from brakeline.ledger.database import reading, transaction
from brakeline.ledger.tables import alerts, jobs
from tests.protect.checks import errbacks, job, outcome, story
from tests.support.link import Link
from tests.support.pipelines import let_go, runs
from tests.support.servers import Redis
from tests.support.waiting import PATIENCE, until

QUORUM = {"task_default_queue_type": "quorum", "broker_transport_options": {"confirm_publish": True}}
BROKERS = [("redis", {}), ("rabbitmq", {}), ("rabbitmq", QUORUM)]


@pytest.mark.parametrize(("broker", "conf"), BROKERS, ids=["redis", "classic", "quorum"])
def test_everywhere_an_emptied_queue_and_a_killed_workers_tasks_run_once_each(open_shop, broker, conf):
    shop = open_shop(broker, conf=conf, everywhere=True)
    keys = [f"lost{n}" for n in range(30)]
    lost = [shop.send("charge", key) for key in keys]
    until(shop.empty_the_queue)
    early, late = (shop.send(name, name, gate="go") for name in ("charge", "late"))
    prefetched = [shop.send("charge", f"held{n}") for n in range(4)]
    doomed = shop.start_worker()
    until(lambda: runs("charge") and runs("late") and doomed.logs().count("received") == 6)
    doomed.kill()
    let_go("go")
    shop.start_worker()
    assert (outcome(early), errbacks("charge"), story("charge")) == (
        "WorkerLostError",
        ["WorkerLostError"],
        ["retries_exhausted", "crashed"],
    )
    assert (outcome(late), story("late")) == ("late", ["succeeded", "crashed", "ok"])
    assert [outcome(each) for each in lost + prefetched] == [each.id for each in lost + prefetched]
    assert [len(runs(each.id)) for each in (*lost, *prefetched, early, late)] == [1] * 35 + [2]
    assert outcome(shop.send("poison", "poison", then="die")) == "WorkerLostError"
    assert (outcome(shop.send("flaky", "later", until=1, countdown=1.5)), len(runs("poison"))) == ("later", 3)


def test_what_a_plain_worker_may_have_run_is_never_sent_again(open_shop):
    """Producers are protected first, and the workers later, already with `everywhere`."""
    shop = open_shop()
    plain = shop.start_worker(protect=None)
    done, failed = shop.send("charge", "done"), shop.send("charge", "failed", then="raise")
    unknown = [shop.send("charge", key, options={"ignore_result": True}).id for key in ("silent", "mute")]
    assert (outcome(done), outcome(failed)) == ("done", "ValueError")
    until(lambda: all(map(runs, unknown)))
    shop.start_worker(protect={"everywhere": True})
    assert [story(key)[0] for key in ("done", "failed", *unknown)] == [
        "succeeded",
        "retries_exhausted",
        "unconfirmed",
        "unconfirmed",
    ]
    assert [len(runs(key)) for key in ("done", "failed", *unknown, "failed.errback", "silent.errback")] == [
        1
    ] * 5 + [0]
    with reading() as tx:
        assert [each.kind for each in tx.execute(alerts.select())].count("unconfirmed") == 1
    assert (job("done").result, "done: succeeded" in shop.site.cli("jobs", "show", "done").stdout) == (
        None,
        True,
    )
    assert "these workers are not protected" in shop.site.cli("status").stdout
    assert plain.stop() == 0


def test_a_slow_queue_is_not_sent_again_and_a_missing_message_that_turns_up_runs(open_shop, redis):
    shop = open_shop(ledger="sqlite", everywhere=True)
    shop.send("charge", "stray", app=shop.producer({}))
    with shop.app.connection_for_write() as connection:
        client = connection.default_channel.client
        stray = client.rpop(shop.queue)
        worker = shop.start_worker("--concurrency=1")
        slow = [shop.send("charge", f"slow{n}", gate="go") for n in range(20)]
        assert story("stray") == ["unconfirmed", "error"]
        assert ("sending them again" in worker.logs(), client.llen(shop.queue) < 20) == (False, True)
        client.lpush(shop.queue, stray)
    let_go("go")
    until(lambda: story("stray") == ["succeeded", "error", "ok"])
    assert [len(runs(outcome(each))) for each in slow] == [1] * 20


def test_a_message_that_keeps_going_missing_is_given_up(open_shop):
    shop = open_shop(everywhere=True)
    shop.send("charge", "cursed")
    with transaction() as tx:  # as if it had been sent again five times
        tx.execute(jobs.update().values(waits=5))
    shop.empty_the_queue()
    shop.start_worker()
    assert (story("cursed")[0], runs("cursed")) == ("unconfirmed", [])


def test_a_chord_that_never_completes_fails_in_the_end(open_shop, tmp_path):
    shop = open_shop(conf={"result_backend": f"file://{tmp_path}", "result_chord_retry_interval": 0.05})
    shop.start_worker()
    charge, add = shop.app.tasks["charge"], shop.app.tasks["add"]
    assert outcome(celery.chord([add.s(1, 2), add.s(3, 4)], add.s(), app=shop.app).delay()) == 10
    stuck = celery.chord([charge.s("stuck", gate="never"), add.s(1)], add.s(), app=shop.app).delay()
    until(lambda: len(brakeline.list_jobs(pipeline="celery.chord_unlock")[0].receipts) > 3)
    with transaction() as tx:
        tx.execute(jobs.update().values(retrying_since=jobs.c.retrying_since - 8 * 86_400))
    assert outcome(stuck) == "MaxRetriesExceededError"


def test_a_protected_worker_sends_alerts_by_itself(open_shop):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        shop = open_shop(ledger="sqlite")
        shop.start_worker(alert_urls=f"json://127.0.0.1:{listener.getsockname()[1]}", alert_seconds=1)
        shop.send("charge", "noisy", then="raise")
        listener.settimeout(PATIENCE)
        with listener.accept()[0] as connection, connection.makefile("rb") as request:
            length = int(http.client.parse_headers(request.readline() and request)["content-length"])
            assert b"Job noisy failed" in request.read(length)


def test_a_countdown_or_a_run_that_outlasts_the_visibility_time_out_runs_once(open_shop):
    shop = open_shop(conf={"broker_transport_options": {"visibility_timeout": 1}})
    worker = shop.start_worker()
    long = shop.send("late", "long", gate="go")
    waiting = [
        shop.send("charge", key, app=app, options={"countdown": 3})
        for key, app in [("ours", shop.app), ("theirs", shop.producer(None))]
    ]
    until(lambda: all(job(each.id)._row.broker_queue is None for each in waiting) and runs("long"))
    with shop.app.connection_for_write() as connection:  # as any worker does every so often
        until(
            lambda: (
                connection.default_channel.qos.restore_visible(interval=1)
                or worker.logs().count("late[long] received") > 1
            )
        )
    assert [outcome(each) for each in waiting] == ["ours", "theirs"]
    let_go("go")
    assert [len(runs(key)) for key in (outcome(long), "ours", "theirs")] == [1, 1, 1]


def test_a_task_sent_while_the_broker_is_down_runs_later(open_shop, tmp_path):
    server = Redis(tmp_path)
    shop = open_shop(server)
    shop.site.adopt(server)
    shop.conf["result_backend"] = shop.conf["broker_url"]
    app = shop.producer({})
    server.teardown()
    with pytest.raises(OperationalError):
        shop.send("charge", "plain", app=shop.producer(None), options={"ignore_result": True})
    result = shop.send("charge", "patient", app=app)
    server.start().ready()
    shop.start_worker()
    assert (outcome(result), runs("patient")) == ("patient", ["run"])


def test_in_a_ledger_outage_producers_publish_and_workers_wait_outside_the_time_limit(open_shop, caplog):
    shop = open_shop(everywhere=True)
    link = Link(shop.site, shop.site.settings["database_url"])
    shop.site.configure(database_url=link.url, database_timeout_seconds=1)
    worker = shop.start_worker()
    before = shop.send("charge", "before", gate="go")
    until(lambda: runs("before"))
    link.cut()
    during = shop.send("quick", "during")
    let_go("go")
    assert (outcome(before), "without storing them" in caplog.text) == ("before", True)
    worker.wait_for_log("the dispatcher is held up")
    time.sleep(2.5)  # past its time limit
    assert runs("during") == []
    link.mend()
    assert [outcome(during), story("during"), story("before")] == [
        "during",
        ["succeeded", "ok"],
        ["succeeded", "ok"],
    ]


def test_what_was_purged_stays_removed_and_hand_back_strands_nothing(open_shop):
    shop = open_shop(everywhere=True)
    shop.send("charge", "first")
    assert shop.app.control.purge() == 1
    shop.send("charge", "second")
    assert "Purged 1 message" in shop.celery("purge", "--force").stdout
    assert [story(key)[0] for key in ("first", "second")] == ["requested"] * 2
    worker = shop.start_worker()
    brakeline.pause("charge")
    held = [shop.send("charge", "held"), shop.send("late", "parked", options={"countdown": 3})]
    until(lambda: all(job(each.id)._row.broker_queue is None for each in held))
    assert worker.stop() == 0
    assert operations.status()["workers"] == []
    assert shop.site.cli("hand-back", "-A", "tests.protect.shop", env=shop.env(None)).stdout.endswith(": 2\n")
    shop.start_worker(protect=None)
    assert ([outcome(each) for each in held], runs("first"), runs("second")) == (["held", "parked"], [], [])
