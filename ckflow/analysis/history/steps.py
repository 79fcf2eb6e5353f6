"""Finding the steps in one series of figures.

Optimal partitioning (Jackson and others, 2005), whose result is also PELT's, proposes the steps. A t-test that allows
for the number of places at which a step could be keeps those that stand out from the noise.

report/html/web/steps.js does the same for the page, and a test holds the two equal.
"""

import itertools
import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

Values = NDArray[np.float64]
Places = NDArray[np.intp]

#: The chance of a step in a flat series with normal noise. Real noise has longer tails.
ALPHA = 0.005
#: A machine's speed wanders by at least this between two measurements, whatever their runs show.
LEAST_NOISE = 0.01
#: A machine drifts by this much over many commits, so a smaller step says nothing about the code.
SMALLEST_STEP = 0.02
#: The suite's usual noise counts for as much as this many commits of a series' own.
_SUITE_WEIGHT = 8
#: The degrees of freedom from which the differences between commits are trusted to show the noise.
_ENOUGH_FREEDOM = 7
#: The degrees of freedom that are added for what the runs say of the noise.
_FREEDOM_OF_RUNS = 4
#: A level of up to this many figures must stand without its most extreme one.
_FEW = 3
#: A step's place is in doubt if a neighbouring place is at least this likely, relative to it.
_RIVAL_LIKELIHOOD = 0.1


@dataclass(frozen=True)
class LevelChange:
    """A step from one level to another, with the figures that lie on each."""

    before: Places
    after: Places
    size: float
    #: Half the width of the 95% interval of `size`.
    margin: float
    #: Whether the step fits nearly as well one figure earlier or later.
    is_place_unsure: bool = False


def noise_of(values: Values) -> float:
    """The standard deviation of the noise, from the differences of neighbours. A few steps or outliers hardly count."""
    differences = np.sort(np.abs(np.diff(values)))
    if len(differences) < 2:
        return 0.0
    rough = float(differences[(len(differences) - 1) // 2]) / 0.954
    usual = differences[differences <= 4.5 * max(rough, LEAST_NOISE)]
    return math.sqrt(float(np.mean(usual**2)) / 2)


def margin_of_one(values: Values, errors: Values) -> float:
    """Half the width of the 95% interval of one figure of a series."""
    freedom = len(values) - 1
    noise = max(noise_of(values), LEAST_NOISE, float(np.median(errors)) if freedom < _ENOUGH_FREEDOM else 0)
    return float(stdtrit(freedom + _FREEDOM_OF_RUNS, 0.975)) * noise


def without_outliers(values: Values) -> Values:
    """The median of each value and its two neighbours. The ends stay, and so does all of a drift or of stairs."""
    padded = np.pad(values, 1, mode="edge")
    return np.asarray(np.median([padded[:-2], values, padded[2:]], axis=0))


def margin_of_any_two(values: Values, errors: Values) -> float:
    """How far noise can put the last figure from any one of `without_outliers`. A drift does not count as noise."""
    freedom = max(len(values) - 2, 1)
    differences = np.diff(values) if len(values) > 1 else np.zeros(1)
    slope = float(np.median(differences))
    # Two estimates of the noise of a difference. The first has more to go on, and the second counts outliers too.
    of_neighbours = math.sqrt(2) * noise_of(values - slope * np.arange(len(values)))
    # Where most commits change next to nothing, the few that do are small steps.
    of_neighbours = min(of_neighbours, 10 * float(np.median(np.abs(differences - slope))))
    of_outliers = 1.6 * math.sqrt(float(np.sum((values - without_outliers(values)) ** 2)) / freedom)
    noise = max(of_neighbours, of_outliers, LEAST_NOISE, math.sqrt(2) * float(np.median(errors)))
    return float(stdtrit(freedom + _FREEDOM_OF_RUNS, 1 - ALPHA / 2 / (freedom + 1))) * noise


def find_shifts(values: Values, errors: Values, suite_noise: float | None = None) -> list[LevelChange]:
    """The steps in logarithms of figures.

    `errors` are the standard errors that each figure's own runs show. `suite_noise` is the usual noise of other series
    that were measured with this one, which steadies the estimate for a short series.
    """
    if len(values) < 2:
        return []
    noise, freedom = _with_suite(noise_of(values), len(values) - 1, suite_noise)
    usual_error = float(np.median(errors))
    if freedom >= _ENOUGH_FREEDOM and 2 * usual_error > noise:
        # The commits show the noise better than the runs do. Only a figure with twice the usual error counts for less.
        errors = errors * noise / (2 * usual_error)
    least = max(LEAST_NOISE, float(np.median(errors)))
    segments = _propose(values, max(noise, least))
    while len(segments) > 1:
        shifts, scores = _test(values, errors, segments, least, suite_noise)
        weakest = int(np.argmin(scores))
        if scores[weakest] >= 1:
            return shifts
        segments[weakest : weakest + 2] = [np.concatenate(segments[weakest : weakest + 2])]
    return []


def partition(values: Values, penalty: float) -> list[int]:
    """The places at which new levels start, so that the squared error plus a penalty for each level is least."""
    total = len(values)
    sums = np.concatenate([[0], np.cumsum(values)])
    lengths = np.arange(total, 0, -1, dtype=float)
    # The least cost of the values before each place, less the sum of their squares, which no partition changes.
    least = np.zeros(total + 1)
    last_start = [0] * (total + 1)
    for end in range(1, total + 1):
        costs = least[:end] - (sums[end] - sums[:end]) ** 2 / lengths[-end:]
        last_start[end] = int(costs.argmin())
        least[end] = costs[last_start[end]] + penalty
    starts = []
    start = last_start[total]
    while start:
        starts.append(start)
        start = last_start[start]
    return starts[::-1]


def _with_suite(noise: float, freedom: int, suite_noise: float | None) -> tuple[float, int]:
    """A series' noise drawn towards the suite's, and the degrees of freedom of that estimate."""
    if suite_noise is None:
        return noise, freedom
    total = freedom + _SUITE_WEIGHT
    # A series that is noisier than its suite is taken at its word.
    return max(noise, math.sqrt((freedom * noise**2 + _SUITE_WEIGHT * suite_noise**2) / total)), total


def _propose(values: Values, noise: float) -> list[Places]:
    """The places on each level of the best partition, without those of lone outliers."""
    places = np.arange(len(values))
    penalty = 2 * math.log(len(values)) + 2
    while len(places) > 2:
        scaled = (values[places] - values[0]) / noise
        segments = np.split(places, partition(scaled, penalty))
        levels = [values[segment].mean() for segment in segments]
        outliers = {}
        for number in range(1, len(segments) - 1):
            rise, fall = levels[number] - levels[number - 1], levels[number] - levels[number + 1]
            if len(segments[number]) == 1 and rise * fall > 0:
                outliers[segments[number][0]] = abs(levels[number] - np.median(levels[max(0, number - 2) : number + 3]))
        if not outliers:
            return segments
        # One at a time: a sound figure between two outliers looks like an outlier itself.
        places = places[places != max(outliers, key=lambda place: outliers[place])]
    return [places[:1], places[1:]]


def _test(
    values: Values, errors: Values, segments: list[Places], least: float, suite_noise: float | None
) -> tuple[list[LevelChange], list[float]]:
    """The step between each two segments, and its size as a multiple of the least that would be believed."""
    levels = [float(values[segment].mean()) for segment in segments]
    squares = sum(float(np.var(values[segment])) * len(segment) for segment in segments)
    freedom = sum(map(len, segments)) - len(segments)
    noise, freedom = _with_suite(math.sqrt(squares / max(freedom, 1)), freedom, suite_noise)
    noise = max(noise, least)
    freedom += _FREEDOM_OF_RUNS
    needed = float(stdtrit(freedom, 1 - ALPHA / 2 / (len(values) - 1)))
    variances = [float(np.mean(np.maximum(errors[segment], noise) ** 2)) / len(segment) for segment in segments]
    shifts, scores = [], []
    for number, (before, after) in enumerate(itertools.pairwise(segments)):
        size = levels[number + 1] - levels[number]
        error = math.sqrt(variances[number] + variances[number + 1])
        middle = levels[number] + size / 2
        # The logarithm of the likelihood that is lost by moving a figure beside the step to its other side.
        losses = [(middle - values[before[-1]]) * size / noise**2, (values[after[0]] - middle) * size / noise**2]
        is_unsure = bool(min(losses) < -math.log(_RIVAL_LIKELIHOOD))
        shifts.append(LevelChange(before, after, size, float(stdtrit(freedom, 0.975)) * error, is_unsure))
        sign = math.copysign(1, size)
        sure_size = _cautious_mean(sign * values[after]) + _cautious_mean(-sign * values[before])
        scores.append(sure_size / max(needed * error, SMALLEST_STEP))
    return shifts, scores


def _cautious_mean(values: Values) -> float:
    """The mean, without the highest of a few values: one outlier must not make a level of itself and its neighbours."""
    if 1 < len(values) <= _FEW:
        values = np.sort(values)[:-1]
    return float(values.mean())
