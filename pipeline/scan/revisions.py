"""What a scan asks of git beyond one commit's files: the index, the merge base, and the way to the root."""

import os
from pathlib import Path

from brakeline.errors import InvalidInput, Refuse
from brakeline.pipeline.repos.git.command import ask, attempt, complaint, git
from brakeline.pipeline.repos.git.store import Store, checkout_around, layout


def staged_tree(folder: Path) -> str:
    """The tree that a commit would hold now."""
    if layout(folder) != "work tree":
        raise InvalidInput(f"--staged needs a git work tree, and {folder} is not one")
    # `git commit -a` and `git commit FILE` stage into an index of their own, and name it to their hooks.
    index = os.environ.get("GIT_INDEX_FILE")
    ours = index and checkout_around(Path.cwd()) == checkout_around(folder)
    written = attempt("write-tree", cwd=folder, env={"GIT_INDEX_FILE": str(index)} if ours else None)
    if written.returncode != 0:
        said = complaint(written)
        cause = "it has conflicts; resolve them and `git add` the files" if "unmerged" in said else said
        raise InvalidInput(f"cannot read what is staged in {folder}: {cause}")
    return written.stdout.decode().strip()


def merge_base(store: Store, ref: str, commit: str | None) -> str:
    """Where `commit`, or else HEAD, left `ref`."""
    found, base = ask("merge-base", store.resolve(ref), commit or store.resolve(), cwd=store.folder)
    if not found:
        shallow = git("rev-parse", "--is-shallow-repository", cwd=store.folder).strip() == b"true"
        advice = "; this clone is shallow, so run `git fetch --unshallow`" if shallow else ""
        raise Refuse(f"{ref} has no commit in common with what is scanned in {store.label}{advice}")
    return base.decode().strip()


def prefix_of(folder: Path) -> str:
    """The path to a folder in a work tree from its root, such as `svc/`. Empty for the root."""
    return os.fsdecode(git("rev-parse", "--show-prefix", cwd=folder).removesuffix(b"\n"))
