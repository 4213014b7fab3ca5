"""The sweep as people use it: beat and a worker, or the command line alone."""

import itertools
from datetime import timedelta

import pytest
import sqlalchemy as sa

import brakeline
from brakeline import beat_schedule
from brakeline.api import operations
from brakeline.ledger import database
from brakeline.pipeline.verify.tables import items
from tests.pipeline.verify.checks import config
from tests.pipeline.verify.sleepers import alive, new_marker
from tests.support.waiting import until


def finish(git_repos, key, files):
    brakeline.add_repo(key, git_repos(key, files).url)
    brakeline.mark_done(key, key)


def rounds_pass(count):
    seen = set()
    until(lambda: seen.add(operations.status()["sweep"]["last_at"]) or len(seen) > count, f"{count} rounds")


def test_a_misspelt_runner_gives_three_spaced_receipts_one_give_up_and_then_silence(any_site, git_repos):
    any_site.configure(sweep_seconds=1, sweep_cooldown_seconds=2)
    finish(git_repos, "misspelt", config("true", runner="sandbx"))
    finish(git_repos, "clean", config("true"))
    worker = any_site.start_worker()
    any_site.start("beat")
    worker.wait_for_log("gave up")

    misspelt, clean = brakeline.list_items()
    assert (misspelt.strikes, misspelt.hold) == (3, "gave_up")
    receipts = [receipt for check in misspelt.checks for receipt in check.receipts]
    assert [(each.outcome, "local, sandbox" in each.error) for each in receipts] == [("refused", True)] * 3
    for earlier, later in itertools.pairwise(receipts):
        assert later.started_at - earlier.finished_at >= timedelta(seconds=2)
    # Each round starts one check, so the clean item's came in the round after the first.
    assert misspelt.checks[0].started_at < clean.checks[0].started_at
    assert clean.checks[0].started_at < misspelt.checks[1].started_at or is_late(misspelt, clean)
    until(lambda: brakeline.get_item("clean").state == "verified")

    rounds_pass(2)
    worker.stop()
    (said,) = [line for line in worker.logs().splitlines() if "gave up" in line]
    assert said.count("there is no runner 'sandbx'") == 3
    restarted = any_site.start_worker()
    rounds_pass(2)
    assert restarted.logs().split(" is ready")[1].count("\n") == 1
    assert "gave up" not in restarted.logs()
    assert len(brakeline.list_jobs(pipeline="verify")) == 4
    sweep = operations.status()["sweep"]
    assert (sweep["condition"], sweep["counts"]["gave_up"]) == ("held", 1)


def is_late(misspelt, clean):
    """On a loaded machine the second round may come only after the first cooldown has ended."""
    return clean.checks[0].started_at - misspelt.checks[0].finished_at >= timedelta(seconds=2)


def test_a_worker_without_toolchains_can_leave_checks_to_others(site):
    site.start_worker("--skip-queues=verify", concurrency=1)
    (worker,) = operations.status()["workers"]
    assert "scan" in worker["pipelines"] and "verify" not in worker["pipelines"]
    assert worker["runners"] is None
    assert "no queue" in site.cli("worker", "--queues=verify", "--skip-queues=verify", code=2).stderr


def test_beat_sweeps_every_three_minutes(site):
    assert {entry.name: entry.every for entry in beat_schedule.entries()}["sweep"] == 180


def test_the_command_line_alone_checks_holds_gives_up_and_releases(site, git_repo):
    first = git_repo.commit(config(r"printf 'looking\033[2J\n'", "test -e fixed"))
    site.cli("repo", "add", "app", git_repo.path)
    assert first[:12] in site.cli("item", "done", "T-1", "--repo", "app").stdout
    assert "1 of 3 strikes. It rests after its last check, until 20" in site.cli("sweep").stdout
    assert brakeline.sweep().condition == "held"
    assert "cooldown, until 20" in site.cli("item", "list").stdout

    site.configure(sweep_cooldown_seconds=0)
    assert brakeline.sweep().to_dict()["checked"][0]["strikes"] == 2
    assert site.cli("sweep").stderr.count("gave up") == 1
    (listed,) = site.json("item", "list", "--json")
    assert listed.items() >= {"key": "T-1", "state": "done", "strikes": 3, "hold": "gave_up"}.items()
    shown = site.cli("item", "show", "T-1").stdout
    assert all(
        part in shown for part in ("(strike 3)", "exited with code 1", "s  test -e fixed", "looking\\x1b")
    )

    assert site.cli("item", "release", "--repo", "app").stdout == "Released T-1.\n"
    git_repo.git("checkout", "--quiet", "-b", "fix")
    git_repo.commit({"fixed": ""})
    assert brakeline.mark_done("T-1", "app").commit == first
    brakeline.mark_done("T-1", "app", "fix")
    assert site.json("sweep", "--json")["checked"][0]["state"] == "verified"
    checks = site.json("item", "show", "T-1", "--json")["checks"]
    assert [check["outcome"] for check in checks] == ["error", "error", "error", "ok"]


def test_a_check_whose_whole_worker_is_killed_is_a_strike_at_the_next_sweep(site, git_repos):
    site.configure(lease_seconds=2)
    marker = new_marker()
    finish(git_repos, "fatal", config(f"sleep {marker}"))
    killed = site.start("sweep")
    until(lambda: alive(marker))
    killed.teardown()
    until(lambda: not operations.status()["workers"])
    assert list(site.home.glob("workers/*/*.work/*/checkout"))

    assert brakeline.sweep().condition == "held"
    item = brakeline.get_item("fatal")
    assert (item.strikes, item.hold, item.checks[0].outcome) == (1, "cooldown", "crashed")
    assert not list(site.home.glob("workers/*/*.work"))


def test_an_interrupted_sweep_cancels_its_check(site, git_repos):
    marker = new_marker()
    finish(git_repos, "slow", config(f"sleep {marker}"))
    sweep = site.start("sweep")
    until(lambda: alive(marker))
    assert sweep.stop() == 130
    until(lambda: not alive(marker), timeout=10)
    item = brakeline.get_item("slow")
    assert (item.strikes, item.hold) == (0, "cooldown")


def test_status_tells_a_quiet_sweep_from_a_dead_one(site, git_repos):
    finish(git_repos, "old", config("true"))
    assert not operations.status()["sweep"]["overdue"]
    with database.transaction() as tx:
        tx.execute(sa.update(items).values(done_at=items.c.done_at - 400))
    assert "! sweep is overdue" in site.cli("status").stdout
    brakeline.pause("verify")
    assert brakeline.sweep().condition == "paused"
    status = site.cli("status").stdout
    assert "overdue" not in status and "Sweep (paused): last round 20" in status


def test_bad_input_is_refused_with_its_cause(site, git_repos):
    finish(git_repos, "one", config("true"))
    finish(git_repos, "two", config("true"))
    before = brakeline.list_items()
    for call, reason in [
        (lambda: brakeline.mark_done("a", "three"), "the registered ones are: one, two"),
        (lambda: brakeline.mark_done("a", "one", "nowhere"), "no branch, tag or commit named 'nowhere'"),
        (lambda: brakeline.mark_done("a", "one", "--all"), "not a branch"),
        (lambda: brakeline.mark_done("a\0", "one"), "printable"),
        (lambda: brakeline.mark_done(" ", "one"), "printable"),
        (lambda: brakeline.mark_done("one", "two"), "belongs to the repository 'one'"),
        (lambda: brakeline.get_item("a"), "no item 'a'"),
        (lambda: brakeline.release_items(), "either one item or one repository"),
        (lambda: brakeline.release_items(repo="three"), "no repository is registered"),
        (lambda: brakeline.list_items(hold="stuck"), "running, cooldown, gave_up"),
    ]:
        with pytest.raises(brakeline.InvalidInput, match=reason):
            call()
    assert brakeline.mark_done("one\r\n", "one") == before[0]
    assert brakeline.list_items() == before


def test_a_full_commit_id_needs_no_credential_where_it_is_marked_done(site):
    brakeline.add_repo("private", "https://git.invalid/app.git", credential="deploy")
    assert brakeline.mark_done("a", "private", "a" * 40).commit == "a" * 40
    with pytest.raises(brakeline.InvalidInput, match="no credential named 'deploy'"):
        brakeline.mark_done("b", "private", "main")
