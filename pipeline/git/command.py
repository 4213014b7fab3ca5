"""Run the `git` command so that it never prompts, never hangs, and never sees a secret as an argument."""

import contextlib
import os
import re
import shlex
import subprocess
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import urlsplit

import psutil

from brakeline.errors import BrakelineError, InvalidInput, Refuse
from brakeline.pipeline.git.locations import SCHEMES, is_unencrypted
from brakeline.redaction import redact
from brakeline.settings import Credential, settings

LOCAL_SECONDS = 120.0
NETWORK_SECONDS = 900.0
GITHUB_CREDENTIAL = "github"
"""Unless the worker holds one of this name, it is the token or App that reviews use."""

_PERMANENT = re.compile(
    r"authentication failed|could not read (username|password)|permission denied|host key verification"
    r"|not a git repository|does not appear to be a git repository|repository .*not found"
    r"|returned error: 40[134]|not exported|dubious ownership",
    re.IGNORECASE,
)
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
_HELPER = (
    """!f() { test "$1" = get && printf 'username=%s\\npassword=%s\\n' "$LOGIN_NAME" "$LOGIN_TOKEN"; }; f"""
)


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
    return Refuse(text) if _PERMANENT.search(said) else GitFailed(text)


def attempt(
    *args: str,
    cwd: Path,
    stdin: bytes = b"",
    env: Mapping[str, str] | None = None,
    timeout: float = LOCAL_SECONDS,
) -> subprocess.CompletedProcess[bytes]:
    """Run git, however it exits. Prefer `git` or `ask`, which never take a failure for an answer."""
    command = ["git", "-C", str(cwd), *_NO_PROGRAMS, *args]
    pipe = subprocess.PIPE
    try:
        process = subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=pipe, env={**_environment(), **(env or {})}
        )
    except FileNotFoundError:
        raise Refuse("the `git` command is not installed on this worker") from None
    with process:
        try:
            output, errors = process.communicate(stdin, timeout)
        except subprocess.TimeoutExpired:
            raise GitFailed(f"git {args[0]} did not finish within {timeout:g} s") from None
        finally:
            if process.poll() is None:
                _kill_tree(process.pid)
    return subprocess.CompletedProcess(command, process.returncode, output, errors)


def login(url: str, credential: str | None) -> dict[str, str]:
    """The environment with which git logs in to `url` using the credential of that name on this worker."""
    if credential is None:
        return {}
    held = _held(url, credential)
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https"):
        if held.ssh_key is None:
            raise InvalidInput(f"the credential {credential!r} has no SSH key, which {url} needs")
        if not os.access(held.ssh_key, os.R_OK):
            raise InvalidInput(f"cannot read {held.ssh_key}, the SSH key of the credential {credential!r}")
        return {"GIT_SSH_COMMAND": f"{_ssh()} -o IdentitiesOnly=yes -i {shlex.quote(str(held.ssh_key))}"}
    if held.token is None:
        raise InvalidInput(f"the credential {credential!r} has no token, which {url} needs")
    if is_unencrypted(url):
        raise InvalidInput(f"a token is not sent unencrypted to {url}; use https://")
    # The empty helper drops the user's own, one of which might save the token to disk. Ours answers for
    # this host alone, so a redirect gets nothing.
    helpers = {"credential.helper": "", f"credential.{parts.scheme}://{parts.netloc}.helper": _HELPER}
    env = {"LOGIN_NAME": held.username or "x-access-token", "LOGIN_TOKEN": held.token}
    first = int(os.environ.get("GIT_CONFIG_COUNT") or 0)
    for number, (key, value) in enumerate(helpers.items(), first):
        env |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
    return env | {"GIT_CONFIG_COUNT": str(first + len(helpers))}


def _held(url: str, name: str) -> Credential:
    if name == GITHUB_CREDENTIAL and name.upper() not in settings().credentials:
        from brakeline.pipeline.review.github.client import git_token

        if token := git_token(url):
            return Credential(token, None, None)
    return settings().credential(name)


def _ssh() -> str:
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
        "GIT_SSH_COMMAND": _ssh(),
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
