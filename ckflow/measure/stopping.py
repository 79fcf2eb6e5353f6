"""When a point has been measured enough."""

import math

from ckflow.analysis.summary import CONFIDENCE
from ckflow.analysis.wander import serial_score
from ckflow.model.method import Method
from ckflow.model.point import Characteristic, imprecision

#: The fewest runs that give a 95% interval.
MIN_RUNS = 6
# Looking after every run would stop on lucky streaks, and the intervals would miss too often.
# These counts also have intervals a little above 95%, which pays for the few looks that remain.
CHECKPOINTS = (8, 13, 21, 34, 53, 80, 120, 200)
#: By checkpoint, the `serial_score` above which runs may be wandering, and close together only for now.
CALM_SCORES = {8: -0.3, 13: 0.5}


def _is_precise(main: Characteristic, precision: float) -> bool:
    width = imprecision(main)
    if width is None or width * 100 > precision or (main.confidence or 0) < CONFIDENCE:
        return False
    return width == 0 or serial_score(main.samples) <= CALM_SCORES.get(len(main.samples), math.inf)


def reason_to_stop(method: Method, main: Characteristic, spent_s: float) -> str:
    """The rule that ends measuring now, or nothing if it goes on."""
    runs = len(main.samples)
    if method.repetitions:
        return "repetitions" if runs >= method.repetitions else ""
    if runs in CHECKPOINTS and _is_precise(main, method.precision):
        return "precision"
    if runs >= CHECKPOINTS[-1]:
        return "run limit"
    return "time limit" if runs >= MIN_RUNS and spent_s >= method.max_time else ""


def next_batch(method: Method, runs: int, spent_s: float) -> tuple[int, float]:
    """How many runs to ask for at once, and the seconds after which to start no more of them."""
    if method.repetitions:
        return min(method.repetitions - runs, 100), 1e9
    if runs < MIN_RUNS:
        return MIN_RUNS - runs, 1e9
    return next(count for count in CHECKPOINTS if count > runs) - runs, max(method.max_time - spent_s, 0)
