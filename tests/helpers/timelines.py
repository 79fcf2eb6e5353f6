"""Simulated timelines, whose truth is known."""

import math

import numpy as np

from ckflow.analysis.sustained.findings import with_timeline
from ckflow.schema.point import FORMAT, Point, new_uid, now
from ckflow.schema.point_parts import MethodUsed
from ckflow.schema.program import Metric
from ckflow.schema.timeline import Timeline

METRICS = {"latency_ms": Metric("ms", "lower"), "images_per_s": Metric("1/s", "higher")}
MOMENT_S = 0.25


def flat(_):
    return 10.0


def step(at_s, to=25.0):
    return lambda seconds: 10.0 if seconds < at_s else to


def approach(constant_s, to=13.0):
    return lambda seconds: to - (to - 10) * math.exp(-seconds / constant_s)


def square(from_s, period_s, to=20.0):
    return lambda seconds: to if seconds >= from_s and (seconds - from_s) % period_s < period_s / 2 else 10.0


def sawtooth(period_s, to=14.0):
    return lambda seconds: 10 + (to - 10) * (seconds % period_s) / period_s


def ar1(random, size, deviation, correlation):
    fresh = random.normal(0, deviation, size).tolist()
    for place in range(1, size):
        fresh[place] = correlation * fresh[place - 1] + math.sqrt(1 - correlation**2) * fresh[place]
    return np.array(fresh)


def simulated(latency, *, seconds=60, noise=0.0, correlation=0.0, random=None, sensors=None, reasons=None):
    """`latency` gives the true milliseconds at a time, `sensors` a function for each column, `reasons` a text."""
    middles = (np.arange(round(seconds / MOMENT_S)) + 0.5) * MOMENT_S
    values = np.array([*map(latency, middles)], dtype=float)
    if noise:
        values *= np.exp(ar1(random or np.random.default_rng(0), len(values), noise, correlation))
    return Timeline(
        elapsed_s=(middles + MOMENT_S / 2).tolist(),
        counts=np.rint(1e5 * MOMENT_S / values).astype(int).tolist(),
        figures={"latency_ms": values.tolist(), "images_per_s": (1000 / values).tolist()},
        rates=["images_per_s"],
        sensors={name: [float(read(time)) for time in middles] for name, read in (sensors or {}).items()},
        throttling=[*map(reasons, middles)] if reasons else [],
    )


def judged(timeline, metric="latency_ms", **fields):
    """A point with the findings of a timeline, about one metric."""
    method = MethodUsed(main=[], duration=round(timeline.elapsed_s[-1]))
    given = {"choices": {}, "characteristics": {}, "features": {}, "deps": {}, "method": method} | fields
    point = Point(format=FORMAT, uid=new_uid(), created=now(), program="net", target="host", status="ok", **given)
    return with_timeline(point, timeline, {metric: METRICS[metric]})


def hot_board(at_s=20, **fields):
    """A point whose big cluster is capped at a time, and so is half as fast."""
    sensors = {
        "cpu0_mhz": lambda _: 400,
        "cpu4_mhz": lambda seconds: 2400 if seconds < at_s else 1200,
        "soc_c": lambda seconds: 85 - 40 * math.exp(-seconds / 8),
        "board_w": lambda seconds: 6.5 if seconds < at_s else 3.9,
    }
    timeline = simulated(
        step(at_s, 20), noise=0.01, sensors=sensors, reasons=lambda seconds: "cpu4 was capped" * int(seconds >= at_s)
    )
    return judged(timeline, **fields)
