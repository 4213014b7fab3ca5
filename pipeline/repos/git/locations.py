"""Tell a git URL from a local path, and refuse a location or ref that must never reach git."""

import re
from pathlib import Path
from urllib.parse import unquote, urlsplit

from brakeline.errors import InvalidInput

SCHEMES = ("file", "git", "http", "https", "ssh")

_URL = re.compile(r"([A-Za-z][A-Za-z0-9+.-]*)://")
_SCP = re.compile(r"(?:[^/@\s]+@[\w.-]+|[\w-]+(?:\.[\w-]+)+):(?!:)")
_CONTROL = re.compile(r"[\x00-\x1f\x7f]")


def is_url(location: str) -> bool:
    """Whether this is `scheme://…` or the short SSH form, `user@host:path`."""
    return bool(_URL.match(location) or _SCP.match(location))


def is_local(location: str) -> bool:
    """Whether the location exists on one machine only."""
    return not is_url(location) or location.startswith("file://")


def local_folder(location: str) -> Path | None:
    """The folder that a path or a `file://` URL names."""
    if not is_local(location):
        return None
    return Path(unquote(urlsplit(location).path) if is_url(location) else location)


def is_unencrypted(url: str) -> bool:
    """Whether a token that is sent there would cross a network in the clear."""
    parts = urlsplit(url)
    return parts.scheme == "http" and parts.hostname not in ("localhost", "127.0.0.1", "::1")


def checked_location(location: str) -> str:
    """The location as it is stored: a URL that holds no secret, or an absolute path."""
    if not location.strip() or "\0" in location:
        raise InvalidInput("a repository's location cannot be empty or hold a NUL character")
    if not is_url(location):
        return str(Path(location).expanduser().resolve())
    # No message below quotes the URL, which may hold the very secret that it is refused for.
    if _CONTROL.search(location) or location.startswith("-"):
        raise InvalidInput("a repository's URL cannot start with '-' or hold control characters")
    scheme = _URL.match(location)
    if scheme and scheme[1] not in SCHEMES:
        raise InvalidInput(f"git URLs of the kind {scheme[1]}:// are not read; use {', '.join(SCHEMES)}")
    authority = location[scheme.end() if scheme else 0 :].partition("/")[0]
    user = authority.rpartition("@")[0]
    web = location.startswith(("http://", "https://"))
    # Hosts accept a token as the user name or in the query, so over HTTP neither is safe to store.
    if ":" in user or (web and (user or "?" in location)):
        raise InvalidInput(
            "a repository's URL cannot hold a login, password or query, because the ledger would keep it; "
            "remove it and use `brakeline repo add NAME URL --credential NAME`"
        )
    try:
        urlsplit(location).port  # noqa: B018 - reading the port is what validates it
    except ValueError:
        raise InvalidInput("a repository's URL has an invalid host or port") from None
    return location


def checked_ref(ref: str) -> str:
    """A branch, tag or revision that git cannot mistake for an option or a path."""
    if not ref or ref.startswith(("-", "^")) or ":" in ref or _CONTROL.search(ref):
        raise InvalidInput(f"{ref!r} is not a branch, tag or commit")
    return ref


def short_name(location: str) -> str:
    """What people call the repository: the last part of its path, without `.git`."""
    last = re.split(r"[/:]" if is_url(location) else "/", location.removesuffix("/.git").rstrip("/"))[-1]
    return last.removesuffix(".git") or location
