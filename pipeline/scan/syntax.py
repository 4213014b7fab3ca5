"""Parse a file with tree-sitter and flatten its tree into tokens, statement boundaries and functions."""

import functools
import importlib
import re
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import tree_sitter
from numpy.typing import NDArray

from brakeline.errors import BrakelineError
from brakeline.pipeline.scan import limits, macros
from brakeline.pipeline.scan.arrays import Integers, numbered
from brakeline.pipeline.scan.inline_tests import inline_tests
from brakeline.pipeline.scan.languages import Language
from brakeline.pipeline.scan.naming import NAMED_BY, name_of

# What the walk does with a kind of node. The first four also say what kind of token it made.
FIXED, NAME, LITERAL, END, OTHER, BLOCK, FUNCTION, KEYED, NAMING, SKIP = range(10)
_ERROR_KIND = 0xFFFF
TIMED_OUT = "not parsed within"
_CHUNK = 1 << 16
# The grammar loses its way at a signature that starts a line with `<`. A type holds no code, so it can go.
_WHOLE_TYPE = re.compile(rb"(?m)^([ \t]*)(?:export )?(?:interface|type) \w.*\n(?:\1[ \t>].*\n|\n)*\1\}")
_MACRO_KINDS = {"fixed": FIXED, "name": NAME, "literal": LITERAL}

ByteRanges = Sequence[tuple[int, int]]


class Unreadable(BrakelineError):
    """A file that the scan leaves out. The message is the reason that the report lists."""


class Flat(NamedTuple):
    """A file's tokens in order, without comments and imports. Positions count tokens unless named bytes."""

    source: bytes
    spellings: list[bytes]
    texts: Integers
    """Which of the spellings each token has."""
    kinds: NDArray[np.uint8]
    first_bytes: Integers
    boundaries: Integers
    """Where a statement starts, or a block ends."""
    keys: Integers
    functions: Integers
    """Rows of start, end, and the first byte of its name (-1 for none)."""
    comments: Integers
    """Rows of byte ranges."""
    labels: list[bytes]
    """What a report calls each function. Empty for one that has no name."""
    tests: ByteRanges = ()
    """The byte ranges of inline tests."""
    hidden: ByteRanges = ()
    """Byte ranges that no copy holds, beside those that comments mark."""
    declaring: Sequence[tuple[int, int, bool]] = ()
    """Byte ranges, outer before inner, and whether each only declares."""

    @classmethod
    def of(
        cls,
        source: bytes,
        texts: list[bytes],
        kinds: bytearray,
        numbers: list[list[int]],
        labels: list[bytes],
    ) -> "Flat":
        """`numbers` holds the fields from `first_bytes` to `comments`, with their rows run together."""
        first_bytes, boundaries, keys, functions, comments = (np.array(each, np.int64) for each in numbers)
        rows = functions.reshape(-1, 3), comments.reshape(-1, 2)
        return cls(
            source,
            *numbered(texts),
            np.frombuffer(kinds, np.uint8),
            first_bytes,
            boundaries,
            keys,
            *rows,
            labels,
        )


@dataclass(frozen=True)
class _Grammar:
    language: tree_sitter.Language
    actions: list[int]
    spellings: list[bytes]
    declarations: frozenset[int]
    properties: frozenset[int]
    macro_body: int | None


@functools.cache
def grammar(language: Language) -> _Grammar:
    module, function = language.grammar.split(":")
    loaded = tree_sitter.Language(getattr(importlib.import_module(module), function)())
    listed = {
        NAMING: " ".join(NAMED_BY),
        BLOCK: language.blocks,
        FUNCTION: language.functions,
        KEYED: language.keyed,
        NAME: language.names,
        LITERAL: language.literals,
        SKIP: language.imports,
    }
    named = {kind: action for action, kinds in listed.items() for kind in kinds.split()}
    actions, spellings = [OTHER] * (_ERROR_KIND + 1), []
    for number in range(loaded.node_kind_count):
        kind = loaded.node_kind_for_id(number) or ""
        spellings.append(kind.encode())
        if not loaded.node_kind_is_named(number):
            actions[number] = FIXED if kind.strip() and kind not in language.silent.split() else SKIP
        else:
            actions[number] = SKIP if kind.endswith("comment") else named.get(kind, OTHER)
    # What the parser could not place still holds whole statements, which can match.
    actions[_ERROR_KIND] = BLOCK
    declarations, properties = (
        frozenset(
            number
            for number, kind in enumerate(spellings)
            if kind.decode() in kinds.split() and loaded.node_kind_is_named(number)
        )
        for kinds in (language.declarations, language.properties)
    )
    macro_body = loaded.id_for_node_kind("preproc_arg", True) if language.family == "c" else None
    return _Grammar(loaded, actions, spellings, declarations, properties, macro_body)


def flatten(source: bytes, language: Language) -> Flat:
    if language.family == "c":
        source = macros.without_comments(source)
    tree = _parse(source, grammar(language).language)
    if "typescript" in language.grammar and tree.root_node.has_error:
        source = _WHOLE_TYPE.sub(lambda found: re.sub(rb"[^\n]", b" ", found[0]), source)
        tree = _parse(source, grammar(language).language)
    declaring: list[tuple[int, int, bool]] = []
    flat = _walk(tree, source, language, declaring)
    return flat._replace(tests=list(inline_tests(tree.root_node, source, language)), declaring=declaring)


def _walk(
    tree: tree_sitter.Tree, source: bytes, language: Language, declaring: list[tuple[int, int, bool]]
) -> Flat:
    """This loop runs once for every node, which is why it is one function with everything inlined."""
    rules = grammar(language)
    actions, spellings, indented = rules.actions, rules.spellings, language.indented
    declarations, properties, macro_body = rules.declarations, rules.properties, rules.macro_body
    may_declare = declarations | properties
    texts: list[bytes] = []
    kinds = bytearray()
    labels: list[bytes] = []
    numbers: list[list[int]] = [[], [], [], [], []]
    first_bytes, boundaries, keys, functions, comments = numbers
    cursor = tree.walk()
    descend, advance, ascend = cursor.goto_first_child, cursor.goto_next_sibling, cursor.goto_parent
    if not descend():
        return Flat.of(source, texts, kinds, numbers, labels)
    parents: list[int] = []
    open_functions: list[tuple[int, int, bytes]] = []
    parent, nesting, holder = BLOCK, 0, None
    while True:
        node: tree_sitter.Node = cursor.node  # type: ignore[assignment]
        kind = node.kind_id
        action = actions[kind]
        if parent == BLOCK:
            boundaries.append(len(texts))
        if action == FIXED:
            texts.append(spellings[kind])
            kinds.append(FIXED)
            first_bytes.append(node.start_byte)
        elif action == SKIP:
            if node.is_extra:
                comments += node.byte_range
        elif action >= OTHER and descend():
            parents.append(parent)
            parent = action
            if kind in may_declare and (kind in declarations or not open_functions):
                declaring.append((*node.byte_range, True))
            if action == OTHER:
                continue
            if action == BLOCK:
                nesting += 1
                if kind not in declarations and kind != _ERROR_KIND:
                    declaring.append((*node.byte_range, False))
            elif action == KEYED:
                keys.append(len(texts))
                holder = node
            elif action == NAMING:
                holder = node
            else:
                open_functions.append((len(texts), *name_of(node, holder, source)))
                (start, end), body = node.byte_range, _body_start(node)
                declaring += (start, body, True), (body, end, False)
            if nesting > limits.NESTING or len(open_functions) > limits.NESTING:
                raise Unreadable(f"nested more than {limits.NESTING} blocks deep")
            continue
        elif kind == macro_body and (parent == FUNCTION or b"\n" in source[slice(*node.byte_range)]):
            declaring.append((*node.byte_range, False))
            for role, start, text, opens in macros.tokens(source, *node.byte_range):
                boundaries += [len(texts)] * opens
                texts.append(text)
                kinds.append(_MACRO_KINDS[role])
                first_bytes.append(start)
        else:
            start = node.start_byte
            if text := source[start : node.end_byte]:
                texts.append(text)
                kinds.append(action if action < END else FIXED)
                first_bytes.append(start)
        while not advance():
            if not parents:
                return Flat.of(source, texts, kinds, numbers, labels)
            if parent == BLOCK:
                nesting -= 1
                boundaries.append(len(texts))
                if indented:
                    # Without this, moving a statement out of a block would change nothing.
                    texts.append(b"")
                    kinds.append(END)
                    first_bytes.append(0)
            elif parent == FUNCTION:
                first, name, label = open_functions.pop()
                functions += first, len(texts), name
                labels.append(label)
            ascend()
            parent = parents.pop()


def _body_start(function: tree_sitter.Node) -> int:
    """Its end, if it has no body or the grammar names none. Then only its blocks are code."""
    if body := function.child_by_field_name("body"):
        return body.start_byte
    last = function.children[-1]
    return last.start_byte if last.type == "function_body" else function.end_byte


def _parse(source: bytes, language: tree_sitter.Language) -> tree_sitter.Tree:
    # Recovering from errors can take quadratic time. Ending the input is what stops the parser.
    deadline = time.process_time() + limits.PARSE_SECONDS

    def read(offset: int, _: tree_sitter.Point) -> bytes:
        return source[offset : offset + _CHUNK] if time.process_time() < deadline else b""

    parser = tree_sitter.Parser(language)
    tree = parser.parse(source) if len(source) <= _CHUNK else parser.parse(read)
    if time.process_time() >= deadline:
        raise Unreadable(f"{TIMED_OUT} {limits.PARSE_SECONDS} s")
    return tree
