"""What a scan asks of git beyond one commit's files: the index, the merge base, and the way to the root."""

import os
import posixpath
from pathlib import Path

from brakeline.errors import InvalidInput, Refuse
from brakeline.pipeline.repos.git.command import ask, attempt, complaint, git
from brakeline.pipeline.repos.git.store import Entry, Store, checkout_around, layout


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


def merge_heads(folder: Path) -> list[str]:
    """The commits that a merge in progress brings into HEAD."""
    path = os.fsdecode(git("rev-parse", "--git-path", "MERGE_HEAD", cwd=folder).removesuffix(b"\n"))
    try:
        return (folder / path).read_text().split()
    except FileNotFoundError:
        return []


def merge_base(store: Store, ref: str, commit: str | None, *merging: str) -> str:
    """Where `commit`, or else HEAD, left `ref`, once `merging` are merged into it."""
    found, base = ask("merge-base", store.resolve(ref), commit or store.resolve(), *merging, cwd=store.folder)
    if not found:
        shallow = git("rev-parse", "--is-shallow-repository", cwd=store.folder).strip() == b"true"
        advice = "; this clone is shallow, so run `git fetch --unshallow`" if shallow else ""
        raise Refuse(f"{ref} has no commit in common with what is scanned in {store.label}{advice}")
    return base.decode().strip()


def gone_from_outside(store: Store, prefix: str, base: str, commit: str | None) -> list[Entry]:
    """The files of `base` outside the scanned folder that `commit`, or else the index, no longer has."""
    compare = ("diff-tree", "-r", base, commit) if commit else ("diff-index", "--cached", base)
    _, entries = differing(store, *compare, "--diff-filter=D", "--", ":(top)", ":(exclude).")
    return [each._replace(path=posixpath.relpath(f"/{each.path}", f"/{prefix}")) for each in entries]


def differing(store: Store, command: str, *arguments: str) -> tuple[set[str], list[Entry]]:
    """The paths that `diff-tree` or `diff-index` lists, and the regular files among them as they were."""
    listed = git(command, "-z", *arguments, cwd=store.folder).split(b"\0")
    paths = list(map(os.fsdecode, listed[1::2]))
    blobs = {
        path: facts.split()[2]
        for facts, path in zip(listed[:-1:2], paths, strict=True)
        if facts.startswith(b":100")  # a regular file
    }
    asked = b"".join(blob + b"\n" for blob in blobs.values())
    sizes = git("cat-file", "--batch-check=%(objectsize)", cwd=store.folder, stdin=asked).splitlines()
    return set(paths), [
        Entry(path, "file", blob.decode(), int(size))
        for (path, blob), size in zip(blobs.items(), sizes, strict=True)
        if size.isdigit()
    ]


def prefix_of(folder: Path) -> str:
    """The path to a folder in a work tree from its root, such as `svc/`. Empty for the root."""
    return os.fsdecode(git("rev-parse", "--show-prefix", cwd=folder).removesuffix(b"\n"))
