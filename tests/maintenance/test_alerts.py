"""From a cause to a message, through Apprise to a real HTTP server."""

import logging

import pytest
import sqlalchemy as sa

import brakeline
from brakeline import beat_schedule
from brakeline.core.states import Reason, Status
from brakeline.errors import Refuse
from brakeline.ledger import alerts, commands, endings, rows, worker_registry
from brakeline.ledger.creation import NewJob, create_derived
from brakeline.ledger.database import reading, transaction
from brakeline.ledger.tables import alerts as table
from brakeline.maintenance import alert_delivery, alerter
from brakeline.pipeline.scan.tables import known_copies
from brakeline.pipeline.verify.ledger import items
from brakeline.pipeline.verify.ledger.strikes import Board
from brakeline.pipeline.verify.sweep import one_round as sweep_round
from brakeline.pipeline.verify.tables import sweeps
from tests.ledger import steps
from tests.pipeline.scan.samples import FETCH, TOTALS
from tests.pipeline.verify import checks
from tests.support.stand_in import Answer, StandIn
from tests.support.waiting import PATIENCE, until
from tests.web.serving import IMPORTS, failed, fanned_out, run_once

EXPIRED = endings.Ending(Status.FAILED, Reason.EXPIRED, "it expired")


class Inbox(StandIn):
    def handle(self, request):
        return Answer(500 if "broken" in request.path else 200)

    def address(self, path):
        return f"{self.url.replace('http', 'json')}/{path}"

    def titled(self, text):
        return [each.json for each in self.seen("POST /working") if text in each.json["title"]]


@pytest.fixture
def inbox():
    with Inbox() as server:
        yield server


@pytest.fixture
def configured(ledger, inbox):
    """No worker runs, so nothing is sent."""
    ledger.configure(
        alert_urls=inbox.address("working"), public_url="https://jobs.example.com/", sweep_cooldown_seconds=0
    )
    return ledger


def messages():
    """One round. Each message's title, and its body."""
    payloads = [brakeline.get(job_id).payload for job_id in alerter.one_round()]
    return {each["title"]: each["body"] for each in payloads}


def age(seconds):
    with transaction() as tx:
        tx.execute(
            sa.update(table).values({name: table.c[name] - seconds for name in ("raised_at", "posted_at")})
        )


def fail_many(names):
    with transaction() as tx:
        create_derived(tx, [NewJob(name, steps.POLICY, "{}") for name in names])
        for name in names:
            endings.end(tx, rows.lock(tx, name), EXPIRED)


def test_a_failed_top_level_job_is_told_once_with_its_id_cause_and_link(configured):
    failed("inv/7", error="no such month")
    failed("expected", alert=False)
    steps.submit("cancelled")
    commands.cancel("cancelled")
    run_once(fanned_out("parent", 2)[0])
    assert messages() == {
        "Job inv/7 failed: retries exhausted": "no such month\nhttps://jobs.example.com/jobs/inv%2F7",
        "Job parent failed: child failed": "child parent~1.0 failed: boom\nhttps://jobs.example.com/jobs/parent",
    }
    assert messages() == {}


def test_an_alert_commits_with_its_cause_or_not_at_all(configured):
    steps.submit("job")
    with pytest.raises(ZeroDivisionError), transaction() as tx:
        endings.stop(tx, rows.lock(tx, "job"), EXPIRED)
        assert alerts.latest(tx, alerts.Kind.FAILED).cause == "it expired"
        raise ZeroDivisionError
    with reading() as tx:
        assert alerts.latest(tx, alerts.Kind.FAILED) is None


def test_a_thousand_failures_make_one_digest_and_a_flood_one_a_window(configured):
    fail_many([f"job-{number}" for number in range(1000)])
    checks.done(Board(), "PR-7")
    checks.strike_out(Board(), "PR-7")
    sweep_round()
    ((title, body),) = messages().items()
    assert (title, body.splitlines()[0]) == (
        "Brakeline digest: 1,001 alerts",
        "failed jobs of the pipeline p: 1,000",
    )
    assert body.index("Gave up on item PR-7") < body.index("Job job-")
    assert len(body) < 2000
    for wave in range(3):
        fail_many([f"more-{wave}-{number}" for number in range(6)])
        assert messages() == {}
    age(alerter.WINDOW_ROUNDS * 15)
    assert list(messages()) == ["Brakeline digest: 18 alerts"]


def test_a_steady_trickle_is_bounded_too_and_old_news_is_not_sent(configured):
    failed("long-ago")
    age(alerts.NEWS_FOR)
    sent = [title for number in range(12) if failed(f"job-{number}") for title in messages()]
    assert [title.split()[1] for title in sent] == [*(f"job-{number}" for number in range(5)), "digest:"]


def test_a_give_up_is_told_once_and_neither_its_strikes_nor_another_board_are(configured):
    for board in (Board(), checks.new_board()):
        checks.done(board, "PR 7")
        checks.strike_out(board, "PR 7", hows=("error", "crashed", "refused"))
        for job in brakeline.list_jobs(pipeline="verify"):
            items.after_check(job.id)
    ((title, body),) = messages().items()
    assert title == "Gave up on item PR 7 after 3 strikes"
    assert ("it was crashed" in body, body.endswith("/board/item?key=PR%207")) == (True, True)


def test_an_unserved_queue_is_told_once_an_episode_and_only_if_it_lasts(configured):
    worker = worker_registry.Worker("w", "w", "here", False, 1, {"p": ["first"]}, [])
    steps.submit("waiting")
    for told in ([], ["Queue p is unserved"], ["Queue p is unserved"]):
        assert messages() == {}
        age(60 if told else 0)
        assert list(messages()) == told
        age(3600 if told else 0)
        assert messages() == {}  # nor is the alert's own queue news, though nobody serves it either
        worker_registry.heartbeat(worker, 600)
        assert messages() == {}
        worker_registry.retire("w")


@pytest.mark.filterwarnings("ignore:.imghdr. is deprecated")  # Apprise imports it
def test_each_destination_has_its_own_job_and_its_url_reaches_no_error(site, inbox, caplog):
    site.configure(
        alert_urls=f"{inbox.address('working?to=a,b')}, {inbox.address('broken/s3cr3t-t0ken')}\nnope://s3cr3t-t0ken"
    )
    failed("job")
    assert [brakeline.get(job_id).payload["destination"] for job_id in alerter.one_round()] == [1, 2, 3]
    alert_delivery.send(1, "hello", "@everyone <!channel> me@example.com")
    assert inbox.titled("hello")[0]["message"] == "@\u200beveryone <\u200b!channel> me@example.com"
    with caplog.at_level(logging.DEBUG):
        for number, error, cause in (
            (2, alert_delivery.NotDelivered, "500"),
            (3, Refuse, "not a URL"),
            (4, Refuse, "same list"),
        ):
            with pytest.raises(error, match=cause) as raised:
                alert_delivery.send(number, "title", "body")
            assert "s3cr3t" not in str(raised.value) + caplog.text


@pytest.mark.parametrize("any_site", ["cluster"], indirect=True)
def test_a_worker_alone_sends_alerts_notices_that_beat_is_down_and_gives_up_on_a_dead_destination(
    any_site, inbox
):
    urls = f"{inbox.address('working')} {inbox.address('broken')}"
    any_site.configure(imports=IMPORTS, alert_urls=urls, alert_seconds=1)
    sweep_round()
    with transaction() as tx:
        tx.execute(sa.update(sweeps).values(last_at=sweeps.c.last_at - 3600))
    worker = any_site.start_worker()
    brakeline.submit("once", {"fail": "raise"}, job_id="inv-7")
    assert "no such month" in until(lambda: inbox.titled("inv-7"))[0]["message"]
    age(60)
    until(lambda: inbox.titled("The sweep is overdue"))

    def all_ended():
        jobs = brakeline.list_jobs(pipeline="upkeep.alert")
        for job in jobs:
            commands.hurry(job.id)
        return all(job.ended_at for job in jobs) and jobs

    assert (
        sorted((job.status, job.attempt) for job in until(all_ended))
        == [("failed", 5)] * 2 + [("succeeded", 1)] * 2
    )
    assert alerter.one_round() == []
    assert (len(inbox.seen("working")), len(inbox.seen("broken"))) == (2, 10)
    assert "/broken" not in worker.logs()


def test_unless_configured_no_round_runs_and_no_ping_goes(site, inbox, caplog):
    assert "alerts" not in [entry.name for entry in beat_schedule.entries()]
    sweep_round()
    site.configure(deadman_url=f"{inbox.url}/ping/s3cr3t")
    sweep_round(checks.new_board())
    assert inbox.requests == []
    sweep_round()
    assert len(inbox.seen("GET /ping/s3cr3t")) == 1
    site.configure(deadman_url=f"{inbox.url}/broken/s3cr3t")
    assert sweep_round().condition == "idle"
    assert ("did not take its ping" in caplog.text, "s3cr3t" in caplog.text) == (True, False)


def test_only_new_high_impact_duplication_is_told(site, inbox, git_repo):
    site.configure(alert_impact=100)
    site.start_worker()
    site.configure(alert_urls=inbox.address("working"))  # for this process alone, whose jobs stay paused
    brakeline.pause("upkeep.alert")
    brakeline.add_repo("shop", str(git_repo.path))

    def scan(files):
        git_repo.commit(files)
        assert brakeline.submit("scan", {"repos": ["shop"]}).wait(PATIENCE).status == "succeeded"
        return messages()

    assert scan(dict.fromkeys(("a.py", "b.py", "c.py"), TOTALS) | {"f.py": FETCH}) == {}  # the baseline
    assert scan({"a.py": None, "moved.py": TOTALS, "g.py": FETCH}) == {}  # moved, and too small
    with transaction() as tx:  # as a version that read none of these files left it
        tx.execute(sa.update(known_copies).values(marks=[]))
    assert scan({"README": "upgraded"}) == {}
    ((title, body),) = scan({"h.py": FETCH, "b.py": TOTALS.replace("rate", "factor")}).items()
    assert (title, "f.py:1-" in body) == ("New duplication in shop: 1 high-impact group", True)
