"""Scores, such as an accuracy, that are far below those of like points: the mark of a broken library or driver."""

import statistics
from collections import defaultdict
from collections.abc import Sequence

from ckflow.model.point import Point

FAR_BELOW = 0.75


def suspects(points: Sequence[Point], scores: Sequence[str]) -> dict[str, str]:
    """A warning for each such point, by its id."""
    alike: dict[object, list[Point]] = defaultdict(list)
    for point in points:
        if point.status == "ok":
            alike[point.program, frozenset(point.choices.items())].append(point)
    found: dict[str, str] = {}
    for group in alike.values():
        for name in reversed(scores):
            values = {point.uid: point.characteristics[name].median for point in group if name in point.characteristics}
            usual = statistics.median_high(values.values() or [0])
            found |= {
                uid: f"suspect: {name} is {value:.3g} where the same choices otherwise score {usual:.3g}. "
                "Its library, weights or data may be broken."
                for uid, value in values.items()
                if 0 <= value < FAR_BELOW * usual
            }
    return found
