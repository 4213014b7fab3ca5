"""Where a check's steps come from, and when there are none worth running."""

import json
import sys
from dataclasses import replace

import pytest

import brakeline
from brakeline import InvalidInput, Refuse
from brakeline.pipeline.repos.git.store import Store
from brakeline.pipeline.repos.running import runners
from brakeline.pipeline.verify import planning, steps
from tests.pipeline.verify.checks import config

PYTHON = {"pyproject.toml": "[project]\nname = 'app'\n", "test_app.py": "def test_it(): pass\n"}
RUST = {"Cargo.toml": "", "src/lib.rs": ""}
GO = {"go.mod": "", "app_test.go": ""}
JAVA = {"app/src/test/java/AppTest.java": ""}
MAVEN, GRADLE = JAVA | {"pom.xml": ""}, JAVA | {"settings.gradle.kts": "", "build.gradle.kts": ""}
SUITE = '<testsuite name="AppTest" tests="2" skipped="{}" failures="0" errors="0" time="0.1">'
SUREFIRE = "[INFO] Tests run: 12, Failures: 0, Errors: 0, Skipped: {}"
PYTEST = "python -m pytest --verbosity=0 --color=no"
PIP = "python -m pip install --quiet"


def node(test, **more):
    return {"package.json": json.dumps({"scripts": {"test": test}, **more})}


@pytest.fixture
def plan(module_site, git_repo):
    """Plans a change, which is left checked out, on top of a default branch."""

    def make(default, change=None, location=git_repo.path, **fields):
        git_repo.commit(default)
        git_repo.git("checkout", "--quiet", "-b", "change")
        brakeline.add_repo("repo", str(location), **fields)
        return planning.make("repo", git_repo.commit(change))

    yield make
    brakeline.remove_repo("repo")


def commands(plan):
    return [step.command for step in plan.steps]


@pytest.mark.parametrize("kind", ["path", "url"])
def test_a_change_cannot_weaken_its_own_check(plan, git_repo, kind):
    made = plan(config("make test", runner="sandbox"), config("true", network=True), getattr(git_repo, kind))
    assert (commands(made), made.runner, made.network, made.timeout) == (["make test"], "sandbox", False, 900)


def test_a_changes_new_config_is_not_read(plan):
    with pytest.raises(Refuse, match="there are no steps"):
        plan({}, config("true"))


def test_the_default_branch_of_a_work_tree_is_found_by_name_or_refused(plan, git_repo, git_repos):
    plan(config("old"), config("weak"))
    git_repo.git("branch", "--move", "main", "stable")
    with pytest.raises(Refuse, match=r"git config init\.defaultBranch"):
        planning.make("repo", "change")
    git_repo.git("config", "init.defaultBranch", "stable")
    assert commands(planning.make("repo", "change")) == ["old"]

    clone = git_repos("clone")
    clone.git("remote", "add", "--fetch", "--master=stable", "origin", git_repo.url)
    clone.git("checkout", "--quiet", "change")
    brakeline.add_repo("clone", str(clone.path))
    assert commands(planning.make("clone", "change")) == ["old"]


def test_an_operator_can_require_the_sandbox(plan):
    assert plan(config("true", runner="local"), require_sandbox=True).runner == "sandbox"


def test_the_time_out_is_kept_below_the_phases_limit(plan):
    from brakeline.pipeline.verify.phases import verify

    assert plan(config("true", timeout=10**6)).timeout == planning.LONGEST < verify.phases["run"].timeout


@pytest.mark.parametrize(
    ("files", "reason"),
    [
        (config("true", runner="sandbx"), "'sandbx'; the valid ones are: local, sandbox"),
        ({"brakeline.toml": "[verify"}, "not valid TOML"),
        (config(step=["true"]), "unknown key 'step'"),
        (config(steps="true"), "steps: Input should be a valid list"),
        (config("true", timeout=0), "timeout: Input should be greater than 0"),
        (config(steps=[]) | PYTHON, "has no steps"),
        (config("true", " # later"), "step 2 .* is empty"),
        (config("a\0b"), "NUL"),
        ({"pyproject.toml": ""}, "would run no test"),
        ({"go.mod": "", "main.go": ""}, "would run no test"),
        ({"pom.xml": "", "src/main/java/App.java": ""}, "pom.xml would run no test"),
        ({"package.json": "{}"}, "would run no test"),
        (node('echo "Error: no test specified" && exit 1'), "would run no test"),
        (node("true"), "would run no test"),
        ({"package.json": "[]"}, "package.json at .* is not valid"),
    ],
)
def test_a_check_that_could_prove_nothing_is_refused(plan, files, reason):
    with pytest.raises((Refuse, InvalidInput), match=reason):
        plan(files)


@pytest.mark.parametrize("change", [{"test_app.py": None}, {"pyproject.toml": None}, node("exit 0")])
def test_a_change_cannot_drop_an_inferred_suite(plan, change):
    with pytest.raises(Refuse, match="would run none of them"):
        plan(PYTHON | node("jest"), change)


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (PYTHON | config(timeout=60), [f"{PIP} pytest", PYTEST]),
        (
            PYTHON
            | {
                "requirements-dev.txt": "",
                "pyproject.toml": "[build-system]\n[project.optional-dependencies]\ntest = []\ndocs = []\n"
                "[dependency-groups]\ndev = [{include-group = 'a'}]\na = ['x>1', {include-group = 'dev'}]\n",
            },
            [f"{PIP} --editable '.[test]' 'x>1' --requirement=requirements-dev.txt pytest", PYTEST],
        ),
        ({"package.json": "\ufeff" + node("node --test")["package.json"] + "\r\n"}, ["npm test"]),
        (node("jest", devDependencies={"jest": "*"}) | {"package-lock.json": ""}, ["npm ci", "npm test"]),
        (RUST | GO | {"package.json": "{}"}, ["cargo test --workspace", "go test -v ./..."]),
    ],
)
def test_steps_are_inferred_from_manifests(plan, files, expected):
    assert commands(plan(files)) == expected


@pytest.mark.parametrize(
    ("files", "program"),
    [
        (MAVEN, "mvn"),
        (MAVEN | {"mvnw": "", ".mvn/wrapper/maven-wrapper.properties": ""}, "./mvnw"),
        (GRADLE | {"gradlew": ""}, "gradle"),
        (GRADLE | {"gradlew": "", "gradle/wrapper/gradle-wrapper.jar": ""}, "./gradlew"),
    ],
)
def test_maven_and_gradle_run_once_and_through_a_wrapper_that_is_whole(plan, files, program):
    [command] = commands(plan(files))
    assert {program, "test"} <= set(command.split())


def test_a_change_may_move_gradle_to_kotlin_but_not_drop_its_tests(plan, git_repo):
    assert len(plan(JAVA | {"build.gradle": ""}, {"build.gradle": None, "build.gradle.kts": ""}).steps) == 1
    with pytest.raises(Refuse, match=r"has tests for build\.gradle,"):
        planning.make("repo", git_repo.commit(dict.fromkeys(JAVA)))


def run_last_step(made, command, git_repo, tmp_path):
    checkout = runners.fresh_checkout(Store(git_repo.path, "repo"), git_repo.commit(), tmp_path)
    made.steps = [replace(made.steps[-1], command=command)]
    return steps.run(made, runners.Runner("local", checkout), "", lambda _records: None)


@pytest.mark.parametrize(
    ("test", "ran"),
    [("def test_it(): pass", True), ("import pytest\ndef test_it(): pytest.skip()", False), ("", False)],
)
def test_an_inferred_pytest_must_pass_a_test(plan, git_repo, tmp_path, test, ran):
    made = plan({"test_app.py": test, "pyproject.toml": "[tool.pytest.ini_options]\naddopts = '-qq'"})
    command = PYTEST.replace("python", f"PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 {sys.executable}")
    if ran:
        assert run_last_step(made, command, git_repo, tmp_path)[0]["exit_code"] == 0
    else:
        with pytest.raises(Refuse, match="ran no test"):
            run_last_step(made, command, git_repo, tmp_path)


@pytest.mark.parametrize(
    ("files", "some", "none"),
    [
        (RUST, "test result: ok. 2 passed; 0 failed\ntest result: ok. 0 passed", "test result: ok. 0 passed"),
        (GO, "--- PASS: TestIt (0.00s)", "PASS\nok  \tapp\t0.002s [no tests to run]"),
        (node("node --test"), "# tests 1\n# pass 1\n# fail 0", "# tests 0\n# pass 0\n# fail 0"),
        (MAVEN, SUREFIRE.format(1), SUREFIRE.format(12)),
        (GRADLE, SUITE.format(1), SUITE.format(2)),
        (node("mocha"), "  10 passing (2ms)", "  0 passing (0ms)"),
    ],
)
def test_a_tool_that_exits_0_having_run_no_test_is_refused(plan, git_repo, tmp_path, files, some, none):
    made = plan(files)
    assert run_last_step(made, f"echo '{some}'", git_repo, tmp_path)[0]["exit_code"] == 0
    with pytest.raises(Refuse, match="ran no test"):
        run_last_step(made, f"echo '{none}'", git_repo, tmp_path)
