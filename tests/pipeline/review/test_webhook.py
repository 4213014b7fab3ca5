"""From deliveries to jobs, on both ledgers. No worker runs, so every job stays as the handler left it."""

import json
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlencode

import pytest
import sqlalchemy as sa

import brakeline
from brakeline import github_webhook
from brakeline.ledger.database import transaction
from brakeline.ledger.tables import jobs, receipts
from brakeline.pipeline.repos.api import update_repo
from brakeline.pipeline.review.github import jobs as github_jobs
from brakeline.pipeline.review.github.jobs import _watched
from brakeline.pipeline.review.github.polling import catch_up
from brakeline.pipeline.review.ledger import pulls, reviews
from tests.pipeline.review.driving import deliver, jobs_of, register
from tests.pipeline.review.github_stand_in import BOT, signed


@pytest.fixture
def pull(any_module_site, github):
    any_module_site.configure(**github.settings())
    return github.open(register(github, {}), {"a.py": "1\n"})


def states(pull):
    return [(job.status, job.reason) for job in jobs_of(pull)]


QUEUED, SUPERSEDED, CANCELLED = ("queued", None), ("cancelled", "superseded"), ("cancelled", "requested")


def test_only_a_delivery_signed_with_the_secret_is_accepted(pull, monkeypatch):
    headers, body = pull.event("opened")
    unsigned = {name: value for name, value in headers.items() if "Signature" not in name}
    for given in (
        unsigned,
        signed("pull_request", body, "other")[0],
        headers | {"X-Hub-Signature-256": "sha256=é"},
    ):
        assert github_webhook(given, body).status == 401
    assert github_webhook(headers, body + b" ").status == 401
    with monkeypatch.context() as patch:
        patch.setenv("BRAKELINE_GITHUB_WEBHOOK_SECRET", " ")
        assert github_webhook(*signed("pull_request", body, "")).status == 403
    assert states(pull) == []
    deliver(({name.lower(): value for name, value in headers.items()}, body))
    assert states(pull) == [QUEUED]


def test_a_signed_delivery_that_makes_no_sense_gets_a_400_with_the_cause(pull):
    event = json.loads(pull.event("opened")[1])
    event["pull_request"]["head"]["sha"] = "--upload-pack=x"
    for body, said in (
        (b"{", "JSON"),
        (b"\xff", "JSON"),
        (b"[]", "object"),
        (b"{}", "repository"),
        (event, "head.sha"),
    ):
        status, message = github_webhook(*signed("pull_request", body))
        assert (status, said in message) == (400, True)
    headers, body = pull.event("opened")
    assert github_webhook(headers | {"X-GitHub-Delivery": ""}, body).status == 400
    assert github_webhook(headers, b" " * (25 * 2**20 + 1)).status == 413


def test_what_asks_for_no_review_is_ignored(pull, github):
    stranger = github.open(github.create({}), {"a.py": "1\n"})
    on_an_issue = json.loads(pull.comment("@brakeline")[1]) | {"issue": {"number": 5}}
    quiet = [signed("ping", {"zen": "hi"}), pull.event("labeled"), stranger.event("opened")]
    quiet += [signed("issue_comment", on_an_issue), pull.comment("@brakeline", BOT)]
    quiet += map(
        pull.comment,
        ["@brakelines", "a@brakeline.example", "> @brakeline", "`@brakeline`", "```\n@brakeline"],
    )
    assert {github_webhook(*each).status for each in quiet} == {200}
    assert pull.slug in _watched()
    update_repo(pull.slug.partition("/")[2], reviews=False)
    assert github_webhook(*pull.event("opened")) == (
        200,
        "ignored: the repository's reviews are switched off",
    )
    assert pull.slug not in _watched()
    update_repo(pull.slug.partition("/")[2], enabled=False)
    assert github_webhook(*pull.event("opened")) == (200, "ignored: the repository is disabled")
    assert jobs_of(pull) + jobs_of(stranger) + jobs_of(pull, "review.lookup") == []


def test_the_same_delivery_or_the_same_head_gives_one_job_even_at_once(pull):
    opened, mention = pull.event("opened"), pull.comment("Please, @Brakeline.")
    form = signed("pull_request", urlencode({"payload": opened[1]}).encode())
    with ThreadPoolExecutor(8) as threads:
        sent = [opened, opened, form, pull.event("reopened"), pull.event("synchronize"), mention, mention]
        answers = list(threads.map(lambda each: github_webhook(*each), sent))
    assert sorted(answer.status for answer in answers) == [200] * 2 + [202] * 5
    assert (states(pull), len(jobs_of(pull, "review.lookup"))) == ([QUEUED], 1)


def test_a_delivery_and_its_job_are_stored_together_or_not_at_all(pull, monkeypatch):
    delivery = pull.event("opened")
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(pulls, "record_delivery", lambda *_: 1 / 0)
        github_webhook(*delivery)
    assert states(pull) == []
    deliver(delivery)


def test_a_newer_head_supersedes_and_a_late_delivery_does_not(pull):
    first, opened = pull.head, pull.event("opened")
    deliver(opened)
    late = pull.push({"a.py": "2\n"}).event("synchronize")
    deliver(pull.push({"a.py": "3\n"}).event("synchronize"))
    assert "newer state" in github_webhook(*late).message
    assert (states(pull), jobs_of(pull)[-1].payload["head"]) == ([SUPERSEDED, QUEUED], pull.head)
    deliver(pull.change(head=first).event("synchronize"))
    assert states(pull) == [SUPERSEDED, SUPERSEDED, QUEUED]


def test_two_heads_in_one_second_are_ordered_by_their_link_or_else_by_github(pull):
    first, second = pull.head, pull.updated
    late = pull.event("opened")
    deliver(pull.event("opened"))
    pull.push({"a.py": "2\n"}).updated = second
    deliver(pull.event("synchronize", before=first))
    assert deliver(late).startswith("review.lookup")
    assert states(pull) == [SUPERSEDED, QUEUED]


def test_drafts_wait_closing_cancels_and_reopening_starts_again(pull):
    assert "draft" in github_webhook(*pull.change(draft=True).event("opened")).message
    assert states(pull) == []
    late = pull.change(draft=False).event("ready_for_review")
    deliver(pull.event("ready_for_review"))
    github_webhook(*pull.change(state="closed").event("closed"))
    github_webhook(*late)
    assert states(pull) == [CANCELLED]
    deliver(pull.change(state="open").event("reopened"))
    assert states(pull) == [CANCELLED, QUEUED]


def test_the_poll_picks_up_missed_heads_and_closings_once(pull, github):
    others = [github.open(pull.slug, {"b.py": f"{n}\n"}, draft=n == 0) for n in range(3)]
    deliver(pull.event("opened"))
    assert len(catch_up(pull.slug)) == 2
    assert [states(each) for each in (pull, *others)] == [[QUEUED], [], [QUEUED], [QUEUED]]
    pull.push({"a.py": "2\n"})
    others[1].change(state="closed")
    assert (len(catch_up(pull.slug)), catch_up(pull.slug)) == (1, [])
    assert (states(pull), states(others[1])) == ([SUPERSEDED, QUEUED], [CANCELLED])


def test_the_poll_asks_only_once_after_a_pull_request_that_github_removed(pull, github):
    deliver(pull.event("opened"))
    del github.pulls[pull.slug, pull.number]
    assert catch_up(pull.slug) + catch_up(pull.slug) == []
    assert len(github.seen(f"pulls/{pull.number}$")) == 1


def test_a_head_is_not_picked_up_again_after_its_job_is_stopped_and_pruned(pull):
    job = brakeline.get(deliver(pull.event("opened"))).cancel()
    reviews.store(job.id, pull.head, b"diff")
    assert catch_up(pull.slug) == []
    with transaction() as tx:
        tx.execute(sa.delete(receipts).where(receipts.c.job_id == job.id))
        tx.execute(sa.delete(jobs).where(jobs.c.id == job.id))
    assert (reviews.head_of(job.id), catch_up(pull.slug)) == (None, [])
    assert "already has the job" in github_webhook(*pull.event("synchronize")).message


def test_a_round_starts_one_poll_at_a_time_and_none_unless_set_up(pull, monkeypatch):
    for name, value in (("GITHUB_POLL_SECONDS", "0"), ("GITHUB_TOKEN", "")):
        with monkeypatch.context() as patch:
            patch.setenv(f"BRAKELINE_{name}", value)
            github_jobs.start_poll()
    assert brakeline.list_jobs(pipeline="review.poll") == []
    github_jobs.start_poll()
    github_jobs.start_poll()
    assert len(brakeline.list_jobs(pipeline="review.poll")) == 1
