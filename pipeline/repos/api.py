"""Register repositories, so that scans and checks can name them."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TypedDict, Unpack

from brakeline.errors import InvalidInput
from brakeline.pipeline.repos.git.locations import checked_location, is_url
from brakeline.pipeline.repos.ledger import repositories
from brakeline.pipeline.repos.ledger.repositories import FREQUENCIES, Repo
from brakeline.pipeline.repos.repo_config import checked_pattern
from brakeline.pipeline.repos.repository import NAME

__all__ = ["Repo", "add_repo", "list_repos", "remove_repo", "update_repo"]

_PRIORITY = 1_000_000
_CREDENTIAL = re.compile(r"[A-Za-z][A-Za-z0-9_-]{0,31}")


class RepoFields(TypedDict, total=False):
    credential: str | None
    require_sandbox: bool
    priority: int
    frequency: str
    groups: Iterable[str]
    excludes: Iterable[str]
    enabled: bool
    reviews: bool


def add_repo(name: str, location: str, **fields: Unpack[RepoFields]) -> Repo:
    """Register a git URL or a local folder under `name`. A URL is not contacted until a job needs it."""
    _check_name(name, "a repository")
    return repositories.add(Repo(name, **_checked({"location": location, **fields})))


def update_repo(name: str, location: str | None = None, **fields: Unpack[RepoFields]) -> Repo:
    """Change the given fields and keep the rest."""
    return repositories.update(
        name, _checked(fields if location is None else {"location": location, **fields})
    )


def list_repos() -> list[Repo]:
    return repositories.every()


def remove_repo(name: str) -> None:
    """Forget a repository. Its files and its past jobs stay."""
    repositories.remove(name)


def _checked(given: Mapping[str, Any]) -> dict[str, Any]:
    fields = dict(given)
    if unknown := sorted(fields.keys() - {"location", *RepoFields.__annotations__}):
        raise InvalidInput(f"unknown field {unknown[0]!r}; use {', '.join(RepoFields.__annotations__)}")
    if "location" in fields:
        fields["location"] = location = checked_location(str(fields["location"]))
        if not is_url(location) and not Path(location).is_dir():
            raise InvalidInput(f"{location} is neither a folder nor a git URL")
    if fields.get("credential") is not None and not _CREDENTIAL.fullmatch(fields["credential"]):
        # Not quoted, in case it is the token itself.
        raise InvalidInput("a credential is given by its name: up to 32 letters, digits, '-' and '_'")
    if fields.get("frequency", FREQUENCIES[0]) not in FREQUENCIES:
        raise InvalidInput(f"unknown frequency {fields['frequency']!r}; use {', '.join(FREQUENCIES)}")
    if abs(fields.get("priority", 0)) > _PRIORITY:
        raise InvalidInput(f"a priority lies between {-_PRIORITY:,} and {_PRIORITY:,}")
    if "groups" in fields:
        fields["groups"] = sorted({_check_name(group, "a group") for group in _several(fields["groups"])})
    if "excludes" in fields:
        fields["excludes"] = [checked_pattern(pattern) for pattern in _several(fields["excludes"])]
    return fields


def _several(values: Iterable[str]) -> Iterable[str]:
    return [values] if isinstance(values, str) else values


def _check_name(name: str, what: str) -> str:
    if not NAME.fullmatch(name):
        raise InvalidInput(
            f"the name of {what} is up to 100 letters, digits, '.', '-' and '_', "
            "and starts with a letter or digit"
        )
    return name
