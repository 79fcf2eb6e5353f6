"""What happened over a timeline, in sentences, and the warnings that it calls for."""

import math

import numpy as np

from ckflow.analysis.sustained.causes import Causes, followed_clock
from ckflow.analysis.sustained.course import Course, Stalls
from ckflow.analysis.sustained.cycles import SWING
from ckflow.analysis.sustained.series import FEWEST_MOMENTS, LEAST_CHANGE, Level
from ckflow.analysis.sustained.spells import Spell
from ckflow.analysis.sustained.words import change_text, seconds_text
from ckflow.schema.point import Point
from ckflow.schema.timeline import Timeline
from ckflow.util.notices import count

#: Where noise could hide a loss of this share, a point that did not surely slow gets a warning.
HIDDEN_LOSS = 0.15


def _digits(value: float) -> str:
    return f"{value:.0f}" if 1e4 <= value < 1e12 else f"{value:.4g}"


def _differ(one: float, other: float) -> bool:
    return abs(math.log(one) - math.log(other)) > LEAST_CHANGE


def _size_text(course: Course, change: float) -> str:
    """A change of cost, in percent or as a factor."""
    return change_text(1, math.exp(-change if course.higher_is_better else change))


def drift_warning(name: str, course: Course) -> str:
    """The warning for a metric that was still changing at the end."""
    way, flaw = ("worse", "good") if course.drift > 0 else ("better", "poor")
    size = _size_text(course, course.drift)
    return (
        f"not settled: {name} got {size} {way} over the later half, so the sustained figure may be too {flaw}. "
        "Raise --duration."
    )


class Verdict:
    """The verdict on one metric's course."""

    def __init__(self, name: str, unit: str, course: Course) -> None:
        self._name, self._unit, self._course = name, unit, course
        self._whole = seconds_text(course.whole_s)
        #: The figures that it has given so far.
        self._named: list[float] = []

    def text(self, point: Point, timeline: Timeline) -> str:
        course = self._course
        if not course.is_judged:
            return f"No verdict: {self._why_unjudged()}."
        sentences = [self._what_happened()]
        if step_s := course.later_step_s:
            sentences.append(f"Most of that came in one step, after {seconds_text(step_s)}.")
        if self._may_hide_loss() and (clock := followed_clock(timeline, course)):
            sentences.append(f"It goes up and down with {clock}.")
        if course.spells.slow:
            sentences.append(f"It was {self._spells_text(course.spells.slow)}.")
        if course.spells.good and not course.has_cycles:
            sentences.append(f"It was better for a while: {self._spells_text(course.spells.good)}.")
        if course.stalls:
            sentences.append(f"It {self._stalls_text(course.stalls)}.")
        if course.has_cycles:
            low, high = np.quantile(course.values[course.sustained.moments], SWING)
            self._named += [low, high]
            sentences.append(
                f"It swings between {_digits(low)} and {_digits(high)}, and the sustained figure is over whole cycles."
            )
        sentences += self._extremes_left_out()
        if course.drift:
            way = "worse" if course.drift > 0 else "better"
            of_cycles = f"Its last cycles were {way} than those before."
            sentences.append(of_cycles if course.has_cycles else f"It was still getting {way} at the end.")
        elif course.late_change_s is not None:
            sentences.append(f"It {self._late_change(course.late_change_s)}.")
        elif not course.can_show_settling:
            sentences.append("It kept switching to the end, too seldom or unevenly to tell whether it settled.")
            if (change := course.possible_drift) > LEAST_CHANGE:
                size = _size_text(course, change)
                sentences.append(f"It seems to have got {size} worse over the later half, which may be chance.")
        elif (course.slowdown or course.sped_up) and not course.stalls:
            sentences.append("It had settled by the end.")
        if course.slowdown:
            sentences += Causes(point, timeline, course, course.slowdown).sentences()
        return " ".join(sentences)

    def warnings(self, point: Point, timeline: Timeline) -> list[str]:
        course = self._course
        if not course.is_judged:
            advice = " Raise --duration." if course.is_positive else ""
            return [f"no verdict: {self._why_unjudged()}, so there is no slows_after_s and no interval.{advice}"]
        found = [drift_warning(self._name, course)] if course.drift else []
        if course.late_change_s is not None:
            found.append(f"not settled: {self._name} {self._late_change(course.late_change_s)}. Raise --duration.")
        if course.has_long_spells or course.spells_spoil_figure:
            outlook = "" if len(course.spells.slow) > 1 or course.seems_slower else ", and then recovered"
            found.append(
                f"slow spell: {self._name} was {self._spells_text(course.spells.slow)}{outlook}. "
                "That may come again: raise --duration, and stop other work on the target."
            )
        if course.stalls:
            found.append(
                f"stalls: {self._name} {self._stalls_text(course.stalls)}. "
                "To see whether they go on, raise --duration, and stop other work on the target."
            )
        if self._may_hide_loss():
            advice = "Stop other work on the target."
            if clock := followed_clock(timeline, course):
                advice = f"It follows {clock}. Hold that clock lower."
            elif point.conditions.get("throttled"):
                advice = "The target was throttled, which may be why."
            found.append(
                f"unsteady: {self._name} varies so much that a slowdown of {course.hidden_loss():.0%} could go unseen. "
                + advice
            )
        return found

    def _may_hide_loss(self) -> bool:
        course = self._course
        if course.slowdown or course.has_long_spells or course.stalls:
            return False
        return course.unsure_from_s is not None or course.hidden_loss() >= HIDDEN_LOSS

    def _extremes_left_out(self) -> list[str]:
        """A sentence for each level well beyond the figures given so far. Call it after all that give figures."""
        course, sentences = self._course, []
        named = sorted((Level(slice(0), value) for value in self._named), key=course.cost)
        for level in course.extremes:
            is_best = course.is_worse(named[0], level)
            if is_best or course.is_worse(level, named[-1]):
                way = "best" if is_best else "worst"
                sentences.append(f"At its {way} it was {self._text(level.value)}, at {self._since(level.moments)}.")
        return sentences

    def _late_change(self, at_s: float) -> str:
        left = seconds_text(self._course.whole_s - at_s)
        return f"last changed {left} before the end, too late to tell whether it had settled"

    def _stalls_text(self, stalls: Stalls) -> str:
        course, first = self._course, stalls.moments[0]
        worst = course.value_of(float(course.costs[stalls.moments].max()))
        return (
            f"stalled in {count(len(stalls.moments), 'moment')} from {self._since(slice(first, None))}, reaching "
            f"{self._text(worst)}. Without that, the sustained figure would be {self._text(stalls.without)}"
        )

    def _spells_text(self, spells: list[Spell]) -> str:
        first, *others = spells
        text = self._spell_text(first)
        if not others:
            return text
        text += f", and such spells repeat: {len(spells)} in all, the last from {self._since(others[-1].moments)}"
        course = self._course
        pick = max if first in course.spells.slow else min
        furthest = pick(spells, key=lambda spell: course.cost(Level(spell.moments, spell.value)))
        if _differ(furthest.value, first.value):
            text += f". The most marked was {self._spell_text(furthest)}"
        return text

    def _spell_text(self, spell: Spell) -> str:
        length = seconds_text(self._course.length_s(spell.moments))
        extreme = f" (reaching {self._text(spell.extreme)})" if _differ(spell.extreme, spell.value) else ""
        return f"{self._text(spell.value)}{extreme} for {length}, from {self._since(spell.moments)}"

    def _since(self, moments: slice) -> str:
        return seconds_text(float(self._course.edges_s[moments.start]))

    def _why_unjudged(self) -> str:
        if not self._course.is_positive:
            return f"{self._name} is not always above 0"
        return f"{self._name} has {count(self._course.size, 'moment')} in {self._whole}, and needs {FEWEST_MOMENTS}"

    def _what_happened(self) -> str:
        course = self._course
        start, sustained = course.start, course.sustained
        if slowdown := course.slowdown:
            before, when = slowdown.before, seconds_text(slowdown.after_s)
            is_start = before.moments == start.moments
            # A noisy start may be no better than the end, where the whole of its segment is.
            if is_start and course.cost(course.end) - course.cost(start) >= LEAST_CHANGE:
                before = start
            origin = "" if is_start else f" at {self._since(before.moments)}"
            return f"Slowed after {when} of {self._whole}: {self._went(before, origin)} worse."
        if course.sped_up:
            return f"Sped up over {self._whole}: {self._went(start, '')} better."
        is_unsure = self._may_hide_loss() or course.seems_slower or course.stalls
        opening = "No sure change" if is_unsure else "No lasting slowdown"
        began, held = self._text(start.value), self._text(sustained.value)
        is_level = sustained.value == course.end.value and not course.comes_and_goes
        verb = "held" if is_level else "later averaged"
        return f"{opening} in {self._whole}: {self._name} began at {began}, and {verb} {held}."

    def _went(self, before: Level, origin: str) -> str:
        end = self._course.end
        when = "" if end.value == self._course.sustained.value else " at the end"
        size = change_text(before.value, end.value)
        return f"{self._name} went from {self._text(before.value)}{origin} to {self._text(end.value)}{when}, {size}"

    def _text(self, value: float) -> str:
        self._named.append(value)
        digits = _digits(value)
        is_in_name = self._unit == "1/s" and self._name.endswith("_per_s")
        return digits if is_in_name else f"{digits} {self._unit}".strip()
