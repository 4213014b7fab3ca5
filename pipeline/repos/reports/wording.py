"""Phrases that every report says the same way."""

from typing import Any

Json = dict[str, Any]


def counted(number: int, one: str, many: str = "") -> str:
    return f"{number:,} {one if number == 1 else many or one + 's'}"


def verdict(gate: Json) -> str:
    return f"Gate {'passed' if gate['passed'] else 'FAILED'}: {gate['message']}."


def cut(text: str, most: int) -> str:
    """Also replaces lone surrogates, which JSON from a model or an analyser can hold and UTF-8 cannot."""
    text = text.encode(errors="replace").decode()
    return text if len(text) <= most else text[: most - 1] + "…"
