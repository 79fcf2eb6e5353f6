"""Matching the points of two selections by their choices, and what differs between the circumstances of a pair."""

import itertools
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from ckflow.analysis.context import EDITS, clock_of, dep_label, facts_of, free_key
from ckflow.analysis.history.commits import COMMIT, SHORT_COMMIT
from ckflow.analysis.rows import Rows
from ckflow.compat.points import comparable_reads, has_same_source, release_of, unstated_choices
from ckflow.schema.point import Point
from ckflow.schema.reads import BUILD, conflicts
from ckflow.schema.values import as_text, describe
from ckflow.util.errors import InputError

Pair = tuple[Point, Point]
MAX_PAIRS = 200_000
_MOST_READS = 5
#: A difference within a pair, but no circumstance: an upgrade splits no series and no table.
RELEASE = "ckflow release"


@dataclass
class Pairing:
    """The pairs of two selections, and what became of their other points."""

    pairs: list[Pair] = field(default_factory=list)
    #: For each side, the points with no partner.
    unpaired: tuple[list[Point], list[Point]] = field(default_factory=lambda: ([], []))
    #: The unpaired points of the second side whose configuration the first has, in other circumstances.
    undecided: list[Point] = field(default_factory=list)


def pair_up(before: Rows, after: Rows, keys: tuple[str, str] = ("", "")) -> Pairing:
    """Pair the current points that agree in every choice that both have.

    Where both span the same programs or boards, points must agree in those too. A single point may be the
    baseline for several, but several are never paired with several. `keys` picked each side's points, and so need
    not agree.
    """
    for rows in (before, after):
        _refuse_twins(rows)
    current = before.points, after.points
    picked = list(zip((before, after), keys, strict=True))
    ignored = {name for rows, key in picked if (name := rows.own_in(key))}
    ignored_choices = {key for rows, key in picked if key in rows.choices}
    subjects = [key for key in _subject_keys(before, after) if key not in ignored]
    matcher = _Matcher(before, after, current, ignored)
    pairing = matcher.pairing
    for (names, earlier), (others, later) in itertools.product(*map(_by_names, current)):
        common = sorted(names & others - ignored_choices)
        partners = _grouped(after, later, common, subjects)
        for key, group in _grouped(before, earlier, common, subjects).items():
            matcher.pair(group, partners.get(key, []))
        if len(pairing.pairs) > MAX_PAIRS:
            raise InputError(f"these sides make over {MAX_PAIRS:,} pairs.", "Narrow them with --where.")
    pairing.pairs = [pair for pair in pairing.pairs if _agree_where_unstated(pair, ignored_choices)]
    for number in range(2):
        paired = {id(pair[number]) for pair in pairing.pairs}
        pairing.unpaired[number].extend(point for point in current[number] if id(point) not in paired)
    return pairing


def _agree_where_unstated(pair: Pair, ignored: Collection[str]) -> bool:
    for point, other in (pair, pair[::-1]):
        for name, value in unstated_choices(point).items():
            if name not in ignored and other.choices.get(name, value) != value:
                return False
    return True


def _refuse_twins(rows: Rows) -> None:
    """Another tool may give one name to two things, and does not say which replaces which."""
    first: dict[object, Point] = {}
    for point in rows.points:
        facts = {key: value for key, value in rows.context(point).items() if key not in EDITS}
        twin = first.setdefault((frozenset(point.choices.items()), frozenset(facts.items()), point.created), point)
        if twin.uid != point.uid:
            raise InputError(
                f"the points {twin.uid} and {point.uid} are both {_title(rows, point)}, and neither is the newer.",
                f"Compare two points by their ids, or leave one out: --where 'uid != \"{twin.uid}\"'",
            )


def _subject_keys(before: Rows, after: Rows) -> list[str]:
    """The keys that say what was measured and where, if a selection spans several and the two share one."""
    keys: list[str] = [key for key in ("program", "command", "target") if key in before.differing + after.differing]
    keys += [key for key in ("platform", "device") if key in before.circumstances() + after.circumstances()]
    return [key for key in keys if _values(before, before.points, key) & _values(after, after.points, key)]


class _Matcher:
    """Pairs the points of one configuration, which may still differ in a dependency or a choice of one side."""

    def __init__(
        self, before: Rows, after: Rows, current: tuple[list[Point], list[Point]], ignored: Collection[str]
    ) -> None:
        self.pairing = Pairing()
        self._before, self._after = before, after
        self._keys = []
        for key in dict.fromkeys([*before.differing, *after.differing]):
            is_shared = _values(before, current[0], key) & _values(after, current[1], key)
            if is_shared and key not in EDITS and key not in ignored:
                self._keys.append(key)
        self._known = set(_grouped(before, current[0], [], self._keys))

    def pair(self, earlier: list[Point], later: list[Point]) -> None:
        """Add the pairs that these points make."""
        baselines = _grouped(self._before, earlier, [], self._keys)
        for circumstances, group in _grouped(self._after, later, [], self._keys).items():
            matches = baselines.get(circumstances, [])
            # Circumstances that the first side never had, such as a newer compiler, must not go unjudged.
            if circumstances not in self._known:
                if len(earlier) == 1 or len(later) == 1:
                    matches = earlier
                else:
                    self.pairing.undecided += group
            if len(matches) > 1 and len(group) > 1:
                raise _ambiguity(self._before, matches, self._after, group)
            self.pairing.pairs += itertools.product(matches, group)


def _ambiguity(before: Rows, earlier: Sequence[Point], after: Rows, later: Sequence[Point]) -> InputError:
    keys = []
    for rows, points in ((before, earlier), (after, later)):
        known = [*rows.choices, *rows.own_keys(rows.differing)]
        varying = [key for key in known if len(set(map(rows.getter(key), points))) > 1]
        keys.append(varying[0] if varying else "uid")
    return InputError(
        f"cannot tell which to pair: for {_title(before, earlier[0])}, A has {len(earlier)} points that differ in "
        f"{keys[0]}, and B has {len(later)} that differ in {keys[1]}.",
        f"Choose one of each, as in: ckflow compare EXPERIMENT:{keys[0]}=VALUE EXPERIMENT:{keys[1]}=VALUE\n"
        "Or narrow both sides with --where.",
    )


def _title(rows: Rows, point: Point) -> str:
    name = rows.context(point).get("command", point.program)
    return f"'{name}' with {describe(point.choices)}" if point.choices else f"'{name}'"


def _values(rows: Rows, points: Sequence[Point], key: str) -> set[str | None]:
    return {rows.context(point).get(key) for point in points}


def _by_names(points: Sequence[Point]) -> list[tuple[frozenset[str], list[Point]]]:
    groups = defaultdict(list)
    for point in points:
        groups[frozenset(point.choices)].append(point)
    return list(groups.items())


def _grouped(
    rows: Rows, points: Sequence[Point], choices: Sequence[str], circumstances: Sequence[str]
) -> dict[tuple[object, ...], list[Point]]:
    groups: dict[tuple[object, ...], list[Point]] = defaultdict(list)
    for point in points:
        key = *(point.choices[name] for name in choices), *map(rows.context(point).get, circumstances)
        groups[key].append(point)
    return groups


def differences(pairs: Sequence[Pair]) -> dict[str, tuple[list[str], list[str]]]:
    """The things that differ within some pair, each with its values in the two selections."""
    found: dict[str, tuple[dict[str, None], dict[str, None]]] = defaultdict(lambda: ({}, {}))
    chosen, taken = {name for pair in pairs for point in pair for name in point.choices}, _own_names(pairs)
    for pair in pairs:
        before, after = map(_circumstances, pair)
        for label, values in _differing_reads(*pair).items():
            before[label], after[label] = values
        is_same_source = has_same_source(*pair)
        if is_same_source:
            before["source"] = after["source"] = ""
        elif is_same_source is None and "source" in after:
            after["source"] += " (hashed in another way)"
        releases = release_of(pair[0]), release_of(pair[1])
        if all(releases):
            before[RELEASE], after[RELEASE] = releases
        before, after = (
            {free_key(key, taken): value for key, value in facts.items()}
            | {free_key(role, chosen, "dep"): label for role, label in _dep_labels(point, other).items()}
            | {name: as_text(value) for name, value in point.choices.items()}
            for facts, point, other in ((before, pair[0], pair[1]), (after, pair[1], pair[0]))
        )
        for key in before | after:
            if before.get(key) != after.get(key):
                found[key][0][before.get(key, "none")] = found[key][1][after.get(key, "none")] = None
    return {key: (list(one), list(other)) for key, (one, other) in found.items()}


def differs(found: Collection[str], pairs: Sequence[Pair], name: str) -> bool:
    """Whether a circumstance, and not a choice or role of its name, is among the `differences` found in some pairs."""
    return free_key(name, _own_names(pairs)) in found


def _own_names(pairs: Sequence[Pair]) -> set[str]:
    """The names that the programs gave, to which a circumstance gives way."""
    names: set[str] = set()
    for before, after in pairs:
        names.update(before.choices, after.choices, _dep_labels(before, after), _dep_labels(after, before))
    return names


def _dep_labels(point: Point, other: Point) -> dict[str, str]:
    """A dependency's content tells it from the other point's of the same name.

    A suite's context is among them, as for an imported point, unless the other was stored without one.
    """
    has_rival_context = other.details.suite_context or other.source.origin
    labels = dict(point.details.suite_context) if has_rival_context else {}
    for role, dep in point.deps.items():
        rival = other.deps.get(role, {})
        own, others = dep.get("fingerprint"), rival.get("fingerprint")
        is_namesake = own and others and own != others and dep_label(dep) == dep_label(rival)
        labels[role] = f"{dep_label(dep)} #{str(own)[:6]}" if is_namesake else dep_label(dep)
    return labels


def _differing_reads(one: Point, other: Point) -> dict[str, tuple[str, str]]:
    """The first few files and variables that two points on one target saw differently."""
    first, second = one.source.reads, other.source.reads
    if not first or not second or one.target != other.target:
        return {}
    first, second = comparable_reads(first, second)
    before, after = first.labelled(), second.labelled()
    labels = [label for label in conflicts(first, second) if label != BUILD or one.identity == other.identity]
    return {label: (before.get(label, "unset"), after.get(label, "unset")) for label in labels[:_MOST_READS]}


def _circumstances(point: Point) -> dict[str, str]:
    clusters = point.features.get("cpu", {}).get("clusters", [])
    more = {
        COMMIT: point.source.commit[:SHORT_COMMIT] + (" with edits" if point.source.dirty else ""),
        "cpu": ", ".join(f"{len(cluster['cpus'])} x {cluster['core']}" for cluster in clusters),
        "os": point.features.get("os", {}).get("name"),
        "clock": clock_of(point),
        "throttled": point.conditions.get("throttled"),
        "swapping": point.conditions.get("swapping"),
        "build flags": " ".join(point.source.flags or []),
        "kernel settings": point.details.settings(),
        **dict(plugin.labelled() for plugin in point.source.plugins),
    }
    return facts_of(point) | {key: as_text(value) for key, value in more.items() if value}
