"""How risky it is to merge a group's copies. High is kept for what looks like a fix that missed a copy."""

from collections import Counter
from collections.abc import Sequence

from brakeline.pipeline.scan.corpus import Corpus, Span
from brakeline.pipeline.scan.differences import Difference, spell
from brakeline.pipeline.scan.tokens import word

_Change = tuple[str, bytes, bytes]
"""Its nature, and the words on each side."""

# Copies that differ in more ways than this were adapted on purpose.
_FEW = 4
_CHECKS = frozenset(map(word, b"if unless guard assert".split()))
_JOINERS = frozenset(map(word, b", && || ?? and or".split()))
_LOGIC = {"negation": "a negation", "operator": "an operator", "variable": "which variable is used"}
_ADDED = {"check": "a check that one lacks", "argument": "an argument or condition that one lacks"}
_VALUES = {"call": "the function called", "number": "a constant"}
_OTHERS = {
    "statement": "whole statements",
    "name": "the names of attributes, keywords or types",
    "constant": "text",
}


def nature(corpus: Corpus, first: Span, other: Span, difference: Difference) -> str:
    """Its kind, told apart further: a constant may be a `number`, and a statement a `check` or `argument`."""
    kind, left, right, within = difference
    if kind == "constant":
        text = _is_text(spell(corpus, first, left)) and _is_text(spell(corpus, other, right))
        return kind if text else "number"
    if kind == "statement" and not (left and right):
        added = left or right
        words = corpus.words[added.start : added.stop].tolist()
        if within:
            return "argument" if _JOINERS & {words[0], words[-1]} else kind
        return "check" if words[0] in _CHECKS else kind
    return kind


def assess(corpus: Corpus, first: Span, others: dict[Span, list[Difference]]) -> tuple[str, str]:
    """The level and the reason. `others` has one copy for each variant of the code."""
    suspects, natures = [], set()
    for other, differences in others.items():
        changes: Counter[_Change] = Counter()
        for each in differences:
            left, right = (corpus.words[side.start : side.stop].tobytes() for side in (each.left, each.right))
            changes[nature(corpus, first, other, each), left, right] += 1
        natures |= {change[0] for change in changes}
        namesakes = corpus.function_name(first) == corpus.function_name(other)
        if found := _like_a_fix(changes, namesakes=namesakes and not corpus.is_test(first, other)):
            suspects.append(found)
    # One copy stands out, which may be the first. Where each differs in its own way, that is the design.
    if len(suspects) == 1 or (len(suspects) == len(others) > 0 and len(set(map(frozenset, suspects))) == 1):
        natures = {change[0] for change in suspects[0]}
        found_in = [text for kind, text in (_LOGIC | _ADDED | _VALUES).items() if kind in natures]
        return "high", f"The copies differ in {listed(found_in)}: check for a fix that reached only one."
    natures |= {"statement"} if natures & _ADDED.keys() else set()
    if found_in := [text for kind, text in (_LOGIC | _VALUES | _OTHERS).items() if kind in natures]:
        return "medium", f"The copies differ in {listed(found_in)}, which the shared code must allow for."
    return "low", "The copies differ in nothing but layout, comments and the names of variables."


def listed(items: Sequence[str]) -> str:
    if len(items) > 5:
        items = [*items[:4], f"{len(items) - 4} more"]
    return items[0] if len(items) == 1 else f"{', '.join(items[:-1])} and {items[-1]}"


def _like_a_fix(changes: Counter[_Change], *, namesakes: bool) -> list[_Change]:
    """The changes that could be a fix, among few others."""
    if len(changes) > _FEW:
        return []
    # Between functions of different names, another call or value is usually why there are two.
    kinds = {
        *_LOGIC,
        *(_ADDED if len(changes) <= 2 else ()),
        *(_VALUES if namesakes and len(changes) == 1 else ()),
    }
    # What is swapped throughout, as `<` for `>` in a minimum and a maximum, is no slip.
    found = [change for change, times in changes.items() if change[0] in kinds and times == 1]
    return found if sum(kind in kinds for kind, _, _ in changes) <= 2 else []


def _is_text(constant: str) -> bool:
    return not constant.lstrip("-.")[:1].isdigit() and not constant.isidentifier()
