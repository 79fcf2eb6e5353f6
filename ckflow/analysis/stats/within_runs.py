"""A trend or a step within ordinary runs, which each run's median hides."""

import itertools
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean, median, stdev

from ckflow.analysis.stats.warnings import DRIFT
from ckflow.analysis.sustained.words import change_text
from ckflow.schema.point import Characteristic
from ckflow.schema.rates import is_rate

#: The runs need this many values in all. A shorter run takes its spread from all of them, and needs one for each fifth.
FEWEST_VALUES, FIFTHS = 20, 5
#: A run's end is this share of its values, but this many where its last fifth has them.
END, FEWEST_AT_END = 1 / 20, 3
#: A run's change is clear if it is this many times the spread of its values. With under three runs it takes twice that.
CLEAR = 3
#: Or else the runs' mean change must be this many standard errors, and they must be this many.
AGREEING, FEWEST_AGREEING = 6, 5
#: Only so much is looked at, to keep the cost small.
_MOST_METRICS, _MOST_RUNS, _MOST_IN_A_FIFTH = 8, 20, 40
#: A metric that is not declared is judged only if its name says that it is a rate or a time.
_TIME = re.compile(r"(^|_)(ns|us|ms|s|seconds|times?)$|latenc", re.IGNORECASE)


@dataclass(frozen=True)
class _Change:
    """One run's figure early on and at its end, and the spread there, as logarithms of which more is worse."""

    early: float
    late: float
    spread: float

    @property
    def size(self) -> float:
        return self.late - self.early


def within_run_warnings(figures: Mapping[str, Characteristic]) -> list[str]:
    """A warning for the first of these metrics whose values get worse in the course of each run."""
    having = [(name, measured) for name, measured in figures.items() if measured.launches and not measured.exact]
    for name, measured in having[:_MOST_METRICS]:
        sign = _sign(name, measured)
        runs = [run for run in measured.launches if len(run) >= FIFTHS][-_MOST_RUNS:]
        if not sign or sum(map(len, runs)) < FEWEST_VALUES:
            continue
        steps = [ratio for run in runs if len(run) < FEWEST_VALUES for ratio in _ratios(run)]
        pooled = _spread(steps) / math.sqrt(2) if steps else 0
        changes = [change for run in runs if (change := _change_in(run, sign, pooled))]
        if changes and _are_worse(changes) and not _are_different_cases(runs):
            early = math.exp(sign * median(change.early for change in changes))
            late = math.exp(sign * median(change.late for change in changes))
            return [
                f"slows down: within a run, {name} goes from {early:.4g} to {late:.4g}, {change_text(early, late)} "
                "worse, which the median hides. The device may throttle. Try --duration 60s. If the values are of "
                "different work, give the metric same_work: false."
            ]
    return []


def _sign(name: str, measured: Characteristic) -> int:
    """1 if more is worse, -1 if less is, and 0 if nothing says."""
    if measured.better:
        return 1 if measured.better == "lower" else -1
    if is_rate(name, measured.unit, measured.better):
        return -1
    return 1 if _TIME.search(name) else 0


def _change_in(run: Sequence[float], sign: int, least_spread: float) -> _Change | None:
    """None if a value is not above 0."""
    size = len(run) // FIFTHS
    stride = math.ceil(size / _MOST_IN_A_FIFTH)
    at_end = min(max(int(END * len(run)), FEWEST_AT_END), size)
    spans = [run[:size:stride], run[size : 2 * size : stride], run[-size::stride], run[-at_end::stride]]
    if min(map(min, spans)) <= 0:
        return None
    first, second, last, end = ([sign * math.log(value) for value in span] for span in spans)
    early = min(first, second, key=median)  # the first may be a warm-up
    # A step within a short last fifth would pass for its spread.
    late_spread = _spread(last) if len(run) >= FEWEST_VALUES else 0
    return _Change(median(early), median(end), max(_spread(early), late_spread, least_spread))


def _spread(values: Sequence[float]) -> float:
    """A standard deviation that stray values do not move."""
    middle = median(values)
    return 1.48 * median(abs(value - middle) for value in values)


def _are_worse(changes: Sequence[_Change]) -> bool:
    sizes, least = [change.size for change in changes], math.log(DRIFT)
    if len(changes) < 3:
        return all(change.size >= 2 * max(least, CLEAR * change.spread) for change in changes)
    clear = [change for change in changes if change.size >= max(least, CLEAR * change.spread)]
    if len(clear) >= max(3, 2 * len(changes) / 3):
        return True
    is_agreed = len(sizes) >= FEWEST_AGREEING and fmean(sizes) > AGREEING * stdev(sizes) / math.sqrt(len(sizes))
    return is_agreed and median(sizes) >= least


def _are_different_cases(runs: Sequence[Sequence[float]]) -> bool:
    """Whether neighbouring values differ in the same way in two runs, as those of a list of cases do."""
    if len(runs) < 2 or len(runs[0]) != len(runs[1]):
        return False
    one, other = (_ratios(run[: FIFTHS * _MOST_IN_A_FIFTH]) for run in runs[:2])
    between_runs = median(abs(own - its) for own, its in zip(one, other, strict=True))
    return _spread(one) > max(math.log(DRIFT) / 2, 3 * between_runs)


def _ratios(run: Sequence[float]) -> list[float]:
    """The logarithm of each value over the one before it."""
    return [math.log(later / earlier) if min(earlier, later) > 0 else 0 for earlier, later in itertools.pairwise(run)]
