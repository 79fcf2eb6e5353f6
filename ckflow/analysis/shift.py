"""How far one series of runs lies from another, with an interval."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

Runs = NDArray[np.float64]

#: A trend is allowed for once it is this many standard errors from none.
TREND_SIGN = 0.3
#: For the interval that allows for a trend, of which one end is read.
TREND_ALPHA = 0.05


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


@dataclass(frozen=True)
class Estimate:
    """A value with the variance of its error, and the degrees of freedom of that variance."""

    value: float
    variance: float
    freedom: float

    def minus(self, other: "Estimate") -> "Estimate":
        """The difference of two independent estimates, with Welch's degrees of freedom."""
        variance = self.variance + other.variance
        if not variance:
            return Estimate(self.value - other.value, 0, 1)
        shares = (self.variance / variance) ** 2 / self.freedom + (other.variance / variance) ** 2 / other.freedom
        return Estimate(self.value - other.value, variance, 1 / shares)

    def interval(self, alpha: float) -> tuple[float, float]:
        """Student's interval, which misses with the probability `alpha`."""
        margin = -float(stdtrit(self.freedom, alpha / 2)) * math.sqrt(self.variance)
        return self.value - margin, self.value + margin


def trimmed_mean(runs: Runs, trim: float) -> Estimate:
    """The mean without the share `trim` of the runs at each end, with Yuen's variance. It needs two runs."""
    ordered, cut = np.sort(runs), int(trim * len(runs))
    kept = ordered[cut : len(runs) - cut]
    squares = float(np.clip(ordered, kept[0], kept[-1]).var()) * len(runs)
    return Estimate(float(kept.mean()), squares / (len(kept) * (len(kept) - 1)), len(kept) - 1)


def drift_between(first: Runs, second: Runs) -> Estimate:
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
    return Estimate(slope * distance, slope_variance * distance**2, freedom)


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


def _half_change(runs: Runs) -> float:
    """Half the change from the earlier runs to the later."""
    middle = len(runs) // 2
    return abs(float(np.median(runs[:middle]) - np.median(runs[middle:]))) / 2
