"""Noise in a series whose neighbours resemble each other, and the trend that may lie under it."""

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
#: A series goes in cycles if its correlation with itself rises again by this much. A sine's does by 2.
CYCLE_RISE = 1.0
FEWEST_FOR_CYCLES = 24
#: A jump is this large, and this many times the usual step between neighbours, of which it needs this many.
LEAST_JUMP, JUMP, FEWEST_CALM = 0.1, 8, 5
#: The fewest values after a step, so that a stray last one is none.
SHORTEST_STEP = 3
#: A step is taken to fall within a value if that explains this many times the variance that is left.
MIXED_GAIN = 10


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
    return 1.48 * float(np.median(abs(steps - np.median(steps)))) / math.sqrt(2)


def calm_jitter(values: Floats) -> float | None:
    """If a series is calm until a jump that such noise could not make: the jitter until then."""
    squares = np.diff(values) ** 2
    usual = np.sqrt(np.cumsum(squares) / np.arange(1, len(values)))
    for place in range(FEWEST_CALM, len(squares)):
        if math.sqrt(squares[place]) > max(JUMP * usual[place - 1], LEAST_JUMP):
            return float(usual[place - 1]) / math.sqrt(2)
    return None


def cycle_length(values: Floats) -> int:
    """After how many values a series repeats itself, if it does at least twice over. Otherwise 0."""
    centred = values - values.mean()
    size, squares = len(values), float(centred @ centred)
    if size < FEWEST_FOR_CYCLES or not squares:
        return 0
    lags = np.arange(size // 2 + 1)
    # Long lags have fewer pairs and so more chance in them, for which only half is made up.
    correlations = np.correlate(centred, centred, "full")[size - 1 + lags] / squares / np.sqrt(1 - lags / size)
    rises = correlations - np.minimum.accumulate(correlations)
    repeats = (rises > CYCLE_RISE) & (correlations > CYCLE_RISE / 2)
    return int(np.argmax(correlations * repeats)) if repeats.any() else 0


@dataclass(frozen=True)
class Trend:
    """A line or a single step through a series, whichever fits better."""

    fit: Floats
    noise: Noise
    #: The standard error of `change`.
    error: float
    #: The place of the first value that is wholly after the step. None for a line.
    after_step: int | None = None

    @property
    def change(self) -> float:
        return float(self.fit[-1] - self.fit[0])

    @classmethod
    def of(cls, values: Floats) -> "Trend":
        size, places = len(values), np.linspace(-0.5, 0.5, len(values))
        line = values.mean() + places * float(places @ values / (places @ places))
        step, cut = best_step(values)
        after_step = int(np.argmax(step == step[-1]))
        if squares_about(values, step) < squares_about(values, line):
            noise = Noise.of(values - step, 3)
            return cls(step, noise, math.hypot(noise.error(cut), noise.error(size - cut)), after_step)
        noise = Noise.of(values - line, 2)
        return cls(line, noise, min(math.sqrt(12) * noise.error(size), 2 * noise.deviation))


def best_step(values: Floats) -> tuple[Floats, int]:
    """The two levels that fit a series best, and how many values have the first."""
    size = len(values)
    shortest = min(SHORTEST_STEP, size // 2)
    cuts = np.arange(1, size - shortest + 1)
    sums = np.cumsum(values - values.mean())[cuts - 1]
    cut = int(cuts[np.argmax(sums**2 / (cuts * (size - cuts)))])
    fit = np.where(np.arange(size) < cut, values[:cut].mean(), values[cut:].mean())
    # A step seldom falls between two values. The one that it falls in has some of each level, which is not noise.
    for mixed in (cut - 1, cut):
        if 0 < mixed < size - 1:
            before, after = values[:mixed].mean(), values[mixed + 1 :].mean()
            other = np.where(np.arange(size) < mixed, before, after)
            other[mixed] = np.clip(values[mixed], min(before, after), max(before, after))
            if squares_about(values, other) * (1 + MIXED_GAIN / size) < squares_about(values, fit):
                fit = other
    return fit, cut


def squares_about(values: Floats, fit: Floats) -> float:
    """The sum of the squared distances from a fit."""
    return float(((values - fit) ** 2).sum())


def lasting_rise(values: Floats, lengths: Floats, level: float) -> int:
    """How many values come before a series rises above a level to stay there, on the whole.

    That is where the best fit that never falls would cross it, so a stray value decides nothing.
    """
    sums = np.concatenate([[0], np.cumsum((values - level) * lengths)])
    return int(np.argmin(sums))
