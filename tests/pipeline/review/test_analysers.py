"""Real ruff through the real runners, and the SARIF that other tools write."""

from dataclasses import replace

import pytest

import brakeline
from brakeline import Refuse
from brakeline.pipeline.review import analysers
from brakeline.pipeline.review.options import Analyser
from tests.pipeline.review.driving import RUFF, branch, change_of

pytestmark = pytest.mark.usefixtures("module_site")

BEFORE = {"old.py": "import os\n\nx = 1\n", "untouched.py": "import re\n"}
AFTER = {"old.py": "import os\n\nx = missing\n", "dir é/new 100%.py": "import sys\r\n"}
EMPTY = """echo '{"runs": [{"tool": {"driver": {}}, "results": []}]}'"""


@pytest.fixture
def change(git_repo):
    return change_of(branch(git_repo, BEFORE | {"brakeline.toml": RUFF}, AFTER))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"runner": "sandbox"},
        {
            "command": "echo noise; ruff check --select F --output-format sarif -o 'a b.sarif'",
            "output": "a b.sarif",
        },
    ],
    ids=["local", "sandbox", "to a file"],
)
def test_ruff_is_kept_to_the_changed_lines(change, tmp_path, options):
    outcome = analysers.examine(change.config.analysers[0].model_copy(update=options), change, tmp_path)
    found = {(each.path, each.line, each.rule) for each in outcome.findings}
    assert found == {("old.py", 3, "ruff/F821"), ("dir é/new 100%.py", 1, "ruff/F401")}
    [dropped] = outcome.dropped
    assert (dropped["path"], dropped["line"], dropped["reason"]) == ("old.py", 1, "not on a changed line")


def test_a_fork_a_strangers_url_and_an_operator_each_force_the_sandbox(change, tmp_path):
    outside = tmp_path / "written"
    analyser = Analyser(name="probe", command=f"touch {outside}; {EMPTY}", runner="local")

    def escapes(of):
        outside.unlink(missing_ok=True)
        (tmp_path / "work").mkdir(exist_ok=True)
        analysers.examine(analyser, of, tmp_path / "work")
        return outside.exists()

    assert escapes(change)
    assert not escapes(replace(change, from_fork=True))
    brakeline.add_repo("strict", change.repository.location, require_sandbox=True)
    assert not escapes(replace(change, repository=replace(change.repository, name="strict", registered=True)))
    stranger = replace(change.repository, location="https://example.invalid/a/b.git")
    assert not analysers._is_trusted(replace(change, repository=stranger))


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"command": "no-such-analyser"}, "exited with 127 and wrote no valid SARIF"),
        ({"command": "echo '{\"runs\": 3}'"}, "exited with 0 and wrote no valid SARIF"),
        ({"command": "sleep 60", "timeout": 1}, "time limit of 1 s"),
        ({"command": "true", "output": "planted.sarif"}, "no valid SARIF"),
    ],
)
def test_an_analyser_that_gives_nothing_is_never_taken_for_clean(git_repo, tmp_path, options, said):
    change = change_of(branch(git_repo, {}, {"planted.sarif": EMPTY[6:-1]}))
    with pytest.raises(Refuse, match=said):
        analysers.examine(Analyser(name="x", **options), change, tmp_path)


def test_the_spellings_that_sarif_allows_are_all_read(change, tmp_path):
    def result(artifact, region=None, **more):
        place = {"artifactLocation": artifact, "region": region or {"startLine": 3}}
        return {"ruleId": "R", "message": {"text": "t"}, "locations": [{"physicalLocation": place}], **more}

    here = {"uri": "old.py"}
    rule = {"id": "R", "defaultConfiguration": {"level": "note"}, "messageStrings": {"m": {"text": "no {0}"}}}
    run = {
        "tool": {"driver": {"rules": [rule]}},
        "originalUriBaseIds": {"ROOT": {"uri": f"{tmp_path.as_uri()}/"}},
        "artifacts": [{"location": {"uri": "./old.py"}}],
        "results": [
            result({"uri": "old.py", "uriBaseId": "ROOT"}, level="error"),
            result({"index": 0}, ruleIndex=0, message={"id": "m", "arguments": ["x"]}),
            result(here, {"startLine": 1, "endLine": 3}, level="warning"),
            result(here, suppressions=[{"kind": "inSource"}]),
            result(here, kind="pass"),
            result({"uri": "../old.py"}),
            {"message": {"text": "nowhere"}},
        ],
    }
    analyser = Analyser(name="x", command="x")
    outcome = analysers.read_sarif({"runs": [run]}, analyser, change, tmp_path)
    found = [(each.line, each.severity, each.title) for each in outcome.findings]
    assert (found, outcome.unread) == ([(3, "high", "t"), (3, "low", "no x"), (3, "medium", "t")], {})
    run["invocations"] = [{"executionSuccessful": False}]
    assert analysers.read_sarif({"runs": [run]}, analyser, change, tmp_path).unread.keys() == AFTER.keys()


@pytest.mark.parametrize(
    ("uri", "found", "unread"),
    [
        ("a.py", ["web/a.py"], []),
        ("file:///src/web/a.py", ["web/a.py"], []),
        ("b.py", [], ["web/b.py"]),
        ("c.py", [], []),
        ("/src/api/b.py", [], []),
    ],
)
def test_a_path_from_another_folder_is_placed_or_makes_the_review_partial(git_repo, uri, found, unread):
    after = dict.fromkeys(("web/a.py", "web/b.py", "web/c.py"), "x = 1\n")
    change = change_of(branch(git_repo, {"api/b.py": "", "c.py": ""}, after))
    place = {"physicalLocation": {"artifactLocation": {"uri": uri}, "region": {"startLine": 1}}}
    run = {"tool": {"driver": {}}, "results": [{"message": {"text": "bad"}, "locations": [place]}]}
    outcome = analysers.read_sarif({"runs": [run]}, Analyser(name="x", command="x"), change, git_repo.path)
    assert ([each.path for each in outcome.findings], list(outcome.unread)) == (found, unread)
