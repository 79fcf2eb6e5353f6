"""The keys of a point's open-ended parts that ckflow itself reads. A file that mistypes one is refused on reading."""

from typing import Annotated, Any, ClassVar

from msgspec import Meta, Struct, field

#: An unknown clock may be stored as null.
_NUMBER_OR_NULL = Meta(extra_json_schema={"type": ["number", "null"]})


class _OpenPart(Struct):
    allows_other_keys: ClassVar[bool] = True


class _Cluster(_OpenPart):
    core: str
    cpus: list[int]
    governor: str = ""
    max_mhz: Annotated[float | None, _NUMBER_OR_NULL] = None


class _Cpu(_OpenPart):
    clusters: list[_Cluster] = []


class _Named(_OpenPart):
    model: str = ""
    name: str = ""
    reported_mhz: float = 0


class FeaturesKeys(_OpenPart):
    """The keys that ckflow reads in a point's `features`."""

    platform: _Named = field(default_factory=_Named)
    os: _Named = field(default_factory=_Named)
    gpgpu: _Named = field(default_factory=_Named)
    cpu: _Cpu = field(default_factory=_Cpu)


class DependencyKeys(_OpenPart):
    """The keys that ckflow reads in each of a point's `deps`."""

    asked: str = ""


class _Result(_OpenPart):
    identity: str
    uid: str
    points: int
    by: str


class _Revision(_OpenPart):
    subject: str = ""
    time: int = 0
    number: int = 0
    chosen: bool = False
    names: list[str] = []


class OutputFile(_OpenPart):
    """A file that a point's last run wrote. The experiment's folder holds its content."""

    #: It becomes a file's name.
    sha256: Annotated[str, Meta(pattern=r"^[0-9a-f]{64}$(?!\n)")]
    bytes: int


class _Outputs(_OpenPart):
    globs: list[str] = []
    files: dict[str, OutputFile] = {}


class SourceKeys(_OpenPart):
    """The keys that ckflow reads in a point's `source`."""

    hash: str = ""
    command: str = ""
    folder: str = ""
    problem: list[str] = []
    inputs: list[str] = []
    outputs: _Outputs = field(default_factory=_Outputs)
    called_from: str = ""
    files: dict[str, str] = {}
    build_command: str = ""
    build_reads: dict[str, str] = {}
    results: str = ""
    result: _Result = field(default_factory=lambda: _Result("", "", 1, ""))
    commit: str = ""
    dirty: bool = False
    revision: _Revision = field(default_factory=_Revision)


class _Gain(_OpenPart):
    value: float
    low: float = 0
    high: float = 0


class _Verdict(_OpenPart):
    decided: str = ""
    problem: dict[str, Any] = {}
    default: str = ""
    gain: _Gain = field(default_factory=lambda: _Gain(1))
    front: list[str] = []
    notes: list[str] = []
    rejected: dict[str, str] = {}


class MethodKeys(_OpenPart):
    """The keys that ckflow reads in a point's `method`."""

    main: list[str] = []
    objectives: dict[str, int] = {}
    timeout: float = 0
    turn: str = ""
    verdict: _Verdict = field(default_factory=_Verdict)


class ConditionsKeys(_OpenPart):
    """The keys that ckflow reads in a point's `conditions`."""

    clocks_mhz: dict[str, dict[str, float]] = {}


class _Layer(_OpenPart):
    layer: str
    ms: float


class _Tuned(_OpenPart):
    id: str = ""
    winners: dict[str, Any] = {}


class DetailsKeys(_OpenPart):
    """The keys that ckflow reads in a point's `details`."""

    profile: list[_Layer] = []
    tuned: _Tuned = field(default_factory=_Tuned)
