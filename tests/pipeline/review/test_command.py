"""`brakeline review` on a local range, with the worker that it brings; and the API of a past review."""

import json

import pytest

import brakeline
from brakeline import InvalidInput, NotFound, submission
from brakeline.pipeline.review.api.reviews import review_files
from brakeline.testing import GitRepo
from tests.pipeline.review.driving import RUFF, branch, reasons
from tests.pipeline.scan.samples import TOTALS

BROKEN = '[[review.analysers]]\nname = "absent"\ncommand = "no-such-tool"\npaths = ["*.md"]\n'


@pytest.fixture(scope="module")
def repo(tmp_path_factory):
    before = {"a.py": TOTALS, "brakeline.toml": RUFF.replace("select F", "select F401") + BROKEN}
    return branch(
        GitRepo(tmp_path_factory.mktemp("shop")), before, {"b.py": f"import os\n{TOTALS}", "c.md": "x\n"}
    )


@pytest.fixture(scope="module")
def report(module_site, repo):
    return module_site.json("review", "--base=main", "--format=json", "--fail-on=high", cwd=repo.path, code=1)


def test_a_local_review_needs_no_model_account_or_worker(report):
    found = [[each[name] for name in ("path", "line", "severity", "source")] for each in report["findings"]]
    assert found == [["b.py", 1, "high", "analyser"], ["b.py", 2, "medium", "duplication"]]
    assert reasons(report["not_reviewed"]) == {"c.md": "absent: it exited with 127 and wrote no valid SARIF"}
    job = brakeline.get(report["job_id"])
    assert [receipt.phase for receipt in job.receipts] == ["prepare", "review", "finalize"]
    policy = submission.policy_of("review")
    assert (policy.max_retries + 1, policy.backoff) == (5, 60)


def test_a_past_review_is_shown_in_any_format_with_its_diff(module_site, report, tmp_path):
    job = report["job_id"]
    assert "b.py:2: medium: This repeats `a.py:1-9`" in brakeline.review_report(job)
    module_site.cli("review", "--job", job, "--output", tmp_path / "out.sarif")
    assert len(json.loads((tmp_path / "out.sarif").read_text())["runs"][0]["results"]) == 2
    assert (
        "+++ b/b.py\n@@ -0,0 +1,10 @@\n+import os\n"
        in module_site.cli("review", "--job", job, "--diff").stdout
    )
    file = review_files(job)[0]
    assert file["hunks"][0]["lines"][0] == {"sign": "+", "old": None, "new": 1, "text": "import os"}
    assert [each["line"] for each in file["findings"]] == [1, 2]


def test_a_finding_marked_wrong_stays_away_when_its_line_moves(module_site, repo, report):
    job, finding = report["job_id"], report["findings"][0]["id"]
    module_site.cli("review", "--job", job, "--dismiss", finding)
    assert [each["dismissed"] for each in review_files(job)[0]["findings"]] == [True, False]
    repo.commit({"b.py": f'"""Sums."""\nimport os\n{TOTALS}', "c.md": None})
    later = module_site.json("review", repo.path, "--base=main", "--format=json", "--fail-on=high")
    assert [(each["line"], each["reason"]) for each in later["dropped"]] == [(2, "marked wrong")]
    brakeline.restore_finding(later["job_id"], finding)
    assert not review_files(job)[0]["findings"][0]["dismissed"]
    with pytest.raises(NotFound, match="has no finding 'nope'"):
        brakeline.dismiss_finding(job, "nope")


def test_a_cold_cache_is_filled_by_a_fan_out_for_a_remote_too(module_site, git_repo):
    padding = {f"pad/{number}.py": f"x = {number}\n" for number in range(2100)}
    branch(git_repo, padding | {"a.py": TOTALS}, {"b.py": TOTALS})
    job = brakeline.run("review", {"repo": git_repo.url, "base": "main", "head": "topic"})
    assert [each["title"] for each in job.result["findings"]] == ["This repeats `a.py:1-9`"]
    assert {child.pipeline for child in job.children[0].children} == {"scan.fingerprint"}


def test_a_change_cannot_bring_settings_of_its_own(module_site, git_repo, model):
    branch(git_repo, {}, {".env": f"BRAKELINE_MODEL_URL={model.url}/v1\nBRAKELINE_MODELS=first\n"})
    refused = module_site.cli("review", "--base=main", cwd=git_repo.path, code=2)
    assert (".env in this folder is committed" in refused.stderr, model.requests) == (True, [])


def test_an_unknown_base_is_refused_at_once(module_site, repo):
    assert (
        "no branch, tag or commit named 'mian'"
        in module_site.cli("review", repo.path, "--base=mian", code=2).stderr
    )
    assert "--base REF" in module_site.cli("review", code=2).stderr


@pytest.mark.parametrize(
    ("payload", "said"),
    [
        ({"repo": "/srv/shop", "base": "main"}, "must be named as it was registered"),
        ({"repo": "https://github.com/acme/shop", "base": "main"}, "must be named as it was registered"),
        ({"pr": "https://github.com/acme/shop/pull/1"}, "must belong to a registered repository"),
        ({"pr": "https://github.com.example/acme/shop/pull/1"}, "looks like https://github.com/OWNER"),
        ({"pr": "https://github.com/acme/../pull/1"}, "looks like"),
        ({"pr": "https://github.com/acme/shop/pull/1", "base": "main"}, "give neither"),
        ({"repo": "known", "base": "main", "post": True}, "only the review of a pull request"),
        ({"repo": "known", "base": "--output=x"}, "is not a branch"),
        ({"repo": "known", "bases": "main"}, "unknown key 'bases'"),
        ({}, "give a repository and a base"),
    ],
)
def test_a_remote_caller_can_name_only_what_is_registered(module_site, payload, said):
    brakeline.add_repo("known", "git@github.com:Acme/Known.git")
    with pytest.raises(InvalidInput, match=said):
        submission.prepare("review", payload, remote=True)


def test_a_pull_request_is_known_by_any_spelling_of_its_address(module_site):
    brakeline.add_repo("known", "git@github.com:Acme/Known.git")
    job = submission.prepare(
        "review", {"pr": "https://GitHub.com/Acme/known/pull/7/files?w=1#top"}, remote=True
    )
    assert json.loads(job.payload)["pr"] == "https://github.com/acme/known/pull/7"
