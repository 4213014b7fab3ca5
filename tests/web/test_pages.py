"""What the pages say and what their forms do, on both ledgers. No worker runs, so nothing moves by itself."""

import html
import re
import time

import pytest
import sqlalchemy as sa

import brakeline
from brakeline.api import operations, stats
from brakeline.core import verdicts
from brakeline.core.limits import Limits, Rate
from brakeline.ledger import worker_registry
from brakeline.ledger.database import NOW, transaction
from brakeline.ledger.tables import jobs, outages, receipts
from brakeline.pipeline.verify import tables as verify_tables
from brakeline.pipeline.verify.board_text import headline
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


def test_a_cancel_outlasts_a_phase_but_not_a_fan_out_or_a_revival(web):
    def cancel_form(job_id):
        return form(web, f"/jobs/{job_id}", "/jobs") | {"action": "cancel"}

    steps.submit("grown")
    stale = cancel_form("grown")
    run_once("grown", verdicts.FannedOut(steps.POLICY, [verdicts.Child("{}")] * 2, None, False))
    assert "has fanned out since it was shown" in text(web.post("/jobs", data=stale))
    child = brakeline.get("grown").children[0]
    sent = cancel_form(child.id)
    run_once(child.id, verdicts.Finished("1", "second"))
    assert f"Cancelled {child.id}" in text(web.post("/jobs", data=sent))
    parent = brakeline.get("grown").retry()
    assert "was cancelled and retried" in text(web.post("/jobs", data=sent))
    assert parent.refresh().status == "waiting"
    assert "Cancelled grown" in text(web.post("/jobs", data=cancel_form("grown")))


def test_a_selections_rerun_leaves_children_to_their_parent(web):
    children = fanned_out("whole", 2)
    run_once(children[0])
    answer = web.post("/jobs", data={"action": "rerun", "job": [*children, "whole"]})
    assert "Reran 1 of 3 jobs" in text(answer)
    assert [len(brakeline.get(each).reruns) for each in (*children, "whole")] == [0, 0, 1]


def test_a_groups_cancel_ends_the_jobs_that_it_counted(web):
    failed("lot-ended", pipeline="lot")
    for name in ("lot-early", "lot-late"):
        steps.submit(name, pipeline="lot")
    run_once("lot-early")
    assert "Close 1 failure, and cancel 1 job still retrying" in web.get("/failures?pipeline=lot").text
    sent = form(web, "/failures?pipeline=lot", "/failures") | {"action": "cancel"}
    until(lambda: stats.ledger_time() > float(sent["before"]))
    run_once("lot-late")
    assert "Cancelled 2 of 2" in text(web.post("/failures", data=sent))
    assert [brakeline.get(name).status for name in ("lot-early", "lot-late")] == ["cancelled", "queued"]


def test_two_overlapping_retries_of_a_group_spend_one_attempt(web):
    _, second = (failed(name, pipeline="pair") for name in ("pair-a", "pair-b"))
    sent = form(web, "/failures?pipeline=pair", "/failures") | {"action": "retry"}

    def the_other_request(_progress):
        if second.refresh().attempt == 1:
            web.post("/failures", data=sent)
            run_once(second.id)

    done = brakeline.act_on_jobs("retry", group=sent["group"], on_progress=the_other_request)
    assert (done.done, done.refused, second.refresh().attempt) == (1, 1, 2)


def test_undos_are_announced_and_leave_a_parent_only_a_rerun(web):
    (child,) = fanned_out("undone", 1)
    run_once(child, verdicts.Finished("1", "second", undo="first "))
    for job_id in ("undone", child):
        assert "Finished phases will be undone." in web.get(f"/jobs/{job_id}").text
    run_once(child)
    assert buttons(web.get("/jobs/undone").text) == ["rerun"]


def test_a_second_signal_with_other_data_is_not_reported_as_sent(web):
    steps.submit("asking")
    run_once("asking", verdicts.Deferred(999, 10, "an approval", "approve"))
    sent = form(web, "/jobs/asking", "/signals")
    answers = [text(web.post("/signals", data=sent | {"data": data})) for data in ("true", "true", "1")]
    assert ["Sent the signal" in each for each in answers] == [True, True, False]
    assert "keeps its data: true" in answers[2]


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


def test_a_served_job_waits_for_a_slot_only_if_nothing_else_holds_it(web):
    def second_waits_for(name, **bounds):
        worker_registry.record_pipelines(
            [steps.replace(steps.POLICY, pipeline=name, limits=Limits(**bounds))]
        )
        for number in (1, 2):
            steps.submit(f"{name}-{number}", pipeline=name)
        steps.claim(f"{name}-1", **bounds)
        return brakeline.get(f"{name}-2").waiting_for

    serves = {name: ["first"] for name in ("free", "free.undo", "limited", "rated")}
    worker_registry.heartbeat(worker_registry.Worker("idle", "idle", "m", False, 2, serves, []), 600)
    assert second_waits_for("free") == "a free slot"
    steps.submit("later", pipeline="free")
    assert run_once("later", verdicts.Deferred(900, 10, "no file yet")).waiting_for.endswith("(no file yet)")
    assert "limit of 1 running" in second_waits_for("limited", limit=1)
    assert "its pipeline's rate" in second_waits_for("rated", rate=Rate(1, 3600))
    run_once("free-2", verdicts.Finished("1", "second", undo="first "))
    steps.claim("free-2")
    (undo,) = brakeline.get("free-2").cancel().undos
    assert ("cancelled runs of free-2 to stop" in undo.waiting_for, steps.claim(undo.id)) == (True, None)
    steps.submit("free-3", pipeline="free")
    returning = {"state": "lifted", "since": NOW, "probed_at": NOW, "started": 10**6, "failed": "[]"}
    chosen = {"pipeline": "free", "phase": "first", "probe_every": 30, "give_up_after": 999, "alert": False}
    with transaction() as tx:
        tx.execute(sa.insert(outages).values(returning | chosen))
    assert "lets the backlog return gradually" in brakeline.get("free-3").waiting_for
    worker_registry.retire("idle")


def test_a_planned_retry_counts_as_retrying(web):
    for name in ("planned", "fresh"):
        steps.submit(name, pipeline="shop.hook")
    run_once("planned", verdicts.Retried(steps.Outcome.ERROR, "hook down", None, 5, delay=900))
    assert listed(web, pipeline="shop.hook", retrying=1) == ["planned"]
    assert stats.census().retrying["shop.hook"] == 1


def test_the_failures_are_filtered_by_a_part_of_a_name(web):
    failed("billed", pipeline="Billing.send")
    assert "Open failures 1 job " in text(web.get("/failures?pipeline=billing"))
    assert "No open failures match" in text(web.get("/failures?pipeline=nothing"))


def test_a_partitions_holder_is_first_due_when_its_delay_ends(web):
    steps.submit("delayed", {"partition": "tenant"}, pipeline="delayed")
    age("delayed", 630, "created_at")
    steps.claim("delayed", partition_limit=1)
    assert "until its start was due 10 min" in text(web.get("/jobs/delayed"))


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
    old = brakeline.mark_done("fix", "items").commit
    checks.strike_out(board, "fix")
    release = form(web, page, "/board/release")
    assert "Released fix" in text(web.post("/board/release", data=release))
    assert "was not released" in text(web.post("/board/release", data=release))
    running = checks.start(board)["fix"]
    assert "was not released" in text(web.post("/board/release", data=release | {"seen": "2.0"}))
    checks.end(running, "error")
    checks.strike_out(board, "fix", ["error"] * 2)
    assert "was not released" in text(web.post("/board/release", data=release | {"seen": "2.1"}))
    newer = form(web, page, "/board/done")
    assert "Name the branch" in text(web.post("/board/done", data=newer))
    newer["ref"] = repo.git("rev-parse", "--abbrev-ref", "HEAD")
    assert "the commit that it has" in text(web.post("/board/done", data=newer))
    repo.commit({"a.py": "2\n"})
    web.post("/board/done", data=newer)
    assert brakeline.get_item("fix").commit == repo.git("rev-parse", "HEAD")

    operations.pause("verify")
    checks.start(board)
    why = web.get("/api/items/fix").json()["why"]
    assert all("cannot start its check: it is paused" in each for each in (why, text(web.get(page))))
    assert why in headline(brakeline.get_item("fix"))
    unverified = newer | {"seen": web.get("/api/items/fix").json()["seen"], "ref": old}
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
    assert "was not moved. Its check passed" in text(web.post("/board/done", data=unverified))
    brakeline.remove_repo("items")
    assert "/repos/items" not in web.get(page).text
    with transaction() as tx:
        tx.execute(sa.delete(verify_tables.checks))
    assert "Its checks were pruned" in text(web.get(page))


def test_an_items_page_says_that_it_shows_only_its_last_checks(web):
    board = Board(cooldown=0)
    checks.done(board, "long")
    checks.strike_out(board, "long", ["cancelled"] * 31)
    assert "the last 30 of 31" in text(web.get("/board/item?key=long"))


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
