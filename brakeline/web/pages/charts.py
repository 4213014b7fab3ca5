"""Lays charts out in per cent of their box, so that one drawing fits a phone and a wide screen."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime


def _ceiling(highest: float) -> float:
    """A round number at or above `highest`, whose half is round too."""
    power = 10 ** math.floor(math.log10(max(highest, 1)))
    return float(next(step * power for step in (2, 4, 6, 8, 10) if step * power >= highest))


@dataclass(frozen=True)
class Column:
    start: datetime
    x: float
    counts: Mapping[str, int]
    parts: list[tuple[str, float, float]]
    """Each has a name, a top and a height."""


def columns(periods: Sequence[tuple[datetime, Mapping[str, int]]]) -> tuple[list[Column], float]:
    """Stacked columns, and the value at the top of the box."""
    top, laid_out = _ceiling(max(sum(counts.values()) for _, counts in periods)), []
    for number, (start, counts) in enumerate(periods):
        y, parts = 100.0, []
        for name, count in counts.items():
            if count:
                height = max(1.5, 100 * count / top)  # one failure among thousands still shows
                y -= height
                parts.append((name, round(y, 2), round(height, 2)))
        laid_out.append(Column(start, round(100 * number / len(periods), 2), counts, parts))
    return laid_out, top


def line(points: Sequence[tuple[datetime, float]]) -> tuple[list[tuple[float, float]], float]:
    """Each point's x and y, and the value at the top of the box."""
    top = _ceiling(max(value for _, value in points))
    first, width = points[0][0], (points[-1][0] - points[0][0]).total_seconds()
    return [
        (
            round(100 * (at - first).total_seconds() / width, 2) if width else 50,
            round(100 - 100 * value / top, 2),
        )
        for at, value in points
    ], top
