"""Instruments: each names the sensor files that the stopwatch samples, and makes sense of their readings."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from ckflow.board.clocks import Clock
from ckflow.board.snapshot import Snapshot
from ckflow.board.timing import Gauge, Reading

Readings = Mapping[Gauge, Reading]
#: A timeline's sensor columns for one moment, each named with its unit, and the reasons for throttling in it.
Sensed = tuple[dict[str, float], list[str]]
#: A pinned clock that reads below this share of its setting was throttled.
_THROTTLED_BELOW = 0.97
_MOST_CLOCKS = 16
#: Thermal zones that hold no temperature: Jetson's fixed 100 C, Snapdragon's fixed limits, and the currents,
#: voltages and charge by which phones protect their batteries.
_NOT_A_TEMPERATURE = re.compile(r"PMIC-Die|lmh|bcl|[iv]bat|vph|socd|ocp_|smpl|vdroop|batoilo|battery_cycle")
#: A Jetson's zones that give no temperature while their engine is off, as its GPU is until a command starts.
_SLEEPING_ZONE = re.compile(r"(gpu|cv\d)-therm(al)?", re.IGNORECASE)
#: Such a zone reads -256 C, or the stopwatch gives less for want of an answer.
_ASLEEP_BELOW = -100_000
#: Cooling devices that lower a clock, by Linux's names and by Jetson's.
_LOWERS_A_CLOCK = re.compile(r"freq|-balanced$|-throttle-alert$")
_OVER_CURRENT = "the current was too high"


@dataclass
class Findings:
    """What one instrument found over the runs of a point."""

    #: One value for each run. A sensor that is too coarse for the parts of a duration may give one for them all.
    metrics: dict[str, list[float]] = field(default_factory=dict)
    conditions: dict[str, Any] = field(default_factory=dict)
    #: Signs of throttling.
    warnings: list[str] = field(default_factory=list)
    #: Whole warnings about anything else.
    doubts: list[str] = field(default_factory=list)
    #: What the point lacks, and why, where that casts no doubt on its figures.
    notes: list[str] = field(default_factory=list)


class Instrument(Protocol):
    """A set of gauges to sample during runs, and the code that interprets their readings."""

    gauges: Sequence[Gauge]

    def findings(self, runs: Sequence[Readings]) -> Findings:
        """A gauge that could not be read in a run is missing from that run's readings."""

    def moment(self, readings: Readings, seconds: float) -> Sensed:
        """What the readings over one moment of a timeline show. A sensor that could not be read has no column."""


def plain_name(name: str) -> str:
    """A sensor's name as it stands in a metric or a column, such as cpu_therm for CPU-therm."""
    return re.sub(r"\W+", "_", name.lower())


def mean_of(reading: Reading, seconds: float) -> float:
    """A gauge's mean over the seconds of a reading."""
    if seconds <= 0:
        return reading.last
    return min(max(reading.integral / seconds, reading.least), reading.most)


def series(gauge: Gauge, runs: Sequence[Readings]) -> list[Reading]:
    """One gauge's readings, from each run in which it could be read."""
    return [run[gauge] for run in runs if gauge in run]


def joined(parts: Sequence[Readings]) -> Readings:
    """The readings over parts that follow one another, of the gauges that could be read in them all."""
    whole = dict(parts[0])
    for part in parts[1:]:
        whole = {gauge: reading.joined(part[gauge]) for gauge, reading in whole.items() if gauge in part}
    return whole


def _celsius(thousandths: float) -> float | None:
    return thousandths / 1000 if thousandths > _ASLEEP_BELOW else None


class Thermometers:
    """The instrument that records temperatures, and warns when a clock was lowered for cooling."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.zones: dict[str, Gauge] = {}
        folders = {path.rpartition("/")[0] for path in snapshot.paths("/sys/class/thermal/thermal_zone*/*")}
        for folder in sorted(folders):
            name, fallback = snapshot.text(f"{folder}/type"), folder.rpartition("/")[2]
            # Zones that read outside this range are absent sensors, or not temperatures at all.
            is_present = 1000 < (snapshot.number(f"{folder}/temp") or 0) < 150_000
            if (is_present or _SLEEPING_ZONE.fullmatch(name)) and not _NOT_A_TEMPERATURE.search(name):
                self.zones[name if name and name not in self.zones else fallback] = Gauge(f"{folder}/temp", period_s=1)
        kinds = {path: snapshot.text(path) for path in snapshot.paths("/sys/class/thermal/cooling_device*/type")}
        self._coolers = {}
        for path, kind in kinds.items():
            if _LOWERS_A_CLOCK.search(kind):
                self._coolers[Gauge(path.removesuffix("type") + "cur_state")] = kind
        self.gauges: Sequence[Gauge] = [*self.zones.values(), *self._coolers]

    def hottest(self, run: Readings) -> float | None:
        """The highest temperature of any zone in one run, or None if none could be read."""
        highest = [run[gauge].most for gauge in self.zones.values() if gauge in run]
        return _celsius(max(highest, default=_ASLEEP_BELOW))

    def findings(self, runs: Sequence[Readings]) -> Findings:
        degrees = {}
        for name, gauge in self.zones.items():
            seen = series(gauge, runs)
            if seen:
                highest = max(reading.most for reading in seen)
                read = {"before": seen[0].first, "after": seen[-1].last, "highest": highest}
                if awake := {key: value / 1000 for key, value in read.items() if value > _ASLEEP_BELOW}:
                    degrees[name] = awake
        found = Findings()
        if degrees:
            found.conditions["temperatures_c"] = degrees
        for gauge, kind in self._coolers.items():
            if any(reading.most for reading in series(gauge, runs)):
                found.warnings.append(f"{kind} was cooling")
        return found

    def moment(self, readings: Readings, seconds: float) -> Sensed:
        columns = {}
        for name, gauge in self.zones.items():
            if gauge in readings and (degrees := _celsius(readings[gauge].last)) is not None:
                columns[f"{plain_name(name)}_c"] = degrees
        return columns, self.findings([readings]).warnings


class OverCurrent:
    """The instrument that warns when a Jetson's hardware cut its clocks for too high a current. No clock shows that."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.gauges: Sequence[Gauge] = [Gauge(path) for path in snapshot.paths("/sys/class/hwmon/*/oc?_event_cnt")]

    def _events(self, runs: Sequence[Readings]) -> int:
        return round(sum(reading.rise for gauge in self.gauges for reading in series(gauge, runs)))

    def findings(self, runs: Sequence[Readings]) -> Findings:
        if events := self._events(runs):
            return Findings(conditions={"over_current_events": events}, warnings=[_OVER_CURRENT])
        return Findings()

    def moment(self, readings: Readings, seconds: float) -> Sensed:
        return {}, [_OVER_CURRENT] if self._events([readings]) else []


def _lowest_cap(clock: Clock, runs: Sequence[Readings]) -> float:
    """The lowest ceiling that a clock had in any run."""
    limits = series(Gauge(clock.ceiling_path), runs) + series(Gauge(clock.cap_path), runs)
    caps = [clock.cap_of(setting) for reading in limits for setting in (reading.least, reading.most)]
    return min(caps, default=clock.rates[-1])


class ClockMonitor:
    """The instrument that records clock rates, and warns when one fell or was capped."""

    def __init__(self, clocks: Sequence[Clock], pinned: Mapping[str, int], *, idles_low: bool) -> None:
        """`idles_low`: on x86 an idle core reports a low clock however it is pinned."""
        self._clocks = [clock for number, clock in enumerate(clocks) if number < _MOST_CLOCKS or not clock.cpus]
        self._pinned, self._idles_low = pinned, idles_low
        paths = [path for clock in self._clocks for path in (clock.current_path, clock.ceiling_path, clock.cap_path)]
        self.gauges: Sequence[Gauge] = [Gauge(path) for path in paths if path]

    def findings(self, runs: Sequence[Readings]) -> Findings:
        found = Findings()
        for clock in self._clocks:
            rates = series(Gauge(clock.current_path), runs)
            pinned = self._pinned.get(clock.name)
            facts = {"set": pinned} if pinned else {}
            if rates:
                lowest = min(reading.least for reading in rates)
                facts |= {"before": int(rates[0].first), "after": int(rates[-1].last), "lowest": int(lowest)}
                if pinned and self._fell(clock, lowest):
                    found.warnings.append(f"{clock.name} fell to {clock.mhz(lowest)} MHz from {clock.mhz(pinned)}")
            cap = _lowest_cap(clock, runs)
            if self._is_capped(clock, cap):
                facts["cap"] = int(cap)
                found.warnings.append(f"{clock.name} was capped at {clock.mhz(cap)} MHz")
            if facts:
                found.conditions.setdefault("clocks_mhz", {})[clock.name] = {
                    key: clock.mhz(rate) for key, rate in facts.items()
                }
        return found

    def moment(self, readings: Readings, seconds: float) -> Sensed:
        """The reasons hold no rates, so that they stay the same from one moment to the next."""
        columns, reasons = {}, []
        for clock in self._clocks:
            if rate := readings.get(Gauge(clock.current_path)):
                columns[f"{clock.name}_mhz"] = clock.mhz(mean_of(rate, seconds))
            if self._is_capped(clock, _lowest_cap(clock, [readings])):
                reasons.append(f"{clock.name} was capped")
            elif rate and self._fell(clock, rate.least):
                reasons.append(f"{clock.name} fell below its setting")
        return columns, reasons

    def _fell(self, clock: Clock, lowest: float) -> bool:
        pinned = self._pinned.get(clock.name, 0)
        return lowest < _THROTTLED_BELOW * pinned and not (self._idles_low and clock.cpus)

    def _is_capped(self, clock: Clock, cap: float) -> bool:
        return cap < (self._pinned.get(clock.name) or clock.rates[-1]) - clock.per_mhz
