"""What points are ranked by: objectives, and the Pareto front of several. standings.py does the ranking."""

from collections.abc import Sequence
from dataclasses import dataclass

from ckflow.analysis.rows import Rows, figure, known_figure
from ckflow.analysis.stats.summary import split_tail
from ckflow.schema.point import Point
from ckflow.util.errors import InputError, did_you_mean


@dataclass(frozen=True)
class Objective:
    """A metric, and whether to minimise or maximise it."""

    metric: str
    #: 1 to minimise, -1 to maximise. 0 asks `objective_for` for the metric's own direction.
    sign: int

    @property
    def aim(self) -> str:
        """What is sought, such as "lowest latency_ms"."""
        return f"{'lowest' if self.sign > 0 else 'highest'} {self.metric}"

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
    if not sign and (ways := rows.disputed.get(split_tail(metric)[0])):
        raise InputError(
            f"{metric} is better {' and '.join(f'{way} for {program}' for program, way in ways.items())}.",
            f"Choose one program: --where \"program == '{next(iter(ways))}'\"",
        )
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


def best_first(points: Sequence[Point], objectives: Sequence[Objective]) -> list[Point]:
    """The points that have a figure for every objective, in the order of their costs."""
    ranked = [(costs, point) for point in points if (costs := costs_of(point, objectives))]
    return [point for _, point in sorted(ranked, key=lambda pair: pair[0])]


def pareto_front(points: Sequence[Point], objectives: Sequence[Objective]) -> list[Point]:
    """The points that no other matches in every objective and beats in one, sorted by the first objective."""
    import numpy as np  # slow to import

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
