"""Hashing and grouping on whole arrays, which is what keeps matching near-linear and out of Python loops."""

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


class RangeHasher:
    """Hashes any range of a sequence in constant time; equal ranges hash alike wherever they lie."""

    def __init__(self, values: Hashes) -> None:
        self._sums = np.zeros(len(values) + 1, np.uint64)
        np.cumsum(mix(values) * np.full(len(values), _BASE, np.uint64).cumprod(), out=self._sums[1:])
        self._shifts = np.full(len(values) + 1, _INVERSE, np.uint64).cumprod()

    def __call__(self, starts: Integers, ends: Integers) -> Hashes:
        hashes: Hashes = (self._sums[ends] - self._sums[starts]) * self._shifts[starts]
        return hashes


def ranges(starts: Integers, counts: Integers) -> Integers:
    """`range(start, start + count)` for each pair, joined."""
    joined: Integers = np.repeat(starts - (np.cumsum(counts) - counts), counts) + np.arange(counts.sum())
    return joined


def run_starts(values: NDArray[Any]) -> NDArray[np.bool_]:
    """True where a value differs from the one before it."""
    starts = np.ones(len(values), bool)
    starts[1:] = values[1:] != values[:-1]
    return starts


def repeated(keys: Hashes, items: Integers) -> tuple[Integers, Integers]:
    """The items whose key occurs more than once, in classes of equal key, and each class's size.

    Items keep their order within a class.
    """
    order = np.argsort(keys)
    first = run_starts(keys[order])
    shared = ~(first & np.append(first[1:], True))
    order, first = order[shared], first[shared]
    classes = np.cumsum(first)
    # Two unstable sorts cost less than one stable one.
    order = np.sort(classes << 32 | order) & 0xFFFFFFFF
    return items[order], np.bincount(classes)[1:]
