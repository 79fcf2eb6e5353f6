"""The ratio of two measurements, with its interval."""

import math
import warnings
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ckflow.model.point import Characteristic, Point

#: Tests run a little stricter than the 5% that is promised, which pays for skewed and two-mode noise.
ALPHA = 0.035
#: With fewer runs, trimming could hide a whole second mode.
TRIMMED_FROM = 10
#: A machine's speed wanders between two measurements by more than the runs within either can show.
WANDER = 0.02


@dataclass(frozen=True)
class Ratio:
    """Of the medians. Without an interval there is no evidence either way."""

    value: float
    low: float | None = None
    high: float | None = None

    def inverse(self) -> "Ratio":
        low, high = (None if end is None else 1 / end if end else math.inf for end in (self.high, self.low))
        return Ratio(1 / self.value if self.value else math.inf, low, high)

    def exceeds(self, bound: float) -> bool:
        return self.low is not None and self.low > bound


def ratio_of(after: Characteristic, before: Characteristic, comparisons: int = 1, *, paired: bool = False) -> Ratio:
    """A trimmed t-test on the logarithms of the runs, with Bonferroni's allowance for `comparisons`.

    `paired` runs were taken in the same rounds, so whatever slowed a whole round cancels out.
    """
    from scipy.stats import mstats, ttest_ind  # slow to import

    value = after.median / before.median if before.median else 1.0 if not after.median else math.inf
    if after.exact and before.exact:
        return Ratio(value, value, value)
    runs = min(len(after.samples), len(before.samples))
    if runs < 2 or min(*after.samples, *before.samples) <= 0:
        return Ratio(value)
    later, earlier = np.log(after.samples), np.log(before.samples)
    trim, alpha = 0.2 if runs >= TRIMMED_FROM else 0, ALPHA / comparisons
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # for runs that are all alike
        if paired:
            # SciPy fails on a trim of exactly 0.
            logs = np.array(mstats.trimmed_mean_ci(later[:runs] - earlier[:runs], (trim or 1e-9,) * 2, alpha=alpha))
        else:
            logs = np.array(ttest_ind(later, earlier, equal_var=False, trim=trim).confidence_interval(1 - alpha))

    ends = [*np.exp(np.clip(logs, -700, 700)), value]
    allowance = 1 if paired else math.exp(max(WANDER, _wander(later), _wander(earlier)))
    return Ratio(value, float(np.nanmin(ends)) / allowance, float(np.nanmax(ends)) * allowance)


def _wander(logs: NDArray[np.float64]) -> float:
    """Half the change from the earlier runs to the later."""
    return abs(float(np.median(logs[: len(logs) // 2]) - np.median(logs[len(logs) // 2 :]))) / 2


def were_interleaved(one: Point, other: Point) -> bool:
    return bool(one.method.get("interleave")) and one.method.get("turn", 1) == other.method.get("turn")


def ratio_between(after: Point, before: Point, metric: str, comparisons: int = 1) -> Ratio:
    figures = after.characteristics[metric], before.characteristics[metric]
    return ratio_of(*figures, comparisons, paired=were_interleaved(after, before))
