"""How a point is measured."""

import re
from datetime import timedelta
from typing import Annotated

import msgspec

from ckflow.schema.json_schema import NOT_WRITTEN, Positive, WrittenPositive, written_as
from ckflow.schema.point_parts import MethodUsed
from ckflow.util.errors import InputError

#: The counter that Valgrind gives, and the share by which two of its counts may differ and still be the same.
SIMULATED, SIMULATED_TOLERANCE = "simulated_instructions", 0.001
COUNTERS = ("cycles", "instructions", "cache_misses", "branch_misses", "page_faults", "context_switches", SIMULATED)
_Positive = Annotated[Positive, written_as(WrittenPositive)]
#: The settings that say how many runs to take, and in which order. A duration takes their place.
REPLACED_BY_DURATION = ("repetitions", "precision", "max_time", "interleave")
SHORTEST_DURATION_S, LONGEST_DURATION_S = 1, 7 * 24 * 3600
_UNIT_S = {"h": 3600, "m": 60, "s": 1}


class Method(msgspec.Struct, frozen=True):
    """The settings of a measurement: how many runs to take, and under which conditions."""

    #: A fixed number of runs. None: run until the median is within `precision`, or for `max_time`.
    repetitions: Annotated[int, msgspec.Meta(ge=1, le=100_000)] | None = None
    warmup: Annotated[int, msgspec.Meta(ge=0, le=100_000)] = 1
    #: Half the width of the median's 95% interval, in percent of the median.
    precision: _Positive = 2.0
    max_time: _Positive = 5.0
    #: Seconds for which the work is kept going with no gaps.
    duration: Annotated[Positive, written_as(float | str)] | None = None
    #: Seconds that one run may take. None: the program's own limit.
    timeout: _Positive | None = None
    #: Wait before each point until every thermal zone is at most this many degrees Celsius.
    cool_to: _Positive | None = None
    #: Whether kernels use the settings that `tune` found.
    tuned: bool = True
    #: Whether a sweep's points take their runs in turn.
    interleave: bool = False
    #: The counters to read, from COUNTERS.
    counters: Annotated[tuple[str, ...], written_as(str | list[str])] = ()
    #: The metrics of the program that would be the same in another run, besides those that it declares so.
    exact: Annotated[tuple[str, ...], written_as(str | list[str])] = ()
    #: Whether further runs, after the timed ones, find where the time goes. They change no figure.
    profile: bool = False
    #: For `bisect`: the only result of a suite that is profiled.
    profiled_result: Annotated[str, NOT_WRITTEN] = ""
    #: For the points of `tune`: search or contest.
    purpose: Annotated[str, NOT_WRITTEN] = ""

    @property
    def perf_counters(self) -> tuple[str, ...]:
        """The counters that the kernel reads during the timed runs."""
        return tuple(name for name in self.counters if name != SIMULATED)

    def used(self, timeout_s: float) -> MethodUsed:
        """The settings as a point records them."""
        return msgspec.convert({**self.deciding(), "timeout": timeout_s, "profile": self.profile}, MethodUsed)

    def deciding(self) -> dict[str, float | str]:
        """The settings that can change a result."""
        rare: dict[str, float | str] = {
            "cool_to": float(self.cool_to or 0),
            "interleave": self.interleave,
            "counters": ",".join(self.counters),
            "exact": ",".join(self.exact),
            "purpose": self.purpose,
        }
        always = {"warmup": self.warmup, **{name: value for name, value in rare.items() if value}}
        if self.duration:
            return {**always, "duration": float(self.duration)}
        if self.repetitions:
            return {**always, "repetitions": self.repetitions}
        return {**always, "precision": float(self.precision), "max_time": float(self.max_time)}


def read_wait(given: object) -> float | None:
    """The seconds that --wait allows, which may be 0. None is no limit."""
    return None if given is None else _read_seconds(given, "wait", 0)


def read_duration(given: object) -> float:
    """The seconds that something is to last, as for --duration."""
    return _read_seconds(given, "duration", SHORTEST_DURATION_S)


def _read_seconds(given: object, what: str, shortest_s: float) -> float:
    """The seconds in a number of them, in a timedelta, or in text such as 10m."""
    if isinstance(given, timedelta):
        given = given.total_seconds()
    match = re.fullmatch(r"(\d{1,12}(?:\.\d{1,20})?|\.\d{1,20})\s*(s|m|min|h)?", str(given).strip().lower())
    if not match:
        raise InputError(f"cannot read the {what} {str(given)[:60]!r}.", "Give a time such as 90s, 10m or 1.5h.")
    seconds = round(float(match[1]) * _UNIT_S[(match[2] or "s")[0]], 3)
    if not shortest_s <= seconds <= LONGEST_DURATION_S:
        raise InputError(f"the {what} cannot be {match[0]}.", f"Give from {shortest_s:g}s to 168h, which is a week.")
    return seconds


def duration_text(seconds: float) -> str:
    """A duration as --duration takes it, in the largest unit that divides it."""
    unit = next((unit for unit, size in _UNIT_S.items() if seconds % size == 0), "s")
    return f"{seconds / _UNIT_S[unit]:.10g}{unit}"


def way_to_measure_again(purpose: str) -> str:
    """What to give so that a stored point of this purpose is not kept. A search has no --again."""
    return "another experiment name (-e, or experiment= in Python)" if purpose in ("search", "contest") else "--again"
