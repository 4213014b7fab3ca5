"""Decide which copies are new since a baseline, by what they hold rather than where they are."""

import functools
import posixpath
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from rapidfuzz.distance import Indel

from brakeline.pipeline.scan.corpus import Corpus, Span
from brakeline.pipeline.scan.inventory import File
from brakeline.pipeline.scan.matching import Copies, Criteria, find_copies


def new_places(head: Corpus, found: Sequence[Copies], base: Corpus, criteria: Criteria) -> set[Span]:
    """The places in `found` that have no origin in `base`.

    A place in a file whose content did not change is its own origin. Any other needs one in a file that
    changed or went: the same code, or else a known copy that was edited into it. Within a group an
    origin serves once, which is what makes a third copy new.
    """
    arrived, departed = _unmatched(head.files, base.files), _unmatched(base.files, head.files)
    gone = np.flatnonzero(np.isin(base.file_of, list(departed)))
    by_shape: dict[int, list[int]] = defaultdict(list)
    for statement, shape in zip(gone.tolist(), base.shapes[gone].tolist(), strict=True):
        by_shape[shape].append(statement)

    @functools.cache
    def known() -> list[Span]:
        # Comments count towards min_lines, and adding one must not make a copy new.
        before = find_copies(base, replace(criteria, min_lines=1)) if departed else []
        return [
            span for copies in before for span in copies.spans if base.file_of.item(span.start) in departed
        ]

    def same(span: Span) -> list[Span]:
        return _same_code(head, span, base, by_shape)

    def similar(span: Span) -> list[Span]:
        return _similar_code(head, span, base, known(), criteria.similarity)

    new = set()
    for copies in found:
        used = np.zeros(len(base.shapes), bool)
        left = [span for span in copies.spans if head.file_of.item(span.start) in arrived]
        for origins_of in (same, similar):
            origins = {span: origins_of(span) for span in left}
            # The place that kept its function's name and its file is the old one, not the copy made of it.
            for closeness in (3, 2, 1, 0):
                left = [
                    span
                    for span in left
                    if not _claim(
                        (at for at in origins[span] if _close(head, span, base, at, closeness)), used
                    )
                ]
        new.update(left)
    return new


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


def _similar_code(head: Corpus, span: Span, base: Corpus, known: list[Span], least: float) -> list[Span]:
    signs = head.signs[head.token_range(span)]
    return [
        origin
        for origin in known
        if Indel.normalized_similarity(signs, base.signs[base.token_range(origin)], score_cutoff=least)
    ]


def _close(head: Corpus, span: Span, base: Corpus, origin: Span, closeness: int) -> bool:
    """From 1 up: the file kept its name, its place too, and the function its name as well."""
    now, then = head.file(span), base.file(origin)
    if closeness < 2:
        return not closeness or posixpath.basename(now.path) == posixpath.basename(then.path)
    return now[:2] == then[:2] and (closeness == 2 or head.function_name(span) == base.function_name(origin))


def _claim(origins: Iterable[Span], used: NDArray[np.bool_]) -> bool:
    for start, end in origins:
        if not used[start] and not used[end - 1]:
            used[start:end] = True
            return True
    return False
