"""Decide which copies are new since a baseline, by what they hold rather than where they are."""

import functools
import posixpath
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from itertools import product

import numpy as np
from numpy.typing import NDArray
from rapidfuzz.distance import Indel

from brakeline.pipeline.scan.corpus import Corpus, Span
from brakeline.pipeline.scan.index import Index
from brakeline.pipeline.scan.inventory import File
from brakeline.pipeline.scan.matching import Copies, Criteria, find_copies


def new_places(
    head: Corpus, found: Sequence[Copies], base: Corpus, criteria: Criteria, index: Index | None = None
) -> set[Span]:
    """The places in `found` that have no origin in `base`.

    A place in a file whose content did not change is its own origin. Any other needs one in a file that
    changed or went: the same code, or else a known copy that was edited into it. Within a group an
    origin serves once, which is what makes a third copy new. `index` is that of `base`.
    """
    arrived, departed = _unmatched(head.files, base.files), _unmatched(base.files, head.files)
    gone = np.flatnonzero(np.isin(base.file_of, list(departed)))
    by_shape: dict[int, list[int]] = defaultdict(list)
    for statement, shape in zip(gone.tolist(), base.shapes[gone].tolist(), strict=True):
        by_shape[shape].append(statement)

    @functools.cache
    def known() -> _Origins:
        # Comments count towards min_lines, and adding one must not make a copy new.
        before = find_copies(base, replace(criteria, min_lines=1), index) if departed else []
        spans = [span for copies in before for span in copies.spans]
        return _Origins(base, [span for span in spans if base.file_of.item(span.start) in departed])

    with_shape: dict[bytes, _Origins] = {}

    def same(span: Span) -> _Origins:
        shape = head.shapes[span.start : span.end].tobytes()
        if shape not in with_shape:
            with_shape[shape] = _Origins(base, _same_code(head, span, base, by_shape))
        return with_shape[shape]

    new = set()
    for copies in found:
        used = np.zeros(len(base.shapes), bool)
        left = [span for span in copies.spans if head.file_of.item(span.start) in arrived]
        # The place that kept its function's name and its file is the old one, not the copy made of it.
        for closeness in _CLOSENESS:
            left = [span for span in left if not same(span).claim(head, span, closeness, used)]
        for closeness in _CLOSENESS:
            left = [
                span for span in left if not known().claim(head, span, closeness, used, criteria.similarity)
            ]
        new.update(left)
    return new


def _file_name(corpus: Corpus, span: Span) -> Hashable:
    return posixpath.basename(corpus.file(span).path)


def _file(corpus: Corpus, span: Span) -> Hashable:
    return corpus.file(span)[:2]


def _function(corpus: Corpus, span: Span) -> Hashable:
    return _file(corpus, span), corpus.function_name(span)


def _anywhere(corpus: Corpus, span: Span) -> Hashable:
    return None


_Closeness = Callable[[Corpus, Span], Hashable]
_CLOSENESS: tuple[_Closeness, ...] = (_function, _file, _file_name, _anywhere)


class _Origins:
    """Places in the baseline, indexed by where they are, so that many copies are not compared in pairs."""

    def __init__(self, base: Corpus, spans: Sequence[Span]) -> None:
        self._base = base
        self._spans: dict[tuple[_Closeness, Hashable], list[Span]] = defaultdict(list)
        for span, closeness in product(spans, _CLOSENESS):
            self._spans[closeness, closeness(base, span)].append(span)

    def claim(
        self, head: Corpus, span: Span, closeness: _Closeness, used: NDArray[np.bool_], least: float = 0
    ) -> bool:
        """Mark as used the first free origin that is this close to `span`, and at least this similar."""
        base, signs = self._base, head.signs[head.token_range(span)]
        for origin in self._spans.get((closeness, closeness(head, span)), ()):
            if used[origin.start] or used[origin.end - 1]:
                continue
            if Indel.normalized_similarity(signs, base.signs[base.token_range(origin)], score_cutoff=least):
                used[origin.start : origin.end] = True
                return True
        return False


def _unmatched(files: Sequence[File], others: Sequence[File]) -> set[int]:
    """The files left over once each is paired with one of the same content: in place first, then moved."""
    kept = set(files) & set(others)
    spare = Counter((file.repo, file.content) for file in others if file not in kept)
    unmatched = set()
    for number, file in enumerate(files):
        if file not in kept:
            spare[file.repo, file.content] -= 1
            if spare[file.repo, file.content] < 0:
                unmatched.add(number)
    return unmatched


def _same_code(head: Corpus, span: Span, base: Corpus, by_shape: dict[int, list[int]]) -> list[Span]:
    shapes = head.shapes[span.start : span.end]
    rarest = min(range(len(shapes)), key=lambda offset: len(by_shape.get(shapes.item(offset), ())))
    starts = np.array(by_shape.get(shapes.item(rarest), ()), np.int64) - rarest
    starts = starts[(starts >= 0) & (starts + len(shapes) <= len(base.shapes))]
    wanted = head.shape_of(np.array([span.start]), np.array([span.end]))
    same = starts[base.shape_of(starts, starts + len(shapes)) == wanted]
    return [Span(start, start + len(shapes)) for start in same.tolist()]
