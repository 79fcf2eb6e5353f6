"""Tails: the 90th, 95th and 99th percentiles of a metric's values, such as `latency_ms_p99`."""

from ckflow.schema.point import Characteristic
from ckflow.schema.program import Metric

#: For each tail, its share and the fewest values from which it can be taken.
TAILS = {"p90": (0.9, 10), "p95": (0.95, 20), "p99": (0.99, 100)}


def split_tail(name: str) -> tuple[str, str]:
    """The metric and the tail that a name such as latency_ms_p99 stands for. The tail is empty for any other name."""
    metric, _, tail = name.rpartition("_")
    return (metric, tail) if metric and tail in TAILS else (name, "")


def tail_of(measured: Characteristic, tail: str) -> Characteristic | None:
    """A tail as a figure of its own, with a sample for each run. None if there are too few values.

    Runs with too few values are joined with those that follow them.
    """
    import numpy as np  # both are slow to import, and most tables show no tail

    from ckflow.analysis.stats.summary import summarise

    share, fewest = TAILS[tail]
    groups: list[list[float]] = [[]]
    for values in measured.launches or [[sample] for sample in measured.samples]:
        if len(groups[-1]) >= fewest:
            groups.append([])
        groups[-1] += values
    if len(groups[0]) < fewest:
        return None
    if len(groups[-1]) < fewest:
        rest = groups.pop()
        groups[-1] += rest
    # The median of these estimates is the true percentile. NumPy's default would be too low.
    samples = [[float(np.quantile(values, share, method="median_unbiased"))] for values in groups]
    return summarise(Metric(measured.unit, measured.better), samples)


def too_few_values(name: str) -> str:
    """Why a point lacks a tail, and what would help."""
    metric, tail = split_tail(name)
    return f"{name} needs {TAILS[tail][1]} values of {metric}. Raise --repetitions, or report more in each run."
