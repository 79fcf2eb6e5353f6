"""A board's adjustable clocks (cpufreq, devfreq and Adreno's kgsl), and the writes that pin each."""

import re
from dataclasses import dataclass, field

from ckflow.board.clusters import cpufreq_folders, read_clusters
from ckflow.board.snapshot import CPUS, Snapshot
from ckflow.schema.values import Scalar
from ckflow.util.errors import InputError

Write = tuple[str, int]
_KGSL = "/sys/class/kgsl/kgsl-3d0"
#: Memory controllers, buses and NPUs are devfreq devices too.
_GPU_NODE = re.compile(r"mali|bifrost|gpu(?!bw)|g[avp]1[01]b|gm20b")


@dataclass(frozen=True)
class Clock:
    """One adjustable clock: the rates that it offers and the files that set it."""

    name: str
    #: Ascending, in the driver's unit. Just the two ends where it lists no steps.
    rates: list[int]
    per_mhz: int
    current_path: str
    floor_path: str
    ceiling_path: str
    cpus: list[int] = field(default_factory=list)
    is_continuous: bool = False
    #: kgsl takes a position in its descending list instead of a rate.
    takes_levels: bool = False
    #: Files that keep the device awake while it is pinned.
    awake_paths: list[str] = field(default_factory=list)
    #: Where kgsl shows a thermal cap. The other drivers show it in the ceiling's own file.
    cap_path: str = ""

    def mhz(self, rate: float) -> float:
        value = round(rate / self.per_mhz, 1)
        return int(value) if value == int(value) else value

    def rate_for(self, wanted: Scalar, *, has_cluster: bool = False) -> int:
        """The rate that max, min or a number of MHz stands for. A rate that is not offered is an error."""
        if wanted in ("min", "max"):
            return self.rates[0 if wanted == "min" else -1]
        rate = round(float(wanted) * self.per_mhz)
        nearest = min(self.rates, key=lambda listed: abs(listed - rate))
        if abs(nearest - rate) < self.per_mhz:
            return nearest
        if self.is_continuous and self.rates[0] < rate < self.rates[-1]:
            return rate
        separator = " to " if self.is_continuous else ", "
        rates = separator.join(str(self.mhz(rate)) for rate in self.rates)
        hint = " Add --cluster to pin one cluster alone." if self.cpus and not has_cluster else ""
        raise InputError(f"{self.name} cannot run at {wanted} MHz.", f"It offers: {rates}.{hint}")

    def setting_for(self, rate: int) -> int:
        """The number to write for a rate: the rate itself, or its level where the driver takes levels."""
        return self.rates[::-1].index(rate) if self.takes_levels else rate

    def cap_of(self, setting: float) -> float:
        """The highest rate that a ceiling allows. To devfreq, a ceiling of 0 is none."""
        if self.takes_levels:
            level = min(max(int(setting), 0), len(self.rates) - 1)
            return self.rates[::-1][level]
        return setting or self.rates[-1]

    def agrees(self, found: int | None, setting: int) -> bool:
        """Whether a file shows this setting. devfreq takes Hz, but keeps limits in whole kHz."""
        if found is None or self.takes_levels:
            return found == setting
        return abs(found - setting) < self.per_mhz / 1000

    def limits(self, floor: int, ceiling: int) -> list[Write]:
        """The floor may never pass the ceiling, so it goes out of the way first."""
        lowest = self.setting_for(self.rates[0])
        return [(self.floor_path, lowest), (self.ceiling_path, ceiling), (self.floor_path, floor)]


def cpu_clocks(snapshot: Snapshot) -> list[Clock]:
    """The adjustable clocks of a board's CPUs."""
    folders = cpufreq_folders(snapshot)
    online = [cpu for cluster in read_clusters(snapshot) for cpu in cluster.cpus if cpu not in cluster.offline]
    clocks = []
    for folder in dict.fromkeys(folders[cpu] for cpu in online if cpu in folders):
        cpus = [cpu for cpu in folders if folders[cpu] == folder]
        steps = _cpu_steps(snapshot, folder)
        ends = snapshot.numbers(f"{folder}/cpuinfo_min_freq") + snapshot.numbers(f"{folder}/cpuinfo_max_freq")
        paths = [f"{folder}/scaling_{name}_freq" for name in ("cur", "min", "max")]
        if steps or ends:  # a driver that cannot tell says "<unknown>"
            clocks.append(Clock(f"cpu{min(cpus)}", steps or ends, 1000, paths[0], paths[1], paths[2], cpus, not steps))
    return clocks


def _cpu_steps(snapshot: Snapshot, folder: str) -> list[int]:
    """The rates of a cpufreq policy that has steps. Its own list leaves out the boost rates."""
    steps = snapshot.numbers(f"{folder}/scaling_available_frequencies")
    boost_is_off = 0 in (snapshot.number(f"{CPUS}/cpufreq/boost"), snapshot.number(f"{folder}/boost"))
    # With acpi-cpufreq the processor boosts by itself, to rates that cannot be asked for.
    if not steps or boost_is_off or snapshot.text(f"{folder}/scaling_driver") == "acpi-cpufreq":
        return sorted(steps)
    highest = snapshot.number(f"{folder}/cpuinfo_max_freq") or 0
    boosts = [*snapshot.numbers(f"{folder}/scaling_boost_frequencies"), highest]
    return sorted({*steps, *(rate for rate in boosts if max(steps) < rate <= highest)})


def gpu_clock(snapshot: Snapshot) -> Clock | None:
    """The adjustable clock of a board's GPU, if it has one."""
    if rates := sorted(snapshot.numbers(f"{_KGSL}/gpu_available_frequencies")):
        paths = [f"{_KGSL}/{name}" for name in ("gpuclk", "min_pwrlevel", "max_pwrlevel")]
        awake = snapshot.paths(f"{_KGSL}/force_*_on")
        cap = f"{_KGSL}/thermal_pwrlevel"
        return Clock(
            "gpu", rates, 10**6, paths[0], paths[1], paths[2], takes_levels=True, awake_paths=awake, cap_path=cap
        )
    for path in snapshot.paths("*/devfreq/*/available_frequencies"):
        folder = path.rpartition("/")[0]
        if _GPU_NODE.search(folder) and (rates := sorted(snapshot.numbers(path))):
            return Clock("gpu", rates, 10**6, f"{folder}/cur_freq", f"{folder}/min_freq", f"{folder}/max_freq")
    return None
