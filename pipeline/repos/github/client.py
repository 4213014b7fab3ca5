"""GitHub's REST API, for one repository. It retries nothing but a new token: the ledger does the rest."""

import time
from collections.abc import Callable, Iterator
from datetime import datetime
from email.utils import parsedate_to_datetime
from pathlib import Path
from typing import Any, Self

import httpx

from brakeline import Later
from brakeline.errors import BrakelineError, InvalidInput, Refuse
from brakeline.pipeline.repos import http_helpers
from brakeline.pipeline.repos.git.command import GitFailed
from brakeline.pipeline.repos.github import addresses
from brakeline.pipeline.repos.reports.wording import Json, cut
from brakeline.pipeline.repos.settings import repos_settings

_HEADERS = {
    "Accept": "application/vnd.github+json",
    "X-GitHub-Api-Version": "2022-11-28",
    "User-Agent": "brakeline",
}
_PAGES = 100
_TOKEN_MARGIN = 20 * 60  # longer than a fetch may take
_NEW_TOKEN_SECONDS = 6  # GitHub's replicas can refuse a token for five

# Installation tokens and when each expires. They live in this process's memory and nowhere else.
_tokens: dict[tuple[str | None, ...], tuple[str, float]] = {}
_made_at: dict[str, float] = {}


class Unavailable(BrakelineError):
    """GitHub failed in a way that may pass."""


class Refused(Refuse):
    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


def is_app() -> bool:
    return repos_settings().github_app_id is not None


def waited_for(token: str | None) -> bool:
    """After a refusal: pause if the token is too new to be known everywhere, and say whether it was.

    The next attempt could run in another process, which would make another token, as new.
    """
    if token not in _made_at or time.monotonic() > _made_at[token] + _NEW_TOKEN_SECONDS:
        return False
    time.sleep(1)
    return True


def forget(token: str | None) -> bool:
    """Whether it was an installation's, which can be revoked before it expires. The next one will be new."""
    keys = [key for key, (each, _) in _tokens.items() if each == token]
    for key in keys:
        _made_at.pop(_tokens.pop(key)[0], None)
    return bool(keys)


class GitHub:
    """A path without a leading slash is under the repository. `before_write` stops a write by raising."""

    def __init__(self, slug: str, before_write: Callable[[], None] = lambda: None) -> None:
        self.slug, self._before_write = slug, before_write
        self._api = addresses.api_url()
        self._key = (self._api, repos_settings().github_app_id, slug)
        self._http = httpx.Client(headers=_HEADERS, timeout=30, follow_redirects=True, max_redirects=3)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._http.close()

    def get(self, path: str) -> Any:
        return _body(self._send("GET", self._url(path), self.token()))

    def each(self, path: str, within: str | None = None, **query: str) -> Iterator[Json]:
        """Every item of a list. `within` is its key, where a page is an object."""
        url = str(httpx.URL(self._url(path), params={"per_page": "100", **query}))
        for _ in range(_PAGES):
            response = self._send("GET", url, self.token())
            yield from _body(response)[within] if within else _body(response)
            if "next" not in response.links:
                return
            url = response.links["next"]["url"]
            if not url.lower().startswith(f"{self._api.lower()}/"):
                raise Refuse("GitHub's next page is on another host; check BRAKELINE_GITHUB_URL")
        raise Refuse(f"GitHub's list of {path} in {self.slug} is longer than {_PAGES} pages")

    def write(self, method: str, path: str, body: Json | None = None) -> Any:
        token = self.token()
        self._before_write()
        return _body(self._send(method, self._url(path), token, body))

    def login(self) -> str | None:
        """Whom its posts appear from. None for a bot's token, such as a workflow's, which may not ask."""
        if is_app():
            return f"{_body(self._send('GET', self._url('/app'), _app_jwt()))['slug']}[bot]"
        try:
            return str(self.get("/user")["login"])
        except Refused as error:
            if error.status != 403:
                raise
            return None

    def token(self) -> str | None:
        if not is_app():
            return repos_settings().github_token
        token, expires = _tokens.get(self._key, ("", 0))
        if expires < time.time() + _TOKEN_MARGIN:
            signed = _app_jwt()
            installation = _body(self._send("GET", self._url("installation"), signed))["id"]
            url = self._url(f"/app/installations/{installation}/access_tokens")
            made = _body(self._send("POST", url, signed, {"repositories": [self.slug.partition("/")[2]]}))
            _made_at.pop(token, None)
            token = made["token"]
            _made_at[token] = time.monotonic()
            _tokens[self._key] = token, datetime.fromisoformat(made["expires_at"]).timestamp()
        return token

    def _url(self, path: str) -> str:
        return self._api + (path if path.startswith("/") else f"/repos/{self.slug}/{path}")

    def _send(self, method: str, url: str, token: str | None, body: Json | None = None) -> httpx.Response:
        what = f"{method} {httpx.URL(url).path}"
        headers = http_helpers.bearer("BRAKELINE_GITHUB_TOKEN", token) if token else {}
        try:
            response = self._http.request(method, url, headers=headers, json=body)
            while response.status_code == 401 and waited_for(token):
                response = self._http.request(method, url, headers=headers, json=body)
        except httpx.HTTPError as error:
            if why := http_helpers.untrusted(error):
                raise Refuse(f"{self._api} {why}") from None
            raise Unavailable(f"GitHub did not answer {what}: {type(error).__name__}") from None
        if response.is_success:
            return response
        status, said = response.status_code, _complaint(response, token)
        if (wait := _rate_limit(response, said)) is not None:
            raise Later(wait, f"GitHub's rate limit: waiting {wait:.0f} s")
        message = f"GitHub answered {what} with {status}: {said}"
        if status >= 500 or (status == 401 and forget(token)):
            raise Unavailable(message)
        if status in (401, 404):
            login = "the App's id, key and installation" if is_app() else "BRAKELINE_GITHUB_TOKEN"
            message += f"; check {login}"
        raise Refused(message, status)


def git_token(url: str) -> str | None:
    """The token for fetching `url`, which must be on this GitHub."""
    slug = addresses.slug_of(url)
    if slug is None or not url.lower().startswith(f"{addresses.site_url()}/"):
        return None
    try:
        with GitHub(slug) as github:
            return github.token()
    except Unavailable as error:
        raise GitFailed(str(error)) from None


def _body(response: httpx.Response) -> Any:
    try:
        return response.json() if response.content else None
    except ValueError:
        raise Unavailable("GitHub's answer is not JSON; check BRAKELINE_GITHUB_URL") from None


def _complaint(response: httpx.Response, token: str | None) -> str:
    try:
        found = response.json()
        said = f"{found['message']} {found.get('errors') or ''}"
    except (ValueError, KeyError, TypeError):
        said = response.reason_phrase
    return cut(" ".join((said.replace(token, "***") if token else said).split()), 500)


def _rate_limit(response: httpx.Response, said: str) -> float | None:
    """How long to wait, in the order that GitHub's documentation gives."""
    status, headers = response.status_code, response.headers
    if status == 422 and "too quickly" in said:
        return 60
    if status not in (403, 429):
        return None
    if (wait := http_helpers.retry_after(headers)) is not None:
        return wait
    if headers.get("x-ratelimit-remaining") == "0" and headers.get("x-ratelimit-reset", "").isdigit():
        # By GitHub's clock, which this machine's may not match.
        now = parsedate_to_datetime(headers["date"]).timestamp() if "date" in headers else time.time()
        return min(max(1, int(headers["x-ratelimit-reset"]) - now + 1), http_helpers.LONGEST_WAIT)
    return 60 if status == 429 or "rate limit" in said.lower() else None


def _app_jwt() -> str:
    import jwt

    given = repos_settings().github_app_key
    if given is None:
        raise InvalidInput("BRAKELINE_GITHUB_APP_ID is set, so set BRAKELINE_GITHUB_APP_KEY too")
    # Dated a minute back and short of GitHub's ten, for a clock that is a little off either way.
    claims = {
        "iat": int(time.time()) - 60,
        "exp": int(time.time()) + 480,
        "iss": repos_settings().github_app_id,
    }
    try:
        key = (
            given.replace("\\n", "\n").encode() if "-----" in given else Path(given).expanduser().read_bytes()
        )
        return jwt.encode(claims, key, algorithm="RS256")
    except (OSError, ValueError, TypeError, AttributeError, jwt.PyJWTError):
        raise InvalidInput(
            "BRAKELINE_GITHUB_APP_KEY is neither a private key in PEM nor a readable file that holds one"
        ) from None
