"""The ratio of two measurements or, where they reach zero or below, their difference."""

import math
from dataclasses import dataclass

import numpy as np

from ckflow.analysis.rows import known_figure
from ckflow.analysis.shift import Shift, interval_apart, interval_in_turns
from ckflow.model.point import Point

#: Tests run a little stricter than the 5% that is promised, which pays for skewed and two-mode noise.
ALPHA = 0.03
#: The share of the runs that a trimmed test leaves out at each end.
TRIM = 0.2
#: With fewer runs, trimming could hide a whole second mode.
TRIMMED_FROM = 10
#: A machine's speed wanders between two measurements by more than the runs within either can show.
WANDER = 0.02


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
    return bool(one.method.get("interleave")) and one.method.get("turn", 1) == other.method.get("turn")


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

    By default the test is trimmed if there are enough runs, and paired if the points were interleaved.
    """
    new, old = known_figure(after, metric), known_figure(before, metric)
    new_runs, old_runs = np.array(new.samples), np.array(old.samples)
    if is_positive(after, before, metric):
        new_runs, old_runs = np.log(new_runs), np.log(old_runs)
        value = math.log(new.median) - math.log(old.median)
    else:
        value = new.median - old.median
        wander *= abs(old.median)
    if new.exact and old.exact:
        return Shift(value, value, value)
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
