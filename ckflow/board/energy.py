"""Energy, from counters (hwmon, RAPL) or by integrating sampled power (hwmon, INA231, INA3221)."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ckflow.board.instruments import Findings, Readings, Sensed, plain_name, series
from ckflow.board.snapshot import Snapshot
from ckflow.board.timing import Gauge, Reading

POWER_PERIOD_S = 0.02
_XU3_RAILS = {"0040": "a15", "0041": "memory", "0044": "gpu", "0045": "a7"}
#: Rails that measure the whole board.
_INPUTS = ("vdd_in", "pom_5v_in", "psys")
#: Jetson's AGX modules have no such rail, but parts that add up: Orin's, whose memory is within the last, and Xavier's.
_PARTS = (["vdd_gpu_soc", "vdd_cpu_cv", "vin_sys_5v0"], ["gpu", "cpu", "soc", "cv", "vddrq", "sys5v"])
_SENSOR_FILE = re.compile(r"/(energy_uj|sensor_W|(in_power|power|energy|curr)\d+_input)$")


@dataclass(frozen=True)
class _Rail:
    name: str
    gauge: Gauge
    #: Joules for one step of a counter, or watts for one unit of power.
    scale: float
    is_counter: bool = False
    #: Whether it is one of a set of rails that do not overlap, and so can be added up.
    is_part: bool = False

    def joules(self, reading: Reading) -> float:
        return (reading.rise if self.is_counter else reading.integral) * self.scale


def _power(path: str, factor_path: str = "") -> Gauge:
    return Gauge(path, factor_path, period_s=POWER_PERIOD_S)


def _rails(snapshot: Snapshot) -> Iterator[_Rail]:
    for path in snapshot.paths("/sys/class/powercap/*/energy_uj"):
        folder = path.removesuffix("/energy_uj")
        name, wraps_at = snapshot.text(f"{folder}/name"), snapshot.number(f"{folder}/max_energy_range_uj") or 0
        yield _Rail(name, Gauge(path, wraps_at=wraps_at, period_s=5), 1e-6, True, name.startswith("package"))
    for path in snapshot.paths("*/INA231/*/sensor_W"):
        yield _Rail(_XU3_RAILS.get(path.split("/")[-2][-4:], "ina231"), _power(path), 1, is_part=True)
    for path in snapshot.paths("*/iio*/in_power?_input"):
        yield _Rail(snapshot.text(re.sub(r"in_power(\d)_input$", r"rail_name_\1", path)), _power(path), 1e-3)
    for path in snapshot.paths("/sys/class/hwmon/*_input"):
        folder, _, file = path.rpartition("/")
        sensor, chip = file.removesuffix("_input"), snapshot.text(f"{folder}/name")
        label = snapshot.text(f"{folder}/{sensor}_label") or chip
        if sensor.startswith("energy"):
            yield _Rail(label, Gauge(path, period_s=5), 1e-6, is_counter=True)
        elif sensor.startswith("power") and f"{folder}/energy{sensor[5:]}_input" not in snapshot.files:
            yield _Rail(label, _power(path), 1e-6)
        elif chip == "ina3221" and sensor in ("in1", "in2", "in3"):
            yield _Rail(label, _power(path, f"{folder}/curr{sensor[2]}_input"), 1e-6)


def forbidden_sensors(snapshot: Snapshot) -> list[str]:
    """The files of energy and power sensors that a board has, but that could not be read for want of root."""
    unread = snapshot.root_only - snapshot.files.keys()
    return sorted(path for path in unread if _SENSOR_FILE.search(path))


class EnergyMeters:
    """The instrument that measures each run's energy on a board's power rails."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._rails: dict[str, _Rail] = {}
        for rail in _rails(snapshot):
            name = plain_name(rail.name) or "rail"
            if name != "nc":
                self._rails[f"{name}_{len(self._rails)}" if name in self._rails else name] = rail
        self.gauges: Sequence[Gauge] = [rail.gauge for rail in self._rails.values()]

    def _joules(self, name: str, runs: Sequence[Readings]) -> list[float]:
        rail = self._rails[name]
        return [rail.joules(seen) for seen in series(rail.gauge, runs)]

    def _whole_board(self) -> list[str]:
        """The rails that add up to the board's power. None do where it is not known which overlap."""
        for name in self._rails:
            if name in _INPUTS:
                return [name]
        for parts in _PARTS:
            if self._rails.keys() >= set(parts):
                return [*parts]
        return [name for name, rail in self._rails.items() if rail.is_part or len(self._rails) == 1]

    def findings(self, runs: Sequence[Readings]) -> Findings:
        """A rail that was unreadable or stood still in any run is left out: zero would be a wrong figure."""
        joules = {}
        for name in self._rails:
            values = self._joules(name, runs)
            if values and len(values) == len(runs) and min(values) > 0:
                joules[name] = values
        counted = self._whole_board()
        found = Findings({f"energy_{name}_j": values for name, values in joules.items()})
        if counted in _PARTS:  # the rail of an engine that is switched off rightly reads zero
            is_whole = all(self._rails[name].gauge in run for name in counted for run in runs)
            joules = {name: self._joules(name, runs) for name in counted if is_whole and joules}
        if counted and joules.keys() >= set(counted):
            by_rail = [joules[name] for name in counted]
            found.metrics["energy_j"] = [sum(run) for run in zip(*by_rail, strict=True)]
            found.conditions["energy_rails"] = counted
        return found

    def moment(self, readings: Readings, seconds: float) -> Sensed:
        """Each rail's mean power. A rail that stood still is left out, as it is of a run."""
        columns = {}
        for name, rail in self._rails.items():
            joules = rail.joules(readings[rail.gauge]) if rail.gauge in readings else 0
            if joules > 0 and seconds > 0:
                columns[f"{name}_w"] = joules / seconds
        return columns, []
