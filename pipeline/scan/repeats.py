"""Find runs of statements that occur more than once, by hashing and sorting rather than comparing pairs."""

from collections.abc import Iterator

import numpy as np

from brakeline.pipeline.scan.arrays import Hashes, Integers, RangeHasher, repeated
from brakeline.pipeline.scan.corpus import Corpus, Span

# Each round tells apart the places that go on alike for longer than the rest of their class. Real code
# needs a few dozen; the bound keeps the time linear on code built to need one round for every copy.
_ROUNDS = 64


def repeats(
    corpus: Corpus, keys: Hashes, hasher: RangeHasher, min_tokens: int
) -> Iterator[tuple[Integers, Integers, Integers]]:
    """The runs that cannot be made longer without losing a place, many at a time.

    That is their places' starts and ends, and how many places each run has.
    """
    places, ends = corpus.shortest_runs(min_tokens)
    for _ in range(_ROUNDS):
        chosen, sizes = repeated(hasher(places, ends))
        places, ends = places[chosen], ends[chosen]
        if not len(places):
            return
        # If the same statement comes before every place, a run that starts earlier covers this one.
        opening = places == corpus.file_starts[corpus.file_of[places]]
        before, firsts = (
            np.where(opening, ~places.astype(np.uint64), keys[places - 1]),
            sizes.cumsum() - sizes,
        )
        varied = np.minimum.reduceat(before, firsts) != np.maximum.reduceat(before, firsts)
        places, ends, sizes = places[varied.repeat(sizes)], ends[varied.repeat(sizes)], sizes[varied]
        if not len(places):
            return
        limits, firsts = corpus.file_starts[corpus.file_of[places] + 1], sizes.cumsum() - sizes
        room = np.minimum.reduceat(limits - places, firsts)
        ends = places + _common_lengths(hasher, places, sizes, (ends - places)[firsts], room).repeat(sizes)
        yield places, ends, sizes
        places, ends = places[ends < limits], ends[ends < limits] + 1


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


def apart(places: list[Span]) -> list[int]:
    """The starts of a run's places, without those that overlap an earlier one."""
    kept, reach = [], 0
    for start, end in places:
        if start >= reach:
            kept.append(start)
            reach = end
    return kept
