"""From samples to a median and its interval."""

import functools
import statistics
from collections.abc import Sequence

from scipy.special import bdtr

from ckflow.analysis.wander import wander_margin
from ckflow.model.point import Characteristic
from ckflow.model.program import Metric

CONFIDENCE = 0.95


@functools.cache
def interval_rank(samples: int) -> tuple[int, float]:
    """How many sorted samples to drop from each end, and the chance that the rest span the true median.

    This holds for any distribution. Under six samples, even all of them fall short of 95%.
    """

    def coverage(dropped: int) -> float:
        return 1 - 2 * float(bdtr(dropped, samples, 0.5))

    dropped = 0
    while coverage(dropped + 1) >= CONFIDENCE:
        dropped += 1
    return dropped, round(coverage(dropped), 4)


def _interval(samples: Sequence[float], median: float) -> tuple[float, float]:
    """The interval from the samples' order, widened if they wander."""
    ordered, margin = sorted(samples), wander_margin(samples, median)
    dropped, _ = interval_rank(len(samples))
    return min(ordered[dropped], median - margin), max(ordered[-1 - dropped], median + margin)


def summarise(metric: Metric, runs: Sequence[Sequence[float]]) -> Characteristic:
    """A metric's summary. `runs` has each process's values, which share its conditions and so give one sample."""
    samples = [statistics.median(values) for values in runs]
    ordered, median = sorted(samples), statistics.median(samples)
    _, confidence = interval_rank(len(samples))
    several = len(samples) > 1
    return Characteristic(
        unit=metric.unit,
        better=metric.better,
        median=median,
        ci=_interval(samples, median) if several else None,
        confidence=confidence if several else None,
        exact=metric.exact and ordered[0] == ordered[-1],
        min=ordered[0],
        spread=round((ordered[-1] - ordered[0]) / abs(median), 5) if several and median else None,
        samples=samples,
        launches=[list(values) for values in runs] if any(len(values) > 1 for values in runs) else [],
    )
