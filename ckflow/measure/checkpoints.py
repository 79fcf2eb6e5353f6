"""Handing on the finished rounds of points that take turns, so that a kill does not lose them."""

import itertools
import time
from collections.abc import Callable, Sequence

from ckflow.measure.measurement import Measurement
from ckflow.model.point import INTERRUPTED, Point

#: Saving may take one part in this many of the time.
_SHARE = 10


def points_of(measurements: Sequence[Measurement]) -> list[list[Point]]:
    """Each one's points as they stand. While one that takes turns is unfinished, all count as interrupted."""
    results = [measurement.points() for measurement in measurements]
    is_unfinished = not all(measurement.stopped for measurement in measurements)
    for point in itertools.chain(*results):
        if point.method.get("interleave"):
            point.method["turn"] = measurements[0].uid  # shared by the points that took turns with each other
        if is_unfinished and point.status == "ok":
            point.method["stopped"] = INTERRUPTED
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
