"""How git logs in with one of this worker's credentials."""

import os
import shlex
from urllib.parse import urlsplit

from brakeline.errors import InvalidInput
from brakeline.pipeline.repos.git.command import ssh_command
from brakeline.pipeline.repos.git.locations import is_unencrypted
from brakeline.pipeline.repos.settings import Credential, repos_settings

GITHUB_CREDENTIAL = "github"
"""Unless the worker holds one of this name, it is the token or App that reviews use."""

_HELPER = (
    """!f() { test "$1" = get && printf 'username=%s\\npassword=%s\\n' "$LOGIN_NAME" "$LOGIN_TOKEN"; }; f"""
)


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
        return {
            "GIT_SSH_COMMAND": f"{ssh_command()} -o IdentitiesOnly=yes -i {shlex.quote(str(held.ssh_key))}"
        }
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
    if name == GITHUB_CREDENTIAL and name not in repos_settings().credential:
        from brakeline.pipeline.repos.github.client import git_token

        if token := git_token(url):
            return Credential(token, None, None)
    return repos_settings().credential_named(name)
