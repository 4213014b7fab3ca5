"""What sets one copy apart from another, beyond layout and the names of its variables."""

import re
from collections import Counter
from functools import cached_property, partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from rapidfuzz.distance import Indel, Levenshtein, Prefix

from brakeline.pipeline.scan.corpus import Corpus, Span
from brakeline.pipeline.scan.languages import BY_NAME
from brakeline.pipeline.scan.tokens import CALLED, END, LITERAL, MEMBER, VARIABLE, word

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
_SHOWN_CHARACTERS = 80
_SHORT_STATEMENT = 60
_CONTEXT = 3
_LOOSE = re.compile(r" (?:(?=[.,;:)\]])|(?<=[.(\[] )|(?<=[\w)\]] )(?=[(\[]))")


class Difference(NamedTuple):
    """Two token ranges. An empty one marks where the other copy has something more."""

    kind: str
    left: range
    right: range
    within: tuple[range, range] | None = None
    """The two statements, if it is a part of one that was rewritten."""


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
        return _cut(corpus.spelling(span, corpus.words.item(tokens.start)))
    spellings = corpus.details(span).spellings
    words = corpus.words[tokens.start : tokens.stop][:_SHOWN_TOKENS].tolist()
    texts = filter(None, [_cut(spellings[each].decode(errors="ignore")) for each in words])
    # Spaces inside a string are not layout.
    joined = _LOOSE.sub("", " ".join([text.replace(" ", "\0") for text in texts]))
    return joined.replace("\0", " ") + (" …" if len(tokens) > _SHOWN_TOKENS else "")


def contrast(corpus: Corpus, left: Span, right: Span, difference: Difference) -> tuple[str, str]:
    """Both sides as text. However long the statement or the string, what differs comes near the start."""
    sides = [(left, difference.left), (right, difference.right)]
    if difference.within:
        ours, theirs = map(partial(spell, corpus), (left, right), difference.within)
        if max(len(ours), len(theirs)) > _SHORT_STATEMENT or max(map(len, difference.within)) > _SHOWN_TOKENS:
            ours, theirs = (
                _in_context(corpus, *side, whole)
                for side, whole in zip(sides, difference.within, strict=True)
            )
    elif len(difference.left) == len(difference.right) == 1:
        texts = [corpus.spelling(span, corpus.words.item(tokens.start)) for span, tokens in sides]
        same = Prefix.similarity(*texts)
        ours, theirs = (_cut(f"…{text[same - 20 :]}" if same > 40 else text) for text in texts)
    else:
        ours, theirs = (spell(corpus, *side) for side in sides)
    if not ours and not theirs:
        return ("(end of block)", "") if difference.left else ("", "(end of block)")
    return ours, theirs


def _in_context(corpus: Corpus, span: Span, tokens: range, whole: range) -> str:
    start, stop = max(whole.start, tokens.start - _CONTEXT), min(whole.stop, tokens.stop + _CONTEXT)
    text = spell(corpus, span, range(start, stop)).removesuffix(" …")
    return "… " * (start > whole.start) + text + " …" * (min(stop, start + _SHOWN_TOKENS) < whole.stop)


def _cut(text: str) -> str:
    return text if len(text) <= _SHOWN_CHARACTERS else text[:_SHOWN_CHARACTERS] + "…"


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
        variables -= self._methods()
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

    def _methods(self) -> set[int]:
        """The names of methods in the copy, where a call of such a name goes to something else."""
        corpus, names = self._corpus, set()
        header = BY_NAME[corpus.file(self._first).language].method
        for function in range(*corpus.function_starts.searchsorted(self._first)) if header else ():
            start = corpus.function_starts.item(function)
            tokens = _range(corpus.token_range(Span(start, start + 1)))
            if tokens[_SHOWN_TOKENS:] and corpus.signs[tokens.start] == ord("("):
                continue  # an arrow function, whose arrow is too far off to be spelled
            if re.search(header, spell(corpus, self._first, tokens)):
                names.add(corpus.function_names.item(function))
        return names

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
        within, last = (_range(ours), _range(theirs)), None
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
            elif last is not None and a - self.found[last].left.stop <= 2 * _CONTEXT:
                _, left, right, _ = self.found[last]
                self.found[last] = Difference(
                    kind, range(left.start, a_end), range(right.start, b_end), within
                )
            else:
                last = len(self.found)
                self.found.append(Difference(kind, range(a, a_end), range(b, b_end), within))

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
