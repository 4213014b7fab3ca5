"""What the two HTTP clients share: a checked address, and reading how long a server asks them to wait."""

from collections.abc import Mapping
from urllib.parse import urlsplit

from brakeline.errors import InvalidInput
from brakeline.pipeline.repos.git.locations import is_unencrypted

LONGEST_WAIT = 3_700  # GitHub's limits reset hourly


def checked_url(variable: str, url: str, *, with_secret: bool) -> str:
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and url.isprintable()
    except ValueError:
        valid = False
    if not valid or "@" in parts.netloc or parts.query:
        raise InvalidInput(f"{variable} must be an http:// or https:// URL, with no login or query in it")
    if with_secret and is_unencrypted(url):
        raise InvalidInput(f"a token is not sent unencrypted, so {variable} must start with https://")
    return url.rstrip("/")


def bearer(variable: str, token: str) -> dict[str, str]:
    """Checked here, since an HTTP library's own complaint about a header quotes it."""
    if not (token.isascii() and token.isprintable()):
        raise InvalidInput(f"{variable} holds characters that no token has")
    return {"Authorization": f"Bearer {token}"}


def retry_after(headers: Mapping[str, str]) -> float | None:
    given = headers.get("retry-after", "")
    return min(max(1, int(given[:10])), LONGEST_WAIT) if given.isascii() and given.isdigit() else None


def untrusted(error: BaseException | None) -> str | None:
    """What to tell a person, if a request failed on the server's certificate."""
    import ssl

    while error is not None and not isinstance(error, ssl.SSLCertVerificationError):
        error = error.__cause__ or error.__context__
    if error is None:
        return None
    return (
        f"has a certificate that is not trusted ({error.verify_message}); "
        "for a private authority, set SSL_CERT_FILE to its PEM file"
    )
