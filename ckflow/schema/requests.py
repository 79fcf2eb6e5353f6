"""What is asked of a target, and what a target says of it before measuring."""

import secrets
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import msgspec

from ckflow.schema.attribution import Attribution
from ckflow.schema.method import Method
from ckflow.schema.point import Point, new_uid, now
from ckflow.schema.point_parts import Details
from ckflow.schema.program import Program
from ckflow.schema.values import Config, Scalar


@dataclass(frozen=True, eq=False)
class ProgramSpec:
    """A program, with the device and the envs that the user chose for it.

    A target reads the program's sources and winners once for each spec, so a new spec sees new winners.
    """

    program: Program
    device: str = ""
    deps: Mapping[str, str] = field(default_factory=dict)
    #: Whether it is built again, whatever the cache holds.
    again: bool = False
    attribution: Attribution = field(default_factory=Attribution)
    #: Names it in another process too.
    key: str = field(default_factory=lambda: secrets.token_hex(8))


@dataclass(frozen=True, eq=False)
class PointRequest:
    """One configuration of one program to measure. It may yield several points."""

    spec: ProgramSpec
    config: Config
    method: Method
    #: What `tune` seeks. Points record it in their `method`, and it is no part of their identity.
    objectives: Mapping[str, int] = field(default_factory=dict)
    #: Gives the point to store in place of one that was measured. With it `tune` rejects a wrong checksum.
    judge: Callable[[Point], Point] | None = None

    @property
    def timeout_s(self) -> float:
        return self.method.timeout or self.spec.program.timeout


@dataclass(frozen=True)
class Preview:
    """The identity and resolved choices of each of some requests on one target."""

    identities: list[str]
    choices: list[dict[str, Scalar]]
    #: By the key of each spec, the point of its first request before any run.
    blanks: dict[str, Point]

    def lost_point(self, number: int, request: PointRequest, target: str) -> Point:
        """What is stored for a request that was given up."""
        return msgspec.structs.replace(
            self.blanks[request.spec.key],
            uid=new_uid(),
            created=now(),
            identity=self.identities[number],
            choices=self.choices[number],
            target=target,
            method=request.method.used(request.timeout_s),
            deps={},
            details=Details(),
        )
