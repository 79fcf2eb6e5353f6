"""Comparing a run's correctness files with those of the default build."""

from dataclasses import dataclass, field

from ckflow.hooks import OUTPUT_UNCHECKED, PointError, Trial, WrongResult

from .commands import Command
from .folder import take_results


@dataclass
class Reference:
    """The default build's output for one problem."""

    checksums: dict[str, str]
    #: Files that differ between runs of the default build itself, as one with the time of day does.
    varying: set[str] = field(default_factory=set)
    #: Why the default build gave no output.
    failure: str = ""


#: By problem. They are made afresh in each process, so none can be stale.
_references: dict[str, Reference] = {}


def check_output(trial: Trial, command: Command, problem: str, checksums: dict[str, str]) -> None:
    """Raise WrongResult if the output is not the default build's, and warn where that cannot be known."""
    if problem not in _references:
        _references[problem] = _run_default_build(trial, command)
    reference = _references[problem]
    if reference.failure:
        trial.warnings.append(f"{OUTPUT_UNCHECKED}: the default build failed ({reference.failure}).")
        return
    if _differing(reference.checksums, checksums) - reference.varying:
        again = _run_default_build(trial, command)
        if not again.failure:
            reference.varying |= _differing(reference.checksums, again.checksums)
    if wrong := _differing(reference.checksums, checksums) - reference.varying:
        raise WrongResult(f"{', '.join(sorted(wrong))} differs from the default build's")
    if reference.varying:
        names = ", ".join(sorted(reference.varying))
        trial.warnings.append(f"{OUTPUT_UNCHECKED}: {names} differs between runs of the default build too.")
    elif not reference.checksums:
        trial.warnings.append(f"{OUTPUT_UNCHECKED}: the program writes nothing into a correctness file.")


def _run_default_build(trial: Trial, command: Command) -> Reference:
    try:
        trial.run_default_build()
        return Reference(take_results(trial, command).checksums)
    except PointError as error:
        return Reference({}, failure=error.message)


def _differing(first: dict[str, str], second: dict[str, str]) -> set[str]:
    return {name for name in first.keys() | second.keys() if first.get(name) != second.get(name)}
