"""Signs in a point's runs that its figure should not be taken at face value. Each is "kind: advice"."""

import itertools
import math
from collections.abc import Collection
from statistics import median

from ckflow.analysis.stats.summary import serial_score
from ckflow.analysis.stats.trend import trend_p_value
from ckflow.schema.advice import given_flags, measuring_again, more_runs, with_advice
from ckflow.schema.method import Method
from ckflow.schema.point import Characteristic, imprecision

#: For each run, the logarithm of its figure, with the sign that makes more worse.
Costs = list[float]

#: Smaller effects are not worth a warning.
SLOW_START, DRIFT, MODE_GAP, SCATTER = 1.25, 1.05, 1.1, 2.0
#: The distance between two modes, in standard deviations within them. Halving one mode gives about 3.
SEPARATION = 5.0
#: The `serial_score` from which wander is named. Independent runs reach it once in a hundred points.
WANDER_SCORE = 2.2
#: An interval this many times as wide as was asked for gets a note.
IMPRECISE = 5
#: A change of this factor or more is given as a factor, and a smaller one in percent.
LARGE_CHANGE = 1.5
_MOST_RUNS = 100_000


def noise_warnings(measured: Characteristic, given: Collection[str] = ()) -> list[str]:
    """The warnings that a metric's runs call for. `given` are the point's `given_flags`."""
    if len(measured.samples) < 3 or measured.exact:
        return []
    if min(measured.samples) <= 0:
        return list(filter(None, [_wander(measured, given)]))
    sign = -1 if measured.better == "higher" else 1
    costs = [sign * math.log(sample) for sample in measured.samples]
    if max(costs) - min(costs) < math.log(DRIFT):
        return []
    start = _slow_start(costs)
    steady = costs[1:] if start else costs
    pattern = _drift(steady, sign, given) or _two_modes(steady, given) or _wander(measured, given)
    return list(filter(None, [_scatter(costs, given), start, pattern]))


def _wander(measured: Characteristic, given: Collection[str]) -> str:
    if serial_score(measured.samples) < WANDER_SCORE:
        return ""
    text = (
        "wander: each run resembles the one before, so the figure may differ at another time. Clocks, heat or other "
        "work vary slowly."
    )
    return with_advice(text, given, {"--cpu-freq": "max", "--interleave": ""})


def precision_warnings(measured: Characteristic, method: Method, stopped: str) -> list[str]:
    """A note for an interval far wider than the precision asked for, with the flag that would narrow it."""
    width = imprecision(measured)
    # The trials of a search are brief on purpose, and a duration asks for no precision.
    if width is None or width * 100 <= IMPRECISE * method.precision or method.purpose == "search" or method.duration:
        return []
    runs = len(measured.samples)
    if stopped == "interrupted":
        advice = "Measure it to the end."
    elif stopped == "time limit":
        advice = f"Raise --max-time from {method.max_time:g}."
    elif runs >= _MOST_RUNS:
        advice = "Measure on a quieter machine."
    else:
        advice = more_runs(given_flags(method, ()), min(4 * runs, _MOST_RUNS))
    return [f"imprecise: ±{width:.0%} after {runs} runs, far from ±{method.precision:g}%. {advice}"]


def _scatter(costs: Costs, given: Collection[str]) -> str:
    factor = _factor(max(costs) - min(costs))
    if factor <= SCATTER:
        return ""
    if {"--cpu-freq", "--gpu-freq"} <= set(given):
        cause = "Other work or heat may vary."
    else:
        cause = "Clocks or other work vary."
    text = f"scattered: the worst run is over twice the best, here {factor:.1f} times. {cause}"
    return with_advice(text, given, {"--cpu-freq": "max", "--gpu-freq": "max"})


def _slow_start(costs: Costs) -> str:
    excess = costs[0] - median(costs[1:])
    if len(costs) < 5 or excess < math.log(SLOW_START) or costs[0] - max(costs[1:]) < excess / 2:
        return ""
    return (
        f"slow start: the first run was {_factor(excess):.1f} times worse than the rest. Caches were cold. "
        "Raise --warmup."
    )


def _drift(costs: Costs, sign: int, given: Collection[str]) -> str:
    third = len(costs) // 3
    if third < 2:
        return ""
    change = median(costs[-third:]) - median(costs[:third])
    if abs(change) < math.log(DRIFT) or not trend_p_value(costs) < 0.005:
        return ""
    if _factor(change) >= LARGE_CHANGE:
        size = f"{_factor(change):.1f} times"
    else:
        size = f"{abs(math.expm1(sign * change)):.0%}"  # of the earlier runs' figure
    if change > 0:
        text = f"drift: later runs were {size} worse. The device may be heating up."
        return with_advice(text, given, {"--cool-to": "", "--interleave": ""})
    text = f"drift: later runs were {size} better. Clocks or caches were warming up. Raise --warmup."
    return with_advice(text, given, {"--cpu-freq": "max"})


def _two_modes(costs: Costs, given: Collection[str]) -> str:
    runs, middle = len(costs), median(costs)
    fewest = max(3, round(0.15 * runs))
    cuts = range(fewest, runs - fewest + 1, 1 + runs // 200)
    if not cuts:
        return ""
    ordered = sorted(cost - middle for cost in costs)
    sums = [0.0, *itertools.accumulate(ordered)]
    squares = sum(cost**2 for cost in ordered)

    def squares_within(cut: int) -> float:
        """The squared distances of the runs from the mean of their own group."""
        return max(0.0, squares - sums[cut] ** 2 / cut - (sums[-1] - sums[cut]) ** 2 / (runs - cut))

    cut = min(cuts, key=squares_within)
    gap = median(ordered[cut:]) - median(ordered[:cut])
    # A few runs fall into two clumps by chance more easily than many.
    if gap < max(math.log(MODE_GAP), SEPARATION * (1 + 4 / runs) * math.sqrt(squares_within(cut) / (runs - 2))):
        return ""
    causes = []
    if "--cluster" not in given:
        causes.append("between big and little cores")
    if "--cpu-freq" not in given:
        causes.append("between clocks")
    text = f"two modes: the runs form two groups, {_factor(gap):.2f} times apart."
    if causes:
        text += f" The program may move {', or '.join(causes)}."
    return with_advice(text, given, {"--cluster": "big", "--cpu-freq": "max"})


def _factor(difference: float) -> float:
    """The ratio of the larger of two figures to the smaller, from the difference of their logarithms."""
    try:
        return math.exp(abs(difference))
    except OverflowError:
        return math.inf


def busy_warnings(
    others_cpu_s: float, wall_s: float, cpus: int, purpose: str = "", given: Collection[str] = ()
) -> list[str]:
    """The kernel counts CPU time in ticks, so a brief point cannot be judged."""
    if wall_s < 0.3 or (load := others_cpu_s / wall_s) < max(0.4, cpus / 4):
        return []
    again = measuring_again(given, purpose)
    return [f"busy: other work took {load:.1f} of {cpus} CPUs during the runs. Stop it, and {again}."]
