"""How large a loss is, and whether it is over a limit. The gates on a comparison and on a history both ask here."""

import math

from ckflow.analysis.ranking import Objective


def loss_between(objective: Objective, old: float, new: float) -> float:
    """How much worse `new` is than `old`, as a share. Any loss from zero is past every limit."""
    sign = objective.sign
    if old > 0 and new > 0:
        return (new - old) / old if sign > 0 else (old - new) / new  # so that 100 to 105 is 5% and no more
    loss = sign * (new - old)
    if old and new:
        return loss / abs(old)
    return math.inf if loss > 0 else 0


def is_over(loss: float, allowed: float) -> bool:
    """Whether a loss is larger than the allowed one. Both are shares.

    A loss of exactly the limit is within it, although in floating point 1.05 - 1 is more than 0.05.
    """
    return loss > allowed and not math.isclose(loss, allowed, rel_tol=1e-12, abs_tol=1e-14)
