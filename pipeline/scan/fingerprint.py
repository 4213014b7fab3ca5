"""Everything that matching needs to know of one file, packed as bytes that depend on its content alone."""

import functools
import hashlib
import struct
import zlib
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from brakeline.pipeline.scan import source, syntax
from brakeline.pipeline.scan.arrays import Hashes, RangeHasher, mix, ranges, run_starts
from brakeline.pipeline.scan.languages import BY_NAME, Language
from brakeline.pipeline.scan.tokens import BARRIER, END, Tokens, tokenize

FORMAT = 2
"""Raise it with any change to what a fingerprint holds, or cached ones will be read as if they were new."""

SKETCH = 24
"""How many of a function's n-grams stand for it when near copies are sought."""
_GRAM = 6
_SPELLING_BYTES = 80

STATEMENT = np.dtype(
    [
        ("shape", "<u8"),
        ("text", "<u8"),
        ("length", "<u4"),
        ("first_line", "<u4"),
        ("last_line", "<u4"),
        ("function", "<i4"),
    ]
)
"""`shape` ignores variables' names and literals' values. `function` is the innermost around it, or -1."""
FUNCTION = np.dtype(
    [("start", "<i4"), ("end", "<i4"), ("parent", "<i4"), ("name", "<u4"), ("sketch", "<u4", SKETCH)]
)
"""`start` and `end` count statements. The sketch is padded with zeros."""

_HEADER = struct.Struct("<7I")


class Sections(NamedTuple):
    """A fingerprint, opened without copying."""

    lines: int
    skipped: memoryview
    statements: memoryview
    functions: memoryview
    words: memoryview
    signs: memoryview
    details: memoryview


class Details(NamedTuple):
    """What only a report needs, so it stays compressed until then."""

    token_lines: NDArray[np.uint32]
    spellings: dict[int, bytes]


@functools.cache
def version(language_name: str) -> str:
    """Changes with this format, the language's entry and its grammar."""
    language = BY_NAME[language_name]
    loaded = syntax.grammar(language).language
    facts = (FORMAT, language, loaded.semantic_version, loaded.node_kind_count, loaded.parse_state_count)
    return f"{language.name}-{hashlib.sha256(repr(facts).encode()).hexdigest()[:12]}"


def fingerprint(content: bytes, language: Language) -> bytes:
    text = source.decode(content)
    if reason := source.why_not_source(text):
        return skipped(reason)
    try:
        tokens = tokenize(text.encode(), language)
    except syntax.Unreadable as error:
        return skipped(str(error))
    lines = text.count("\n") + (text[-1:] not in ("", "\n"))
    if not len(tokens.words):
        return _pack(lines, b"", b"", b"", b"", b"", b"")
    shapes = np.where(tokens.signs <= BARRIER, tokens.signs, tokens.words).astype(np.uint64)
    statements = _statements(tokens, shapes)
    functions = _functions(tokens, shapes, statements)
    arrays = (statements, functions, tokens.words.astype("<u4"), tokens.signs)
    return _pack(lines, b"", *(array.tobytes() for array in arrays), _details(tokens))


def skipped(reason: str) -> bytes:
    return _pack(0, reason.encode(), b"", b"", b"", b"", b"")


def sections(packed: bytes) -> Sections:
    lines, *sizes = _HEADER.unpack_from(packed)
    view, at, parts = memoryview(packed), _HEADER.size, []
    for size in sizes:
        parts.append(view[at : at + size])
        at += size
    return Sections(lines, *parts)


def details(compressed: bytes | memoryview) -> Details:
    raw = zlib.decompress(compressed)
    tokens, distinct = struct.unpack_from("<2I", raw)
    steps = np.frombuffer(raw, "<u4", tokens, 8)
    words = np.frombuffer(raw, "<u4", distinct, 8 + 4 * tokens).tolist()
    texts = raw[8 + 4 * (tokens + distinct) :].split(b"\0")
    return Details(np.cumsum(steps, dtype=np.uint32), dict(zip(words, texts, strict=True)))


def _pack(lines: int, *parts: bytes) -> bytes:
    return b"".join([_HEADER.pack(lines, *map(len, parts)), *parts])


def _details(tokens: Tokens) -> bytes:
    steps = tokens.first_lines.astype("<u4")
    steps[1:] -= steps[:-1].copy()
    texts = [
        text if len(text) <= _SPELLING_BYTES else text[:_SPELLING_BYTES] + "…".encode()
        for text in tokens.spellings.values()
    ]
    words = np.array(list(tokens.spellings), "<u4")
    counts = struct.pack("<2I", len(steps), len(words))
    return zlib.compress(b"".join([counts, steps.tobytes(), words.tobytes(), b"\0".join(texts)]), 1)


def _statements(tokens: Tokens, shapes: Hashes) -> NDArray[np.void]:
    starts, ends = tokens.statements[:-1], tokens.statements[1:]
    statements = np.zeros(len(starts), STATEMENT)
    statements["shape"] = RangeHasher(shapes)(starts, ends)
    statements["text"] = RangeHasher(tokens.words.astype(np.uint64))(starts, ends)
    statements["length"] = ends - starts
    closing = tokens.signs[starts] == END
    statements["first_line"] = np.where(closing, tokens.last_lines[starts], tokens.first_lines[starts])
    statements["last_line"] = tokens.last_lines[ends - 1]
    return statements


def _functions(tokens: Tokens, shapes: Hashes, statements: NDArray[np.void]) -> NDArray[np.void]:
    """Also fills in each statement's function."""
    functions = np.zeros(len(tokens.functions), FUNCTION)
    spans = tokens.statements.searchsorted(tokens.functions[:, :2])
    functions["start"], functions["end"], functions["name"] = spans[:, 0], spans[:, 1], tokens.functions[:, 2]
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
