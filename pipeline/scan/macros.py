"""The tokens of a C macro's body, which the grammar leaves as one piece of text."""

import re
from collections.abc import Iterator

_TOKEN = re.compile(
    rb"""(?P<comment> //[^\n]* )
    | (?P<literal> "(?:[^"\\\n]|\\.)*+" | '(?:[^'\\\n]|\\.)*+' | \.?\d[\w.]* | (?:true|false|NULL|nullptr)\b )
    | (?P<name> [A-Za-z_\x80-\xff][\w\x80-\xff]* )
    | (?P<fixed> -> | :: | \+\+ | -- | && | \|\| | \#\# | \.\.\. | (?:<<|>>|[-+*/%&|^<>=!])=? | [^\s\\] )""",
    re.VERBOSE | re.DOTALL,
)
_CONTINUED = re.compile(rb"#[ \t]*define\b(?:[^\n]*\\\n)+[^\n]*")
_STRING_OR_COMMENT = re.compile(rb'"(?:[^"\\\n]|\\.)*+"|(/\*.*?\*/)|/\*.*', re.DOTALL)
_KEYWORDS = frozenset(
    b"auto bool break case catch char class const continue default delete do double else enum extern float "
    b"for goto if inline int long new return short signed sizeof static struct switch template this throw "
    b"try typedef typename union unsigned void volatile while".split()
)


def without_comments(source: bytes) -> bytes:
    """With spaces for each comment inside a macro of several lines, where the grammar would end the macro."""

    def blank(found: re.Match[bytes]) -> bytes:
        return re.sub(rb"(?!\\\n)[^\n]", b" ", found[0]) if found[1] else found[0]

    return _CONTINUED.sub(lambda macro: _STRING_OR_COMMENT.sub(blank, macro[0]), source)


def tokens(source: bytes, start: int, end: int) -> Iterator[tuple[str, int, bytes, bool]]:
    """Each token's kind (`fixed`, `name` or `literal`), first byte and text, and if it starts a statement."""
    starts, depth = True, 0
    for found in _TOKEN.finditer(source, start, end):
        text = found[0]
        if found.lastgroup != "comment":
            kind = "fixed" if text in _KEYWORDS else str(found.lastgroup)
            yield kind, found.start(), text, starts or text == b"}"
            depth += (text == b"(") - (text == b")")
            depth *= text not in b"{}"
            starts = text in (b"{", b"}") or (text == b";" and depth <= 0)
