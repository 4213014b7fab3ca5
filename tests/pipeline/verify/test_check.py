"""Whole checks, on one real worker."""

import json
import secrets
import shutil

import pytest

import brakeline
from tests.pipeline.verify.checks import config, new_board, start
from tests.pipeline.verify.sleepers import alive, escapes, new_marker
from tests.support.waiting import until


@pytest.fixture(scope="module")
def worker(module_site):
    module_site.configure(api_token="brakelines-own-token", verify_env="COLOUR")
    return module_site.start_worker(env={"COLOUR": "green"})


class Subject:
    """One item of a new repository, alone on a board."""

    def __init__(self, repo, files, location=None, **fields):
        self.board, self.name = new_board(), f"repo-{secrets.token_hex(4)}"
        repo.commit(files)
        brakeline.add_repo(self.name, str(location or repo.path), **fields)
        brakeline.mark_done("it", self.name, board=self.board)

    @property
    def item(self):
        return brakeline.get_item("it", board=self.board)

    def check(self):
        (item,) = brakeline.sweep(board=self.board).checked.values()
        return item.checks[-1]


@pytest.fixture
def subject(worker, module_site, git_repo):
    yield lambda files, **options: Subject(git_repo, files, **options)
    until(lambda: not list(module_site.home.glob("workers/*/*.work")), "the checkout to be removed")


@pytest.mark.parametrize("runner", ["local", "sandbox"])
def test_a_pass_on_the_pinned_commit_verifies(subject, git_repo, runner):
    steps = ("grep pinned file && touch built", "test -e built && env")
    it = subject(config(*steps, runner=runner) | {"file": "pinned"}, location=git_repo.url)
    git_repo.commit({"file": "later"})
    check = it.check()
    assert (it.item.state, check.outcome, check.reason) == ("verified", "ok", None)
    assert [receipt.phase for receipt in check.receipts] == ["plan", "run", "record"]
    assert [(step.command, step.exit_code) for step in check.steps] == [(step, 0) for step in steps]
    assert "COLOUR=green" in check.receipts[1].log and "BRAKELINE" not in check.receipts[1].log


def test_a_failing_step_stops_the_check_and_is_recorded(subject):
    it = subject(config("true", "echo 'the cause' brakelines-own-token; exit 3", "never"))
    check = it.check()
    assert (it.item.strikes, check.outcome) == (1, "error")
    assert "step 2 of 3" in check.reason and "code 3" in check.reason
    assert [(step.exit_code, step.seconds > 0) for step in check.steps] == [(0, True), (3, True)]
    assert check.receipts[-1].log.endswith("the cause ***\n")
    assert "brakelines-own-token" not in json.dumps(it.item.to_dict())


def test_a_required_sandbox_is_really_used(subject, module_site):
    it = subject(config(f"test ! -e {module_site.home}/ledger.db"), require_sandbox=True)
    assert it.check().outcome == "ok"


def test_a_repository_may_be_a_folder_of_a_larger_one(subject, git_repo):
    files = {"app/brakeline.toml": config("test -e here")["brakeline.toml"], "app/here": ""}
    assert subject(files, location=git_repo.path / "app").check().outcome == "ok"


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda it, repo: repo.commit({"brakeline.toml": "[verify"}), "not valid TOML"),
        (lambda it, repo: repo.commit(config(steps=[])), "no steps"),
        (lambda it, repo: brakeline.remove_repo(it.name), "no repository is registered"),
        (lambda it, repo: shutil.rmtree(repo.path), "does not exist"),
        (
            lambda it, repo: (shutil.rmtree(repo.path), type(repo)(repo.path).commit()),
            "no branch, tag or commit",
        ),
    ],
)
def test_a_refusal_is_a_strike_with_its_reason(subject, git_repo, spoil, reason):
    spoil(it := subject(config("true")), git_repo)
    assert (it.check().outcome, it.item.strikes) == ("refused", 1)
    assert reason in it.item.reason


def test_a_cause_that_nobody_thought_of_is_a_strike_too(subject):
    it = subject(config('rm -r "$PWD"', "true"))
    assert (it.check().outcome, it.item.strikes) == ("error", 1)
    assert "FileNotFoundError" in it.item.reason


def test_a_flood_that_runs_out_of_time_is_a_strike_with_a_small_log(subject, worker):
    before = len(worker.logs())
    it = subject(config("yes", timeout=1.5))
    check = it.check()
    assert (check.outcome, it.item.strikes, check.steps[0].exit_code) == ("timeout", 1, None)
    assert "time-out of 1.5 s" in check.reason
    assert len(check.receipts[-1].log) <= 16_000 and len(worker.logs()) - before < 16_000


def test_a_step_that_kills_its_workers_process_is_a_strike_and_leaves_nothing(subject):
    marker = new_marker()
    it = subject(config("echo before", f"{escapes(marker)}; kill -9 $(cut -d' ' -f4 /proc/$PPID/stat); wait"))
    check = it.check()
    assert (check.outcome, it.item.strikes) == ("crashed", 1)
    assert [step.exit_code for step in check.steps] == [0, None]
    assert "\nbefore\n" in check.receipts[-1].log
    until(lambda: not alive(marker), timeout=10)


@pytest.mark.parametrize("runner", ["local", "sandbox"])
def test_a_cancel_ends_every_process_and_is_no_strike(subject, runner):
    marker = new_marker()
    it = subject(config(f"{escapes(marker)}; wait", runner=runner))
    job = brakeline.get(start(it.board)["it"])
    until(lambda: len(alive(marker)) == 2)
    job.cancel()
    until(lambda: not alive(marker), timeout=30)
    assert (it.item.checks[0].outcome, it.item.strikes) == ("cancelled", 0)


def test_status_shows_the_workers_runners(worker, module_site):
    assert "local, sandbox" in module_site.cli("status").stdout
