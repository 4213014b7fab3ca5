"""Rates, partitions and the caller's transaction, for protected tasks."""

from itertools import pairwise

import psycopg

import brakeline
from brakeline import testing
from tests.protect.checks import job, outcome
from tests.support.pipelines import let_go, runs
from tests.support.waiting import PATIENCE, until


def receipts(results):
    assert [outcome(each) for each in results] == [each.id for each in results]
    return [receipt for each in results for receipt in job(each.id).wait(PATIENCE).receipts]


def test_a_rate_bounds_a_tasks_starts(served):
    starts = sorted(each.started_at for each in receipts([served.send("rated", f"r{n}") for n in range(7)]))
    assert (
        len(starts),
        min((b - a).total_seconds() for a, b in zip(starts, starts[3:], strict=False)) > 0.99,
    ) == (7, True)


def test_a_partition_runs_in_order_and_holds_no_other(served):
    held = [served.send("ordered", f"a{n}", gate="first") for n in range(6)]
    until(lambda: runs("a0"))
    served.app.send_task("ordered", ["b0"], task_id="b0")
    assert (job("b0").wait(PATIENCE).partition, runs("a1")) == ("b", [])
    let_go("first")
    assert all(a.finished_at <= b.started_at for a, b in pairwise(receipts(held)))


def test_the_worker_finds_the_partition_for_a_sender_that_is_not_protected(served):
    assert outcome(served.send("ordered", "c0", app=served.producer(None))) == "c0"
    assert job("c0").partition == "c"


def test_a_task_that_is_sent_in_a_transaction_runs_only_if_that_commits(served):
    with psycopg.connect(served.site.settings["database_url"]) as connection, brakeline.using(connection):
        served.send("charge", "rolled-back")
        connection.rollback()
        sent = [served.send("charge", "committed"), served.send("charge", "later", options={"countdown": 1})]
    assert (len(receipts(sent)), runs("rolled-back")) == (2, [])


def test_a_test_can_record_a_task_without_sending_it(served):
    with testing.submitted() as jobs:
        served.send("charge", "recorded")
    receipts([served.send("charge", "behind-it")])
    assert ([(each.pipeline, each.id) for each in jobs], runs("recorded")) == ([("charge", "recorded")], [])
