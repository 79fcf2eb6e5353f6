"""What happened over a timeline, in sentences, and the warnings that it calls for."""

import math

import numpy as np

from ckflow.analysis.sustained.causes import Causes, followed_clock
from ckflow.analysis.sustained.course import FEWEST_MOMENTS, SLOWER, SWING, Course, Level
from ckflow.analysis.sustained.words import change_text, seconds_text
from ckflow.schema.point import Point
from ckflow.schema.timeline import Timeline
from ckflow.util.notices import count

#: Where noise could hide a loss of this share, a point that did not surely slow gets a warning.
HIDDEN_LOSS = 0.15


def _digits(value: float) -> str:
    return f"{value:.0f}" if 1e4 <= value < 1e12 else f"{value:.4g}"


class Verdict:
    """The verdict on one metric's course."""

    def __init__(self, name: str, unit: str, course: Course) -> None:
        self._name, self._unit, self._course = name, unit, course
        self._whole = seconds_text(float(course.edges_s[-1]))

    def text(self, point: Point, timeline: Timeline) -> str:
        course = self._course
        if not course.is_judged:
            return f"No verdict: {self._why_unjudged()}."
        sentences = [self._what_happened()]
        if step_s := course.later_step_s:
            sentences.append(f"Most of that came in one step, after {seconds_text(step_s)}.")
        if self._may_hide_loss() and (clock := followed_clock(timeline, course)):
            sentences.append(f"It goes up and down with {clock}.")
        if len(course.spells) > 1 or (course.spells and not course.slowdown):
            sentences.append(f"It was {self._spells_text()}.")
        if course.has_cycles:
            low, high = np.quantile(course.values[course.sustained.moments], SWING)
            sentences.append(
                f"It swings between {_digits(low)} and {_digits(high)}, and the sustained figure is over whole cycles."
            )
        if course.last_change:
            sentences.append(f"It was still getting {'worse' if course.last_change > 0 else 'better'} at the end.")
        elif course.slowdown or course.sped_up:
            sentences.append("It had settled by the end.")
        if course.slowdown:
            sentences += Causes(point, timeline, course, course.slowdown).sentences()
        return " ".join(sentences)

    def warnings(self, point: Point, timeline: Timeline) -> list[str]:
        course = self._course
        if not course.is_judged:
            advice = " Raise --duration." if course.is_positive else ""
            return [f"no verdict: {self._why_unjudged()}, so there is no slows_after_s and no interval.{advice}"]
        found = []
        if change := course.last_change:
            way, flaw = ("worse", "good") if change > 0 else ("better", "poor")
            size = change_text(1, math.exp(-change if course.higher_is_better else change))
            found.append(
                f"not settled: {self._name} got {size} {way} over the later half, so the sustained figure may be too "
                f"{flaw}. Raise --duration."
            )
        if course.has_long_spells:
            outlook = "" if len(course.spells) > 1 else ", and then recovered"
            found.append(
                f"slow spell: {self._name} was {self._spells_text()}{outlook}. That may come again: "
                "raise --duration, and stop other work on the target."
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
        if course.slowdown or course.has_long_spells:
            return False
        return course.unsure_from_s is not None or course.hidden_loss() >= HIDDEN_LOSS

    def _spells_text(self) -> str:
        course = self._course
        first, *others = course.spells
        length, since = course.length_s(first), float(course.edges_s[first.moments.start])
        text = f"{self._text(first)} for {seconds_text(length)}, from {seconds_text(since)}"
        if not others:
            return text
        last = seconds_text(float(course.edges_s[others[-1].moments.start]))
        return f"{text}, and such spells repeat: {len(course.spells)} in all, the last from {last}"

    def _why_unjudged(self) -> str:
        if not self._course.is_positive:
            return f"{self._name} is not always above 0"
        return f"{self._name} has {count(self._course.size, 'moment')} in {self._whole}, and needs {FEWEST_MOMENTS}"

    def _what_happened(self) -> str:
        course = self._course
        start, sustained = course.start, course.sustained
        if slowdown := course.slowdown:
            before, when = slowdown.before, seconds_text(slowdown.after_s)
            # A noisy start may be no better than the end, where a longer span is.
            was_cold = before is course.warmed_up or course.is_worse(start, before)
            if not was_cold and course.cost(course.end) - course.cost(start) >= math.log(SLOWER):
                before = start
            origin = "" if before is start else f" at {seconds_text(float(course.edges_s[before.moments.start]))}"
            return f"Slowed after {when} of {self._whole}: {self._went(before, origin)} worse."
        if course.sped_up:
            return f"Sped up over {self._whole}: {self._went(start, '')} better."
        opening = "No sure change" if self._may_hide_loss() else "No lasting slowdown"
        return (
            f"{opening} in {self._whole}: {self._name} began at {self._text(start)}, and held {self._text(sustained)}."
        )

    def _went(self, before: Level, origin: str) -> str:
        end = self._course.end
        when = "" if end is self._course.sustained or not self._course.last_change else " at the end"
        size = change_text(before.value, end.value)
        return f"{self._name} went from {self._text(before)}{origin} to {self._text(end)}{when}, {size}"

    def _text(self, level: Level) -> str:
        digits = _digits(level.value)
        is_in_name = self._unit == "1/s" and self._name.endswith("_per_s")
        return digits if is_in_name else f"{digits} {self._unit}".strip()
