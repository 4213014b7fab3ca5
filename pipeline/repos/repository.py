"""How a payload names a repository, and how a phase opens it."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, ValidationInfo

from brakeline.errors import InvalidInput, Refuse
from brakeline.pipeline.repos.git.locations import checked_location, checked_ref, is_local, is_url, short_name
from brakeline.pipeline.repos.git.store import Store, layout
from brakeline.pipeline.repos.ledger import repositories
from brakeline.pipeline.repos.mirrors import mirror

NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,99}")
"""What a registered repository or a group may be called."""


def as_submitted(given: str, info: ValidationInfo) -> str:
    """A registered name, a URL or an absolute path. A registered name wins over a folder of that name."""
    checking = info.context
    if checking is not None and not checking.at_submit:
        return given
    registered = repositories.find(given) if NAME.fullmatch(given) else None
    if registered is None and checking is not None and checking.remote:
        raise InvalidInput("over HTTP or MCP a repository must be named as it was registered")
    location = registered.location if registered else checked_location(given)
    if checking is not None and is_local(location):
        checking.local = True
    return given if registered else location


RepositoryField = Annotated[str, AfterValidator(as_submitted)]
RefField = Annotated[str, AfterValidator(checked_ref)]


@dataclass(frozen=True)
class Repository:
    name: str
    location: str
    credential: str | None = None
    registered: bool = False

    @classmethod
    def named(cls, stored: str) -> "Repository":
        """The repository that a `RepositoryField` holds."""
        if not NAME.fullmatch(stored):
            return cls(short_name(stored), checked_location(stored))
        found = repositories.get(stored)
        return cls(found.name, found.location, found.credential, registered=True)

    def folder(self) -> Path | None:
        """Where a local repository is; None for a URL."""
        if is_url(self.location):
            return None
        folder = Path(self.location)
        if not folder.exists():
            raise Refuse(f"{folder} does not exist, and no repository is registered under that name")
        if not folder.is_dir():
            raise Refuse(f"{folder} is a file; give the folder or repository that holds it")
        return folder

    def open(self, *refs: str) -> Store:
        """Git's objects: in place if local, else in this worker's mirror, brought up to date for `refs`."""
        folder = self.folder()
        if folder is None:
            return mirror(self.location, self.credential, *refs)
        if layout(folder) == "folder":
            raise Refuse(f"{folder} is not a git repository, so it has no branches or commits")
        return Store(folder, self.location)
