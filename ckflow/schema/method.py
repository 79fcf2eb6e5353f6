"""How a point is measured."""

from typing import Annotated

import msgspec

from ckflow.schema.json_schema import NOT_WRITTEN, Positive, WrittenPositive, written_as
from ckflow.schema.point_parts import MethodUsed

COUNTERS = ("cycles", "instructions", "cache_misses", "branch_misses", "page_faults", "context_switches")
_Positive = Annotated[Positive, written_as(WrittenPositive)]


class Method(msgspec.Struct, frozen=True):
    """The settings of a measurement: how many runs to take, and under which conditions."""

    #: A fixed number of runs. None: run until the median is within `precision`, or for `max_time`.
    repetitions: Annotated[int, msgspec.Meta(ge=1, le=100_000)] | None = None
    warmup: Annotated[int, msgspec.Meta(ge=0, le=100_000)] = 1
    #: Half the width of the median's 95% interval, in percent of the median.
    precision: _Positive = 2.0
    max_time: _Positive = 5.0
    #: Seconds that one run may take. None: the program's own limit.
    timeout: _Positive | None = None
    #: Wait before each point until every thermal zone is at most this many degrees Celsius.
    cool_to: _Positive | None = None
    #: Whether kernels use the settings that `tune` found.
    tuned: bool = True
    #: Whether a sweep's points take their runs in turn.
    interleave: bool = False
    #: The perf counters to read, from COUNTERS.
    counters: Annotated[tuple[str, ...], written_as(str | list[str])] = ()
    #: For the points of `tune`: search or contest.
    purpose: Annotated[str, NOT_WRITTEN] = ""

    def used(self, timeout_s: float) -> MethodUsed:
        """The settings as a point records them."""
        return msgspec.convert({**self.deciding(), "timeout": timeout_s}, MethodUsed)

    def deciding(self) -> dict[str, float | str]:
        """The settings that can change a result."""
        rare: dict[str, float | str] = {
            "cool_to": float(self.cool_to or 0),
            "interleave": self.interleave,
            "counters": ",".join(self.counters),
            "purpose": self.purpose,
        }
        always = {"warmup": self.warmup, **{name: value for name, value in rare.items() if value}}
        if self.repetitions:
            return {**always, "repetitions": self.repetitions}
        return {**always, "precision": float(self.precision), "max_time": float(self.max_time)}


def way_to_measure_again(purpose: str) -> str:
    """What to give so that a stored point of this purpose is not kept. A search has no --again."""
    return "another experiment name (-e, or experiment= in Python)" if purpose in ("search", "contest") else "--again"
