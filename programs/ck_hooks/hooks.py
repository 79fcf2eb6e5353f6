"""The hooks of a program that is translated from Collective Knowledge (CK). Each translation has a copy."""

from typing import Any

from ckflow.hooks import Output, Scalar, Trial, hash_of

from .commands import AUTO, COMMANDS, REPEAT
from .folder import make_folder, take_results
from .reference import check_output
from .repeats import calibrated_repeats
from .selection import selected

#: Under this, a timer that counts microseconds is off by over 1%.
_SHORTEST_S = 1e-4


def select(choices: dict[str, Scalar]) -> dict[str, Scalar]:
    """Choose the data set, and leave out one that does not suit the command."""
    return selected(choices)


def prepare(trial: Trial) -> None:
    """Make the run's folder, and settle how often a run repeats the work."""
    command = COMMANDS[str(trial.choices["cmd"])]
    make_folder(trial, command)
    repeats = trial.choices[REPEAT] if REPEAT in command.variables else 1
    if repeats == AUTO:
        repeats = calibrated_repeats(trial, command, trial.problem_key)
        trial.details["repeats"] = str(repeats)
        trial.details["shown"] = ["repeats"]
    trial.variables[REPEAT] = repeats


def check(trial: Trial, output: Output) -> dict[str, float]:
    """Compare the output with the default build's, and give the timer file's figures."""
    command = COMMANDS[str(trial.choices["cmd"])]
    repeats = int(trial.variables[REPEAT])
    results = take_results(trial, command)
    check_output(trial, command, hash_of(trial.problem_key, repeats), results.checksums)
    figures = _numbers(results.timers)
    total = figures.get("execution_time", output.wall_s)
    if total < _SHORTEST_S:
        trial.warnings.append("too short: the work took under 0.1 ms, and the timer counts microseconds.")
    # xOpenME writes its first timer under both names. Its other timers may be outside the repeated work.
    if figures.get("execution_time_kernel_0") == total:
        figures["execution_time_kernel_0"] = total / repeats
    return {**figures, "execution_time": total / repeats}


def _numbers(timers: dict[str, Any], prefix: str = "") -> dict[str, float]:
    numbers: dict[str, float] = {}
    for name, value in timers.items():
        if isinstance(value, dict):
            numbers |= _numbers(value, f"{prefix}{name}.")
        elif type(value) in (int, float):
            numbers[prefix + name] = value
    return numbers
