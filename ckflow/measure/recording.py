"""Recording a duration in bounded memory: its timeline, and a few equal parts that give the ordinary figures."""

import random
import statistics
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from msgspec.structs import replace

from ckflow.board.instruments import Readings, Sensed
from ckflow.board.timing import Gauge, Reading
from ckflow.measure.metrics import MAX_NESTED_METRICS
from ckflow.measure.samples import Samples, Values
from ckflow.schema.program import Metric
from ckflow.schema.rates import is_rate
from ckflow.schema.timeline import Mean, TimelineBuilder

#: Each part gives one sample. With so few, the median's interval spans them all, and so shows any slowdown.
PARTS = 8
#: The most values that the parts keep together, and that one keeps of one metric.
MOST_VALUES, MOST_IN_A_PART = 16_000, 500
MOST_METRICS, MOST_TIMELINES = MAX_NESTED_METRICS + 100, 16
#: Moments that end this close to the duration's end, or later, are joined. A very short one would read wrongly.
_LAST_MOMENT_S = 0.125
#: A gauge has a reading for a span only if it could be read for this share of the time.
_LEAST_READ = 0.99


@dataclass
class Span:
    """The gauges' readings over several moments."""

    length_s: float = 0
    _readings: dict[Gauge, Reading] = field(default_factory=dict)
    _read_s: dict[Gauge, float] = field(default_factory=dict)

    def add(self, readings: Readings, length_s: float) -> None:
        self.length_s += length_s
        for gauge, reading in readings.items():
            earlier = self._readings.get(gauge)
            self._readings[gauge] = earlier.joined(reading) if earlier else reading
            self._read_s[gauge] = self._read_s.get(gauge, 0) + length_s

    def readings(self) -> Readings:
        """The totals of a gauge that missed a few moments are scaled up, so that they are not short."""
        whole = {}
        for gauge, reading in self._readings.items():
            read_s = self._read_s[gauge]
            if read_s and read_s >= _LEAST_READ * self.length_s:
                scale = self.length_s / read_s
                whole[gauge] = replace(reading, integral=reading.integral * scale, rise=reading.rise * scale)
        return whole


@dataclass
class _Kept:
    """A fair sample of one metric's values."""

    values: list[float] = field(default_factory=list)
    seen: int = 0

    def add(self, value: float, room: int, chance: random.Random) -> None:
        self.seen += 1
        if len(self.values) > room:
            self.values = chance.sample(self.values, room)
        if len(self.values) < room:
            self.values.append(value)
        elif (place := int(chance.random() * self.seen)) < room:
            self.values[place] = value


@dataclass
class Part:
    """An eighth of a duration, or more where one run is longer."""

    start_s: float
    span: Span = field(default_factory=Span)
    #: The pieces of work that ended in it, and the time that they took if they were runs.
    count: int = 0
    wall_s: float = 0
    kept: dict[str, _Kept] = field(default_factory=dict)
    #: For an exact metric, the values of a run that differed from the first.
    differing: dict[str, list[float]] = field(default_factory=dict)


def _share_of_a_run(parts: list[Part]) -> float:
    """How much of their energy one run took."""
    mean_wall_s = sum(part.wall_s for part in parts) / sum(part.count for part in parts)
    return mean_wall_s / sum(part.span.length_s for part in parts)


@dataclass
class _Work:
    """The work that no moment holds yet."""

    count: int = 0
    _means: dict[str, Mean] = field(default_factory=dict)

    def add(self, name: str, numbers: list[float], count: int, *, is_rate: bool) -> None:
        if name not in self._means:
            self._means[name] = Mean(is_rate)
        self._means[name].add(numbers[0] if len(numbers) == 1 else statistics.median(numbers), count)

    def figures(self) -> dict[str, float]:
        return {name: mean.value() for name, mean in self._means.items()}


class Recording:
    """Takes the work and the moments of one duration, in the order in which they happened."""

    def __init__(
        self, duration_s: float, metrics: Mapping[str, Metric], sense: Callable[[Readings, float], Sensed]
    ) -> None:
        """`metrics` are those that are known beforehand. `sense` says what a moment's readings show."""
        self.duration_s, self._metrics, self._sense = duration_s, metrics, sense
        self._chance = random.Random(0)
        self.builder = TimelineBuilder()
        #: All that the gauges read, the time of loading included.
        self.whole = Span()
        self._parts = [Part(0)]
        self.count = 0
        #: When the latest moment ended, and the latest with any work.
        self.elapsed_s = self.worked_s = 0.0
        #: The figures of the latest moment that had any.
        self.latest: dict[str, float] = {}
        #: The values that each metric had at first, if it is exact.
        self._first: dict[str, list[float]] = {}
        #: How many values a part keeps of each metric.
        self._room = MOST_IN_A_PART
        self._followed: list[str] = []
        #: Whether there were more metrics than it keeps, and more than it keeps timelines of.
        self.lacks_metrics = self.lacks_timelines = False
        self._work, self._open = _Work(), Span()
        #: The last moment as far as it has work, until the recording ends.
        self._last: tuple[Readings, float] | None = None
        self._count_before = 0

    def follow(self, name: str) -> None:
        """Keep a timeline of a metric, if there is room."""
        if name in self._followed or self._is_exact(name):
            return
        if len(self._followed) < MOST_TIMELINES:
            self._followed.append(name)
            metric = self._metrics.get(name, Metric())
            if is_rate(name, metric.unit, metric.better):
                self.builder.rates.add(name)
        else:
            self.lacks_timelines = True

    def add_work(self, count: int, values: Values, wall_s: float = 0) -> None:
        """Add a run, or a report of `count` pieces of work."""
        part = self._parts[-1]
        self.count += count
        self._work.count += count
        part.count += count
        part.wall_s += wall_s
        for name in self._followed:
            if name in values:
                self._work.add(name, values[name], count, is_rate=name in self.builder.rates)
        for name, numbers in values.items():
            if name not in self._first:
                self._note_name(name, numbers)
        for name, numbers in values.items():
            if name in self._first:
                self._keep(part, name, numbers)

    def add_moment(self, elapsed_s: float, length_s: float, readings: Readings) -> None:
        """End a moment, which holds the work that was added since the last."""
        self.whole.add(readings, length_s)
        if not elapsed_s:
            return
        has_work, self._count_before = self.count > self._count_before, self.count
        self.elapsed_s = elapsed_s
        self._open.add(readings, length_s)
        self._parts[-1].span.add(readings, length_s)
        if has_work:
            self.worked_s = elapsed_s
            self.latest = self._work.figures()
            self._begin_part_if_due()
        if elapsed_s < self.duration_s - _LAST_MOMENT_S:
            self._add_to_timeline(elapsed_s, self._open.readings(), self._open.length_s)
        elif has_work:
            self._last = self._open.readings(), self._open.length_s

    def end(self) -> None:
        """Close the timeline after the last work. What a program does afterwards, such as checking, is left out."""
        if self._last:
            self._add_to_timeline(self.worked_s, *self._last)
            self._last = None

    def parts(self) -> list[Part]:
        """Those that hold some work."""
        return [part for part in self._parts if part.kept and part.span.length_s]

    def energy_of_a_run(self, joules: list[float]) -> list[float]:
        """From the energy of each part, or from the one energy of them all."""
        parts = self.parts()
        if len(joules) == 1:
            return [joules[0] * _share_of_a_run(parts)]
        return [total * _share_of_a_run([part]) for total, part in zip(joules, parts, strict=True)]

    def fill(self, samples: Samples) -> None:
        """Add each part as if it were one run."""
        differing = {name for part in self._parts for name in part.differing}
        steady = {name: first for name, first in self._first.items() if self._is_exact(name) and name not in differing}
        for part in self.parts():
            values = {}
            for name, kept in part.kept.items():
                if name not in steady:
                    values[name] = kept.values + part.differing.get(name, [])
            samples.add_run(values)
        samples.set_once(steady)

    def _is_exact(self, name: str) -> bool:
        return name in self._metrics and self._metrics[name].exact

    def _note_name(self, name: str, numbers: list[float]) -> None:
        if len(self._first) < MOST_METRICS:
            self._first[name] = numbers if self._is_exact(name) else []
            self._room = min(MOST_IN_A_PART, max(MOST_VALUES // PARTS // len(self._first), 1))
        else:
            self.lacks_metrics = True

    def _keep(self, part: Part, name: str, numbers: list[float]) -> None:
        room = self._room
        # The sample could miss the one run in a million that differs.
        if self._is_exact(name) and name not in part.differing and numbers != self._first[name]:
            part.differing[name] = [*self._first[name][:room], *numbers[:room]]
        if len(numbers) > room:
            numbers = self._chance.sample(numbers, room)
        if name not in part.kept:
            part.kept[name] = _Kept()
        for number in numbers:
            part.kept[name].add(number, room, self._chance)

    def _begin_part_if_due(self) -> None:
        part_s = self.duration_s / PARTS
        is_due = self.elapsed_s // part_s > self._parts[-1].start_s // part_s
        if is_due and self.elapsed_s < self.duration_s - _LAST_MOMENT_S:
            self._parts.append(Part(self.elapsed_s))

    def _add_to_timeline(self, elapsed_s: float, readings: Readings, length_s: float) -> None:
        means = self._work.figures()
        figures = {name: means[name] for name in self._followed if name in means}
        self.builder.add(elapsed_s, self._work.count, figures, *self._sense(readings, length_s))
        self._work, self._open = _Work(), Span()
