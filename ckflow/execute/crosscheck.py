"""Measuring a few points on every board that shares the work, to find one that is not like the others after all."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from ckflow.execute.dispatcher import Assignment, Dispatcher
from ckflow.measure.schedules import one_by_one
from ckflow.schema.point import Point
from ckflow.schema.requests import PointRequest
from ckflow.schema.values import describe
from ckflow.store.experiments import Experiment
from ckflow.util.notices import log

MOST_CHECKS = 3
#: Smaller differences are not reported. A single run has no interval, so it must differ by more.
TOLERANCE, SINGLE_RUN_TOLERANCE = 1.05, 1.25


@dataclass
class _Check:
    request: PointRequest
    #: The point that was repeated, and then its repeats.
    points: list[Point]
    #: The targets that have had it.
    asked: set[str]


class CrossCheck:
    """Repeats the first few requests that worked on every other target."""

    def __init__(self, dispatcher: Dispatcher, experiment: Experiment) -> None:
        self._dispatcher, self._experiment = dispatcher, experiment
        self._wanted = 1
        self._checks: list[_Check] = []
        self._tasks: dict[Assignment, _Check] = {}

    def expect(self, requests: int) -> None:
        """More work is worth more checks."""
        self._wanted = max(self._wanted, min(MOST_CHECKS, 1 + requests // (50 * len(self._dispatcher.slots))))

    def offer(self, request: PointRequest, points: Sequence[Point]) -> None:
        """Only what has worked once is repeated: a configuration that takes a board down must not reach them all."""
        point = points[0]
        if point.status != "ok" or request.method.purpose == "contest" or len(self._checks) >= self._wanted:
            return
        self._checks.append(_Check(request, [point], {point.target}))

    def submit(self) -> None:
        """Give each check to the targets that have not had it, so that one that joins late is checked too."""
        for check in self._checks:
            for slot in self._dispatcher.slots:
                if slot.name not in check.asked and slot.is_admitted and slot.is_working:
                    check.asked.add(slot.name)
                    task = Assignment([check.request], one_by_one, slot.name, is_optional=True)
                    self._tasks[task] = check
                    self._dispatcher.submit(task)

    def take(self, task: Assignment, results: Sequence[Sequence[Point]]) -> bool:
        """Whether the task was a check. If so, its point is kept."""
        if task not in self._tasks:
            return False
        for points in results:
            self._tasks[task].points.append(points[0])
            self._experiment.add_check(points[0])
        return True

    def report(self) -> None:
        for check in self._checks:
            points = check.points
            metric = next(iter(points[0].characteristics))
            working = [point for point in points if metric in point.characteristics]
            usual = statistics.median_low(point.characteristics[metric].median for point in working)
            typical = next(point for point in working if point.characteristics[metric].median == usual)
            others = typical.target if len(points) == 2 else "the others"
            for point in points:
                if finding := _disagreement(point, typical, metric, len(points)):
                    choices = describe(point.choices) or point.program
                    log.warning(
                        "%s disagrees with %s at %s: %s (point %s)", point.target, others, choices, finding, point.uid
                    )


def _disagreement(point: Point, typical: Point, metric: str, boards: int) -> str:
    from ckflow.analysis.stats.ratio import ALPHA, shift_between  # brings NumPy, which is slow to import

    if metric not in point.characteristics:
        return point.status
    for name, measured in point.characteristics.items():
        other = typical.characteristics.get(name, measured)
        if measured.exact and not measured.has_value_of(other):
            return f"{name} is {measured.value_text()}, not {other.value_text()}"
    own, usual = point.characteristics[metric].median, typical.characteristics[metric].median
    shift = shift_between(point, typical, metric, ALPHA / boards)
    if shift.low is not None and not (shift.exceeds(0) or shift.times(-1).exceeds(0)):
        return ""
    tolerance = SINGLE_RUN_TOLERANCE if shift.low is None else TOLERANCE
    if abs(own - usual) <= (tolerance - 1) * min(abs(own), abs(usual)):
        return ""
    if own <= 0 or usual <= 0:
        return f"its {metric} is {own:g}, not {usual:g}"
    return f"its {metric} is {own / usual:.3g} times as large"
