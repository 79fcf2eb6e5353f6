"""The conditions of a point: its pinned clocks and cluster, and what the board's sensors saw."""

import dataclasses
import time
from collections.abc import Generator, Sequence
from datetime import datetime, timezone
from typing import Any

import msgspec

from ckflow.board.clusters import Cluster, read_clusters
from ckflow.board.instruments import ClockMonitor, Findings, Instrument, OverCurrent, Readings, Sensed
from ckflow.board.snapshot import read_numbers
from ckflow.board.streaming import Duration, Moment, Record, stream
from ckflow.board.timing import Gauge, Job, Reading, Run
from ckflow.measure.locked_target import LockedTarget
from ckflow.schema.point_parts import RunConditions
from ckflow.schema.values import Config, Scalar, as_text
from ckflow.util.errors import CkflowError, InputError
from ckflow.util.notices import log
from ckflow.util.progress import step

COOLING_LIMIT_S = 600


class Conditions:
    """Making one checks the choices against the board, and changes nothing."""

    def __init__(self, locked: LockedTarget, choices: Config) -> None:
        self.locked = locked
        self.cpus = self._cluster_cpus(choices["cluster"]) if "cluster" in choices else []
        self.rates: dict[str, int] = {}
        for kind in ("cpu", "gpu"):
            if (wanted := choices.get(f"{kind}_freq")) is not None:
                clocks = [clock for clock in locked.pinner.clocks if clock.name.startswith(kind)]
                if kind == "cpu" and self.cpus:
                    clocks = [clock for clock in clocks if set(clock.cpus) & set(self.cpus)]
                if not clocks:
                    driver = "cpufreq" if kind == "cpu" else "devfreq or kgsl"
                    raise InputError(f"cannot set the {kind} clock of {locked.name}: it has no {driver} files for one.")
                self.rates |= {clock.name: clock.rate_for(wanted, has_cluster=bool(self.cpus)) for clock in clocks}
        idles_low = locked.link.native_abi.startswith("x86")
        clock_monitor = ClockMonitor(locked.pinner.clocks, self.rates, idles_low=idles_low)
        self._instruments: list[Instrument] = [clock_monitor, locked.thermometers, locked.energy_meters]
        self._instruments += [OverCurrent(locked.snapshot), locked.gpus]
        self._gauges = [gauge for instrument in self._instruments for gauge in instrument.gauges]
        paths = {path for gauge in self._gauges for path in (gauge.path, gauge.factor_path)}
        self._needs_root = bool(paths & locked.snapshot.root_only & locked.snapshot.files.keys())

    def _cluster_cpus(self, wanted: Scalar) -> list[int]:
        clusters = [cluster for cluster in read_clusters(self.locked.snapshot) if cluster.offline != cluster.cpus]
        by_speed = sorted(clusters, key=lambda cluster: cluster.max_mhz or 0)
        text = as_text(wanted).lower()
        named: list[Cluster] = {"little": by_speed[:1], "big": by_speed[-1:]}.get(text) or [
            cluster
            for number, cluster in enumerate(clusters)
            if text in (str(number), cluster.core.lower(), cluster.core.lower().removeprefix("cortex-"))
        ]
        if not named:
            listing = ", ".join(f"{number} ({cluster.core})" for number, cluster in enumerate(clusters))
            raise InputError(
                f"{self.locked.name} has no online cluster '{wanted}'.", f"It has: {listing}; or big, little."
            )
        return [cpu for cluster in named for cpu in cluster.cpus if cpu not in cluster.offline]

    def run(self, job: Job, repeat: int = 1, budget_s: float = 1e9) -> list[Run]:
        return self.locked.stopwatch.run(self._under_conditions(job), repeat, budget_s)

    def stream(self, job: Job, duration: Duration) -> Generator[Record, None, None]:
        return stream(self.locked.stopwatch, self._under_conditions(job), duration)

    def _under_conditions(self, job: Job) -> Job:
        """Pin the clocks, and give the job its CPUs and gauges."""
        self.locked.pinner.pin(self.rates)
        gauges = [self._in_sysroot(gauge) for gauge in self._gauges]
        return dataclasses.replace(
            job, cpus=self.cpus, gauges=gauges, gauges_need_root=self._needs_root, gpu_reader=self.locked.gpus.reader
        )

    def _in_sysroot(self, gauge: Gauge) -> Gauge:
        root = self.locked.link.target.sysroot if gauge.path.startswith("/") else ""
        return dataclasses.replace(
            gauge, path=root + gauge.path, factor_path=gauge.factor_path and root + gauge.factor_path
        )

    def readings(self, run: Run | Moment) -> Readings:
        return {gauge: reading for gauge, reading in zip(self._gauges, run.gauges, strict=False) if reading}

    def in_order(self, readings: Readings) -> list[Reading | None]:
        """Readings as a run holds them."""
        return [readings.get(gauge) for gauge in self._gauges]

    def moment(self, readings: Readings, seconds: float) -> Sensed:
        """What all the instruments make of one moment."""
        sensors, throttling = {}, []
        for instrument in self._instruments:
            columns, reasons = instrument.moment(readings, seconds)
            sensors.update(columns)
            throttling += reasons
        return sensors, throttling

    def energy_of(self, run: Run) -> float | None:
        if not run.gauges:
            return None
        joules = self.locked.energy_meters.findings([self.readings(run)]).metrics.get("energy_j")
        return joules[0] if joules else None

    def energy_lacks_gpu(self, run: Run) -> bool:
        return self.locked.gpus.may_have_worked(self.readings(run))

    def findings(self, runs: Sequence[Readings]) -> Findings:
        merged = Findings(conditions={"cpus": self.cpus} if self.cpus else {})
        for found in (instrument.findings(runs) for instrument in self._instruments):
            merged.metrics |= found.metrics
            merged.conditions |= found.conditions
            merged.warnings += found.warnings
            merged.doubts += found.doubts
            merged.notes += found.notes
        if merged.warnings:
            merged.conditions["throttled"] = True
        return merged

    def of_each_run(self, starts: Sequence[float], runs: Sequence[Readings]) -> dict[str, Any]:
        """The part of a point's conditions that says when each run began, and how hot it got."""
        if not starts:
            return {}
        elapsed_s = [round(start - starts[0], 4) for start in starts]
        stored = RunConditions(datetime.fromtimestamp(starts[0], timezone.utc), elapsed_s)
        hottest = [self._hottest(readings) for readings in runs]
        if self.locked.thermometers.zones or any(hottest):
            stored.temperature_c = hottest
        return {"runs": msgspec.to_builtins(stored)}

    def _hottest(self, run: Readings) -> float | None:
        degrees = (self.locked.thermometers.hottest(run), self.locked.gpus.hottest(run))
        return max((value for value in degrees if value is not None), default=None)

    def _temperatures(self) -> dict[str, float]:
        """Those of the thermal zones and the GPUs now, by name."""
        locked = self.locked
        names = {gauge.path: name for name, gauge in locked.thermometers.zones.items()}
        found = read_numbers(locked.link, locked.snapshot, [*names]) if names else {}
        degrees = {names[path]: value / 1000 for path, value in found.items()}
        return degrees | locked.gpus.temperatures(locked.link.transport)

    def cool_to(self, degrees: float) -> None:
        """Wait until no thermal zone or GPU is hotter than this."""
        locked = self.locked
        with step(f"cooling to {degrees:g} C") as shown:
            for waited in range(COOLING_LIMIT_S):
                found = self._temperatures()
                if not found:
                    raise InputError(f"{locked.name} has no thermal zones that can be read, so --cool-to cannot work.")
                zone = max(found, key=found.__getitem__)
                hottest = found[zone]
                if hottest <= degrees:
                    return
                if not waited:
                    log.info("waiting for %s to cool from %.0f to %g C (%s)", locked.name, hottest, degrees, zone)
                shown.say(f"{zone} is at {hottest:.0f} C")
                time.sleep(1)
        raise CkflowError(
            f"{locked.name} is still at {hottest:.0f} C ({zone}) after {COOLING_LIMIT_S} s.", "Raise --cool-to."
        )
