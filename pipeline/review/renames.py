"""Tell a name that a change renamed from one that it swapped for another, which may be a fix."""

import re
from collections import Counter
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from rapidfuzz.distance import Indel

from brakeline.pipeline.scan.corpus import Corpus, Span
from brakeline.pipeline.scan.tokens import CALLED, LITERAL, VARIABLE, word

_BEFORE_A_NEW_NAME = frozenset(
    map(word, b"as class const def enum fn for func function interface let module struct trait type val "
        b"var".split())
)  # fmt: skip
_AFTER_A_NEW_NAME = frozenset(map(word, b"= :=".split()))
_CONSTANT = re.compile(r"[_k]?[A-Z]")
_INTERPOLATED = re.compile(r"\$\w+|\{[^{}]*\}|\\\([^()]*\)")


def words_before_renaming(base: Corpus, old: Span, head: Corpus, new: Span) -> NDArray[np.uint32]:
    """The words of `new`, with each renamed variable called what it was in `old`."""
    theirs = head.token_range(new)
    words = head.words[theirs].copy()
    taken: set[tuple[Span, int]] = set()
    renames: dict[str, str] = {}
    # A statement that was added misaligns a few names, so the commonest pairings go first.
    for (before, after, was, now), _ in Counter(_pairings(base, old, head, new)).most_common():
        names = {(before, was), (before, now)}
        if taken.isdisjoint(names) and _is_renamed(base, before, head, after, was, now):
            taken |= names
            renames[base.spelling(old, was)] = head.spelling(new, now)
            uses = _uses(head, after, now) - theirs.start
            uses = uses[(uses >= 0) & (uses < len(words))]
            words[uses[words[uses] == now]] = was
    # A string is one token, with the variables that it holds.
    for was, now in _differing(base, old, head, new) if renames else ():
        if base.signs[was] == LITERAL:
            text = _interpolating(renames, base.spelling(old, base.words.item(was)))
            if text == head.spelling(new, head.words.item(now)):
                words[now - theirs.start] = base.words[was]
    return words


def _interpolating(renames: dict[str, str], text: str) -> str:
    def renamed(part: re.Match[str]) -> str:
        return re.sub(r"\$?(\w+)", one, part[0])

    def one(name: re.Match[str]) -> str:
        return renames.get(name[0]) or name[0].replace(name[1], renames.get(name[1], name[1]))

    return _INTERPOLATED.sub(renamed, text)


def _differing(base: Corpus, old: Span, head: Corpus, new: Span) -> Iterator[tuple[int, int]]:
    """Each token that has another of its kind in its place, and that other."""
    ours, theirs = base.token_range(old), head.token_range(new)
    for a, b, size in Indel.editops(base.signs[ours], head.signs[theirs]).as_matching_blocks():
        pairs = enumerate(range(theirs.start + b, theirs.start + b + size), ours.start + a)
        yield from ((was, now) for was, now in pairs if base.words[was] != head.words[now])


def _pairings(base: Corpus, old: Span, head: Corpus, new: Span) -> Iterator[tuple[Span, Span, int, int]]:
    """Each place where one name stands for another, once for each scope around it."""
    for was, now in _differing(base, old, head, new):
        if base.signs[was] in (VARIABLE, CALLED):
            for scopes in _scopes(base, was, head, now):
                yield *scopes, base.words.item(was), head.words.item(now)


def _scopes(base: Corpus, was: int, head: Corpus, now: int) -> Iterator[tuple[Span, Span]]:
    """The functions around a token and around its counterpart, from the inside, and then their files."""
    ours, theirs = _around(base, was), _around(head, now)
    yield from zip(ours[:-1], theirs[:-1], strict=False)
    yield ours[-1], theirs[-1]


def _around(corpus: Corpus, token: int) -> list[Span]:
    statement = int(corpus.token_starts.searchsorted(token, "right")) - 1
    spans, function = [], corpus.function_of.item(statement)
    while function >= 0:
        spans.append(Span(corpus.function_starts.item(function), corpus.function_ends.item(function)))
        function = corpus.function_parents.item(function)
    file = corpus.file_of.item(statement)
    return [*spans, Span(*corpus.file_starts[file : file + 2].tolist())]


def _uses(corpus: Corpus, scope: Span, name: int) -> NDArray[np.intp]:
    """Where the name stands by itself, rather than as an attribute's."""
    tokens = corpus.token_range(scope)
    signs = np.frombuffer(corpus.signs[tokens], np.uint8)
    found = np.flatnonzero((corpus.words[tokens] == name) & ((signs == VARIABLE) | (signs == CALLED)))
    return found + int(tokens.start)


def _is_renamed(base: Corpus, before: Span, head: Corpus, after: Span, was: int, now: int) -> bool:
    """The scope must have the name for its own, lose it altogether, and not have known the new one."""
    if len(_uses(head, after, was)) or len(_uses(base, before, now)):
        return False
    uses = [at for at in _uses(base, before, was).tolist() if base.signs[at] == VARIABLE]
    if not uses:
        return False
    first = uses[0]
    if (
        head.spelling(after, now) == "_"
        or _BEFORE_A_NEW_NAME.intersection(base.words[first - 1 : first].tolist())
        or _AFTER_A_NEW_NAME.intersection(base.words[first + 1 : first + 2].tolist())
        or _is_in_a_header(base, first)
    ):
        return True
    # Not every way to declare a variable is listed above, but a variable is then used again.
    return (
        len(uses) > 1 and not _CONSTANT.match(base.spelling(before, was)) and not _is_global(head, after, was)
    )


def _is_in_a_header(corpus: Corpus, token: int) -> bool:
    *functions, _ = _around(corpus, token)
    return any(start + 1 < end and token < corpus.token_start[start + 1] for start, end in functions)


def _is_global(corpus: Corpus, scope: Span, name: int) -> bool:
    uses = _uses(corpus, _around(corpus, corpus.token_start[scope.start])[-1], name)
    return bool((corpus.function_of[corpus.token_starts.searchsorted(uses, "right") - 1] < 0).any())
