"""Find runs of statements that occur more than once, by hashing and sorting rather than comparing pairs."""

from collections.abc import Iterator

import numpy as np

from brakeline.pipeline.scan.arrays import Hashes, Integers, RangeHasher, repeated
from brakeline.pipeline.scan.corpus import Corpus

# Each round tells apart the places that go on alike for longer than the rest of their class. Real code
# needs a few dozen; the bound keeps the time linear on code built to need one round for every copy.
_ROUNDS = 64


def repeats(
    corpus: Corpus, keys: Hashes, hasher: RangeHasher, min_tokens: int
) -> Iterator[tuple[list[int], int]]:
    """Each run that cannot be made longer without losing a place: its starts, and its length.

    The places of one run never overlap.
    """
    starts = np.arange(len(keys))
    limits = corpus.file_starts[corpus.file_of + 1]
    ends = np.searchsorted(corpus.tokens_before, corpus.tokens_before[:-1] + min_tokens)
    before = np.roll(keys, 1)
    opening = starts == corpus.file_starts[corpus.file_of]
    before[opening] = ~starts[opening].astype(np.uint64)

    places = starts[ends <= limits]
    for _ in range(_ROUNDS):
        places, sizes = repeated(hasher(places, ends[places]), places)
        if not len(places):
            return
        # If the same statement comes before every place, a run that starts earlier covers this one.
        firsts = np.cumsum(sizes) - sizes
        varied = np.minimum.reduceat(before[places], firsts) != np.maximum.reduceat(before[places], firsts)
        places, sizes = places[np.repeat(varied, sizes)], sizes[varied]
        if not len(places):
            return
        firsts = np.cumsum(sizes) - sizes
        known = (ends[places] - places)[firsts]
        room = np.minimum.reduceat(limits[places] - places, firsts)
        lengths = _common_lengths(hasher, places, sizes, known, room)
        listed = places.tolist()
        for first, size, length in zip(firsts.tolist(), sizes.tolist(), lengths.tolist(), strict=True):
            if len(apart := _apart(listed[first : first + size], length)) > 1:
                yield apart, length
        ends[places] = places + np.repeat(lengths, sizes) + 1
        places = places[ends[places] <= limits[places]]


def _common_lengths(
    hasher: RangeHasher, places: Integers, sizes: Integers, low: Integers, high: Integers
) -> Integers:
    """For each class, how far all its places agree: one binary search, run for all classes at once."""
    firsts = np.cumsum(sizes) - sizes
    while (low < high).any():
        middle = (low + high + 1) // 2
        hashes = hasher(places, places + np.repeat(middle, sizes))
        agree = np.minimum.reduceat(hashes, firsts) == np.maximum.reduceat(hashes, firsts)
        low, high = np.where(agree, middle, low), np.where(agree, high, middle - 1)
    return low


def _apart(starts: list[int], length: int) -> list[int]:
    kept = starts[:1]
    for start in starts[1:]:
        if start >= kept[-1] + length:
            kept.append(start)
    return kept
