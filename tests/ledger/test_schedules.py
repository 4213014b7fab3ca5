"""A schedule's slots, one round at a time."""

import itertools
from datetime import UTC, datetime

import pytest

import brakeline
from brakeline import submission
from brakeline.api import schedules as api
from brakeline.core import registry
from brakeline.ledger import schedules, tables, worker_registry
from brakeline.ledger.database import transaction
from brakeline.maintenance import alerter
from brakeline.maintenance.schedules import one_round

HOUR = 3600


@pytest.fixture
def report(monkeypatch):
    monkeypatch.setattr(registry, "_defined", dict(registry._defined))
    pipeline = brakeline.Pipeline("report")
    pipeline.phase(name="write")(lambda ctx, data: None)
    return pipeline


def serve(pipeline, **options):
    pipeline.schedule(**{"every": HOUR} | options)
    worker_registry.record_pipelines([submission.policy_of(pipeline.name)])
    schedules.announce([pipeline])
    versions = {pipeline.name: schedules.version_of(pipeline)}
    worker_registry.heartbeat(
        worker_registry.Worker("w", "w", "m", False, 1, {}, [], schedules=versions), 600
    )
    one_round()


def fall_behind(hours):
    with transaction() as tx:
        tx.execute(tables.schedules.update().values(next_at=tables.schedules.c.next_at - hours * HOUR))


def history():
    one_round()
    return [(each["outcome"], each["count"]) for each in reversed(brakeline.list_schedules()[0]["history"])]


@pytest.mark.parametrize(
    ("start", "slots"),
    [
        ("2026-03-28T12:00", ["03-29 01:00", "03-30 00:30"]),
        ("2026-10-24T12:00", ["10-25 00:30", "10-26 01:30"]),
        ("2026-10-25T01:10", ["10-26 01:30", "10-27 01:30"]),
    ],
)
def test_half_past_two_comes_once_on_both_nights_that_the_clock_changes(report, start, slots):
    report.schedule("30 2 * * *", tz="Europe/Berlin")
    schedule, moment = report.schedules["report"], datetime.fromisoformat(f"{start}Z").timestamp()
    found = list(itertools.islice(schedule.after(moment), 2))
    assert [f"{datetime.fromtimestamp(each, UTC):%m-%d %H:%M}" for each in found] == slots
    assert (next(schedule.after(found[0])), schedule.between(*found)) == (found[1], found)


@pytest.mark.parametrize(
    "given",
    [
        *({"cron": each} for each in ("61 * * * *", "0 0 30 2 *", "@daily", "* * * * * *", 5)),
        *({"cron": "0 2 * * *", "tz": each} for each in ("Mars/Olympus", "Europe", "", "../x")),
        *({"every": each} for each in (0, 0.5, "30", None)),
        {"cron": "0 2 * * *", "every": 5},
        {"every": 5, "payload": {1}},
    ],
)
def test_a_bad_schedule_is_refused_where_it_is_written(report, given):
    with pytest.raises(brakeline.InvalidInput):
        report.schedule(**given)
    assert report.schedules == {}


def test_the_last_slots_are_caught_up_on_one_at_a_time_and_the_rest_are_recorded(ledger, report):
    serve(report, catch_up=2)
    fall_behind(5)
    assert history() == history() == [("missed", 3), ("started", 1)]
    brakeline.list_jobs()[0].cancel()
    assert history()[2:] == [("started", 1)]
    second, first = brakeline.list_jobs()
    assert (second.scheduled_for - first.scheduled_for).total_seconds() == HOUR
    for _ in range(2):
        fall_behind(1)
        assert history()[-1][0] == "skipped"
    assert history()[3:] == [("skipped", 2)]
    with pytest.raises(brakeline.InvalidInput, match="no overlap"):
        api.run("report")


def test_run_now_sent_twice_from_a_page_submits_one_job(ledger, report):
    serve(report, overlap=True)
    seen = str(api.list_schedules()[0]["last_job"])
    job = api.run("report", seen)
    with pytest.raises(brakeline.InvalidInput, match=f"has submitted {job.id} since"):
        api.run("report", seen)


def test_with_overlap_they_all_start(ledger, report):
    serve(report, catch_up=3, overlap=True)
    fall_behind(3)
    assert (history(), len(brakeline.list_jobs())) == ([("started", 1)] * 3, 3)


def test_a_pause_is_neither_overdue_nor_caught_up_on(ledger, report):
    serve(report)
    api.pause("report")
    fall_behind(5)
    assert (history(), alerter._conditions()) == ([], [])
    worker_registry.retire("w")
    fall_behind(31 * 24)
    assert brakeline.list_schedules()[0]["paused"]
    api.resume("report")
    assert history() == []


def test_with_no_worker_it_waits_and_raises_an_alert(ledger, report):
    serve(report)
    worker_registry.retire("w")
    fall_behind(2)
    assert (history(), [each.title for each in alerter._conditions()]) == (
        [],
        ["The schedule report is overdue"],
    )
    fall_behind(31 * 24)
    assert brakeline.list_schedules() == []
