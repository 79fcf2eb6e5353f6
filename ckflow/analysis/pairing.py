"""Matching the points of two sides by their choices."""

import itertools
from collections import defaultdict
from collections.abc import Collection, Sequence

from ckflow.analysis.rows import Rows
from ckflow.model.errors import InputError
from ckflow.model.point import Point

Pair = tuple[Point, Point]
MAX_PAIRS = 200_000


def latest(rows: Rows) -> list[Point]:
    """A configuration that was measured twice in the same circumstances counts once."""
    return list(
        {
            (frozenset(point.choices.items()), frozenset(rows.context(point).items())): point
            for point in sorted(rows.points, key=lambda point: point.created)
        }.values()
    )


def pair_up(before: Rows, after: Rows, ignored: Collection[str] = ()) -> list[Pair]:
    """Two points match if they agree in every choice that both have.

    Where the sides span the same boards or libraries, they must agree in those too. Where only one side spans
    several, each of its points meets the other side's one.
    """
    shared = [
        key
        for key in dict.fromkeys([*before.circumstances(), *after.circumstances()])
        if key not in ignored and _values(before, key) & _values(after, key)
    ]
    pairs: list[Pair] = []
    for (names, earlier), (others, later) in itertools.product(_by_names(before), _by_names(after)):
        common = sorted(names & others - set(ignored))
        waiting = defaultdict(list)
        for point in later:
            waiting[_key(after, point, common, shared)].append(point)
        for point in earlier:
            pairs += [(point, match) for match in waiting[_key(before, point, common, shared)]]
            if len(pairs) > MAX_PAIRS:
                raise InputError(f"these sides make over {MAX_PAIRS:,} pairs.", "Narrow them with --where.")
    return pairs


def _values(rows: Rows, key: str) -> set[str | None]:
    return {rows.context(point).get(key) for point in rows.points}


def _by_names(rows: Rows) -> list[tuple[frozenset[str], list[Point]]]:
    groups = defaultdict(list)
    for point in latest(rows):
        groups[frozenset(point.choices)].append(point)
    return list(groups.items())


def _key(rows: Rows, point: Point, choices: Sequence[str], circumstances: Sequence[str]) -> tuple[object, ...]:
    return *(point.choices[name] for name in choices), *map(rows.context(point).get, circumstances)
