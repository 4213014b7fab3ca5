"""The HTTP API and the metrics, on both ledgers. No worker runs, so each job stays as a test leaves it."""

import re
import sys
import time
from pathlib import Path
from urllib.parse import quote

import pytest
import sqlalchemy as sa
import yaml
from prometheus_client.parser import text_string_to_metric_families

import brakeline
from brakeline import ledger
from brakeline.api import retention, stats
from brakeline.core import verdicts
from brakeline.core.policy import Policy
from brakeline.core.states import Outcome
from brakeline.ledger import worker_registry
from brakeline.ledger.database import transaction
from brakeline.ledger.tables import jobs
from brakeline.pipeline.scan.routes import RepoWithScans
from brakeline.pipeline.verify.ledger.strikes import Board
from brakeline.web import schemas
from tests.ledger import steps
from tests.pipeline.review.github_stand_in import SECRET, signed
from tests.pipeline.verify import checks
from tests.web.serving import HTML, IMPORTS, buttons, failed, fanned_out, run_once, serving, succeeded

RULES = Path(__file__).parents[2] / "deploy/prometheus-rules.yml"


@pytest.fixture(scope="module")
def api(any_module_site):
    any_module_site.configure(
        imports=IMPORTS, sweep_cooldown_seconds=0, api_rate=10_000, github_webhook_secret=SECRET
    )
    with serving(any_module_site) as client:
        yield client


def refusal(answer):
    return answer.status_code, answer.json()["detail"]


def ids(api, **wanted):
    return [job["id"] for job in api.get("/api/jobs", params=wanted).json()["jobs"]]


def test_submitting_is_idempotent_under_any_spelling(api):
    first = api.post(
        "/api/jobs", json={"pipeline": "typed", "payload": {"month": "11"}, "job_id": "inv-7"}
    ).json()
    assert (first["id"], first["status"], first["payload"]) == (
        "inv-7",
        "queued",
        {"month": "11", "copies": 1},
    )
    run_once("inv-7", log="a line")
    again = api.post(
        "/api/jobs", json={"pipeline": "typed", "payload": "junk", "job_id": "inv-7-retry4"}
    ).json()
    assert again == api.get("/api/jobs/inv-7-retry1").json()
    assert (again["id"], again["attempt"], again["error"]) == ("inv-7", 2, "boom")
    assert [(each["attempt_id"], each["outcome"], each["log"]) for each in again["receipts"]] == [
        ("inv-7", "error", "a line")
    ]
    assert again.keys() == schemas.Job.model_fields.keys()
    assert api.post("/api/jobs", json={"pipeline": "plain"}).json()["id"].startswith("plain-")


@pytest.mark.parametrize("job_id", ["a/report", "50% ?#&", "naïve 日本", "a%2Fb", "<b>"])
def test_any_id_and_any_text_make_the_round_trip(api, job_id):
    body = '{"pipeline": "plain", "payload": ["\\ud800\\u0000"], "job_id": "%s"}' % job_id  # noqa: UP031
    api.post("/api/jobs", content=body.encode(), headers={"content-type": "application/json"})
    path = f"/jobs/{quote(job_id, safe='')}"
    assert api.get(path).status_code == 200
    job = api.post(f"/api{path}/cancel").json()
    assert (job["id"], job["reason"], job["payload"]) == (job_id, "requested", ["\ud800\0"])
    assert ids(api, search=job_id) == [job_id]


def test_retry_stops_at_the_breaker_and_rerun_makes_a_new_job(api):
    failed("stuck")
    assert refusal(api.post("/api/jobs/missing/retry")) == (404, "there is no job 'missing'")
    for attempt in range(2, 6):
        assert api.post("/api/jobs/stuck/retry").json()["attempt"] == attempt
        assert api.post("/api/jobs/stuck/retry").status_code == 409
        run_once("stuck")
    status, why = refusal(api.post("/api/jobs/stuck/retry"))
    assert (status, "circuit breaker" in why) == (409, True)
    for body in (None, {"from_failed": True}):
        new = api.post("/api/jobs/stuck/rerun", json=body).json()
        assert (new["rerun_of"], new["attempt"], new["status"]) == ("stuck", 1, "queued")


def test_an_action_is_refused_if_what_was_seen_is_stale_and_a_retry_if_the_job_was_rerun(api):
    failed("guarded")
    seen = {"seen": api.get("/api/jobs/guarded").json()["seen"]}
    assert api.post("/api/jobs/guarded/retry", params=seen).json()["status"] == "queued"
    assert api.post("/api/jobs/guarded/cancel", params={"seen": "junk"}).status_code == 409
    run_once("guarded")
    for action in ("retry", "rerun"):
        assert api.post(f"/api/jobs/guarded/{action}", params=seen).status_code == 409
    new = api.post("/api/jobs/guarded/rerun").json()
    assert refusal(api.post("/api/jobs/guarded/retry")) == (409, f"guarded has been rerun as {new['id']}")


def test_pages_neither_skip_nor_repeat_while_jobs_arrive(api):
    children = fanned_out("wide", 23)  # all made at one instant
    seen, cursor = [], ""
    while cursor is not None:
        page = api.get("/api/jobs", params={"search": "wide~", "limit": 5, "cursor": cursor}).json()
        seen, cursor = seen + [job["id"] for job in page["jobs"]], page["next_cursor"]
        fanned_out(f"later-{len(seen)}-wide", 1)
    assert sorted(seen) == sorted(children) == sorted(ids(api, parent="wide"))
    assert api.get("/api/jobs/wide").json()["child_counts"] == {"queued": 23}


@pytest.mark.parametrize(("partial", "offered"), [(True, ["retry"]), (False, [])])
def test_a_failed_childs_page_offers_a_retry_only_while_its_parent_waits(api, partial, offered):
    child, _ = fanned_out(f"parent-{partial}", 2, partial)
    run_once(child)
    page = api.get(f"/jobs/{child}", headers=HTML).text
    own, _, parents = page.partition("only as a part of")
    assert (buttons(own), buttons(parents)) == (offered, [] if offered else ["retry"])
    assert api.post(f"/api/jobs/{child}/retry").status_code == (200 if offered else 409)


def test_filters_and_search(api):
    failed("Find-me", pipeline="sought")
    succeeded("find_me-too", pipeline="sought")
    steps.submit("retrying", pipeline="sought")
    run_once("retrying")
    assert ids(api, pipeline="sought") == ["retrying", "find_me-too", "Find-me"]
    assert ids(api, pipeline="sought", status="failed") == ["Find-me"]
    assert ids(api, pipeline="sought", retrying=True) == ["retrying"]
    assert ids(api, search=" find-ME-retry1-retry2 ") == ["Find-me"]
    assert ids(api, search="d_m") == ["find_me-too"]


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        (b"{", 422, "not valid JSON"),
        (b"\xff", 400, "parsing"),
        (b"[" * 100_000, 400, "parsing"),
        (b"{}", 422, "pipeline: Field required"),
        (b'{"pipeline": "plain", "id": "x"}', 422, "id: Extra"),
        (b'{"pipeline": "plian"}', 422, "known ones are.*plain"),
        (b'{"pipeline": "\\ud800"}', 422, "pipeline"),
        (b'{"pipeline": "plain", "job_id": "a~1"}', 422, "cannot be a job id"),
        (b'{"pipeline": "plain", "job_id": "a\\u0000"}', 422, "cannot be a job id"),
        (b'{"pipeline": "plain", "payload": NaN}', 422, "cannot be stored"),
        (b'{"pipeline": "plain", "payload": ' + b"[" * 200 + b"]" * 200 + b"}", 422, "nested"),
        (b'{"pipeline": "plain", "payload": "' + b"x" * 2**20 + b'"}', 422, "limit of 1 MiB"),
        (b'{"pipeline": "plain", "run_at": "9999-12-31T23:59:59-23:00"}', 422, "a year away"),
        (b'{"pipeline": "typed", "payload": {"month": 1}}', 422, "month"),
        (b'{"pipeline": "scan", "payload": {"repos": ["a\\u0000"]}}', 422, "registered"),
        (b'{"pipeline": "scan", "payload": {"group": "a\\u0000"}}', 422, "group"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_submit_names_its_cause(api, body, status, cause):
    got, why = refusal(api.post("/api/jobs", content=body, headers={"content-type": "application/json"}))
    assert (got, bool(re.search(cause, why))) == (status, True), why


def test_other_bad_requests_name_their_cause(api):
    assert "Content-Type" in api.post("/api/jobs", data={"pipeline": "plain"}).text
    assert api.post(
        "/api/jobs",
        content=b'\xef\xbb\xbf{"pipeline": "plain"}\r\n',
        headers={"content-type": "application/json"},
    ).is_success
    for path, cause in {
        "/jobs?cursor=%E9": "cursor",
        "/jobs?cursor=bmFuIHg": "cursor",
        "/jobs?search=%00": "search",
        "/jobs?pipeline=%00": "pipeline",
        "/jobs?status=done": "status",
        "/jobs/%00%FF": "no job",
        "/repos/%00": "no repository",
    }.items():
        for answer in (api.get(f"/api{path}"), api.get(path, headers=HTML)):
            assert (answer.is_client_error, cause in answer.text) == (True, True), path
    for path in (
        "/board?repo=%00",
        "/board?offset=-1",
        "/board/item?key=%00",
        "/board/item",
        "/static/%00",
        "/jobs/x/diff",
    ):
        assert api.get(path, headers=HTML).is_client_error, path


def test_only_registered_repositories_can_be_named_and_none_can_be_registered(api, git_repos):
    repo = git_repos("shop", {"a.py": "1\n"})
    brakeline.add_repo("shop", str(repo.path), groups=["all"])
    for place in (str(repo.path), repo.url, ".", "unknown"):
        for pipeline, payload in (("scan", {"repos": [place]}), ("review", {"repo": place, "base": "main"})):
            status, why = refusal(api.post("/api/jobs", json={"pipeline": pipeline, "payload": payload}))
            assert (status, "as it was registered" in why) == (422, True)
        assert api.post("/api/items", json={"key": "k", "repo": place}).status_code == 404
    for part in ("scan.fingerprint", "review.batch", "verify", "upkeep.prune"):
        assert api.post("/api/jobs", json={"pipeline": part, "payload": {"days": 0}}).status_code == 422
    worker_registry.record_pipelines(
        [Policy(name, "a", name, 0, 0, 60, typed=name == "theirs") for name in ("theirs", "free")]
    )
    assert "BRAKELINE_IMPORTS" in api.post("/api/jobs", json={"pipeline": "theirs"}).json()["detail"]
    assert api.post("/api/jobs", json={"pipeline": "free"}).is_success
    assert api.post("/api/repos", json={"name": "x", "location": repo.url}).status_code == 405
    assert api.post("/api/jobs", json={"pipeline": "scan", "payload": {"group": "all"}}).json()["payload"][
        "repos"
    ] == ["shop"]
    assert api.get("/api/groups").json() == [{"name": "all", "repos": ["shop"]}]
    assert api.get("/api/repos/shop").json().keys() == RepoWithScans.model_fields.keys()


def test_an_item_is_marked_done_held_and_released(api, git_repos):
    repo = git_repos("board", {"a.py": "1\n"})
    brakeline.add_repo("board", repo.url)
    assert (
        "no branch"
        in refusal(api.post("/api/items", json={"key": "PR/7", "repo": "board", "ref": "nope"}))[1]
    )
    item = api.post("/api/items", json={"key": "PR/7", "repo": "board"}).json()
    assert item["commit"] == repo.git("rev-parse", "HEAD")
    checks.strike_out(Board(), "PR/7")
    assert [each["key"] for each in api.get("/api/items?hold=gave_up").json()] == ["PR/7"]
    checks.start(Board())  # a round announces a give-up whose follow-up is late
    assert api.get("/api/retries").json()["brakes_last_engaged"]["three_strikes"]
    assert api.post("/api/items/PR%2F7/release", params={"seen": item["seen"]}).status_code == 409
    released = api.post("/api/items/PR%2F7/release").json()
    assert (released["strikes"], released["hold"], len(released["checks"])) == (0, None, 3)


def test_a_signed_delivery_starts_one_review(api):
    brakeline.add_repo("hooked", "https://github.com/acme/hooked.git", frequency="on-demand")
    repository = {"full_name": "acme/hooked"}
    side = {"sha": "a" * 40, "ref": "main", "repo": repository}
    pull = {"number": 7, "state": "open", "updated_at": "2026-01-01T00:00:00Z", "head": side, "base": side}
    headers, body = signed(
        "pull_request", {"action": "opened", "repository": repository, "pull_request": pull}
    )
    answers = [api.post("/webhooks/github", content=body, headers=headers) for _ in range(2)]
    assert [answer.status_code for answer in answers] == [202, 200]
    assert ids(api, pipeline="review") == [answers[0].text.split()[-1]]
    brakeline.remove_repo("hooked")


def metrics(api, pipeline=None):
    samples = [
        each for family in text_string_to_metric_families(api.get("/metrics").text) for each in family.samples
    ]
    assert all(each.name.startswith("brakeline_") for each in samples)
    return {
        " ".join(
            [each.name.removeprefix("brakeline_"), *(v for v in each.labels.values() if v != pipeline)]
        ): each.value
        for each in samples
        if pipeline is None or (each.value and pipeline in each.labels.values())
    }


def test_metrics_come_from_the_ledger_and_no_counter_falls_at_a_retry_or_a_prune(api):
    counted = {"pipeline": "counted", "queue": "counted"}
    job = failed("counted-1", **counted)
    steps.submit("counted-2", **counted)
    run_once("counted-2")
    run_once("counted-2", verdicts.Finished("1", None))
    totals = {"jobs_ended_total failed": 1, "jobs_ended_total succeeded": 1, "retries_total": 1}
    assert (
        metrics(api, "counted").items() >= (totals | {"jobs failed": 1, "recent_runs error first": 2}).items()
    )
    job.retry()
    waiting = dict.fromkeys(
        ("jobs queued", "jobs_retrying", "jobs_on_last_attempt", "queue_unserved_jobs"), 1
    )
    assert metrics(api, "counted").items() >= (totals | waiting | {"retries_total": 2}).items()
    assert "counted-1" in api.get("/api/retries").json()["next_on_last_attempt"]
    run_once(job.id)
    retention.prune(0)
    assert metrics(api, "counted") == totals | {"jobs_ended_total failed": 2, "retries_total": 2}
    assert ids(api, pipeline="counted") == []
    assert api.get("/api/jobs?search=counted-1-retry1").json()["jobs"][0]["pruned"]
    assert "was pruned" in api.get("/jobs/counted-1").text


def test_the_chart_counts_each_ending_in_its_own_period(api):
    day = 86_400
    for number, days in enumerate((400, 400, 402)):
        ended = failed(f"charted-{number}").ended_at.timestamp() // day * day - days * day + day * 0.75
        with transaction() as tx:
            tx.execute(sa.update(jobs).where(jobs.c.id == f"charted-{number}").values(ended_at=ended))
    periods = stats.outcomes(periods=410, seconds=day)
    counts = [each["failed"] for _, each in periods[:20]]
    assert counts[counts.index(1) :][:4] == [1, 0, 2, 0]
    assert periods[counts.index(1)][0].timestamp() == ended // day * day


def test_the_example_rules_name_only_metrics_that_exist(api):
    rules = [rule for group in yaml.safe_load(RULES.read_text())["groups"] for rule in group["rules"]]
    named = {name for rule in rules for name in re.findall(r"brakeline_(\w+)", rule["expr"])}
    assert len(named) > 5
    assert named <= set(re.findall(r"# TYPE brakeline_(\w+)", api.get("/metrics").text))


@pytest.mark.parametrize("any_module_site", ["cluster"], indirect=True)  # PostgreSQL refuses more than SQLite
def test_schemathesis_finds_no_server_error_and_no_answer_that_breaks_the_document(api, any_module_site):
    # No schema can say which pipelines exist, so a request that fits it may still be refused.
    held = ("--checks=all", "--exclude-checks=positive_data_acceptance")
    done = any_module_site.call(
        [
            *(Path(sys.executable).with_name("schemathesis"), "run", f"{api.base_url}/api/openapi.json"),
            *(
                *held,
                "--phases=coverage,fuzzing",
                "--max-examples=10",
                "--generation-deterministic",
            ),
            *("--suppress-health-check=all", "--request-timeout=90", "--no-color"),
        ],
        env={"NO_PROXY": "127.0.0.1"},
    )
    assert int(re.search(r"(\d+) generated", done.stdout)[1]) > 200


def test_failures_are_grouped_and_acted_on_in_bulk_by_the_api_and_the_page(api):
    for job_id in ("heap1", "heap2", "heap3"):
        steps.submit(job_id, pipeline="heaped", max_retries=0)
        ledger.settle(steps.claim(job_id), verdicts.Failed(Outcome.ERROR, f"OSError: <b>{job_id}"), None)
    (group,) = api.get("/api/failures", params={"pipeline": "heaped"}).json()
    assert (group["count"], "&lt;b&gt;heap3" in api.get("/failures", headers=HTML).text) == (3, True)
    assert api.post("/api/bulk", json={"action": "retry"}).status_code == 422
    assert api.post("/api/bulk", json={"action": "retry", "ids": ["heap1"]}).json()["done"] == 1
    api.post("/failures", data={"action": "rerun", "group": group["id"], "before": time.time() + 5})
    assert [len(api.get(f"/api/jobs/heap{n}").json()["reruns"]) for n in (1, 2, 3)] == [0, 1, 1]
    assert api.post("/api/bulk", json={"action": "cancel", "pipeline": "heaped"}).json()["done"] == 3
