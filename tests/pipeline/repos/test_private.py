import os
import pty
import select
import subprocess
import sys

import pytest

from brakeline import InvalidInput, Refuse
from brakeline.pipeline.repos.credentials import login
from brakeline.pipeline.repos.mirrors import mirror
from tests.pipeline.repos.remotes import HttpRemote, SshRemote, new_key
from tests.pipeline.scan.samples import TOTALS
from tests.support.waiting import PATIENCE

TOKEN = "open sesame $(and) 'more' 7f3a"


@pytest.fixture
def repo(git_repos):
    return git_repos("private", {"a.py": TOTALS, "b.py": TOTALS})


@pytest.fixture
def http(repo):
    with HttpRemote(repo.path.parent, TOKEN) as server:
        yield server


@pytest.fixture(scope="module")
def sshd(tmp_path_factory):
    server = SshRemote(tmp_path_factory.mktemp("sshd"))
    yield server
    server.teardown()


@pytest.fixture
def ssh_url(sshd, repo, monkeypatch):
    monkeypatch.setenv("GIT_SSH_COMMAND", sshd.client())
    return f"{sshd.url}{repo.path}"


def files_holding(folder, secret):
    return [path for path in folder.rglob("*") if path.is_file() and secret.encode() in path.read_bytes()]


def test_only_the_worker_holds_the_token_and_it_is_written_nowhere(any_site, http):
    any_site.start_worker(credential_deploy=TOKEN, log_level="debug")
    any_site.cli("repo", "add", "private", f"{http.url}/private", "--credential", "deploy")
    report = any_site.json("scan", "private", "--format", "json")
    assert [member["repo"] for member in report["groups"][0]["members"]] == ["private", "private"]
    assert set(http.logins) == {f"x-access-token:{TOKEN}"}
    assert TOKEN not in any_site.cli("jobs", "show", report["job_id"], "--json").stdout
    assert files_holding(any_site.folder, TOKEN) == []


def test_a_scan_clones_with_an_ssh_key(site, sshd, ssh_url):
    site.cli("repo", "add", "private", ssh_url, "--credential", "deploy")
    report = site.json("scan", "private", "--format", "json", credential_deploy_ssh_key=sshd.key)
    assert report["summary"]["groups"] == 1
    assert files_holding(site.home, sshd.key.read_text().split("\n")[2]) == []


def test_later_fetches_log_in_too_under_the_given_user_name(site, http, repo):
    site.configure(credential_deploy=TOKEN, credential_deploy_username="oauth2")
    mirror(f"{http.url}/private", "deploy")
    commit = repo.commit({"c.py": TOTALS})
    assert mirror(f"{http.url}/private", "deploy").resolve() == commit
    assert set(http.logins) == {f"oauth2:{TOKEN}"}


def test_a_wrong_token_is_refused_once_and_not_quoted(site, http):
    site.cli("repo", "add", "private", f"{http.url}/private", "--credential", "deploy")
    done = site.cli("scan", "private", code=2, credential_deploy="not-the-token")
    assert "Authentication failed" in done.stderr
    assert http.logins == ["x-access-token:not-the-token"]
    assert "not-the-token" not in done.stderr
    assert files_holding(site.folder, "not-the-token") == []


def test_a_job_without_the_credential_cannot_read_what_another_fetched(site, http):
    site.configure(credential_deploy=TOKEN)
    commit = mirror(f"{http.url}/private", "deploy").resolve()
    with pytest.raises(Refuse, match="could not read Username"):
        mirror(f"{http.url}/private", None, commit)


def test_the_token_does_not_follow_a_redirect(site, http, repo):
    site.configure(credential_deploy=TOKEN)
    with HttpRemote(repo.path.parent, TOKEN) as elsewhere, pytest.raises(Refuse):
        http.moved_to = elsewhere.url
        mirror(f"{http.url}/private", "deploy")
    assert elsewhere.logins == []


def test_the_users_own_helper_is_not_given_the_token_to_save(site, http, monkeypatch):
    (site.folder / "gitconfig").write_text(f"[credential]\nhelper = store --file {site.folder}/saved\n")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(site.folder / "gitconfig"))
    site.configure(credential_deploy=TOKEN)
    mirror(f"{http.url}/private", "deploy")
    assert not (site.folder / "saved").exists()


@pytest.mark.parametrize(
    ("url", "held", "message"),
    [
        ("https://git.invalid/a", {}, "set BRAKELINE_CREDENTIAL_DEPLOY to a token"),
        ("https://git.invalid/a", {"credential_deploy_ssh_key": "key"}, "has no token"),
        ("git@git.invalid:a", {"credential_deploy": TOKEN}, "has no SSH key"),
        ("http://git.invalid/a", {"credential_deploy": TOKEN}, "not sent unencrypted"),
    ],
)
def test_a_credential_that_does_not_fit_is_refused_before_git_runs(site, url, held, message):
    site.configure(**held)
    with pytest.raises(InvalidInput, match=message):
        login(url, "deploy")


def test_another_key_is_refused(site, ssh_url):
    site.configure(credential_deploy_ssh_key=new_key(site.folder / "other"))
    with pytest.raises(Refuse, match="Permission denied"):
        mirror(ssh_url, "deploy")


def test_a_missing_key_file_is_named(site, ssh_url):
    site.configure(credential_deploy_ssh_key=site.folder / "absent")
    with pytest.raises(InvalidInput, match=r"cannot read .*absent"):
        mirror(ssh_url, "deploy")


# Git and SSH ask on the controlling terminal, so only a process that has one can show that they do not.
_AT_A_TERMINAL = """
import fcntl, os, sys, termios
from brakeline import Refuse
from brakeline.pipeline.repos.mirrors import mirror
fcntl.ioctl(0, termios.TIOCSCTTY)
try:
    mirror(sys.argv[1], sys.argv[2] or None)
except Refuse as error:
    print(error)
"""


@pytest.mark.parametrize(
    ("question", "refusal"),
    [
        ("user name", "terminal prompts disabled"),
        ("password", "Permission denied"),
        ("passphrase", "Permission denied"),
        ("host key", "Host key verification failed"),
    ],
)
def test_git_never_prompts(site, http, sshd, ssh_url, question, refusal):
    url = f"{http.url}/private" if question == "user name" else ssh_url
    environment = site.environment(credential_locked_ssh_key=sshd.locked_key)
    environment["GIT_SSH_COMMAND"] = sshd.client(known=question != "host key")
    screen, terminal = pty.openpty()
    try:
        done = subprocess.run(
            [sys.executable, "-c", _AT_A_TERMINAL, url, "locked" if question == "passphrase" else ""],
            stdin=terminal,
            capture_output=True,
            text=True,
            env=environment,
            start_new_session=True,
            timeout=PATIENCE,
        )
        assert select.select([screen], [], [], 0)[0] == []
    finally:
        os.close(screen)
        os.close(terminal)
    assert refusal in done.stdout, done.stderr
