"""The sampling error of a score of some cases: a share, such as an accuracy, or an `Estimate`.

It is the same in every run, yet other cases would give another.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist, pvariance

from ckflow.compat.points import counter_of_undeclared_accuracy
from ckflow.schema.point import Characteristic, Point
from ckflow.schema.scores import unpack_hits

#: Two cases can give an interval whose end no float holds.
_LARGEST_LOGARITHM = 300


@dataclass(frozen=True)
class Score:
    """A share from 0 to 1 or, if it has `without`, any value. And the number of its cases."""

    value: float
    cases: float
    #: The figure for all of them: 1, or 100 for a percentage.
    whole: float
    without: tuple[float, ...] = ()
    is_geometric: bool = False

    def interval(self, alpha: float) -> tuple[float, float]:
        """Wilson's interval for a share, and otherwise the jackknife's."""
        if self.is_geometric:
            return geometric_interval(self.value, self.without, alpha)
        if self.without:
            return jackknife_interval(self.value, self.without, alpha)
        weight = NormalDist().inv_cdf(alpha / 2) ** 2 / self.cases
        middle = (self.value + weight / 2) / (1 + weight)
        margin = math.sqrt(weight * self.value * (1 - self.value) + weight**2 / 4) / (1 + weight)
        return max(0, min(middle - margin, self.value)), min(1, max(middle + margin, self.value))


def score_of(point: Point, metric: str) -> Score | None:
    """None unless the metric is an exact score of counted cases."""
    measured = point.characteristics.get(metric)
    if not measured or not measured.exact or not measured.better:
        return None
    counted = point.characteristics.get(measured.out_of or counter_of_undeclared_accuracy(metric))
    if counted and measured.cases and not measured.hits:  # an Estimate
        if len(measured.without) < 2:
            return None
        is_geometric = measured.is_geometric and min(measured.median, *measured.without) > 0
        return Score(measured.median, counted.median, 1, tuple(measured.without), is_geometric)
    whole = 100 if measured.unit == "%" else 1
    if not counted or counted.median < 1 or not 0 <= measured.median <= whole:
        return None
    return Score(measured.median / whole, counted.median, whole)


def is_score_metric(measured: Characteristic, sign: int = 0) -> bool:
    """Whether a metric says how good the output is. One where lower is better may be a size, unless it counts cases.

    An objective's `sign` overrules the metric's own direction.
    """
    better = {1: "lower", -1: "higher"}.get(sign, measured.better)
    return measured.exact and (better == "higher" or bool(better and measured.out_of))


def estimated_cases(point: Point, metric: str) -> str:
    """The hash of the cases of an `Estimate`, whose size means nothing beside one of others. Otherwise empty."""
    measured = point.characteristics.get(metric)
    return measured.cases if measured and not measured.hits else ""


def score_interval(point: Point, metric: str) -> tuple[float, float] | None:
    """The 95% interval of a score, in its own unit. None for any other metric."""
    score = score_of(point, metric)
    if score is None:
        return None
    low, high = score.interval(0.05)
    return low * score.whole, high * score.whole


def have_same_cases(one: Point, other: Point, metric: str) -> bool:
    """Whether both say in one way what their cases gave, and those are the same cases."""
    first, second = one.characteristics[metric], other.characteristics[metric]
    return first.cases != "" and first.cases == second.cases and len(first.without) == len(second.without)


def change_interval(after: Point, before: Point, metric: str, alpha: float) -> tuple[float, float] | None:
    """The interval of the difference between two scores, in their unit. None unless both are scores."""
    new, old = score_of(after, metric), score_of(before, metric)
    if not new or not old:
        return None
    if have_same_cases(after, before, metric) and new.without:
        low, high = paired_jackknife_interval(new, old, alpha)
    elif have_same_cases(after, before, metric):
        hits = [unpack_hits(point.characteristics[metric].hits) for point in (after, before)]
        gained, lost = (hits[0] & ~hits[1]).bit_count(), (hits[1] & ~hits[0]).bit_count()
        low, high = paired_interval(gained, lost, new.cases, alpha)
    elif new == old:
        low = high = 0
    else:
        low, high = unpaired_interval(new, old, alpha)
    return low * new.whole, high * new.whole


def jackknife_interval(value: float, without: Sequence[float], alpha: float) -> tuple[float, float]:
    """Student's interval, from how a value changes as each group of its cases is left out."""
    from scipy.special import stdtrit  # slow to import

    freedom = len(without) - 1
    margin = float(stdtrit(freedom, 1 - alpha / 2)) * math.sqrt(freedom * pvariance(without))
    return value - margin, value + margin


def geometric_interval(value: float, without: Sequence[float], alpha: float) -> tuple[float, float]:
    """The jackknife's interval of a value's logarithm, as values."""
    low, high = jackknife_interval(math.log(value), [math.log(score) for score in without], alpha)
    return math.exp(low), math.exp(min(high, _LARGEST_LOGARITHM))


def paired_jackknife_interval(new: Score, old: Score, alpha: float) -> tuple[float, float]:
    """The interval of the difference between two estimates of the same cases."""
    pairs = list(zip(new.without, old.without, strict=True))
    if new.is_geometric and old.is_geometric:
        low, high = geometric_interval(new.value / old.value, [one / other for one, other in pairs], alpha)
        return (low - 1) * old.value, (high - 1) * old.value
    return jackknife_interval(new.value - old.value, [one - other for one, other in pairs], alpha)


def paired_interval(gained: int, lost: int, cases: float, alpha: float) -> tuple[float, float]:
    """From the cases that only one side got right. It excludes 0 just when McNemar's exact test finds a change."""
    changed = gained + lost
    if not changed:
        return 0, 0
    least, most = _exact_interval(changed, max(cases, changed), alpha)
    lowest, highest = (2 * share - 1 for share in _exact_interval(gained, changed, alpha))
    return lowest * (most if lowest < 0 else least), highest * (most if highest > 0 else least)


def unpaired_interval(new: Score, old: Score, alpha: float) -> tuple[float, float]:
    """Newcombe's interval. For the same cases it is wider than it need be."""
    (new_low, new_high), (old_low, old_high) = new.interval(alpha), old.interval(alpha)
    change = new.value - old.value
    below = math.hypot(new.value - new_low, old_high - old.value)
    above = math.hypot(new_high - new.value, old.value - old_low)
    return change - below, change + above


def _exact_interval(hits: float, trials: float, alpha: float) -> tuple[float, float]:
    """Clopper and Pearson's."""
    from scipy.special import betaincinv  # slow to import

    low = float(betaincinv(hits, trials - hits + 1, alpha / 2)) if hits else 0
    high = float(betaincinv(hits + 1, trials - hits, 1 - alpha / 2)) if hits < trials else 1
    return low, high
