"""The course of one metric over a timeline: where it began, where it ended, and whether and when it changed."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ckflow.analysis.sustained.noise import (
    BATCHES,
    ERRORS_95,
    FEWEST_FOR_CYCLES,
    Floats,
    Noise,
    Trend,
    batch_margin,
    best_step,
    calm_jitter,
    cycle_length,
    jitter,
    lasting_rise,
    squares_about,
)
from ckflow.analysis.sustained.spells import SHORTEST_SPELL, cycle_edges, repeated_spells
from ckflow.schema.timeline import ByMoment, Timeline, weighted_mean

#: The start is the moments that end within this time, which has some room for a late one.
START_S = 0.6
#: With fewer moments that have a figure, noise cannot be told from change.
FEWEST_MOMENTS = 12
#: The least change that counts as slowing, and the least across the later half that counts as not settled.
SLOWER, UNSETTLED = 1.05, 1.02
#: The standard errors that make a change sure. Many spans and steps are tried, so it is well over 2.
SURE_CHANGE, SURE_TREND = 3.3, 3.5
#: The noise at the start is judged by this many of the first moments, which a long timeline has not joined.
EARLY_MOMENTS = 60
#: A spell is looked for in this share of the moments.
SPELL = 1 / 20
#: A level was held if it lasted for this share of the moments.
HELD = 1 / 12
#: Spells that take this share of the time are a warning.
LONG_SPELL = 1 / 8
#: The shares of the time, at the end, that the sustained figure is over.
HALF, QUARTER = 1 / 2, 1 / 4
#: The sustained figure is over this many whole cycles, if there are so many, even if they begin before the later half.
FEWEST_CYCLES = 3
#: The quantiles that cycles are said to swing between.
SWING = (0.05, 0.95)
#: The first moment is cold if it is worse than this many after it.
_WARM_MOMENTS = 3
#: Later noise that is over this many times the early noise came with the throttling.
_MOST_LATER_NOISE = 3
_USUAL_CORRELATION = 0.8
#: The largest margin that is stored, so that an interval stays finite, as a logarithm.
_WIDEST = 10
_LEAST_CHANGE = math.log(SLOWER)


@dataclass(frozen=True)
class Level:
    """The figure over some neighbouring moments."""

    moments: slice
    value: float
    #: Half the width of its 95% interval, as a logarithm. None if that cannot be told.
    margin: float | None = None

    @property
    def interval(self) -> tuple[float, float] | None:
        if self.margin is None:
            return None
        factor = math.exp(min(self.margin, _WIDEST))
        return self.value / factor, self.value * factor


@dataclass(frozen=True)
class Slowdown:
    """A lasting loss."""

    before: Level
    after_s: float
    interval: tuple[float, float]


def _noise_with_jitter(seen: float) -> Noise:
    """As much wander as this jitter could come with."""
    return Noise(seen / math.sqrt(1 - _USUAL_CORRELATION), _USUAL_CORRELATION)


class Course:
    """One metric's moments, without those that have no figure. There must be one."""

    def __init__(self, timeline: Timeline, column: ByMoment, *, is_rate: bool, higher_is_better: bool) -> None:
        self.is_rate, self.higher_is_better = is_rate, higher_is_better
        #: Their places in the timeline.
        self.places = [place for place, value in enumerate(column) if value is not None]
        self.values: Floats = np.array([column[place] for place in self.places], dtype=float)
        self.counts: Floats = np.maximum(np.array(timeline.counts, dtype=float)[self.places], 1)
        #: When each began, and when the last ended.
        self.edges_s: Floats = np.array([0, *(timeline.elapsed_s[place] for place in self.places)], dtype=float)
        self.lengths_s: Floats = np.diff(self.edges_s)
        self.size = len(self.places)
        self.is_positive = bool(self.values.min() > 0)
        #: Whether there is enough to tell noise from change. Without that, only `start` and `sustained` have a meaning.
        self.is_judged = self.is_positive and self.size >= FEWEST_MOMENTS

    @cached_property
    def costs(self) -> Floats:
        """The logarithm of each figure, with the sign that makes more worse."""
        return -np.log(self.values) if self.higher_is_better else np.log(self.values)

    def cost(self, level: Level) -> float:
        return -math.log(level.value) if self.higher_is_better else math.log(level.value)

    def _figure(self, moments: slice) -> float:
        return weighted_mean(self.values[moments].tolist(), self.counts[moments].tolist(), is_rate=self.is_rate)

    def _last(self, share: float, fewest: int = 1) -> slice:
        """The moments in this share of the time, at the end, or the last `fewest` if those are more."""
        first = int(np.searchsorted(self.edges_s, (1 - share) * self.edges_s[-1]))
        return slice(max(min(first, self.size - fewest), 0), self.size)

    def _trend(self, share: float) -> Trend:
        return Trend.of(self.costs[self._last(share, FEWEST_MOMENTS // 2)])

    def length_s(self, level: Level) -> float:
        return float(self.lengths_s[level.moments].sum())

    @cached_property
    def start(self) -> Level:
        """The figure in the first half second, without a first moment that was cold."""
        first = 0
        if self.size > 2 and self.is_positive:
            first = int(self.costs[0] - self.costs[1 : 1 + _WARM_MOMENTS].max() > _LEAST_CHANGE)
        end = int(np.searchsorted(self.edges_s, self.edges_s[first] + START_S, side="right")) - 1
        moments = slice(first, max(min(end, int(QUARTER * self.size)), first + 1))
        if not self.is_judged:
            return Level(moments, self._figure(moments))
        return self._early_level(moments)

    def _early_level(self, moments: slice) -> Level:
        return Level(moments, self._figure(moments), ERRORS_95 * self._early_noise.error(moments.stop - moments.start))

    @cached_property
    def _early_noise(self) -> Noise:
        """The noise before any throttling."""
        early = self.costs[1 : EARLY_MOMENTS + 1]
        fitted = self._noise_about_fit(early)
        # No fit parts throttling that comes and goes from wander, so allow for as much as the jitter could come with.
        seen = None
        if self.has_cycles or self._repeated:
            seen = min(jitter(early), self._cycle_jitter)
        if (calm := calm_jitter(early)) is not None:
            seen = calm
        if seen is None:
            return fitted
        return min(fitted, _noise_with_jitter(seen), key=lambda noise: noise.deviation)

    def _noise_about_fit(self, early: Floats) -> Noise:
        """Wander that is too slow to show in the early moments may show in the later half."""
        # Heat changes a figure most at first, so the curve is one over the logarithm of time.
        times = np.log(np.arange(len(early)) + 2.0)
        curve = np.polyval(np.polyfit(times, early, 2), times)
        fit = min(curve, best_step(early)[0], key=lambda fit: squares_about(early, fit))
        own, later = Noise.of(early - fit, 3), self._later_trend.noise
        if own.deviation < later.deviation < _MOST_LATER_NOISE * own.deviation:
            return Noise(later.deviation, max(own.correlation, later.correlation))
        return own

    @cached_property
    def _repeated(self) -> list[slice]:
        return repeated_spells(self.costs, _LEAST_CHANGE)

    @cached_property
    def _cycles(self) -> list[int]:
        """The moments between the whole cycles that show what lasts. None unless it swings again and again.

        Long cycles show as repeated spells. Short ones, of any shape, show as a later half that resembles itself.
        """
        edges = cycle_edges(self._repeated, self.edges_s)
        if not edges:
            low, high = np.quantile(self._cycling, SWING)
            length = cycle_length(self._cycling)
            if not length or high - low <= _LEAST_CHANGE:
                return []
            edges = list(range(self.size, self.size - len(self._cycling) - 1, -length))[::-1]
        later = sum(edge >= self._last(HALF).start for edge in edges)
        return edges[-max(later, FEWEST_CYCLES + 1) :]

    @property
    def has_cycles(self) -> bool:
        return bool(self._cycles)

    @property
    def _cycling(self) -> Floats:
        """The costs in which cycles are looked for."""
        return self.costs[self._last(HALF, FEWEST_FOR_CYCLES)]

    @cached_property
    def _cycle_jitter(self) -> float:
        """The noise from one cycle to the next. What comes again in each is not noise."""
        return jitter(self._cycling, cycle_length(self._cycling) or 1)

    @cached_property
    def _later_trend(self) -> Trend:
        return self._trend(HALF)

    @cached_property
    def _later_half_moves(self) -> bool:
        trend = self._later_trend
        return not self.has_cycles and abs(trend.change) > max(math.log(UNSETTLED), SURE_TREND * trend.error)

    @cached_property
    def last_change(self) -> float:
        """How much worse it got over the later half, as a logarithm. 0 if it had settled."""
        if not self._later_half_moves:
            return 0
        change, last = self._later_trend.change, self._trend(QUARTER)
        # A steady slope has half of its change in the last quarter, and a step before that has none.
        has_flattened = abs(last.change) < min(abs(change) / 4, max(math.log(UNSETTLED) / 2, SURE_TREND * last.error))
        return 0 if has_flattened else change

    @cached_property
    def _recovers(self) -> bool:
        """Whether the later half gets better, but only back to what it was before. That is not a warm-up."""
        trend = self._later_trend
        if not self._later_half_moves or trend.change > 0:
            return False
        best = min(map(self.cost, self._levels_until(self._last(HALF).start)))
        return bool(best < trend.fit[0] + trend.change / 2)

    @property
    def _sustained_moments(self) -> slice:
        """The later half, without what a warm-up or a worsening has left behind. Or else whole cycles."""
        if self.is_judged and self.has_cycles:
            return slice(self._cycles[0], self._cycles[-1])
        if not self.is_judged or not self._later_half_moves or self._recovers:
            return self._last(HALF)
        trend, first = self._later_trend, self._last(QUARTER).start
        if trend.change > 0 and trend.after_step is not None:
            first = max(first, self.size - len(trend.fit) + trend.after_step)
        return slice(first, self.size)

    @cached_property
    def sustained(self) -> Level:
        """All the work over all the time, in the moments that show what lasts."""
        moments = self._sustained_moments
        value, counts = self._figure(moments), self.counts[moments]
        if not self.is_judged:
            return Level(moments, value)
        if len(counts) < BATCHES:  # too few to show their own noise
            noise = max(self._later_trend.noise.error(len(counts)), float(np.std(self.costs[moments])))
            return Level(moments, value, ERRORS_95 * noise)
        shares = value / self.values[moments] if self.is_rate else self.values[moments] / value
        # What each moment adds to the error of the weighted mean.
        residuals = (shares - 1) * counts / counts.mean()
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
        if not self.last_change and not self._recovers:
            return self.sustained
        trend, moments = self._later_trend, self.sustained.moments
        value = math.exp(-trend.fit[-1] if self.higher_is_better else trend.fit[-1])
        return Level(moments, value, ERRORS_95 * trend.error)

    def is_worse(self, level: Level, other: Level) -> bool:
        """Whether one level is worse than another by enough to matter, and beyond the noise."""
        doubt = math.hypot(self._doubt(level), self._doubt(other))
        return self.cost(level) - self.cost(other) >= max(_LEAST_CHANGE, doubt)

    def _doubt(self, level: Level) -> float:
        """How far noise may have moved a level."""
        margin = level.margin or 0
        if level is not self.sustained:  # it is one of many that are tried, so a 95% interval will not do
            return margin * SURE_CHANGE / ERRORS_95
        return min(margin, SURE_CHANGE * self._cycle_jitter) if self.has_cycles else margin

    def _levels_until(self, moment: int) -> list[Level]:
        """The start, and then spans of twice the length each. Longer ones are less noisy, and follow any warm-up."""
        levels = [self.start]
        while 2 * (first := levels[-1].moments.stop) <= moment:
            levels.append(self._early_level(slice(first, 2 * first)))
        return levels

    @cached_property
    def warmed_up(self) -> Level | None:
        """The best level that it held before the sustained moments, if that is surely better than the start."""
        size = max(int(HELD * self.size), SHORTEST_SPELL)
        seen = jitter(self.costs)
        if self.has_cycles:
            size = max(size, self._cycles[1] - self._cycles[0])  # the better phase of a cycle is no level
            seen = min(seen, self._cycle_jitter)
        earlier = self.costs[: self.sustained.moments.start]
        if len(earlier) < size:
            return None
        first = int(np.argmin(np.convolve(earlier, np.ones(size), "valid")))
        moments = slice(first, first + size)
        # No fit follows both a warm-up and a loss, so the noise is told from neighbours. The level is the best of
        # many, so its error is counted twice.
        level = Level(moments, self._figure(moments), 2 * ERRORS_95 * _noise_with_jitter(seen).error(size))
        gain = self.cost(self.start) - self.cost(level)
        return level if gain >= max(_LEAST_CHANGE, self._doubt(level)) else None

    @cached_property
    def slowdown(self) -> Slowdown | None:
        """The first lasting loss from what it warmed up to, or else from the start."""
        if self.warmed_up and self.is_worse(self.end, self.warmed_up):
            return self._slowdown_from(self.warmed_up)
        levels = self._levels_until(self.sustained.moments.start)
        # In cycles, any short span may be one of the better phases.
        better = [level for level in levels[: 1 if self.has_cycles else None] if self.is_worse(self.end, level)]
        if not better and self.has_cycles:
            better = [level for level in levels[-2:] if self._is_before_cycles(level)]
        if not better:
            return None
        before = better[0]
        for level in better:
            if self.is_worse(before, level):
                before = level
        slowdown = self._slowdown_from(before)
        if before is self.start or self.is_worse(self.start, before):
            return slowdown
        # The start was too noisy to go by, and may itself have been the better level.
        earliest = min(slowdown.interval[0], self._earliest_s(self.start, self.start))
        return Slowdown(before, slowdown.after_s, (earliest, slowdown.interval[1]))

    @property
    def later_step_s(self) -> float | None:
        """When over half of the loss came at once, if a lesser slowdown came well before that."""
        if not self.slowdown or self.has_cycles:
            return None
        before = self.slowdown.before
        loss = self.cost(self.end) - self.cost(before)
        moment = self.crossing(self.cost(before) + loss / 2, before.moments.start)
        earlier = moment - SHORTEST_SPELL
        if earlier < 0 or moment >= self.size or self.edges_s[earlier] < self.slowdown.after_s:
            return None
        step = np.median(self.costs[moment : moment + SHORTEST_SPELL]) - np.median(self.costs[earlier:moment])
        return float(self.edges_s[moment]) if step > loss / 2 else None

    def _is_before_cycles(self, level: Level) -> bool:
        is_calm = float(np.ptp(self.costs[level.moments])) < float(np.ptp(self.costs[self.sustained.moments])) / 2
        return is_calm and self.is_worse(self.end, level)

    def _slowdown_from(self, before: Level) -> Slowdown:
        first, cost = before.moments.start, self.cost(before)
        halfway = (self.cost(self.end) - cost) / 2
        # Noise alone must not cross the line, where the loss is large enough to draw it higher.
        rise = max(_LEAST_CHANGE, min(halfway, before.margin or 0))
        crossing = min(self.crossing(cost + rise, first), self.size - 1)
        after_s = max(float(self.edges_s[crossing]), self._shortest_s)
        held = self._early_level(slice(first, max(crossing, before.moments.stop)))
        latest = self.crossing(cost + rise + (before.margin or 0), first)
        latest_s = float(self.edges_s[min(latest + 1, self.size)])
        return Slowdown(before, after_s, (min(self._earliest_s(before, held), after_s), max(latest_s, after_s)))

    def _earliest_s(self, before: Level, held: Level) -> float:
        """The soonest that a loss may have come. `held` is all that came before it, which is less noisy."""
        line = min(self.cost(before), self.cost(held)) + _LEAST_CHANGE - (held.margin or 0)
        moment = self.crossing(line, before.moments.start)
        return max(float(self.edges_s[max(moment - 1, 0)]), self._shortest_s)

    @property
    def _shortest_s(self) -> float:
        """Times are compared by their ratio, so none may be 0."""
        return max(float(self.edges_s[1]) / 2, 1e-6)

    def crossing(self, cost: float, first: int = 0) -> int:
        """The first moment from which the cost is above this one, on the whole."""
        return first + lasting_rise(self.costs[first:], self.lengths_s[first:], cost)

    @property
    def sped_up(self) -> bool:
        return not self.has_cycles and self._seeming_best is self.start and self.is_worse(self.start, self.end)

    @cached_property
    def spells(self) -> list[Level]:
        """The times for which it was surely worse, in order."""
        if self._repeated:
            return [Level(moments, self._figure(moments)) for moments in self._repeated]
        spell = self._worst_spell()
        return [spell] if spell else []

    def _worst_spell(self) -> Level | None:
        """The moments around the worst ones, if those are surely worse than both the start and the end."""
        size = max(int(SPELL * self.size), SHORTEST_SPELL)
        sums = np.convolve(self.costs, np.ones(size), "valid")
        first = int(np.argmax(sums))
        spell = self._early_level(slice(first, first + size))
        # It is the worst of many, so its error is counted twice.
        spell = Level(spell.moments, spell.value, 2 * (spell.margin or 0))
        ends = self.start, self._early_level(slice(self.size - size, self.size))
        if self.has_cycles or not all(self.is_worse(spell, level) for level in ends):
            return None
        # It lasts for as long as the figure is nearer to the worst than to the ends.
        line, middle = (self.cost(spell) + max(map(self.cost, ends))) / 2, first + size // 2
        first = lasting_rise(self.costs[:middle], self.lengths_s[:middle], line)
        after = lasting_rise(self.costs[middle:][::-1], self.lengths_s[middle:][::-1], line)
        moments = slice(first, max(self.size - after, first + 1))
        return Level(moments, self._figure(moments))

    @property
    def has_long_spells(self) -> bool:
        """Whether there was no lasting loss, but spells took too much of the time to leave aside."""
        return not self.slowdown and sum(map(self.length_s, self.spells)) >= LONG_SPELL * float(self.edges_s[-1])

    @property
    def unsure_from_s(self) -> float | None:
        """If it had long spells, or seems to have slowed but not beyond the noise: the soonest that this began."""
        if self.has_long_spells:
            return max(float(self.edges_s[self.spells[0].moments.start]), self._shortest_s)
        if self.slowdown or self.cost(self.sustained) - self.cost(self._seeming_best) < _LEAST_CHANGE:
            return None
        return self._earliest_s(self._seeming_best, self._seeming_best)

    @property
    def _seeming_best(self) -> Level:
        """What it warmed up to, if it seems to have slowed since. Otherwise the start."""
        level = self.warmed_up
        if level and self.cost(self.sustained) - self.cost(level) >= max(_LEAST_CHANGE, level.margin or 0):
            return level
        return self.start

    def hidden_loss(self) -> float:
        """The largest loss that the intervals allow, as a share."""
        before = self._seeming_best
        margin = math.hypot(before.margin or 0, self.sustained.margin or 0)
        return math.expm1(min(self.cost(self.sustained) - self.cost(before) + margin, _WIDEST))
