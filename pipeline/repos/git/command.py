"""Run the `git` command so that it never prompts, never hangs, and never sees a secret as an argument."""

import contextlib
import os
import re
import subprocess
from collections.abc import Mapping
from multiprocessing.connection import wait
from pathlib import Path

import psutil

from brakeline.errors import BrakelineError, Refuse
from brakeline.pipeline.repos.git.locations import SCHEMES
from brakeline.redaction import redact
from brakeline.settings import settings

LOCAL_SECONDS = 120.0
NETWORK_SECONDS = 900.0
MIRRORS = "mirrors"

_PERMANENT = re.compile(
    r"authentication failed|could not read (username|password)|permission denied|host key verification"
    r"|not a git repository|does not appear to be a git repository|repository .*not found"
    r"|returned error: 40[134]|not exported|dubious ownership",
    re.IGNORECASE,
)
_UNTRUSTED = re.compile(r"SSL certificate|certificate verification failed", re.IGNORECASE)
_DAMAGED = re.compile(
    r"bad config|index file|gitfile|packed-refs|object \S+ .*is corrupt|could not read [0-9a-f]{40}"
    r"|repository extension|repo version",
    re.IGNORECASE,
)
# Git sets these for its hooks. Inherited, they would point every command at the caller's repository.
_INHERITED = (
    "GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR", "GIT_PREFIX",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES", "GIT_NAMESPACE", "GIT_TRACE", "GIT_CURL_VERBOSE", "BRAKELINE_",
)  # fmt: skip
# A repository's own configuration must not get to run a program on the worker.
_NO_PROGRAMS = ("-c", "core.fsmonitor=false", "-c", f"core.hooksPath={os.devnull}")


class GitFailed(BrakelineError):
    """Git failed for a reason that may pass, such as a host that is down."""


def git(
    *args: str,
    cwd: Path,
    stdin: bytes = b"",
    env: Mapping[str, str] | None = None,
    timeout: float = LOCAL_SECONDS,
) -> bytes:
    """Git's output. Raises Refuse when trying again cannot help, and GitFailed otherwise."""
    done = attempt(*args, cwd=cwd, stdin=stdin, env=env, timeout=timeout)
    if done.returncode != 0:
        raise _failure(args[0], done, env)
    return done.stdout


def ask(*args: str, cwd: Path, env: Mapping[str, str] | None = None) -> tuple[bool, bytes]:
    """Git's yes or no, and its output. No is exit 1 with no error; any other failure raises, as in `git`."""
    done = attempt(*args, cwd=cwd, env=env)
    if done.returncode != 0 and (done.returncode != 1 or re.search(rb"(?m)^(error|fatal):", done.stderr)):
        raise _failure(args[0], done, env)
    return done.returncode == 0, done.stdout


def complaint(done: subprocess.CompletedProcess[bytes]) -> str:
    return " ".join(done.stderr.decode(errors="replace").split()) or f"exit {done.returncode}"


def _failure(
    command: str, done: subprocess.CompletedProcess[bytes], env: Mapping[str, str] | None
) -> BrakelineError:
    said = complaint(done)
    if env and (token := env.get("LOGIN_TOKEN")):
        said = said.replace(token, "***")
    text = f"git {command} failed: {redact(said)[-1000:]}"
    if _DAMAGED.search(said) and command not in ("clone", "fetch", "ls-remote"):  # a host may mend its own
        return Refuse(f"{text}; repair that, or clone it again")
    if _UNTRUSTED.search(said):
        return Refuse(f"{text}; for a private authority, set GIT_SSL_CAINFO to its PEM file")
    return Refuse(text) if _PERMANENT.search(said) else GitFailed(text)


def attempt(
    *args: str,
    cwd: Path,
    stdin: bytes = b"",
    env: Mapping[str, str] | None = None,
    timeout: float = LOCAL_SECONDS,
    most: int | None = None,
) -> subprocess.CompletedProcess[bytes]:
    """Run git, however it exits. Prefer `git` or `ask`, which never take a failure for an answer.

    With `most`, git is stopped once it has written that many bytes.
    """
    # Under `safe.bareRepository=explicit` git does not find a mirror by itself. Any other stays unfound.
    ours = cwd.parent.name == MIRRORS and cwd.parent == settings().home / MIRRORS
    command = ["git", "-C", str(cwd), *["--git-dir=."] * ours, *_NO_PROGRAMS, *args]
    pipe = subprocess.PIPE
    try:
        process = subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=pipe, env={**_environment(), **(env or {})}
        )
    except FileNotFoundError:
        raise Refuse("the `git` command is not installed on this worker") from None
    with process:
        try:
            if most is None or process.stdout is None:
                output, errors = process.communicate(stdin, timeout)
            elif wait([process.stdout.fileno()], timeout):
                output, errors = process.stdout.read(most), b""
            else:
                raise subprocess.TimeoutExpired(command, timeout)
        except subprocess.TimeoutExpired:
            raise GitFailed(f"git {args[0]} did not finish within {timeout:g} s") from None
        finally:
            if process.poll() is None:
                _kill_tree(process.pid)
    return subprocess.CompletedProcess(command, process.returncode, output, errors)


def ssh_command() -> str:
    return f"{os.environ.get('GIT_SSH_COMMAND') or 'ssh'} -o BatchMode=yes -o ConnectTimeout=30"


def _environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if not name.startswith(_INHERITED)} | {
        "LC_ALL": "C",
        "GIT_ALLOW_PROTOCOL": ":".join(SCHEMES),
        "GIT_ASKPASS": "",
        "GIT_HTTP_LOW_SPEED_LIMIT": "1",
        "GIT_HTTP_LOW_SPEED_TIME": "120",
        "GIT_LFS_SKIP_SMUDGE": "1",
        "GIT_OPTIONAL_LOCKS": "0",
        "GIT_SSH_COMMAND": ssh_command(),
        "GIT_TERMINAL_PROMPT": "0",
        "GCM_INTERACTIVE": "never",
        "SSH_ASKPASS_REQUIRE": "never",
    }


def _kill_tree(pid: int) -> None:
    # Git stays in the phase's process group, so that whatever ends the phase ends git too.
    with contextlib.suppress(psutil.NoSuchProcess):
        root = psutil.Process(pid)
        for process in [root, *root.children(recursive=True)]:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
