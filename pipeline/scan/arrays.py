"""Hashing and grouping on whole arrays, which is what keeps matching near-linear and out of Python loops."""

import functools
from collections import defaultdict
from collections.abc import Sequence
from itertools import count, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

Hashes = NDArray[np.uint64]
Integers = NDArray[np.int64]

_BASE = 0x9FB21C651E98DF25
_INVERSE = pow(_BASE, -1, 1 << 64)


def mix(values: Hashes) -> Hashes:
    """Spread every bit of each value over all 64."""
    mixed = (values + np.uint64(0x632BE59BD9B4E019)) * np.uint64(0xD6E8FEB86659FD93)
    mixed ^= mixed >> np.uint64(32)
    mixed *= np.uint64(0xD6E8FEB86659FD93)
    mixed ^= mixed >> np.uint64(29)
    return mixed


@functools.cache
def _powers(bits: int) -> tuple[Hashes, Hashes]:
    return np.full(1 << bits, _BASE, np.uint64).cumprod(), np.full(1 << bits, _INVERSE, np.uint64).cumprod()


class RangeHasher:
    """Hashes any range of a sequence in constant time; equal ranges hash alike wherever they lie."""

    def __init__(self, values: Hashes) -> None:
        self._sums = np.zeros(len(values) + 1, np.uint64)
        powers, self._shifts = _powers(len(values).bit_length())
        (mix(values) * powers[: len(values)]).cumsum(out=self._sums[1:])

    def __call__(self, starts: Integers, ends: Integers) -> Hashes:
        hashes: Hashes = (self._sums[ends] - self._sums[starts]) * self._shifts[starts]
        return hashes


def combined(hashes: Hashes, sizes: Integers) -> Hashes:
    """One hash for each of some lists, given their values in order and their sizes."""
    edges, sums = offsets(sizes), np.zeros(len(hashes) + 1, np.uint64)
    mix(hashes + mix(ranges(np.zeros_like(sizes), sizes).astype(np.uint64))).cumsum(out=sums[1:])
    return np.diff(sums[edges])


def numbered(texts: list[bytes]) -> tuple[list[bytes], Integers]:
    """The distinct texts in order, and which of them each text is."""
    numbers: dict[bytes, int] = defaultdict(count().__next__)
    index = np.fromiter(map(numbers.__getitem__, texts), np.int64, len(texts))
    return list(numbers), index


def ranges(starts: Integers, counts: Integers) -> Integers:
    """`range(start, start + count)` for each pair, joined."""
    whole: Integers = (starts - (counts.cumsum() - counts)).repeat(counts) + np.arange(counts.sum())
    return whole


def offsets(counts: Sequence[int] | Integers | NDArray[np.bool_]) -> Integers:
    """Where each of some pieces starts once they are joined, and then where the last one ends."""
    starts = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, out=starts[1:])
    return starts


def lists(values: Integers, sizes: Integers) -> list[list[int]]:
    """The values in order, divided into lists of these sizes."""
    listed = values.tolist()
    return [listed[first:last] for first, last in pairwise(offsets(sizes).tolist())]


def joined(pieces: Sequence[Integers], shifts: Integers) -> Integers:
    """One array of all the pieces, each with its own shift added."""
    whole: Integers = np.concatenate(pieces) + shifts[: len(pieces)].repeat(list(map(len, pieces)), axis=0)
    return whole


def run_starts(values: NDArray[Any]) -> NDArray[np.bool_]:
    """True where a value differs from the one before it."""
    starts = np.ones(len(values), bool)
    starts[1:] = values[1:] != values[:-1]
    return starts


def repeated(keys: Hashes) -> tuple[Integers, Integers]:
    """The indexes of the keys that occur more than once, in classes of equal key, and each class's size.

    They keep their order within a class.
    """
    order = np.argsort(keys)
    first = run_starts(keys[order])
    shared = ~(first & np.append(first[1:], True))
    order, first = order[shared], first[shared]
    classes = np.cumsum(first)
    # Two unstable sorts cost less than one stable one.
    return np.sort(classes << 32 | order) & 0xFFFFFFFF, np.bincount(classes)[1:]
