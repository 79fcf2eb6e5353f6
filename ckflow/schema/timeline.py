"""The timeline of a point that was measured with --duration: its figures and sensors, moment by moment."""

import itertools
import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated

import msgspec

#: A timeline has fewer moments than this, and fewer still if it would otherwise hold more than MOST_VALUES.
MOST_MOMENTS, MOST_VALUES = 1000, 100_000
#: Between the reasons of one moment.
REASON_SEPARATOR = ", "
#: The endings of the two figures that a timeline gives for each metric, and the name of the one that it gives once.
START, SUSTAINED, SLOWS_AFTER = "_start", "_sustained", "slows_after_s"
_FEWEST_MOMENTS = 40
#: An early moment may span this share of the time before it, divided by the number of moments that there is room for.
_EARLY_SPAN = 30

ByMoment = list[float | None]


class Timeline(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    """Each list has an entry for each moment. A moment begins where the one before ends, and the first at 0."""

    #: When each ended, by the board's clock.
    elapsed_s: list[float]
    #: The pieces of work that ended in each.
    counts: list[Annotated[int, msgspec.Meta(ge=0)]]
    #: Each metric over that work. The first is the one that the verdict is about.
    figures: dict[str, ByMoment] = {}
    units: dict[str, str] = {}
    #: The metrics that are work over time. The others are an amount for each piece of work.
    rates: list[str] = []
    #: Each name ends in its unit: _mhz, _c, _w or _mb.
    sensors: dict[str, ByMoment] = {}
    #: The reasons that the board gave. Empty if it never gave one.
    throttling: list[str] = []
    #: What happened and why, in a few sentences.
    verdict: str = ""
    slowed: bool = False
    #: Whether the figure had stopped changing by the end. None if the run cannot tell.
    settled: bool | None = None
    #: For each metric that was or may be still changing: how much worse it got in the later half, as a logarithm.
    drifts: dict[str, float] = {}
    #: Whether the verdict came with a warning, so that what is taken for noise may be a real loss.
    in_doubt: bool = False

    def __post_init__(self) -> None:
        columns: list[Sequence[object]] = [self.counts, *self.figures.values(), *self.sensors.values()]
        if self.throttling:
            columns.append(self.throttling)
        if any(len(column) != len(self.elapsed_s) for column in columns):
            raise ValueError("the lists of a timeline must be equally long")
        if any(seconds < 0 for seconds in self.lengths_s()):
            raise ValueError("the elapsed_s of a timeline must not fall")

    def lengths_s(self) -> list[float]:
        """How long each moment was."""
        return [end - start for start, end in itertools.pairwise([0.0, *self.elapsed_s])]

    def reasons(self, moment: int) -> list[str]:
        """The reasons for throttling in one moment, by its index."""
        text = self.throttling[moment] if self.throttling else ""
        return text.split(REASON_SEPARATOR) if text else []

    def shortened(self, most: int) -> "Timeline":
        """The same with neighbours joined, so that it has at most this many moments."""
        if len(self.elapsed_s) <= most:
            return self
        builder = TimelineBuilder(self.rates, most_moments=most)
        for moment, end_s in enumerate(self.elapsed_s):
            figures = {name: column[moment] for name, column in self.figures.items()}
            sensors = {name: column[moment] for name, column in self.sensors.items()}
            builder.add(end_s, self.counts[moment], figures, sensors, self.reasons(moment))
        kept = {name: getattr(self, name) for name in ("units", "verdict", "slowed", "settled", "drifts", "in_doubt")}
        return msgspec.structs.replace(builder.timeline(), **kept)


@dataclass(slots=True)
class Mean:
    """A weighted mean. That of a rate is harmonic, so that it is all the work over all the time."""

    is_rate: bool
    weight: float = 0.0
    total: float = 0.0
    #: Of the inverses. It is infinite once a value is not above 0.
    inverse_total: float = 0.0

    def add(self, value: float, weight: float) -> None:
        self.weight += weight
        self.total += value * weight
        self.inverse_total += weight / value if value > 0 else math.inf

    def join(self, other: "Mean") -> None:
        self.weight += other.weight
        self.total += other.total
        self.inverse_total += other.inverse_total

    def value(self) -> float:
        if self.is_rate and math.isfinite(self.inverse_total):
            return self.weight / self.inverse_total
        return self.total / self.weight


def weighted_mean(values: Iterable[float], weights: Iterable[float], *, is_rate: bool) -> float:
    """One figure for several moments. The weights are their counts, or for a sensor their lengths."""
    mean = Mean(is_rate)
    for value, weight in zip(values, weights, strict=True):
        mean.add(value, weight)
    return mean.value()


@dataclass(slots=True)
class _Moment:
    start_s: float
    end_s: float
    count: int
    figures: dict[str, Mean]
    sensors: dict[str, Mean]
    reasons: set[str]

    def join(self, later: "_Moment") -> None:
        self.end_s = later.end_s
        self.count += later.count
        self.reasons |= later.reasons
        for own, others in ((self.figures, later.figures), (self.sensors, later.sensors)):
            for name, mean in others.items():
                own.setdefault(name, Mean(mean.is_rate)).join(mean)


class TimelineBuilder:
    """Collects moments in bounded memory. As it fills it joins neighbours, and the earliest least."""

    def __init__(self, rates: Collection[str] = (), *, most_moments: int = MOST_MOMENTS) -> None:
        """`rates` are the metrics that are work over time. One may be added before its first figure."""
        self.rates, self._most_moments = set(rates), most_moments
        self._moments: list[_Moment] = []
        self._figure_names: dict[str, None] = {}
        self._sensor_names: dict[str, None] = {}
        #: Neighbours are joined if together they are no longer than this, nor than this share of the time before.
        self._longest_s = self._longest_share = 0.0

    def add(
        self,
        elapsed_s: float,
        count: int,
        figures: Mapping[str, float | None],
        sensors: Mapping[str, float | None] | None = None,
        throttling: Iterable[str] = (),
    ) -> None:
        """Add the moment that ends at `elapsed_s`. It may lack any figure or sensor, and its count may be 0."""
        start_s = self._moments[-1].end_s if self._moments else 0.0
        end_s = max(elapsed_s, start_s)
        sensors = sensors or {}
        self._figure_names |= dict.fromkeys(figures)
        self._sensor_names |= dict.fromkeys(sensors)
        own_figures = _means(figures, max(count, 1), self.rates)
        own_sensors = _means(sensors, max(end_s - start_s, 1e-9), ())
        self._append(_Moment(start_s, end_s, count, own_figures, own_sensors, set(throttling)))
        while len(self._moments) > self._room():
            self._coarsen()

    def timeline(self) -> Timeline:
        """The moments so far. More can be added afterwards."""
        moments = self._moments
        reasons = [REASON_SEPARATOR.join(sorted(moment.reasons)) for moment in moments]
        return Timeline(
            elapsed_s=[round(moment.end_s, 4) for moment in moments],
            counts=[moment.count for moment in moments],
            figures=_columns(self._figure_names, [moment.figures for moment in moments], digits=7),
            rates=[name for name in self._figure_names if name in self.rates],
            sensors=_columns(self._sensor_names, [moment.sensors for moment in moments], digits=5),
            throttling=reasons if any(reasons) else [],
        )

    def _room(self) -> int:
        columns = 3 + len(self._figure_names) + len(self._sensor_names)
        return min(self._most_moments, max(MOST_VALUES // columns, _FEWEST_MOMENTS))

    def _append(self, moment: _Moment) -> None:
        if self._moments:
            last = self._moments[-1]
            if moment.end_s - last.start_s <= min(self._longest_s, self._longest_share * last.start_s):
                last.join(moment)
                return
        self._moments.append(moment)

    def _coarsen(self) -> None:
        moments, self._moments = self._moments, []
        total_s, room = moments[-1].end_s, self._room()
        self._longest_s = max(1.25 * self._longest_s, total_s / room)
        self._longest_share = max(self._longest_share, _EARLY_SPAN / room)
        if self._longest_s > total_s:  # so the early moments alone fill it
            self._longest_share *= 2
        for moment in moments:
            self._append(moment)


def _means(values: Mapping[str, float | None], weight: float, rates: Collection[str]) -> dict[str, Mean]:
    means = {}
    for name, value in values.items():
        if value is not None and math.isfinite(value):
            means[name] = Mean(name in rates)
            means[name].add(value, weight)
    return means


def _columns(names: Iterable[str], moments: Sequence[Mapping[str, Mean]], digits: int) -> dict[str, ByMoment]:
    """Each name's values, rounded to keep the point small. A name that has none is left out."""
    columns: dict[str, ByMoment] = {}
    for name in names:
        if any(name in means for means in moments):
            columns[name] = [float(f"{means[name].value():.{digits}g}") if name in means else None for means in moments]
    return columns
