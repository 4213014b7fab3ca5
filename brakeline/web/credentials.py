"""The token, and the cookie that a browser gets for it."""

import hashlib
import hmac
import time

from brakeline.settings import settings

COOKIE = "brakeline_login"
LOGIN_SECONDS = 14 * 86_400


def _token() -> bytes:
    return (settings().api_token or "").encode(errors="surrogateescape")


def is_token(given: bytes) -> bool:
    # Hashed first, so that the time taken does not tell the token's length either.
    return bool(_token()) and hmac.compare_digest(
        *(hashlib.sha256(each).digest() for each in (given, _token()))
    )


def _signed(until: int) -> str:
    return f"{until}.{hmac.new(_token(), f'login until {until}'.encode(), hashlib.sha256).hexdigest()}"


def new_login() -> str:
    """It does not hold the token, and changing the token ends it."""
    return _signed(int(time.time()) + LOGIN_SECONDS)


def is_login(cookie: str) -> bool:
    until = cookie.partition(".")[0]
    if not (cookie.isascii() and until.isdigit() and len(until) < 12):
        return False
    return int(until) > time.time() and hmac.compare_digest(cookie, _signed(int(until)))
