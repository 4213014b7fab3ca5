"""Divide candidates for groups into connected components, no two of which share a statement."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence

import numpy as np

from brakeline.pipeline.scan.arrays import Hashes, Integers, combined, lists, offsets
from brakeline.pipeline.scan.corpus import Span

Relative = tuple[int, int, int]
"""One of a component's places, and a span's start and end counted from it. Other files do not shift it."""


class Components:
    def __init__(self, starts: Integers, ends: Integers, hashes: Hashes, sizes: Integers) -> None:
        """The places are listed by candidate, `sizes` to each. `hashes` names them."""
        self._starts, self._ends, self._edges = starts, ends, offsets(sizes)
        homes = _connected(starts, ends, sizes)
        self._candidates = lists(homes.argsort(kind="stable"), np.bincount(homes))
        homes = homes.repeat(sizes)
        order, counts = np.lexsort((starts, homes)), np.bincount(homes)
        self._places = lists(starts[order], counts)
        self.keys = combined((hashes + combined(hashes, sizes).repeat(sizes))[order], counts)
        """Each names a component's places, their order, and the candidates that they belong to."""

    def candidates(self, component: int) -> Iterator[tuple[int, list[Span]]]:
        """The number and the places of each."""
        for number in self._candidates[component]:
            own = slice(self._edges.item(number), self._edges.item(number + 1))
            yield number, list(map(Span, self._starts[own].tolist(), self._ends[own].tolist()))

    def relative(self, component: int, spans: Sequence[Span]) -> list[Relative]:
        places = self._places[component]
        nearest = (bisect_right(places, span.start) - 1 for span in spans)
        return [
            (at, start - places[at], end - places[at])
            for at, (start, end) in zip(nearest, spans, strict=True)
        ]

    def absolute(self, component: int, spans: Sequence[Relative]) -> list[Span]:
        places = self._places[component]
        return [Span(places[at] + start, places[at] + end) for at, start, end in spans]


def _connected(starts: Integers, ends: Integers, sizes: Integers) -> Integers:
    """Each candidate's component, numbered from 0: union-find, on all the overlaps at a time."""
    order = starts.argsort()
    owners = np.arange(len(sizes)).repeat(sizes)[order]
    overlapping = starts[order][1:] < np.maximum.accumulate(ends[order])[:-1]
    lefts, rights = owners[:-1][overlapping], owners[1:][overlapping]
    roots = np.arange(len(sizes))
    while (apart := roots[lefts] != roots[rights]).any():
        lefts, rights = roots[lefts[apart]], roots[rights[apart]]
        np.minimum.at(roots, np.maximum(lefts, rights), np.minimum(lefts, rights))
        while (roots != roots[roots]).any():
            roots = roots[roots]
    return offsets(roots == np.arange(len(sizes)))[roots]
