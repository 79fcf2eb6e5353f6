"""NVIDIA's GPUs, through NVML: what a target has, and what their sensors saw of a command that used them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from shlex import quote
from typing import Any

import msgspec

from ckflow.board.clocks import gpu_clock
from ckflow.board.instruments import Findings, Readings, Sensed, joined, mean_of, series
from ckflow.board.snapshot import Snapshot
from ckflow.board.timing import Gauge
from ckflow.transport.base import Transport
from ckflow.util.errors import CkflowError

SOURCES = Path(__file__).with_name("gpu_reader")
#: The reader is built from this too.
SHARED_HEADER = Path(__file__).with_name("stopwatch") / "parent_of.h"
#: The energy of all the GPUs that a command used.
ENERGY = "energy_gpu_j"
#: The key of a point's conditions that says why it lacks that.
NO_ENERGY = "no_gpu_energy"
#: The key that says why it may lack all of a GPU's sensors, where no warning does.
_UNSEEN = "no_gpu_seen"
_MARK = "ckflow-gpus "
#: The energy counter's step, and the reader's period.
_STEP_S = 0.1
#: The most that an energy may be out: 5% of the true one, as a share of a measured one that is so much too high.
_MOST_ENERGY_ERROR = 0.05 / 1.05
#: How closely the reader times a run's end within the counter's last step, as a share of that step.
_END_DOUBT = 0.05
#: What the reader gives for a clock while the command is not at work, as in its main.c.
_NOT_BUSY_MHZ = 1e6
#: The reason for throttling that cooling does not mend.
AT_POWER_LIMIT = "was at its power limit"
_REASONS = {
    "power_cap": AT_POWER_LIMIT,
    "heat": "was too hot",
    "power_brake": "was braked by its power supply",
    "slowdown": "was slowed by its hardware",
    "sync_boost": "was held to another GPU's clock",
}
#: For each thing that NVML may fail to give, the count of the polls at which it did give it.
_ANSWERED = {"clock": "mhz_polls", "memory_clock": "memory_mhz_polls", "throttling": "reason_polls"}
#: A sensor that was unknown for more of the time than this gets a warning.
_MOST_UNKNOWN = 0.1
_COUNTS = ("polls", "inferred", "shared", "drawn_on", "mhz_sum", "memory_mhz_sum", *_ANSWERED.values(), *_REASONS)
_LEVELS = ("busy_mhz", "celsius", "used_mb", "watts", "joules", "joules_time", "end_joules", "still_s")


class Gpu(msgspec.Struct, frozen=True, omit_defaults=True):
    """One GPU, as NVML describes it."""

    model: str = ""
    memory_mb: int | None = None
    max_mhz: int | None = None
    max_memory_mhz: int | None = None
    power_limit_w: int | None = None
    #: Whether it is split into instances, which share its sensors.
    mig: bool = False
    #: These are of the moment, and no features: its temperature, and whether a process computes on it.
    celsius: int | None = None
    is_taken: bool = False


class Survey(msgspec.Struct, frozen=True):
    """What NVML says of a target."""

    driver: str = ""
    gpus: list[Gpu] = []


def has_driver(snapshot: Snapshot) -> bool:
    """Whether NVML is worth asking. A Jetson's answers little, and its sensors are in sysfs."""
    return snapshot.has_nvidia_driver and "nvidia,tegra" not in snapshot.text("/proc/device-tree/compatible")


def take_survey(transport: Transport, reader: str) -> Survey:
    """Ask NVML, through the reader that was built from SOURCES. Raises CkflowError if it does not answer."""
    done = transport.run(f"exec {quote(reader)} describe", timeout=60)
    for line in done.stdout.splitlines():
        if line.startswith(_MARK):
            return msgspec.json.decode(line.removeprefix(_MARK), type=Survey)
    raise CkflowError((done.stderr or done.stdout).strip()[-300:] or f"its reader ended with code {done.code}")


def _gauge(key: str) -> Gauge:
    return Gauge(f"nvml:{key}", period_s=_STEP_S)


_NOW, _BLIND, _CONFUSED = _gauge("now"), _gauge("blind"), _gauge("confused")


def _rise(gauge: Gauge, runs: Sequence[Readings]) -> float:
    return sum(reading.rise for reading in series(gauge, runs))


def _seconds(run: Readings) -> float:
    return run[_NOW].last - run[_NOW].first


def _are_parts(runs: Sequence[Readings]) -> bool:
    """Whether they are the parts of one duration, each of which begins at the very reading that ended the last."""
    return len(runs) > 1 and all(earlier[_NOW].last == later[_NOW].first for earlier, later in pairwise(runs))


@dataclass(frozen=True)
class _Sensors:
    """The gauges of one GPU. Counts rise only at the polls at which the command was on it."""

    name: str
    gpu: Gpu
    gauges: dict[str, Gauge] = field(repr=False)

    def count(self, key: str, runs: Sequence[Readings]) -> float:
        return _rise(self.gauges[key], runs)

    def mean_mhz(self, clock: str, runs: Sequence[Readings]) -> float:
        """The mean of the clock `mhz` or `memory_mhz`, or zero if NVML never gave it."""
        polls = self.count(f"{clock}_polls", runs)
        return self.count(f"{clock}_sum", runs) / polls if polls else 0

    def unknown(self, runs: Sequence[Readings]) -> dict[str, float]:
        """Each thing that NVML failed to give, with the share of the time for which it did."""
        polls = self.count("polls", runs)
        shares = {name: 1 - self.count(key, runs) / polls for name, key in _ANSWERED.items()}
        for name, key in (("temperature", "celsius"), ("memory", "used_mb")):
            shares[name] = 1 - len(series(self.gauges[key], runs)) / len(runs)
        return {name: share for name, share in shares.items() if share > 0}

    def reasons(self, runs: Sequence[Readings]) -> dict[str, float]:
        """Each reason for throttling that was given, with its share of the command's time on the GPU."""
        polls = self.count("reason_polls", runs)
        return {key: self.count(key, runs) / polls for key in _REASONS if self.count(key, runs)}

    def conditions(self, runs: Sequence[Readings]) -> dict[str, Any]:
        lowest_mhz = min((reading.least for reading in series(self.gauges["busy_mhz"], runs)), default=_NOT_BUSY_MHZ)
        facts: dict[str, Any] = {
            "model": self.gpu.model,
            "mean_mhz": round(self.mean_mhz("mhz", runs)),
            "lowest_mhz": round(lowest_mhz) if lowest_mhz < _NOT_BUSY_MHZ else None,
            "memory_mhz": round(self.mean_mhz("memory_mhz", runs)),
            "memory_used_mb": round(max((seen.most for seen in series(self.gauges["used_mb"], runs)), default=0)),
            "throttling": {key: round(share, 3) for key, share in self.reasons(runs).items()},
            "unknown": {name: round(share, 3) for name, share in self.unknown(runs).items()},
            "inferred": bool(self.count("inferred", runs)),
        }
        if degrees := series(self.gauges["celsius"], runs):
            highest = max(reading.most for reading in degrees)
            facts["temperature_c"] = {"before": degrees[0].first, "after": degrees[-1].last, "highest": highest}
        return {key: value for key, value in facts.items() if value}

    def sharing(self, runs: Sequence[Readings]) -> str:
        """Why its energy is not the command's, if that is so."""
        if self.gpu.mig:
            return f"{self.name} is split by MIG"
        if self.count("shared", runs):
            return f"another process computed on {self.name}"
        return ""

    def joules(self, run: Readings) -> float | str:
        """A run's energy, or why there is none."""
        counter, read_at = run.get(self.gauges["joules"]), run.get(self.gauges["joules_time"])
        if not counter or not read_at or _NOW not in run:
            return f"{self.name} has no energy counter that works"
        if not self.count("polls", [run]):
            return f"not every run was seen on {self.name}"
        now = run[_NOW]
        seconds, joules = _seconds(run), counter.last - counter.first
        step_s = max(_STEP_S, run[self.gauges["still_s"]].last)
        too_short = f"the counter moves every {step_s:.2g} s, too seldom to give these runs' energy within 5%"
        if seconds * _MOST_ENERGY_ERROR < step_s:
            return too_short
        if joules <= 0 or counter.least < counter.first:
            return f"the counter of {self.name} stood still or went back"
        # The counter lags by up to a step. Before a duration's end, its latest reading may be a second older still.
        mean_w = joules / seconds
        highest_w = max(mean_w, run[self.gauges["watts"]].most)
        age_s = max(now.first - read_at.first, abs(now.last - read_at.last))
        last_step_j = run[self.gauges["end_joules"]].last
        lag_j = step_s * mean_w + _END_DOUBT * last_step_j
        if max(lag_j, last_step_j) > _MOST_ENERGY_ERROR * joules:
            return too_short
        if lag_j + age_s * highest_w > _MOST_ENERGY_ERROR * joules:
            return f"the counter was read {age_s:.2g} s from a run's start or end, too far to give its energy within 5%"
        return joules


class NvidiaGpus:
    """The instrument that reads those of a target's NVIDIA GPUs that the command used."""

    def __init__(self, snapshot: Snapshot, reader: str = "", survey: Survey | None = None) -> None:
        """With no reader, the target has no such GPU."""
        self.reader, self._survey = reader, survey or Survey()
        is_only_gpu = len(self._survey.gpus) == 1 and not gpu_clock(snapshot)
        self._all = []
        gauges = [_NOW, _BLIND, _CONFUSED] if reader else []
        for number, gpu in enumerate(self._survey.gpus):
            own = {key: _gauge(f"{number}.{key}") for key in (*_COUNTS, *_LEVELS)}
            self._all.append(_Sensors("gpu" if is_only_gpu else f"gpu{number}", gpu, own))
            gauges += own.values()
        self.gauges: Sequence[Gauge] = gauges

    def features(self) -> dict[str, Any]:
        """What the GPUs add to a target's features."""
        if not self._all:
            return {}
        facts = {"driver": self._survey.driver}
        for sensors in self._all:
            steady = msgspec.structs.replace(sensors.gpu, celsius=None, is_taken=False)
            facts[sensors.name] = msgspec.to_builtins(steady)
        return {"nvidia": facts}

    def temperatures(self, transport: Transport) -> dict[str, float]:
        """Each GPU's temperature now. Those on which others compute count only if none is free."""
        if not self.reader:
            return {}
        present = list(zip(self._all, take_survey(transport, self.reader).gpus, strict=False))
        free = [(sensors, gpu) for sensors, gpu in present if not gpu.is_taken]
        return {sensors.name: gpu.celsius for sensors, gpu in free or present if gpu.celsius is not None}

    def _used(self, runs: Sequence[Readings]) -> list[_Sensors]:
        if _rise(_CONFUSED, runs):
            return []
        return [sensors for sensors in self._all if sensors.count("polls", runs)]

    def may_have_worked(self, run: Readings) -> bool:
        """Whether a run used a GPU, or that is unknown."""
        if not self.reader:
            return False
        return _NOW not in run or bool(self._used([run]) or _rise(_CONFUSED, [run]) or _rise(_BLIND, [run]))

    def hottest(self, run: Readings) -> float | None:
        """The highest temperature of a GPU that one run used."""
        gauges = [sensors.gauges["celsius"] for sensors in self._used([run])]
        return max((run[gauge].most for gauge in gauges if gauge in run), default=None)

    def findings(self, runs: Sequence[Readings]) -> Findings:
        found, used = Findings(), self._used(runs)
        if self.reader and any(_NOW not in run for run in runs):
            found.doubts.append("GPU unknown: NVML stopped answering, so the GPU's sensors are left out.")
            return found
        if not used and (_rise(_CONFUSED, runs) or _rise(_BLIND, runs)):
            found.doubts.append(
                "GPU unknown: the command opened NVIDIA's driver, but NVML does not show which GPU it used, so the "
                "GPU's sensors are left out. In a container, use the host's process ids: docker run --pid=host."
            )
        elif not used and self.reader and runs and max(map(_seconds, runs)) < 2 * _STEP_S:
            found.conditions[_UNSEEN] = f"runs this short can fall between two readings, {_STEP_S:g} s apart"
            found.notes.append(f"no work was seen on an NVIDIA GPU, but {found.conditions[_UNSEEN]}.")
        if not used:
            return found
        found.conditions["gpus"] = {sensors.name: sensors.conditions(runs) for sensors in used}
        for sensors in used:
            for key, share in sensors.reasons(runs).items():
                found.warnings.append(f"{sensors.name} {_REASONS[key]} {max(share, 0.01):.0%} of the time")
            for name, share in sensors.unknown(runs).items():
                if share > _MOST_UNKNOWN:
                    what = f"the {name.replace('_', ' ')} of {sensors.name}"
                    found.doubts.append(f"GPU sensor unknown: NVML did not give {what} for {share:.0%} of the time.")
            if sharing := sensors.sharing(runs):
                found.doubts.append(f"shared GPU: {sharing}. Its sensors show all its work, and {ENERGY} is left out.")
            elif sensors.count("drawn_on", runs):
                found.doubts.append(f"shared GPU: another process, such as a desktop, draws on {sensors.name}.")
        energy = _energy(used, runs)
        if isinstance(energy, str) and _are_parts(runs):
            energy = _energy(used, [joined(runs)])  # the counter is read afresh at the two ends of a duration
        if isinstance(energy, str):
            found.conditions[NO_ENERGY] = energy
            if not any(sensors.sharing(runs) for sensors in used):
                found.notes.append(f"{ENERGY} is left out: {energy}.")
        else:
            found.metrics[ENERGY] = energy
        return found

    def moment(self, readings: Readings, seconds: float) -> Sensed:
        """A GPU has columns only while the command is on it."""
        columns, reasons = {}, []
        for sensors in self._used([readings]):
            name, gauges = sensors.name, sensors.gauges
            for clock in ("mhz", "memory_mhz"):
                if mhz := sensors.mean_mhz(clock, [readings]):
                    columns[f"{name}_{clock}"] = round(mhz, 1)
            for column, key in ((f"{name}_c", "celsius"), (f"{name}_memory_mb", "used_mb")):
                if gauges[key] in readings:
                    columns[column] = round(readings[gauges[key]].last, 1)
            watts = readings.get(gauges["watts"])
            if watts and watts.last:  # it is zero until two steps of the counter have been timed
                columns[f"{name}_w"] = mean_of(watts, seconds) if watts.least else watts.last
            reasons += [f"{name} {_REASONS[key]}" for key in sensors.reasons([readings])]
        return columns, reasons


def _energy(used: Sequence[_Sensors], runs: Sequence[Readings]) -> list[float] | str:
    """Each run's energy on the GPUs that were used, or why there is none."""
    totals = [0.0] * len(runs)
    for sensors in used:
        if sharing := sensors.sharing(runs):
            return sharing
    for sensors in used:
        for number, run in enumerate(runs):
            joules = sensors.joules(run)
            if isinstance(joules, str):
                return joules
            totals[number] += joules
    return totals
