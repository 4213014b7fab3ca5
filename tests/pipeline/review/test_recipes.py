"""The pre-commit hook through pre-commit, and the commands of the CI recipes as they are written."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest
import yaml

from brakeline.pipeline.scan.languages import BY_SUFFIX
from tests.pipeline.review.github_stand_in import TOKEN
from tests.pipeline.scan.samples import FETCH, TOTALS

ROOT = Path(__file__).parents[3]
INSTALL = 'pip install "$PACKAGE"'

pytestmark = pytest.mark.usefixtures("worker")


@pytest.fixture(scope="module")
def worker(module_site, module_github):
    module_site.configure(**module_github.settings())
    return module_site.start_worker()


def shell(commands, folder, **variables):
    """All but the installation, which needs a network."""
    script = "\n".join(command for command in commands if command != INSTALL)
    return subprocess.run(
        ["bash", "-ec", script],
        cwd=folder,
        env=os.environ | variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=120,
    )


def test_the_hook_refuses_a_staged_copy_and_nothing_else(git_repos, tmp_path):
    hooks = git_repos("hooks", {".pre-commit-hooks.yaml": (ROOT / ".pre-commit-hooks.yaml").read_text()})
    config = yaml.safe_load(re.search(r"```yaml\n(.*?)```", (ROOT / "docs/ci.md").read_text(), re.DOTALL)[1])
    config["repos"][0] |= {"repo": str(hooks.path), "rev": hooks.git("rev-parse", "HEAD")}
    config["repos"][0]["hooks"][0]["language"] = "system"
    repo = git_repos("shop", {".pre-commit-config.yaml": yaml.safe_dump(config), "a.py": TOTALS, "b.py": ""})
    for name in ("b.py", "test_a.py"):
        (repo.path / name).write_text(TOTALS)
    commit = "git -c user.name=Somebody -c user.email=somebody@example.com commit --message Change"
    cache = {"PRE_COMMIT_HOME": str(tmp_path / "cache")}

    refused = shell(["pre-commit install", f"{commit} --all"], repo.path, **cache)
    assert (refused.returncode, "b.py:1-9" in refused.stdout) == (1, True), refused.stdout
    passed = shell(["git add test_a.py", commit], repo.path, **cache)
    assert (passed.returncode, "Passed" in passed.stdout) == (0, True), passed.stdout
    assert repo.git("status", "--short") == "M b.py"


def test_the_hook_runs_for_each_language_and_not_for_prose():
    [hook] = yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())

    code = [f"src/a{suffix}" for suffix in BY_SUFFIX] + ["bin/deploy", "A.PY"]
    others = ["README.md", "LICENSE", ".gitignore", "docs/Makefile", "a.json"]
    assert [name for name in code + others if re.search(hook["files"], name)] == code


def test_github_actions_posts_a_review_and_gates_on_a_new_copy(github, tmp_path):
    jobs = yaml.safe_load((ROOT / "deploy/ci/github-actions.yml").read_text())["jobs"]
    pull = github.open(github.create({"a.py": TOTALS}), {"b.py": TOTALS})
    contexts = {
        "${{ github.event.pull_request.html_url }}": pull.url,
        "${{ github.api_url }}": f"{github.url}/api/v3",
        "${{ github.token }}": TOKEN,
    }

    def run(job, folder):
        steps = [step for step in jobs[job]["steps"] if "run" in step]
        variables = {name: contexts[value] for step in steps for name, value in step.get("env", {}).items()}
        variables |= {"GITHUB_BASE_REF": "main", "RUNNER_TEMP": str(tmp_path)}
        return shell([step["run"] for step in steps], folder, **variables)

    reviewed = run("review", tmp_path)
    assert (reviewed.returncode, len(pull.reviews)) == (1, 1), reviewed.stdout

    # As actions/checkout leaves it: detached at the merge, with no local branch.
    pull.repo.git("update-ref", "refs/remotes/origin/main", "main")
    pull.merged().repo.git("checkout", "--quiet", "--detach")
    pull.repo.git("branch", "--delete", "main")
    scanned = run("scan", pull.repo.path)
    assert scanned.returncode == 1, scanned.stdout
    upload = jobs["scan"]["steps"][-1]["with"]["sarif_file"].replace("${{ runner.temp }}", str(tmp_path))
    [result] = json.loads(Path(upload).read_text())["runs"][0]["results"]
    assert result["baselineState"] == "new"


def test_gitlab_gates_a_merge_request_and_only_reports_on_the_default_branch(git_repo):
    recipe = yaml.safe_load((ROOT / "deploy/ci/gitlab-ci.yml").read_text())
    base = git_repo.commit({"a.py": TOTALS, "c.py": FETCH, "d.py": FETCH})
    git_repo.git("checkout", "--quiet", "--detach")
    git_repo.git("branch", "--delete", "main")
    git_repo.commit({"b.py": TOTALS})
    report = git_repo.path / recipe["brakeline-scan"]["artifacts"]["reports"]["codequality"]

    def run(job, base):
        commands = recipe[recipe[job]["extends"]]["before_script"] + recipe[job]["script"]
        variables = {"CI_MERGE_REQUEST_TARGET_BRANCH_SHA": "", "CI_MERGE_REQUEST_DIFF_BASE_SHA": base}
        return shell(commands, git_repo.path, **variables)

    reviewed = run("brakeline-review", base)
    assert (reviewed.returncode, "b.py:1: medium" in reviewed.stdout) == (1, True), reviewed.stdout
    for given, code in ((base, 1), ("", 0)):
        scanned = run("brakeline-scan", given)
        assert (scanned.returncode, len(json.loads(report.read_text()))) == (code, 4), scanned.stdout
        report.unlink()
