"""Whether a series rises or falls, by Kendall's rank test."""

import itertools
import math
from collections import Counter
from collections.abc import Sequence

#: Up to this many values without ties the test is exact, as SciPy's is.
_MOST_EXACT = 33
#: Up to this many values, comparing every pair is quicker than importing SciPy.
_MOST_COUNTED = 200


def trend_p_value(values: Sequence[float]) -> float:
    """The chance of a trend as strong as theirs, up or down, if the values came in a random order."""
    size = len(values)
    if size > _MOST_COUNTED:
        from scipy.stats import kendalltau  # slow to import

        return float(kendalltau(range(size), values).pvalue)
    rising = sum(earlier < later for earlier, later in itertools.combinations(values, 2))
    falling = sum(earlier > later for earlier, later in itertools.combinations(values, 2))
    if rising == falling:
        return 1.0
    ties = Counter(values).values()
    if size <= _MOST_EXACT and len(ties) == size:
        return min(1.0, 2 * _orders(size, min(rising, falling)) / math.factorial(size))
    variance = _variance(size) - sum(map(_variance, ties))
    return math.erfc(abs(rising - falling) / math.sqrt(2 * variance))


def _variance(size: int) -> float:
    """Of the rising pairs less the falling ones, among this many distinct values."""
    return size * (size - 1) * (2 * size + 5) / 18


def _orders(size: int, most: int) -> int:
    """The number of orders of `size` values in which at most `most` pairs fall."""
    by_falls = [1] + [0] * most
    for placed in range(1, size):
        # The next larger value can go before any number of those that are placed, and falls to each of them.
        by_falls = [sum(by_falls[max(falls - placed, 0) : falls + 1]) for falls in range(most + 1)]
    return sum(by_falls)
