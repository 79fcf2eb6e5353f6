"""Noise in a series whose neighbours resemble each other."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

#: Standard errors in half of a 95% interval. It is over 1.96 because the noise is itself estimated.
ERRORS_95 = 2.2
#: The strongest correlation between neighbours that is allowed for.
MOST_CORRELATION = 0.97
#: A mean is also judged by the means of this many batches.
BATCHES = 5
#: Student's t at 95%, by the number of batches.
BATCHES_T = {2: 12.706, 3: 4.303, 4: 3.182, 5: 2.776}
#: A change between neighbours is a step if it is this many times the median one, which is 4 standard deviations.
_STEP = 6


@dataclass(frozen=True)
class Noise:
    """AR(1) noise: its standard deviation, and the correlation between neighbours."""

    deviation: float
    correlation: float

    @classmethod
    def of(cls, residuals: Floats, fitted: int = 1) -> "Noise":
        """The noise in what is left after fitting this many numbers.

        A fit takes some of the wander with it, and too low a correlation does more harm than too high a one.
        """
        size, squares = len(residuals), float(residuals @ residuals)
        if not squares:
            return cls(0, 0)
        seen = float(residuals[1:] @ residuals[:-1]) / squares
        bias, doubt = (fitted + (2 + fitted) * seen) / size, math.sqrt(max(1 - seen**2, 0) / size)
        correlation = min(max(seen + bias + doubt, 0), MOST_CORRELATION)
        lost = min(fitted * cls(1, correlation).error(size) ** 2, 0.8)
        return cls(math.sqrt(squares / size / (1 - lost)), correlation)

    def error(self, size: int) -> float:
        """The standard error of the mean of this many neighbours."""
        lags = np.arange(1, size)
        inflation = 1 + 2 * float((1 - lags / size) @ self.correlation**lags)
        return self.deviation * math.sqrt(inflation / size)


def batch_margin(residuals: Floats, cuts: Sequence[int] = ()) -> float:
    """Half the width of a 95% interval for a mean of BATCHES values or more. It assumes no kind of noise.

    The residuals add up to 0. With `cuts`, a batch ends only at one of those places.
    """
    parts = np.add.reduceat(residuals, [0, *cuts]) if cuts else residuals
    sums = [batch.sum() for batch in np.array_split(parts, min(BATCHES, len(parts)))]
    return BATCHES_T[len(sums)] * float(np.std(sums, ddof=1)) * math.sqrt(len(sums)) / len(residuals)


def jitter(values: Floats, lag: int = 1) -> float:
    """The standard deviation of what changes from each value to the one `lag` later, leaving out steps and slopes."""
    steps = values[lag:] - values[:-lag]
    # Slopes both ways widen the steps, but not the changes between those, which in noise are over 1.4 times as wide.
    return min(_spread(steps), _spread(np.diff(steps)) / 1.2) / math.sqrt(2)


def _spread(changes: Floats) -> float:
    sizes = abs(changes - np.median(changes))
    return math.sqrt(float(np.mean(sizes[sizes <= _STEP * np.median(sizes)] ** 2)))


def lasting_rise(values: Floats, lengths: Floats, level: float) -> int:
    """How many values come before a series rises above a level to stay there, on the whole.

    That is where the best fit that never falls would cross it, so a stray value decides nothing.
    """
    sums = np.concatenate([[0], np.cumsum((values - level) * lengths)])
    return int(np.argmin(sums))
