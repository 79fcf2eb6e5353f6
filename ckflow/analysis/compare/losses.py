"""How much worse the second point of a pair is."""

import math
from collections.abc import Iterable

from ckflow.analysis.compare.comparison import Judgement
from ckflow.analysis.loss import loss_between
from ckflow.analysis.rows import known_figure


def median_loss(one: Judgement) -> float:
    """How much worse a pair's second median is, as a share. A lost figure is an infinite loss."""
    if not one.shift:
        return {"worse": math.inf, "better": -math.inf}.get(one.verdict, 0)
    old, new = (known_figure(point, one.objective.metric).median for point in (one.before, one.after))
    return loss_between(one.objective, old, new)


def worst_first(judgements: Iterable[Judgement]) -> list[Judgement]:
    """The worse pairs, then the better ones, then the rest, each from the largest loss to the largest gain."""
    order = ["worse", "better", "no evidence", "same"]
    return sorted(judgements, key=lambda one: (order.index(one.verdict), -median_loss(one)))


def largest_loss(one: Judgement) -> float:
    """The largest loss, as a share, that a pair's interval allows. It is infinite where there is no interval."""
    worst = one.shift.times(one.objective.sign).high if one.shift else None
    if worst is None:
        return math.inf
    if not one.difference:
        return math.expm1(min(worst, 700))
    old = known_figure(one.before, one.objective.metric).median
    return loss_between(one.objective, old, old + one.objective.sign * worst)
