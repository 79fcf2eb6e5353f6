"""The orders in which the runs of several configurations can be taken."""

import itertools
import math
import random
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from ckflow.analysis.ranking import Objective, costs_of
from ckflow.measure.measurement import Measurement
from ckflow.measure.shared_plan import take_brief_round, take_round
from ckflow.schema.point import INTERRUPTED, Point
from ckflow.util.progress import Step, step

#: Takes each measurement to its end.
Schedule = Callable[[Sequence[Measurement]], None]
#: A candidate is clearly slow when it is this many times worse than another in every objective.
SLOW = 1.5
#: Saving may take one part in this many of the time.
_SHARE = 10


def one_by_one(measurements: Sequence[Measurement]) -> None:
    """The schedule that takes all of a point's runs before the next point's."""
    for measurement in measurements:
        while not measurement.stopped:
            measurement.advance()


def balanced_orders(size: int) -> Iterator[list[int]]:
    """Endless orders of `size` things: a shuffled one and then its reverse, so that all have the same mean place."""
    chance = random.Random(0)
    while True:
        order = chance.sample(range(size), size)
        yield order
        yield order[::-1]


@dataclass
class Interleaved:
    """A run of each in every round. Every second round reverses the one before, so steady drift favours none."""

    #: Whether a round shares one runner process.
    together: bool = False

    def __call__(self, measurements: Sequence[Measurement]) -> None:
        rounds = measurements[0].method.repetitions if measurements else None
        with step("taking turns", rounds, "rounds") as shown:
            for order in balanced_orders(len(measurements)):
                going = [measurements[number] for number in order if not measurements[number].stopped]
                if not going:
                    return
                if self.together:
                    take_round(going)
                    shown.advance()
                else:
                    _take_turns(going, shown)


def _take_turns(going: Sequence[Measurement], shown: Step) -> None:
    """One round. The first also builds and warms up, so the time left comes from the runs, and not from the rounds."""
    for measurement in going:
        measurement.advance(1)
    shown.done = max(measurement.runs for measurement in going)
    left_s = [measurement.seconds_left() for measurement in going]
    if None not in left_s:
        shown.expect(sum(filter(None, left_s)), is_limit=not shown.total)


@dataclass
class Screening:
    """Brief trials for a search, which drops a clearly slow candidate after two samples."""

    objectives: Sequence[Objective]
    together: bool
    _costs: list[list[float]] = field(default_factory=list)
    _fastest_ms: float = math.inf

    def __call__(self, measurements: Sequence[Measurement]) -> None:
        if self.together:
            while not all(measurement.stopped for measurement in measurements):
                give_up_ms = SLOW * self._fastest_ms if self._fastest_ms < 1e6 else 0
                self._fastest_ms = min([self._fastest_ms, *take_brief_round(measurements, give_up_ms)])
            return
        for measurement in measurements:
            while not measurement.stopped:
                measurement.advance(1)
                if not measurement.stopped and measurement.runs >= 2 and self._is_slow(measurement):
                    measurement.stop("clearly slow")
            if costs := costs_of(measurement.point(), self.objectives):
                self._costs.append(costs)

    def _is_slow(self, measurement: Measurement) -> bool:
        point = measurement.point()
        if not costs_of(point, self.objectives):
            return False
        luckiest = [objective.span(point)[0] for objective in self.objectives]
        return any(
            all(own > (other * SLOW if other > 0 else other / SLOW) for own, other in zip(luckiest, costs, strict=True))
            for costs in self._costs
        )


def points_of(measurements: Sequence[Measurement]) -> list[list[Point]]:
    """Each one's points as they stand. While one that takes turns is unfinished, all count as interrupted."""
    results = [measurement.points() for measurement in measurements]
    is_unfinished = not all(measurement.stopped for measurement in measurements)
    for point in itertools.chain(*results):
        if point.method.interleave:
            point.method.turn = measurements[0].uid  # shared by the points that took turns with each other
        if is_unfinished and point.status == "ok":
            point.method.stopped = INTERRUPTED
    return results


class Checkpoints:
    """Calls `save` at the end of a round, unless rounds are so short that saving each would take much of the time."""

    def __init__(self, measurements: Sequence[Measurement], save: Callable[[list[list[Point]]], None]) -> None:
        self._measurements, self._save = measurements, save
        self._due = 0.0
        for measurement in measurements:
            measurement.on_advance = self._save_if_due

    def _save_if_due(self) -> None:
        runs = {measurement.runs for measurement in self._measurements if not measurement.stopped}
        if len(runs) != 1 or runs == {0} or time.monotonic() < self._due:
            return
        for measurement in self._measurements:
            measurement.reads()  # slow only the first time, so it says nothing of the next
        start = time.monotonic()
        self._save(points_of(self._measurements))
        self._due = start + _SHARE * (time.monotonic() - start)
