"""The circumstances of a point besides its choices. Points that differ in them are never pooled silently."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from ckflow.analysis.commits import COMMIT, chosen_commit
from ckflow.analysis.inputs import INPUTS, facts_of_reads
from ckflow.model.point import Point

#: A point that differs in these is a newer measurement of the same thing, and not a measurement of another.
EDITS = ("source", INPUTS)
_OF_A_DEVICE = ("device", "compute_units", "driver")


@dataclass(frozen=True)
class _Case:
    facts: dict[str, str]
    #: What each key was asked to be, such as the weights for a multiplier.
    asked: dict[str, object]
    #: The dependencies' fingerprints.
    contents: dict[str, str]


def dep_label(dep: dict[str, Any]) -> str:
    """A dependency's name and version, for a table."""
    name, version = str(dep.get("name", "")), str(dep.get("version", ""))
    return name if version in name else f"{name} {version}"


def facts_of(point: Point) -> dict[str, str]:
    """The circumstances of a point, such as its platform and device, as text by key."""
    gpgpu, system = point.features.get("gpgpu", {}), point.features.get("os", {})
    clusters = point.features.get("cpu", {}).get("clusters", [])
    facts = {
        "program": point.program,
        "target": point.target,
        "platform": point.features.get("platform", {}).get("model"),
        "device": gpgpu.get("name"),
        "compute_units": gpgpu.get("compute_units"),
        "driver": gpgpu.get("driver"),
        "kernel": system.get("kernel"),
        "governor": ",".join(dict.fromkeys(cluster.get("governor", "") for cluster in clusters)),
        "command": point.source.get("command"),
        COMMIT: chosen_commit(point),
        "source": point.source.get("hash", "")[:6],
        "tuned": point.details.get("tuned", {}).get("id"),
    }
    return {key: str(value) for key, value in facts.items() if value and key not in point.choices}


def clock_of(point: Point) -> str | None:
    """The clock of the device that did the work: as read during the runs, else as the board or driver states it."""
    gpgpu = point.features.get("gpgpu", {})
    kind = "gpu" if gpgpu.get("type") == "gpu" else "cpu"
    read = [clock for name, clock in point.conditions.get("clocks_mhz", {}).items() if name.startswith(kind)]
    rates = []
    for clock in read:
        rate = clock.get("set") or clock.get("after")
        if rate and f"{rate:g}" not in rates:
            rates.append(f"{rate:g}")
    if rates:
        return f"{'/'.join(rates)} MHz"
    # Some Mali drivers say 5.
    return f"{gpgpu['reported_mhz']} MHz stated" if gpgpu.get("reported_mhz", 0) > 50 else None


def _source_follows_choices(point: Point) -> bool:
    """In release 0.1.0, a bare command's source was the files that it named, which may follow from its choices."""
    return "command" in point.source and "reads" not in point.source


class Contexts:
    """The circumstances of several points, and which of them differ."""

    def __init__(self, points: Sequence[Point], taken: Collection[str] = ()) -> None:
        """A dependency whose role is among the `taken` keys, as a metric's name may be, is ROLE_dep."""
        self._taken = taken
        self._cases: dict[object, _Case] = {}
        self._of: dict[int, dict[str, str]] = {}
        of_reads = facts_of_reads(points)
        for point in points:
            read = of_reads.get(id(point), {})
            follows = _source_follows_choices(point) or "tuned" in point.details
            key = (point.program, point.target, point.source.get("hash"), point.source.get("command"),
                   point.source.get(COMMIT),
                   follows and frozenset(point.choices.items()), point.details.get("tuned", {}).get("id"),
                   id(point.features), id(point.deps), *read.values())  # fmt: skip
            if key not in self._cases:
                self._cases[key] = self._case(point)
                self._cases[key].facts.update(read)
            self._of[id(point)] = self._cases[key].facts
        #: Keys that only some choices bring, such as one runtime's library. To lack one is no difference.
        self._conditional: set[str] = set()
        for deps in {id(point.deps): point.deps for point in points}.values():
            for role, dep in deps.items():
                if dep.get("when"):
                    self._conditional |= {
                        role,
                        f"{role}_dep",
                        *(_OF_A_DEVICE if "opencl" in dep.get("asked", "") else ()),
                    }
        self.keys = list(dict.fromkeys(name for case in self._cases.values() for name in case.facts))
        self._mark_namesakes()
        #: The keys in which points differ for a reason other than their choices.
        self.differing = [key for key in self.keys if self._varies(key, [])]

    def of(self, point: Point) -> dict[str, str]:
        return self._of[id(point)]

    def _case(self, point: Point) -> _Case:
        deps = {f"{role}_dep" if role in self._taken else role: dep for role, dep in point.deps.items()}
        asked: dict[str, object] = {role: dep.get("asked") for role, dep in deps.items()}
        for name, follows in (("source", _source_follows_choices(point)), ("tuned", "tuned" in point.details)):
            asked[name] = follows and frozenset(point.choices.items())
        facts = facts_of(point) | {role: dep_label(dep) for role, dep in deps.items()}
        return _Case(facts, asked, {role: str(dep.get("fingerprint", "")) for role, dep in deps.items()})

    def _mark_namesakes(self) -> None:
        """Two sets of weights may have one name, and then their content tells them apart."""
        contents: dict[tuple[str, str], set[str]] = defaultdict(set)
        for case in self._cases.values():
            for role, content in case.contents.items():
                if content:
                    contents[role, case.facts[role]].add(content)
        for case in self._cases.values():
            for role, content in case.contents.items():
                if content and len(contents[role, case.facts[role]]) > 1:
                    case.facts[role] += f" #{content[:4]}"

    def _varies(self, key: str, given: Sequence[str]) -> bool:
        """Among points that agree in the `given` keys and that asked the same of this one."""
        seen: dict[object, object] = {}
        for case in self._cases.values():
            group, value = tuple(map(case.facts.get, given)), case.facts.get(key)
            if value is None and key in self._conditional:
                continue
            if seen.setdefault(group, value is None) != (value is None):
                return True
            if seen.setdefault((group, case.asked.get(key)), value) != value:
                return True
        return False

    def telling(self, keys: Sequence[str]) -> list[str]:
        """The fewest of some keys that tell the points apart as all of them do: two targets have two kernels."""
        kept: list[str] = []
        for key in keys:
            if self._varies(key, kept):
                kept.append(key)
        for key in [key for key in kept if key not in ("program", "target", COMMIT)]:
            others = [other for other in kept if other != key]
            kept = kept if self._varies(key, others) else others
        return kept
