"""Choosing CT_REPEAT_MAIN, the number of times that one run repeats the work."""

from ckflow.hooks import PointError, Trial, write_atomically

from .commands import REPEAT, Command
from .folder import take_results

#: CK's timers count microseconds, and a short first repeat finds the caches cold.
LONG_ENOUGH_S = 0.05
_SURELY_LONG_S = 2
_MOST_REPEATS = 10**8


def calibrated_repeats(trial: Trial, command: Command, problem: str) -> int:
    """A power of ten that makes the default build's run long enough.

    It is kept, because the output may depend on it, and because builds are comparable only at the same count.
    """
    path = trial.cache / "ck-repeats" / problem
    if path.is_file():
        return int(path.read_text())
    try:
        repeats = _calibrate(trial, command)
    except PointError:
        return 1  # the point's own run will show whether it fails too
    write_atomically(path, str(repeats).encode())
    return repeats


def _calibrate(trial: Trial, command: Command) -> int:
    once = _seconds(trial, command, 1)
    if once < _SURELY_LONG_S:
        once = _seconds(trial, command, 1)  # the first run may have loaded files or compiled kernels
    if once >= LONG_ENOUGH_S:
        return 1
    repeats = 1
    while repeats < _MOST_REPEATS:
        repeats *= 10
        try:
            seconds = _seconds(trial, command, repeats)
            # A program that ignores the variable must not have its time divided by it.
            if seconds >= max(LONG_ENOUGH_S, 3 * once) and _seconds(trial, command, repeats) >= 3 * once:
                return repeats
        except PointError:
            break
    return 1


def _seconds(trial: Trial, command: Command, repeats: int) -> float:
    trial.variables[REPEAT] = repeats
    output = trial.run_default_build()
    return float(take_results(trial, command).timers.get("execution_time", output.wall_s))
