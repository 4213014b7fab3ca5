"""The worker loses its broker or its ledger at an awkward moment, or the broker refuses a write."""

import signal
import time

import celery
import pytest
from kombu.exceptions import OperationalError
from redis import Redis as Client

from brakeline.api import operations
from brakeline.ledger import outbox
from tests.protect.checks import job, outcome, story
from tests.support.link import Link
from tests.support.pipelines import let_go, runs
from tests.support.servers import Redis
from tests.support.waiting import until

SHORT_VISIBILITY = {"broker_transport_options": {"visibility_timeout": 1}}


@pytest.fixture
def with_own_broker(open_shop, tmp_path):
    def opened(**conf):
        server = Redis(tmp_path)
        shop = open_shop(server, conf=conf)
        shop.site.adopt(server)
        return shop, server, Client(port=server.port)

    return opened


def disconnect(client, worker):
    before = worker.logs().count("Connected to redis")
    client.client_kill_filter(_type="normal", skipme=True)
    client.client_kill_filter(_type="pubsub")
    until(lambda: worker.logs().count("Connected to redis") > before)


def redeliver(shop):
    with shop.app.connection_for_write() as connection:
        connection.default_channel.qos.restore_visible(interval=1)


def delivered_twice(shop, worker, key):
    until(lambda: redeliver(shop) or worker.logs().count(f"[{key}] received") > 1)
    until(lambda: not any(shop.app.control.inspect().reserved().values()))


@pytest.mark.xfail(
    celery.VERSION < (5, 7),
    raises=AssertionError,
    strict=True,
    reason="the pool forgets a task that its process then runs",
)
def test_a_task_that_the_pool_drops_unstarted_runs_once(with_own_broker):
    shop, _, client = with_own_broker(**SHORT_VISIBILITY)
    worker = shop.start_worker("--concurrency=1")
    shop.send("charge", "long", gate="go")
    until(lambda: runs("long"))
    disconnect(client, worker)  # Celery now takes its pool for empty
    result = shop.send("charge", "next")
    until(lambda: "[next] received" in worker.logs())
    time.sleep(0.5)
    disconnect(client, worker)
    until(lambda: redeliver(shop) or worker.logs().count("[next] received") > 1)
    let_go("go")
    assert (outcome(result), story("next")[0], len(runs("next"))) == ("next", "succeeded", 1)
    assert (story("long"), job("next").attempt) == (["succeeded", "ok"], 1)


def test_a_greenlet_that_celery_cancels_is_no_success(with_own_broker):
    shop, _, client = with_own_broker(worker_cancel_long_running_tasks_on_connection_loss=True)
    worker = shop.start_worker("--pool=gevent")
    result = shop.send("late", "green", gate="go")
    until(lambda: runs("green"))
    disconnect(client, worker)
    let_go("go")
    assert (story("green"), outcome(result)) == (["succeeded", "crashed", "ok"], "green")


def test_a_run_that_was_delivered_twice_can_still_be_requeued_or_revoked(open_shop):
    shop = open_shop(conf=SHORT_VISIBILITY)
    worker = shop.start_worker()
    shy = shop.send("late", "shy", gate="go", then="requeue")
    delivered_twice(shop, worker, "shy")
    let_go("go")
    assert (outcome(shy), len(runs("shy"))) == ("shy", 5)
    stuck = shop.send("late", "stuck", gate="never")
    delivered_twice(shop, worker, "stuck")
    stuck.revoke(terminate=True, signal=signal.SIGKILL.name)
    assert job("stuck").wait(20).status == "cancelled"


def test_a_success_that_the_ledger_missed_is_not_repeated(open_shop):
    shop = open_shop()
    link = Link(shop.site, shop.site.settings["database_url"])
    shop.site.configure(database_url=link.url, database_timeout_seconds=1)
    worker = shop.start_worker()
    result = shop.send("late", "pay", gate="go")
    until(lambda: runs("pay"))
    link.cut()
    worker.wait_for_log("is held up")
    let_go("go")
    assert outcome(result) == "pay"
    worker.stop()
    assert "1 run(s) will show as crashed" in worker.logs()
    link.mend()
    shop.start_worker()
    assert (story("pay")[:2], len(runs("pay"))) == (["succeeded", "crashed"], 1)


def test_countdowns_outlast_a_broker_that_is_full(with_own_broker):
    shop, _, client = with_own_broker()
    worker = shop.start_worker()
    results = [shop.send("charge", f"later{n}", options={"countdown": 3}) for n in range(3)]
    until(lambda: worker.logs().count("received") or not client.hlen("unacked") + client.llen(shop.queue))
    client.config_set("maxmemory", 1)
    worker.wait_for_log("maxmemory")
    client.config_set("maxmemory", 0)
    assert [(outcome(each), len(runs(each.id))) for each in results] == [(each.id, 1) for each in results]


def test_a_task_waits_for_a_worker_on_its_queue_or_for_a_broker_that_its_workers_have_lost(with_own_broker):
    shop, server, _ = with_own_broker(task_publish_retry=False)
    shop.start_worker("--pool=solo")
    shop.send("charge", "astray", options={"queue": "unread"})
    assert "reads its queue" in job("astray").waiting_for
    server.teardown()
    until(lambda: operations.status()["broker_up"] is False)
    result = shop.send("charge", "kept")
    assert job("kept").waiting_for == "the broker, which is unreachable"
    assert len(operations.status()["unhealthy_workers"]) == 1
    server.start().ready()
    until(lambda: operations.status()["broker_up"] is None)
    assert outcome(result) == "kept"


def test_with_no_protected_worker_a_producer_sends_all_that_it_kept(with_own_broker, monkeypatch):
    monkeypatch.setattr(outbox, "BATCH", 2)
    shop, server, client = with_own_broker(task_publish_retry=False)
    server.teardown()
    for countdown in (None, None, None, None, 3600):
        shop.app.tasks["add"].apply_async([1], countdown=countdown)
    server.start().ready()
    shop.app.tasks["add"].delay(1)
    assert client.llen(shop.queue) == 6


def test_kept_tasks_do_not_make_each_send_wait_for_a_ledger_that_is_down(with_own_broker, caplog):
    shop, server, client = with_own_broker(task_publish_retry=False)
    link = Link(shop.site, shop.site.settings["database_url"])
    shop.site.configure(database_url=link.url, database_timeout_seconds=1)
    server.teardown()
    shop.app.tasks["add"].delay(1)
    server.start().ready()
    link.cut()
    for _ in range(3):
        shop.app.tasks["add"].delay(1)
    assert (client.llen(shop.queue), "still wait in the ledger" in caplog.text) == (3, False)


def test_an_error_that_the_caller_is_handling_says_nothing_of_the_broker(with_own_broker):
    shop, server, _ = with_own_broker(task_publish_retry=False)
    broker = shop.producer({}, broker_transport_options={"socket_timeout": 0.3})
    broker.tasks["add"].delay(1)
    server.kill("SIGSTOP")
    try:
        raise ConnectionRefusedError(111, "the bank")
    except OSError:
        with pytest.raises(OperationalError):
            shop.send("charge", "doubtful", app=broker)
    finally:
        server.kill("SIGCONT")
    assert story("doubtful")[0] == "unconfirmed"
