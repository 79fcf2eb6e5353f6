"""How far one measurement lies from another, with an interval: as a ratio or, at zero and below, a difference."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ckflow.analysis.rows import known_figure
from ckflow.analysis.stats.scores import change_interval
from ckflow.analysis.stats.summary import CONFIDENCE
from ckflow.schema.point import Characteristic, Point

Runs = NDArray[np.float64]

#: A trend is allowed for once it is this many standard errors from none.
TREND_SIGN = 0.3
#: For the interval that allows for a trend, of which one end is read.
TREND_ALPHA = 0.05
#: Tests run a little stricter than the 5% that is promised, which pays for skewed and two-mode noise.
ALPHA = 0.03
#: The share of the runs that a trimmed test leaves out at each end.
TRIM = 0.2
#: With fewer runs, trimming could hide a whole second mode.
TRIMMED_FROM = 10
#: A machine's speed wanders between two measurements by more than the runs within either can show.
WANDER = 0.02
#: Stands for a score of zero at the end of a ratio's interval.
_LEAST_RATIO = 1e-3
#: The degrees of freedom that a timeline's interval is taken to have, when it is needed at another level than 95%.
TIMELINE_FREEDOM = 8
#: Stands for the open end of an interval, as a logarithm.
UNBOUNDED = 300.0


@dataclass(frozen=True)
class Shift:
    """A difference and its interval. Without an interval there is no evidence either way."""

    value: float
    low: float | None = None
    high: float | None = None

    def times(self, factor: float) -> "Shift":
        """The same in another unit or, for a negative factor, in the other direction."""
        if self.low is None or self.high is None:
            return Shift(self.value * factor)
        low, high = sorted((self.low * factor, self.high * factor))
        return Shift(self.value * factor, low, high)

    def exceeds(self, bound: float) -> bool:
        """Whether the whole interval is above `bound`."""
        return self.low is not None and self.low > bound

    @property
    def sure_sign(self) -> int:
        """1 if the whole interval is above zero, -1 if it is below, and otherwise 0."""
        return self.exceeds(0) - self.times(-1).exceeds(0)


@dataclass(frozen=True)
class NoisyMean:
    """A value with the variance of its error, and the degrees of freedom of that variance."""

    value: float
    variance: float
    freedom: float

    def minus(self, other: "NoisyMean") -> "NoisyMean":
        """The difference of two independent estimates, with Welch's degrees of freedom."""
        variance = self.variance + other.variance
        if not variance:
            return NoisyMean(self.value - other.value, 0, 1)
        shares = (self.variance / variance) ** 2 / self.freedom + (other.variance / variance) ** 2 / other.freedom
        return NoisyMean(self.value - other.value, variance, 1 / shares)

    def interval(self, alpha: float) -> tuple[float, float]:
        """Student's interval, which misses with the probability `alpha`."""
        from scipy.special import stdtrit  # slow to import

        margin = -float(stdtrit(self.freedom, alpha / 2)) * math.sqrt(self.variance)
        return self.value - margin, self.value + margin


def trimmed_mean(runs: Runs, trim: float) -> NoisyMean:
    """The mean without the share `trim` of the runs at each end, with Yuen's variance. It needs two runs."""
    ordered, cut = np.sort(runs), int(trim * len(runs))
    kept = ordered[cut : len(runs) - cut]
    squares = float(np.clip(ordered, kept[0], kept[-1]).var()) * len(runs)
    return NoisyMean(float(kept.mean()), squares / (len(kept) * (len(kept) - 1)), len(kept) - 1)


def drift_between(first: Runs, second: Runs) -> NoisyMean:
    """How far a steady trend within two series would move the second, had it directly followed the first."""
    products = squares = total = 0.0
    for runs in (first, second):
        # One stray run at either end must not pass for a trend.
        middle = np.median(runs)
        reach = 4 * np.median(abs(runs - middle))
        values = np.clip(runs - middle, -reach, reach)
        values -= values.mean()
        times = np.arange(len(runs)) - (len(runs) - 1) / 2
        products += float(times @ values)
        squares += float(times @ times)
        total += float(values @ values)
    slope, freedom = products / squares, len(first) + len(second) - 3
    slope_variance = max(total - slope * products, 0) / freedom / squares
    distance = (len(first) + len(second)) / 2
    return NoisyMean(slope * distance, slope_variance * distance**2, freedom)


def interval_in_turns(after: Runs, before: Runs, alpha: float, trim: float) -> tuple[float, float]:
    """The interval of the difference between runs of the same rounds. What slowed a whole round cancels out."""
    rounds = min(len(after), len(before))
    if trim:
        alpha /= 2  # on one short series, the trimmed test errs more often than it states
    return trimmed_mean(after[:rounds] - before[:rounds], trim).interval(alpha)


def interval_apart(after: Runs, before: Runs, alpha: float, trim: float, wander: float) -> tuple[float, float]:
    """The interval of the difference between two series, where `after` was measured after `before`.

    It is widened by at least `wander`, and on one side by what a trend in the runs could explain.
    """
    difference = trimmed_mean(after, trim).minus(trimmed_mean(before, trim))
    low, high = difference.interval(alpha)
    allowance = max(wander, _half_change(after), _half_change(before))
    low, high = low - allowance, high + allowance
    drift = drift_between(before, after)
    if abs(drift.value) > TREND_SIGN * math.sqrt(drift.variance):
        # Bonferroni's allowance is in the plain interval already, and twice over it would hide real changes.
        lowest, highest = difference.minus(drift).interval(TREND_ALPHA)
        if drift.value > 0:
            low = min(low, lowest)
        else:
            high = max(high, highest)
    return low, high


def interval_of_timelines(
    new: Characteristic, old: Characteristic, alpha: float, is_ratio: bool
) -> tuple[float, float]:
    """How far a change may lie below and above that of the medians, from the two figures' own intervals.

    Those allow for correlated values, which a test on a timeline's moments would not.
    """
    unit = NoisyMean(0, 1, TIMELINE_FREEDOM)
    widening = unit.interval(alpha)[1] / unit.interval(1 - CONFIDENCE)[1]
    (new_below, new_above), (old_below, old_above) = _reach(new, is_ratio), _reach(old, is_ratio)
    below, above = widening * math.hypot(new_below, old_above), widening * math.hypot(new_above, old_below)
    return UNBOUNDED if old.at_least else below, UNBOUNDED if new.at_least else above


def _reach(measured: Characteristic, is_ratio: bool) -> tuple[float, float]:
    """The distances from a median to the ends of its interval."""
    low, high = measured.ci or (measured.median, measured.median)
    if is_ratio:
        return math.log(measured.median / low) if low > 0 else UNBOUNDED, math.log(high / measured.median)
    return measured.median - low, high - measured.median


def _half_change(runs: Runs) -> float:
    """Half the change from the earlier runs to the later."""
    middle = len(runs) // 2
    return abs(float(np.median(runs[:middle]) - np.median(runs[middle:]))) / 2


@dataclass(frozen=True)
class Ratio:
    """A ratio of two medians. Without an interval there is no evidence either way."""

    value: float
    low: float | None = None
    high: float | None = None

    @classmethod
    def of_logarithm(cls, shift: Shift) -> "Ratio":
        """The ratio whose logarithm is `shift`."""
        if shift.low is None or shift.high is None:
            return cls(_exp(shift.value))
        return cls(_exp(shift.value), _exp(shift.low), _exp(shift.high))

    def inverse(self) -> "Ratio":
        """The ratio the other way round."""
        if self.low is None or self.high is None:
            return Ratio(1 / self.value)
        return Ratio(1 / self.value, 1 / self.high, 1 / self.low)

    def exceeds(self, bound: float) -> bool:
        """Whether the whole interval is above `bound`."""
        return self.low is not None and self.low > bound


def _exp(power: float) -> float:
    return math.exp(min(max(power, -700), 700))


def were_interleaved(one: Point, other: Point) -> bool:
    """Whether two points took their runs in the same rounds."""
    return one.method.interleave and one.method.turn != "" and one.method.turn == other.method.turn


def is_positive(after: Point, before: Point, metric: str) -> bool:
    """Whether every run of both is above zero, so that they can be judged by their ratio."""
    return all(min(known_figure(point, metric).samples) > 0 for point in (after, before))


def shift_between(
    after: Point,
    before: Point,
    metric: str,
    alpha: float = ALPHA,
    *,
    trim: float | None = None,
    paired: bool | None = None,
    wander: float = WANDER,
) -> Shift:
    """The change of the median, in logarithms if `is_positive`, with the interval of a t-test on the runs.

    By default the test is trimmed if there are enough runs, and paired if the points were interleaved. An exact
    figure has no error, except for a score's sampling of cases. The figures of timelines bring their own intervals.
    """
    new, old = known_figure(after, metric), known_figure(before, metric)
    if (new.at_least and old.at_least and new.median == old.median) or new.is_within_tolerance_of(old):
        return Shift(0, 0, 0)
    new_runs, old_runs = np.array(new.samples), np.array(old.samples)
    difference = (new.long_integer or new.median) - (old.long_integer or old.median)
    if is_positive(after, before, metric):
        new_runs, old_runs = np.log(new_runs), np.log(old_runs)
        # Two long integers may have the same logarithm.
        value = math.log(new.median) - math.log(old.median) or difference / old.median
    else:
        value = difference
        wander *= abs(old.median)
    if new.exact and old.exact:
        change = change_interval(after, before, metric, alpha)
        if change is None or change == (0, 0):
            return Shift(value, value, value)
        low, high = change
        if is_positive(after, before, metric):
            low, high = (math.log(max(1 + end / old.median, _LEAST_RATIO)) for end in change)
        return Shift(value, min(low, value), max(high, value))
    if new.has_own_interval and old.has_own_interval:
        below, above = interval_of_timelines(new, old, alpha, is_positive(after, before, metric))
        return Shift(value, value - below - wander, value + above + wander)
    runs = min(len(new_runs), len(old_runs))
    if runs < 2:
        return Shift(value)
    if trim is None:
        trim = TRIM if runs >= TRIMMED_FROM else 0
    if paired is None:
        paired = were_interleaved(after, before)
    if paired:
        low, high = interval_in_turns(new_runs, old_runs, alpha, trim)
    elif after.created >= before.created:
        low, high = interval_apart(new_runs, old_runs, alpha, trim, wander)
    else:
        backward = interval_apart(old_runs, new_runs, alpha, trim, wander)
        low, high = -backward[1], -backward[0]
    return Shift(value, min(low, value), max(high, value))


def ratio_from(shift: Shift, after: Point, before: Point, metric: str) -> Ratio | None:
    """What `shift_between` found, as a ratio. None if a median is zero or below, and no interval if a run is."""
    new, old = known_figure(after, metric).median, known_figure(before, metric).median
    if new <= 0 or old <= 0:
        return None
    value = new / old
    if shift.low is None or shift.high is None or not is_positive(after, before, metric):
        return Ratio(value)
    return Ratio(value, value * _exp(shift.low - shift.value), value * _exp(shift.high - shift.value))


def ratio_between(after: Point, before: Point, metric: str, comparisons: int = 1) -> Ratio | None:
    """The ratio of `after` to `before`, Bonferroni-corrected for `comparisons`. None unless medians are > 0."""
    return ratio_from(shift_between(after, before, metric, ALPHA / comparisons), after, before, metric)
