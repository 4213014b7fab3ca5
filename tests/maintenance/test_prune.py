"""Pruning removes whole, ended trees, and nothing that a brake counts."""

import fcntl
import os
import time

import pytest
import sqlalchemy as sa

import brakeline
from brakeline.api import operations
from brakeline.api.retention import prune
from brakeline.core import verdicts
from brakeline.ledger import creation, retention, tables, worker_registry
from brakeline.ledger.database import reading, transaction
from brakeline.ledger.tables import jobs
from brakeline.maintenance.pruner import weekly_round
from brakeline.pipeline.repos.mirrors import mirror
from brakeline.pipeline.review.github.polling import catch_up
from brakeline.pipeline.review.ledger import reviews
from brakeline.pipeline.scan import tables as scan_tables
from brakeline.pipeline.scan.api import history
from brakeline.pipeline.scan.ledger import fingerprints, scan_history
from brakeline.pipeline.verify.ledger.strikes import Board
from tests.ledger import steps
from tests.pipeline.review.driving import deliver, register
from tests.pipeline.review.github_stand_in import GitHub
from tests.pipeline.verify import checks
from tests.support.waiting import PATIENCE, until
from tests.web.serving import IMPORTS, failed, fanned_out, run_once, succeeded

DAY = 86_400
DONE = verdicts.Finished("1", None)


def age(days=91):
    jobs = tables.jobs
    with transaction() as tx:
        tx.execute(
            sa.update(jobs).values({name: jobs.c[name] - days * DAY for name in ("created_at", "ended_at")})
        )
        tx.execute(
            sa.update(scan_tables.fingerprints).values(
                used_at=scan_tables.fingerprints.c.used_at - days * DAY
            )
        )


def listed():
    return {job.id for job in brakeline.list_jobs(children=True, limit=1000)}


def test_only_old_whole_ended_trees_go_and_a_dry_run_counts_the_same(ledger):
    for child in fanned_out("ended", 2):
        run_once(child, DONE)
    run_once(fanned_out("half", 2)[0], DONE)
    failed("followed", on_end=steps.POLICY)
    rerun = failed("reran").rerun(from_failed=True)
    steps.submit("stopping")
    steps.claim("stopping")
    brakeline.get("stopping").cancel()  # its process still holds the lease
    steps.submit("ends-late")
    fingerprints.put({"old": b"1"})
    age()
    run_once("ends-late", DONE)
    fingerprints.put({"new": b"1"})
    before = listed()
    counted = prune(dry_run=True)
    assert listed() == before
    assert counted == prune()
    assert (counted["jobs"], counted["receipts"], counted["cache_entries"], counted["kept"]) == (3, 3, 1, 3)
    assert before - listed() == {"ended", "ended~1.0", "ended~1.1"}
    assert (rerun.id in listed(), set(fingerprints.get(["old", "new"]))) == (True, {"new"})
    assert prune()["jobs"] == 0


def test_a_pruned_id_gets_no_new_budget_on_any_path(ledger):
    ledger.configure(imports=IMPORTS)
    failed("inv-7", error="a customer's name")
    with transaction() as tx:
        tx.execute(sa.update(jobs).values(pipeline="plain"))
    reviews.store("inv-7", "head", b"diff")
    prune(0)
    for job in (
        brakeline.submit("plain", {}, job_id="inv-7"),
        brakeline.submit("plain", {}, job_id="inv-7-retry1", supersede="key"),
        brakeline.run("plain", {}, job_id="inv-7"),
    ):
        assert (job.status, job.reason, job.pruned) == ("failed", "retries_exhausted", True)
        assert (job.receipts, job.payload, job.error) == ([], None, None)
    with transaction() as tx:
        assert creation.create(tx, creation.NewJob("inv-7", steps.POLICY, "{}")) is None
    for again in (job.retry, job.rerun):
        with pytest.raises(brakeline.InvalidInput, match="pruned"):
            again()
    assert (listed(), reviews.head_of("inv-7")) == (set(), None)


def test_a_held_item_stays_held_until_its_release(ledger):
    board = Board(cooldown=0)
    checks.done(board, "given-up")
    checks.strike_out(board, "given-up")
    checks.done(board, "one-strike")
    checks.strike_out(board, "one-strike", hows=["error"])
    for follow_up in brakeline.list_jobs(pipeline="verify.ended"):
        run_once(follow_up.id, DONE)
    assert (prune(0)["jobs"], prune(0)["kept"]) == (4, 4)
    held = [(item.strikes, item.hold, item.reason) for item in brakeline.list_items()]
    assert held == [(3, "gave_up", "it was error"), (1, "cooldown", "it was error")]
    assert checks.start(Board()) == {}
    brakeline.release_items("given-up")
    assert prune(0)["jobs"] == 3
    assert brakeline.get_item("given-up").checks == []


def test_a_failed_review_is_not_picked_up_again(ledger, tmp_path):
    with GitHub(tmp_path) as github:
        ledger.configure(**github.settings())
        pull = github.open(register(github, {}), {"a.py": "1\n"})
        job = run_once(deliver(pull.event("opened")), verdicts.Failed(steps.Outcome.REFUSED, "no"))
        run_once(brakeline.list_jobs(pipeline="review.close")[0].id, DONE)
        prune(0)
        assert job.refresh().pruned
        assert catch_up(pull.slug) == []
        brakeline.github_webhook(*pull.event("synchronize"))
        assert listed() == set()


def test_batches_are_bounded_but_never_split_a_tree_and_the_walk_ends(ledger, monkeypatch):
    monkeypatch.setattr(retention, "BATCH", 4)
    for number in range(9):
        succeeded(f"single-{number}")
    run_once(fanned_out("wide", 9)[0])
    for number in range(5):  # more that must stay than fit a batch
        failed(f"needed-{number}", on_end=steps.POLICY)
    succeeded("last")
    with reading() as tx:
        cutoff = tx.now() + 1
    sizes = [batch["jobs"] for batch in retention.prune_jobs(cutoff, dry_run=False)]
    assert (sum(sizes), [size for size in sizes if size > 4]) == (20, [10])


def test_a_repositorys_figures_outlive_its_reports(ledger, git_repo):
    brakeline.add_repo("shop", git_repo.url)
    with transaction() as tx:
        figures = {"name": "shop", "commit": None, "files": 1, "lines": 200, "duplicated_lines": 3}
        scan_history.record(tx, "scan-1", "scope", [figures])
    succeeded("scan-1")
    assert history.repos()[0]["last_scan"]["has_report"]
    prune(0)
    assert [(each.percent, each.has_report) for each in history.repo("shop")[1]] == [(1.5, False)]


def idle_mirror(repo, days):
    folder = mirror(repo.url, None).folder
    os.utime(folder.with_suffix(".lock"), (time.time() - days * DAY,) * 2)
    return folder


def test_the_command_removes_only_mirrors_that_nobody_has_used_or_holds(site, git_repos):
    repos = [git_repos(name, {"a": name}) for name in ("idle", "used", "held")]
    idle, used, held = (idle_mirror(repo, 100) for repo in repos)
    mirror(repos[1].url, None)
    succeeded("young")
    with held.with_suffix(".lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert "mirrors on this machine: 1" in site.cli("prune", "--dry-run").stdout
        assert idle.exists()
        removed = site.json("prune", "--older-than=0", "--json")
    assert (removed["jobs"], removed["mirrors"]) == (1, 1)
    assert [folder.exists() for folder in (idle, used, held)] == [False, True, True]
    assert mirror(repos[0].url, None).resolve()
    with pytest.raises(brakeline.InvalidInput, match="days"):
        prune(-1)


def test_only_the_first_weekly_round_waits_for_an_old_job(site):
    assert weekly_round() == []
    assert [brakeline.get(each).pipeline for each in weekly_round()] == ["upkeep.prune", "upkeep.mirrors"]


def test_a_tasks_successful_rerun_stays_for_as_long_as_the_failure_that_it_mended(ledger):
    task = {"pipeline": "app.charge", "first_phase": "celery-task"}
    worker_registry.record_pipelines([steps.replace(steps.POLICY, **task)])
    failure = failed("failure", **task)
    rerun = run_once(failure.rerun().id, verdicts.Finished("1", None))
    succeeded("other", **task)
    with transaction() as tx:
        tx.execute(sa.update(jobs).where(jobs.c.id != failure.id).values(sending="a token"))
    assert sum(retention.prune_successful_tasks(time.time() + 5, dry_run=False)) == 1
    assert [each.id for each in failure.refresh().reruns] == [rerun.id]
    assert prune(0)["jobs"] == 2


def test_beat_prunes_the_ledger_and_each_machines_mirrors(any_site, git_repos):
    old = succeeded("old")
    assert weekly_round() == []
    age()
    folder = idle_mirror(git_repos("idle", {"a": "1"}), 100)
    any_site.start_worker(home=any_site.home, concurrency=1)
    any_site.start("beat")
    until(lambda: old.refresh().pruned and not folder.exists())
    assert brakeline.list_jobs(pipeline="upkeep.prune")[0].wait(PATIENCE).result["jobs"] == 1
    assert {entry["name"]: entry["every"] for entry in operations.status()["periodic"]}["prune"] == 7 * DAY
