"""Spells out the characters that would let users' text act on a terminal or mislead a reader."""

import re

# Control characters would drive a terminal, and the bidirectional ones reorder what a reader sees.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def printable(text: str, keep: str = "") -> str:
    """One line, unless `keep` lets line ends through."""
    return _UNPRINTABLE.sub(lambda found: found[0] if found[0] in keep else ascii(found[0])[1:-1], text)
