"""Giving a point its timeline, and all that follows from it."""

from collections.abc import Mapping

from msgspec.structs import replace

from ckflow.analysis.stats.summary import summarise
from ckflow.schema.point import Point
from ckflow.schema.program import Metric
from ckflow.schema.timeline import Timeline


def with_timeline(point: Point, timeline: Timeline, metrics: Mapping[str, Metric]) -> Point:
    """The point with the timeline, its verdict and warnings, METRIC_start, METRIC_sustained and slows_after_s.

    Call it once the point has its other figures and `method.main`. `metrics` are those to judge, and the verdict is
    about the first that has a direction. A point that failed gets the timeline alone.
    """
    added = {}
    for name, metric in metrics.items():
        values = [[value] for value in timeline.figures.get(name, []) if value is not None]
        if values and point.status == "ok":
            added[f"{name}_start"] = summarise(metric, values[:4])
            added[f"{name}_sustained"] = summarise(metric, values[len(values) // 2 :])
    method = replace(point.method, main=[*added, *(point.method.main or [])])
    return replace(point, timeline=timeline, characteristics=point.characteristics | added, method=method)
