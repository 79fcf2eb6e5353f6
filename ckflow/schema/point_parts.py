"""The parts of a point: its source, method and details, and the keys that ckflow reads in the others.

Every part may hold further keys, from a program or from a later release, and they are kept. A file that gives one
of ckflow's own keys another type is refused on reading.
"""

import math
import re
from collections.abc import Mapping
from datetime import datetime
from typing import Annotated, Any, ClassVar, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct, field

from ckflow.loading.plugins import Plugin
from ckflow.schema.json_schema import NOT_EMPTY, NOT_WRITTEN, written_as
from ckflow.schema.profile import Kind
from ckflow.schema.reads import Reads
from ckflow.schema.values import Scalar, all_digits
from ckflow.util.hashing import SHA256, hash_of

#: An unknown clock may be stored as null.
_NUMBER_OR_NULL = Meta(extra_json_schema={"type": ["number", "null"]})
#: From here on, a float cannot hold every integer.
ROUNDED_FROM = 2**53
MOST_DIGITS = 1000
_PartType = TypeVar("_PartType", bound="Part")


class _OpenPart(Struct, omit_defaults=True, gc=False):
    allows_other_keys: ClassVar[bool] = True


class Part(_OpenPart, kw_only=True):
    """A part whose fields are the keys that ckflow puts there. Points that are read together share equal parts."""

    #: The stored keys that the fields alone would not give back as they were, such as a program's own.
    other: Annotated[dict[str, Any], NOT_WRITTEN] = field(default={}, name="*")

    @classmethod
    def from_json(cls: type[_PartType], stored: Mapping[str, Any]) -> _PartType:
        """The part that a JSON object holds. Raises msgspec.ValidationError."""
        part = msgspec.convert({**stored, "*": {}}, cls)
        fields = part.as_json()
        part.other = {key: value for key, value in stored.items() if key not in fields or fields[key] != value}
        return part

    def as_json(self) -> dict[str, Any]:
        """The part as it is stored. A field that is unchanged since it was read has the very form that it had."""
        fields: dict[str, Any] = msgspec.to_builtins(msgspec.structs.replace(self, other={}))
        if self.other:
            as_read = msgspec.to_builtins(msgspec.convert({**self.other, "*": {}}, type(self)))
            for key, value in self.other.items():
                if as_read.get(key) == fields.get(key):
                    fields[key] = value
        return fields


class SuiteRun(_OpenPart):
    """What the points that one run of a suite gave have in common."""

    #: Of the request. Each point has an identity and an id of its own too.
    identity: str
    uid: str
    #: How many there are, and the choice by which they differ.
    points: int
    by: str
    #: The one whose file holds what they all read. Empty where each file does.
    first: Annotated[str, Meta(pattern=r"^([0-9a-f]{16})?$(?!\n)")] = ""


class CommitFacts(_OpenPart):
    """What git said of a point's commit. The fields are those of `Revision`."""

    subject: str = ""
    time: int = 0
    number: int = 0
    chosen: bool = False
    names: list[str] = []
    parents: list[str] | None = None
    shallow: bool = False


class OutputFile(_OpenPart):
    """A file that a point's last run wrote. The experiment's folder holds its content."""

    #: It becomes a file's name.
    sha256: Annotated[str, Meta(pattern=SHA256)]
    bytes: int


class Outputs(_OpenPart, omit_defaults=False):
    """The globs that a point was measured with, and the files that matched, by their paths in its working folder."""

    globs: list[str] = []
    files: dict[str, OutputFile] = {}


class PluginUsed(_OpenPart):
    """Code from outside ckflow that had a hand in a point's figures."""

    #: The short name of its group, or hooks for a distribution that the program's hooks lie in or import.
    kind: str
    name: str
    distribution: str
    version: str
    #: A hash of the distribution's files, and one of the options that it was given, if any.
    code: str
    options: str = ""

    @classmethod
    def of(cls, plugin: Plugin) -> "PluginUsed":
        return cls(plugin.kind, plugin.name, plugin.distribution, plugin.version, plugin.code_hash())

    def labelled(self) -> tuple[str, str]:
        """What tables and messages call it, and which build of it this is."""
        options = f" with options #{self.options[:6]}" if self.options else ""
        return f"plug-in {self.name} ({self.kind})", f"{self.distribution} {self.version} #{self.code[:6]}{options}"


class Source(Part):
    """What a point was measured from, and what is needed to find that again."""

    #: The release that measured it. Empty before 0.2.0, and for a figure from another tool.
    ckflow: str = ""
    #: What --measured-by and --job-url gave.
    measured_by: str = ""
    job_url: str = ""
    #: The tool that an imported figure came from.
    origin: str = ""
    #: Of the program's files, and a short one of each by its name.
    hash: str = ""
    files: dict[str, str] = {}
    folder: str = ""
    #: What --command, --build and --results gave.
    command: str = ""
    build_command: str = ""
    results: str = ""
    #: What --input gave, and the folder that relative names start from.
    inputs: list[str] = []
    called_from: str = ""
    outputs: Outputs | None = None
    #: The hash of each profile's content, by its kind. The one that says most of the point's figure is first.
    profiles: dict[Kind, Annotated[str, Meta(pattern=SHA256)]] = {}
    #: For a finalist of `tune` that ran a plan: the hash of the content that has its `Launches`. That holds the
    #: kernels' source, so archives and remotes do not carry it.
    launches: Annotated[str, Meta(pattern=r"^([0-9a-f]{64})?$(?!\n)")] = ""
    #: The key of the build, and the compiler's flags. Both are None without a build.
    build: str | None = None
    flags: list[str] | None = None
    #: The choices that state a problem, such as a shape.
    problem: list[str] = []
    commit: str = ""
    #: Whether tracked files differed from the commit. None without a commit.
    dirty: bool | None = None
    revision: CommitFacts | None = None
    result: SuiteRun | None = None
    #: None for an imported figure.
    reads: Reads | None = None
    #: What the build read by a relative path outside the sources.
    build_reads: dict[str, str] = {}
    #: Those that are not bundled.
    plugins: list[PluginUsed] = []


class Gain(_OpenPart):
    """How many times better than the default a winner is, with an interval where there is one."""

    value: float
    low: float | None = None
    high: float | None = None


class Decision(_OpenPart):
    """What `tune` decided for one problem. Points are named by their ids."""

    #: When. Empty in a point that did not win.
    decided: str = ""
    problem: dict[str, Any] = {}
    default: str = ""
    gain: Gain | None = None
    front: list[str] = []
    notes: list[str] = []
    #: Only release 0.1.0 wrote this: the trials that it stored as ok though they were wrong, each with the reason.
    rejected: dict[str, str] = {}


class Characteristic(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    """One metric of a point: its samples and their summary."""

    unit: str
    better: Literal["lower", "higher"] | None = None
    median: float
    #: An interval for the median, and the probability that it holds the true one. One sample has neither,
    #: unless it is from a timeline.
    ci: tuple[float, float] | None = None
    confidence: float | None = None
    exact: bool = False
    #: For an exact figure: the share by which another may differ from it and still be the same.
    tolerance: Annotated[float, Meta(ge=0, lt=1)] = 0
    #: Whether the true figure is anything above the median, as slows_after_s is for a run that ended before it slowed.
    at_least: bool = False
    #: For a score that is a share of some cases: the metric that counts them.
    out_of: str = ""
    #: Which cases it got right, a bit for each in base64, and a hash of their names. See `Share`.
    hits: Annotated[str, Meta(pattern=r"^([A-Za-z0-9+/]{4})*([A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?$(?!\n)")] = ""
    cases: str = ""
    #: For a score that is no share: its value with each group of its cases left out. See `Estimate`.
    without: list[float] = []
    #: Whether that score's interval is found on a logarithmic scale.
    is_geometric: bool = False
    min: float | None = None
    #: The range of the samples, as a share of the median.
    spread: float | None = None
    #: One per process, so that they are independent. A process that reports several gives their median.
    samples: Annotated[list[float], written_as(Annotated[list[float], NOT_EMPTY])]
    #: Every value that each process reported, where that is more than one.
    launches: list[list[float]] = []
    #: What the runs gave for an exact metric, if a float cannot hold it: a 64-bit checksum, say, or several values with
    #: spaces between. There is one text if the runs agree. A longer one than MOST_DIGITS is # and its hash.
    digits: list[Annotated[str, Meta(max_length=MOST_DIGITS)]] = []

    @property
    def long_integer(self) -> int | None:
        """An exact figure that is an integer too long for a float."""
        if len(self.digits) == 1 and re.fullmatch(r"-?[0-9]+", self.digits[0]):
            return int(self.digits[0])
        return None

    @property
    def value(self) -> float:
        """The figure, as filters and exports get it: the median, a long integer in full, or just above a bound."""
        return math.nextafter(self.median, math.inf) if self.at_least else self.long_integer or self.median

    @property
    def has_own_interval(self) -> bool:
        """Whether it is from one long run, whose timeline gave what is known of its error."""
        return self.at_least or (len(self.samples) == 1 and self.ci is not None and not self.exact)

    def values(self) -> set[str]:
        """What the runs gave, with all its digits and without repeats."""
        return set(self.digits or map(all_digits, set(self.samples).union(*self.launches)))

    def series(self) -> set[str]:
        """As `values`, but a run that repeats a value also says how often and in which order, as in 7 (4 times)."""
        endings = {_repeats(run) for run in self.launches} or {""}
        return {value + ending for value in self.values() for ending in endings}

    def is_within_tolerance_of(self, other: "Characteristic") -> bool:
        """Whether both figures have a tolerance, and differ by no more."""
        tolerance = min(self.tolerance, other.tolerance)
        return tolerance > 0 and abs(self.median - other.median) <= tolerance * min(self.median, other.median)

    def has_value_of(self, other: "Characteristic") -> bool:
        """Whether two exact figures are equal, as far as both were stored."""
        if self.is_within_tolerance_of(other):
            return True
        if self.digits and other.digits:
            return self.digits == other.digits
        return self.median == other.median

    def value_text(self) -> str:
        """An exact figure with all its digits."""
        return " or ".join(self.digits) or all_digits(self.median)


def _repeats(run: list[float]) -> str:
    distinct = len(set(run))
    if distinct == len(run):
        return ""
    if distinct == 1:
        return f" ({len(run)} times)"
    return f" ({len(run)} in all, in the order #{hash_of([*map(all_digits, run)])[:8]})"


class MethodUsed(Part):
    """How a point was measured: those settings of `Method` that applied, and how it went."""

    warmup: int | None = None
    repetitions: int | None = None
    precision: float | None = None
    max_time: float | None = None
    #: The seconds that --duration asked for.
    duration: float | None = None
    timeout: float | None = None
    cool_to: float | None = None
    interleave: bool = False
    #: With commas between.
    counters: str = ""
    exact: str = ""
    #: Whether a profile was asked for. `Source.profiles` has those that were taken.
    profile: bool = False
    #: Why measuring ended.
    stopped: str = ""
    #: The metrics that tables show. None shows all.
    main: list[str] | None = None
    #: Shared by the points that took turns with each other.
    turn: str = ""
    #: For the points of `tune`: search or contest; 1 for each metric to minimise and -1 to maximise.
    purpose: str = ""
    objectives: dict[str, int] = {}
    #: Release 0.1.0 gave the key this name.
    verdict: Decision | None = None
    #: The characteristics of a point whose checksum was not the default's, and which is therefore a wrong_result.
    rejected_figures: dict[str, Characteristic] = {}


class ProfileRow(_OpenPart):
    """One row of a profile."""

    layer: str
    ms: float


class UsedWinners(_OpenPart):
    """The winners of `tune` that a point ran with."""

    #: A short hash of them all.
    id: str = ""
    #: The id of each winner's point, by its problem.
    winners: dict[str, Any] = {}


class KernelCandidate(_OpenPart):
    """What `tune_kernel` built and launched."""

    #: Of the kernel's text, sizes, options and scalar arguments.
    hash: str = ""


class Details(Part):
    """Whatever else is known of a point. A program's hooks put keys of their own here, which are in `other`."""

    tuned: UsedWinners | None = None
    #: The id of the point that confirmed the tuned flags. It is apart from `tuned` because both keys, as they are,
    #: go into the identities of stored points.
    tuned_flags: str = ""
    #: The other types are for a program's own key of this name, which stored points may have.
    candidate: KernelCandidate | Scalar | list[Any] | None = None
    profile: list[ProfileRow] = []
    #: What a suite's tool said of a result that ckflow ran, such as its build. It is not among the `deps`, as for an
    #: imported result, because a later run of the same command replaces the point whatever this says.
    suite_context: dict[str, str] = {}

    def entries(self) -> dict[str, Any]:
        """The program's own keys, and those of ckflow's that tables can show."""
        entries = dict(self.other)
        if self.tuned_flags:
            entries["tuned_flags"] = self.tuned_flags
        if self.candidate is not None and not isinstance(self.candidate, KernelCandidate):
            entries["candidate"] = self.candidate
        return entries

    def words(self) -> dict[str, str]:
        """What the program said in a word, such as the work-group that it launched. Tables can show each."""
        return {key: value for key, value in self.entries().items() if isinstance(value, str)}

    def shown(self) -> list[str]:
        """The keys of `words` that the program asks to have in every table."""
        keys = self.other.get("shown")
        return list(map(str, keys)) if isinstance(keys, list) else []

    def settings(self) -> str | None:
        """The program's own summary of the settings that its kernels ran with."""
        return self.words().get("settings")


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
    decides_scores: bool = False


class RunConditions(_OpenPart):
    """What a point's `conditions.runs` holds. Each list has an entry for each timed run."""

    #: When the first began, by the host's clock, and the seconds from then until each began.
    started: datetime
    elapsed_s: list[float]
    #: The highest reading of any thermal zone. Empty without sensors.
    temperature_c: list[float | None] = []


class _GpuConditions(_OpenPart):
    mean_mhz: float = 0


class ConditionsKeys(_OpenPart):
    """The keys that ckflow reads in a point's `conditions`."""

    clocks_mhz: dict[str, dict[str, float]] = {}
    gpus: dict[str, _GpuConditions] = {}
