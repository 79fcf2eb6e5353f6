"""What the sensors show of why the work slowed. Only what changed when the figure did is called a cause."""

import math
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from ckflow.analysis.sustained.course import Course, Slowdown
from ckflow.analysis.sustained.noise import Floats, lasting_rise
from ckflow.analysis.sustained.series import FEWEST_MOMENTS
from ckflow.analysis.sustained.words import seconds_text
from ckflow.schema.point import Point
from ckflow.schema.timeline import Timeline

#: Two changes came together if they are this many seconds apart, or this share of the time until then.
NEAR_S, NEAR_SHARE = 1.5, 0.25
#: A reason or a clock also goes with the figure if their correlation is this high.
ALIKE = 0.7
#: The share of the later time that a reason must take, beyond what it took at first.
LEAST_REASON_SHARE = 0.1
#: A clock's fall explains a loss of between these multiples of it. Work that waits for memory loses less.
LEAST_LOSS, MOST_LOSS = 1 / 3, 2
#: A CPU cluster that began under this share of its highest clock had little to do.
IDLE_BELOW = 0.6
#: A temperature is named if it rose by this many degrees, and taken for hot from the other.
LEAST_RISE_C, HOT_C = 3, 70


@dataclass(frozen=True)
class _Sensor:
    """A sensor or a reason, with a value for each moment of a course."""

    name: str
    values: Floats
    before: float
    after: float


class Causes:
    """Sets a timeline's sensors against one slowdown."""

    def __init__(self, point: Point, timeline: Timeline, course: Course, slowdown: Slowdown) -> None:
        self._point, self._timeline, self._course, self._slowdown = point, timeline, course, slowdown
        self._first = slowdown.before.moments.start
        self._loss = course.cost(course.end) - course.cost(slowdown.before)
        halfway = course.crossing(course.cost(slowdown.before) + self._loss / 2, self._first)
        self._halfway_s = float(course.edges_s[halfway])
        self._later = slice(min(max(course.sustained.moments.start, halfway), course.size - 1), course.size)

    def sentences(self) -> list[str]:
        """The cause, or that none shows, and then what else the board said."""
        clocks, thermometers = self._sensors("_mhz"), self._sensors("_c")
        idle = [clock.name for clock in clocks if self._is_idle(clock)]
        causes, asides = self._reasons(idle)
        if clock := self._fallen_clock([clock for clock in clocks if clock.name not in idle]):
            causes.append(f"the {clock.name} clock fell with it, from {clock.before:.0f} to {clock.after:.0f} MHz")
        risen = [zone for zone in thermometers if zone.after - zone.before >= LEAST_RISE_C]
        hottest = max(risen, key=lambda zone: zone.after, default=None)
        heat = f"{hottest.name} rose from {hottest.before:.0f} to {hottest.after:.0f} C" if hottest else ""
        if causes:
            return [f"Cause: {'; '.join(causes)}.", *([f"Meanwhile {heat}."] if heat else []), *asides]
        if hottest and hottest.after >= HOT_C and not clocks:
            return [f"Heat may be the cause: {heat}. No clock could be read to confirm it.", *asides]
        if not self._timeline.sensors and not asides:
            return ["The target has no sensors that could show a cause."]
        return [f"The sensors show no cause{f', though {heat}' if heat else ''}.", *asides]

    def _sensor(self, name: str, values: Floats) -> _Sensor:
        lengths = self._course.lengths_s + 1e-9
        spans = self._slowdown.before.moments, self._later
        before, after = (float(np.average(values[span], weights=lengths[span])) for span in spans)
        return _Sensor(name, values, before, after)

    def _over_work(self, join: np.ufunc, values: Floats) -> Floats:
        """A value for each moment of the course. A piece of work may span moments that have no figure."""
        places = self._course.places
        starts = [0, *(place + 1 for place in places[:-1])]
        return np.asarray(join.reduceat(values[: places[-1] + 1], starts))

    def _sensors(self, ending: str) -> list[_Sensor]:
        """Those of one unit. A moment in which one was not read gets a value from its neighbours."""
        found = []
        lengths = np.array(self._timeline.lengths_s()) + 1e-9
        for name, column in self._timeline.sensors.items():
            read = [place for place, value in enumerate(column) if value is not None]
            if name.endswith(ending) and read:
                known = np.array([column[place] for place in read], dtype=float)
                values = np.interp(np.arange(len(column)), read, known)
                means = self._over_work(np.add, values * lengths) / self._over_work(np.add, lengths)
                found.append(self._sensor(name.removesuffix(ending), means))
        return found

    def _is_idle(self, clock: _Sensor) -> bool:
        """Whether it is the clock of a CPU cluster that did not do the work."""
        pinned_to = self._point.conditions.get("cpus")
        for cluster in self._point.features.get("cpu", {}).get("clusters", []):
            if clock.name in (f"cpu{cpu}" for cpu in cluster["cpus"]):
                if pinned_to:
                    return not set(pinned_to) & set(cluster["cpus"])
                is_set = "set" in self._point.conditions.get("clocks_mhz", {}).get(clock.name, {})
                return not is_set and clock.before < IDLE_BELOW * (cluster.get("max_mhz") or 0)
        return False

    def _fallen_clock(self, clocks: Collection[_Sensor]) -> _Sensor | None:
        """Of the clocks that fell when the figure did, the one whose fall is most like the loss."""
        fallen = []
        for clock in clocks:
            if clock.values.min() <= 0:
                continue
            fall = math.log(clock.before / clock.after)
            if not LEAST_LOSS * fall <= self._loss <= MOST_LOSS * fall:
                continue
            first, halfway = self._first, -math.log(clock.before) + fall / 2
            moment = first + lasting_rise(-np.log(clock.values[first:]), self._course.lengths_s[first:], halfway)
            if _is_near(float(self._course.edges_s[moment]), self._halfway_s) or self._is_alike(-clock.values):
                fallen.append((abs(fall - self._loss), clock))
        return min(fallen, key=lambda pair: pair[0])[1] if fallen else None

    def _reasons(self, idle: Collection[str]) -> tuple[list[str], list[str]]:
        """Phrases for the reasons that came with the slowdown, and sentences for the others that lasted."""
        given = [self._timeline.reasons(moment) for moment in range(len(self._timeline.elapsed_s))]
        causes, asides = [], []
        for name in dict.fromkeys(reason for reasons in given for reason in reasons):
            is_given = np.array([name in reasons for reasons in given], dtype=float)
            reason = self._sensor(name, self._over_work(np.maximum, is_given))
            if name.partition(" ")[0] in idle or not reason.values.any():
                continue
            first = int(np.argmax(reason.values))
            since_s = float(self._course.edges_s[first])
            if first <= self._first + 1 and reason.before >= 0.5:
                asides.append(f"The board gave '{name}' from the start.")
            elif reason.after - reason.before >= LEAST_REASON_SHARE and self._goes_with_figure(reason, since_s):
                causes.append(f"the board gave '{name}' from {seconds_text(since_s)}")
            elif reason.after >= LEAST_REASON_SHARE:
                asides.append(f"The board gave '{name}' from {seconds_text(since_s)}, which is not when it slowed.")
        return causes, asides

    def _goes_with_figure(self, reason: _Sensor, since_s: float) -> bool:
        if _is_near(since_s, self._slowdown.after_s) or _is_near(since_s, self._halfway_s):
            return True
        return self._is_alike(reason.values)

    def _is_alike(self, values: Floats) -> bool:
        """Whether the figure is worse when these are higher."""
        return bool(np.corrcoef(values, self._course.costs)[0, 1] >= ALIKE)


def followed_clock(timeline: Timeline, course: Course) -> str:
    """A phrase for the clock that the figure goes up and down with, or nothing if there is none."""
    found = []
    for name, column in timeline.sensors.items():
        if not name.endswith("_mhz"):
            continue
        mhz = np.array([column[place] for place in course.places], dtype=float)
        is_read = mhz > 0
        if is_read.sum() < FEWEST_MOMENTS:
            continue
        mhz, costs = mhz[is_read], course.costs[is_read]
        falls = -np.log(mhz)
        if 0 < np.std(costs) <= MOST_LOSS * np.std(falls) and (alike := np.corrcoef(falls, costs)[0, 1]) >= ALIKE:
            phrase = f"the {name.removesuffix('_mhz')} clock, between {mhz.min():.0f} and {mhz.max():.0f} MHz"
            found.append((alike, phrase))
    return max(found)[1] if found else ""


def _is_near(one_s: float, other_s: float) -> bool:
    return abs(one_s - other_s) <= max(NEAR_S, NEAR_SHARE * min(one_s, other_s))
