"""Find functions that are copies with statements added, removed or changed.

An index of token n-grams proposes pairs and their longest common subsequence decides, as in NIL
(Nakagawa, Higo and Kusumoto, FSE 2021).
"""

from collections import defaultdict
from functools import cache
from typing import NamedTuple

import numpy as np
from rapidfuzz.distance import Indel
from rapidfuzz.process import cpdist

from brakeline.pipeline.scan import noise
from brakeline.pipeline.scan.arrays import Integers, mix, run_starts
from brakeline.pipeline.scan.corpus import Corpus, Span
from brakeline.pipeline.scan.index import Index
from brakeline.pipeline.scan.tokens import CALLED, END, LITERAL, MEMBER, sign_set

# A function is paired with only this many others for each n-gram, so a common one cannot cost n² pairs.
_NEIGHBOURS = 4
SHARED_GRAMS = 4
LONGEST = 50_000
_LEAST_AGREEMENT = 0.4
_BODY_ALLOWANCE = 0.1
"""How much less alike than the whole their bodies may be. A long signature alone makes no copy."""
_TELLING = sign_set(bytes([LITERAL, CALLED, *range(MEMBER, 256)])).tobytes()
_WRITTEN = ~sign_set(bytes([END, ord("}")]))


def clusters(corpus: Corpus, numbers: Integers, least: float, index: Index) -> list[list[int]]:
    """Sets of similar functions, as indexes into `numbers`, each with its most typical one first."""
    judge = _Judge(corpus, numbers, least)
    lefts, rights = _candidates(corpus, numbers, least)
    places = index.places(corpus.function_starts[numbers], corpus.function_ends[numbers])
    keys = mix(places)[lefts] + places[rights]
    alike = np.array(index.recall("pairs", keys, lambda new: judge.each(lefts[new], rights[new])), bool)
    neighbours: dict[int, list[int]] = defaultdict(list)
    for left, right in zip(lefts[alike].tolist(), rights[alike].tolist(), strict=True):
        neighbours[left].append(right)
        neighbours[right].append(left)
    return _gather(neighbours, judge)


def _candidates(corpus: Corpus, numbers: Integers, least: float) -> tuple[Integers, Integers]:
    starts, ends = corpus.function_starts[numbers], corpus.function_ends[numbers]
    sizes = corpus.token_starts[ends] - corpus.token_starts[starts]
    by_size = np.lexsort((sizes, corpus.families[starts]))
    by_size = by_size[sizes[by_size] <= LONGEST]
    sketches = corpus.sketches[numbers[by_size]]
    index = sketches[sketches > 0].astype(np.uint64) << np.uint64(32)
    count = len(by_size)
    index |= np.arange(count, dtype=np.uint32).repeat((sketches > 0).sum(axis=1))
    index.sort()
    grams, ranks = (index >> np.uint64(32)).astype(np.uint32), index.astype(np.uint32)
    own = sizes[by_size].astype(np.float32)[ranks]
    largest = own * (2 / least - 1) + 1  # that could be like it
    found = []
    for step in range(1, _NEIGHBOURS + 1):
        shared = np.flatnonzero((grams[step:] == grams[:-step]) & (own[step:] <= largest[:-step]))
        # A pair is one number, and the narrower that is, the quicker it sorts.
        found.append(ranks[shared].astype(np.min_scalar_type(count * count)) * count + ranks[shared + step])
    pairs = np.concatenate(found)
    pairs.sort()
    pairs = pairs[: 1 - SHARED_GRAMS].compress(pairs[: 1 - SHARED_GRAMS] == pairs[SHARED_GRAMS - 1 :])
    pairs = pairs[run_starts(pairs)]
    lefts, rights = by_size[pairs // count], by_size[pairs % count]
    possible = (
        (corpus.families[starts[lefts]] == corpus.families[starts[rights]])
        & (2 * sizes[lefts] >= least * (sizes[lefts] + sizes[rights]))
        & ((ends[lefts] <= starts[rights]) | (ends[rights] <= starts[lefts]))
    )
    return lefts[possible], rights[possible]


class _Judge:
    """Decides whether two functions with similar tokens are similar enough in what they do."""

    def __init__(self, corpus: Corpus, numbers: Integers, least: float) -> None:
        starts, ends = corpus.function_starts[numbers].data, corpus.function_ends[numbers].data
        written, firsts = _WRITTEN.take(corpus.first_signs), corpus.token_start

        @cache
        def signs(function: int) -> bytes:
            return corpus.signs[firsts[starts[function]] : firsts[ends[function]]]

        @cache
        def telling(function: int) -> bytes:
            """One byte for each call, attribute and value."""
            words = corpus.words[firsts[starts[function]] : firsts[ends[function]]]
            return bytes(words[np.frombuffer(signs(function).translate(_TELLING), bool)].astype(np.uint8))

        @cache
        def about(function: int) -> _Traits:
            start, end = starts[function], ends[function]
            header = corpus.tokens(Span(start, start + corpus.declares.item(start)))
            statements, own = corpus.shapes[start:end][written[start:end]], signs(function)
            return _Traits(statements.tolist(), noise.variety(noise.logic(own)), own[header:])

        self.signs, self._telling, self._about, self._least = signs, telling, about, least

    def each(self, lefts: Integers, rights: Integers) -> list[int]:
        """1 for each pair that is alike, and 0 for the others."""
        pairs = (list(map(self.signs, side.tolist())) for side in (lefts, rights))
        scores = cpdist(
            *pairs, scorer=Indel.normalized_similarity, score_cutoff=self._least, dtype=np.float64
        )
        similar, verdicts = scores > 0, np.zeros(len(scores), int)
        verdicts[similar] = list(
            map(self._convinced, *(a[similar].tolist() for a in (lefts, rights, scores)))
        )
        return list(verdicts.tolist())

    def alike(self, left: int, right: int) -> bool:
        score = Indel.normalized_similarity(self.signs(left), self.signs(right), score_cutoff=self._least)
        return score > 0 and self._convinced(left, right, score)

    def _convinced(self, left: int, right: int, score: float) -> bool:
        """The weaker the likeness in structure, the more of the calls, attributes and values must agree."""
        agreement = Indel.normalized_similarity(self._telling(left), self._telling(right))
        if agreement < _LEAST_AGREEMENT:
            return False
        ours, theirs = self._about(left), self._about(right)
        if Indel.normalized_similarity(ours.body, theirs.body) < self._least - _BODY_ALLOWANCE:
            return False
        variety = min(ours.variety, theirs.variety)
        if score >= 0.95 and variety >= noise.RICH_FUNCTION:
            return True
        intact = Indel.normalized_similarity(ours.statements, theirs.statements)
        # Fitted to planted copies and labelled samples; docs/figures.md has the results on other code.
        likeness = 0.004 * min(50, variety - 25) + 1.5 * (score - self._least - 0.12) + 0.4 * (intact - 0.7)
        return agreement >= 0.78 - likeness


class _Traits(NamedTuple):
    statements: list[int]
    variety: int
    body: bytes


def _gather(neighbours: dict[int, list[int]], judge: _Judge) -> list[list[int]]:
    """Grow each set around one function, since a chain of similar pairs can end anywhere."""
    home: dict[int, list[int]] = {}
    alone, found = [], []
    for centre in sorted(neighbours, key=lambda function: (-len(neighbours[function]), function)):
        if centre in home:
            continue
        members, seen = [centre], {centre}
        for member in members:
            for other in neighbours[member]:
                if other not in seen and other not in home:
                    seen.add(other)
                    if member == centre or judge.alike(centre, other):
                        members.append(other)
        if len(members) == 1:
            alone.append(centre)
        else:
            found.append(members)
            home.update(dict.fromkeys(members, members))
    # Every function like this one is taken. It joins the closest of them rather than go unreported.
    for function in alone:
        signs = judge.signs
        closest = max(
            neighbours[function], key=lambda other: Indel.normalized_similarity(signs(function), signs(other))
        )
        home[closest].append(function)
    return found
