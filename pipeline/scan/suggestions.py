"""What to do about a group: where the shared code would go, what that saves, and how risky it is."""

import posixpath
from collections.abc import Collection, Sequence
from typing import Any

_HIGH_RISK = {
    "negation": "a negation",
    "operator": "an operator",
    "call": "the function called",
    "variable": "which variable is used",
    "number": "a constant",
}
_MEDIUM_RISK = {
    "statement": "whole statements",
    "name": "the names of attributes, keywords or types",
    "constant": "text",
}


def suggest(
    members: Sequence[dict[str, Any]], similarity: float, differing: Collection[str]
) -> dict[str, Any]:
    """`differing` holds the kinds of difference, with `number` for a constant that is not text."""
    repos = sorted({member["repo"] for member in members})
    paths = sorted({member["path"] for member in members})
    name = members[0]["function"] or posixpath.splitext(posixpath.basename(paths[0]))[0]
    if len(repos) > 1:
        kind, place = "shared_package", f"a package that {_listed(repos)} depend on"
        text = f"Publish {name} once, in {place}."
    elif len(paths) > 1:
        folder = posixpath.commonpath([posixpath.dirname(path) for path in paths])
        kind, place = "shared_module", f"{folder or '.'}/"
        where = f"in {place}" if folder else "at the root"
        text = f"Move the shared code to a module {where} and import it from the {len(paths)} files."
    else:
        kind, place = "local_helper", paths[0]
        text = f"Extract one helper in {place} and call it from the {len(members)} places."
    heights = [member["end_line"] - member["start_line"] + 1 for member in members]
    # One copy stays, and each place keeps a line to call it.
    saved = max(0, round((sum(heights) - max(heights)) * similarity) - len(members))
    risk, why = _risk(differing)
    return {"kind": kind, "place": place, "lines_saved": saved, "risk": risk, "why": why, "text": text}


def _risk(differing: Collection[str]) -> tuple[str, str]:
    if found := [text for kind, text in _HIGH_RISK.items() if kind in differing]:
        return "high", f"The copies differ in {_listed(found)}: check for a fix that reached only one."
    if found := [text for kind, text in _MEDIUM_RISK.items() if kind in differing]:
        return "medium", f"The copies differ in {_listed(found)}, which the shared code must allow for."
    return "low", "The copies differ in nothing but layout, comments and the names of variables."


def _listed(items: Sequence[str]) -> str:
    if len(items) > 5:
        items = [*items[:4], f"{len(items) - 4} more"]
    return items[0] if len(items) == 1 else f"{', '.join(items[:-1])} and {items[-1]}"
