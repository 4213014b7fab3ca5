"""Which branch is a repository's default. In a work tree HEAD is no guide: it may be the change itself."""

import os

from brakeline.errors import Refuse
from brakeline.pipeline.repos.git.command import ask
from brakeline.pipeline.repos.git.locations import local_folder
from brakeline.pipeline.repos.git.store import Store, layout
from brakeline.pipeline.repos.repository import Repository

_USUAL = ("main", "master", "trunk", "develop")
_LOCAL, _ORIGIN = "refs/heads/", "refs/remotes/origin/"


def head(repository: Repository, store: Store) -> str:
    """The newest commit of the default branch, in a store that is up to date."""
    folder = repository.folder() or local_folder(repository.location)
    if folder and layout(folder) == "work tree":
        return in_work_tree(Store(folder, store.label))
    return store.resolve("HEAD")


def in_work_tree(store: Store) -> str:
    def words(*args: str) -> list[str]:
        return os.fsdecode(ask(*args, cwd=store.folder)[1]).split()

    refs = words("for-each-ref", "--format=%(refname)", _LOCAL, _ORIGIN)
    named = words("config", "--local", "init.defaultBranch") or [
        ref.removeprefix(_ORIGIN) for ref in words("symbolic-ref", "--quiet", f"{_ORIGIN}HEAD")
    ]
    candidates = [place + name for name in (*named, *_USUAL) for place in (_LOCAL, _ORIGIN)]
    for ref in candidates + (refs if len(refs) == 1 else []):
        if ref in refs:
            return store.resolve(ref)
    if not refs:
        raise Refuse(f"{store.label} has no branches")
    raise Refuse(
        f"cannot tell the default branch of {store.label}; "
        "name it there with `git config init.defaultBranch NAME`"
    )
