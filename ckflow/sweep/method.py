"""How a sweep is measured: its Method, from an experiment file and flags."""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from ckflow.measure.metrics import BUILT_IN
from ckflow.schema.method import COUNTERS, REPLACED_BY_DURATION, SIMULATED, Method, read_duration
from ckflow.schema.values import split_list
from ckflow.util.errors import InputError, did_you_mean


def merged_settings(document: Mapping[str, Any], flags: Mapping[str, Any]) -> dict[str, Any]:
    """An experiment file's settings and the flags. A flag that says how long to measure overrides the file's way."""
    overridden = []
    if flags.keys() & {"precision", "max_time"}:
        overridden.append("repetitions")
    if flags.keys() & {"precision", "max_time", "repetitions"}:
        overridden.append("duration")
    if "duration" in flags:
        overridden += REPLACED_BY_DURATION
    stated = [key for key in Method.__struct_fields__ if key in document and key not in overridden]
    return {**{key: document[key] for key in stated}, **flags}


def read_method(settings: Mapping[str, Any]) -> Method:
    """The Method that some of its fields give, checked."""
    if settings.get("duration") is not None:
        settings = {**settings, "duration": read_duration(settings["duration"])}
        for name in REPLACED_BY_DURATION:
            if settings.get(name):
                raise InputError(
                    f"--duration cannot go with --{name.replace('_', '-')}.",
                    "It keeps one point's work going, with no gaps, for exactly that long. Leave one of them out.",
                )
    given = settings.get("counters") or []
    names = [str(name).lower().replace("-", "_") for name in _listed_names(given)]
    for name in names:
        if name not in COUNTERS:
            raise InputError(
                f"there is no counter '{name}'.{did_you_mean(name, COUNTERS)}", f"There are: {', '.join(COUNTERS)}"
            )
    if SIMULATED in names:
        settings = _for_simulated_count(settings)
    lists = {"counters": [name for name in COUNTERS if name in names], "exact": _exact_names(settings.get("exact"))}
    try:
        return msgspec.convert({**settings, **lists}, Method, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"cannot measure that way: {error}.") from None


def _for_simulated_count(settings: Mapping[str, Any]) -> Mapping[str, Any]:
    """A count needs no repeats, so one run is timed unless the settings ask for more."""
    if settings.get("duration"):
        raise InputError(f"--duration cannot go with {SIMULATED}, which counts one run.", "Leave one of them out.")
    if settings.get("warmup") == 0:
        raise InputError(
            f"--warmup 0 cannot go with {SIMULATED}.", "A warm-up run shows which variables the counted run needs."
        )
    if any(settings.get(name) for name in ("repetitions", "precision", "max_time")):
        return settings
    return {**settings, "repetitions": 1}


def _exact_names(given: object) -> list[str]:
    names = sorted({str(name) for name in _listed_names(given or [])})
    for name in names:
        if name in BUILT_IN or name in COUNTERS:
            raise InputError(
                f"--exact is for a command's own figure, and ckflow measures {name}.",
                f"For a count that does not vary: --counters {SIMULATED}",
            )
        if not name or "," in name:
            raise InputError(f"--exact cannot take the name {name!r}.", "Give names with commas between them.")
    return names


def _listed_names(given: object) -> Sequence[object]:
    return given if isinstance(given, list | tuple) else split_list(str(given))
