"""The order of a report's groups: by what merging each would gain, with one place for a piece of code."""

import functools
import math
import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from brakeline.pipeline.scan import noise
from brakeline.pipeline.scan.corpus import Corpus, Span
from brakeline.pipeline.scan.differences import Comparison

Json = dict[str, Any]

# In tokens: what it costs to call shared code, and to pass it a value that differs, or a branch.
_CALL, _PARAMETER, _BRANCH = 15, 8, 14
_BOILERPLATE = frozenset(
    [
        "equals",
        "hashCode",
        "toString",
        "Equals",
        "GetHashCode",
        "ToString",
        "__eq__",
        "__repr__",
        "fmt",
        "clone",
    ]
)
_MEANT_TO_STAND_ALONE = re.compile(
    r"(?:^|/)(?:_?examples?|samples?|demos?|docs?|tutorials?|bench(?:marks?)?|migrations|locales?|i18n)/",
    re.I,
)
_DISCOUNT = 20
"""For boilerplate, and a group with no two copies outside such folders and outside tests that are apart."""
_RELATED = 3


def benefit(corpus: Corpus, spans: Sequence[Span], comparisons: Iterable[Comparison]) -> int:
    """About how many tokens of logic merging would remove, given each copy's comparison with the first."""
    first, gains = spans[0], []
    # Each function in a row of them stays, to call the shared one.
    inside = slice(*corpus.function_starts.searchsorted(first))
    calls = max(1, int((corpus.function_parents[inside] == corpus.function_around(first)).sum()))
    for span, (similarity, differences) in zip(spans[1:], comparisons, strict=False):
        changes = {
            tuple(corpus.words[side.start : side.stop].tobytes() for side in (each.left, each.right)): (
                _BRANCH if each.kind in ("statement", "operator", "negation") else _PARAMETER
            )
            for each in differences
        }
        shared = min(corpus.code(first), corpus.code(span)) * similarity**2
        gains.append(max(0, shared - _CALL * calls - sum(changes.values())))
    # Each further copy counts for less: what is written a dozen times is usually a convention.
    total = sum(gain / math.sqrt(nth) for nth, gain in enumerate(sorted(gains, reverse=True), 1))
    # A run of like assignments or calls holds less to get wrong than its length says.
    variety = noise.variety(noise.logic(corpus.signs[corpus.token_range(first)]))
    return round(total * min(1, variety / noise.RICH_OUTLINE))


def ranked(corpus: Corpus, groups: Iterable[tuple[Json, Sequence[Span]]], *, tests_apart: bool) -> list[Json]:
    """A group in code or a function that a better one has placed is `part_of` that one, and comes later."""

    def order(group: Json) -> tuple[bool, bool, int, int]:
        return tests_apart and group["test"], "part_of" in group, -group["benefit"], -group["impact"]

    listed, stands_alone = list(groups), functools.cache(_MEANT_TO_STAND_ALONE.search)
    for group, spans in listed:
        aside = tests_apart and not group["test"]
        shipped = (
            not (stands_alone(corpus.file(span).path) or (aside and corpus.is_test(span))) for span in spans
        )
        if sum(shipped) < 2 or group["members"][0]["function"] in _BOILERPLATE:
            group["benefit"] //= _DISCOUNT
    listed.sort(key=lambda each: order(each[0]))
    owners = np.full(len(corpus.shapes), len(listed), np.int32)
    homes: dict[int, int] = {}
    for number, (group, spans) in enumerate(listed):
        functions = [function for span in spans if (function := corpus.function_around(span)) >= 0]
        functions = [function for function in functions if corpus.function_names.item(function)]
        owner = min(
            [min(owners.data[start:end]) for start, end in spans]
            + [homes.get(each, number) for each in functions]
        )
        if owner < number:
            whole = listed[owner][0]
            group["part_of"] = whole["id"]
            if len(related := whole.setdefault("related", [])) < _RELATED:
                members = [member.copy() for member in group["members"][:_RELATED]]
                related.append({"id": group["id"], "copies": group["copies"], "members": members})
            continue
        homes |= dict.fromkeys(functions, number)
        for start, end in spans:
            owners[start:end] = number
    return sorted((group for group, _ in listed), key=order)
