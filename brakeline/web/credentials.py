"""The token, and the cookie that a browser gets for it."""

import hashlib
import hmac
import secrets
import time

from starlette.requests import Request

from brakeline.ledger import logouts
from brakeline.settings import settings

LOGIN_SECONDS = 14 * 86_400


def _token() -> bytes:
    return (settings().api_token or "").encode(errors="surrogateescape")


def is_token(given: bytes) -> bool:
    # Hashed first, so that the time taken does not tell the token's length either.
    return bool(_token()) and hmac.compare_digest(
        *(hashlib.sha256(each).digest() for each in (given, _token()))
    )


def cookie_name(request: Request) -> str:
    """A browser shares a host's cookies among its ports, and each may have a dashboard."""
    port = request.headers.get("host", "").rpartition(":")[2]
    return "brakeline_login" + (f"_{port}" if port.isascii() and port.isdigit() else "")


def _signed(until: int, login_id: str) -> str:
    signature = hmac.new(_token(), f"login {login_id} until {until}".encode(), hashlib.sha256)
    return f"{until}.{login_id}.{signature.hexdigest()}"


def new_login() -> str:
    """It does not hold the token, and changing the token ends it."""
    return _signed(int(time.time()) + LOGIN_SECONDS, secrets.token_hex(12))


def login_id(cookie: str) -> str | None:
    """Of a login that this token gave out, and that is still in its time."""
    until, found, *_ = [*cookie.split("."), ""]
    if not (cookie.isascii() and until.isdigit() and len(until) < 12):
        return None
    is_good = int(until) > time.time() and hmac.compare_digest(cookie, _signed(int(until), found))
    return found if is_good else None


def is_login(cookie: str) -> bool:
    """Raises `LedgerUnavailable` when it cannot tell."""
    return (found := login_id(cookie)) is not None and not logouts.has(found)


def end_login(cookie: str) -> None:
    if found := login_id(cookie):
        logouts.record(found, LOGIN_SECONDS)
