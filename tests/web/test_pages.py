"""What the pages say and what their forms do, on both ledgers. No worker runs, so nothing moves by itself."""

import html
import re
import time

import pytest
import sqlalchemy as sa

import brakeline
from brakeline.api import operations, stats
from brakeline.core import verdicts
from brakeline.ledger import worker_registry
from brakeline.ledger.database import transaction
from brakeline.ledger.tables import jobs, receipts
from brakeline.pipeline.verify.ledger.strikes import Board
from brakeline.web.pages import slow_counts
from tests.ledger import steps
from tests.pipeline.verify import checks
from tests.support.waiting import until
from tests.web.serving import HTML, buttons, failed, fanned_out, run_once, serving, succeeded


@pytest.fixture(scope="module")
def web(any_module_site):
    with serving(any_module_site, api_rate=10_000, sweep_cooldown_seconds=0) as client:
        client.headers.update(HTML)
        client.follow_redirects = True
        yield client


def text(answer):
    assert answer.is_success, answer.text
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", answer.text)).split())


def form(web, path, action):
    """The hidden fields of the first form on that page that posts to `action`."""
    found = re.search(rf'<form[^>]*method="post" action="{action}".*?</form>', web.get(path).text, re.DOTALL)
    return {
        name: html.unescape(value)
        for name, value in re.findall(r'"hidden" name="(\w+)" value="(.*?)"', found[0])
    }


def listed(web, **wanted):
    return re.findall(r'<tr data-key="(.*?)"', web.get("/jobs", params=wanted).text)


def age(job_id, seconds, *columns):
    with transaction() as tx:
        earlier = {name: jobs.c[name] - seconds for name in columns}
        tx.execute(sa.update(jobs).where(jobs.c.id == job_id).values(earlier))


def test_a_retry_sent_twice_spends_one_attempt_even_if_the_job_has_failed_again(web):
    job = failed("twice")
    retry = form(web, "/jobs/twice", "/jobs") | {"action": "retry"}
    assert "does not retry by itself" in text(web.get("/jobs/twice"))
    assert "Retried twice" in text(web.post("/jobs", data=retry))
    run_once(job.id)
    assert "has changed since it was shown, and is failed on attempt 2" in text(web.post("/jobs", data=retry))
    assert (job.refresh().status, job.attempt) == ("failed", 2)


def test_a_rerun_sent_twice_makes_one_job_and_the_failure_is_marked(web):
    job = failed("again", pipeline="again")
    rerun = form(web, "/jobs/again", "/jobs") | {"action": "rerun"}
    web.post("/jobs", data=rerun)
    (new,) = job.reruns
    assert f"has been rerun as {new.id}" in text(web.post("/jobs", data=rerun))
    row = web.get("/jobs?pipeline=again&status=failed")
    assert f"Rerun as {new.id}" in text(row)
    assert buttons(row.text.partition("<tbody>")[2]) == []
    assert "retry" not in buttons(web.get("/jobs/again").text)
    web.post("/jobs", data=form(web, "/jobs/again", "/jobs") | {"action": "rerun"})
    assert len(job.refresh().reruns) == 2


def test_scan_now_sent_twice_starts_one_scan(web, git_repos):
    brakeline.add_repo("once", str(git_repos("once", {"a.py": "1\n"}).path))
    for scans in (1, 2):
        sent = form(web, "/repos/once", "/repos/scan") | {"repo": "once"}
        assert web.post("/repos/scan", data=sent).url == web.post("/repos/scan", data=sent).url
        assert len(brakeline.list_jobs(pipeline="scan")) == scans


@pytest.mark.parametrize("partial", [False, True])
def test_a_cancel_says_what_else_will_end(web, partial):
    parent = f"family-{partial}"
    children = fanned_out(parent, 4, partial)
    assert f"also cancels 4 unfinished under {parent}" in web.get(f"/jobs/{parent}").text
    assert (f"fails {parent}, and ends all 4" in web.get(f"/jobs/{children[0]}").text) is not partial
    assert "Cancelled 2 of 2" in text(web.post("/jobs", data={"action": "cancel", "job": children[:2]}))
    assert brakeline.get(parent).status == ("waiting" if partial else "failed")


def test_a_parent_whose_child_is_at_the_breaker_leads_with_the_rerun_that_works(web):
    (child,) = fanned_out("spent", 1)
    with transaction() as tx:
        tx.execute(sa.update(jobs).where(jobs.c.id == child).values(attempt=5))
    run_once(child)
    assert buttons(web.get("/jobs/spent").text) == ["rerun_from_failed", "rerun"]
    assert "Rerun its unfinished children" in text(web.get(f"/jobs/{child}"))


def test_a_job_says_what_holds_it(web):
    (child,) = fanned_out("held", 1, pipeline="holder")
    worker_registry.set_paused(steps.POLICY, True)
    assert f"of which {child} waits for a resume" in text(web.get("/jobs/held"))
    operations.resume("p")
    steps.submit("orphan")
    steps.claim("orphan")
    assert "It is running" in text(web.get("/jobs/orphan"))
    age("orphan", 120, "lease_until")
    assert "its own is silent" in text(web.get("/jobs/orphan"))
    assert "worker lost" in text(web.get("/jobs?status=running"))


def test_a_search_leads_with_the_job_that_it_names_under_any_id(web):
    for number in (1, *range(100, 160)):
        steps.submit(f"order-{number}")
    for spelling in ("order-1", "order-1-retry2", "order-1-retry1:first:0a1b2c"):
        assert listed(web, search=spelling)[0] == "order-1"
    assert "61 jobs" in text(web.get("/jobs?search=order-1"))
    assert listed(web, search="-retry1") == listed(web, search="order-1", status="failed") == []
    steps.submit("order-1590")
    first = web.get("/api/jobs?search=order-159&limit=1").json()
    second = web.get(f"/api/jobs?search=order-159&limit=1&cursor={first['next_cursor']}").json()
    assert [page["jobs"][0]["id"] for page in (first, second)] == ["order-159", "order-1590"]
    assert second["next_cursor"] is None


def test_a_pipeline_lists_its_jobs_that_are_children(web):
    assert set(fanned_out("lister", 2, pipeline="other")) <= set(listed(web, pipeline="p"))


def test_the_overviews_count_of_failures_is_that_of_the_list_it_links_to(web):
    worker_registry.record_pipelines([steps.replace(steps.POLICY, pipeline="hushed", alert=False)])
    for number in range(8):
        failed(f"counted-{number}")
    failed("hushed", pipeline="hushed")
    age("counted-0", 4 * 86_400, "ended_at")
    brakeline.get("counted-1").rerun().cancel()
    link, count = re.search(r'<a href="([^"]*)">(\d+) failed in', web.get("/").text).groups()
    assert f"Open failures {count} jobs" in text(web.get(html.unescape(link)))
    assert f"Open failures {int(count) + 2} jobs" in text(web.get("/failures"))


def test_the_timeline_has_waits_and_children_between_the_runs(web):
    def pass_time(seconds):
        age("story", seconds, "created_at", "turn")
        with transaction() as tx:
            earlier = {name: receipts.c[name] - seconds for name in ("started_at", "finished_at")}
            tx.execute(sa.update(receipts).where(receipts.c.job_id == "story").values(earlier))

    steps.submit("story")
    pass_time(600)
    run_once("story")
    pass_time(300)
    run_once("story", verdicts.FannedOut(steps.POLICY, [verdicts.Child("{}")] * 2, None, False))
    story = "in the queue 10 min Attempt 1 .*before its retry 5 min Attempt 2 .*children 2 2 queued"
    assert re.search(story, text(web.get("/jobs/story")))


def test_a_pipelines_charts_show_its_own_endings_waits_and_run_times(web):
    for number in range(4):
        job = (succeeded if number else failed)(f"chart-{number}", pipeline="a/task")
        age(job.id, 600 * number + 10, "created_at", "turn")
        with transaction() as tx:
            took = sa.update(receipts).where(receipts.c.job_id == job.id)
            tx.execute(took.values(finished_at=receipts.c.started_at + number))
    periods = stats.history("a/task", 2, 3600)
    assert sorted(each // 600 for period in periods for each in period.waits) == [0, 1, 2, 3]
    assert sorted(round(each) for period in periods for each in period.runs) == [0, 1, 2, 3]
    for last in ("hour", "day", "week"):
        page = text(web.get(f"/pipelines/a%2Ftask?last={last}"))
        assert all(each in page for each in ("3 succeeded 1 failed 0 cancelled", "30 min p95", "3.0 s p95"))
    assert 'href="/pipelines/a%2Ftask"' in web.get("/pipelines?search=TASK").text
    assert {web.get(f"/pipelines/{name}").status_code for name in ("nothing", "%00")} == {404}


def test_an_item_is_released_only_as_it_was_shown_and_can_move_to_its_branchs_head(web, git_repos):
    board, page, repo = Board(cooldown=0), "/board/item?key=fix", git_repos("items", {"a.py": "1\n"})
    brakeline.add_repo("items", str(repo.path))
    brakeline.mark_done("fix", "items")
    checks.strike_out(board, "fix")
    release = form(web, page, "/board/release")
    assert "Released fix" in text(web.post("/board/release", data=release))
    assert "was not released" in text(web.post("/board/release", data=release))
    running = checks.start(board)["fix"]
    assert "was not released" in text(web.post("/board/release", data=release | {"series": 2}))
    checks.end(running, "error")
    checks.strike_out(board, "fix", ["error"] * 2)
    newer = form(web, page, "/board/done")
    assert "the commit that it has" in text(web.post("/board/done", data=newer))
    repo.commit({"a.py": "2\n"})
    web.post("/board/done", data=newer)
    assert brakeline.get_item("fix").commit == repo.git("rev-parse", "HEAD")

    operations.pause("verify")
    checks.start(board)
    assert "cannot start its check: it is paused" in text(web.get(page))
    operations.resume("verify")
    assert "no live worker serves" in text(web.get("/board"))
    assert "paused" not in text(web.get("/board"))
    checks.done(board, "later", repo="items")
    while started := checks.start(board):
        for job_id in started.values():
            checks.end(job_id, "ok")
    for search, keys in (("", ["later", "fix"]), ("FI", ["fix"])):
        found = web.get("/board", params={"show": "verified", "search": search}).text
        assert re.findall(r'<tr data-key="(.*?)"', found) == keys
    brakeline.remove_repo("items")
    assert "/repos/items" not in web.get(page).text


def test_a_slow_count_is_shown_with_its_age_until_it_has_been_made_again():
    made = []

    def count():
        time.sleep(0 if made else slow_counts.QUICK_SECONDS + 0.01)
        made.append(1)
        return len(made)

    assert slow_counts.read(count) == (1, None)
    value, counted_at = slow_counts.read(count)
    assert (value, counted_at is not None) == (1, True)
    until(lambda: slow_counts.read(count)[1] is None, "a quick count to be made for each page")
