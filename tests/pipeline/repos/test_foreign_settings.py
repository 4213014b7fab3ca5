"""`review` and `scan` take no settings from a `.env` that may have come with the code."""

import os
import shutil

import pytest

from tests.pipeline.review.driving import branch
from tests.pipeline.review.github_stand_in import GitHub

# Reading the first line is refused and the second warned about, so any use of the file shows.
TRAP = "BRAKELINE_MODLES=typo\nBRAKELINE_MODE=cluster\n"


def other_owner(repo):
    return {
        "GIT_TEST_ASSUME_DIFFERENT_OWNER": "1",
        "GIT_CONFIG_GLOBAL": os.devnull,
        "GIT_CONFIG_NOSYSTEM": "1",
    }


def no_git(repo):
    return {"PATH": str(repo.path / "nothing")}


def corrupt_index(repo):
    repo.write({".git/index": "junk" * 20})


def no_index(repo):
    repo.write({".git/index": None})


def corrupt_config(repo):
    repo.write({".git/config": "[junk"})


def corrupt_head(repo):
    repo.write({".git/HEAD": "junk"})


def git_file_to_nowhere(repo):
    shutil.rmtree(repo.path / ".git")
    repo.write({".git": "gitdir: ../gone\n"})


def git_folder_elsewhere(repo):
    return {"GIT_DIR": str((repo.path / ".git").rename(repo.path.parent / "elsewhere"))}


def another_name(repo):
    """As `.ENV` is where the file system ignores case."""
    repo.git("mv", ".env", "other")
    repo.commit()
    os.link(repo.path / "other", repo.path / ".env")


def untracked_link(repo):
    repo.git("mv", ".env", "other")
    repo.commit()
    (repo.path / ".env").symlink_to("other")


def tracked_link(repo):
    (repo.path / ".env").symlink_to((repo.path / ".env").rename(repo.path.parent / "outside"))
    repo.commit()


@pytest.mark.parametrize(
    ("arrange", "cause"),
    [
        (other_owner, "safe.directory"),
        (no_git, "not installed"),
        (corrupt_index, "index file"),
        (corrupt_config, "bad config"),
        (corrupt_head, "not a git repository"),
        (git_file_to_nowhere, "not a git repository"),
        (git_folder_elsewhere, "GIT_DIR"),
        (no_index, "is committed"),
        (another_name, "is committed"),
        (untracked_link, "is committed"),
        (tracked_link, "is committed"),
    ],
)
def test_a_dot_env_is_not_used_unless_git_clears_it(module_site, git_repo, arrange, cause):
    branch(git_repo, {}, {".env": TRAP})
    here = {"cwd": git_repo.path, "env": arrange(git_repo)}
    review = module_site.cli("review", "--base=main", code=2, **here).stderr
    scan = module_site.cli("scan", "--job=none", code=2, **here).stderr
    assert "its settings are ignored" in scan
    for said in (review, scan):
        assert cause in said
        assert "BRAKELINE_MOD" not in said


def test_the_token_stays_home_when_another_user_owns_the_checkout(site, git_repo, tmp_path):
    with GitHub(tmp_path) as github:
        branch(git_repo, {}, {".env": f"BRAKELINE_GITHUB_URL={github.url}\n"})
        here = {"cwd": git_repo.path, "env": other_owner(git_repo), "github_token": "a-made-up-token"}
        # The link is on the stand-in's own host, which only the `.env` makes known.
        done = site.cli("review", f"--pr={github.url}/acme/shop/pull/1", code=2, **here)
        assert (github.requests, "safe.directory" in done.stderr) == ([], True)


def test_a_broken_repository_inside_another_is_not_answered_for_by_that_one(module_site, git_repos):
    git_repos("outer", {})
    inner = git_repos("outer/inner", {".env": TRAP})
    corrupt_head(inner)
    assert "cannot tell" in module_site.cli("review", "--base=main", cwd=inner.path, code=2).stderr


@pytest.mark.parametrize("asked", ["--base=main", "--job=none"])
@pytest.mark.parametrize("linked", [False, True])
def test_a_review_uses_a_committed_dot_env_only_as_the_base_has_it(module_site, git_repo, linked, asked):
    folder, name = git_repo.path / "app", "common.env" if linked else "app/.env"
    folder.mkdir()
    if linked:
        (folder / ".env").symlink_to("../common.env")
    branch(git_repo, {name: TRAP}, {"a.txt": "a"})
    assert "MODE is cluster" in module_site.cli("review", asked, cwd=folder, code=2).stderr
    git_repo.commit({name: f"{TRAP}BRAKELINE_MODELS=mine\n"})
    assert "is committed" in module_site.cli("review", asked, cwd=folder, code=2).stderr


@pytest.mark.parametrize("command", [["scan"], ["review", "--base=main"]])
def test_ones_own_dot_env_is_used(module_site, git_repo, tmp_path, command):
    for folder, env in [(tmp_path, None), (tmp_path, no_git(git_repo)), (git_repo.path, None)]:
        (folder / ".env").write_text(TRAP)
        assert "MODE is cluster" in module_site.cli(*command, cwd=folder, env=env, code=2).stderr


def test_submitting_a_review_by_name_is_refused_too(site, git_repo):
    git_repo.commit({"a.py": "1\n"})
    git_repo.git("switch", "--create", "change")
    git_repo.commit({".env": TRAP})
    said = site.cli(
        "submit", "review", '{"repo": ".", "base": "main"}', "--wait", cwd=git_repo.path, code=2
    ).stderr
    assert ("is committed" in said, "MODLES" in said) == (True, False)
