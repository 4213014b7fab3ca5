"""Find the few files that could hold a copy of some changed code, so that only those are matched."""

from collections import defaultdict

import numpy as np
from numpy.typing import NDArray

from brakeline.pipeline.scan import noise
from brakeline.pipeline.scan.arrays import Integers, ranges
from brakeline.pipeline.scan.corpus import Corpus, Span
from brakeline.pipeline.scan.matching import Criteria

_SHARED_GRAMS = 4
# Beyond this many changed functions, asking about each costs more than matching everything.
_MOST_FUNCTIONS = 2_000


def neighbours(corpus: Corpus, changed: NDArray[np.bool_], criteria: Criteria) -> set[int]:
    """The numbers of the files that resemble code around a `changed` statement, its own file too."""
    before = np.concatenate([[0], np.cumsum(changed)])
    starts, ends = corpus.function_starts, corpus.function_ends
    large = np.flatnonzero(corpus.tokens_before[ends] - corpus.tokens_before[starts] >= criteria.min_tokens)
    touched = large[before[ends[large]] > before[starts[large]]]
    if len(touched) > _MOST_FUNCTIONS:
        return set(range(len(corpus.files)))
    functions = [
        *_with_shared_grams(corpus, large, touched, criteria),
        *_with_one_outline(corpus, large, touched),
    ]
    statements = [*starts[functions].tolist(), *_in_shared_runs(corpus, before, criteria.min_tokens).tolist()]
    return set(corpus.file_of[statements].tolist())


def _in_shared_runs(corpus: Corpus, changed_before: Integers, min_tokens: int) -> Integers:
    ends = np.searchsorted(corpus.tokens_before, corpus.tokens_before[:-1] + min_tokens)
    starts = np.flatnonzero(ends <= corpus.file_starts[corpus.file_of + 1])
    runs = corpus.shape_of(starts, ends[starts])
    shared: Integers = starts[np.isin(runs, runs[changed_before[ends[starts]] > changed_before[starts]])]
    return shared


def _with_shared_grams(corpus: Corpus, large: Integers, touched: Integers, criteria: Criteria) -> set[int]:
    sizes = corpus.token_starts[corpus.function_ends] - corpus.token_starts[corpus.function_starts]
    sketches = corpus.sketches[large]
    rows, columns = np.nonzero(np.isin(sketches, corpus.sketches[touched]) & (sketches > 0))
    order = np.argsort(sketches[rows, columns])
    grams, owners = sketches[rows, columns][order], large[rows[order]]
    found: set[int] = set()
    for function in touched.tolist():
        first, last = (grams.searchsorted(corpus.sketches[function], side) for side in ("left", "right"))
        others, shared = np.unique(owners[ranges(first, last - first)], return_counts=True)
        ours, theirs = sizes[function], sizes[others]
        possible = 2 * np.minimum(ours, theirs) >= criteria.similarity * (ours + theirs)
        found.update(others[possible & (shared >= _SHARED_GRAMS)].tolist())
    return found


def _with_one_outline(corpus: Corpus, large: Integers, touched: Integers) -> list[int]:
    """A copy whose every attribute was renamed shares neither a run nor a gram with its origin."""
    sizes = corpus.token_starts[corpus.function_ends] - corpus.token_starts[corpus.function_starts]
    by_outline = defaultdict(list)
    for function in large[np.isin(sizes[large], sizes[touched])].tolist():
        span = Span(corpus.function_starts.item(function), corpus.function_ends.item(function))
        by_outline[noise.blind(corpus.signs[corpus.token_range(span)])].append(function)
    wanted = set(touched.tolist())
    return [function for same in by_outline.values() if not wanted.isdisjoint(same) for function in same]
