"""Giving a point its timeline, and all that follows from it."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from msgspec.structs import replace

from ckflow.analysis.stats.summary import CONFIDENCE
from ckflow.schema.point import INTERRUPTED, Characteristic, Point
from ckflow.schema.point_parts import MethodUsed
from ckflow.schema.program import Metric
from ckflow.schema.timeline import SLOWS_AFTER, START, SUSTAINED, ByMoment, Timeline

if TYPE_CHECKING:
    from ckflow.analysis.sustained.course import Course

#: What the verdict is about where no metric says which way is better.
_PACE = "the work done each second"
#: A run whose last work ended after this share of its duration ran to the end.
_WHOLE = 0.95


def with_timeline(point: Point, timeline: Timeline, metrics: Mapping[str, Metric]) -> Point:
    """The point with the timeline, its verdict and warnings, METRIC_start, METRIC_sustained and slows_after_s.

    Call it once the point has its other figures and `method.main`. `metrics` are those to judge, and the verdict is
    about the first that has a direction. A point that failed gets the timeline alone.
    """
    # These bring NumPy, which is slow to import.
    from ckflow.analysis.sustained.course import Course
    from ckflow.analysis.sustained.verdict import Verdict, drift_warning

    if point.status != "ok":
        return replace(point, timeline=timeline)
    courses = {}
    for name, metric in metrics.items():
        if not metric.exact and any(value is not None for value in timeline.figures.get(name, [])):
            is_rate = name in timeline.rates
            is_higher = is_rate or metric.better == "higher"
            courses[name] = Course(timeline, timeline.figures[name], is_rate=is_rate, higher_is_better=is_higher)
    watched = next((name for name in courses if metrics[name].better), "")
    if not watched and not any(timeline.counts):
        warning = "no verdict: no work was finished. Raise --duration."
        return replace(point, timeline=timeline, warnings=[*point.warnings, warning])
    course = courses[watched] if watched else Course(timeline, _paces(timeline), is_rate=True, higher_is_better=True)
    verdict = Verdict(watched or _PACE, metrics[watched].unit if watched else "", course)

    added = {}
    for name, own in courses.items():
        added[name + SUSTAINED] = _figure(metrics[name], own.sustained.value, _sustained_interval(own))
        if own.size > 1:
            added[name + START] = _figure(metrics[name], own.start.value, own.start.interval)
    if course.is_judged:
        added[SLOWS_AFTER] = _slows_after(course, point.method)
    first = watched or next(iter(courses), "")
    main = [first + SUSTAINED, first + START, SLOWS_AFTER, *(name + SUSTAINED for name in point.method.main or [])]
    main = [name for name in main if name in added]

    warnings = verdict.warnings(point, timeline)
    in_doubt = bool(warnings)
    judged = {name: own for name, own in courses.items() if metrics[name].better and own.is_judged}
    if not in_doubt:  # or else the others would mostly repeat the verdict's warning
        warnings += [drift_warning(name, own) for name, own in judged.items() if own.drift and name + SUSTAINED in main]
    timeline = replace(
        timeline,
        figures={name: timeline.figures[name] for name in dict.fromkeys([*filter(None, [first]), *timeline.figures])},
        units={name: metric.unit for name, metric in metrics.items() if name in timeline.figures and metric.unit},
        verdict=verdict.text(point, timeline),
        slowed=bool(course.is_judged and course.slowdown),
        settled=course.has_settled if course.is_judged and course.can_show_settling else None,
        drifts={name: own.possible_drift for name, own in judged.items() if own.possible_drift},
        in_doubt=in_doubt,
    )
    point = _making_way(point, added)
    return replace(
        point,
        timeline=timeline,
        characteristics=point.characteristics | added,
        method=replace(point.method, main=list(dict.fromkeys([*main, *(point.method.main or [])]))),
        warnings=[*point.warnings, *warnings],
    )


def _paces(timeline: Timeline) -> ByMoment:
    """The pieces of work each second, for the moments in which some ended."""
    paces: ByMoment = []
    start_s = 0.0
    for end_s, count in zip(timeline.elapsed_s, timeline.counts, strict=True):
        paces.append(count / max(end_s - start_s, 1e-4) if count else None)
        if count:
            start_s = end_s
    return paces


def _figure(metric: Metric, value: float, interval: tuple[float, float] | None) -> Characteristic:
    """A timeline is one run, so it gives one sample. The interval comes from the noise within it."""
    return Characteristic(
        unit=metric.unit,
        better=metric.better,
        median=value,
        ci=interval,
        confidence=CONFIDENCE if interval else None,
        min=value,
        samples=[value],
    )


def _sustained_interval(course: "Course") -> tuple[float, float] | None:
    """A mean of the moments cannot lie beyond all of them."""
    level = course.sustained
    if not level.interval:
        return None
    low, high = level.interval
    least, most = float(course.values.min()), float(course.values.max())
    return min(max(low, least), level.value), max(min(high, most), level.value)


def _slows_after(course: "Course", method: MethodUsed) -> Characteristic:
    metric = Metric("s", "higher")
    if course.slowdown:
        return _figure(metric, course.slowdown.after_s, course.slowdown.interval)
    # Runs of one duration end a little apart, which must not rank them.
    watched_s = course.whole_s
    if method.duration and method.stopped != INTERRUPTED and watched_s >= _WHOLE * method.duration:
        watched_s = method.duration
    bound_s = min(course.unsure_from_s or watched_s, watched_s)
    return replace(_figure(metric, bound_s, (bound_s, bound_s)), at_least=True)


def _making_way(point: Point, added: Mapping[str, Characteristic]) -> Point:
    """The point with another name for each of the program's own metrics that is named like an added one."""
    names = {name: f"reported_{name}" for name in point.characteristics if name in added}
    figures = {names.get(name, name): measured for name, measured in point.characteristics.items()}
    warnings = [f"two figures: {name} is from the timeline, so the program's is {own}." for name, own in names.items()]
    method = replace(point.method, main=[names.get(name, name) for name in point.method.main or []])
    return replace(point, characteristics=figures, method=method, warnings=[*point.warnings, *warnings])
