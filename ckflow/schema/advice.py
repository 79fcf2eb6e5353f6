"""Advice that names flags. It never offers one that was given: of such a flag it can only say "raise it"."""

from collections.abc import Collection, Mapping

from ckflow.schema.choices import CONDITIONS
from ckflow.schema.method import Method, way_to_measure_again
from ckflow.schema.point_parts import MethodUsed


def given_flags(method: Method | MethodUsed, choices: Collection[str], *, again: bool = False) -> set[str]:
    """Those of the flags that advice may offer with which a point is measured. A file or Python may have set them."""
    names = {name for name in CONDITIONS if name in choices}
    for name in ("repetitions", "cool_to", "interleave", "duration"):
        if getattr(method, name):
            names.add(name)
    if again:
        names.add("again")
    return {f"--{name.replace('_', '-')}" for name in names}


def with_advice(text: str, given: Collection[str], offers: Mapping[str, str]) -> str:
    """The text, and a sentence with those of the offers whose flags were not given. Each key is a flag."""
    if "--duration" in given:
        given = [*given, "--interleave"]  # which cannot go with it
    left = [f"{flag} {value}".strip() for flag, value in offers.items() if flag not in given]
    if not left:
        return text
    return f"{text} Try {' or '.join(left)}."


def more_runs(given: Collection[str], runs: int) -> str:
    """The sentence that asks for this many runs."""
    if "--duration" in given:
        return "Raise --duration."
    if "--repetitions" in given:
        return f"Raise --repetitions to {runs}."
    return f"Try --repetitions {runs}."


def measuring_again(given: Collection[str], purpose: str) -> str:
    """The words that ask for a stored point to be measured again."""
    if "--again" in given:
        return "repeat the command"
    return f"measure with {way_to_measure_again(purpose)}"
