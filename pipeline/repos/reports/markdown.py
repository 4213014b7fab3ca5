"""Puts other people's text into Markdown so that it stays text."""

import re

from brakeline.escaping import printable

_MARKUP = re.compile(r"[\\`*_\[\]<>&~|$!#@]|(?<=\w):(?=\S)|(?<=www)\.")


def prose(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", printable(text))


def span(text: str) -> str:
    if not text:
        return "nothing"
    ticks, space = fence(text, 1), " " * ("`" in text)
    return f"{ticks}{space}{printable(text)}{space}{ticks}"


def fence(text: str, shortest: int) -> str:
    """Longer than any run of backticks inside, so that the text cannot close it."""
    return "`" * max([shortest, *(len(run) + 1 for run in re.findall("`+", text))])
