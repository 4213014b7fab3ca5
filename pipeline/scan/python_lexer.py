"""Flatten ordinary Python without parsing it, to the tokens that its grammar would give.

Python's statements and blocks follow from its brackets and indentation, so one regular expression and a
pass over the lines do the parser's work several times faster. A file with anything that takes a parser to
understand, such as a `match` statement or an unclosed bracket, is left to the parser.
"""

import keyword
import re
import sys
from itertools import compress
from operator import itemgetter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from brakeline.pipeline.scan import limits, syntax
from brakeline.pipeline.scan.arrays import Integers, numbered

# Each match takes the spaces after it, so the matches cover the file. The last choice takes all that is left.
# No group is possessive, because Python before 3.11.5 matches those wrongly.
_TOKEN = re.compile(
    rb"""(?:
      [A-Za-z_\x80-\xff] [\w\x80-\xff]*+ (?!["'])
    | [()\[\]{},~]
    | \n [ \t\n]*+ (?: \#[^\n]*+ [ \t\n]*+ )*
    | \. (?!\d) (?:\.\.)?
    | [=:%&|^@+] =?
    | [rRbBuUfFtT]{0,2} (?:
          "{3} [^"\\]*+ (?: (?: \\. | "(?!"") ) [^"\\]*+ )* "{3}
        | '{3} [^'\\]*+ (?: (?: \\. | '(?!'') ) [^'\\]*+ )* '{3}
        | "(?!"") [^"\\\n]*+ (?: \\. [^"\\\n]*+ )* "
        | '(?!'') [^'\\\n]*+ (?: \\. [^'\\\n]*+ )* ' )
    | 0[xXoObB] \w*+
    | \.? \d [\d_]*+ (?: \.[\d_]*+ )? (?: [eE][-+]?[\d_]++ )? [jJlL]?
    | -[=>]? | != | \*\*?=? | //?=? | <<?=? | >>?=?
    | (?: \#[^\n]*+ [ \t\n]*+ )+
    | \\\n
    | [a-z]++
    | .+
    ) [ \t]*+""",
    re.VERBOSE | re.DOTALL,
)

# What a token means to the structure. From BLOCK on, it opens a block when it starts a line.
(
    OTHER, NAME, VALUE, STRING, NEWLINE, BACKSLASH, OPEN, CLOSE, COMMA, COLON, EQUALS, AT, IS, NOT, IN,
    LAMBDA, IMPORT, SOFT, BLOCK, CLAUSE, ASYNC, DEF,
) = range(22)  # fmt: skip
_ROLES = {
    text.encode(): role
    for role, texts in {
        OTHER: f"{' '.join(keyword.kwlist)} . ...",
        VALUE: "True False None",
        OPEN: "( [ {", CLOSE: ") ] }", COMMA: ",", COLON: ":", EQUALS: "=", AT: "@",
        IS: "is", NOT: "not", IN: "in", LAMBDA: "lambda", IMPORT: "import from", SOFT: "print exec type",
        BLOCK: "if for while try with class", CLAUSE: "elif else except finally", ASYNC: "async", DEF: "def",
    }.items()
    for text in texts.split()
}  # fmt: skip
_BY_FIRST_BYTE = bytes(
    NAME if byte > 127 or chr(byte).isidentifier()
    else STRING if byte in b"\"'"
    else VALUE if byte in b".0123456789"
    else NEWLINE if byte in b"\n#"
    else BACKSLASH if byte in b"\\"
    else OTHER
    for byte in range(256)
)  # fmt: skip
_JOINED = re.compile(b"\\x%02x{2,}|\\x%02x\\x%02x|\\x%02x\\x%02x" % (STRING, IS, NOT, NOT, IN))
"""Runs of roles that are one token."""
_DEEPER = np.zeros(DEF + 1, np.int64)
_DEEPER[[OPEN, CLOSE]] = 1, -1
_KINDS = np.full(DEF + 1, syntax.FIXED, np.uint8)
_KINDS[[NAME, SOFT]], _KINDS[[VALUE, STRING]], _KINDS[NEWLINE] = syntax.NAME, syntax.LITERAL, syntax.END


class _NeedsParser(Exception):
    pass


class _Stream(NamedTuple):
    """Tokens as in `Flat`, with one NEWLINE before and after each logical line."""

    spellings: list[bytes]
    texts: Integers
    roles: NDArray[np.uint8]
    first_bytes: Integers
    depths: Integers
    """How many brackets are open after each."""
    indents: list[int]
    """The indentation that follows each NEWLINE."""
    comments: Integers

    def text(self, at: int) -> bytes:
        return self.spellings[int(self.texts[at])]


class _Outline(NamedTuple):
    """Positions count the tokens of a stream."""

    copies: Integers
    """How often each token is kept: never in an import, and a NEWLINE once for each block that it ends."""
    statements: list[int]
    functions: list[tuple[int, int, int, int]]
    """Start, name, the NEWLINE that ends it, and how many blocks have then ended there."""


def flatten(source: bytes) -> syntax.Flat | None:
    """None if the file needs the parser."""
    try:
        stream = _lex(source)
        copies, statements, spans = _outline(stream)
    except _NeedsParser:
        return None
    moved = copies.cumsum() - copies
    kept = np.arange(len(copies)).repeat(copies)
    kinds = _KINDS.take(stream.roles.take(kept))
    ends = (kinds == syntax.END).nonzero()[0]
    first_bytes = stream.first_bytes[kept]
    first_bytes[ends] = 0
    start, name, newline, blocks = np.array(spans, np.int64).reshape(-1, 4).T
    functions = np.array([moved[start], moved[newline] + blocks, stream.first_bytes[name]]).T
    texts = stream.texts[kept]
    used = np.zeros(len(stream.spellings), bool)
    used[texts] = True
    return syntax.Flat(
        source=source,
        spellings=list(compress(stream.spellings, used.tobytes())),
        texts=(used.cumsum() - 1)[texts],
        kinds=kinds,
        first_bytes=first_bytes,
        boundaries=np.concatenate([moved[statements], ends]),
        keys=moved[_keyword_arguments(stream)],
        functions=functions,
        comments=stream.comments,
        labels=[stream.spellings[each] for each in stream.texts[name].tolist()],
    )


def _lex(source: bytes) -> _Stream:
    matches, index = numbered(_TOKEN.findall(b"\n%b\n" % source))
    spellings = list(map(bytes.rstrip, matches))
    roles = _roles(matches, spellings)[index]
    depths = _DEEPER.take(roles).cumsum()
    if roles[-1] != NEWLINE or depths[-1] or depths.min() < 0:
        raise _NeedsParser
    sizes = np.fromiter(map(len, matches), np.int64, len(matches))[index]
    last_bytes = sizes.cumsum() - 1
    first_bytes = last_bytes - sizes

    gaps = (roles == NEWLINE).nonzero()[0]
    comments = np.maximum([first_bytes[gaps], last_bytes[gaps]], 0).T
    breaks = index[gaps[depths[gaps] == 0]].tolist()
    widths = {each: len(matches[each].rpartition(b"\n")[2].expandtabs()) for each in set(breaks)}
    indents = list(map(widths.__getitem__, breaks))
    index[gaps] = len(spellings)
    spellings.append(b"")
    keep = roles != BACKSLASH
    keep[gaps] = depths[gaps] == 0
    kept = keep.nonzero()[0]
    for found in _JOINED.finditer(roles[kept].tobytes()):
        parts = kept[found.start() : found.end()]
        first, pieces = parts[0], [spellings[each] for each in index[parts].tolist()]
        whole = source[first_bytes[first] : first_bytes[parts[-1]] + len(pieces[-1])]
        index[first] = len(spellings)
        spellings.append(whole if roles[first] == STRING else b" ".join(pieces))
        keep[parts[1:]] = False
    spellings, same = numbered(spellings)  # the spaces after a match no longer set it apart
    return _Stream(
        spellings, same[index[keep]], roles[keep], first_bytes[keep], depths[keep], indents, comments
    )


def _roles(matches: list[bytes], texts: list[bytes]) -> NDArray[np.uint8]:
    roles = bytearray(map(_ROLES.get, texts, bytes(map(itemgetter(0), matches)).translate(_BY_FIRST_BYTE)))
    for at in [at for at, role in enumerate(roles) if role == NAME and texts[at][-1] in b"\"'"]:
        # An f-string whose field holds the string's own kind of quote has been cut short.
        if texts[at].count(b"{") != texts[at].count(b"}"):
            raise _NeedsParser
        roles[at] = STRING
    return np.frombuffer(roles, np.uint8)


def _outline(stream: _Stream) -> _Outline:
    roles = stream.roles.tobytes()
    newlines = (stream.roles == NEWLINE).nonzero()[0]
    outline = copies, statements, functions = _Outline(np.ones(len(roles), np.int64), [], [])
    copies[newlines] = 0
    # For each open block, the indentation around it, and its function's start and name.
    outer: list[tuple[int, tuple[int, int] | None]] = []
    level, opened, decorated = 0, False, False
    edges = newlines.tolist()
    for before, end, indent in zip(edges, [*edges[1:], 0], stream.indents, strict=True):
        if opened != (indent > level):
            raise _NeedsParser
        if indent < level:
            ended = 0
            while indent < level:
                level, function = outer.pop()
                ended += 1
                if function:
                    functions.append((*function, before, ended))
            if indent != level:
                raise _NeedsParser
            copies[before] = ended
        if not end:
            break
        level, start = indent, before + 1
        role = roles[start]
        if role != CLAUSE and not decorated:
            statements.append(start)
        opened, decorated = roles[end - 1] == COLON, role == AT
        if role >= BLOCK:
            name = start + 1 + (role == ASYNC)
            outer.append((level, (start, name) if roles[name - 1] == DEF else None))
            if len(outer) > limits.NESTING or (
                roles[name - 1] == DEF and stream.text(min(name + 1, end)) != b"("
            ):
                raise _NeedsParser
            if opened:
                continue
            level, start = sys.maxsize, _inline_body(stream, start, end)
            statements.append(start)
            role = roles[start]
        if opened or (role == SOFT and _may_be_a_keyword(stream, start)):
            raise _NeedsParser
        if role == IMPORT:
            copies[start:end] = 0
    return outline


def _inline_body(stream: _Stream, start: int, end: int) -> int:
    """Where the statement starts that follows a block's header on its line."""
    outside = stream.roles[start:end] * (stream.depths[start:end] == 0)
    header, colon, _ = outside.tobytes().partition(bytes([COLON]))
    if not colon or LAMBDA in header:
        raise _NeedsParser
    return start + len(header) + 1


def _may_be_a_keyword(stream: _Stream, at: int) -> bool:
    word, after = stream.text(at), stream.text(at + 1)
    return after not in (b"=", b":") and (after != b"(" or word == b"type")


def _keyword_arguments(stream: _Stream) -> Integers:
    """Each name before an `=` in brackets, unless it is a parameter of a `def` or a `lambda`."""
    roles, depths = stream.roles, stream.depths
    names: Integers = ((roles == EQUALS) & (depths > 0)).nonzero()[0] - 1
    if not len(names):
        return names
    outermost = ((roles == OPEN) & (depths == 1)).nonzero()[0]
    of_def = (depths[names] == 1) & (roles[outermost[outermost.searchsorted(names, "right") - 1] - 2] == DEF)
    marks = ((roles == LAMBDA) | (roles == COLON) | (roles == NEWLINE)).nonzero()[0]
    last = marks[marks.searchsorted(names, "right") - 1]
    of_lambda = (roles[last] == LAMBDA) & (depths[last] == depths[names])
    return names.compress(~(of_def | of_lambda))
