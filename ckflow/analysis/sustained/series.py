"""One metric's moments, parted into segments and noise, and the figure over any of them.

Figures are compared as costs: logarithms, with the sign that makes more worse. A stray is a moment or two that lie far
from their neighbours.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from ckflow.analysis.sustained.cycles import FEWEST_FOR_CYCLES, SWING, cycle_length
from ckflow.analysis.sustained.noise import ERRORS_95, Floats, Noise, jitter, lasting_rise
from ckflow.analysis.sustained.segments import LEAST_JITTER, SHORTEST_SLOPE, Segment, cut, line_through
from ckflow.schema.timeline import ByMoment, Timeline, weighted_mean

#: The start is the moments that end within this time, which has some room for a late one.
START_S = 0.6
#: With fewer moments that have a figure, noise cannot be told from change.
FEWEST_MOMENTS = 12
#: The least change that counts as slowing or as a spell, as a logarithm.
LEAST_CHANGE = math.log(1.05)
#: The standard errors that make a change sure. Many spans are tried, so it is well over 2.
SURE_CHANGE = 3.3
#: The standard error at the end of a fitted line is this many times that of its mean.
ERRORS_AT_END = 2
#: Shares of a timeline's time.
HALF, QUARTER = 1 / 2, 1 / 4
#: The first moment is cold if it is worse than this many after it.
_WARM_MOMENTS = 3
#: Some moments have noise of their own if the jitter of this many around them differs from the rest by this factor.
_NEARBY, _OTHER_NOISE = 24, 2
#: The largest margin that is stored, so that an interval stays finite, as a logarithm.
WIDEST = 10


@dataclass(frozen=True)
class Level:
    """The figure over some neighbouring moments."""

    moments: slice
    value: float
    #: Half the width of its 95% interval, as a logarithm. None if that cannot be told.
    margin: float | None = None

    @property
    def interval(self) -> tuple[float, float] | None:
        if self.margin is None:
            return None
        factor = math.exp(min(self.margin, WIDEST))
        return self.value / factor, self.value * factor


class Series:
    """One metric's moments, without those that have no figure. There must be one."""

    def __init__(self, timeline: Timeline, column: ByMoment, *, is_rate: bool, higher_is_better: bool) -> None:
        self.is_rate, self.higher_is_better = is_rate, higher_is_better
        #: Their places in the timeline.
        self.places = [place for place, value in enumerate(column) if value is not None]
        self.values: Floats = np.array([column[place] for place in self.places], dtype=float)
        self.counts: Floats = np.maximum(np.array(timeline.counts, dtype=float)[self.places], 1)
        #: When each began, and when the last ended.
        self.edges_s: Floats = np.array([0, *(timeline.elapsed_s[place] for place in self.places)], dtype=float)
        self.lengths_s: Floats = np.diff(self.edges_s)
        self.whole_s = float(self.edges_s[-1])
        self.size = len(self.places)
        self.is_positive = bool(self.values.min() > 0)
        #: Whether there is enough to tell noise from change. Without that, only `start` and `sustained` have a meaning.
        self.is_judged = self.is_positive and self.size >= FEWEST_MOMENTS

    @cached_property
    def costs(self) -> Floats:
        """The logarithm of each figure, with the sign that makes more worse."""
        return -np.log(self.values) if self.higher_is_better else np.log(self.values)

    def cost(self, level: Level) -> float:
        return -math.log(level.value) if self.higher_is_better else math.log(level.value)

    def value_of(self, cost: float) -> float:
        """The figure that has this cost, but none beyond the best or the worst moment."""
        cost = min(max(cost, float(self.costs.min())), float(self.costs.max()))
        return math.exp(-cost if self.higher_is_better else cost)

    def figure(self, moments: slice) -> float:
        """All the work over all the time in some moments."""
        return weighted_mean(self.values[moments].tolist(), self.counts[moments].tolist(), is_rate=self.is_rate)

    def last(self, share: float, fewest: int = 1) -> slice:
        """The moments in this share of the time, at the end, or the last `fewest` if those are more."""
        first = int(np.searchsorted(self.edges_s, (1 - share) * self.whole_s))
        return slice(max(min(first, self.size - fewest), 0), self.size)

    def length_s(self, moments: slice) -> float:
        return float(self.edges_s[moments.stop] - self.edges_s[moments.start])

    def crossing(self, cost: float, first: int = 0) -> int:
        """The first moment from which the cost is above this one, on the whole."""
        return first + lasting_rise(self.costs[first:], self.lengths_s[first:], cost)

    @property
    def searched_for_cycles(self) -> slice:
        """The later half, or more where that has too few moments to show a cycle."""
        return self.last(HALF, FEWEST_FOR_CYCLES)

    @cached_property
    def repeats_after(self) -> int:
        """The moments after which the later half repeats itself, if it swings by enough to matter. Otherwise 0."""
        later = self.costs[self.searched_for_cycles]
        low, high = np.quantile(later, SWING)
        return cycle_length(later) if high - low > LEAST_CHANGE else 0

    @cached_property
    def _jitter(self) -> float:
        seen = jitter(self.costs)
        if self.repeats_after:  # what comes again in each cycle is no noise
            return min(seen, jitter(self.costs[self.searched_for_cycles], self.repeats_after))
        return seen

    @cached_property
    def segments(self) -> list[Segment]:
        return cut(self.costs, self._jitter)

    def _segment_at(self, moment: int) -> Segment:
        return next(segment for segment in self.segments if moment < segment.moments.stop)

    @property
    def last_segment(self) -> Segment:
        """The segment that it ends on. The last two moments may be strays with segments of their own."""
        return self._segment_at(self.size - 3)

    @cached_property
    def _line(self) -> Floats:
        return line_through(self.segments)

    @cached_property
    def fit(self) -> Floats:
        """The costs without noise, a cold first moment, a lone stray one, or two stray ones at the end."""
        line, start = self._line, self._start_moments
        # The median of three neighbours takes out a lone stray, and leaves steps and slopes as they are.
        padded = np.pad(line, 1, "reflect")
        fit: Floats = np.median([padded[:-2], line, padded[2:]], axis=0)
        fit[: start.start + 1] = line[start.start]
        if self.segments[-1].change:
            fit[-1] = line[-1]  # the median would turn a slope back at its end
        elif abs(line[-3] - line[-4]) < LEAST_CHANGE / 2 and abs(line[-2] - line[-3]) > LEAST_CHANGE:
            fit[-2:] = fit[-3]
        return fit

    @cached_property
    def _noise(self) -> Noise:
        fitted = sum(1 + bool(segment.change) for segment in self.segments if segment.size > 1)
        noise = Noise.of(self.costs - self._line, max(fitted, 1))
        if self.repeats_after:  # the segments may miss shallow cycles, which are no noise either
            between_cycles = jitter(self.costs[self.searched_for_cycles], self.repeats_after)
            return Noise(min(noise.deviation, between_cycles), noise.correlation)
        return noise

    @cached_property
    def wander(self) -> float:
        """The largest step between two levels that is too small to matter. The cut takes it out of the noise."""
        steps = [
            abs(after.first - before.last)
            for before, after in pairwise(self.segments)
            if not before.change and not after.change and min(before.size, after.size) >= SHORTEST_SLOPE
        ]
        return max((step for step in steps if step < LEAST_CHANGE), default=0)

    def error(self, moments: slice) -> float:
        """The standard error of the mean of some costs. Throttling may be noisier than what came before it."""
        first = max(min(moments.start, self.size - _NEARBY), 0)
        nearby = slice(first, max(moments.stop, first + _NEARBY))
        scale = max(jitter(self.costs[nearby]), LEAST_JITTER) / max(self._jitter, LEAST_JITTER)
        if self.repeats_after or 1 / _OTHER_NOISE < scale < _OTHER_NOISE:
            scale = 1
        return scale * self._noise.error(moments.stop - moments.start)

    def level(self, moments: slice) -> Level:
        """The figure that was measured in some moments."""
        return Level(moments, self.figure(moments), ERRORS_95 * self.error(moments))

    def fitted(self, moments: slice) -> Level:
        """The figure that the segments give for some moments. All of a segment tells of it, so it is less noisy."""
        segment = self._segment_at((moments.start + moments.stop - 1) // 2)
        error = self.error(segment.moments) * (ERRORS_AT_END if segment.change else 1)
        return Level(moments, self.value_of(float(self.fit[moments].mean())), ERRORS_95 * error)

    def fitted_at(self, moment: int) -> Level:
        return self.fitted(slice(moment, moment + 1))

    def is_worse(self, level: Level, other: Level) -> bool:
        """Whether one level is worse than another by enough to matter, and beyond the noise."""
        doubt = math.hypot(level.margin or 0, other.margin or 0) * SURE_CHANGE / ERRORS_95
        return self.cost(level) - self.cost(other) >= max(LEAST_CHANGE, doubt)

    @cached_property
    def _start_moments(self) -> slice:
        first = 0
        if self.size > 2 and self.is_positive:
            first = int(self.costs[0] - self.costs[1 : 1 + _WARM_MOMENTS].max() > LEAST_CHANGE)
        end = int(np.searchsorted(self.edges_s, self.edges_s[first] + START_S, side="right")) - 1
        return slice(first, max(min(end, int(QUARTER * self.size)), first + 1))

    @cached_property
    def start(self) -> Level:
        """The figure in the first half second, without a first moment that was cold."""
        moments = self._start_moments
        return self.level(moments) if self.is_judged else Level(moments, self.figure(moments))

    @cached_property
    def fitted_start(self) -> Level:
        """The start as its segment gives it. That is less noisy, but may smooth over a quick early change."""
        return self.fitted(self._start_moments)
