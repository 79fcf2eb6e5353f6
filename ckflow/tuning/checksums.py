"""Checking that a candidate computes what the default does."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from ckflow.analysis.context import Contexts
from ckflow.analysis.ranking import Objective
from ckflow.schema.point import Point
from ckflow.schema.program import Program
from ckflow.schema.values import Config
from ckflow.tuning.winners import CHECKSUM_UNCHECKED
from ckflow.util.notices import count

_WAY_OUT = (
    "If a checksum rightly follows a choice, give that choice `tune: false`, or the metric `checksum: false`, "
    "in program.yaml."
)


def checksum_names(program: Program, objectives: Sequence[Objective]) -> list[str]:
    """The program's checksums, except any that the search seeks."""
    sought = [objective.metric for objective in objectives]
    return [name for name, metric in program.metrics.items() if metric.is_checksum and name not in sought]


@dataclass(frozen=True)
class Checksums:
    """What every candidate of one search must give."""

    expected: Mapping[str, str] = field(default_factory=dict)
    #: The checksums whose right value is not known, each with the reason.
    unknown: Mapping[str, str] = field(default_factory=dict)
    #: Those that the default itself repeats now more and now less often, as a loop that runs for a set time does.
    uncounted: Collection[str] = ()

    @classmethod
    def of_default(cls, names: Sequence[str], default: Point | None) -> "Checksums":
        if default is None:
            return cls(unknown=dict.fromkeys(names, "the constraints forbid the default"))
        if default.status != "ok":
            return cls(unknown=dict.fromkeys(names, f"the default ended as {default.status}"))
        expected, unknown = {}, {}
        for name in names:
            values = _values([default], name)
            if len(values) == 1:
                expected[name] = values.pop()
            elif values:
                unknown[name] = "the default's own runs differ in it"
        return cls(expected, unknown, [name for name in expected if not _is_counted([default], name)])

    def judge(self, point: Point) -> Point:
        """The point as it is to be stored. One with a wrong checksum has no figures, so nothing can rank it."""
        point = _unjudged(point)
        if point.status != "ok":
            return point
        for name, expected in self.expected.items():
            if (values := _given([point], name, is_counted=name not in self.uncounted)) != {expected}:
                given = min(values - {expected}) if values else "missing"
                message = f"its {name} is {given}, and the default's is {expected}"
                method = replace(point.method, rejected_figures=point.characteristics)
                return replace(point, status="wrong_result", message=message, characteristics={}, method=method)
        doubts = [
            f"{CHECKSUM_UNCHECKED}: {self._doubt(name)}" for name in self.unknown if name in point.characteristics
        ]
        return replace(point, warnings=[*point.warnings, *doubts])

    def disagree(self, points: Sequence[Point]) -> bool:
        """Whether some of the points are wrong, and it is not known which."""
        return any(len(_values(points, name)) > 1 for name in self.unknown)

    def notes(self, points: Sequence[Point]) -> list[str]:
        """What the user has to know of the check of a search's points."""
        notes = []
        if rejected := {repr(point.choices) for point in points if point.method.rejected_figures}:
            candidates = count(len(rejected), "candidate")
            notes.append(f"{candidates} could not win, with another {' or '.join(self.expected)} than the default's.")
        for name in self.uncounted:
            notes.append(f"The default's runs differ in how often they give {name}, so only its value was compared.")
        for name in self.unknown:
            values = _values(points, name)
            if len(values) > 1:
                notes.append(f"{self._doubt(name)} The candidates disagree in it, so none wins.")
            elif values:
                notes.append(f"{self._doubt(name)} The candidates agree in it.")
        if rejected or self.disagree(points):
            notes.append(_WAY_OUT)
        return notes

    def _doubt(self, name: str) -> str:
        return f"The right {name} is not known, because {self.unknown[name]}."


def judged_by_own_defaults(points: Sequence[Point], names: Sequence[str], default: Config) -> Iterator[Point]:
    """Those stored points of a problem that a default measured in the same circumstances judges otherwise.

    They may be of other sources or inputs than today's, so today's default says nothing of them.
    """
    contexts = Contexts(points)
    alike: dict[object, list[Point]] = defaultdict(list)
    for point in points:
        # Releases differ in how many digits they stored.
        alike[(point.source.ckflow, *map(contexts.of(point).get, contexts.differing))].append(point)
    for group in alike.values():
        trial = next((point for point in group if point.choices == default), None)
        checksums = Checksums.of_default(names, trial)
        for point in group if checksums.expected else []:
            if (judged := checksums.judge(point)) != point:
                yield judged


def _values(points: Sequence[Point], name: str) -> set[str]:
    return _given(points, name, is_counted=_is_counted(points, name))


def _is_counted(points: Iterable[Point], name: str) -> bool:
    """Whether the runs of each point agree in how often they give a checksum. Fewer times then means less work."""
    figures = [point.characteristics[name] for point in points if name in point.characteristics]
    return all(len(figure.series()) == len(figure.values()) for figure in figures)


def _given(points: Iterable[Point], name: str, *, is_counted: bool) -> set[str]:
    values: set[str] = set()
    for point in points:
        if measured := point.characteristics.get(name):
            values |= measured.series() if is_counted else measured.values()
    return values


def _unjudged(point: Point) -> Point:
    """A point as it was measured. An earlier search may have judged it against another default."""
    if point.method.rejected_figures:
        figures = point.method.rejected_figures
        method = replace(point.method, rejected_figures={})
        return replace(point, status="ok", message="", characteristics=figures, method=method)
    return replace(point, warnings=[text for text in point.warnings if not text.startswith(CHECKSUM_UNCHECKED)])
