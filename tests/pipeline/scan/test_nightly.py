import time

import pytest

import brakeline
from brakeline import beat_schedule
from brakeline.pipeline.repos.api import add_repo, list_repos
from brakeline.pipeline.repos.ledger import repositories
from brakeline.pipeline.scan.nightly import start_due_scans
from tests.pipeline.scan.samples import TOTALS
from tests.support.waiting import PATIENCE, until


@pytest.fixture
def register(git_repos):
    url = git_repos("repo", {"a.py": TOTALS, "b.py": TOTALS}).url

    def add(name, days_ago=None, location=url, frequency="daily", **fields):
        add_repo(name, location, frequency=frequency, **fields)
        if days_ago is not None:
            repositories.update(name, {"scanned_at": time.time() - days_ago * beat_schedule.DAY})

    add.url = url
    return add


def started():
    return [brakeline.get(job_id).payload["repos"][0] for job_id in start_due_scans()]


def test_what_is_due_follows_each_frequency(ledger, register):
    register("daily-due", 0.99)
    register("daily-fresh", 0.1)
    register("weekly-due", 6.99, frequency="weekly")
    register("weekly-fresh", 6, frequency="weekly")
    register("monthly-missed", 45, frequency="monthly")
    register("monthly-fresh", 29, frequency="monthly")
    register("on-demand", frequency="on-demand")
    register("disabled", enabled=False)
    assert started() == ["monthly-missed", "weekly-due", "daily-due"]


def test_priority_comes_first_then_the_longest_unscanned_up_to_the_cap(ledger, register):
    ledger.configure(scan_nightly_max=3)
    register("a-recent", 2)
    register("b-old", 9)
    register("c-never")
    register("d-urgent", 1, priority=5)
    assert started() == ["d-urgent", "c-never", "b-old"]


def test_a_second_round_on_one_day_starts_nothing_twice(ledger, register):
    register("shop")
    assert start_due_scans() == start_due_scans() == [job.id for job in brakeline.list_jobs()]


def test_a_tick_at_any_hour_catches_up_and_one_broken_repository_stays_due(site, register):
    register("shop", 3)
    register("gone", location=f"{register.url}-gone")
    site.start_worker()
    [entry] = [entry for entry in beat_schedule.entries() if entry.name == "nightly_scans"]
    site.start("beat")
    until(lambda: len(brakeline.list_jobs(pipeline="scan")) == 2, f"a round of {entry.name}")
    jobs = {job.payload["repos"][0]: job.wait(PATIENCE) for job in brakeline.list_jobs(pipeline="scan")}
    assert jobs["shop"].result["summary"]["groups"] == 1
    assert jobs["gone"].reason == "refused"
    assert [repo.name for repo in repositories.due(10)] == ["gone"]
    assert [repo.scanned_at is None for repo in list_repos()] == [True, False]
