"""The keys of a point's open-ended parts that ckflow itself reads. A file that mistypes one is refused on reading."""

from typing import Annotated, Any

from msgspec import Meta, Struct, field


class _Cluster(Struct):
    core: str
    cpus: list[int]
    governor: str = ""
    max_mhz: float | None = None


class _Cpu(Struct):
    clusters: list[_Cluster] = []


class _Named(Struct):
    model: str = ""
    name: str = ""
    reported_mhz: float = 0


class _Features(Struct):
    platform: _Named = field(default_factory=_Named)
    os: _Named = field(default_factory=_Named)
    gpgpu: _Named = field(default_factory=_Named)
    cpu: _Cpu = field(default_factory=_Cpu)


class _Dependency(Struct):
    asked: str = ""


class _Source(Struct):
    hash: str = ""
    command: str = ""
    folder: str = ""
    problem: list[str] = []


class _Method(Struct):
    main: list[str] = []
    objectives: dict[str, int] = {}
    timeout: float = 0
    turn: str = ""


class _Conditions(Struct):
    clocks_mhz: dict[str, dict[str, float]] = {}


class _Layer(Struct):
    layer: str
    ms: float


class _Tuned(Struct):
    id: str = ""
    winners: dict[str, Any] = {}


class _Details(Struct):
    profile: list[_Layer] = []
    tuned: _Tuned = field(default_factory=_Tuned)


class Outline(Struct):
    #: It becomes a file's name.
    uid: Annotated[str, Meta(pattern=r"^[0-9a-f]{16}\Z")]
    features: _Features
    deps: dict[str, _Dependency]
    source: _Source = field(default_factory=_Source)
    method: _Method = field(default_factory=_Method)
    conditions: _Conditions = field(default_factory=_Conditions)
    details: _Details = field(default_factory=_Details)
