"""Other pools, watching without enforcing, one task alone, and the commands that read an app."""

import sys

import celery
import pytest

import brakeline
from tests.protect.checks import job, outcome, story
from tests.support.pipelines import runs
from tests.support.waiting import PATIENCE, until


@pytest.mark.parametrize("pool", ["prefork", "threads", "gevent", "solo"])
def test_each_pool(open_shop, pool):
    shop = open_shop(everywhere=True)
    worker = shop.start_worker(f"--pool={pool}")
    many = [shop.send("charge", f"order{n}", sleep=0.05) for n in range(8)]
    assert [job(outcome(each)).wait(PATIENCE).receipts[0].log for each in many] == [
        f"WARNING shop: working on order{n}\n" for n in range(8)
    ]
    shop.send("charge", "loop", then="resend")
    assert (story("loop"), len(runs("loop"))) == (["retries_exhausted", *["error"] * 3], 3)
    assert [
        outcome(shop.send("flaky", "flaky", until=2)),
        outcome(shop.send("late", "shy", then="requeue")),
    ] == ["flaky", "shy"]
    assert [story("flaky"), story("shy")[0]] == [["succeeded", "error", "error", "ok"], "succeeded"]
    last = shop.send("charge", "last", sleep=1)
    until(lambda: runs("last"))
    assert (worker.stop(), outcome(last), story("last")) == (0, "last", ["succeeded", "ok"])


def test_without_enforce_it_records_and_warns_and_stops_nothing(open_shop):
    shop = open_shop(enforce=False)
    worker = shop.start_worker()
    brakeline.pause("poison")
    shop.send("charge", "loop", then="resend")
    shop.send("poison", "poison", then="die")
    until(lambda: len(runs("loop")) > 6 and len(runs("poison")) > 3)
    assert story("poison")[:4] == ["retries_exhausted", *["crashed"] * 3]
    worker.wait_for_log("with enforce=True, loop would end here")


def test_one_task_alone_mixes_with_a_base_of_its_own_and_eager_mode_touches_no_ledger(site):
    class Mine(celery.Task):
        greeting = "hello"

    class Both(brakeline.Task, Mine):
        pass

    def greet(self):
        return self.greeting

    with celery.Celery(broker="memory://", set_as_current=False) as app:
        chosen = app.task(greet, name="chosen", bind=True, base=Both, shared=False)
        other = app.task(greet, name="other", bind=True, shared=False)
        app.conf.task_always_eager = True
        assert (chosen.delay().get(), site.home.exists()) == ("hello", False)
        app.conf.task_always_eager = False
        sent = [chosen.delay().id, other.delay().id]
    assert [each.id for each in brakeline.list_jobs()] == sent[:1]


def test_a_worker_whose_ledger_has_no_tables_says_so_and_exits(open_shop, postgres):
    shop = open_shop()
    command = [
        sys.executable,
        "-m",
        "celery",
        "-A",
        "tests.protect.shop",
        "worker",
        "-c1",
        "--without-mingle",
    ]
    said = shop.site.call(command, env=shop.env(), database_url=postgres.new_url(), code=2).stderr
    assert "run `brakeline migrate`" in said


def test_doctor_says_what_each_task_risks(open_shop):
    shop = open_shop(ledger="sqlite", exclude=["left_out"])
    found = shop.site.json("doctor", "-A", "tests.protect.shop", "--json", env=shop.env())
    risks = {each["name"]: [finding["risk"] for finding in each["findings"]] for each in found["tasks"]}
    assert [risks[name] for name in ("quick", "flaky", "poison")] == [
        ["lost"],
        ["loop", "hang", "lost"],
        ["loop", "hang", "twice", "twice"],
    ]
    assert [each["name"] for each in found["tasks"] if not each["protected"]] == ["left_out"]
    assert "cannot load the Celery app 'nowhere'" in shop.site.cli("doctor", "-A", "nowhere", code=2).stderr
