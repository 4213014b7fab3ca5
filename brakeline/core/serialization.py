"""Turns values into text that both databases accept, within the stated limits."""

import json
from collections.abc import Collection
from typing import Any

from brakeline.core import models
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

_encode = json.JSONEncoder(
    allow_nan=False, check_circular=False, separators=(",", ":"), default=models.plain
).encode
_WORTH_REMEMBERING = 512  # bytes: a smaller container is as quick to measure again


def to_json(value: Any, what: str, limit: int) -> str:
    """ASCII JSON, in which NUL and lone surrogates are escapes that any database stores."""
    check_could_fit(value, what, limit)
    try:
        text = _encode(value)
    except (TypeError, ValueError, RecursionError) as error:
        raise InvalidInput(f"{what} cannot be stored as JSON: {error}") from None
    check_size(len(text), what, limit)
    return text


def from_json(text: str, what: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InvalidInput(f"{what} is not valid JSON: {error}") from None


def check_could_fit(value: Any, what: str, limit: int) -> None:
    """Refuse a value that is cyclic or surely too large, without writing it out.

    Escapes and floats can make one that passes up to twelve times the limit.
    """
    try:
        size = _least_size((value,), limit + 2, {}) - 2
    except (ValueError, RecursionError) as error:
        raise InvalidInput(f"{what} cannot be stored as JSON: {error}") from None
    if size > limit:
        raise _too_large(f"{what} is at least {size:,}", limit)


def _least_size(value: Any, room: int, seen: dict[int, tuple[int, Any] | None]) -> int:
    """A lower bound on the JSON's length, which stops growing soon after it passes `room`.

    `seen` has None for a container that is being measured. It holds a finished one, so its id stays its own.
    """
    key = id(value)
    if key in seen:
        if known := seen[key]:
            return known[0]
        raise ValueError("Circular reference detected")
    items: Collection[Any]
    if isinstance(value, dict):
        items, size = value.values(), 4 * len(value) + 1
        try:
            for name in value:
                size += len(name)
        except TypeError:  # a key that is a number, True, False or None
            size = 4 * len(value) + sum(len(key) if isinstance(key, str) else _digits(key) for key in value)
    elif isinstance(value, (list, tuple)):
        items, size = value, len(value) + 1 if value else 2
    elif isinstance(value, (str, bytes, bytearray)):
        return len(value)
    elif isinstance(value, int):
        return _digits(value)
    else:
        items = models.contents(value)
        size = len(items)
    if size > room:
        return size
    seen[key] = None
    for item in items:
        kind = type(item)
        if kind is str:
            size += len(item) + 2
        elif kind is int:
            size += item.bit_length() // 4 or 1
        elif kind is float or kind is bool or item is None:
            size += 3
        else:
            size += _least_size(item, room - size, seen)
            if size > room:
                break
    if size < _WORTH_REMEMBERING:
        del seen[key]
    else:
        seen[key] = size, value
    return size


def _digits(number: object) -> int:
    return number.bit_length() // 4 if isinstance(number, int) else 0


def check_size(size: int, what: str, limit: int) -> None:
    if size > limit:
        raise _too_large(f"{what} is {size:,}", limit)


def _too_large(start: str, limit: int) -> InvalidInput:
    return InvalidInput(
        f"{start} bytes as JSON, over the limit of {limit // MIB} MiB; "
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
