"""From a delivery to a posted review: an App, a worker, and git over HTTP."""

import json
import re

import psutil
import pytest
import sqlalchemy as sa

import brakeline
from brakeline.ledger.database import reading
from brakeline.ledger.tables import alerts
from brakeline.pipeline.review.github.polling import catch_up
from brakeline.pipeline.review.github.posting import _TRIALS
from tests.pipeline.review.driving import RUFF, deliver, finished, jobs_of, reasons, register
from tests.pipeline.review.github_stand_in import BOT, PERSON, TOKEN, refusal
from tests.pipeline.review.model_stand_in import claim, error, findings
from tests.pipeline.scan.samples import FETCH, TOTALS
from tests.support.stand_in import Answer
from tests.support.waiting import until

LABELS = '[review]\nlabels = {clean = "looks/fine", findings = "needs work"}\n'
BUGS = {"a.txt": "BUG one\nfine\nBUG two\nBUG three\n"}


@pytest.fixture(scope="module", autouse=True)
def worker(module_site, module_github, module_model):
    module_site.configure(**module_github.settings(app=True), **module_model.settings)
    return module_site.start_worker()


@pytest.fixture
def opened(github, model):
    def open_(files, config="", **options):
        return github.open(register(github, {"brakeline.toml": config, "base.py": TOTALS}), files, **options)

    return open_


def review(pull, action="opened"):
    return finished(deliver(pull.event(action)))


def inline(posted):
    return [(comment["path"], comment["line"]) for comment in posted["comments"]]


def conclusions(pull):
    return [run.get("conclusion") for run in pull.check_runs]


def test_three_sources_make_one_review_pinned_to_the_head(opened):
    pull = opened(
        {"é b.py": f"import os\n{TOTALS}BUG = '@octocat'\n"},
        LABELS + RUFF.replace("select F", "select F401"),
        fork=True,
    )
    job = review(pull)
    [posted] = pull.reviews
    assert (posted["commit_id"], posted["state"], posted["user"]) == (pull.head, "COMMENTED", BOT)
    assert inline(posted) == [("é b.py", 1), ("é b.py", 11), ("é b.py", 2)]
    assert "3 findings: read 11 changed lines in 1 file." in posted["body"]
    assert not re.search(r"@\w", json.dumps([posted, pull.check_runs], ensure_ascii=False))
    assert (conclusions(pull), pull.labels, pull.reactions) == (["neutral"], {"needs work"}, [])
    assert job.result["posted"] == {"url": posted["html_url"], "skipped": None}
    assert not any(each.results for each in [job, *job.children])


def test_a_push_repeats_no_comment_and_the_decorations_follow_the_head(opened):
    pull = opened({"a.txt": "fine\n"}, LABELS + 'fail_on = "high"\n')
    theirs = [{"id": -number, "content": "+1", "user": {"login": f"fan{number}"}} for number in range(1, 4)]
    pull.reactions += theirs
    review(pull)
    assert "No findings: read 1 changed line in 1 file." in pull.reviews[0]["body"]
    assert (pull.reactions[-1]["user"], pull.labels) == (BOT, {"looks/fine"})
    review(pull.push({"a.txt": "BUG one\n"}), "synchronize")
    assert (pull.reactions, pull.labels) == (theirs, {"needs work"})
    pull.reviews[:0] = [{"state": "COMMENTED", "body": None, "user": None}] * 3
    job = review(pull.push({"a.txt": "BUG new\n\nBUG one\n"}), "synchronize")
    assert [inline(each) for each in pull.reviews[3:]] == [[], [("a.txt", 1)], [("a.txt", 1)]]
    assert [(each["line"], each["reason"]) for each in job.result["dropped"]] == [(3, "already posted")]
    assert conclusions(pull) == ["success", "failure", "failure"]


def summaries(pull):
    return [each["body"] for each in pull.reviews if "## Brakeline review" in (each["body"] or "")]


def test_the_one_summary_follows_the_head_and_a_renamed_file_repeats_no_comment(opened, github):
    pull = opened({"a.txt": "BUG one\nBUG two\n"})
    pull.refused_lines = {("a.txt", 2), ("b.txt", 2)}
    review(pull)
    job = review(pull.push({"a.txt": None, "b.txt": "BUG one\nBUG two\n"}), "synchronize")
    [only] = pull.reviews
    assert job.result["posted"]["url"] == only["html_url"]
    assert all(part in only["body"] for part in (pull.head[:7], "- `b.txt:1`", "### `b.txt:2`"))

    github.override("PUT ", Answer(502))
    job = review(pull.push({"c.txt": "BUG one\n"}), "synchronize")
    assert (job.attempt, [inline(each) for each in pull.reviews]) == (2, [[("a.txt", 1)], [("c.txt", 1)]])
    [summary] = summaries(pull)
    assert "3 findings" in summary and "In comments: 2" in summary

    review(pull.push({"b.txt": "fine\n", "c.txt": None}), "synchronize")
    [summary] = summaries(pull)
    assert (len(pull.reviews), "No findings" in summary, "b.txt" in summary) == (2, True, False)


def test_a_copy_among_tests_is_in_the_summary_and_not_on_its_line(opened):
    pull = opened({"tests/a.py": FETCH, "tests/b.py": FETCH})
    review(pull)
    [posted] = pull.reviews
    assert inline(posted) == []
    assert "1 finding (1 in tests)" in posted["body"] and "### `tests/b.py:1`" in posted["body"]


def test_a_login_that_may_not_post_still_gets_its_report(opened, github, module_site):
    pull = opened(BUGS | {"test_a.py": FETCH, "test_b.py": FETCH})
    github.override("POST .*/reviews", *[refusal(403, "Resource not accessible by integration")] * 2)
    options = ("--post", "--fail-on", "high", "--tests", "count")
    printed = module_site.cli("review", "--pr", pull.url, *options, code=1).stdout
    assert "test_b.py:1: medium" in printed and "Not posted: GitHub answered POST" in printed
    job = review(pull.push({"b.txt": "fine\n"}), "synchronize")
    assert (len(job.result["findings"]), job.result["posted"]["url"]) == (4, None)
    with reading() as tx:
        raised = tx.execute(sa.select(alerts.c.title).where(alerts.c.subject == pull.slug)).scalars().all()
    assert raised == [f"The review of {pull.slug}#{pull.number} was not posted"]


def test_a_rerun_posts_nothing_and_somebody_elses_mark_counts_for_nothing(opened):
    pull = opened(BUGS, "[review]\nmax_comments = 1\n")
    again = finished(review(pull).rerun().id)
    assert (len(pull.reviews), again.result["posted"]["url"]) == (1, None)
    pull.reviews[0]["user"] = PERSON
    finished(again.rerun().id)
    assert [inline(each) for each in pull.reviews] == [[("a.txt", 1)]] * 2


def test_a_review_from_before_the_summary_mark_becomes_the_summary(opened):
    pull = opened(BUGS)
    pull.refused_lines = {("a.txt", 3)}
    job = review(pull)
    [posted] = pull.reviews
    ids = ",".join(each["id"] for each in job.result["findings"])
    posted["body"] = re.sub(r"findings=.*\s*<!-- brakeline summary.*", f"findings={ids} -->", posted["body"])
    finished(job.rerun().id)
    [only] = pull.reviews
    assert "<!-- brakeline summary" in only["body"]
    assert re.findall("### `(.*)`", only["body"]) == ["a.txt:3"]
    assert only["body"].partition("-->")[0].count(",") == 1


def test_a_partial_review_gets_no_thumbs_up(opened, model):
    model.answers = dict.fromkeys(model.answers, lambda _: error(404, "no such model"))
    pull = opened({"a.py": "x = 1\n"}, LABELS)
    review(pull)
    assert "Partial review" in pull.reviews[0]["body"]
    assert (conclusions(pull), pull.labels, pull.reactions) == (["neutral"], set(), [])


def test_a_refused_comment_and_one_outside_the_diff_go_in_the_summary(opened, model):
    pull = opened(BUGS | {"base.py": ""})
    claims = [claim(f"BUG {name}", "a.txt", title=name) for name in ("one", "two", "three")]
    model.answers["first"] = lambda _: findings(*claims, claim("return ranked", "base.py", title="Emptied"))
    pull.refused_lines = {("a.txt", 3)}
    review(pull)
    [posted] = pull.reviews
    assert inline(posted) == [("a.txt", 1), ("a.txt", 4)]
    assert re.findall("### `(.*)`", posted["body"]) == ["a.txt:3", "base.py:1"]


def test_when_every_comment_is_refused_the_trials_end_and_the_body_fits(opened, github, model):
    files = {f"{name}.txt": "".join(f"BUG {n}\n" for n in range(12)) + "filler\n" * 1200 for name in "abcd"}
    pull = opened(files, "[review]\nmax_comments = 200\n")
    pull.refused_lines = pull.commentable(pull.head)
    model.answers["first"] = lambda _: findings(*(claim(f"BUG {n}", body="界" * 1400) for n in range(12)))
    assert len(review(pull).result["findings"]) == 48
    [posted] = pull.reviews
    assert posted["comments"] == [] and re.search(r"and \d+ more", posted["body"])
    assert len(github.seen("POST .*/reviews")) == _TRIALS + 2


def test_a_superseded_review_asks_and_posts_nothing_more(opened, model):
    pull, hold = opened(BUGS, "[review]\nsecond_pass = true\n"), model.hold("POST")
    old = deliver(pull.event("opened"))
    hold.wait()
    new = deliver(pull.push({"a.txt": "fine\n"}).event("synchronize"))
    hold.release()
    assert (finished(old).reason, finished(new).status) == ("superseded", "succeeded")
    assert [each["commit_id"] for each in pull.reviews] == [pull.head]
    assert (len(model.requests), conclusions(pull)) == (2, ["cancelled", "success"])


def test_a_review_stopped_at_the_last_moment_posts_nothing(opened, github):
    pull = opened(BUGS, LABELS)
    hold = github.hold(f"GET .*/pulls/{pull.number}$", after=True, skip=1)
    job = deliver(pull.event("opened"))
    hold.wait()
    brakeline.github_webhook(*pull.change(state="closed").event("closed"))
    hold.release()
    assert finished(job).status == "cancelled"
    assert (pull.reviews, pull.labels, conclusions(pull)) == ([], set(), ["cancelled"])


def test_a_review_that_finds_a_newer_head_hands_over_to_it(opened, model):
    pull, hold = opened(BUGS), model.hold("POST")
    old = deliver(pull.event("opened"))
    hold.wait()
    pull.push({"a.txt": "BUG later\n"})
    hold.release()
    assert finished(old).reason == "superseded"
    finished(jobs_of(pull)[-1].id)
    assert [each["commit_id"] for each in pull.reviews] == [pull.head]


def test_a_failed_review_closes_its_check_run_and_only_a_person_starts_another(opened, github, model):
    pull = opened(BUGS)
    github.override("POST .*/reviews", *[Answer(502)] * 5)
    job = review(pull)
    assert (job.reason, job.attempt, conclusions(pull)) == ("retries_exhausted", 5, ["failure"])
    assert (catch_up(pull.slug), len(model.requests)) == ([], 1)
    for login in ("reader", "stranger"):
        assert "no write access" in finished(deliver(pull.comment("@brakeline", {"login": login}))).result
    finished(deliver(pull.comment("@brakeline again, please")))
    assert [finished(each.id).status for each in jobs_of(pull)] == ["failed", "succeeded"]
    assert len(pull.reviews) == 1


def test_a_rerun_from_the_failed_phase_keeps_the_diff_and_pays_nothing(opened, github, model):
    pull = opened(BUGS)
    github.override("POST .*/reviews", refusal(400, "Bad Request"))
    again = finished(review(pull).rerun(from_failed=True).id)
    assert (len(pull.reviews), len(model.requests), conclusions(pull)) == (1, 1, ["failure", "neutral"])
    assert "+BUG one" in brakeline.review_diff(again.id)


def test_a_rate_limit_costs_no_attempt_and_a_missing_permission_no_review(opened, github):
    pull = opened(BUGS)
    github.override("POST .*/reviews", refusal(403, "secondary rate limit", retry_after=3000))
    github.override("POST .*/check-runs", *[refusal(403, "Resource not accessible by integration")] * 2)
    job = review(pull)
    assert [receipt.outcome for receipt in job.receipts] == ["ok", "ok", "deferred", "ok"]
    assert (job.attempt, len(pull.reviews), pull.check_runs) == (1, 1, [])


def test_a_merge_becomes_a_sweep_item_only_where_the_repository_opts_in(opened):
    pulls = [opened(BUGS, config).merged() for config in ("[review]\nsweep_merged = true\n", "")]
    for pull in pulls:
        for _ in range(2):
            brakeline.github_webhook(*pull.event("closed"))
        [job] = jobs_of(pull, "review.merged")
        assert finished(job.id).status == "succeeded"
    [item] = brakeline.list_items()
    assert (item.key, item.commit) == (f"{pulls[0].slug[5:]}#{pulls[0].number}", pulls[0].merge)


def test_no_token_reaches_a_log_a_receipt_the_disk_or_a_command_line(opened, github, module_site, worker):
    pull, hold = opened(BUGS), github.hold("POST .*git-upload-pack")
    job = deliver(pull.event("opened"))
    hold.wait()
    commands = [each.cmdline() for each in psutil.Process(worker.pid).children(recursive=True)]
    hold.release()
    assert finished(job).status == "succeeded" and any("clone" in command for command in commands)
    written = b"".join(file.read_bytes() for file in module_site.folder.rglob("*") if file.is_file())
    secrets = [*github.tokens, *(each.headers["authorization"][7:] for each in github.seen("/app"))]
    assert not [secret for secret in secrets if secret.encode() in written or secret in str(commands)]


def test_beat_picks_up_a_pull_request_that_no_delivery_announced(site, github, model):
    site.configure(**github.settings(), **model.settings)
    brakeline.add_repo("gone", f"{github.url}/acme/gone.git")
    pull = github.open(register(github, {}), BUGS)
    site.start_worker()
    site.start("beat", github_poll_seconds=1)
    until(lambda: pull.reviews, "the review")
    assert (pull.reviews[0]["user"], pull.check_runs) == (PERSON, [])
    first = finished(brakeline.list_jobs(pipeline="review.poll")[-1].id)
    assert (list(first.result["errors"]), len(jobs_of(pull))) == (["acme/gone"], 1)


def test_the_command_reviews_any_pull_request_and_posts_only_if_asked(site, github, model):
    site.configure(**github.settings(), **model.settings)
    pull = github.open(github.create({}), BUGS | {"logo.png": b"\0"})
    pull.repo.commit({"brakeline.toml": "[review]\nmax_comments = 2\n"})
    report = site.json("review", "--pr", pull.url, "--format=json")
    assert (len(report["findings"]), reasons(report["not_reviewed"])) == (2, {"logo.png": "binary"})
    assert github.seen("(POST|PATCH|DELETE) /api") == []
    printed = site.cli("review", "--pr", pull.url, "--post")
    assert f"Posted: {pull.reviews[0]['html_url']}" in printed.stdout
    assert TOKEN not in printed.stdout + printed.stderr
