"""A point: one measured configuration, with all that is needed to trust and repeat it."""

import secrets
from datetime import datetime, timezone
from typing import Any, Literal

import msgspec

from ckflow.model.errors import Status
from ckflow.model.values import Scalar

FORMAT = 1
#: In `method["stopped"]`, for a point that holds the rounds of --interleave that were finished when ckflow ended.
INTERRUPTED = "interrupted"


class Characteristic(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    unit: str
    better: Literal["lower", "higher"] | None = None
    median: float
    #: An interval for the median, and the probability that it holds the true one. One sample has neither.
    ci: tuple[float, float] | None = None
    confidence: float | None = None
    exact: bool = False
    min: float | None = None
    #: The range of the samples, as a share of the median.
    spread: float | None = None
    #: One per process, so that they are independent. A process that reports several gives their median.
    samples: list[float]
    #: Every value that each process reported, where that is more than one.
    launches: list[list[float]] = []


class Point(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    format: int
    uid: str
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
    features: dict[str, Any]
    deps: dict[str, dict[str, Any]]
    #: The program's hash, its build flags, and what is needed to find it again.
    source: dict[str, Any] = {}
    method: dict[str, Any] = {}
    #: Clocks and temperatures while it ran.
    conditions: dict[str, Any] = {}
    #: Whatever else the program has to say, such as a per-layer profile.
    details: dict[str, Any] = {}


def new_uid() -> str:
    return secrets.token_hex(8)


def now() -> str:
    return datetime.now(timezone.utc).isoformat(timespec="microseconds")


def imprecision(measured: Characteristic) -> float | None:
    """The further end of the interval from the median, as a share of the median."""
    if measured.ci is None or (not measured.median and measured.ci != (0, 0)):
        return None
    return max(measured.median - measured.ci[0], measured.ci[1] - measured.median) / abs(measured.median or 1)
