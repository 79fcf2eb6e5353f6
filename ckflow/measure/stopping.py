"""When a point has been measured enough."""

from ckflow.analysis.summary import CONFIDENCE
from ckflow.model.method import Method
from ckflow.model.point import Characteristic, imprecision

#: The fewest runs that give a 95% interval.
MIN_RUNS = 6
# Looking after every run would stop on lucky streaks, and the intervals would miss too often.
# These counts also have intervals a little above 95%, which pays for the few looks that remain.
CHECKPOINTS = (8, 13, 21, 34, 53, 80, 120, 200)


def reason_to_stop(method: Method, main: Characteristic, spent_s: float) -> str:
    runs = len(main.samples)
    if method.repetitions:
        return "repetitions" if runs >= method.repetitions else ""
    width = imprecision(main)
    if (
        runs in CHECKPOINTS
        and width is not None
        and width * 100 <= method.precision
        and (main.confidence or 0) >= CONFIDENCE
    ):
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
