"""Plant seeded, edited copies of a code base's own functions in it. Shares no code with the scan."""

import importlib
import json
import random
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from tree_sitter import Language, Node, Parser

EDITS = ("exact", "renamed", "one statement", "a quarter")

_GRAMMARS = {
    ".py": "python", ".js": "javascript", ".java": "java", ".cpp": "cpp", ".c": "c", ".cs": "c_sharp",
    ".ts": "typescript:_typescript", ".tsx": "typescript:_tsx", ".php": "php:_php", ".go": "go",
    ".rs": "rust", ".rb": "ruby", ".kt": "kotlin", ".swift": "swift", ".scala": "scala", ".sh": "bash",
}  # fmt: skip
_FUNCTIONS = (
    "function_definition", "function_declaration", "method_definition", "method_declaration", "function_item",
    "method",
)  # fmt: skip
_BLOCKS = ("block", "statement_block", "compound_statement")
# In these languages, whatever stands directly in one of these blocks is a statement.
_OPEN_BLOCKS = {
    ".go": ("statement_list",), ".rb": ("body_statement", "then", "else"), ".kt": ("block", "lambda_literal"),
    ".swift": ("statements",), ".scala": ("block", "indented_block"),
    ".sh": ("compound_statement", "do_group"),
}  # fmt: skip
_NAMES = ("identifier", "simple_identifier", "variable_name")
_SIMPLE = re.compile(
    r"(expression|return|raise|throw|assert|local_declaration)_statement|(lexical_|local_variable_|let_)?declaration"
)
_NOT_VARIABLES = {
    ("attribute", "attribute"),
    ("keyword_argument", "name"),
    ("field_access", "field"),
    ("method_invocation", "name"),
    ("call", "function"),
    ("call_expression", "function"),
    ("qualified_identifier", "name"),
    ("call", "method"),
    ("member_access_expression", "name"),
    ("field_expression", "field"),
    ("navigation_suffix", "suffix"),
    ("value_argument_label", None),
}
_BINDINGS = {
    "function_definition": "name", "function_declaration": "name", "method_declaration": "name",
    "assignment": "left", "for_statement": "left", "for_in_clause": "left", "for_in_statement": "left",
    "default_parameter": "name", "typed_default_parameter": "name", "variable_declarator": "name",
    "formal_parameter": "name", "enhanced_for_statement": "name", "init_declarator": "declarator",
    "parameter_declaration": "declarator", "function_declarator": "declarator",
    "function_item": "name", "method": "name", "let_declaration": "pattern", "required_parameter": "pattern",
    "simple_parameter": "name", "pattern": "bound_identifier", "val_definition": "pattern",
    "var_definition": "pattern", "variable_assignment": "name",
}  # fmt: skip
_BINDING_LISTS = (
    "parameters",
    "formal_parameters",
    "typed_parameter",
    "pattern_list",
    "reference_declarator",
)
_MORE_BINDINGS = {
    ".go": {("parameter_declaration", "name"), ("expression_list", None), ("var_spec", "name")},
    ".rs": {("parameter", "pattern")},
    ".cs": {("parameter", "name")},
    ".php": {("assignment_expression", "left")},
    ".rb": {("method_parameters", None), ("block_parameters", None)},
    ".kt": {("parameter", None), ("variable_declaration", None)},
    ".swift": {("parameter", "name")},
    ".scala": {("parameter", "name")},
}


class Place(NamedTuple):
    path: str
    first: int
    last: int


class Plant(NamedTuple):
    edit: str
    original: Place
    copy: Place


def plant(root: Path, suffix: str, each: int, seed: int, planted_in: str = "") -> list[Plant]:
    """Write `each` copies for every kind of edit into `root/planted/`, each of a different function."""
    module, _, dialect = _GRAMMARS[suffix].partition(":")
    grammar = getattr(importlib.import_module(f"tree_sitter_{module}"), f"language{dialect}")
    parser, chance = Parser(Language(grammar())), random.Random(seed)
    functions = [
        (file, function)
        for file in sorted(root.rglob(f"*{suffix}"))
        if not _left_out(file.relative_to(root).as_posix(), file.read_bytes())
        for function in _functions(parser.parse(file.read_bytes()).root_node, suffix)
    ]
    chosen = chance.sample(functions, min(len(functions), each * len(EDITS)))
    donors = [
        _text(node)
        for _, function in chosen
        for node in _statements(function, suffix)
        if b"\n" not in _text(node)
    ]
    (root / "planted").mkdir()
    plants = []
    for number, (file, function) in enumerate(chosen):
        edit = EDITS[number % len(EDITS)]
        code = b" " * function.start_point.column + _edited(function, suffix, edit, donors, chance)
        head, tail = _wrapping(function, suffix)
        path = f"planted/copy_{number}{planted_in or suffix}"
        content, above = _contained(head + code + tail, planted_in)
        (root / path).write_bytes(content)
        first = above + head.count(b"\n") + 1
        original = Place(
            file.relative_to(root).as_posix(), function.start_point.row + 1, function.end_point.row + 1
        )
        plants.append(Plant(edit, original, Place(path, first, first + code.count(b"\n"))))
    return plants


def _left_out(path: str, content: bytes) -> bool:
    """Tests, which jscpd's --similarity passes over, and files that either tool would not read."""
    return bool(
        re.search(r"test|vendor|third.?party", path, re.I) or re.search(rb"(?i)generated", content[:2000])
    )


def _walk(node: Node) -> Iterator[Node]:
    yield node
    for child in node.children:
        yield from _walk(child)


def _text(node: Node) -> bytes:
    return node.text or b""


def _tokens(node: Node) -> int:
    if "comment" in node.type or "import" in node.type or _is_docstring(node):
        return 0
    return sum(map(_tokens, node.children)) if node.children and "string" not in node.type else 1


def _is_docstring(node: Node) -> bool:
    return node.type == "expression_statement" and node.children[0].type == "string"


def _functions(node: Node, suffix: str) -> Iterator[Node]:
    """The outermost functions with at least 60 tokens, 6 lines and 4 simple statements."""
    for child in node.children:
        if child.type not in _FUNCTIONS:
            yield from _functions(child, suffix)
        elif (
            not child.has_error
            and child.end_point.row - child.start_point.row >= 5
            and len(_statements(child, suffix)) >= 4
            and _tokens(child) >= 60
        ):
            yield child


def _statements(node: Node, suffix: str) -> list[Node]:
    blocks = _OPEN_BLOCKS.get(suffix, _BLOCKS)
    written = node.is_named and not re.search("comment|parameters|heredoc|rescue|ensure", node.type)
    simple = written if suffix in _OPEN_BLOCKS else _SIMPLE.fullmatch(node.type)
    if (
        simple
        and node.parent
        and node.parent.type in blocks
        and not any(each.type in blocks for each in _walk(node))
    ):
        return [] if _is_docstring(node) else [node]
    return [statement for child in node.children for statement in _statements(child, suffix)]


def _edited(function: Node, suffix: str, edit: str, donors: list[bytes], chance: random.Random) -> bytes:
    changes: list[tuple[int, int, bytes]] = []
    statements = _statements(function, suffix)
    count = {"one statement": 1, "a quarter": max(1, round(len(statements) / 4))}.get(edit, 0)
    for node in chance.sample(statements, count):
        how = chance.choice(("add", "remove", "replace"))
        alone = node.parent is not None and node.parent.named_child_count == 1
        if how == "add":
            line = chance.choice(donors) + b"\n" + b" " * node.start_point.column
            changes.append((node.start_byte, node.start_byte, line))
        else:
            changes.append(
                (*node.byte_range, b"" if how == "remove" and not alone else chance.choice(donors))
            )
    if edit != "exact":
        changes += _renamed(function, suffix, chance)
    source, at, parts = _text(function), function.start_byte, []
    for start, end, text in sorted(
        changes, key=lambda change: (change[0], change[1] > change[0], -change[1])
    ):
        if start >= at:
            parts += [source[at - function.start_byte : start - function.start_byte], text]
            at = end
    return b"".join([*parts, source[at - function.start_byte :]])


def _renamed(function: Node, suffix: str, chance: random.Random) -> Iterator[tuple[int, int, bytes]]:
    """The function's name, its parameters and its locals, and a third of its numbers and plain strings."""
    names, bound = [], set()
    for parent in _walk(function):
        for index, node in enumerate(parent.children):
            field = parent.field_name_for_child(index)
            member = parent.type == "navigation_expression" and index > 0
            if node.type in _NAMES and (parent.type, field) not in _NOT_VARIABLES and not member:
                names.append(node)
                binds = (parent.type, field) in _MORE_BINDINGS.get(suffix, ())
                if binds or parent.type in _BINDING_LISTS or (field and _BINDINGS.get(parent.type) == field):
                    bound.add(_text(node))
            elif re.fullmatch(rb"\d+", _text(node)) and node.is_named and chance.random() < 1 / 3:
                yield *node.byte_range, b"%d" % chance.randrange(100, 999)
            elif (
                re.fullmatch(rb'"[^"\n]+"', _text(node)) and "string" in node.type and chance.random() < 1 / 3
            ):
                yield *node.byte_range, b'"text %d"' % chance.randrange(1000)
    fresh = {
        name: b"$" * name.startswith(b"$") + b"name%d" % number
        for number, name in enumerate(sorted(bound - {b"self", b"cls"}))
    }
    yield from ((*node.byte_range, fresh[_text(node)]) for node in names if _text(node) in fresh)


def _wrapping(function: Node, suffix: str) -> tuple[bytes, bytes]:
    if suffix == ".py":
        return (b"class Planted:\n" if function.start_point.column else b""), b"\n"
    if suffix == ".php":
        return b"<?php class Planted {\n", b"\n}\n"
    in_class = function.type.startswith("method_") and suffix != ".go"
    return (b"class Planted {\n", b"\n}\n") if in_class else (b"", b"\n")


def _contained(code: bytes, suffix: str) -> tuple[bytes, int]:
    """A file of this kind that holds the code, and how many lines come before it."""
    if suffix == ".ipynb":
        cell = {"cell_type": "code", "source": code.decode().splitlines(True)}
        return json.dumps({"cells": [cell]}, indent=1).encode(), 5
    if suffix == ".astro":
        return b"---\n%b---\n<p>Planted</p>\n" % code, 1
    return (b"<p>Planted</p>\n<script>\n%b</script>\n" % code, 2) if suffix else (code, 0)
