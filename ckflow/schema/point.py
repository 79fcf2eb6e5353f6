"""A point: one measured configuration, with all that is needed to trust and repeat it."""

import secrets
from datetime import datetime, timezone
from typing import Annotated, Any

import msgspec

from ckflow.schema.json_schema import written_as, written_types
from ckflow.schema.point_parts import Characteristic as Characteristic
from ckflow.schema.point_parts import ConditionsKeys, DependencyKeys, Details, FeaturesKeys, MethodUsed, Part, Source
from ckflow.schema.timeline import Timeline
from ckflow.schema.values import Scalar
from ckflow.util.errors import Status

FORMAT = 1
#: In `method.stopped`, for a point that holds what --interleave or --duration had measured when ckflow ended.
INTERRUPTED = "interrupted"
#: The choice that holds the name of a suite's result.
BENCHMARK = "benchmark"
#: What a warning says of a point that does not hold every value of its runs. Stored points have these very words.
THINNED = "it keeps only some of each run's values"
LONG_OUTPUT = "long output: only its first and last MB were searched"
#: Starts the message of a point that the target had too little memory or disk for. Unlike other failures, it may pass.
NO_ROOM = "no room"


class Point(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    """The result of measuring one configuration on one target. Its fields are the keys of the stored file."""

    format: Annotated[int, msgspec.Meta(extra_json_schema={"const": FORMAT})]
    #: It becomes a file's name.
    uid: Annotated[str, msgspec.Meta(pattern=r"^[0-9a-f]{16}$(?!\n)")]
    #: A hash of what decides the result. See docs/resuming.md.
    identity: str = ""
    created: str = ""
    program: str
    target: str
    status: Status
    #: Why the status is not ok, and the end of what the program printed.
    message: str = ""
    log: str = ""
    warnings: list[str] = []
    choices: dict[str, Scalar]
    characteristics: dict[str, Characteristic]
    features: Annotated[dict[str, Any], written_as(FeaturesKeys)]
    deps: Annotated[dict[str, dict[str, Any]], written_as(dict[str, DependencyKeys])]
    source: Source = msgspec.field(default_factory=Source)
    method: MethodUsed = msgspec.field(default_factory=MethodUsed)
    #: Clocks and temperatures while it ran.
    conditions: Annotated[dict[str, Any], written_as(ConditionsKeys)] = {}
    details: Details = msgspec.field(default_factory=Details)
    #: Only for a point that was measured with --duration.
    timeline: Timeline | None = None

    @property
    def borrows_reads(self) -> bool:
        """Whether what it read is stored with another point of its suite."""
        return self.source.result is not None and self.source.result.first not in ("", self.uid)

    def as_json(self) -> dict[str, Any]:
        """The point as it is stored and printed."""
        fields: dict[str, Any] = msgspec.to_builtins(msgspec.structs.replace(self, **_EMPTY_PARTS))
        parts = {name: getattr(self, name) for name in TYPED_PARTS}
        if self.borrows_reads:
            parts["source"] = msgspec.structs.replace(self.source, reads=None)
        for name, part in parts.items():
            fields[name] = part.as_json()
            if not fields[name]:
                del fields[name]
        return fields


TYPED_PARTS: dict[str, type[Part]] = {"source": Source, "method": MethodUsed, "details": Details}
_EMPTY_PARTS = {name: kind() for name, kind in TYPED_PARTS.items()}
#: For each part of a point that may hold any key, the type of those that ckflow reads.
OPEN_PARTS = written_types(Point) | TYPED_PARTS


def new_uid() -> str:
    """A random id for a new point."""
    return secrets.token_hex(8)


def now() -> str:
    """The present time in UTC, as a point stores it."""
    return datetime.now(timezone.utc).isoformat(timespec="microseconds")


def imprecision(measured: Characteristic) -> float | None:
    """The further end of the interval from the median, as a share of the median."""
    if measured.ci is None or (not measured.median and measured.ci != (0, 0)):
        return None
    return max(measured.median - measured.ci[0], measured.ci[1] - measured.median) / abs(measured.median or 1)


def request_identity(point: Point) -> str:
    """The identity of the request that gave a point. A suite's request gives several points."""
    return point.source.result.identity if point.source.result else point.identity


def request_choices(point: Point) -> dict[str, Scalar]:
    """A point's choices, without the one that tells it from the others of its result."""
    own = point.source.result.by if point.source.result else None
    return {name: value for name, value in point.choices.items() if name != own}


def is_failed_suite(point: Point) -> bool:
    """Whether a point says that a suite failed as a whole. It then takes the place of all its results."""
    return point.status != "ok" and bool(point.source.results) and point.source.result is None


def is_setting(measured: Characteristic) -> bool:
    """Whether a figure has no direction and is known not to differ between runs, as a setting in a result file."""
    is_steady = len(measured.samples) > 1 and min(measured.samples) == max(measured.samples)
    return not measured.better and (measured.exact or is_steady)


def lost_values(point: Point) -> bool:
    """Whether its runs may have given values that it does not hold."""
    return any(THINNED in warning or LONG_OUTPUT in warning for warning in point.warnings)


def result_uid(point: Point) -> str:
    """An id that the points of one result share."""
    return point.source.result.uid if point.source.result else point.uid
