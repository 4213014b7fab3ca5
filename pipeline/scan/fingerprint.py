"""Everything that matching needs to know of one file, packed as bytes that depend on its content alone."""

import functools
import hashlib
import struct
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from brakeline.pipeline.scan import embedded, source, syntax
from brakeline.pipeline.scan.arrays import Hashes, RangeHasher, mix, offsets, ranges, run_starts
from brakeline.pipeline.scan.languages import BY_NAME, Language
from brakeline.pipeline.scan.tokens import BARRIER, END, MEMBER, Tokens, flatten, tokenize

FORMAT = 9
"""Raise it with any change to what a fingerprint holds, or cached ones will be read as if they were new."""

SKETCH = 24
"""How many of a function's n-grams stand for it when near copies are sought."""
_GRAM = 6
_SHORT_SPELLING, _LONG_SPELLING = 80, 4096

STATEMENT = np.dtype(
    [
        ("shape", "<u8"),
        ("text", "<u8"),
        ("length", "<u4"),
        ("first_line", "<u4"),
        ("last_line", "<u4"),
        ("function", "<i4"),
        ("test", "?"),
        ("declares", "?"),
    ]
)
"""`shape` ignores variables' names and literals' values. `function` is the innermost around it, or -1."""
FUNCTION = np.dtype(
    [
        ("start", "<i4"),
        ("end", "<i4"),
        ("parent", "<i4"),
        ("name", "<u4"),
        ("outline", "<u8"),
        ("sketch", "<u4", SKETCH),
    ]
)
"""`start` and `end` count statements. `outline` ignores all names. The sketch is padded with zeros."""

_HEADER = struct.Struct("<8I")
_COUNTS = struct.Struct("<2I")


class Sections(NamedTuple):
    """A fingerprint, opened without copying."""

    lines: int
    skipped: memoryview
    statements: memoryview
    functions: memoryview
    words: memoryview
    signs: memoryview
    details: memoryview
    cells: memoryview


class Details(NamedTuple):
    """What only a report needs, so it stays packed until then."""

    line_starts: list[int]
    """The first token of each line that has any."""
    lines: list[int]
    spellings: dict[int, bytes]

    def line_of(self, token: int) -> int:
        return self.lines[bisect_right(self.line_starts, token) - 1]


@functools.cache
def version(language_name: str) -> str:
    """Changes with this format, the language's entry and its grammar."""
    language = BY_NAME[language_name]
    loaded = syntax.grammar(language).language
    facts = (FORMAT, language, loaded.semantic_version, loaded.node_kind_count, loaded.parse_state_count)
    return f"{language.name}-{hashlib.sha256(repr(facts).encode()).hexdigest()[:12]}"


def fingerprints(contents: Sequence[bytes], language: Language) -> list[bytes]:
    """One for each content. Making several together is quicker, and changes none of them."""
    made: dict[int, bytes] = {}
    readable: dict[int, tuple[embedded.Code, syntax.Flat]] = {}
    for number, content in enumerate(contents):
        try:
            readable[number] = _read(content, language)
        except syntax.Unreadable as error:
            made[number] = skipped(str(error))
    each_file = _split(tokenize([flat for _, flat in readable.values()], language))
    for (number, (code, _)), parts in zip(readable.items(), each_file, strict=True):
        made[number] = _pack(code.lines, b"", *parts, np.array(code.cells, "<u4").tobytes())
    return [made[number] for number in range(len(contents))]


def _read(content: bytes, language: Language) -> tuple[embedded.Code, syntax.Flat]:
    code = embedded.code_in(source.decode(content), language)
    if reason := source.why_not_source(code.text):
        raise syntax.Unreadable(reason)
    return code, flatten(code.text.encode(), language)._replace(hidden=code.seams)


def skipped(reason: str) -> bytes:
    return _pack(0, reason.encode(errors="replace"), *[b""] * 6)


def sections(packed: bytes) -> Sections:
    lines, *sizes = _HEADER.unpack_from(packed)
    view, at, parts = memoryview(packed), _HEADER.size, []
    for size in sizes:
        parts.append(view[at : at + size])
        at += size
    return Sections(lines, *parts)


def details(packed: bytes) -> Details:
    lines, distinct = _COUNTS.unpack_from(packed)
    numbers = np.frombuffer(packed, "<u4", 2 * lines + distinct, _COUNTS.size)
    texts = packed[_COUNTS.size + numbers.nbytes :].split(b"\0")
    starts, words = numbers[: 2 * lines].reshape(-1, 2), numbers[2 * lines :]
    return Details(
        starts[:, 0].tolist(), starts[:, 1].tolist(), dict(zip(words.tolist(), texts, strict=True))
    )


def _pack(lines: int, *parts: bytes) -> bytes:
    return b"".join([_HEADER.pack(lines, *map(len, parts)), *parts])


def _split(tokens: Tokens) -> Iterator[list[bytes]]:
    """Each file's sections from `statements` on, with everything numbered from the start of that file."""
    shapes = np.where(tokens.signs <= BARRIER, tokens.signs, tokens.words).astype(np.uint64)
    statements = _statements(tokens, shapes)
    functions = _functions(tokens, shapes, statements)
    gap_statements = tokens.statements.searchsorted(tokens.gaps)
    first_functions = functions["start"].searchsorted(gap_statements)
    lines_before = (tokens.first_lines[tokens.gaps] - 1).astype(np.uint32)

    file = np.arange(len(tokens.gaps)).repeat(np.diff(gap_statements, append=len(statements)))
    statements["first_line"] -= lines_before[file]
    statements["last_line"] -= lines_before[file]
    statements["function"] -= np.where(statements["function"] < 0, 0, first_functions[file])
    file = file[functions["start"]]
    functions["start"] -= gap_statements[file] + 1
    functions["end"] -= gap_statements[file] + 1
    functions["parent"] -= np.where(functions["parent"] < 0, 0, first_functions[file])

    opens_line = run_starts(tokens.first_lines)
    opens_line[tokens.gaps[:-1] + 1], opens_line[tokens.gaps] = True, False
    starts = opens_line.nonzero()[0]
    file = tokens.gaps.searchsorted(starts) - 1
    lines = np.array(
        [starts - tokens.gaps[file] - 1, tokens.first_lines[starts] - lines_before[file]], "<u4"
    ).T

    words = tokens.words.astype("<u4")
    edges = np.array(
        [tokens.gaps, gap_statements, first_functions, starts.searchsorted(tokens.gaps)]
    ).T.tolist()
    for (before, after), spellings in zip(pairwise(edges), tokens.spellings, strict=True):
        own_tokens = slice(before[0] + 1, after[0])
        own = (
            statements[before[1] + 1 : after[1]],
            functions[before[2] : after[2]],
            words[own_tokens],
            tokens.signs[own_tokens],
        )
        yield [
            *(array.tobytes() for array in own),
            _details(lines[before[3] : after[3]], spellings, words[own_tokens]),
        ]


def _details(lines: NDArray[np.uint32], spellings: dict[int, bytes], used: NDArray[np.uint32]) -> bytes:
    # Most long texts are docstrings, which are not tokens.
    long = [word for word, text in spellings.items() if len(text) > _SHORT_SPELLING]
    unused = set(long).difference(used.tolist() if long else ())
    texts = [
        text[: _SHORT_SPELLING if word in unused else _LONG_SPELLING] for word, text in spellings.items()
    ]
    words = struct.pack(f"<{len(spellings)}I", *spellings)
    return b"".join([_COUNTS.pack(len(lines), len(spellings)), lines.tobytes(), words, b"\0".join(texts)])


def _statements(tokens: Tokens, shapes: Hashes) -> NDArray[np.void]:
    starts, ends = tokens.statements[:-1], tokens.statements[1:]
    statements = np.zeros(len(starts), STATEMENT)
    statements["shape"] = RangeHasher(shapes)(starts, ends)
    statements["text"] = RangeHasher(tokens.words.astype(np.uint64))(starts, ends)
    statements["length"] = ends - starts
    statements["test"] = tokens.tests[starts]
    declares = 2 * np.diff(offsets(tokens.declares.astype(np.int64))[tokens.statements]) > ends - starts
    # The brace that closes a list of declarations is one too.
    declares[1:] |= declares[:-1] & (tokens.signs[starts] == ord("}"))[1:] & (ends - starts <= 2)[1:]
    statements["declares"] = declares
    closing = tokens.signs[starts] == END
    statements["first_line"] = np.where(closing, tokens.last_lines[starts], tokens.first_lines[starts])
    statements["last_line"] = tokens.last_lines[ends - 1]
    return statements


def _functions(tokens: Tokens, shapes: Hashes, statements: NDArray[np.void]) -> NDArray[np.void]:
    """Also fills in each statement's function."""
    functions = np.zeros(len(tokens.functions), FUNCTION)
    spans = tokens.statements.searchsorted(tokens.functions[:, :2])
    functions["start"], functions["end"], functions["name"] = spans[:, 0], spans[:, 1], tokens.functions[:, 2]
    blind = np.minimum(tokens.signs, MEMBER).astype(np.uint64)
    functions["outline"] = RangeHasher(blind)(tokens.functions[:, 0], tokens.functions[:, 1])
    owners, parents = statements["function"], functions["parent"]
    owners[:] = -1
    for number, (start, end) in enumerate(spans.tolist()):
        parents[number] = owners[start]
        owners[start:end] = number

    counts = np.maximum(tokens.functions[:, 1] - tokens.functions[:, 0] - _GRAM + 1, 0)
    if counts.any():
        grams = shapes[: 1 - _GRAM].copy()
        for offset in range(1, _GRAM):
            grams *= np.uint64(0x9E3779B97F4A7C15)
            grams += shapes[offset : offset + len(grams)]
        # The smallest hashes are a sample that two similar functions draw alike.
        keyed = (np.arange(len(counts), dtype=np.uint64) << np.uint64(32)).repeat(counts)
        keyed |= (mix(grams) >> np.uint64(32))[ranges(tokens.functions[:, 0], counts)]
        keyed.sort()
        keyed = keyed[run_starts(keyed)]
        owner = (keyed >> np.uint64(32)).astype(np.int64)
        rank = np.arange(len(keyed)) - owner.searchsorted(np.arange(len(counts)))[owner]
        kept = rank < SKETCH
        functions["sketch"][owner[kept], rank[kept]] = keyed[kept].astype(np.uint32)
    return functions
