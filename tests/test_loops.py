"""Watches the loops of docs/loops.md stop, where no test of their own part does."""

import fcntl
import os
import signal
import subprocess
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import psutil
import pytest
import sqlalchemy as sa

import brakeline
from brakeline import beat_schedule
from brakeline.api import jobs as api_jobs
from brakeline.cli import supervisor
from brakeline.core.states import Outcome
from brakeline.core.verdicts import Failed, Finished
from brakeline.errors import LedgerUnavailable
from brakeline.ledger import alerts, queries, ticks, worker_registry
from brakeline.ledger.database import reading, transaction
from brakeline.ledger.settling import settle
from brakeline.ledger.tables import jobs
from brakeline.maintenance import scheduler
from brakeline.pipeline.repos.api import add_repo
from brakeline.pipeline.repos.git.command import GitFailed
from brakeline.pipeline.repos.mirrors import mirror
from brakeline.pipeline.review.github import polling
from brakeline.pipeline.review.github.jobs import start_poll
from brakeline.pipeline.scan import limits, nightly, syntax
from brakeline.pipeline.scan.languages import BY_NAME
from brakeline.tasks import outage_retry
from tests.ledger.steps import claim, submit
from tests.pipeline.review.driving import register
from tests.pipeline.review.github_stand_in import GitHub
from tests.support.waiting import PATIENCE

REFUSED = Failed(Outcome.REFUSED, "no access")


@pytest.fixture
def next_night(ledger, monkeypatch):
    """Moves on a day, runs the nightly round, and returns its jobs by repository."""
    days = iter(range(99))

    def one_round():
        with transaction() as tx:
            tx.execute(sa.update(jobs).values(created_at=jobs.c.created_at - beat_schedule.DAY))
        today = datetime.now(UTC) + timedelta(next(days))
        monkeypatch.setattr(nightly, "datetime", SimpleNamespace(now=lambda _zone: today))
        return {brakeline.get(job_id).payload["repos"][0]: job_id for job_id in nightly.start_due_scans()}

    return one_round


def test_repositories_that_always_fail_keep_no_other_from_its_night(ledger, next_night, git_repos):
    ledger.configure(scan_nightly_max=1)
    url, turns = git_repos("repo", {"a.py": "1\n"}).url, []
    for name in "abc":
        add_repo(name, url, frequency="daily")
    for _ in range(5):
        [(name, job_id)] = next_night().items()
        settle(claim(job_id), REFUSED)
        turns.append(name)
    assert turns == list("abcab")


def test_scans_that_nobody_runs_do_not_pile_up_night_after_night(next_night, git_repos):
    add_repo("shop", git_repos("repo", {"a.py": "1\n"}).url, frequency="daily")
    brakeline.pause("scan")
    first = next_night()
    assert (next_night(), next_night()) == ({}, {})
    brakeline.get(first["shop"]).cancel()
    assert list(next_night()) == ["shop"]


@pytest.fixture
def github(site, tmp_path):
    with GitHub(tmp_path) as server:
        site.configure(**server.settings())
        yield server


def test_polls_that_fail_in_a_row_raise_one_alert(github):
    register(github, {})

    def alerts_after(verdict):
        start_poll()
        [live] = brakeline.list_jobs(pipeline="review.poll", status="queued")
        settle(claim(live.id), verdict)
        with reading() as tx:
            return len(alerts.unsent(tx, 0, 99))

    verdicts = [REFUSED, REFUSED, REFUSED, Finished("{}", None), REFUSED]
    assert list(map(alerts_after, verdicts)) == [1, 1, 1, 1, 2]


def test_the_poll_works_through_a_backlog_a_few_at_a_time_and_then_starts_nothing(github, monkeypatch):
    monkeypatch.setattr(polling, "_STARTED_AT_ONCE", 2)
    slug = register(github, {})
    for number in range(3):
        github.open(slug, {"a.py": f"{number}\n"})
    assert [len(polling.catch_up(slug)) for _ in range(3)] == [2, 1, 0]


def test_a_round_that_fails_is_tried_three_times_and_then_once_a_tick_until_one_succeeds(site, monkeypatch):
    [entry] = [each for each in beat_schedule.entries() if each.name == "forget_dead_workers"]
    with monkeypatch.context() as patch:
        patch.setattr(worker_registry, "forget_dead", lambda: 1 / 0)
        for again in ([entry.name], [entry.name], [], []):
            with pytest.raises(scheduler.RoundFailed, match="ZeroDivisionError"):
                scheduler.tick(entry, "w")
            assert ticks.to_try_again("another") == again
    assert [scheduler.tick(entry, "w") == "ok" for _ in range(3)] == [True, False, False]


@pytest.fixture
def outage(site):
    """A ledger that cannot be opened. Each call is a real try, and is counted."""
    (site.home / "ledger.db").mkdir(parents=True)

    def ask():
        ask.tries += 1
        assert ask.tries < 1000, "it is still trying"
        return queries.has_ended("x")

    ask.tries = 0
    return ask


def test_a_worker_stops_waiting_for_a_ledger_that_stays_away(site, outage, monkeypatch):
    site.configure(lease_seconds=1)
    monkeypatch.setattr(outage_retry, "LEASES", 1)
    with pytest.raises(LedgerUnavailable):
        outage_retry.retry_in_outage(outage)
    assert outage.tries > 1


def test_a_caller_stops_waiting_for_a_ledger_that_stays_away(outage, monkeypatch):
    monkeypatch.setattr(api_jobs, "_OUTAGE_SECONDS", 1)
    with pytest.raises(LedgerUnavailable):
        api_jobs.poll(outage, lambda: None, PATIENCE, "x")
    assert outage.tries > 1


def test_a_wait_for_a_job_that_nobody_serves_ends_at_its_timeout(site):
    submit("x")
    with pytest.raises(TimeoutError):
        brakeline.get("x").wait(0.1)
    assert brakeline.get("x").status == "queued"


def test_the_wait_for_a_mirror_that_another_process_holds_ends(site, git_repos):
    url = git_repos("repo", {"a.py": "1\n"}).url
    with mirror(url, None).folder.with_suffix(".lock").open() as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        with pytest.raises(GitFailed, match="has held a mirror"):
            mirror(url, None, timeout=0.1)


FROZEN = """
import os, signal
from brakeline.tasks import temporary_worker

temporary_worker._STOP_SECONDS = 0.2
worker = temporary_worker.TemporaryWorker()
worker.start()
print(worker._pid)
os.kill(worker._pid, signal.SIGSTOP)
os.waitpid(worker._pid, os.WUNTRACED)
worker.stop()
"""


def test_a_temporary_worker_that_ignores_its_stop_is_killed(site, python):
    assert not psutil.pid_exists(int(site.call([python, "-c", FROZEN]).stdout))


DYING = """
import os, signal
import brakeline

dying = brakeline.Pipeline("dying", backoff=0)
dying.phase(name="kill_its_worker")(lambda ctx, data: os.kill(os.getppid(), signal.SIGKILL))
brakeline.run(dying)
"""


def test_a_temporary_worker_that_dies_is_not_replaced(site, python):
    assert "the temporary worker stopped" in site.call([python, "-c", DYING], code=1).stderr
    assert len(brakeline.list_jobs(pipeline="dying")[0].receipts) == 1


def test_a_temporary_worker_leaves_no_temporary_folder(site, python, tmp_path_factory):
    temporary = tmp_path_factory.mktemp("temporary")
    script = "import brakeline; print(brakeline.run('three', {}).status)"
    done = site.call(
        [python, "-c", script], env={"TMPDIR": str(temporary)}, imports="tests.support.pipelines"
    )
    assert (done.stdout, list(temporary.iterdir())) == ("succeeded\n", [])


def test_the_mcp_servers_attendant_leaves_with_the_server(site, python):
    submit("x")  # of a pipeline that nobody has, so it would wait for ever
    site.call([python, "-m", "brakeline.mcp_server.temporary_workers", "x", os.getppid()])
    assert brakeline.get("x").status == "queued"


def test_up_kills_a_part_that_will_not_stop(site, python, monkeypatch):
    site.configure(shutdown_seconds=1)
    monkeypatch.setattr(supervisor, "_STOP_MARGIN", -0.9)
    deaf = "import signal, time; signal.signal(15, signal.SIG_IGN); print(flush=True); time.sleep(60)"
    with subprocess.Popen([python, "-c", deaf], stdout=subprocess.PIPE) as part:
        part.stdout.readline()
        supervisor._stop([part], [])
    assert part.returncode == -signal.SIGKILL


def test_a_parse_that_runs_out_of_time_is_given_up(monkeypatch):
    monkeypatch.setattr(limits, "PARSE_SECONDS", 0)
    with pytest.raises(syntax.Unreadable, match="not parsed within"):
        syntax.flatten(b"x = (1,\n" * 100_000, BY_NAME["python"])
