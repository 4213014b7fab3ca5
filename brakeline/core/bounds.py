"""Checks the names and numbers of a definition, so that no setting can make a job wait for ever."""

import re
from uuid import UUID

from brakeline.errors import InvalidInput

DAY = 86_400
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,99}")


def name(what: str, value: str) -> str:
    if not isinstance(value, str) or not _NAME.fullmatch(value):
        raise InvalidInput(f"{what} must be 1 to 100 letters, digits, '_', '.' or '-', not {value!r}")
    return value


def seconds(what: str, value: float, most: float, zero: bool = True) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value <= most:
        raise InvalidInput(f"{what} must be a number of seconds up to {most:,}, not {value!r}")
    if value == 0 and not zero:
        raise InvalidInput(f"{what} must be more than 0 seconds")
    return value


def count(what: str, value: int, least: int, most: int) -> int:
    if isinstance(value, bool) or not isinstance(value, int) or not least <= value <= most:
        raise InvalidInput(f"{what} must be a whole number from {least} to {most:,}, not {value!r}")
    return value


def key(what: str, value: object) -> str:
    """A name that comes from data, such as a tenant's id."""
    text = str(value) if isinstance(value, str | int | UUID) and not isinstance(value, bool) else ""
    if not (0 < len(text) <= 200 and text.isprintable()):
        raise InvalidInput(
            f"{what} must be an int, a UUID or 1 to 200 printable characters, not {value!r:.60}"
        )
    return text
