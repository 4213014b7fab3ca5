"""Find the tests that are written among other code, such as Rust's `#[cfg(test)]` modules."""

import re
from collections.abc import Iterator

from tree_sitter import Node

from brakeline.pipeline.scan.languages import Language

_BEFORE_AN_ITEM = ("attribute_item", "line_comment", "block_comment")


def inline_tests(root: Node, source: bytes, language: Language) -> Iterator[tuple[int, int]]:
    """The byte range of each statement or item that bears the language's mark of a test."""
    blocks, quoted, reach = language.blocks.split(), language.literals.split(), 0
    for mark in re.finditer(language.tests.encode(), source) if language.tests else ():
        node = root.descendant_for_byte_range(*mark.span()) if mark.start() >= reach else None
        if node is None or node.type in quoted or node.type.endswith(("comment", "_content", "_fragment")):
            continue
        while (parent := node.parent) and parent.type not in blocks:
            node = parent
        if node.type == "inner_attribute_item":
            node = parent or node
        start = node.start_byte
        # Rust's attributes stand beside their item, as does the body of a macro that C cannot parse.
        while (after := node.next_named_sibling) and (
            node.type in _BEFORE_AN_ITEM or after.type == "compound_statement"
        ):
            node = after
        reach = node.end_byte
        yield start, reach
