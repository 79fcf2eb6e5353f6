"""Signs in a point's runs that its figure should not be taken at face value. Each is "kind: advice"."""

import numpy as np
from numpy.typing import NDArray

from ckflow.analysis.stats.summary import serial_score
from ckflow.schema.method import Method, way_to_measure_again
from ckflow.schema.point import Characteristic, imprecision

Logs = NDArray[np.float64]

#: Smaller effects are not worth a warning.
SLOW_START, DRIFT, MODE_GAP, SCATTER = 1.25, 1.05, 1.1, 2.0
#: The distance between two modes, in standard deviations within them. Halving one mode gives about 3.
SEPARATION = 5.0
#: The `serial_score` from which wander is named. Independent runs reach it once in a hundred points.
WANDER_SCORE = 2.2
#: An interval this many times as wide as was asked for gets a note.
IMPRECISE = 5


def noise_warnings(measured: Characteristic) -> list[str]:
    """The warnings that a metric's runs call for."""
    if len(measured.samples) < 3 or measured.exact:
        return []
    if min(measured.samples) <= 0:
        return list(filter(None, [_wander(measured)]))
    costs = np.log(measured.samples) * (-1 if measured.better == "higher" else 1)
    if np.ptp(costs) < np.log(DRIFT):
        return []
    start = _slow_start(costs)
    steady = costs[1:] if start else costs
    return list(filter(None, [_scatter(costs), start, _drift(steady) or _two_modes(steady) or _wander(measured)]))


def _wander(measured: Characteristic) -> str:
    if serial_score(measured.samples) < WANDER_SCORE:
        return ""
    return (
        "wander: each run resembles the one before, so the figure may differ at another time. Clocks, heat or other "
        "work vary slowly. Pin clocks with --cpu-freq, and compare with --interleave."
    )


def precision_warnings(measured: Characteristic, method: Method, stopped: str) -> list[str]:
    """A note for an interval far wider than the precision asked for, with the flag that would narrow it."""
    width = imprecision(measured)
    # The trials of a search are brief on purpose.
    if width is None or width * 100 <= IMPRECISE * method.precision or method.purpose == "search":
        return []
    runs = len(measured.samples)
    if stopped == "interrupted":
        advice = "Measure it to the end."
    elif stopped == "time limit":
        advice = f"Raise --max-time from {method.max_time:g}."
    else:
        advice = f"Try --repetitions {min(4 * runs, 100_000)}."
    return [f"imprecise: ±{width:.0%} after {runs} runs, far from ±{method.precision:g}%. {advice}"]


def _scatter(costs: Logs) -> str:
    if (factor := np.exp(np.ptp(costs))) <= SCATTER:
        return ""
    return (
        f"scattered: the worst run is over twice the best, here {factor:.1f} times. Clocks or other work vary. "
        "Pin clocks with --cpu-freq and --gpu-freq."
    )


def _slow_start(costs: Logs) -> str:
    excess = costs[0] - np.median(costs[1:])
    if len(costs) < 5 or excess < np.log(SLOW_START) or costs[0] - costs[1:].max() < excess / 2:
        return ""
    return (
        f"slow start: the first run was {np.exp(excess):.1f} times worse than the rest. Caches were cold. "
        "Raise --warmup."
    )


def _drift(costs: Logs) -> str:
    third = len(costs) // 3
    if third < 2 or abs(change := np.median(costs[-third:]) - np.median(costs[:third])) < np.log(DRIFT):
        return ""
    from scipy.stats import kendalltau  # slow to import

    if not kendalltau(np.arange(len(costs)), costs).pvalue < 0.005:
        return ""
    size = f"{np.expm1(abs(change)):.0%}"
    if change > 0:
        return f"drift: later runs were {size} worse. The device may be heating up. Try --cool-to or --interleave."
    return f"drift: later runs were {size} better. Clocks or caches were warming up. Raise --warmup, or pin clocks."


def _two_modes(costs: Logs) -> str:
    ordered, fewest = np.sort(costs), max(3, round(0.15 * len(costs)))
    cuts = range(fewest, len(costs) - fewest + 1, 1 + len(costs) // 200)
    if not cuts:
        return ""
    variance, cut = min((ordered[:cut].var() * cut + ordered[cut:].var() * (len(costs) - cut), cut) for cut in cuts)
    gap = np.median(ordered[cut:]) - np.median(ordered[:cut])
    # A few runs fall into two clumps by chance more easily than many.
    if gap < max(np.log(MODE_GAP), SEPARATION * (1 + 4 / len(costs)) * np.sqrt(variance / (len(costs) - 2))):
        return ""
    return (
        f"two modes: the runs form two groups, {np.exp(gap):.2f} times apart. The program may move between big and "
        "little cores, or between clocks. Try --cluster big and --cpu-freq max."
    )


def busy_warnings(others_cpu_s: float, wall_s: float, cpus: int, purpose: str = "") -> list[str]:
    """The kernel counts CPU time in ticks, so a brief point cannot be judged."""
    if wall_s < 0.3 or (load := others_cpu_s / wall_s) < max(0.4, cpus / 4):
        return []
    way = way_to_measure_again(purpose)
    return [f"busy: other work took {load:.1f} of {cpus} CPUs during the runs. Stop it, and measure with {way}."]
