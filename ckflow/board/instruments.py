"""Instruments: each names the sensor files that the stopwatch samples, and makes sense of their readings."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from ckflow.board.clocks import Clock
from ckflow.board.snapshot import Snapshot
from ckflow.board.timing import Gauge, Reading

Readings = Mapping[Gauge, Reading]
#: A pinned clock that reads below this share of its setting was throttled.
_THROTTLED_BELOW = 0.97
_MOST_CLOCKS = 16


@dataclass
class Findings:
    """What one instrument found over the runs of a point."""

    #: One value for each run.
    metrics: dict[str, list[float]] = field(default_factory=dict)
    conditions: dict[str, Any] = field(default_factory=dict)
    #: Signs of throttling.
    warnings: list[str] = field(default_factory=list)


class Instrument(Protocol):
    """A set of gauges to sample during runs, and the code that interprets their readings."""

    gauges: Sequence[Gauge]

    def findings(self, runs: Sequence[Readings]) -> Findings:
        """A gauge that could not be read in a run is missing from that run's readings."""


def series(gauge: Gauge, runs: Sequence[Readings]) -> list[Reading]:
    """One gauge's readings, from each run in which it could be read."""
    return [run[gauge] for run in runs if gauge in run]


class Thermometers:
    """The instrument that records temperatures, and warns when a clock was lowered for cooling."""

    def __init__(self, snapshot: Snapshot) -> None:
        #: Zones that read outside this range are absent sensors, or not temperatures at all.
        paths = [
            path
            for path in snapshot.paths("/sys/class/thermal/*/temp")
            if 1000 < (snapshot.number(path) or 0) < 150_000
        ]
        self._zones: dict[str, Gauge] = {}
        for path in paths:
            folder = path.removesuffix("/temp")
            name, fallback = snapshot.text(f"{folder}/type"), folder.rpartition("/")[2]
            if name != "PMIC-Die":  # Jetson's always reads 100 C
                self._zones[name if name and name not in self._zones else fallback] = Gauge(path, period_s=1)
        self.zones: Sequence[Gauge] = [*self._zones.values()]
        kinds = {path: snapshot.text(path) for path in snapshot.paths("/sys/class/thermal/cooling_device*/type")}
        self._coolers = {
            kind: Gauge(path.removesuffix("type") + "cur_state") for path, kind in kinds.items() if "freq" in kind
        }
        self.gauges: Sequence[Gauge] = [*self.zones, *self._coolers.values()]

    def findings(self, runs: Sequence[Readings]) -> Findings:
        degrees = {}
        for name, gauge in self._zones.items():
            seen = series(gauge, runs)
            if seen:
                highest = max(reading.most for reading in seen)
                degrees[name] = {
                    "before": seen[0].first / 1000,
                    "after": seen[-1].last / 1000,
                    "highest": highest / 1000,
                }
        found = Findings()
        if degrees:
            found.conditions["temperatures_c"] = degrees
        for kind, gauge in self._coolers.items():
            if any(reading.most for reading in series(gauge, runs)):
                found.warnings.append(f"{kind} was cooling")
        return found


class ClockMonitor:
    """The instrument that records clock rates, and warns when one fell or was capped."""

    def __init__(self, clocks: Sequence[Clock], pinned: Mapping[str, int], *, idles_low: bool) -> None:
        """`idles_low`: on x86 an idle core reports a low clock however it is pinned."""
        self._clocks = [clock for number, clock in enumerate(clocks) if number < _MOST_CLOCKS or not clock.cpus]
        self._pinned, self._idles_low = pinned, idles_low
        paths = [path for clock in self._clocks for path in (clock.current_path, clock.ceiling_path)]
        self.gauges: Sequence[Gauge] = [*map(Gauge, paths)]

    def findings(self, runs: Sequence[Readings]) -> Findings:
        found = Findings()
        for clock in self._clocks:
            rates, limits = series(Gauge(clock.current_path), runs), series(Gauge(clock.ceiling_path), runs)
            pinned = self._pinned.get(clock.name)
            facts = {"set": pinned} if pinned else {}
            if rates:
                lowest = min(reading.least for reading in rates)
                facts |= {"before": int(rates[0].first), "after": int(rates[-1].last), "lowest": int(lowest)}
                if pinned and lowest < _THROTTLED_BELOW * pinned and not (self._idles_low and clock.cpus):
                    found.warnings.append(f"{clock.name} fell to {clock.mhz(lowest)} MHz from {clock.mhz(pinned)}")
            if limits and not clock.takes_levels:
                cap = min(reading.least for reading in limits)
                if 0 < cap < _THROTTLED_BELOW * (pinned or max(reading.most for reading in limits)):
                    found.warnings.append(f"{clock.name} was capped at {clock.mhz(cap)} MHz")
            if facts:
                found.conditions.setdefault("clocks_mhz", {})[clock.name] = {
                    key: clock.mhz(rate) for key, rate in facts.items()
                }
        return found
