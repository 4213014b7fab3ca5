"""Both runners, with real processes and real bubblewrap."""

import os
import shutil
import socket
import sys
import tracemalloc
import zipfile
from pathlib import Path

import pytest

from brakeline import Refuse
from brakeline.pipeline.repos.git.store import Store
from brakeline.pipeline.repos.running import runners
from brakeline.pipeline.repos.running.runners import Runner
from tests.pipeline.verify.sleepers import alive, escapes, new_marker
from tests.support.waiting import PATIENCE, until

both = pytest.mark.parametrize("name", runners.NAMES)


@pytest.fixture
def checkout(site, git_repo):
    (workdir := site.home / "work").mkdir(parents=True)
    commit = git_repo.commit({"file": "committed"})
    git_repo.commit({"file": "later"})
    return runners.fresh_checkout(Store(git_repo.path, "repo"), commit, workdir)


def run(name, checkout, command, **options):
    return Runner(name, checkout, **options).run(command, PATIENCE)


@both
def test_a_command_runs_in_the_commit_and_reports_how_it_ended(name, checkout):
    runner = Runner(name, checkout)
    ran = runner.run(r"cat file - ; printf ' \377' >&2; exit 7", PATIENCE)
    assert (ran.exit_code, ran.output, ran.timed_out) == (7, "committed \ufffd", False)
    assert runner.run("kill -9 $$", PATIENCE).exit_code == 137
    ran = runner.run("echo out; echo err >&2", PATIENCE, capture=4)
    assert (ran.stdout, ran.output) == (b"out\n", "err\n")
    assert runner.run("echo out", PATIENCE, capture=3).stdout is None


@both
def test_the_environment_is_clean_but_for_what_the_operator_lists(name, checkout, site, monkeypatch):
    site.configure(api_token="brakelines-own", verify_env="NPM_TOKEN")
    for variable, value in {"CLOUD_SECRET": "unlisted", "COLOUR": "green", "NPM_TOKEN": "npm-12345"}.items():
        monkeypatch.setenv(variable, value)
    output = run(name, checkout, "env", passed=["COLOUR", "NPM_TOKEN", "BRAKELINE_API_TOKEN"]).output
    assert {"COLOUR=green", "NPM_TOKEN=***"} <= set(output.splitlines())
    assert "BRAKELINE" not in output and "unlisted" not in output
    assert f"HOME={checkout.parent}/" in output


@both
def test_pip_installs_into_a_python_of_the_checks_own(name, checkout, monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    with zipfile.ZipFile(checkout / "planted-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("planted.py", "print(__file__)")
        wheel.writestr("planted-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: planted\nVersion: 1\n")
        wheel.writestr("planted-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr("planted-1.dist-info/RECORD", "")
    runner = Runner(name, checkout)
    assert runner.run("pip install --no-index *.whl", PATIENCE).exit_code == 0
    assert runner.run("python3 -m planted", PATIENCE).output.startswith(str(checkout.parent))
    assert "No module named 'celery'" in runner.run("python -c 'import celery'", PATIENCE).output


@both
@pytest.mark.parametrize("ending", ["exit", "timeout", "interruption"])
def test_no_process_outlives_its_command(name, checkout, ending):
    marker, runner = new_marker(), Runner(name, checkout)

    def once_both_run(_output):
        until(lambda: len(alive(marker)) == 2)
        if ending == "interruption":
            raise KeyboardInterrupt
        (checkout / "seen").touch()

    command = f"{escapes(marker)}; echo; until [ -e seen ]; do sleep 0.02; done; " + "wait" * (
        ending != "exit"
    )
    if ending == "interruption":
        with pytest.raises(KeyboardInterrupt):
            runner.run(command, PATIENCE, echo=once_both_run)
    elif ending == "exit":
        assert runner.run(command, PATIENCE, echo=once_both_run).exit_code == 0
    else:
        assert runner.run(command, 0.7).timed_out
    until(lambda: not alive(marker), timeout=10)


def test_a_command_that_kills_its_supervisor_is_still_ended(checkout):
    marker = new_marker()
    assert run("local", checkout, f"sleep {marker} & kill -9 $PPID; wait").exit_code == 137
    until(lambda: not alive(marker), timeout=10)


def test_a_gigabyte_of_output_costs_little_memory_and_keeps_its_end(checkout):
    runner, echoed = Runner("local", checkout), []
    tracemalloc.start()
    ran = runner.run(
        "echo first; head -c 1073741824 /dev/zero; echo last",
        PATIENCE,
        echo=lambda output: echoed.append(len(output)),
        look_for="first",
    )
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert ran.found and ran.output.endswith("\0last\n") and len(ran.output) == runners.OUTPUT_CHARS
    assert peak < 5 * 2**20
    assert sum(echoed) < (ran.seconds + 1) * 500_000


def test_the_sandbox_writes_only_to_its_own_folders(checkout, site):
    (tools := site.folder / "tools").mkdir()
    site.configure(verify_sandbox_paths=tools)
    runner = Runner("sandbox", checkout)
    assert runner.run("touch new $HOME/new /tmp/new", PATIENCE).exit_code == 0
    assert (checkout / "new").exists()
    for folder in (tools, site.home, checkout.parent):
        assert "Read-only file system" in runner.run(f"touch {folder}/new", PATIENCE).output
    assert runner.run(f"test -w / -o -w /usr -o -w /etc -o -w {sys.base_prefix}", PATIENCE).exit_code == 1


def test_the_sandbox_hides_the_home_and_secrets_even_inside_a_folder_that_it_shows(checkout, site, git_repo):
    files = [site.home / "ledger", site.folder / ".env", site.folder / "key", site.folder / "tool"]
    for file in files:
        file.write_text(f"# inside {file.name}\n")
    site.configure(verify_sandbox_paths=site.folder, credential_deploy_ssh_key=site.folder / "key")
    command = f"cat {' '.join(map(str, files))} {git_repo.path}/file 2>/dev/null"
    assert run("sandbox", checkout, command).output == "# inside tool\n"
    assert run("local", checkout, command).output.count("inside") == 4


@pytest.mark.parametrize("network", [False, True])
def test_the_sandbox_has_a_network_only_when_asked(checkout, network):
    with socket.create_server(("127.0.0.1", 0)) as server:
        command = f'python -c "import socket; socket.create_connection({server.getsockname()})"'
        ran = run("sandbox", checkout, command, network=network)
    assert (ran.exit_code == 0, "ConnectionRefusedError" in ran.output) == (network, not network)


def test_an_unknown_runner_is_refused_with_the_valid_ones(checkout):
    with pytest.raises(Refuse, match=r"'docker'.*local, sandbox"):
        Runner("docker", checkout)


def test_a_missing_or_broken_bubblewrap_is_refused_and_not_listed(checkout, tmp_path, monkeypatch):
    assert shutil.which("bwrap") and runners.working() == ["local", "sandbox"]
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(Refuse, match="not installed"):
        Runner("sandbox", checkout)
    (tmp_path / "bwrap").write_text("#!/bin/sh\necho 'no user namespaces' >&2; exit 1\n")
    (tmp_path / "bwrap").chmod(0o755)
    with pytest.raises(Refuse, match="no user namespaces"):
        Runner("sandbox", checkout)
    assert runners.working() == ["local"]
