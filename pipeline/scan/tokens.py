"""Tokens as arrays: what each one is, with everything that is not code taken out.

Most files are so small that calling NumPy costs more than its work, so several are handled as one text.
A gap, which is a token and a statement of its own, lies on either side of each and keeps them apart.
"""

import re
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, compress, pairwise, repeat

import numpy as np
from numpy.typing import NDArray

from brakeline.pipeline.scan import python_lexer, syntax
from brakeline.pipeline.scan.arrays import Integers, joined, offsets, run_starts
from brakeline.pipeline.scan.languages import Language
from brakeline.pipeline.scan.syntax import ByteRanges

# A token's sign is one byte, so that a run of tokens can be compared as bytes. Punctuation is itself,
# keywords are hashed onto the rest of ASCII, and attribute and keyword names from MEMBER up.
END, VARIABLE, LITERAL, CALLED, BARRIER, MEMBER = 0, 1, 2, 3, 4, 128
_KEYWORD_SIGNS = bytes(sign for sign in range(5, 127) if chr(sign).isalnum() or sign < 32)
_SIGN_OF_CHARACTER = {bytes([sign]): sign for sign in range(33, 127)}
_SIGN_OF_KIND = {syntax.NAME: VARIABLE, syntax.LITERAL: LITERAL, syntax.END: END}

_GAP = syntax.Flat.of(b"\n\0", [b"\0"], bytearray([syntax.FIXED]), [[1], [], [], [], []], [])
"""Its token is on the first line of the file that follows."""
_SMALLEST_FUNCTION = 10
_MARKER = re.compile(rb"(?:brakeline|jscpd):ignore-(start|end)|CPD-(OFF|ON)\b")
_ANNOTATION = re.compile(rb'(?m)^[ \t]*(?:\w+ )*@Suppress(?:Warnings)?\([^()]*"CPD-(START|END)"')


@dataclass(frozen=True)
class Tokens:
    words: NDArray[np.uint32]
    """A hash of each token's text."""
    signs: NDArray[np.uint8]
    tests: NDArray[np.bool_]
    """Whether each token is in an inline test."""
    declares: NDArray[np.bool_]
    """Whether each token is in a declaration: a signature, a decorator, a field, a type."""
    first_lines: Integers
    last_lines: Integers
    statements: Integers
    """Where each statement starts, and then the number of tokens."""
    functions: Integers
    """Rows of start, end and the word of its label (0 for none), outer before inner."""
    gaps: Integers
    spellings: list[dict[int, bytes]]
    """For each file, the text of each word."""


word = zlib.crc32


def flatten(source: bytes, language: Language) -> syntax.Flat:
    lexed = python_lexer.flatten(source) if language.family == "python" else None
    return lexed or syntax.flatten(source, language)


def tokenize(files: Sequence[syntax.Flat], language: Language) -> Tokens:
    flats = [_GAP, *chain.from_iterable((flat, _GAP) for flat in files)]
    places = offsets([len(flat.texts) for flat in flats])
    origins = offsets([len(flat.source) for flat in flats])
    count, gaps = places[-1], places[:-1:2]
    words, signs, heights, spellings = _vocabulary(flats)
    _tell_names_apart(joined([flat.keys for flat in flats], places), words, signs, language)
    # An END token has no bytes of its own, and takes the place of the token before it.
    first_bytes = np.maximum.accumulate(joined([flat.first_bytes for flat in flats], origins))
    functions = joined([flat.functions for flat in flats], np.array([places, places, origins]).T)
    large = functions[:, 1] - functions[:, 0] >= _SMALLEST_FUNCTION
    functions, named = functions[large], np.concatenate([flat.functions for flat in flats])[large, 2] >= 0
    names = np.minimum(first_bytes.searchsorted(functions[named, 2]), functions[named, 1] - 1)
    signs[names[np.isin(signs[names], (CALLED, LITERAL)) | (signs[names] >= MEMBER)]] = VARIABLE
    functions[:, 2] = list(compress((word(label) for flat in flats for label in flat.labels), large))

    starts = np.zeros(count + 1, bool)
    starts[joined([flat.boundaries for flat in flats], places)] = True
    starts[:-1] &= ~_JOINS_PREVIOUS.take(signs)
    starts[functions[:, :2]] = starts[gaps] = starts[gaps + 1] = True
    keep = ~_not_code(words, signs, starts, functions, language)
    for first, last in _tokens_in(list(map(_ignored, flats)), origins, first_bytes):
        if first < last:
            keep[first:last] = False
            keep[first], signs[first], starts[first], starts[last] = True, BARRIER, True, True

    tests = np.zeros(count, bool)
    for first, last in _tokens_in([flat.tests for flat in flats], origins, first_bytes):
        tests[first:last] = True

    if language.indented:
        declares = _declares_in_python(words, signs, starts, functions)
    else:
        declares = np.zeros(count, bool)
        for first, last, only in _tokens_in([flat.declaring for flat in flats], origins, first_bytes):
            declares[first:last] = only

    moved = np.zeros(count + 1, np.int64)
    keep.cumsum(out=moved[1:])
    functions[:, :2] = moved[functions[:, :2]]
    functions = functions[functions[:, 0] < functions[:, 1]]
    source = b"".join(flat.source for flat in flats)
    newlines = (np.frombuffer(source, np.uint8) == ord("\n")).nonzero()[0]
    lines = newlines.searchsorted(first_bytes[keep]) + 1
    signs = signs[keep]
    first_lines = np.maximum.accumulate(np.where(signs == END, 1, lines))
    statements = moved[starts]
    return Tokens(
        words=words[keep],
        signs=signs,
        tests=tests[keep],
        declares=declares[keep],
        first_lines=first_lines,
        last_lines=np.maximum.accumulate(first_lines + heights[keep]),
        statements=statements[run_starts(statements)],
        functions=functions[np.lexsort((-functions[:, 1], functions[:, 0]))],
        gaps=moved[gaps],
        spellings=spellings[1::2],
    )


def _tokens_in(
    ranges: Sequence[Sequence[tuple[int, ...]]], origins: Integers, first_bytes: Integers
) -> list[list[int]]:
    """Each file's rows that start with a range of its bytes, with a range of the joined tokens instead."""
    if not any(ranges):
        return []
    rows = np.array(list(chain.from_iterable(ranges)), np.int64)
    rows[:, :2] = first_bytes.searchsorted(rows[:, :2] + origins[:-1].repeat(list(map(len, ranges)))[:, None])
    found: list[list[int]] = rows.tolist()
    return found


def _declares_in_python(
    words: NDArray[np.uint32], signs: NDArray[np.uint8], starts: NDArray[np.bool_], functions: Integers
) -> NDArray[np.bool_]:
    """Decorators, the headers of functions and classes, and annotated fields. The lexer gives no tree."""
    edges = starts.nonzero()[0]
    firsts, seconds = edges[:-1], np.minimum(edges[:-1] + 1, len(words) - 1)
    entered, left = (np.sort(functions[:, side]).searchsorted(firsts, "right") for side in (0, 1))
    field = (signs[firsts] == VARIABLE) & (signs[seconds] == ord(":")) & (entered == left)
    header = _among(words[firsts], "@ def class") | _among(words[seconds], "def") & (signs[firsts] != END)
    declares: NDArray[np.bool_] = (field | header).repeat(np.diff(edges))
    return declares


def sign_set(characters: bytes) -> NDArray[np.bool_]:
    table = np.zeros(256, bool)
    table[list(characters)] = True
    return table


_JOINS_PREVIOUS = sign_set(b"{;,")
_CLOSES = sign_set(b")]}")
_ARROW, _ELLIPSIS = word(b"=>"), word(b"...")


def _vocabulary(
    flats: Sequence[syntax.Flat],
) -> tuple[NDArray[np.uint32], NDArray[np.uint8], Integers, list[dict[int, bytes]]]:
    """Each token's word, sign and extra lines, working out each of a file's distinct texts once."""
    firsts = offsets([len(flat.spellings) for flat in flats])
    texts = list(chain.from_iterable(flat.spellings for flat in flats))
    index = joined([flat.texts for flat in flats], firsts)
    heights = np.zeros(len(texts), np.int64)
    for place in [place for place, text in enumerate(texts) if 10 in text]:
        # Indenting a string that spans lines is a change of layout, and so is the choice of quotes.
        heights[place] = texts[place].rstrip().count(b"\n")
        texts[place] = b" ".join(texts[place].split())
    hashes = [word(b'"%b"' % text[1:-1] if text and text[0] == 39 == text[-1] else text) for text in texts]
    words = np.array(hashes, np.uint32)
    single = np.frombuffer(bytes(map(_SIGN_OF_CHARACTER.get, texts, repeat(0))), np.uint8)
    keyword = np.frombuffer(_KEYWORD_SIGNS, np.uint8)[words % len(_KEYWORD_SIGNS)]
    signs = np.where(single, single, keyword)
    # `=>` pairs a key with a value, as `:` does in other languages.
    signs[words == _ARROW] = ord(":")
    signs = signs[index]
    kinds = np.concatenate([flat.kinds for flat in flats])
    for kind, sign in _SIGN_OF_KIND.items():
        signs[kinds == kind] = sign
    spellings = [dict(zip(hashes[a:b], texts[a:b], strict=True)) for a, b in pairwise(firsts.tolist())]
    for flat, known in zip(flats, spellings, strict=True):
        for label in flat.labels:
            known.setdefault(word(label), label)
    return words[index], signs, heights[index], spellings


def _among(words: NDArray[np.uint32], texts: str) -> NDArray[np.bool_]:
    found = np.zeros(len(words), bool)
    for text in texts.split():
        found |= words == word(text.encode())
    return found


def _tell_names_apart(
    keys: Integers, words: NDArray[np.uint32], signs: NDArray[np.uint8], language: Language
) -> None:
    signs[_among(words, language.values)] = LITERAL
    names = signs == VARIABLE
    signs[:-1][names[:-1] & (signs[1:] == ord("("))] = CALLED
    members = np.zeros(len(signs) + 1, bool)
    members[1:] = _among(words, language.access)
    members[keys] = True
    members = members[:-1] & names
    signs[members] = (words[members] | MEMBER).astype(np.uint8)


def _not_code(
    words: NDArray[np.uint32],
    signs: NDArray[np.uint8],
    starts: NDArray[np.bool_],
    functions: Integers,
    language: Language,
) -> NDArray[np.bool_]:
    """Trailing commas, which formatters add and remove, docstrings, stubs, and imports written as calls."""
    dropped = np.zeros(len(signs), bool)
    dropped[:-1] = (signs[:-1] == ord(",")) & _CLOSES.take(signs[1:])
    if language.indented:
        dropped |= (signs == LITERAL) & starts[:-1] & starts[1:]
        for start, end, _ in functions[words[functions[:, 1] - 2] == _ELLIPSIS].tolist():
            body = end - 3 if dropped[end - 3] else end - 2
            dropped[start:end] |= signs[body - 1] == ord(":") and (signs[start:end] == END).sum() == 1
    if language.requires:
        edges = np.flatnonzero(starts)
        for at in np.flatnonzero(_among(words, language.requires) & (signs < MEMBER)).tolist():
            if not ((functions[:, 0] <= at) & (at < functions[:, 1])).any():
                after = np.searchsorted(edges, at, "right")
                dropped[edges[after - 1] : edges[after]] = True
    return dropped


def _ignored(flat: syntax.Flat) -> ByteRanges:
    """The byte ranges between markers. One that is never closed runs to the end of the file."""
    source, marks = flat.source, []
    if b":ignore-" in source or b"CPD-" in source:
        for start, end in flat.comments.tolist():
            marks += [(each.start(), each[1] or each[2]) for each in _MARKER.finditer(source, start, end)]
        marks += [(each.start(), each[1]) for each in _ANNOTATION.finditer(source)]
    edges: list[int] = []
    for at, text in sorted(marks):
        if (text in (b"start", b"OFF", b"START")) == (len(edges) % 2 == 0):
            edges.append(at)
    return [*flat.hidden, *zip(edges[::2], [*edges[1::2], len(source)], strict=False)]
