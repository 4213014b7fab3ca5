"""Find the `[scan]` section that applies to a folder: its own, or the nearest above it in its repository."""

from pathlib import Path
from typing import NamedTuple

from brakeline.pipeline.repos import repo_config
from brakeline.pipeline.repos.git.store import Store
from brakeline.pipeline.scan.options import Options


class Configured(NamedTuple):
    options: Options
    prefix: str = ""
    """The path to the scanned folder from the one that holds the file, for which its patterns are written."""


def configured(folder: Path, prefix: str, commit: str | None, label: str) -> Configured:
    """`prefix` leads from the repository's root to `folder`. With no commit, the files on disk are read."""
    steps = prefix.split("/")[:-1]
    for height, holder in enumerate([folder, *folder.resolve().parents][: len(steps) + 1]):
        if commit is None:
            found = repo_config.from_folder(holder, "scan", Options, str(holder) if height else label)
        else:
            store = Store(holder, str(holder) if height else label)
            found = repo_config.from_commit(store, commit, "scan", Options)
        if found is not None:
            return Configured(found, "".join(f"{step}/" for step in steps[len(steps) - height :]))
    return Configured(Options())
