"""Name the class and function around a line by indentation alone, so that it works in any language."""

import re
from collections.abc import Container

_DECLARED = re.compile(
    r"\b(?:class|def|fn|fun|func|function|impl|interface|module|object|struct|sub|trait)"
    r"\s+(?:\([^()]*\)\s*)?([\w.$]+)"
)
# `int total(`, `total = async (`, and a callback's owner with its label, such as `it("adds"`.
_CALLED = re.compile(r"""([\w$]+)\s*(?:=\s*(?:async\s*)?(?:function\s*)?)?\(\s*("[^"]*"|'[^']*')?""")
_CONTROL = re.compile(
    r"\W*(?:case|catch|do|elif|else|elsif|except|for|foreach|if|lock|match|switch|try|unless|until|using"
    r"|when|while|with)\b"
)
# These go on with a header, or stand at any indentation.
_NO_HEADER = (")", "{", "#", "//", "/*", "*")
_READ_CHARS = 200


def scopes(text: str, wanted: Container[int]) -> list[tuple[int, str]]:
    """Each wanted line whose scope differs from that of the one before, with that scope."""
    found: list[tuple[int, str]] = []
    open_lines: list[tuple[int, str]] = []
    for number, line in enumerate(text.split("\n"), 1):
        code = line.lstrip()
        if code and not code.startswith(_NO_HEADER):
            indent = len(line) - len(code)
            while open_lines and open_lines[-1][0] >= indent:
                open_lines.pop()
            around = open_lines[:]
            open_lines.append((indent, code[:_READ_CHARS]))
        else:
            around = open_lines
        if number in wanted:
            scope = ".".join(filter(None, (_name(header) for _, header in around)))
            if not found or found[-1][1] != scope:
                found.append((number, scope))
    return found


def _name(header: str) -> str:
    named = None if _CONTROL.match(header) else _DECLARED.search(header) or _CALLED.search(header)
    return "".join(filter(None, named.groups())) if named else ""
