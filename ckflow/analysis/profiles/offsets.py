"""Gains and losses that cancel each other, and so may be the same work in another place."""

import itertools
import math
from collections.abc import Mapping, Sequence

from ckflow.analysis.stats.ratio import Shift
from ckflow.schema.profile import Frame

#: One change is set against at most this many others, from the largest few of the other direction.
_MOST_PARTS, _MOST_TRIED = 4, 10
#: However wide their intervals, changes do not cancel if they leave more than this share of the larger side.
_MOST_LEFT = 1 / 3


def cancelling(changes: Mapping[Frame, Shift]) -> set[Frame]:
    """The frames whose changes cancel, one against one or against several. `changes` has the largest first.

    The fewest that cancel are taken first, so that a small change is not lost in the noise of a large move.
    Where either of two would cancel a third, both are taken.
    """
    found: set[Frame] = set()
    for parts in range(1, _MOST_PARTS + 1):
        gains = [frame for frame, change in changes.items() if frame not in found and change.value > 0]
        losses = [frame for frame, change in changes.items() if frame not in found and change.value < 0]
        for ones, others in ((gains, losses), (losses, gains)):
            for one, several in itertools.product(ones, itertools.combinations(others[:_MOST_TRIED], parts)):
                if _cancel(changes[one], [changes[frame] for frame in several]):
                    found |= {one, *several}
    return found


def _cancel(one: Shift, several: Sequence[Shift]) -> bool:
    rest = sum(change.value for change in several)
    left = abs(one.value + rest)
    if left > _MOST_LEFT * max(abs(one.value), abs(rest)):
        return False
    return left <= math.hypot(*map(_margin, [one, *several]))


def _margin(change: Shift) -> float:
    assert change.low is not None and change.high is not None
    return (change.high - change.low) / 2
