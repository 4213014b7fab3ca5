"""Phrases that every report says the same way."""

from typing import Any

Json = dict[str, Any]


def counted(number: int, one: str, many: str = "") -> str:
    return f"{number:,} {one if number == 1 else many or one + 's'}"


def verdict(gate: Json) -> str:
    return f"Gate {'passed' if gate['passed'] else 'FAILED'}: {gate['message']}."
