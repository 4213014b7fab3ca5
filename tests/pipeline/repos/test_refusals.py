"""When git cannot answer, the error gives its reason, and not "no such branch" or "a plain folder"."""

import os
import shutil

import pytest

from brakeline import Refuse
from brakeline.pipeline.repos import default_branch
from brakeline.pipeline.repos.git.command import GitFailed
from brakeline.pipeline.repos.git.store import Store, layout
from brakeline.pipeline.repos.mirrors import mirror
from brakeline.pipeline.repos.repository import Repository
from brakeline.pipeline.review.comparing import merge_base


@pytest.fixture
def repo(site, git_repos):
    return git_repos("repo", {"src/a.py": "1\n"})


def test_a_repository_of_another_user_is_refused_with_the_cure(site, repo, monkeypatch):
    repo.git("clone", "--bare", ".", str(bare := site.folder / "bare.git"))
    monkeypatch.setenv("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    for command in (["scan"], ["review", "--base=main"]):
        assert "--add safe.directory" in site.cli(*command, cwd=repo.path / "src", code=2).stderr
    with pytest.raises(Refuse, match=r"--add safe\.directory"):
        layout(bare)
    with pytest.raises(Refuse, match=r"--add safe\.directory"):
        Store(repo.path, "repo").find("main")
    assert layout(site.folder) == "folder"


@pytest.mark.parametrize(
    ("file", "cause"), [("config", "bad config"), ("index", "index file"), ("HEAD", "not a git repository")]
)
def test_a_damaged_repository_is_not_a_plain_folder(repo, file, cause):
    repo.write({f".git/{file}": "[junk" * 20})
    with pytest.raises(Refuse, match=f"{cause}.*clone it again"):
        layout(repo.path / "src")


def test_a_git_file_that_points_nowhere_is_not_a_plain_folder(repo):
    shutil.rmtree(repo.path / ".git")
    repo.write({".git": "gitdir: ../gone\n"})
    with pytest.raises(Refuse, match=r"gone.*remove its \.git"):
        layout(repo.path)


def test_a_folder_below_gits_ceiling_is_a_plain_folder(repo, monkeypatch):
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(repo.path))
    assert layout(repo.path / "src") == "folder"


def test_a_lost_commit_is_not_an_unrelated_history(repo):
    first, lost, last = repo.git("rev-parse", "HEAD"), repo.commit(), repo.commit()
    repo.write({f".git/objects/{lost[:2]}/{lost[2:]}": None})
    with pytest.raises(Refuse, match=f"{lost}.*clone it again"):
        merge_base(Store(repo.path, "repo"), first, last)


def test_unreadable_branches_are_not_no_branches(repo):
    repo.write({".git/packed-refs": "junk\n"})
    with pytest.raises(Refuse, match=r"packed-refs.*clone it again"):
        default_branch.head(Repository("repo", str(repo.path)), Store(repo.path, "repo"))


def test_a_pull_requests_head_that_cannot_be_fetched_is_not_read_as_it_last_was(repo):
    ref = "refs/pull/7/head"
    repo.git("checkout", "--detach")
    repo.git("update-ref", ref, repo.commit())
    repo.git("checkout", "main")
    mirror(repo.url, None, ref)
    repo.git("checkout", "--detach")
    repo.git("update-ref", ref, repo.commit({"b.py": "2\n"}))
    lost = repo.git("rev-parse", "HEAD:b.py")
    repo.git("checkout", "main")
    repo.write({f".git/objects/{lost[:2]}/{lost[2:]}": None})
    with pytest.raises((Refuse, GitFailed), match="git fetch failed"):
        mirror(repo.url, None, ref)


@pytest.mark.parametrize("ref", ["refs/pull/8/head", "refs/pull/8/head~1", "1" * 40])
def test_what_the_remote_lacks_is_only_absent(repo, ref):
    assert mirror(repo.url, None, ref).find(ref) is None
