"""The best configuration for each problem."""

from collections.abc import Sequence
from dataclasses import dataclass

from ckflow.analysis.objectives import Objective
from ckflow.model.point import Point


@dataclass(frozen=True)
class Placed:
    """A point among the best, and how far it is behind the leader."""

    point: Point
    is_best: bool
    #: How much worse than the best it is, as a share of the best.
    behind: float


def best_of(points: Sequence[Point], objective: Objective, tolerance: float) -> list[Placed]:
    """The best, then those within `tolerance` of it, as a share.

    The top of many brief trials is partly luck, so where `tune` measured its leaders again, the best is one of those.
    """
    costs = {}
    for point in points:
        cost = objective.cost(point)
        if cost is not None:
            costs[id(point)] = cost
    ranked = sorted((point for point in points if id(point) in costs), key=lambda point: costs[id(point)])
    if not ranked:
        return []
    careful = [point for point in ranked if point.method.get("purpose") != "search"]
    repeated = [point.choices for point in careful if point.method.get("purpose")]
    best = (careful or ranked)[0]
    lowest, placed = costs[id(best)], [Placed(best, True, 0)]
    for point in ranked:
        gap = costs[id(point)] - lowest
        is_outdated = point.method.get("purpose") == "search" and point.choices in repeated
        if point is not best and not is_outdated and gap <= tolerance * abs(lowest):
            placed.append(Placed(point, False, gap / abs(lowest or 1)))
    return placed
