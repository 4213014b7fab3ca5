"""Where things are on the GitHub that the settings name. A slug is `owner/name`, in lower case."""

import re
from typing import NamedTuple
from urllib.parse import urlsplit

from brakeline.errors import InvalidInput
from brakeline.pipeline.repos import http_helpers
from brakeline.pipeline.repos.git.locations import is_url
from brakeline.pipeline.repos.ledger import repositories
from brakeline.pipeline.repos.settings import repos_settings

COMMIT = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")

_SLUG = r"[a-z0-9_][a-z0-9_-]{0,99}/(?!\.\.?(?:/|$))[a-z0-9._-]{1,100}?"
_REPOSITORY = re.compile(rf"/?({_SLUG})(?:\.git)?/?")
_PULL = re.compile(rf"/({_SLUG})/pull/([1-9][0-9]{{0,8}})(?:/.*)?")


def has_login() -> bool:
    return bool(repos_settings().github_token or repos_settings().github_app_id)


def api_url() -> str:
    return http_helpers.checked_url(
        "BRAKELINE_GITHUB_URL", repos_settings().github_url, with_secret=has_login()
    )


def site_url() -> str:
    """GitHub's own hosts serve the API from `api.`, and an Enterprise Server from `/api/v3`."""
    api = urlsplit(api_url())
    return f"{api.scheme}://{api.netloc if api.path else api.netloc.removeprefix('api.')}".lower()


def slug_of(location: str) -> str | None:
    """For a git URL on this GitHub, over HTTP or SSH."""
    if not is_url(location):
        return None
    parts = urlsplit(location if "://" in location else f"ssh://{location.replace(':', '/', 1)}")
    found = _REPOSITORY.fullmatch(parts.path.lower())
    return found[1] if found and parts.hostname == urlsplit(site_url()).hostname else None


def every_registered() -> dict[str, repositories.Repo]:
    """By slug. Of two names for one repository, a watched one counts, or else an enabled one."""
    ordered = sorted(repositories.every(), key=lambda repo: (repo.watched, repo.enabled))
    return {slug: repo for repo in ordered if (slug := slug_of(repo.location))}


def registered(slug: str) -> repositories.Repo | None:
    return every_registered().get(slug)


class Pull(NamedTuple):
    slug: str
    number: int

    def __str__(self) -> str:
        return f"{self.slug}#{self.number}"

    @property
    def url(self) -> str:
        return f"{site_url()}/{self.slug}/pull/{self.number}"

    @classmethod
    def at(cls, url: str) -> "Pull":
        site, plain = site_url(), re.split("[?#]", url.strip().lower())[0]
        found = _PULL.fullmatch(plain.removeprefix(site)) if plain.startswith(site) else None
        if found is None:
            raise InvalidInput(
                f"a pull request's URL looks like {site}/OWNER/NAME/pull/7; "
                "for another host, set BRAKELINE_GITHUB_URL to its API"
            )
        return cls(found[1], int(found[2]))
