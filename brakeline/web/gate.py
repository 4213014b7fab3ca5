"""Decides who gets in, before any route sees a request. The cheapest refusals come first."""

import asyncio
from collections.abc import Callable, Mapping
from contextlib import suppress
from urllib.parse import urlsplit

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from brakeline.errors import BrakelineError
from brakeline.settings import settings
from brakeline.web import credentials
from brakeline.web.listening import is_loopback
from brakeline.web.rate_limit import RateLimiter

LOGIN = "/login"
HEALTH = ("/health/live", "/health/ready")
BODY_BYTES = 2 * 2**20
BODY_SECONDS = 30
BURST_SECONDS = 10  # a client may spend this many seconds' allowance at once
WRONG_TOKENS = 60  # at once, and then one a second
ARRIVING_BYTES = 100 * 2**20  # of all bodies at once; past it, a stranger's large one is refused

_SMALL_BYTES = 2**18  # a body this small is always read, so large ones cannot crowd real deliveries out
_HANG_UP = {"connection": "close"}
_READS = ("GET", "HEAD")
_HEADERS = {
    "content-security-policy": "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "cache-control": "no-store",
}


def _too_fast(why: str) -> HTTPException:
    return HTTPException(429, why, {"retry-after": "1"})


def _check_host(request: Request) -> None:
    """Another site can point a name of its own at 127.0.0.1, and the browser would then trust it."""
    with suppress(ValueError):
        if is_loopback(urlsplit(f"//{request.headers.get('host', 'localhost')}").hostname or ""):
            return
    raise HTTPException(
        403, "without BRAKELINE_API_TOKEN, this server answers only as localhost or 127.0.0.1"
    )


def _check_site(request: Request) -> None:
    """Another site may link here, and do nothing else. A program sends neither header."""
    site, origin = request.headers.get("sec-fetch-site"), request.headers.get("origin")
    if request.method in _READS and request.headers.get("sec-fetch-dest") == "document":
        return
    if site is not None:
        allowed = site in ("same-origin", "none")
    else:  # a browser sends only Origin over plain HTTP to another machine
        ours = (request.headers.get("host"), urlsplit(settings().public_url or "").netloc or None)
        allowed = origin is None or origin.partition("://")[2] in ours
    if not allowed:
        raise HTTPException(403, "a request from another site's page is not accepted")


class Gate:
    def __init__(
        self, app: ASGIApp, refusal: Callable[[Request, HTTPException], Response], webhooks: Mapping[str, int]
    ) -> None:
        """`webhooks` are the paths that check their own callers, each with the limit of its body."""
        self._app, self._refusal, self._webhooks = app, refusal, webhooks
        self._rate = settings().api_rate
        self._requests = RateLimiter(self._rate, self._rate * BURST_SECONDS)
        self._guesses = RateLimiter(1, WRONG_TOKENS)
        self._arriving = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # Routes match the path as it was sent, so that an encoded slash stays inside its job id.
        scope["path"] = scope["raw_path"].decode("latin-1")
        request = Request(scope, receive)
        request.state.check_token = lambda given: self._check_token(request, given)

        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        try:
            unread = [await self._read_body(request, known=await self._admit(request))]
        except HTTPException as refused:
            await self._refusal(request, refused)(scope, receive, send_guarded)
            return

        async def replay() -> Message:
            return {"type": "http.request", "body": unread.pop()} if unread else await receive()

        await self._app(scope, replay, send_guarded)

    async def _admit(self, request: Request) -> bool:
        """Whether the caller is known, rather than let in to a route that is open to all."""
        path = request.scope["path"]
        if path in self._webhooks or path in HEALTH:
            self._count(request, path)
            return False
        if settings().api_token is None:
            _check_host(request)
        _check_site(request)
        known = settings().api_token is None or await self._is_known(request)
        # Behind a proxy all share an address, and strangers must not spend the operators' allowance.
        self._count(request, known)
        if not known and (request.method, path) != ("POST", LOGIN):
            why = "send the token as `Authorization: Bearer TOKEN`, or log in"
            raise HTTPException(401, why, {"www-authenticate": "Bearer"})
        return known

    async def _read_body(self, request: Request, known: bool) -> bytes:
        limit = self._webhooks.get(request.scope["path"], BODY_BYTES)
        too_large = HTTPException(413, f"the body is over the limit of {limit // 2**20} MiB", _HANG_UP)
        if int(request.headers.get("content-length", 0)) > limit:
            raise too_large
        body = bytearray()
        try:
            async with asyncio.timeout(BODY_SECONDS):
                async for chunk in request.stream():
                    body += chunk
                    self._arriving += len(chunk)
                    if len(body) > limit:
                        raise too_large
                    if not known and len(body) > _SMALL_BYTES and self._arriving > ARRIVING_BYTES:
                        raise _too_fast("too many large bodies are arriving at once")
        except (TimeoutError, ClientDisconnect):
            raise HTTPException(408, f"the body did not arrive within {BODY_SECONDS} s", _HANG_UP) from None
        finally:
            self._arriving -= len(body)
        return bytes(body)

    def _count(self, request: Request, kind: object) -> None:
        if not self._requests.take((request.client and request.client.host, kind)):
            raise _too_fast(
                f"over the limit of {self._rate} requests a second, which BRAKELINE_API_RATE sets"
            )

    async def _is_known(self, request: Request) -> bool:
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer":
            return self._check_token(request, given.strip().encode("latin-1"))
        cookie = request.cookies.get(credentials.cookie_name(request), "")
        if credentials.login_id(cookie) is None:
            return False
        if request.scope["path"].startswith("/static/"):  # the page that tells of an outage needs its style
            return True
        try:
            return await run_in_threadpool(credentials.is_login, cookie)
        except BrakelineError:
            dropped = ", and that action was not carried out" * (request.method == "POST")
            why = f"the ledger cannot be used, so your login cannot be checked{dropped}"
            raise HTTPException(503, why) from None

    def _check_token(self, request: Request, given: bytes) -> bool:
        """Past the limit not even the right token is looked at, or the answer would confirm a guess."""
        client = request.client and request.client.host
        if self._guesses.left(client) < 1:
            raise _too_fast("too many wrong tokens from this address; wait a moment")
        if not (right := credentials.is_token(given)):
            self._guesses.take(client)
        return right
