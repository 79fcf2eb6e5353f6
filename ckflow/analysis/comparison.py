"""Judging one set of points against another."""

import math
import statistics
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal

from ckflow.analysis.differences import differences
from ckflow.analysis.objectives import Objective, main_objectives, objective_for
from ckflow.analysis.pairing import Pair, latest, pair_up
from ckflow.analysis.ratio import Ratio, ratio_between
from ckflow.analysis.rows import Rows, figure
from ckflow.model.errors import InputError
from ckflow.model.point import Point

Verdict = Literal["better", "worse", "no evidence"]


@dataclass(frozen=True)
class Side:
    name: str
    rows: Rows
    #: The key whose value picked its points, if one did.
    key: str = ""
    is_point: bool = False


@dataclass(frozen=True)
class Judgement:
    before: Point
    after: Point
    objective: Objective
    #: After over before. None where either has no figure.
    ratio: Ratio | None

    @property
    def cost(self) -> Ratio | None:
        """Above 1 where `after` is worse."""
        is_negative = self.ratio and self.before.characteristics[self.objective.metric].median < 0
        return self.ratio and (self.ratio if (self.objective.sign > 0) != is_negative else self.ratio.inverse())

    @property
    def verdict(self) -> Verdict:
        if not (cost := self.cost):
            before, after = (figure(point, self.objective.metric) for point in (self.before, self.after))
            return "worse" if before else "better" if after else "no evidence"
        return "worse" if cost.exceeds(1) else "better" if cost.inverse().exceeds(1) else "no evidence"

    def breaches(self, allowed_percent: float) -> bool:
        """A loss that is sure and too large, a new failure, or a large loss with too few runs to judge."""
        if not (cost := self.cost):
            return self.verdict == "worse"
        return cost.value > 1 + allowed_percent / 100 and (self.verdict == "worse" or cost.low is None)


@dataclass(frozen=True)
class Comparison:
    before: Side
    after: Side
    judgements: list[Judgement]
    unpaired: tuple[list[Point], list[Point]]
    differences: dict[str, tuple[list[str], list[str]]]

    def geometric_means(self) -> dict[tuple[str, str], float]:
        """Of the ratios, by metric and circumstances."""
        ratios = defaultdict(list)
        sides = [(side.rows, side.rows.circumstances()) for side in (self.before, self.after)]
        for one in self.judgements:
            if one.ratio and 0 < one.ratio.value < math.inf:
                labels = [
                    rows.context(point).get(key, "none")
                    for (rows, keys), point in zip(sides, (one.before, one.after), strict=True)
                    for key in keys
                ]
                ratios[one.objective.metric, ", ".join(dict.fromkeys(labels))].append(one.ratio.value)
        return {key: statistics.geometric_mean(values) for key, values in ratios.items()}


def compare(before: Side, after: Side, metrics: Sequence[str] = ()) -> Comparison:
    """By default in the first main metric, and in any exact score that changed."""
    if before.is_point and after.is_point:
        pairs = [(before.rows.points[0], after.rows.points[0])]
    elif not (pairs := pair_up(before.rows, after.rows, {before.key, after.key})):
        raise InputError(
            f"{before.name} and {after.name} have no configuration in common.",
            "To compare two values of a choice: ckflow compare KEY=A KEY=B -e EXPERIMENT",
        )
    objectives = _objectives(before.rows, after.rows, metrics)
    cases = [(pair, goal) for goal in objectives[: len(metrics) or 1] for pair in pairs]
    noisy = len(cases)
    for goal in objectives[len(metrics) or 1 :]:
        cases += [(pair, goal) for pair in pairs if _score_changed(pair, goal.metric)]
    judgements = [Judgement(*pair, goal, _ratio(pair, goal.metric, noisy)) for pair, goal in cases]
    paired = [{id(pair[number]) for pair in pairs} for number in (0, 1)]
    return Comparison(
        before, after, judgements, (_others(before, paired[0]), _others(after, paired[1])), differences(pairs)
    )


def _others(side: Side, paired: Collection[int]) -> list[Point]:
    return [point for point in latest(side.rows) if id(point) not in paired]


def _objectives(before: Rows, after: Rows, metrics: Sequence[str]) -> list[Objective]:
    both = Rows([*after.points, *before.points])
    found = [objective_for(both, name) for name in metrics] or main_objectives(both)
    # A side on which everything failed has no metrics at all.
    common = [goal for goal in found if all(goal.metric in rows.metrics for rows in (before, after) if rows.metrics)]
    if not common or len(common) < len(metrics):
        shared = ", ".join(name for name in before.metrics if name in after.metrics)
        raise InputError(f"only one side has {found[0].metric if not common else ' and '.join(metrics)}.",
                         f"Both have: {shared or 'no metric'}. Choose with --metric.")  # fmt: skip
    return common


def _ratio(pair: Pair, metric: str, comparisons: int) -> Ratio | None:
    before, after = (figure(point, metric) for point in pair)
    if before and after and before.unit != after.unit:
        raise InputError(f"{metric} is in '{before.unit}' on one side and in '{after.unit}' on the other.")
    return ratio_between(pair[1], pair[0], metric, comparisons) if before and after else None


def _score_changed(pair: Pair, metric: str) -> bool:
    """Scores cannot be compared if a count behind them, such as the number of images, differs."""
    before, after = (figure(point, metric) for point in pair)
    counts = [
        {name: one.median for name, one in point.characteristics.items() if one.exact and not one.better}
        for point in pair
    ]
    return bool(before and after and before.exact and before.median != after.median and counts[0] == counts[1])
