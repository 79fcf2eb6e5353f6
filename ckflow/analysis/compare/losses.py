"""How much worse the second point of a pair is."""

import math
from collections.abc import Iterable

from ckflow.analysis.compare.comparison import Judgement
from ckflow.analysis.ranking import Objective
from ckflow.analysis.rows import known_figure


def loss_between(objective: Objective, old: float, new: float) -> float:
    """How much worse `new` is than `old`, as a share. Any loss from zero is past every limit."""
    sign = objective.sign
    if old > 0 and new > 0:
        return (new - old) / old if sign > 0 else (old - new) / new  # so that 100 to 105 is 5% and no more
    loss = sign * (new - old)
    if old and new:
        return loss / abs(old)
    return math.inf if loss > 0 else 0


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
