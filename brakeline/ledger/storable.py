"""Turns values into text that both databases accept, within the stated limits."""

import json
from typing import Any

from brakeline.errors import InvalidInput
from brakeline.redaction import redact

MIB = 2**20
PAYLOAD_BYTES = 1 * MIB
RESULT_BYTES = 16 * MIB
FAN_BYTES = 64 * MIB  # all the payloads, or all the results, of one fan-out
FAN_WIDTH = 10_000
FAN_DEPTH = 5
ERROR_CHARS = 2_000
TAIL_CHARS = 16_000


def to_json(value: Any, what: str, limit: int) -> str:
    """ASCII JSON, in which NUL and lone surrogates are escapes that any database stores."""
    try:
        text = json.dumps(value, allow_nan=False, separators=(",", ":"))
    except (TypeError, ValueError, RecursionError) as error:
        raise InvalidInput(f"{what} cannot be stored as JSON: {error}") from None
    check_size(len(text), what, limit)
    return text


def check_size(size: int, what: str, limit: int) -> None:
    if size > limit:
        raise InvalidInput(
            f"{what} is {size:,} bytes as JSON, over the limit of {limit // MIB} MiB; "
            "store the bulk elsewhere and pass a reference"
        )


def _clean(text: str) -> str:
    return redact(text).replace("\0", "\\x00").encode("utf-8", "backslashreplace").decode()


def head(text: str) -> str:
    """An error message. It is cut after masking, so that no cut leaves half a secret."""
    text = _clean(text[: ERROR_CHARS + TAIL_CHARS])
    return text if len(text) <= ERROR_CHARS else text[: ERROR_CHARS - 1] + "…"


def tail(text: str | None) -> str | None:
    """A log or a traceback, whose end matters most."""
    if not text:
        return None
    text = _clean(text[-2 * TAIL_CHARS :])
    return text if len(text) <= TAIL_CHARS else "…" + text[1 - TAIL_CHARS :]
