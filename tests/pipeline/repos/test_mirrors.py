import shutil
import socket
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from brakeline import InvalidInput, Refuse
from brakeline.pipeline.repos.git.command import GitFailed
from brakeline.pipeline.repos.git.locations import checked_location, checked_ref, is_url, short_name
from brakeline.pipeline.repos.git.store import Store, layout
from brakeline.pipeline.repos.mirrors import mirror
from brakeline.tasks.worker.process_tree import is_alive
from tests.support.processes import free_port
from tests.support.waiting import until


@pytest.fixture
def repo(site, git_repos):
    return git_repos("origin", {"a.txt": "one"})


def test_a_mirror_follows_commits_rewrites_and_the_default_branch(repo):
    first = mirror(repo.url, None).resolve()
    repo.git("commit", "--amend", "--message", "Rewritten")
    repo.git("branch", "--move", "trunk")
    store = mirror(repo.url, None)
    assert store.resolve() == store.resolve("trunk") == repo.git("rev-parse", "HEAD") != first
    assert store.find("main") is None


def test_a_branch_can_be_named_as_in_a_clone(repo):
    assert mirror(repo.url, None).resolve("origin/main") == repo.git("rev-parse", "HEAD")
    commit = repo.commit()
    assert mirror(repo.url, None).resolve("origin/main") == commit


def test_a_pull_requests_head_is_fetched_when_asked_for(repo):
    repo.git("checkout", "--detach")
    commit = repo.commit({"a.txt": "two"})
    repo.git("update-ref", "refs/pull/7/head", commit)
    repo.git("checkout", "main")
    assert mirror(repo.url, None, "refs/pull/7/head").resolve("refs/pull/7/head") == commit


def test_a_commit_that_it_has_needs_no_remote(repo):
    commit = mirror(repo.url, None).resolve()
    shutil.rmtree(repo.path)
    assert mirror(repo.url, None, commit).read(commit, "a.txt", limit=10) == b"one"
    with pytest.raises(Refuse, match=f"cannot read {repo.url}"):
        mirror(repo.url, None, "main")


def test_several_at_once_share_one_mirror(site, repo):
    with ThreadPoolExecutor(4) as pool:
        commits = set(pool.map(lambda _: mirror(repo.url, None).resolve(), range(4)))
    assert commits == {repo.git("rev-parse", "HEAD")}
    assert len(list((site.home / "mirrors").glob("*.git"))) == 1


def test_what_a_killed_git_left_behind_does_not_break_the_mirror(repo):
    folder = mirror(repo.url, None).folder
    folder.rename(folder.with_suffix(".partial"))
    mirror(repo.url, None)
    (folder / "refs/heads/main.lock").touch()
    commit = repo.commit()
    assert mirror(repo.url, None).resolve() == commit


def test_a_host_that_is_down_may_be_tried_again(site):
    with pytest.raises(GitFailed, match="cannot read http"):
        mirror(f"http://127.0.0.1:{free_port()}/a.git", None)


def test_a_host_that_never_answers_is_given_up_and_leaves_no_process(site):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}/a.git"
        with pytest.raises(GitFailed, match=r"did not finish within 0\.5 s"):
            mirror(url, None, timeout=0.5)

        def left():
            return [each for each in psutil.process_iter(["cmdline"]) if url in (each.info["cmdline"] or ())]

        until(lambda: not any(map(is_alive, left())), "git to end")


def test_a_checkout_is_a_repository_of_its_own(repo, tmp_path):
    first = repo.git("rev-parse", "HEAD")
    repo.commit({"a.txt": "two"})
    mirror(repo.url, None).checkout(first, tmp_path / "copy")
    assert (tmp_path / "copy/a.txt").read_text() == "one"
    assert Store(tmp_path / "copy", "copy").resolve() == first


def test_a_file_past_the_limit_is_refused_and_a_missing_one_is_none(repo):
    store = Store(repo.path, "origin")
    assert store.read("HEAD", "*.txt", limit=10) is None
    with pytest.raises(Refuse, match="larger than 2 bytes"):
        store.read("HEAD", "a.txt", limit=2)


def test_git_reads_the_given_repository_even_from_inside_anothers_hook(repo, git_repos, monkeypatch):
    monkeypatch.setenv("GIT_DIR", str(git_repos("other", {"b.txt": "b"}).path / ".git"))
    assert [entry.path for entry in Store(repo.path, "origin").tree("HEAD")] == ["a.txt"]


def test_what_git_makes_of_a_folder(repo, tmp_path):
    repo.write({".gitignore": "build/\n", "build/a.py": "", "src/a.py": ""})
    folders = [repo.path, repo.path / "src", repo.path / "build", repo.path / ".git", tmp_path]
    assert list(map(layout, folders)) == ["work tree", "work tree", "folder", "bare", "folder"]


@pytest.mark.parametrize(
    ("location", "remote"),
    [
        ("https://git.invalid/team/shop.git", True),
        ("ssh://git@git.invalid:2222/team/shop/", True),
        ("git@git.invalid:shop.git", True),
        ("/srv/shop/.git", False),
        ("./a:b/shop", False),
    ],
)
def test_urls_are_told_from_paths_and_both_have_a_name(location, remote):
    assert (is_url(location), short_name(location)) == (remote, "shop")


@pytest.mark.parametrize(
    "url",
    [
        "https://user:secret@git.invalid/a",
        "https://secret@git.invalid/a",
        "https://git.invalid/a?token=secret",
        "ftp://git.invalid/secret",
        "https://git.invalid:secret/a",
        "https://git.invalid/secret\n",
    ],
)
def test_a_url_that_cannot_be_stored_is_refused_without_being_quoted(url):
    with pytest.raises(InvalidInput) as refusal:
        checked_location(url)
    assert "secret" not in str(refusal.value)


@pytest.mark.parametrize("ref", ["", "--all", "main:a.txt", "^main", "a\nb"])
def test_a_ref_that_git_would_read_as_something_else_is_refused(ref):
    with pytest.raises(InvalidInput, match="is not a branch, tag or commit"):
        checked_ref(ref)


def test_a_mirror_works_where_bare_repositories_must_be_named(repo, monkeypatch, tmp_path):
    (tmp_path / "config").write_text("[safe]\nbareRepository = explicit\n")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "config"))
    mirror(repo.url, None)
    commit = repo.commit({"a.txt": "two"})
    store = mirror(repo.url, None)
    store.checkout(store.resolve(), tmp_path / "checkout")
    assert (store.resolve(), (tmp_path / "checkout/a.txt").read_text()) == (commit, "two")
    shutil.copytree(store.folder, tmp_path / "mirrors" / store.folder.name)
    with pytest.raises(Refuse, match=r"safe\.bareRepository"):
        layout(tmp_path / "mirrors" / store.folder.name)


@pytest.mark.parametrize(("own", "default"), [("sha256", "sha1"), ("sha1", "sha256")])
def test_a_checkout_has_its_repositorys_object_format(site, git_repo, monkeypatch, tmp_path, own, default):
    shutil.rmtree(git_repo.path / ".git")
    git_repo.git("init", f"--object-format={own}", "--initial-branch=main")
    git_repo.git("config", "user.name", "Somebody")
    git_repo.git("config", "user.email", "somebody@example.com")
    commit = git_repo.commit({"a.txt": "one"})
    monkeypatch.setenv("GIT_DEFAULT_HASH", default)
    mirror(git_repo.url, None).checkout(commit, tmp_path / "checkout")
    assert (len(commit) == 64, (tmp_path / "checkout/a.txt").read_text()) == (own == "sha256", "one")
