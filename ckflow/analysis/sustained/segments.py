"""Cutting a series into segments, each a level or a slope. What is left over is noise.

The cut is by optimal partitioning (Jackson and others, 2005), with the likelihood of AR(1) noise within a segment. It
is made for several correlations, and the likeliest is kept, so that wander is not taken for a row of steps.
"""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from ckflow.analysis.sustained.noise import Floats

Places = NDArray[np.intp]

#: The correlations between neighbours that a cut is made for.
CORRELATIONS = np.array([0, 0.5, 0.8, 0.93])
#: What a segment and a slope must each explain, in variances of the noise, times the logarithm of the series' length.
SEGMENT_PENALTY, SLOPE_PENALTY = 3.5, 2.0
SHORTEST_SLOPE = 4
#: Changes that are no larger than such noise are not worth a segment.
LEAST_JITTER = 0.001
#: A cut may fall at this many even places, among the first few values, and at the largest jumps.
_EVEN_PLACES, _FIRST_PLACES, _FEWEST_JUMPS, _MOST_JUMPS = 40, 6, 12, 300


@dataclass(frozen=True)
class Segment:
    """Neighbouring values that lie on one line."""

    moments: slice
    first: float
    last: float

    @property
    def size(self) -> int:
        return int(self.moments.stop - self.moments.start)

    @property
    def change(self) -> float:
        return self.last - self.first


def cut(values: Floats, jitter: float) -> list[Segment]:
    """The segments of a series whose noise has this jitter, as `noise.jitter` gives it."""
    jitter, size = max(jitter, LEAST_JITTER), len(values)
    places = _places(values, jitter)
    level_squares, slope_squares = _squares(values - values.mean(), places)
    # For each correlation, the variance of the part of a value that the one before does not predict.
    variances = (jitter**2 * (1 + CORRELATIONS))[:, None, None]
    unit = math.log(size)
    is_slope = level_squares - slope_squares > SLOPE_PENALTY * unit * variances
    squares = np.where(is_slope, slope_squares, level_squares)
    penalties = unit * (SEGMENT_PENALTY + SLOPE_PENALTY * is_slope) - np.log(1 - CORRELATIONS**2)[:, None, None]
    found = []
    for kind, bounds in enumerate(_best_bounds(squares / variances + penalties)):
        chosen = kind, bounds[1:], bounds[:-1]
        variance = max(float(squares[chosen].sum()) / size, float(variances[kind, 0, 0]) / 2)
        found.append((size * math.log(variance) + float(penalties[chosen].sum()), kind, bounds))
    _, kind, bounds = min(found)
    return [
        fit_segment(values, slice(int(places[first]), int(places[end])), is_slope=bool(is_slope[kind, end, first]))
        for first, end in pairwise(bounds)
    ]


def line_through(segments: list[Segment]) -> Floats:
    """The series without its noise."""
    return np.concatenate([np.linspace(segment.first, segment.last, segment.size) for segment in segments])


def _places(values: Floats, jitter: float) -> Places:
    """Where a segment may begin or end. Trying every place would take too long, and gain little."""
    jumps = abs(np.diff(values))
    large = min(max(int((jumps > 4 * jitter).sum()), _FEWEST_JUMPS), _MOST_JUMPS)
    even = np.linspace(0, len(values), _EVEN_PLACES + 1).astype(np.intp)
    return np.unique(np.concatenate([even, np.arange(_FIRST_PLACES), np.argsort(jumps)[-large:] + 1]))


def _squares(values: Floats, places: Places) -> tuple[Floats, Floats]:
    """What a level and a slope leave unexplained, by generalised least squares: [correlation, end, beginning]."""
    fresh = values - CORRELATIONS[:, None] * np.concatenate([[0], values[:-1]])
    firsts = np.minimum(places, len(values) - 1)

    def after_first(terms: Floats) -> Floats:
        sums = np.cumsum(terms, axis=1)
        return sums[:, places - 1, None] - sums[:, None, firsts]

    correlation = CORRELATIONS[:, None, None]
    rest, first_weight, first = 1 - correlation, 1 - correlation**2, values[firsts]
    others = np.maximum(places[:, None] - places - 1, 0)
    times = others * (others + 1) / 2
    # The products of the values, a constant and the time, each without what the correlation predicts.
    total = after_first(fresh)
    with_level = first_weight * first + rest * total
    with_time = rest * (after_first(fresh * np.arange(len(values))) - firsts * total) + correlation * total
    level_level = first_weight + rest**2 * others
    level_time = rest * (rest * times + correlation * others)
    time_time = rest**2 * times * (2 * others + 1) / 3 + 2 * rest * correlation * times + correlation**2 * others

    level = first_weight * first**2 + after_first(fresh**2) - with_level**2 / level_level
    spread = np.where(others + 1 >= SHORTEST_SLOPE, time_time - level_time**2 / level_level, np.inf)
    return level, level - (with_time - with_level * level_time / level_level) ** 2 / spread


def _best_bounds(costs: Floats) -> list[list[int]]:
    """For each correlation, the bounds of the segments whose costs add up to least."""
    kinds, size, _ = costs.shape
    least, begins = np.zeros((kinds, size)), np.zeros((kinds, size), dtype=np.intp)
    for end in range(1, size):
        totals = least[:, :end] + costs[:, end, :end]
        begins[:, end], least[:, end] = totals.argmin(axis=1), totals.min(axis=1)
    found = []
    for own in begins.tolist():
        bounds = [size - 1]
        while bounds[-1]:
            bounds.append(own[bounds[-1]])
        found.append(bounds[::-1])
    return found


def fit_segment(values: Floats, moments: slice, *, is_slope: bool) -> Segment:
    """The level or slope that fits some values best."""
    own = values[moments]
    middle, half = float(own.mean()), 0.0
    if is_slope:
        times = np.linspace(-1, 1, len(own))
        half = float(times @ own / (times @ times))
    return Segment(moments, middle - half, middle + half)
