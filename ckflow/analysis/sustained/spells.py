"""Throttling that comes and goes: the spells of a series that switches between two levels, and their cycles."""

from itertools import pairwise

import numpy as np

from ckflow.analysis.sustained.noise import Floats

#: Two levels are apart by this many times the scatter about them. Noise that is cut in two gives under 3.
APART = 6
#: The fewest values in a spell. Repeated ones need twice as many in all.
SHORTEST_SPELL = 4
#: Cycles are regular if none is over this many times as long as another, nor the last stay as the one before it.
UNEVEN = 1.5


def repeated_spells(costs: Floats, least_change: float) -> list[slice]:
    """Each stay at the worse of two levels, if there are several. One that it began in is not counted."""
    # The median of three leaves out a stray value, and keeps a step sharp.
    padded = np.pad(costs, 1, "reflect")
    smooth = np.median([padded[:-2], costs, padded[2:]], axis=0)
    is_slow = smooth > (smooth.min() + smooth.max()) / 2
    switches = np.flatnonzero(np.diff(is_slow)) + 1
    stays = [slice(*ends) for ends in pairwise([*switches.tolist(), len(costs)]) if is_slow[ends[0]]]
    if len(stays) < 2 or sum(stay.stop - stay.start for stay in stays) < 2 * SHORTEST_SPELL:
        return []
    slow, fast = np.median(smooth[is_slow]), np.median(smooth[~is_slow])
    # A value beside a switch may have some of each level.
    scatter = np.delete(smooth - np.where(is_slow, slow, fast), [*switches, *(switches - 1)])
    return stays if slow - fast > max(least_change, APART * float(np.sqrt(np.mean(scatter**2)))) else []


def cycle_edges(spells: list[slice], edges_s: Floats) -> list[int]:
    """The places between whole cycles, up to the last switch. None unless regular ones fill the later half."""
    if not spells or edges_s[spells[0].start] > edges_s[-1] / 2:
        return []
    size = len(edges_s) - 1
    switches = [place for spell in spells for place in (spell.start, spell.stop) if place < size]
    times_s = edges_s[switches]
    periods_s = times_s[2:] - times_s[:-2]
    is_overdue = edges_s[-1] - times_s[-1] > UNEVEN * (times_s[-2] - times_s[-3])
    if is_overdue or periods_s.max() > UNEVEN * periods_s.min():
        return []
    return switches[::-2][::-1]
