"""A gate fails the change that deserves it and no other, and never vouches for code that it did not read."""

import json
import os
import shlex
import subprocess

import pytest

from brakeline import InvalidInput, Refuse
from brakeline.pipeline.scan import limits
from brakeline.pipeline.scan.formats import render
from tests.pipeline.scan.samples import FETCH, TOTALS, places, scan, skips
from tests.support.site import BRAKELINE

pytestmark = pytest.mark.usefixtures("module_site")


def failed(report):
    return [gate["name"] for gate in report["gates"] if not gate["passed"]]


@pytest.mark.parametrize("ref", [None, "topic"])
def test_a_branch_is_not_blamed_for_a_copy_that_main_has_since_removed(git_repo, ref):
    git_repo.commit({"a.py": TOTALS, "b.py": TOTALS})
    git_repo.git("branch", "topic")
    git_repo.commit({"b.py": FETCH})
    git_repo.git("checkout", "topic")
    git_repo.commit({"README": "hello"})
    assert failed(scan(git_repo.path, ref=ref, baseline="main", fail_on_new=True)) == []


def test_a_baseline_with_no_common_commit_is_refused(git_repo):
    git_repo.commit({"a.py": TOTALS})
    git_repo.git("checkout", "--orphan", "other")
    git_repo.commit({"b.py": FETCH})
    with pytest.raises(Refuse, match="main has no commit in common"):
        scan(git_repo.path, baseline="main")


@pytest.mark.parametrize("loosened", ['exclude = ["b.py"]', "min_tokens = 500", "fail_on_new = false"])
def test_a_change_cannot_loosen_its_own_gate(git_repo, loosened):
    git_repo.commit({"a.py": TOTALS, "brakeline.toml": "[scan]\nfail_on_new = true\n"})
    git_repo.write({"b.py": TOTALS, "brakeline.toml": f"[scan]\n{loosened}\n"})
    report = scan(git_repo.path, baseline="main")
    assert failed(report) == ["fail_on_new"]
    assert "is read from the merge base" in render(report, "text")


@pytest.mark.parametrize("section", ['baseline = "HEAD"', ""])
@pytest.mark.parametrize("by_url", [False, True])
def test_a_branch_cannot_choose_its_own_baseline(git_repo, section, by_url):
    git_repo.commit({"a.py": TOTALS, "brakeline.toml": '[scan]\nbaseline = "main"\nfail_on_new = true\n'})
    git_repo.git("checkout", "-b", "topic")
    git_repo.commit({"b.py": TOTALS, "brakeline.toml": f"[scan]\n{section}\n"})
    if by_url:
        git_repo.git("checkout", "main")
    assert failed(scan(git_repo.url, ref="topic") if by_url else scan(git_repo.path)) == ["fail_on_new"]


def test_a_branch_with_a_history_of_its_own_is_scanned_without_mains_baseline(git_repo):
    git_repo.commit({"a.py": TOTALS, "brakeline.toml": '[scan]\nbaseline = "main"\n'})
    git_repo.git("checkout", "--orphan", "pages")
    git_repo.commit({"brakeline.toml": None})
    assert scan(git_repo.path)["options"]["baseline"] is None


@pytest.mark.parametrize("options", [{"staged": True}, {"baseline": "main"}])
def test_a_change_that_repairs_the_settings_gets_the_defaults_and_its_own_gates(git_repo, options):
    git_repo.commit({"a.py": TOTALS, "brakeline.toml": "[scan"})
    git_repo.write({"b.py": TOTALS, "brakeline.toml": '[scan]\nfail_on_new = true\nexclude = ["b.py"]\n'})
    git_repo.git("add", ".")
    report = scan(git_repo.path, **options)
    assert failed(report) == ["fail_on_new"]
    assert "the defaults and this change's gates apply: brakeline.toml in" in render(report, "text")


@pytest.mark.parametrize("baseline", [None, "main"])
def test_during_a_merge_only_a_copy_that_neither_side_has_is_new(git_repo, baseline):
    git_repo.commit({"a.py": TOTALS, "f.py": FETCH})
    git_repo.git("branch", "topic")
    git_repo.commit({"b.py": TOTALS, "f.py": "A = 1\n" + FETCH})
    git_repo.git("checkout", "topic")
    git_repo.commit({"README": "hello"})
    git_repo.git("merge", "--no-commit", "main")
    options = {"staged": True, "fail_on_new": True, "baseline": baseline}
    assert failed(scan(git_repo.path, **options)) == []
    git_repo.write({"g.py": FETCH})
    git_repo.git("add", ".")
    assert failed(scan(git_repo.path, **options)) == ["fail_on_new"]


def test_a_change_can_bring_a_gate(git_repo):
    git_repo.commit({"a.py": TOTALS})
    git_repo.write({"b.py": TOTALS, "brakeline.toml": '[scan]\nbaseline = "main"\nfail_on_new = true\n'})
    assert failed(scan(git_repo.path)) == ["fail_on_new"]


def test_a_gate_that_read_no_file_does_not_pass(git_repo):
    git_repo.write({"solver.f90": "end\n", "a.py": TOTALS})
    assert failed(scan(git_repo.path, exclude=["*.py"], fail_over=0)) == ["complete"]
    assert failed(scan(git_repo.path, exclude=["*.py"])) == []


def test_a_commit_of_tests_alone_passes_and_they_are_listed_as_skipped(git_repo):
    git_repo.write({"tests/test_a.py": TOTALS, "a.lua": ""})
    git_repo.git("add", ".")
    report = scan(git_repo.path, staged=True, fail_on_new=True, tests="skip")
    assert failed(report) == []
    assert "test code (1).\n   tests/test_a.py: test code" in render(report, "text")


@pytest.mark.parametrize("options", [{"baseline": "main"}, {"staged": True}])
def test_code_moved_into_the_scanned_folder_is_not_new_and_code_copied_there_is(git_repo, options):
    git_repo.commit({"pkg/a.py": TOTALS, "pkg/b.py": TOTALS, "f.py": FETCH, "g.py": FETCH})
    git_repo.git("mv", "pkg", "lib")
    assert failed(scan(git_repo.path / "lib", fail_on_new=True, exclude=["old/"], **options)) == []
    git_repo.write({"lib/f.py": FETCH, "lib/g.py": FETCH})
    git_repo.git("add", ".")
    assert scan(git_repo.path / "lib", **options)["summary"]["new_groups"] == 1


def test_fail_on_unread_counts_all_that_nobody_chose_to_leave_out(git_repo, monkeypatch):
    monkeypatch.setattr(limits, "FILE_BYTES", 1000)
    unread = {"big.py": TOTALS * 5, "nul.py": "\0", "solver.f90": "end\n"}
    git_repo.write(unread | {"a.py": TOTALS, "vendor/b.py": "", "gen.py": "# @generated\n", "README.md": ""})
    report = scan(git_repo.path, fail_on_unread=True)
    assert failed(report) == ["fail_on_unread"]
    assert ([each["path"] for each in report["unread"]], report["summary"]["unread"]) == (list(unread), 3)
    assert "nul.py (binary), solver.f90 (Fortran)" in report["gates"][0]["message"]
    assert failed(scan(git_repo.path, fail_on_unread=True, exclude=list(unread))) == []


@pytest.mark.parametrize("options", [{}, {"ref": "main"}, {"baseline": "main"}, {"staged": True}])
def test_a_subfolder_takes_the_roots_settings_and_its_paths_lead_from_the_root(git_repo, options):
    files = {f"apps/svc/{name}.py": TOTALS for name in ("a", "b", "old")}
    git_repo.commit(files | {"brakeline.toml": '[scan]\nexclude = ["/apps/svc/old.py"]\n'})
    report = scan(git_repo.path / "apps" / "svc", **options)
    assert skips(report) == {"old.py": "excluded"}
    [result] = json.loads(render(report, "sarif"))["runs"][0]["results"]
    assert result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"] == "apps/svc/a.py"
    assert "a module in apps/svc/ and" in result["message"]["text"]
    issues = json.loads(render(report, "codequality"))
    assert [issue["location"]["path"] for issue in issues] == ["apps/svc/a.py", "apps/svc/b.py"]
    assert "a module in apps/svc/ and" in issues[0]["description"]


def test_code_quality_has_an_issue_for_each_copy_that_outlives_a_shifted_line(git_repo):
    def issues(files):
        git_repo.write(files)
        return json.loads(render(scan(git_repo.path), "codequality"))

    before, after = issues({"a.py": TOTALS * 2, "b.py": TOTALS}), issues({"b.py": "\n\n" + TOTALS})
    assert len({issue["fingerprint"] for issue in before}) == 3
    assert [issue["fingerprint"] for issue in before] == [issue["fingerprint"] for issue in after]
    assert after[2]["location"] == {"path": "b.py", "lines": {"begin": 3, "end": 11}}
    assert (after[2]["check_name"], after[2]["severity"]) == ("duplicate-exact", "minor")
    assert "also at a.py:1-9" in after[2]["description"]


def test_staged_reads_the_index_and_not_the_files(git_repo):
    git_repo.commit({"a.py": TOTALS, "f.py": FETCH})
    git_repo.write({"b.py": TOTALS})
    assert failed(scan(git_repo.path, staged=True, fail_on_new=True)) == []
    git_repo.git("add", "b.py")
    git_repo.write({"b.py": FETCH})
    report = scan(git_repo.path, staged=True, fail_on_new=True)
    assert failed(report) == ["fail_on_new"]
    assert list(map(places, report["groups"])) == [[("a.py", 1, 9), ("b.py", 1, 9)]]


def test_before_the_first_commit_all_that_is_staged_is_new(git_repo):
    git_repo.write({"a.py": TOTALS, "b.py": TOTALS})
    git_repo.git("add", ".")
    assert failed(scan(git_repo.path, staged=True, fail_on_new=True)) == ["fail_on_new"]
    assert failed(scan(git_repo.path, staged=True, fail_on_new=True, exclude=["*"])) == ["complete"]


def test_staged_is_refused_where_there_is_no_index_to_read(git_repo, tmp_path_factory):
    for location, options, said in [
        (tmp_path_factory.mktemp("plain"), {}, "needs a git work tree"),
        (git_repo.url, {}, "must be on this machine"),
        (git_repo.path, {"ref": "main"}, "give one of them"),
    ]:
        with pytest.raises((InvalidInput, ValueError), match=said):
            scan(location, staged=True, **options)


def test_as_a_hook_it_sees_what_commit_all_stages(module_site, git_repo):
    git_repo.commit({"a.py": TOTALS, "b.py": FETCH})
    hook = git_repo.path / ".git" / "hooks" / "pre-commit"
    hook.parent.mkdir(exist_ok=True)
    hook.write_text(f"#!/bin/sh\n{shlex.join(BRAKELINE)} scan --staged --fail-on-new --tests count\n")
    hook.chmod(0o755)
    git_repo.write({"b.py": TOTALS})
    command = ["git", "-c", "user.name=a", "-c", "user.email=a@example.com", "commit", "-am", "Copy"]
    environment = os.environ | module_site.environment()
    done = subprocess.run(command, cwd=git_repo.path, env=environment, capture_output=True, text=True)
    assert done.returncode == 1
    assert "b.py:1-9  totals  (new)" in done.stderr
