"""From samples to a median, its tails and their intervals, allowing for noise that wanders from run to run."""

import bisect
import functools
import itertools
import math
import statistics
from collections.abc import Collection, Iterator, Sequence

from ckflow.schema.point import Characteristic
from ckflow.schema.point_parts import MOST_DIGITS, ROUNDED_FROM
from ckflow.schema.program import Metric
from ckflow.schema.scores import Estimate, Share
from ckflow.schema.values import LongDecimal, all_digits
from ckflow.util.hashing import hash_of

CONFIDENCE = 0.95
#: With fewer runs their order says nothing.
FEWEST_RUNS = 6
#: The strongest correlation between one run and the next that an interval allows for.
MOST_CORRELATION = 0.93
#: The most that wander widens an interval to, as a share of the median. Such a point has warnings anyway.
WIDEST = 0.25
#: For each tail, its share and the fewest values from which it can be taken.
TAILS = {"p90": (0.9, 10), "p95": (0.95, 20), "p99": (0.99, 100)}
#: Up to this many samples, counting their outcomes is quicker than importing SciPy.
_MOST_COUNTED = 1000


@functools.cache
def interval_rank(samples: int) -> tuple[int, float]:
    """How many sorted samples to drop from each end, and the chance that the rest span the true median.

    This holds for any distribution. Under six samples, even all of them fall short of 95%.
    """
    chances = _chances_of_at_most(samples)
    dropped, coverage = 0, 1 - 2 * next(chances)
    for chance in chances:
        if 1 - 2 * chance < CONFIDENCE:
            break
        dropped, coverage = dropped + 1, 1 - 2 * chance
    return dropped, round(coverage, 4)


def _chances_of_at_most(samples: int) -> Iterator[float]:
    """The chances that at most 0, 1, 2 and so on of the samples lie below the true median."""
    if samples > _MOST_COUNTED:
        from scipy.special import bdtr  # slow to import

        yield from bdtr(range(samples + 1), samples, 0.5).tolist()
        return
    outcomes = 0
    for below in range(samples + 1):
        outcomes += math.comb(samples, below)
        yield outcomes / 2**samples


def _interval(samples: Sequence[float], median: float) -> tuple[float, float]:
    """The interval from the samples' order, widened if they wander."""
    ordered, margin = sorted(samples), wander_margin(samples, median)
    dropped, _ = interval_rank(len(samples))
    return min(ordered[dropped], median - margin), max(ordered[-1 - dropped], median + margin)


def summarise(metric: Metric, runs: Sequence[Sequence[float]]) -> Characteristic:
    """A metric's summary. `runs` has each process's values, which share its conditions and so give one sample."""
    digits = _digits(runs) if metric.exact else []
    score = _score(runs)
    runs = [list(map(float, values)) for values in runs]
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
        exact=metric.exact and ordered[0] == ordered[-1] and len(digits) < 2,
        out_of=metric.out_of,
        hits=score.hits if isinstance(score, Share) else "",
        cases=score.cases if score is not None else "",
        without=score.without if isinstance(score, Estimate) else [],
        is_geometric=isinstance(score, Estimate) and score.is_geometric,
        min=ordered[0],
        spread=round((ordered[-1] - ordered[0]) / abs(median), 5) if several and median else None,
        samples=samples,
        launches=[list(values) for values in runs] if any(len(values) > 1 for values in runs) else [],
        digits=digits,
    )


def _score(runs: Sequence[Sequence[float]]) -> Share | Estimate | None:
    """The `Share` or `Estimate` that every run gave, if they did."""
    first = runs[0][0]
    if not isinstance(first, Share | Estimate):
        return None
    is_alike = all(type(value) is type(first) and vars(value) == vars(first) for values in runs for value in values)
    return first if is_alike else None


def _digits(runs: Sequence[Sequence[float]]) -> list[str]:
    """What each run gave, in full and without repeats. Empty if one float holds that."""
    values = list(itertools.chain.from_iterable(runs))
    is_long = any(isinstance(value, LongDecimal) or abs(value) >= ROUNDED_FROM for value in values)
    if not is_long and all(len(set(own)) == 1 for own in runs):
        return []
    texts = {" ".join(dict.fromkeys(map(all_digits, own))) for own in runs}
    return sorted(text if len(text) <= MOST_DIGITS else f"#{hash_of(text)}" for text in texts)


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


def split_tail(name: str) -> tuple[str, str]:
    """The metric and the tail that a name such as latency_ms_p99 stands for. The tail is empty for any other name."""
    metric, _, tail = name.rpartition("_")
    return (metric, tail) if metric and tail in TAILS else (name, "")


def tail_of(measured: Characteristic, tail: str) -> Characteristic | None:
    """A tail as a figure of its own, with a sample for each run. None if there are too few values.

    It is never below the median or a smaller tail. Where chance would make it so, it is that figure.
    """
    found = _tail_alone(measured, tail)
    if found is None:
        return None
    smaller = [_tail_alone(measured, other) for other in TAILS if TAILS[other] < TAILS[tail]]
    floors = [figure for figure in smaller if figure]
    floors.append(summarise(Metric(measured.unit, measured.better), [[sample] for sample in measured.samples]))
    return max([found, *floors], key=lambda figure: figure.median)


def _tail_alone(measured: Characteristic, tail: str) -> Characteristic | None:
    import numpy as np  # it is slow to import, and most tables show no tail

    share, fewest = TAILS[tail]
    groups = _joined_runs(measured.launches or [[sample] for sample in measured.samples], fewest)
    # The median of these estimates is the true percentile. NumPy's default would be too low.
    samples = [[float(np.quantile(values, share, method="median_unbiased"))] for values in groups]
    return summarise(Metric(measured.unit, measured.better), samples) if samples else None


def _joined_runs(runs: Sequence[Sequence[float]], fewest: int) -> list[list[float]]:
    """The values in groups of at least `fewest`. Each has as many runs, or slow ones, with few values, count less."""
    size = min(math.ceil(fewest / min(map(len, runs))), len(runs))
    starts = range(0, len(runs) - size + 1, size)
    ends = [*starts[1:], len(runs)]  # the last group takes the runs that are left over
    groups = [list(itertools.chain(*runs[start:end])) for start, end in zip(starts, ends, strict=True)]
    return groups if len(groups[0]) >= fewest else []


def too_few_values(name: str, given: Collection[str] = ()) -> str:
    """Why a point lacks a tail, and what would help. `given` are the point's `given_flags`."""
    flag = "--duration" if "--duration" in given else "--repetitions"
    metric, tail = split_tail(name)
    return f"{name} needs {TAILS[tail][1]} values of {metric}. Raise {flag}, or report more in each run."
