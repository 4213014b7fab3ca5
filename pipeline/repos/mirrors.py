"""This worker's bare copies of remote repositories, shared safely by its processes."""

import fcntl
import hashlib
import re
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from brakeline.errors import Refuse
from brakeline.pipeline.repos.credentials import login
from brakeline.pipeline.repos.git.command import MIRRORS, NETWORK_SECONDS, GitFailed, git
from brakeline.pipeline.repos.git.locations import checked_ref
from brakeline.pipeline.repos.git.store import Store
from brakeline.settings import settings

_COMMIT = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
_ABSENT = re.compile(
    r"couldn't find remote ref|no such remote ref|not our ref|unadvertised object|invalid refspec"
    r"|cannot obtain needed object",
    re.IGNORECASE,
)
# So that `origin/main`, as people write it for their own clone, means the same here.
_ORIGIN = "+refs/heads/*:refs/remotes/origin/*"


def mirror(url: str, credential: str | None, *refs: str, timeout: float = NETWORK_SECONDS) -> Store:
    """The mirror of `url`, up to date for `refs`. It stays off the network if they are commits it has."""
    # The credential is part of the name, so a job without it cannot read what another fetched with it.
    name = hashlib.sha256(f"{url}\0{credential or ''}".encode(errors="surrogateescape")).hexdigest()[:32]
    store = Store(settings().home / MIRRORS / f"{name}.git", url)
    with _locked(store.folder.with_suffix(".lock"), timeout):
        if store.folder.exists() and refs and all(_COMMIT.fullmatch(ref) and store.find(ref) for ref in refs):
            return store
        env = login(url, credential)
        try:
            while not _fetched(store, refs, env, timeout):
                continue
        except (Refuse, GitFailed) as error:
            raise type(error)(f"cannot read {url}: {error}") from None
    return store


def _fetched(store: Store, refs: Sequence[str], env: dict[str, str], timeout: float) -> bool:
    """False if the login was refused for being too new, which lasts a few seconds."""
    folder, url = store.folder, store.label
    try:
        (_update if folder.exists() else _clone)(folder, url, env, timeout)
        for ref in map(checked_ref, refs):
            # Pull request heads, and commits that no branch holds, come only when asked for.
            unusual = ref.startswith("refs/") and not ref.startswith(("refs/heads/", "refs/tags/"))
            if unusual or (_COMMIT.fullmatch(ref) and not store.find(ref)):
                spec = f"+{ref}:{ref}" if unusual else f"+{ref}:refs/kept/{ref}"
                _fetch_if_there(folder, url, spec, env, timeout)
    except Refuse as error:
        if token := env.get("LOGIN_TOKEN"):
            from brakeline.pipeline.repos.github import client

            if client.waited_for(token):
                return False
            if client.forget(token):
                raise GitFailed(str(error)) from None
        raise
    return True


def _fetch_if_there(folder: Path, url: str, spec: str, env: dict[str, str], timeout: float) -> None:
    try:
        git("fetch", "--quiet", "--", url, spec, cwd=folder, env=env, timeout=timeout)
    except GitFailed as error:
        if not _ABSENT.search(str(error)):
            raise


def _clone(folder: Path, url: str, env: dict[str, str], timeout: float) -> None:
    # Renaming at the end means that a clone cut short never passes for a mirror.
    partial = folder.with_suffix(".partial")
    shutil.rmtree(partial, ignore_errors=True)
    # A collection in the background would outlive the lock.
    options = ("--bare", "--quiet", "--template=", "--config=gc.autoDetach=false")
    git(
        "clone",
        *options,
        f"--config=remote.origin.fetch={_ORIGIN}",
        "--",
        url,
        partial.name,
        cwd=folder.parent,
        env=env,
        timeout=timeout,
    )
    partial.rename(folder)


def _update(folder: Path, url: str, env: dict[str, str], timeout: float) -> None:
    # We hold the mirror's lock, so any lock file of git's was left by a process that was killed.
    for stale in [*folder.glob("*.lock"), *folder.glob("refs/**/*.lock")]:
        stale.unlink()
    specs = ("+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*", _ORIGIN)
    git("fetch", "--quiet", "--prune", "--", url, *specs, cwd=folder, env=env, timeout=timeout)
    head = git("ls-remote", "--symref", "--", url, "HEAD", cwd=folder, env=env, timeout=timeout)
    if branch := re.match(rb"ref: (refs/heads/\S+)\tHEAD", head):
        git("symbolic-ref", "HEAD", branch[1].decode(errors="surrogateescape"), cwd=folder)


@contextmanager
def _locked(path: Path, timeout: float) -> Iterator[None]:
    """The kernel drops this lock when its holder dies, so a crash never leaves a mirror locked."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    deadline = time.monotonic() + timeout
    with path.open("w") as file:
        while True:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                if time.monotonic() > deadline:
                    raise GitFailed(f"another process has held a mirror for over {timeout:g} s") from None
                time.sleep(0.02)
        yield
