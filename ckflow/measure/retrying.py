"""Measuring across passing faults, such as a dropped link or a reboot."""

from collections.abc import Sequence

from ckflow.measure.bench import Bench, Setup
from ckflow.measure.measurement import Measurement
from ckflow.measure.schedules import Schedule, one_by_one
from ckflow.model.errors import LinkError
from ckflow.model.notices import log
from ckflow.model.point import Point

MAX_TRIES = 3


def measure(bench: Bench, setups: Sequence[Setup], schedule: Schedule = one_by_one) -> list[Point]:
    """Raises LinkError if the target stops answering."""
    measurements = [Measurement(bench, setup) for setup in setups]
    schedule(measurements)
    points = [measurement.point() for measurement in measurements]
    for point in points:
        if point.method.get("interleave"):
            point.method["turn"] = points[0].uid  # shared by the points that took turns with each other
    return points


def lost_points(bench: Bench, setups: Sequence[Setup]) -> list[Point]:
    return [Measurement(bench, setup).point(lost=True) for setup in setups]


class Retrier:
    def __init__(self, bench: Bench) -> None:
        self.bench, self.machine = bench, bench.machine
        self.is_gone = False

    def measure(self, setups: Sequence[Setup], schedule: Schedule = one_by_one) -> list[Point]:
        """Each try starts afresh: samples from before a reboot are not mixed with those after."""
        for _ in range(0 if self.is_gone else MAX_TRIES):
            try:
                return measure(self.bench, setups, schedule)
            except LinkError as error:
                log.warning("%s Waiting up to %g s for it.", error.message, self.machine.link.target.patience)
            try:
                self.machine.retake(self.machine.link.target.patience)
            except LinkError as error:
                log.warning("%s", error)
                self.is_gone = True
                break
        return lost_points(self.bench, setups)
