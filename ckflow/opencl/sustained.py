"""Which metrics a plan's timeline holds under --duration.

The runner knows only the time of a pass, and a program's `check` hook gives its metrics only at the end. So a `time`
step says how the metrics follow from that time, and what `check` then gives must agree.
"""

import math
import re
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ckflow.opencl.outcome import Outcome
from ckflow.schema.program import Metric
from ckflow.util.errors import InputError, WrongResult

_IN_ONE_MS = {"s": 1e-3, "ms": 1.0, "us": 1e3, "µs": 1e3, "ns": 1e6}
#: keep_going.h has the same limits.
_MAX_METRICS, _NAME = 16, re.compile(r"[!-<>-~]{1,100}")
_HOW = 'Name the time of a pass and each rate\'s work in it: plan.time(..., metric="time_ms", rates={"gflops": 1.5})'
#: A hook may round its figures.
_TOLERANCE = 0.01


@dataclass(frozen=True)
class Timed:
    """What a `time` step was told."""

    label: str
    metric: str
    rates: Mapping[str, float]
    #: The name of each launch's kernel.
    kernels: Sequence[str] = ()


@dataclass(frozen=True)
class Followed:
    """A metric in a timeline: the milliseconds of a pass times `factor`, or for a rate, `factor` in each pass."""

    name: str
    is_rate: bool
    factor: float
    #: That of the `time` step.
    label: str

    def figure(self, pass_ms: float) -> float:
        if self.is_rate:
            return 1000 * self.factor / pass_ms
        return self.factor * pass_ms


def followed_metrics(steps: Sequence[Timed], metrics: Mapping[str, Metric]) -> list[Followed]:
    """The metrics in the timeline of a plan with these `time` steps. `metrics` are those that the program declares."""
    if len(steps) > 1:
        labels = ", ".join(step.label for step in steps)
        raise InputError(
            f"--duration keeps one timing going, and this plan has {len(steps)}: {labels}.",
            "In its hooks, time only one of them where trial.duration_s is set.",
        )
    (timed,) = steps
    followed = []
    if name := timed.metric or _only_time(metrics, timed):
        unit = metrics.get(name, Metric()).unit or "ms"
        if unit not in _IN_ONE_MS:
            raise InputError(f"{name} is given as the time of a pass, but its unit is {unit}.", _HOW)
        followed.append(Followed(name, False, _IN_ONE_MS[unit], timed.label))
    for name, work in timed.rates.items():
        if not 0 < work < math.inf:
            raise InputError(f"the work of a pass must be a positive number, and for {name} it is {work}.")
        followed.append(Followed(name, True, float(work), timed.label))
    _check_names([metric.name for metric in followed], metrics, timed.label)
    places = {name: place for place, name in enumerate(metrics)}
    return sorted(followed, key=lambda metric: places.get(metric.name, len(places)))


def _only_time(metrics: Mapping[str, Metric], timed: Timed) -> str:
    """For a step that names nothing, the program's one metric with a unit of time. Otherwise empty."""
    times = [name for name, metric in metrics.items() if metric.unit in _IN_ONE_MS]
    if timed.rates or len(times) != 1:
        return ""
    return times[0]


def _check_names(names: list[str], metrics: Mapping[str, Metric], label: str) -> None:
    main = next((name for name, metric in metrics.items() if not metric.exact), "")
    if not names or (main and main not in names):
        raise InputError(f"--duration cannot tell how {main or 'any metric'} follows from the timing {label}.", _HOW)
    if len(set(names)) < len(names) or len(names) > _MAX_METRICS:
        raise InputError(f"the timing {label} may name {_MAX_METRICS} metrics at most, and each only once.")
    for name in names:
        if not _NAME.fullmatch(name):
            raise InputError(f"a timeline cannot hold '{name}'.", "Use up to 100 ASCII characters, and no space or =.")


def check_followed(followed: Sequence[Followed], outcome: Outcome, values: Mapping[str, list[float]]) -> None:
    """Raise `WrongResult` unless the values that `check` gave are what the timeline holds under the same names."""
    timings = dict(outcome.timings)
    for case in outcome.cases.values():
        timings |= case.timings
    for metric in followed:
        # A hook need not pass on every rate that a library names for it.
        if metric.name not in values or metric.label not in timings:
            continue
        pass_ms, given = [ms for ms in timings[metric.label] if ms], values[metric.name]
        if not _agrees(metric, pass_ms, given):
            raise WrongResult(
                f"check gives {metric.name} as {statistics.median(given):.4g}, but by the timing {metric.label} it "
                f"is {metric.figure(statistics.median(pass_ms)):.4g}, so its timeline would be wrong. {_HOW}"
            )


def _agrees(metric: Followed, pass_ms: Sequence[float], given: Sequence[float]) -> bool:
    """A hook gives a value for each sample, or else their best, their worst or some average."""
    figures = sorted(map(metric.figure, pass_ms))
    typical = statistics.median(given)
    if len(given) == len(figures):
        return math.isclose(typical, statistics.median(figures), rel_tol=_TOLERANCE)
    if any(math.isclose(typical, extreme, rel_tol=_TOLERANCE) for extreme in (figures[0], figures[-1])):
        return True
    quarter = len(figures) // 4
    averages = [figures[quarter], figures[-1 - quarter], statistics.fmean(figures), statistics.harmonic_mean(figures)]
    return min(averages) * (1 - _TOLERANCE) <= typical <= max(averages) * (1 + _TOLERANCE)
