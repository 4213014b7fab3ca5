"""Find the few files that could hold a copy of some changed code, so that only those are matched."""

from collections.abc import Container, Iterator
from itertools import islice

import numpy as np
from numpy.typing import NDArray
from rapidfuzz.distance import Indel

from brakeline.pipeline.review.index import Index, load
from brakeline.pipeline.scan import cache
from brakeline.pipeline.scan.arrays import Integers, ranges
from brakeline.pipeline.scan.fingerprint import SKETCH
from brakeline.pipeline.scan.inventory import File
from brakeline.pipeline.scan.matching import Criteria
from brakeline.pipeline.scan.near import LONGEST, SHARED_GRAMS
from brakeline.pipeline.scan.plan import Plan

# Beyond this many changed functions, or pairs to compare, asking about each costs more than matching all.
_MOST_FUNCTIONS, _MOST_PAIRS = 2_000, 200_000
_FILTER_BITS = 20

_Function = tuple[str, int, int]
"""Its file's key, its first token there, and its size."""


def neighbours(plan: Plan, changed: Index, criteria: Criteria) -> set[File]:
    """The plan's files that resemble the `changed` code, which is in some of them."""
    if len(changed.functions) > _MOST_FUNCTIONS:
        return set(plan.files)
    keys = list(map(cache.key, plan.files))
    files = dict(zip(keys, plan.files, strict=True))
    parts = load(plan, files, criteria.min_tokens)
    found = {key for part in parts for key in _with_one_shape(part, changed)}
    others = files.keys() - found
    pairs = (pair for part in parts for pair in _with_shared_grams(part, changed, others, criteria))
    if len(some := list(islice(pairs, _MOST_PAIRS))) == _MOST_PAIRS:
        return set(plan.files)
    opened = cache.opened(plan, list({files[key] for pair in some for key, _, _ in pair}))
    for pair in some:
        if (key := pair[1][0]) not in found:
            signs = (bytes(opened[key].signs[start : start + size]) for key, start, size in pair)
            if Indel.normalized_similarity(*signs, score_cutoff=criteria.similarity):
                found.add(key)
    return {file for key, file in zip(keys, plan.files, strict=True) if key in found}


def _with_one_shape(index: Index, changed: Index) -> set[str]:
    """A copy whose every attribute was renamed shares neither a run nor a gram, but has the outline."""
    runs = index.runs["file"][_among(index.runs["hash"], changed.runs["hash"])]
    functions = index.functions["file"][_among(index.functions["outline"], changed.functions["outline"])]
    return {index.keys[file] for file in {*runs.tolist(), *functions.tolist()}}


def _with_shared_grams(
    index: Index, changed: Index, wanted: Container[str], criteria: Criteria
) -> Iterator[tuple[_Function, _Function]]:
    """Each changed function, with each of those in the `wanted` files that could be a near copy of it."""
    sketches, ours = index.functions["sketch"].ravel(), changed.functions["sketch"]
    shared = _among(sketches, ours[ours > 0])
    shared = shared[sketches[shared].argsort()]
    grams, owners = sketches[shared], shared // SKETCH
    places, sizes = index.functions[["file", "start", "size"]], index.functions["size"].astype(np.int64)
    for (file, start, size), sketch in zip(
        changed.functions[["file", "start", "size"]].tolist(), ours, strict=True
    ):
        first, last = (grams.searchsorted(sketch, side) for side in ("left", "right"))
        others, counts = np.unique(owners[ranges(first, last - first)], return_counts=True)
        theirs = sizes[others]
        possible = 2 * np.minimum(size, theirs) >= criteria.similarity * (size + theirs)
        possible &= (counts >= SHARED_GRAMS) & (np.maximum(size, theirs) <= LONGEST)
        for other, *tokens in places[others[possible]].tolist():
            if index.keys[other] in wanted:
                yield (changed.keys[file], start, size), (index.keys[other], *tokens)


def _among(hashes: NDArray[np.uint32], few: NDArray[np.uint32]) -> Integers:
    """Where `hashes` has one of `few`. A table of their last bits rules out most without sorting them."""
    table, mask = np.zeros(1 << _FILTER_BITS, bool), (1 << _FILTER_BITS) - 1
    table[few & mask] = True
    likely = np.flatnonzero(table[hashes & mask])
    found: Integers = likely[np.isin(hashes[likely], few)]
    return found
