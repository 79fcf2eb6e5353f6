"""The circumstances of a point besides its choices. Points that differ in them are never pooled silently."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from ckflow.analysis.history.commits import COMMIT, chosen_commit
from ckflow.compat.points import hashes_named_files
from ckflow.schema.method import duration_text
from ckflow.schema.point import INTERRUPTED, Point
from ckflow.schema.point_parts import PluginUsed
from ckflow.schema.reads import BUILD, Reads

#: The column that numbers the states of the files that points read, oldest first.
INPUTS = "inputs"
#: The column of the builds of outside plug-ins that had a hand in a point.
PLUGINS = "plugins"
#: The column that tells a run with uncommitted edits from those of chosen commits.
DIRTY = "dirty"
#: The column that tells a point with --duration from an ordinary one, and from one of another duration.
DURATION = "duration"
#: A point that differs in these is a newer measurement of the same thing, and not a measurement of another.
EDITS = ("source", INPUTS, PLUGINS)
_OF_A_DEVICE = ("device", "compute_units", "driver")


@dataclass(frozen=True)
class _Case:
    facts: dict[str, str]
    #: What each key was asked to be, such as the weights for a multiplier.
    asked: dict[str, object]
    #: The dependencies' fingerprints.
    contents: dict[str, str]


def free_key(name: str, taken: Collection[str], kind: str = "ckflow") -> str:
    """The key of a column: its name or, if something else has that, NAME_KIND. docs/results.md says who gives way."""
    while name in taken:
        name = f"{name}_{kind}"
    return name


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
        "command": point.source.command,
        DURATION: duration_of(point),
        # Of saved runs with no date, none is the newer, so their commits stand side by side.
        COMMIT: chosen_commit(point) if point.created else point.source.commit,
        "source": point.source.hash[:6],
        "tuned": point.details.tuned and point.details.tuned.id,
    }
    return {key: str(value) for key, value in facts.items() if value}


def is_cut_off(point: Point) -> bool:
    """Whether it holds only the start of a duration, and so lacks any slowdown that was still to come."""
    return bool(point.method.duration) and point.method.stopped == INTERRUPTED


def duration_of(point: Point) -> str | None:
    """What --duration gave. A point that did not reach its end is not like one that did."""
    if not point.method.duration:
        return None
    text = duration_text(point.method.duration)
    return f"{text}, {INTERRUPTED}" if is_cut_off(point) else text


def clock_of(point: Point) -> str | None:
    """The clock of the device that did the work: as read during the runs, else as the board or driver states it."""
    means = [f"{gpu['mean_mhz']:g}" for gpu in point.conditions.get("gpus", {}).values() if gpu.get("mean_mhz")]
    if means:
        return f"{'/'.join(dict.fromkeys(means))} MHz mean"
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


class Contexts:
    """The circumstances of several points, and which of them differ."""

    def __init__(self, points: Sequence[Point], taken: Collection[str] = ()) -> None:
        """A dependency whose role is among the `taken` keys, as a metric's name may be, is ROLE_dep."""
        self._taken = taken
        self._cases: dict[object, _Case] = {}
        self._of: dict[int, dict[str, str]] = {}
        of_reads = facts_of_reads(points)
        #: A run in a clean checkout measures one of these just as --commits does. One with edits must say so.
        self._chosen_commits = set(map(chosen_commit, points)) - {None}
        for point in points:
            read = of_reads.get(id(point), {})
            follows = hashes_named_files(point) or point.details.tuned is not None
            key = (point.program, point.target, point.source.hash, point.source.command,
                   point.source.commit, point.source.dirty, *map(PluginUsed.labelled, point.source.plugins),
                   follows and frozenset(point.choices.items()), point.details.tuned and point.details.tuned.id,
                   id(point.features), id(point.deps), duration_of(point), *read.values())  # fmt: skip
            if key not in self._cases:
                self._cases[key] = self._case(point)
                self._cases[key].facts.update(read)
            self._of[id(point)] = self._cases[key].facts
        #: Keys that only some choices bring, such as one runtime's library. To lack one is no difference.
        self._conditional = {PLUGINS}
        for deps in {id(point.deps): point.deps for point in points}.values():
            for role, dep in deps.items():
                if dep.get("when"):
                    self._conditional |= {
                        free_key(role, taken, "dep"),
                        *(_OF_A_DEVICE if "opencl" in dep.get("asked", "") else ()),
                    }
        self.keys = list(dict.fromkeys(name for case in self._cases.values() for name in case.facts))
        self._mark_namesakes()
        #: The keys in which points differ for a reason other than their choices.
        self.differing = [key for key in self.keys if self._varies(key, [])]

    def of(self, point: Point) -> dict[str, str]:
        return self._of[id(point)]

    def _case(self, point: Point) -> _Case:
        deps = {free_key(role, self._taken, "dep"): dep for role, dep in point.deps.items()}
        asked: dict[str, object] = {role: dep.get("asked") for role, dep in deps.items()}
        for name, follows in (("source", hashes_named_files(point)), ("tuned", point.details.tuned is not None)):
            asked[name] = follows and frozenset(point.choices.items())
        facts = facts_of(point)
        if point.source.commit in self._chosen_commits or (self._chosen_commits and point.source.dirty):
            facts[COMMIT] = point.source.commit
            if point.source.dirty:
                facts[DIRTY] = "True"
        facts = {free_key(key, deps): value for key, value in facts.items()}
        facts |= {role: dep_label(dep) for role, dep in deps.items()}
        if plugins := dict(map(PluginUsed.labelled, point.source.plugins)):
            asked[PLUGINS] = frozenset(plugins)
            facts[PLUGINS] = ", ".join(dict.fromkeys(plugins.values()))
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
        for key in sorted(keys, key=lambda key: key != DIRTY):
            if self._varies(key, kept):
                kept.append(key)
        for key in [key for key in kept if key not in ("program", "target", COMMIT, DIRTY)]:
            others = [other for other in kept if other != key]
            kept = kept if self._varies(key, others) else others
        return kept


def facts_of_reads(points: Sequence[Point]) -> dict[int, dict[str, str]]:
    """The `inputs` and variables in which comparable points differ, by each point's id()."""
    groups: dict[object, list[tuple[Point, Reads]]] = defaultdict(list)
    for point in points:
        if reads := point.source.reads:
            groups[point.program, point.target, point.source.command].append((point, reads))
    states: dict[int, int] = {}
    variables: set[str] = set()
    for group in groups.values():
        states |= _number_states(group)
        variables |= _differing_variables(group)
    has_several_states = any(number > 1 for number in states.values())
    facts: dict[int, dict[str, str]] = {}
    if not variables and not has_several_states:
        return facts
    for group in groups.values():
        for point, reads in group:
            facts[id(point)] = {name: reads.variables.get(name) or "unset" for name in sorted(variables)}
            if has_several_states:
                facts[id(point)][INPUTS] = str(states[id(point)])
    return facts


def _number_states(group: Sequence[tuple[Point, Reads]]) -> dict[int, int]:
    """Each point joins the latest state of the files that it agrees with, or starts a new one."""
    states: list[dict[str, str]] = []
    number_of_reads: dict[int, int] = {}
    for point, reads in sorted(group, key=lambda pair: pair[0].created):
        if id(reads) in number_of_reads:
            continue
        digests = {label: digest for label, digest in reads.labelled().items() if not label.startswith("$")}
        if BUILD in digests:  # other flags read other files, and that is no change
            digests[f"{BUILD} {point.source.build} {point.source.hash}"] = digests.pop(BUILD)
        agreeing = []
        for number, state in enumerate(states, 1):
            if all(state.get(label, digest) == digest for label, digest in digests.items()):
                agreeing.append(number)
        if not agreeing:
            states.append({})
        number_of_reads[id(reads)] = agreeing[-1] if agreeing else len(states)
        states[number_of_reads[id(reads)] - 1].update(digests)
    return {id(point): number_of_reads[id(reads)] for point, reads in group}


def _differing_variables(group: Sequence[tuple[Point, Reads]]) -> set[str]:
    """A point lacks a variable if that was unset, but also if nothing that the point read names it."""
    values: dict[str, set[str]] = defaultdict(set)
    first_of_identity: dict[str, Reads] = {}
    differing: set[str] = set()
    for point, reads in group:
        for name, value in reads.variables.items():
            values[name].add(value)
        differing |= first_of_identity.setdefault(point.identity, reads).variables.keys() ^ reads.variables.keys()
    for name, seen in values.items():
        is_always_recorded = not min(seen).startswith("#")
        if len(seen) > 1 or (is_always_recorded and any(name not in reads.variables for _, reads in group)):
            differing.add(name)
    return differing
