"""The dashboard in headless Chromium, with a real worker behind it."""

import re

import pytest
from playwright.sync_api import expect

import brakeline
from brakeline.ledger.alerts import job_page
from brakeline.pipeline.repos.api import update_repo
from brakeline.pipeline.verify.ledger.strikes import item_page
from tests.pipeline.review.driving import branch, reviewed
from tests.pipeline.scan.samples import FETCH, TOTALS
from tests.support.stand_in import Answer, StandIn
from tests.support.waiting import PATIENCE, until
from tests.web.browser import fits_a_phone, logged_in, press, status_is
from tests.web.serving import FAILING, IMPORTS, TOKEN, failed, serving

SECTIONS = ["/", "/jobs", "/pipelines", "/board", "/repos"]
MARKUP = "\"'><img src=x onerror=alert(1)>{{7*7}}"


@pytest.fixture(scope="module")
def page(module_site):
    module_site.configure(imports=IMPORTS, sweep_cooldown_seconds=0, api_token=TOKEN)
    with serving(module_site) as server, logged_in(str(server.base_url)) as page:
        module_site.start_worker()
        yield page


def test_each_empty_page_says_what_to_do(page):
    expect(page.locator("main")).to_contain_text("No jobs yet")
    fits_a_phone(page, SECTIONS)
    expect(page.locator("main")).to_contain_text("brakeline repo add")
    page.goto("/")
    expect(page.locator(".needs")).to_contain_text("Nothing needs a person")
    assert page.get_by_role("link", name="Flower").get_attribute("href") == "http://127.0.0.1:5555"


def test_a_failure_appears_live_says_why_and_is_retried(page):
    page.goto("/")
    job = brakeline.submit("three", {"fail": "raise", "until": 4}, job_id="inv-7")
    expect(page.locator(".needs")).to_contain_text("ValueError: no such month")
    expect(page.locator("a.tile", has_text="failed")).to_contain_text("1")
    expect(page.locator("tr", has_text="Retry cap")).to_contain_text("inv-7")
    expect(page.locator(".legend")).to_contain_text("1 failed")
    page.locator(".needs").get_by_role("link", name="inv-7").click()
    expect(page.locator(".why")).to_have_text("The retry cap stopped it after 3 attempts.")
    expect(page.locator(".timeline h3")).to_have_text([re.compile(f"Attempt {n}") for n in (1, 2, 3)])
    for shown in ("about to fail", "Traceback", job.refresh().receipts[-1].worker):
        expect(page.locator("details[open]")).to_contain_text(shown)
    press(page, "Retry")
    status_is(page, "succeeded")
    expect(page.locator("[data-key=data]")).to_contain_text('"third"')
    assert job.refresh().attempt == 4


def test_a_running_job_shows_progress_and_its_log_and_is_cancelled(page):
    job = brakeline.submit("fan", {"to": "reporting", "children": [{}]})
    page.goto(job_page(job.id))
    page.get_by_role("link", name=f"{job.id}~1.0").click()
    expect(page.locator(".progress")).to_contain_text("3 of 10")
    expect(page.locator(".timeline")).to_contain_text("three of ten")
    page.get_by_role("link", name=job.id, exact=True).click()
    press(page.locator("main > .heading"), "Cancel")
    status_is(page, "cancelled")
    assert [child.status for child in job.refresh().children] == ["cancelled"]


def test_a_selection_holds_its_rows_and_a_pipeline_is_paused(page):
    page.goto("/jobs")
    with page.expect_navigation():
        page.get_by_label("Pipeline").select_option("patient")
    press(page, "Pause patient")
    first, second = (brakeline.submit("patient", {}) for _ in range(2))
    page.get_by_label(f"Select {first.id}").check()
    third = brakeline.submit("patient", {})
    expect(page.locator("#stale")).to_contain_text("holds still while jobs are selected")
    expect(page.locator("tbody tr")).to_have_count(2)
    page.get_by_label(f"Select {second.id}").check()
    press(page.locator("#selection"), "Cancel")
    assert page.questions[-1] == "Cancel 2 jobs?"
    expect(page.locator(".note")).to_have_text("Cancelled 2 of 2 jobs.")
    assert [job.refresh().status for job in (first, second, third)] == ["cancelled", "cancelled", "queued"]
    page.get_by_label("Select every job").check()
    press(page.locator("#selection"), "Rerun")
    assert page.questions[-1] == "Rerun 2 of 3 jobs? The rest do not allow it now."
    expect(page.locator(".note")).to_contain_text(f"Reran 2 of 3 jobs. Refused: {third.id} is still queued")
    press(page, "Resume patient")
    expect(page.locator("tbody .succeeded")).to_have_count(3)
    page.get_by_label("Select every job").check()
    press(page.locator("#selection"), "Rerun")
    assert page.questions[-1] == "Rerun 5 jobs? The work of 5 has succeeded or been rerun already."
    with page.expect_navigation():
        page.get_by_label("Status").select_option("waiting")
    page.go_back()
    expect(page.get_by_label("Status")).to_have_value("")


def test_an_item_that_was_given_up_shows_why_and_is_released(page, git_repos):
    brakeline.add_repo("failing", git_repos("failing", FAILING).url)
    brakeline.mark_done(MARKUP, "failing")
    until(lambda: brakeline.sweep().condition == "held")
    page.goto("/")
    expect(page.locator(".needs")).to_contain_text("after 3 strikes")
    page.locator(".needs").get_by_role("link", name=MARKUP).click()
    expect(page.locator("details[open]")).to_contain_text("two tests failed")
    log = page.locator("details[open] pre.log")
    assert "[31m" not in log.inner_text()
    assert log.evaluate(
        "log => log.scrollHeight > log.clientHeight && (log.scrollTop = 1e6, log.scrollTop < 1)"
    )
    fits_a_phone(page, [item_page(MARKUP), "/board"])
    row = page.locator("tbody tr")
    expect(row).to_contain_text("The sweep gave up after 3 strikes")
    expect(row.locator(".pips .on")).to_have_count(3)
    press(row, "Release")
    expect(row.locator(".pips .on")).to_have_count(0)
    assert brakeline.get_item(MARKUP).hold is None


def test_a_repository_shows_its_duplication_over_time_and_its_report(page, git_repos):
    repo = git_repos("shop", {"a.py": TOTALS, "b.py": FETCH})
    brakeline.add_repo("shop", str(repo.path))
    for copy in ("c.py", "d.py"):
        page.goto("/repos/shop")
        press(page, "Scan now")
        status_is(page, "succeeded")
        repo.commit({copy: TOTALS})
    fits_a_phone(page, ["/repos", "/repos/shop"])
    before, after = (float(each.get_attribute("cy")[:-1]) for each in page.locator(".trend circle").all())
    assert before == 100 > after
    page.get_by_role("link", name="Report").first.click()
    expect(page.locator("body")).to_contain_text("1 group of copies")
    expect(page.locator("header")).to_contain_text(re.compile(r"work tree at \w{8} .* UTC"))
    fits_a_phone(page, [page.url])
    page.locator("button.folder").click()
    page.get_by_label("Path or function").fill("c.py ")
    expect(page.locator("#shown")).to_have_text("1 of 1 shown")
    page.get_by_label("Kind").select_option("near")
    page.get_by_role("link", name="Back to the dashboard").click()
    status_is(page, "succeeded")
    page.go_back()
    expect(page.get_by_label("Folder")).to_have_value(".")
    expect(page.locator("#shown")).to_have_text("0 of 1 shown")


def test_a_repositorys_figure_and_trend_come_only_from_like_scans_of_that_repository(page, git_repos):
    name, repo = "r" * 75, git_repos("like", {"a.py": TOTALS, "b.py": FETCH})
    old = repo.git("rev-parse", "HEAD")
    repo.commit({"c.py": TOTALS})
    brakeline.add_repo(name, str(repo.path), groups=["g" * 75])

    def scan(*where, **options):
        return brakeline.submit("scan", {"repos": list(where), **options}).wait(PATIENCE)

    by_path, _, failure = scan(str(repo.path)), scan(name, ref=old), scan(name, ref="missing")
    page.goto("/repos")
    row = page.locator("tr", has_text=name)
    expect(row).to_contain_text(f"{by_path.result['summary']['percent']:.1f}%")
    assert row.get_by_role("link", name="A scan failed").get_attribute("href") == job_page(failure.id)
    expect(row.get_by_role("button")).to_be_in_viewport(ratio=1)
    expect(row).to_contain_text(f"A later scan found 0.0%: {old[:8]}, --ref {old}")
    another = git_repos("another", {"a.py": "1\n"})
    another.git("branch", "only-there")
    failure_by_path = scan(str(repo.path), ref="missing")
    unread = scan(name, str(another.path), ref="only-there")
    scan(name)
    page.goto(f"/repos/{name}")
    expect(page.locator("section", has_text="Failed scans").get_by_role("link")).to_have_text(
        [unread.id, failure_by_path.id, failure.id]
    )
    expect(page.locator(".trend circle")).to_have_count(2)
    update_repo(name, excludes=["b.py"])
    last = scan(name)
    page.reload()
    expect(page.locator(".trend circle")).to_have_count(1)
    expect(page.locator("h2", has_text="Duplication")).to_contain_text(f"100.0% of lines in {last.id}")
    expect(page.locator(".axis span").first).to_have_text("100%")
    nonce = page.locator("[name=once]").input_value()
    scan(name, min_tokens=30)
    expect(page.locator("main")).to_contain_text("--min-tokens 30")
    assert page.locator("[name=once]").input_value() == nonce
    brakeline.remove_repo(name)
    brakeline.add_repo(name, str(another.path))
    page.reload()
    expect(page.locator("main")).to_contain_text("It has no figures yet")
    expect(page.locator("main")).not_to_contain_text("Failed scans")


def test_a_finding_is_shown_at_its_line_and_once_marked_wrong_does_not_come_back(page, git_repos):
    repo = branch(git_repos("reviewed"), {"a.py": TOTALS}, {"<b>.py": f"x = 1  # {MARKUP}\n{TOTALS}"})
    brakeline.add_repo("reviewed", str(repo.path))
    job = reviewed(repo="reviewed", base="main")
    fits_a_phone(page, [f"{job_page(job.id)}/diff", job_page(job.id)])
    assert "+def totals" in page.request.get(f"/api/jobs/{job.id}/diff").text()
    assert page.request.get(f"/api/jobs/{job.id}/report?format=sarif").json()["version"] == "2.1.0"
    page.get_by_role("link", name="Diff and findings").click()
    expect(page.locator(".line:has(+ .finding)")).to_contain_text("def totals")
    expect(page.locator(".file")).to_contain_text(MARKUP)
    press(page, "Mark wrong")
    expect(page.locator(".finding .badge")).to_have_text("marked wrong")
    again = reviewed(repo="reviewed", base="main").result
    assert (again["findings"], again["dropped"][0]["reason"]) == ([], "marked wrong")
    page.goto("/repos")
    expect(page.locator("tr", has_text=job.id)).to_contain_text(re.compile("reviewed.*main.*1 finding", re.S))
    page.get_by_role("link", name="Findings marked wrong").click()
    expect(page.locator("tbody")).to_contain_text(again["dropped"][0]["id"])
    expect(page.locator("tbody")).to_contain_text(again["dropped"][0]["title"])
    press(page, "Restore")
    expect(page.locator("main")).to_contain_text("No finding is marked wrong")


def test_users_text_stays_text_and_every_id_has_a_working_link(page):
    for job_id in (MARKUP + "w" * 150, "..", "a/diff"):
        failed(job_id, error=f"{MARKUP} \x1b[31mred \u202e" + "w" * 300)
        page.goto("/jobs")
        page.get_by_label("Search by id").fill(f"{job_id}-retry1")
        press(page, "Search")
        page.get_by_role("link", name=job_id, exact=True).click()
        expect(page.locator("h1")).to_have_text(job_id)
        expect(page.locator(".verdict pre")).to_contain_text(f"{MARKUP} red \\u202e")
    for path in [*SECTIONS, job_page(MARKUP + "w" * 150)]:
        fits_a_phone(page, [path])
        assert page.locator("main img").count() == 0


def test_a_groups_dry_run_asks_nothing(page):
    job, asked = failed("rehearsed", pipeline="rehearsed"), len(page.questions)
    page.goto("/failures?pipeline=rehearsed")
    page.get_by_label("Dry run").check()
    press(page, "Retry")
    expect(page.locator(".note")).to_have_text("Would retry 1 of 1 jobs.")
    assert (page.questions[asked:], job.refresh().attempt) == ([], 1)


def test_a_form_on_another_site_cannot_use_the_login(page):
    job = failed("tempting")
    page.goto("/jobs")
    fields = f"<input name=job value={job.id}><button name=action value=retry>Go</button>"
    form = f'<form method=post action="{page.url}">{fields}</form>'
    with StandIn() as elsewhere, page.context.new_page() as visit:
        elsewhere.handle = lambda _request: Answer(200, form.encode(), {"Content-Type": "text/html"})
        visit.goto(elsewhere.url)
        press(visit, "Go")
        expect(visit.locator("main")).to_contain_text("another site")
    assert job.refresh().status == "failed"


def test_it_follows_the_readers_choice_of_light_or_dark(page):
    def brightness(scheme):
        page.emulate_media(color_scheme=scheme)
        style = page.evaluate(
            "['backgroundColor', 'color'].map(name => getComputedStyle(document.body)[name])"
        )
        return [int(re.search(r"\d+", colour)[0]) > 128 for colour in style]

    page.goto("/")
    assert (brightness("light"), brightness("dark")) == ([True, False], [False, True])
