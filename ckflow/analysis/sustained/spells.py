"""Spells: the times for which a figure left its level and then turned back, read off its segments."""

from dataclasses import dataclass, field

import numpy as np

from ckflow.analysis.sustained.cycles import UNEVEN
from ckflow.analysis.sustained.noise import Floats
from ckflow.analysis.sustained.series import LEAST_CHANGE, Level, Series

#: The fewest moments in a spell. Shorter spells count if all of them together have twice this many.
SHORTEST_SPELL = 4
#: It is back at a level if it is within this share of a spell's height from it.
_BACK = 1 / 3


@dataclass(frozen=True)
class Spell:
    """A time for which the figure left its level and then turned back."""

    moments: slice
    #: The median figure in it, and the furthest that it went.
    value: float
    extreme: float


@dataclass
class Spells:
    """The spells of a series. Each list is in order of time."""

    slow: list[Spell] = field(default_factory=list)
    #: Better ones that were shorter than a level that it had held before, and so were no warm-up.
    good: list[Spell] = field(default_factory=list)
    #: Whether slow ones were still coming at the end. The last may then be cut off by it.
    go_on: bool = False


def find_spells(series: Series) -> Spells:
    """The spells of a series that is judged.

    A peak of the costs may be a slow spell. A trough below the usual level is a good spell, or else a warm-up, which
    makes it the usual level from then on.
    """
    fit, found = series.fit, Spells()
    turns = _turns(fit)
    usual, end = series.fitted_start, series.fitted_at(series.size - 1)
    for before, turn, after in zip(turns, turns[1:], turns[2:], strict=False):
        level = series.fitted_at(turn)
        if fit[turn] > fit[before]:
            is_sure = all(series.is_worse(level, series.fitted_at(side)) for side in (before, after))
            # Between two good spells it is only back at its usual level.
            if is_sure and abs(series.cost(level) - series.cost(usual)) >= LEAST_CHANGE:
                found.slow.append(_spell(series, turn, 1, max(fit[before], fit[after])))
        elif series.is_worse(usual, level):
            usual = _level_on_way(series, before, turn, usual)
            spell = _spell(series, turn, -1, -min(fit[before], fit[after], series.cost(usual)))
            length_s = series.length_s(spell.moments)
            if length_s >= _longest_level(series, slice(0, spell.moments.start))[0] or not series.is_worse(end, level):
                usual = level
                continue
            found.good.append(spell)
            # A slow spell that this one only briefly interrupts, and whose level it ends on, was a lasting step.
            left = found.slow[-1].moments if found.slow else slice(0, 0)
            is_level = left.stop > before and abs(fit[before] - fit[-1]) < LEAST_CHANGE
            if is_level and series.length_s(left) > 2 * length_s:
                found.slow.pop()
                usual = end
    if found.slow and _is_warming_up(series, found.slow[0]):
        found.slow.pop(0)
    found.slow, found.good = _without_strays(found.slow), _without_strays(found.good)
    if found.slow:
        _follow_to_end(series, found, turns)
    return found


def _turns(fit: Floats) -> list[int]:
    """The moments of the peaks and troughs, which alternate. The costs leave each but the last by enough to matter."""
    costs = fit.tolist()
    turns: list[int] = []
    lowest = highest = way = 0
    for moment, cost in enumerate(costs):
        if cost < costs[lowest]:
            lowest = moment
        if cost > costs[highest]:
            highest = moment
        if way <= 0 and cost - costs[lowest] >= LEAST_CHANGE:
            turns.append(lowest)
            way, highest = 1, moment
        elif way >= 0 and costs[highest] - cost >= LEAST_CHANGE:
            turns.append(highest)
            way, lowest = -1, moment
    return [*turns, highest if way > 0 else lowest]


def _spell(series: Series, turn: int, sign: int, side: float) -> Spell:
    """The moments around a turn that are clear of `side`, a cost times `sign`, which is 1 at a peak and else -1."""
    heights = sign * series.fit - side
    outside = np.flatnonzero(heights < min(heights[turn] / 2, LEAST_CHANGE))
    first = int(outside[outside < turn].max(initial=-1)) + 1
    moments = slice(first, int(outside[outside > turn].min(initial=series.size)))
    middle = float(np.median(series.costs[moments]))
    # The fit may round off a short spell, and so stop short of its median.
    extreme = sign * max(sign * float(series.fit[turn]), sign * middle)
    return Spell(moments, series.value_of(middle), series.value_of(extreme))


def _level_on_way(series: Series, peak: int, trough: int, usual: Level) -> Level:
    """A better level than the usual one, if it held that on its way to a trough, and for longer than the trough."""
    bottom = _spell(series, trough, -1, -series.fit[trough] - 2 * LEAST_CHANGE).moments
    first = peak + int(np.argmax(series.fit[peak:] < series.cost(usual) - LEAST_CHANGE))
    held_s, moment = _longest_level(series, slice(first, bottom.start))
    level = series.fitted_at(moment)
    is_between = series.is_worse(usual, level) and series.is_worse(level, series.fitted_at(trough))
    return level if is_between and held_s > series.length_s(bottom) else usual


def _longest_level(series: Series, moments: slice) -> tuple[float, int]:
    """The most time that some moments spent near any one level, and a moment at that level."""
    order = moments.start + np.argsort(series.fit[moments])
    if not len(order):
        return 0, moments.start
    costs, times_s = series.fit[order], np.concatenate([[0], np.cumsum(series.lengths_s[order])])
    ends = np.searchsorted(costs, costs + LEAST_CHANGE)
    held_s = times_s[ends] - times_s[:-1]
    first = int(np.argmax(held_s))
    return float(held_s[first]), int(order[(first + ends[first]) // 2])


def _is_warming_up(series: Series, spell: Spell) -> bool:
    """Whether a slow spell came before any level was held, and gave way to a better one than the start."""
    after = series.fitted_at(min(spell.moments.stop + SHORTEST_SPELL, series.size - 1))
    return bool(spell.moments.start < SHORTEST_SPELL) and series.is_worse(series.fitted_start, after)


def _without_strays(spells: list[Spell]) -> list[Spell]:
    sizes = [spell.moments.stop - spell.moments.start for spell in spells]
    if sum(sizes) >= 2 * SHORTEST_SPELL:
        return spells
    return [spell for spell, size in zip(spells, sizes, strict=True) if size >= SHORTEST_SPELL]


def _follow_to_end(series: Series, found: Spells, turns: list[int]) -> None:
    """Slow spells go on if it ends at one of their two levels, and has not stayed there for unusually long."""
    fit, latest = series.fit, found.slow[-1].moments
    peak = next(turn for turn in turns if turn >= latest.start)
    high, low = fit[peak], fit[turns[turns.index(peak) - 1]]
    switches_s = series.edges_s[[edge for spell in found.slow for edge in (spell.moments.start, spell.moments.stop)]]
    longest_s, room = UNEVEN * float(np.diff(switches_s).max()), _BACK * (high - low)
    # The end may also cut off the rise or the fall of one.
    is_on_way = len(found.slow) > 1 and bool(series.segments[-1].change) and low < fit[-1] < high
    if turns[-2] > peak and fit[turns[-1]] > fit[turns[-2]]:
        last = _spell(series, turns[-1], 1, fit[turns[-2]])
        if (is_on_way or abs(fit[turns[-1]] - high) < room) and series.length_s(last.moments) <= longest_s:
            found.slow.append(last)
            found.go_on = True
    elif is_on_way or (len(found.slow) > 1 and abs(fit[-1] - low) < room):
        found.go_on = bool(series.whole_s - switches_s[-1] <= longest_s)
