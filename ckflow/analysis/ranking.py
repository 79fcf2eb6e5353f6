"""Ranking points: by one objective, or by several as a Pareto front, and the best for each problem."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ckflow.analysis.rows import Rows, figure, known_figure
from ckflow.schema.point import Point
from ckflow.util.errors import InputError, did_you_mean


@dataclass(frozen=True)
class Objective:
    """A metric, and whether to minimise or maximise it."""

    metric: str
    #: 1 to minimise, -1 to maximise.
    sign: int

    def cost(self, point: Point) -> float | None:
        """The point's median, signed so that lower is better. None if it lacks the metric."""
        measured = figure(point, self.metric)
        return self.sign * measured.median if measured else None

    def span(self, point: Point) -> list[float]:
        """The lowest and highest cost that its interval allows."""
        measured = known_figure(point, self.metric)
        return sorted(self.sign * end for end in measured.ci or (measured.median, measured.median))


def costs_of(point: Point, objectives: Sequence[Objective]) -> list[float] | None:
    """A point's cost under each objective, or None if it lacks one of the metrics."""
    costs = []
    for objective in objectives:
        cost = objective.cost(point)
        if cost is None:
            return None
        costs.append(cost)
    return costs


def stated_objectives(minimize: Sequence[str], maximize: Sequence[str]) -> list[Objective]:
    """The objectives that --minimize and --maximize name."""
    both = set(minimize) & set(maximize)
    if both:
        raise InputError(f"{min(both)} cannot be both minimised and maximised.")
    return [*(Objective(name, 1) for name in minimize), *(Objective(name, -1) for name in maximize)]


def objective_for(rows: Rows, metric: str, sign: int = 0) -> Objective:
    """The objective for a metric: in its own direction, unless `sign` gives one."""
    if metric not in rows.with_tails:
        raise InputError(
            f"these points have no metric '{metric}'.{did_you_mean(metric, rows.metrics)}",
            f"They have: {', '.join(rows.metrics) or 'none, because none is ok'}",
        )
    rows.warn_of_missing_tail(metric)
    if not sign and not rows.with_tails[metric].better:
        raise InputError(f"{metric} does not say which way is better.", f"Say it: --minimize or --maximize {metric}")
    return Objective(metric, sign or (1 if rows.with_tails[metric].better == "lower" else -1))


def main_objectives(rows: Rows) -> list[Objective]:
    """What `tune` sought, then the main metrics that have a direction."""
    sought: dict[str, int] = next(
        (point.method.objectives for point in rows.points[::-1] if point.method.objectives), {}
    )
    names = [name for name in rows.main_metrics() if rows.metrics[name].better and name not in sought]
    found = [objective_for(rows, name, sought.get(name, 0)) for name in [*sought, *names] if name in rows.with_tails]
    if not found:
        raise InputError(
            "none of these points is ok and has a metric with a direction.",
            "Give one: --minimize METRIC or --maximize METRIC" if rows.metrics else "",
        )
    return found


def pareto_front(points: Sequence[Point], objectives: Sequence[Objective]) -> list[Point]:
    """The points that no other matches in every objective and beats in one, sorted by the first objective."""
    ranked = []
    for point in points:
        costs = costs_of(point, objectives)
        if costs:
            ranked.append((costs, point))
    ranked.sort(key=lambda pair: pair[0])
    front: list[Point] = []
    kept = np.empty((0, len(objectives)))
    for costs, point in ranked:
        if not ((kept <= costs).all(axis=1) & (kept < costs).any(axis=1)).any():
            front.append(point)
            kept = np.vstack([kept, costs])
    return front


def near_front(points: Sequence[Point], front: Sequence[Point], objectives: Sequence[Objective]) -> list[Point]:
    """The points off the front that would be on it at the best end of their intervals, were it at its worst."""
    worst = np.array([[objective.span(point)[1] for objective in objectives] for point in front])
    on_front, near = set(map(id, front)), []
    for point in points:
        if id(point) not in on_front and costs_of(point, objectives):
            best = [objective.span(point)[0] for objective in objectives]
            if not ((worst <= best).all(axis=1) & (worst < best).any(axis=1)).any():
                near.append(point)
    return near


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
    careful = [point for point in ranked if point.method.purpose != "search"]
    repeated = [point.choices for point in careful if point.method.purpose]
    best = (careful or ranked)[0]
    lowest, placed = costs[id(best)], [Placed(best, True, 0)]
    for point in ranked:
        gap = costs[id(point)] - lowest
        is_outdated = point.method.purpose == "search" and point.choices in repeated
        if point is not best and not is_outdated and gap <= tolerance * abs(lowest):
            placed.append(Placed(point, False, gap / abs(lowest or 1)))
    return placed
