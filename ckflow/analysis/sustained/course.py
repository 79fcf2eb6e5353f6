"""The course of one metric over a timeline: what lasts, and whether and when it changed."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from ckflow.analysis.sustained.cycles import cycle_edges
from ckflow.analysis.sustained.noise import BATCHES, ERRORS_95, Noise, batch_margin
from ckflow.analysis.sustained.segments import SHORTEST_SLOPE, fit_segment
from ckflow.analysis.sustained.series import (
    ERRORS_AT_END,
    HALF,
    LEAST_CHANGE,
    QUARTER,
    SURE_CHANGE,
    WIDEST,
    Level,
    Series,
)
from ckflow.analysis.sustained.spells import SHORTEST_SPELL, Spells, find_spells
from ckflow.schema.timeline import weighted_mean

#: The least change across the later half that counts as not settled, as a logarithm.
UNSETTLED = math.log(1.02)
#: It has settled at a level that it held, in the later half, for this share of the whole time.
SETTLED = 1 / 8
#: A level was held if it lasted for this share of the moments.
HELD = 1 / 12
#: Spells that take this share of the time are a warning.
LONG_SPELL = 1 / 8
#: The sustained figure is over this many whole cycles, if there are so many, even if they begin before the later half.
FEWEST_CYCLES = 3
#: Spells at uneven times are how the work runs if this many begin in the later half.
FEWEST_UNEVEN = 3
#: A stray that is this much worse than its neighbours is a stall, however large the others, as a logarithm.
STALL = math.log(2)


@dataclass(frozen=True)
class Slowdown:
    """A lasting loss."""

    before: Level
    after_s: float
    interval: tuple[float, float]


@dataclass(frozen=True)
class Stalls:
    """Strays that are so slow that they make the sustained figure worse."""

    moments: list[int]
    #: The sustained figure as it would be without them.
    without: float


class Course(Series):
    """A series, with what is read off it: its sustained figure, its spells and any lasting slowdown."""

    @cached_property
    def spells(self) -> Spells:
        return find_spells(self)

    @cached_property
    def _cycles(self) -> list[int]:
        """The moments between the whole cycles that show what lasts. Empty unless it swings again and again."""
        edges = []
        if self.spells.go_on:
            edges = cycle_edges([spell.moments for spell in self.spells.slow], self.edges_s)
        if not edges and self.repeats_after:
            edges = list(range(self.size, self.searched_for_cycles.start - 1, -self.repeats_after))[::-1]
        later = sum(edge >= self.last(HALF).start for edge in edges)
        return edges[-max(later, FEWEST_CYCLES + 1) :]

    @property
    def has_cycles(self) -> bool:
        return bool(self._cycles)

    @cached_property
    def comes_and_goes(self) -> bool:
        """Whether it keeps switching between levels until the end, so that their mean is what lasts."""
        later = sum(spell.moments.start >= self.last(HALF).start for spell in self.spells.slow)
        return self.has_cycles or (self.spells.go_on and later >= FEWEST_UNEVEN)

    @property
    def can_show_settling(self) -> bool:
        """False if it switches between levels to the end, and those neither surely changed nor surely held."""
        if not self.comes_and_goes or self.drift:
            return True
        edges = self._cycles
        if len(edges) <= FEWEST_CYCLES or abs(self.possible_drift) > LEAST_CHANGE:
            return False
        # A slow phase does little of the work, so it can get much worse before the mean shows it.
        first, last = (self.fit[begin:end].max() for begin, end in (edges[:2], edges[-2:]))
        return bool(abs(last - first) < LEAST_CHANGE)

    @cached_property
    def drift(self) -> float:
        """How much worse it got in the later half, if that had not ended, as a logarithm. 0 if too little."""
        if len(self._cycles) <= FEWEST_CYCLES:
            return self._drift_of_slope()
        change, by_chance = self._change_of_cycles
        return change if abs(change) > max(UNSETTLED, by_chance) else 0

    @cached_property
    def possible_drift(self) -> float:
        """The drift, or else a change that may be chance: of its cycles or spells, or to a level that came late."""
        change = self.drift
        if (cycles := len(self._cycles) - 1) >= FEWEST_CYCLES:
            # The middles of the first two and the last two are two cycles closer than the ends.
            change = self._change_of_cycles[0] * cycles / (cycles - 2)
        elif self.comes_and_goes and not self.has_cycles:
            change = self.cost(self.level(self.last(QUARTER))) - self.cost(self.sustained)
        elif self.late_change_s is not None:
            change = self.cost(self.end) - self.cost(self.sustained)
        return change if abs(change) > UNSETTLED else 0

    @cached_property
    def _change_of_cycles(self) -> tuple[float, float]:
        """How much worse the last two cycles are than the first two, and how much of that chance could make."""
        edges = self._cycles
        first = self._over_two_cycles(slice(edges[0], edges[2]))
        last = self._over_two_cycles(slice(edges[-3], edges[-1]))
        # Each of a cycle's two switches is known only to a moment.
        by_switches = 2 * math.expm1(min(np.ptp(self.costs[last.moments]), WIDEST)) / (edges[-1] - edges[-3])
        return self.cost(last) - self.cost(first), by_switches + math.hypot(first.margin or 0, last.margin or 0)

    def _over_two_cycles(self, moments: slice) -> Level:
        """Their figure, with weights that fall to 0 at both ends, so that it matters little where those are cut."""
        ends_s = np.linspace(self.edges_s[moments.start], self.edges_s[moments.stop], 3)
        times_s = self.edges_s[moments] + self.lengths_s[moments] / 2
        weights = self.counts[moments] * np.interp(times_s, ends_s, [0, 1, 0])
        value = weighted_mean(self.values[moments].tolist(), weights.tolist(), is_rate=self.is_rate)
        return Level(moments, value, ERRORS_95 * self.error(moments))

    def _drift_of_slope(self) -> float:
        segment = self.last_segment
        has_turned_back = (segment.last - self.fit[-1]) * np.sign(segment.change) > LEAST_CHANGE
        if self.comes_and_goes or not segment.change or has_turned_back:
            return 0
        # A curve that flattens is steeper over a whole segment than over its part in the later half.
        moments = slice(max(segment.moments.start, self.last(HALF, SHORTEST_SLOPE + 2).start), segment.moments.stop)
        change = fit_segment(self.costs, moments, is_slope=True).change
        # A figure that wanders one way from its level may go as far the other way.
        by_chance = max(SURE_CHANGE * ERRORS_AT_END * self.error(segment.moments), min(2 * self.wander, LEAST_CHANGE))
        is_sure = abs(segment.change) > by_chance
        return change if is_sure and abs(change) > UNSETTLED and change * segment.change > 0 else 0

    def _away(self, distance: float) -> NDArray[np.intp]:
        """The moments of the later half whose cost is further than this from the last one's.

        Slow spells that went back to the level before them are left out. They may come again, and so belong in the
        sustained figure.
        """
        is_away = abs(self.fit - self.fit[-1]) > distance
        slow = self.spells.slow
        ends_in_one = bool(slow) and slow[-1].moments.stop == self.size  # which may be what lasts
        for spell in [] if ends_in_one else slow:
            before, after = max(spell.moments.start - 2, 0), min(spell.moments.stop + 1, self.size - 1)
            if abs(self.fit[before] - self.fit[after]) < LEAST_CHANGE:
                is_away[max(spell.moments.start - 1, 0) : spell.moments.stop + 1] = False
        # Fewer than three together are strays, and no other level.
        away = np.flatnonzero(is_away[2:] & is_away[1:-1] & is_away[:-2]) + 2
        return away[away >= int(self.last(HALF).start)]

    @cached_property
    def late_change_s(self) -> float | None:
        """When it came to its last level, if that was too late to tell whether it would stay."""
        is_there = abs(self.fit - self.fit[-1]) <= UNSETTLED
        later = self.last(HALF)
        if self.drift or self.comes_and_goes or self.lengths_s[later] @ is_there[later] >= SETTLED * self.whole_s:
            return None
        return float(self.edges_s[np.flatnonzero(~is_there).max(initial=0) + 1])

    @property
    def has_settled(self) -> bool:
        return not self.drift and self.late_change_s is None

    @property
    def _sustained_moments(self) -> slice:
        """The later half, without what a lasting change has left behind. Or else whole cycles."""
        if self.is_judged and self.has_cycles:
            return slice(self._cycles[0], self._cycles[-1])
        if not self.is_judged or self.comes_and_goes or not len(self._away(UNSETTLED)):
            return self.last(HALF)
        first = self.last(QUARTER).start
        if self.drift:
            first = max(first, self.last_segment.moments.start)
        elif len(self._away(LEAST_CHANGE)):
            first = int(self._away(UNSETTLED)[-1]) + 1
        since, quarter = slice(first, self.size), self.last(QUARTER)
        # A brief last level may not last. It stands only as the worse figure, and not for a lone moment.
        is_worse = self.size - first > 1 and self.costs[since].mean() > self.costs[quarter].mean()
        return since if first <= self.last(SETTLED).start or is_worse else quarter

    @cached_property
    def sustained(self) -> Level:
        """All the work over all the time, in the moments that show what lasts."""
        moments = self._sustained_moments
        value, counts = self.figure(moments), self.counts[moments]
        if not self.is_judged:
            return Level(moments, value)
        values = self.values[moments]
        if self.drift and moments.start >= self.last_segment.moments.start:
            # A slope is no noise.
            slope = self.fit[moments] - self.fit[moments].mean()
            values = values * np.exp(slope if self.higher_is_better else -slope)
        if len(counts) < BATCHES:  # too few to show their own noise
            return Level(moments, value, ERRORS_95 * max(self.error(moments), float(np.std(np.log(values)))))
        shares = value / values if self.is_rate else values / value
        # What each moment adds to the error of the weighted mean.
        residuals = (shares - np.average(shares, weights=counts)) * counts / counts.mean()
        if self.has_cycles:
            # What comes again in each cycle is no noise, but a cycle's ends are known only to a moment.
            cuts = [edge - moments.start for edge in self._cycles[1:-1]]
            margin = math.hypot(batch_margin(residuals, cuts), float(np.ptp(residuals)) / len(residuals))
        else:
            margin = max(batch_margin(residuals), ERRORS_95 * Noise.of(residuals).error(len(residuals)))
        return Level(moments, value, margin)

    @cached_property
    def end(self) -> Level:
        """The figure that it had come to, which is the sustained one unless it was still changing or had recovered."""
        moments, value = self.sustained.moments, self.sustained.value
        if self.has_cycles:  # the swing is known, and so only noise could make a loss of it
            return Level(moments, value, min(self.sustained.margin or 0, ERRORS_95 * self.error(moments)))
        if self.comes_and_goes:  # narrowed so that `is_worse` asks only that the loss be beyond the 95% interval
            return Level(moments, value, (self.sustained.margin or 0) * ERRORS_95 / SURE_CHANGE)
        last = self.fitted_at(self.size - 1)
        if self.drift or abs(self.cost(last) - self.cost(self.sustained)) > UNSETTLED:
            value = last.value
        return Level(moments, value, last.margin)

    @cached_property
    def best(self) -> Level:
        """What it warmed up to, if it held a surely better level before the sustained moments. Otherwise the start."""
        start = self.fitted_start
        size = max(int(HELD * self.size), SHORTEST_SPELL)
        if self.has_cycles:
            size = max(size, self._cycles[1] - self._cycles[0])  # the better phase of a cycle is no level
        # A level has no step in it, and is no good spell.
        earlier = self.fit[: self.sustained.moments.start].copy()
        earlier[1:][abs(np.diff(earlier)) > LEAST_CHANGE] = np.inf
        for spell in self.spells.good:
            earlier[spell.moments] = np.inf
        sums = np.convolve(earlier, np.ones(size), "valid") if len(earlier) >= size else np.array([np.inf])
        if np.isfinite(sums.min()):
            first = int(np.argmin(sums.round(9)))
            level = self.fitted(slice(first, first + size))
            if self.is_worse(start, level):
                return level
        # The measured start stands, unless its noise hides a loss that the fitted one shows.
        is_hidden = self.is_worse(self.end, start) and not self.is_worse(self.end, self.start)
        return start if is_hidden else self.start

    @cached_property
    def slowdown(self) -> Slowdown | None:
        """The lasting loss from what it warmed up to, or else from the start."""
        before = self.best
        if not self.is_worse(self.end, before):
            return None
        cost, margin = self.cost(before), before.margin or 0
        first = self._last_recovery(before)
        # Noise alone must not cross the line, where the loss is large enough to draw it higher.
        rise = max(LEAST_CHANGE, min((self.cost(self.end) - cost) / 2, margin))
        crossing = min(self.crossing(cost + rise, first), self.size - 1)
        after_s = max(float(self.edges_s[crossing]), self._shortest_s)
        latest_s = float(self.edges_s[min(self.crossing(cost + rise + margin, first) + 1, self.size)])
        held = self.level(slice(first, max(crossing, first + 1)))  # all that came before it, which is less noisy
        earliest_s = self._earliest_s(min(cost, self.cost(held)) - (held.margin or 0), first)
        return Slowdown(before, after_s, (min(earliest_s, after_s), max(latest_s, after_s)))

    def _last_recovery(self, before: Level) -> int:
        """The moment from which to look for a lasting loss: a spell that passed was not its beginning.

        It passed if the figure then held its level for half as long as the spell took.
        """
        first: int = before.moments.start
        if not self.comes_and_goes:
            for spell in self.spells.slow:
                needed = max(SHORTEST_SPELL, (spell.moments.stop - spell.moments.start) // 2)
                after = self.fit[spell.moments.stop :][: needed + 1]
                if (after < self.cost(before) + LEAST_CHANGE).sum() >= needed:
                    first = max(first, spell.moments.stop)
        return first

    def _earliest_s(self, cost: float, first: int) -> float:
        """The soonest that a loss from this cost may have come."""
        moment = self.crossing(cost + LEAST_CHANGE, first)
        return max(float(self.edges_s[max(moment - 1, 0)]), self._shortest_s)

    @property
    def _shortest_s(self) -> float:
        """Times are compared by their ratio, so none may be 0."""
        return max(float(self.edges_s[1]) / 2, 1e-6)

    @property
    def later_step_s(self) -> float | None:
        """When over half of the loss came at once, if a lesser slowdown came well before that."""
        if not self.slowdown or self.comes_and_goes or self.spells.slow or self.spells.good:
            return None
        # A step may fall within a moment, and so take two.
        steps = self.fit[2:] - self.fit[:-2]
        moment = int(np.argmax(steps)) + 1
        is_later = self.edges_s[max(moment - SHORTEST_SPELL, 0)] >= self.slowdown.after_s
        if not is_later or steps.max() <= (self.cost(self.end) - self.cost(self.slowdown.before)) / 2:
            return None
        return float(self.edges_s[moment + int(self.fit[moment] - self.fit[moment - 1] < steps.max() / 2)])

    @property
    def extremes(self) -> list[Level]:
        """The best and the worst figure of the segments that are too long to be strays."""
        held = [segment.moments for segment in self.segments if segment.size >= SHORTEST_SPELL]
        levels = [self.fitted_at(moment) for own in held for moment in (own.start, own.stop - 1)]
        return [min(levels, key=self.cost), max(levels, key=self.cost)] if levels else []

    @property
    def sped_up(self) -> bool:
        starts = self.start, self.fitted_start
        is_gain = self.cost(self.start) - self.cost(self.end) >= LEAST_CHANGE
        is_sure = is_gain and any(self.is_worse(start, self.end) for start in starts)
        return is_sure and not self.has_cycles and not self.slowdown and not self.seems_slower

    @property
    def has_long_spells(self) -> bool:
        """Whether there was no lasting loss, but spells took too much of the time to leave aside."""
        slow_s = sum(self.length_s(spell.moments) for spell in self.spells.slow)
        return not self.slowdown and bool(self.spells.slow) and slow_s >= LONG_SPELL * self.whole_s

    @property
    def spells_spoil_figure(self) -> bool:
        """Whether spells that have passed make the sustained figure much worse than the level that it ends on."""
        has_one = any(spell.moments.stop > self.sustained.moments.start for spell in self.spells.slow)
        return has_one and self.cost(self.sustained) - self.cost(self.end) >= LEAST_CHANGE

    @cached_property
    def stalls(self) -> Stalls | None:
        """The segments pass over a stray, however long it took. This is what they thus leave unsaid."""
        moments = self.sustained.moments
        fitted = [self.value_of(cost) for cost in self.fit[moments].tolist()]
        without = Level(moments, weighted_mean(fitted, self.counts[moments].tolist(), is_rate=self.is_rate))
        if self.has_cycles or not self.is_worse(self.level(moments), without):
            return None
        heights = self.costs - self.fit
        heights[: self.start.moments.start] = 0  # a cold first moment
        least = min(heights[moments].max() / 2, STALL)
        return Stalls(np.flatnonzero(heights > least).tolist(), without.value)

    @property
    def seems_slower(self) -> bool:
        return self.cost(self.end) - self.cost(self.best) >= LEAST_CHANGE

    @property
    def unsure_from_s(self) -> float | None:
        """If it had long spells or stalls, or seems to have slowed but not surely: the soonest that this began."""
        firsts = [self.spells.slow[0].moments.start] if self.has_long_spells else []
        if self.stalls and not self.slowdown:
            firsts.append(self.stalls.moments[0])
        if firsts:
            return max(float(self.edges_s[min(firsts)]), self._shortest_s)
        if self.slowdown or not self.seems_slower:
            return None
        return self._earliest_s(self.cost(self.best) - (self.best.margin or 0), self.best.moments.start)

    def hidden_loss(self) -> float:
        """The largest loss that the intervals allow, as a share."""
        margin = math.hypot(self.best.margin or 0, self.end.margin or 0)
        return math.expm1(min(self.cost(self.end) - self.cost(self.best) + margin, WIDEST))
