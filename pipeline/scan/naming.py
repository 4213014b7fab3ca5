"""Where a function's name is, and what a report calls the function."""

from tree_sitter import Node

# In JavaScript, TypeScript and PHP, the nodes that give a function a name, and their field that holds it.
NAMED_BY = {
    "assignment_expression": "left",
    "field_definition": "property",
    "pair": "key",
    "public_field_definition": "name",
    "variable_declarator": "name",
}
# In C and C++, these hold the name in no field.
_WRAPPERS = ("parenthesized_declarator", "reference_declarator")


def name_of(function: Node, holder: Node | None, source: bytes) -> tuple[int, bytes]:
    """The first byte of the name that it declares (-1 for none), and its label (empty for none).

    `holder` is the last node before it that may give a name. `Node.parent` would search from the root.
    """
    name = _innermost(function)
    first_byte = -1 if name is function else name.start_byte
    while name.type in _WRAPPERS and name.named_children:
        name = _innermost(name.named_children[-1])
    if name is function:
        if symbol := function.child_by_field_name("operator"):
            return first_byte, b"operator " + source[symbol.start_byte : symbol.end_byte]
        given = _given_by(holder, function) if holder else None
        if given is None:
            return first_byte, b""
        name = given
    text = source[name.start_byte : name.end_byte]
    return first_byte, b" ".join((text.partition(b"(")[0] if name.type == "operator_cast" else text).split())


def _given_by(holder: Node, function: Node) -> Node | None:
    holds_it = holder.type in NAMED_BY and holder.named_children[-1:] == [function]
    return holder.child_by_field_name(NAMED_BY[holder.type]) if holds_it else None


def _innermost(node: Node) -> Node:
    while node.type != "operator_cast" and (
        inner := node.child_by_field_name("name") or node.child_by_field_name("declarator")
    ):
        node = inner
    return node
