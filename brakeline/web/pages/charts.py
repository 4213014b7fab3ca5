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
    values: Mapping[str, float]
    parts: list[tuple[str, float, float]]
    """Each has a name, a top and a height."""


@dataclass(frozen=True)
class Chart:
    columns: list[Column]
    top: float
    """The value at the top of the box."""


def _height(value: float, top: float) -> float:
    return round(max(1.5, 100 * value / top), 2)  # one failure among thousands still shows


def columns(periods: Sequence[tuple[datetime, Mapping[str, int]]]) -> Chart:
    """Stacked."""
    top, laid_out = _ceiling(max(sum(counts.values()) for _, counts in periods)), []
    for start, counts in periods:
        y, parts = 100.0, []
        for name, count in counts.items():
            if count:
                y -= _height(count, top)
                parts.append((name, round(y, 2), _height(count, top)))
        laid_out.append(Column(start, counts, parts))
    return Chart(laid_out, top)


def _percentiles(seconds: Sequence[float]) -> dict[str, float]:
    ordered = sorted(seconds)
    shares = {"p95": 0.95, "median": 0.5} if seconds else {}
    return {name: ordered[math.ceil(share * len(ordered)) - 1] for name, share in shares.items()}


def durations(periods: Sequence[tuple[datetime, Sequence[float]]]) -> Chart:
    """Each period's median, in front of its 95th percentile."""
    found = [(start, _percentiles(seconds)) for start, seconds in periods]
    highest = max(values.get("p95", 0) for _, values in found)
    unit = next((size for size in (86_400, 3_600, 60) if highest > 2 * size), 0.001)
    top = unit * _ceiling(highest / unit)

    def parts(values: Mapping[str, float]) -> list[tuple[str, float, float]]:
        return [
            (name, round(100 - _height(each, top), 2), _height(each, top)) for name, each in values.items()
        ]

    return Chart([Column(start, values, parts(values)) for start, values in found], top)


def line(points: Sequence[tuple[datetime, float]]) -> tuple[list[tuple[float, float]], float]:
    """Each point's x and y, and the percentage at the top of the box."""
    top = min(100, _ceiling(max(value for _, value in points)))
    first, width = points[0][0], (points[-1][0] - points[0][0]).total_seconds()
    return [
        (
            round(100 * (at - first).total_seconds() / width, 2) if width else 50,
            round(100 - 100 * value / top, 2),
        )
        for at, value in points
    ], top
