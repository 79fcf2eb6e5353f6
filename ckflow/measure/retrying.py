"""Measuring across passing faults, such as a dropped link or a reboot."""

from ckflow.measure.bench import Bench, Setup
from ckflow.measure.measurement import Measurement
from ckflow.model.errors import LinkError
from ckflow.model.notices import log
from ckflow.model.point import Point

MAX_TRIES = 3


class Retrier:
    def __init__(self, bench: Bench) -> None:
        self.bench, self.machine = bench, bench.machine
        self._is_gone = False

    def measure(self, setup: Setup) -> Point:
        """Each try starts afresh: samples from before a reboot are not mixed with those after."""
        for _ in range(0 if self._is_gone else MAX_TRIES):
            try:
                return Measurement(self.bench, setup).finish()
            except LinkError as error:
                log.warning("%s Waiting up to %g s for it.", error.message, self.machine.link.target.patience)
            try:
                self.machine.retake(self.machine.link.target.patience)
            except LinkError as error:
                log.warning("%s", error)
                self._is_gone = True
                break
        return Measurement(self.bench, setup).point(lost=True)
