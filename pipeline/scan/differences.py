"""What sets one copy apart from another, beyond layout and the names of its variables."""

import re
from collections import Counter
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from rapidfuzz.distance import Indel, Levenshtein

from brakeline.pipeline.scan.corpus import Corpus, Span
from brakeline.pipeline.scan.tokens import CALLED, END, LITERAL, MEMBER, VARIABLE, word

KINDS = ("negation", "operator", "call", "variable", "constant", "name", "statement")
"""From the most to the least likely to be a fix that reached one copy only."""

_NEGATIONS = frozenset(word(text) for text in (b"not", b"!", b"is not", b"not in", b"unless"))
_OPERATORS = frozenset(
    word(text)
    for text in b"+ - * / % ** // < <= > >= == != === !== <> <=> && || ?? & | ^ ~ << >> >>> = += -= *= /= %= "
    b"|= &= ^= <<= >>= ||= &&= ??= ++ -- .. ..= ... and or xor in is instanceof".split()
)
_DECLARING = frozenset(map(word, b"class struct interface enum trait module type const let var".split()))
_SAME_STATEMENT = 0.6
_LOOK_AHEAD = 6
_SHOWN_TOKENS = 24
_LOOSE = re.compile(r" (?:(?=[.,;:)\]])|(?<=[.(\[] )|(?<=[\w)\]] )(?=[(\[]))")


class Difference(NamedTuple):
    """Two token ranges. An empty one marks where the other copy has something more."""

    kind: str
    left: range
    right: range


class Comparison(NamedTuple):
    similarity: float
    differences: list[Difference]


def compare(corpus: Corpus, left: Span, right: Span) -> Comparison:
    shapes = corpus.shapes[left.start : left.end].tolist(), corpus.shapes[right.start : right.end].tolist()
    ours, theirs = corpus.token_range(left), corpus.token_range(right)
    comparer = _Comparer(corpus, left)
    if shapes[0] == shapes[1] or corpus.same_outline(left, right):
        comparer.aligned(ours.start, theirs.start, ours.stop - ours.start)
        members = sum(corpus.signs[each.left.start] >= MEMBER for each in comparer.found)
        inconsistent = comparer.inconsistent_names()
        return Comparison(1 - (members + inconsistent) / corpus.tokens(left), comparer.found)
    starts, done = corpus.token_start, (left.start, right.start)
    for a, b, size in Indel.editops(*shapes).as_matching_blocks():
        a, b = a + left.start, b + right.start
        comparer.changed(Span(done[0], a), Span(done[1], b))
        comparer.aligned(starts[a], starts[b], starts[a + size] - starts[a])
        done = a + size, b + size
    similarity = Indel.normalized_similarity(corpus.signs[ours], corpus.signs[theirs])
    return Comparison(min(similarity, 0.999), comparer.found)


def spell(corpus: Corpus, span: Span, tokens: range) -> str:
    """The tokens as text, in a plain layout."""
    if len(tokens) == 1:
        return corpus.spelling(span, corpus.words.item(tokens.start))
    spellings = corpus.details(span).spellings
    words = corpus.words[tokens.start : tokens.stop][:_SHOWN_TOKENS].tolist()
    texts = filter(None, [spellings[each].decode(errors="ignore") for each in words])
    # Spaces inside a string are not layout.
    joined = _LOOSE.sub("", " ".join([text.replace(" ", "\0") for text in texts]))
    return joined.replace("\0", " ") + (" …" if len(tokens) > _SHOWN_TOKENS else "")


class _Comparer:
    def __init__(self, corpus: Corpus, first: Span) -> None:
        self._corpus, self._first = corpus, first
        self._stretches: list[tuple[int, int, int]] = []
        self.found: list[Difference] = []

    def aligned(self, left: int, right: int, size: int) -> None:
        """Compare two stretches token by token."""
        words, signs = self._corpus.words, self._corpus.signs
        self._stretches.append((left, right, size))
        for offset in (words[left : left + size] != words[right : right + size]).nonzero()[0].tolist():
            if signs[left + offset] != VARIABLE or self._means_something_elsewhere(words.item(left + offset)):
                self._note(range(left + offset, left + offset + 1), range(right + offset, right + offset + 1))

    def changed(self, left: Span, right: Span) -> None:
        """Pair each edited statement with what it became. The rest were added or removed."""
        corpus, (a, a_end), (b, b_end) = self._corpus, left, right
        starts, signs = corpus.token_start, corpus.signs
        unpaired = a
        for at in range(a, a_end if b < b_end else a):
            ours = slice(starts[at], starts[at + 1])
            options = [slice(starts[to], starts[to + 1]) for to in range(b, min(b_end, b + _LOOK_AHEAD))]
            scores = [Indel.normalized_similarity(signs[ours], signs[each]) for each in options]
            if scores and max(scores) >= _SAME_STATEMENT:
                best = scores.index(max(scores))
                self._statements(Span(unpaired, at), Span(b, b + best))
                self._edited(ours, options[best])
                unpaired, b = at + 1, b + best + 1
        self._statements(Span(unpaired, a_end), Span(b, b_end))

    def inconsistent_names(self) -> int:
        """Count, and note, each use of a name that breaks with how the name is mostly renamed."""
        (left, right, size), corpus = self._stretches[0], self._corpus
        signs = np.frombuffer(corpus.signs, np.uint8, size, left)
        places = ((signs == VARIABLE) | (signs == CALLED)).nonzero()[0]
        ours, theirs = corpus.words[places + left].tolist(), corpus.words[places + right].tolist()
        pairs = Counter(zip(ours, theirs, strict=True))
        forward: dict[int, int] = {}
        taken = set()
        for (a, b), _ in pairs.most_common():
            if a not in forward and b not in taken:
                forward[a] = b
                taken.add(b)
        # A function that calls itself, or a callback that it was given, calls the same thing in both.
        variables = set(corpus.words[left : left + size][signs == VARIABLE].tolist())
        self.found = [
            found
            for found in self.found
            if not (found.kind == "call" and corpus.words.item(found.left.start) in variables)
        ]
        if len(forward) == len(pairs):
            return 0
        odd = [at for at, a, b in zip(places.tolist(), ours, theirs, strict=True) if forward.get(a) != b]
        self.found += [
            Difference("variable", range(left + at, left + at + 1), range(right + at, right + at + 1))
            for at in odd
            if signs[at] == VARIABLE or corpus.words.item(left + at) in variables
        ]
        return len(odd)

    def _means_something_elsewhere(self, name: int) -> bool:
        """A capital marks a constant or a type. Unless the copy declares it, swapping it is no renaming."""
        return self._corpus.spelling(self._first, name)[:1].isupper() and name not in self._declared

    @cached_property
    def _declared(self) -> set[int]:
        corpus = self._corpus
        first, last = corpus.function_starts.searchsorted(self._first).tolist()
        pairs = pairwise(corpus.words[corpus.token_range(self._first)].tolist())
        return {name for before, name in pairs if before in _DECLARING} | {
            *corpus.function_names[first:last].tolist()
        }

    def _edited(self, ours: slice, theirs: slice) -> None:
        signs, words = self._corpus.signs, self._corpus.words
        for tag, a, a_end, b, b_end in Levenshtein.opcodes(signs[ours], signs[theirs]).as_list():
            a, a_end, b, b_end = a + ours.start, a_end + ours.start, b + theirs.start, b_end + theirs.start
            if tag == "equal":
                self.aligned(a, b, a_end - a)
                continue
            if words[a:a_end].tobytes() == words[b:b_end].tobytes():  # one name, in another role
                continue
            kind = self._kind(range(a, a_end), range(b, b_end))
            if kind != "statement":
                self.found.append(Difference(kind, range(a, a_end), range(b, b_end)))
            elif (whole := Difference(kind, _range(ours), _range(theirs))) not in self.found[-4:]:
                self.found.append(whole)

    def _statements(self, left: Span, right: Span) -> None:
        ours, theirs = _range(self._corpus.token_range(left)), _range(self._corpus.token_range(right))
        if ours or theirs:
            self.found.append(Difference("statement", ours, theirs))

    def _note(self, left: range, right: range) -> None:
        self.found.append(Difference(self._kind(left, right), left, right))

    def _kind(self, left: range, right: range) -> str:
        signs, words = self._corpus.signs, self._corpus.words
        if len(left) == len(right) == 1:
            a, b = signs[left.start], signs[right.start]
            if a == b == LITERAL:
                return "constant"
            if all(sign in (VARIABLE, CALLED) or sign >= MEMBER for sign in (a, b)):
                if (
                    signs[left.stop : left.stop + 1] == b"("
                    and left.stop < self._corpus.file_tokens(self._first).stop
                ):
                    return "call"
                name = self._corpus.spelling(self._first, words.item(left.start))
                return "constant" if name[1:] and name.isupper() else "name"
        if len(left) + len(right) <= 4:
            changed = {words.item(at) for at in (*left, *right) if signs[at] != END}
            if changed & _NEGATIONS:
                return "negation"
            if changed and changed <= _OPERATORS:
                return "operator"
        return "statement"


def _range(tokens: slice) -> range:
    return range(tokens.start, tokens.stop)
