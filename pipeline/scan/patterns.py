"""Patterns in the style of .gitignore that come from several places, each written for its own folder."""

from collections.abc import Sequence

import pathspec


class Patterns:
    """Paths are relative to the scanned folder. `above` is written for a folder `prefix` further up."""

    def __init__(self, own: Sequence[str] = (), above: Sequence[str] = (), prefix: str = "") -> None:
        layers = [("", own), (prefix, above)] if prefix else [("", [*above, *own])]
        self._layers = [(start, pathspec.GitIgnoreSpec.from_lines(lines)) for start, lines in layers if lines]

    def verdict(self, path: str) -> bool | None:
        """True if a pattern names the path, False if a `!pattern` does, and None if none does."""
        for prefix, patterns in self._layers:
            if (named := patterns.check_file(prefix + path).include) is not None:
                return named
        return None
