"""Read commits, trees and files from a git repository on this machine."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from brakeline.errors import Refuse
from brakeline.pipeline.repos.git.command import NETWORK_SECONDS, ask, attempt, complaint, git
from brakeline.pipeline.repos.git.locations import checked_ref

EntryKind = Literal["file", "link", "submodule"]
_KINDS: dict[bytes, EntryKind] = {b"120000": "link", b"160000": "submodule"}


class Entry(NamedTuple):
    path: str
    kind: EntryKind
    blob: str
    size: int


@dataclass(frozen=True)
class Store:
    """A work tree, a folder inside one, or a bare repository. Paths are relative to `folder`."""

    folder: Path
    label: str
    """What messages call it."""

    def find(self, ref: str) -> str | None:
        """The commit that `ref` names, if any."""
        wanted = f"{checked_ref(ref)}^{{commit}}"
        found, commit = ask("rev-parse", "--verify", "--quiet", wanted, cwd=self.folder)
        return commit.decode().strip() if found else None

    def resolve(self, ref: str = "HEAD") -> str:
        """The commit that `ref` names. In a mirror, HEAD is the remote's default branch."""
        commit = self.find(ref)
        if commit is None:
            raise Refuse(f"{self.label} has no branch, tag or commit named {ref!r}")
        return commit

    def tree(self, commit: str) -> list[Entry]:
        return self._entries("-r", commit)

    def read(self, commit: str, path: str, *, limit: int) -> bytes | None:
        """One regular file of a commit, or None if there is none. Refused above `limit` bytes."""
        for entry in self._entries(commit, "--", f":(literal){path}"):
            if entry.kind == "file":
                if entry.size > limit:
                    raise Refuse(f"{path} in {self.label} is larger than {limit:,} bytes")
                return self.blobs([entry.blob])[0]
        return None

    def blobs(self, ids: Sequence[str]) -> list[bytes]:
        """The contents of many files, in order, from one git process."""
        output = git("cat-file", "--batch", cwd=self.folder, stdin="".join(f"{i}\n" for i in ids).encode())
        contents, at = [], 0
        for blob in ids:
            start = output.index(b"\n", at) + 1
            size = output[at:start].split()[-1]
            if not size.isdigit():
                raise Refuse(f"{self.label} lacks the file content {blob}")
            contents.append(output[start : start + int(size)])
            at = start + int(size) + 1
        return contents

    def start(self, blob: str, size: int) -> bytes:
        """The first bytes of a file that may be too large to hold."""
        return attempt("cat-file", "blob", blob, cwd=self.folder, most=size).stdout

    def checkout(self, commit: str, destination: Path) -> None:
        """Make `destination` a repository of its own at `commit`, sharing no file with this one."""
        source = git("rev-parse", "--absolute-git-dir", cwd=self.folder).removesuffix(b"\n")
        destination.mkdir(parents=True, exist_ok=True)
        hashes = git("rev-parse", "--show-object-format", cwd=self.folder).decode().strip()
        git("init", "--quiet", "--template=", f"--object-format={hashes}", cwd=destination)
        fetch = ("fetch", "--quiet", "--tags", "--update-shallow", "--", os.fsdecode(source), commit)
        git(*fetch, cwd=destination, timeout=NETWORK_SECONDS)
        git("checkout", "--quiet", "--detach", commit, cwd=destination, timeout=NETWORK_SECONDS)

    def _entries(self, *args: str) -> list[Entry]:
        entries = []
        for line in git("ls-tree", "-z", "--long", *args, cwd=self.folder).split(b"\0")[:-1]:
            facts, _, path = line.partition(b"\t")
            mode, kind, blob, size = facts.split()
            if kind != b"tree":
                length = int(size) if size.isdigit() else 0
                entries.append(Entry(os.fsdecode(path), _KINDS.get(mode, "file"), blob.decode(), length))
        return entries


def checkout_around(folder: Path) -> Path | None:
    """The nearest folder, from this one up, that has a `.git` of any kind. It asks nothing of git."""
    return next((each for each in (folder, *folder.parents) if os.path.lexists(each / ".git")), None)


def layout(folder: Path) -> Literal["work tree", "bare", "folder"]:
    """What git makes of a folder. One that the work tree around it ignores is a plain folder."""
    answer = attempt("rev-parse", "--is-inside-work-tree", "--show-prefix", cwd=folder)
    if answer.returncode != 0:
        looks_bare = all(os.path.lexists(folder / name) for name in ("HEAD", "objects", "refs"))
        top = folder if looks_bare else checkout_around(folder)
        # A sound repository above is one that git does not look for from here: across a mount, for one.
        if top and (refusal := attempt("rev-parse", "--git-dir", cwd=top)).returncode != 0:
            cure = "; repair that, clone it again, or remove its .git to have it read as plain files"
            said = complaint(refusal)
            raise Refuse(f"git cannot read {top}: {said}{'' if 'safe.' in said else cure}")
        return "folder"
    inside, _, prefix = answer.stdout.strip().partition(b"\n")
    if inside != b"true":
        return "bare"
    ignored = prefix and ask("check-ignore", "--quiet", ".", cwd=folder)[0]
    return "folder" if ignored else "work tree"


def work_tree_paths(folder: Path) -> list[str]:
    """Tracked files, and untracked ones that git does not ignore."""
    listed = git("ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=folder)
    return sorted({os.fsdecode(path).rstrip("/") for path in listed.split(b"\0") if path})
