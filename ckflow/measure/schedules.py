"""The orders in which the runs of several configurations can be taken."""

import math
import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from ckflow.analysis.objectives import Objective, costs_of
from ckflow.measure.measurement import Measurement
from ckflow.measure.shared_plan import take_brief_round, take_round

#: Takes each measurement to its end.
Schedule = Callable[[Sequence[Measurement]], None]
#: A candidate is clearly slow when it is this many times worse than another in every objective.
SLOW = 1.5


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
        for order in balanced_orders(len(measurements)):
            going = [measurements[number] for number in order if not measurements[number].stopped]
            if not going:
                return
            if self.together:
                take_round(going)
            else:
                for measurement in going:
                    measurement.advance(1)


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
                    measurement.stopped = "clearly slow"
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
