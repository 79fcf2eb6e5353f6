"""The keys of a point's open-ended parts that ckflow itself reads. A file that mistypes one is refused on reading."""

from typing import Any

from msgspec import Struct, field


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
    inputs: list[str] = []
    called_from: str = ""
    files: dict[str, str] = {}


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


#: By the name of the part.
OUTLINES: dict[str, Any] = {
    "features": _Features, "deps": dict[str, _Dependency], "source": _Source, "method": _Method,
    "conditions": _Conditions, "details": _Details,
}  # fmt: skip
