"""Divide candidates for groups into components, no two of which share a statement."""

import numpy as np

from brakeline.pipeline.scan.arrays import Integers, offsets


def components(starts: Integers, ends: Integers, sizes: Integers) -> Integers:
    """Each candidate's component, numbered from 0. The spans are listed by candidate, `sizes` to each."""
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
