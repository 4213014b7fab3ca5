"""The change under review, pinned to commits: how it is read, and how it passes from phase to phase."""

import json
import os
import zlib
from dataclasses import asdict, dataclass, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from brakeline.errors import NotFound
from brakeline.pipeline.repos import repo_config
from brakeline.pipeline.repos.git.command import git
from brakeline.pipeline.repos.git.locations import local_folder
from brakeline.pipeline.repos.git.store import Store, layout
from brakeline.pipeline.repos.github import addresses
from brakeline.pipeline.repos.ledger import repositories
from brakeline.pipeline.repos.repository import Repository
from brakeline.pipeline.review import comparing
from brakeline.pipeline.review.diff import FileDiff
from brakeline.pipeline.review.ledger import reviews
from brakeline.pipeline.review.options import Config


@dataclass
class Change:
    repository: Repository
    base: str
    """The tip of the base branch, whose brakeline.toml counts."""
    merge_base: str
    head: str
    config: Config
    files: list[FileDiff]
    from_fork: bool = False

    @cached_property
    def reviewed(self) -> dict[str, FileDiff]:
        return {file.path: file for file in self.files if file.left_out is None}

    @property
    def repo_keys(self) -> list[str]:
        """What its marks are kept under, so that they follow it by name, URL, path or pull request."""
        name, location = self.repository.name, self.repository.location
        spellings = [location]
        if folder := local_folder(location):
            spellings += [str(folder), folder.as_uri()]
        keys = [addresses.slug_of(each) or ascii(each) for each in spellings]
        return list(dict.fromkeys(keys + [f"named {name}"] * self.repository.registered))

    def store(self, job_id: str) -> None:
        parts = {each.name: getattr(self, each.name) for each in fields(self)}
        parts |= {
            "repository": asdict(self.repository),
            "config": self.config.model_dump(),
            "files": list(map(asdict, self.files)),
        }
        reviews.store(job_id, self.head, zlib.compress(json.dumps(parts).encode(), 1))

    @classmethod
    def load(cls, job_id: str) -> "Change":
        stored = reviews.change_of(job_id)
        if stored is None:
            raise NotFound(f"no diff is stored for {job_id}: it has not read one, or that was pruned")
        parts: dict[str, Any] = json.loads(zlib.decompress(stored))
        parts["repository"] = Repository(**parts["repository"])
        parts["config"] = Config(**parts["config"])
        parts["files"] = [FileDiff(**file) for file in parts["files"]]
        return cls(**parts)


def read_range(named: str, base: str, head: str, scratch: Path) -> Change:
    repository = _whole(Repository.named(named))
    store = repository.open(base, head)
    return read(repository, store, store.resolve(base), store.resolve(head), scratch)


def read(repository: Repository, store: Store, base: str, head: str, scratch: Path) -> Change:
    config = repo_config.from_commit(store, base, "review", Config) or Config()
    merge_base = comparing.merge_base(store, base, head)
    files = comparing.compare(store, merge_base, head, config, scratch)
    return Change(repository, base, merge_base, head, config, files)


def _whole(repository: Repository) -> Repository:
    """From any folder of a work tree, all of it, as `git diff` does; under its name if it is registered."""
    folder = repository.folder()
    if folder is not None and layout(folder) == "work tree":
        top = os.fsdecode(git("rev-parse", "--show-toplevel", cwd=folder).removesuffix(b"\n"))
        repository = replace(repository if repository.registered else Repository.named(top), location=top)
    if not repository.registered:
        for known in repositories.every():
            if known.location == repository.location:
                # A URL that was given bare must not gain the registered one's credential.
                return replace(repository, name=known.name, registered=True)
    return repository
