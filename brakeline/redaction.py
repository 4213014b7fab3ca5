"""Keeps secrets out of logs, receipts and error messages."""

import re
from contextlib import suppress
from urllib.parse import unquote

from brakeline.errors import InvalidInput
from brakeline.settings import secrets

MASK = "***"
_URL_PASSWORD = re.compile(r"(://[^/\s:@]{0,256}:)([^\s/]{1,4096})@")
# In a setting, which is known to be a URL, a password may hold a slash or be a parameter.
_OWN_PASSWORD = re.compile(r"://[^/\s:@]*:((?:(?!;sentinel://)\S)+)@|[?&]\w*password=([^&;\s]+)")
# Masking a shorter secret would shred ordinary words, and the pattern of holes would give it away.
_SHORTEST = 6


def _secrets() -> list[str]:
    found = []
    with suppress(InvalidInput):  # broken settings must still be reportable
        for secret in secrets():
            if "://" not in secret:
                found.append(secret)
            else:
                passwords = (each[1] or each[2] for each in _OWN_PASSWORD.finditer(secret))
                found += [spelling for each in passwords for spelling in (each, unquote(each))]
    return sorted((secret for secret in found if len(secret) >= _SHORTEST), key=len, reverse=True)


def redact(text: str) -> str:
    """Mask each configured secret, and the password of any URL."""
    if len(text) < _SHORTEST:
        return text
    for secret in _secrets():
        text = text.replace(secret, MASK)
    return _URL_PASSWORD.sub(rf"\1{MASK}@", text)
