"""A target's /proc and /sys, read in one round trip."""

import fnmatch
import re
from dataclasses import dataclass
from shlex import quote

from ckflow.transport.base import Transport

CPUS = "/sys/devices/system/cpu"
_CPUFREQ = ["related_cpus", "cpuinfo_m*_freq", "scaling_[acgms]*"]
_DEVFREQ = ["*governor*", "available_frequencies", "[cm][uia][rnx]_freq"]
_FOLDERS = {
    "/proc": ["cpuinfo", "meminfo", "device-tree/model", "device-tree/compatible", "sys/kernel/osrelease"],
    "/etc": ["os-release"],
    "/sys/firmware/devicetree/base": ["model"],
    "/sys/class/dmi/id": ["product_name", "sys_vendor"],
    CPUS: ["present", "online", "cpu[0-9]*/topology/core_siblings_list"],
    f"{CPUS}/cpu[0-9]*/cpufreq": _CPUFREQ,
    f"{CPUS}/cpufreq/policy*": _CPUFREQ,
    "/sys/class/devfreq/*": _DEVFREQ,
    "/sys/devices/platform/*mali*/devfreq/*": _DEVFREQ,
    "/sys/class/kgsl/kgsl-3d0": [
        "gpu_model",
        "gpu_available_frequencies",
        "gpuclk",
        "m[ia][nx]_pwrlevel",
        "force_*_on",
    ],
    "/sys/class/thermal/thermal_zone*": ["type", "temp"],
    "/sys/class/thermal/cooling_device*": ["type"],
    "/sys/class/hwmon/*": [
        "name",
        "in[123]_label",
        "in[123]_input",
        "curr[123]_input",
        "power*_[il]*",
        "energy*_[il]*",
    ],
    "/sys/bus/i2c/drivers/INA231/*-004?": ["enable", "sensor_W"],
    "/sys/bus/i2c/devices/*/iio*": ["rail_name_?", "in_power?_input"],
    "/sys/class/powercap/intel-rapl:*": ["name", "energy_uj", "max_energy_range_uj"],
}
_HEADER = re.compile(r"^==> (.*) <==$", re.MULTILINE)


@dataclass(frozen=True)
class Snapshot:
    """The contents of a target's /proc and /sys files at one moment."""

    #: Contents by absolute path. A file that is missing or cannot be read is absent.
    files: dict[str, str]
    #: Android's system properties.
    properties: dict[str, str]

    def text(self, path: str) -> str:
        return self.files.get(path, "")

    def number(self, path: str) -> int | None:
        return int(self.text(path)) if re.fullmatch(r"-?\d+", self.text(path)) else None

    def numbers(self, path: str) -> list[int]:
        return [int(word) for word in self.text(path).split() if word.isdigit()]

    def paths(self, pattern: str) -> list[str]:
        return sorted(fnmatch.filter(self.files, pattern))


def take_snapshot(transport: Transport, sysroot: str = "") -> Snapshot:
    """A captured tree may hold Android's properties as getprop.txt."""
    patterns = " ".join(f".{folder}/{name}" for folder, names in _FOLDERS.items() for name in names)
    properties = "cat getprop.txt" if sysroot else "getprop"
    script = f"cd {quote(sysroot or '/')} || exit\n{properties}\nhead -n 99999 /dev/null {patterns}"
    before, *parts = _HEADER.split(transport.run(script).stdout.replace("\r\n", "\n"))
    files = {path[1:]: text.replace("\0", "\n").strip() for path, text in zip(parts[::2], parts[1::2], strict=True)}
    return Snapshot(
        {path: text for path, text in files.items() if text},
        dict(re.findall(r"^\[(.+?)\]: \[(.*)\]$", before, re.MULTILINE)),
    )
