"""Noise that wanders: each run resembles the one before, so the runs say less than their number suggests."""

import bisect
import itertools
import math
from collections.abc import Sequence

#: With fewer runs their order says nothing.
FEWEST_RUNS = 6
#: The strongest correlation between one run and the next that an interval allows for.
MOST_CORRELATION = 0.93
#: The most that wander widens an interval to, as a share of the median. Such a point has warnings anyway.
WIDEST = 0.25


def serial_score(samples: Sequence[float]) -> float:
    """How alike neighbouring runs are, in standard deviations above chance, by Bartels' rank test."""
    ordered, runs = sorted(samples), len(samples)
    if runs < FEWEST_RUNS or ordered[0] == ordered[-1]:
        return 0.0
    # Twice each rank, less its mean. Ties share a rank.
    ranks = [bisect.bisect_left(ordered, sample) + bisect.bisect_right(ordered, sample) - runs for sample in samples]
    steps = sum((later - earlier) ** 2 for earlier, later in itertools.pairwise(ranks))
    von_neumann_ratio = steps / sum(rank**2 for rank in ranks)
    return (2 - von_neumann_ratio) / math.sqrt(20 / (5 * runs + 7))


def wander_margin(samples: Sequence[float], median: float) -> float:
    """Half the width of a 95% interval for the median if the noise is AR(1), or 0 if the runs show no sign of that."""
    runs, score = len(samples), serial_score(samples)
    # Few runs hide even a strong correlation, so a fainter sign of it must do.
    if score <= min(1.0, max(0.0, (runs - 8) / 14)):
        return 0.0
    # Such an estimate is too low, and more so for few runs.
    correlation = min(MOST_CORRELATION, (score + 1.5) / math.sqrt(runs) + 2 / runs)
    inflation = 1 + 2 * sum((1 - lag / runs) * correlation**lag for lag in range(1, min(runs, 200)))
    ordered, quarter = sorted(samples), runs // 4
    deviation = (ordered[-1 - quarter] - ordered[quarter]) / 1.35
    # Correlated runs lie closer together than the noise is wide, which the divisor makes up for.
    margin = 3 * deviation * math.sqrt(inflation / (runs - inflation))
    return min(margin, WIDEST * abs(median))
