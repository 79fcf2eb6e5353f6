"""A target's /proc and /sys, read in one round trip, and one more for the files that only root may read."""

import fnmatch
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from shlex import join, quote

from ckflow.transport.base import Transport
from ckflow.transport.link import Link

CPUS = "/sys/devices/system/cpu"
_CPUFREQ = ["related_cpus", "cpuinfo_m*_freq", "scaling_[abcdgms]*", "boost"]
_DEVFREQ = ["*governor*", "available_frequencies", "[cm][uia][rnx]_freq"]
_FOLDERS = {
    "/proc": ["cpuinfo", "meminfo", "device-tree/model", "device-tree/compatible", "sys/kernel/osrelease"],
    "/etc": ["os-release"],
    "/sys/firmware/devicetree/base": ["model"],
    "/sys/class/dmi/id": ["product_name", "sys_vendor"],
    CPUS: ["present", "online", "cpufreq/boost", "cpu[0-9]*/topology/core_siblings_list"],
    f"{CPUS}/cpu[0-9]*/cpufreq": _CPUFREQ,
    f"{CPUS}/cpufreq/policy*": _CPUFREQ,
    "/sys/class/devfreq/*": _DEVFREQ,
    "/sys/devices/platform/*mali*/devfreq/*": _DEVFREQ,
    "/sys/class/kgsl/kgsl-3d0": [
        "gpu_model",
        "gpu_available_frequencies",
        "gpuclk",
        "m[ia][nx]_pwrlevel",
        "thermal_pwrlevel",
        "force_*_on",
    ],
    "/sys/class/thermal/thermal_zone*": ["type", "temp"],
    "/sys/class/thermal/cooling_device*": ["type", "cur_state"],
    "/sys/class/hwmon/*": [
        "name",
        "in[123]_label",
        "in[123]_input",
        "curr[123]_input",
        "power*_[il]*",
        "energy*_[il]*",
        "oc?_event_cnt",
    ],
    "/sys/bus/i2c/drivers/INA231/*-004?": ["enable", "sensor_W"],
    "/sys/bus/i2c/devices/*/iio*": ["rail_name_?", "in_power?_input"],
    "/sys/class/powercap/intel-rapl:*": ["name", "energy_uj", "max_energy_range_uj"],
}
#: Any of these shows NVIDIA's driver. A container may have only the second, and WSL has only the third.
_NVIDIA_SIGNS = "./proc/driver/nvidia ./dev/nvidiactl ./usr/lib/wsl/lib/libnvidia-ml.so.1"
_HEADER = re.compile(r"^==> (.*) <==$", re.MULTILINE)


@dataclass(frozen=True)
class Snapshot:
    """The contents of a target's /proc and /sys files at one moment."""

    #: Contents by absolute path. A file that is missing or cannot be read is absent.
    files: dict[str, str]
    #: Android's system properties.
    properties: dict[str, str]
    #: The files that are there, but that the target's user may not read. Those that root read are in `files`.
    root_only: frozenset[str] = frozenset()
    has_nvidia_driver: bool = False

    def without_root(self) -> "Snapshot":
        """The part that the target's user can read."""
        files = {path: text for path, text in self.files.items() if path not in self.root_only}
        return replace(self, files=files)

    def text(self, path: str) -> str:
        return self.files.get(path, "")

    def number(self, path: str) -> int | None:
        return int(self.text(path)) if re.fullmatch(r"-?[0-9]{1,20}", self.text(path)) else None

    def numbers(self, path: str) -> list[int]:
        return [int(word) for word in self.text(path).split() if re.fullmatch(r"[0-9]{1,20}", word)]

    def paths(self, pattern: str) -> list[str]:
        return sorted(fnmatch.filter(self.files, pattern))


def take_snapshot(transport: Transport, sysroot: str = "", as_root: Sequence[str] = ()) -> Snapshot:
    """A snapshot of a target. A captured tree may hold Android's properties as getprop.txt."""
    patterns = " ".join(f".{folder}/{name}" for folder, names in _FOLDERS.items() for name in names)
    enter = f"cd {quote(sysroot or '/')} || exit"
    print_properties = "cat getprop.txt" if sysroot else "getprop"
    print_forbidden = 'for f in "$@"; do [ -e "$f" ] && [ ! -r "$f" ] && echo "forbidden $f"; done'
    print_nvidia = f'for f in {_NVIDIA_SIGNS}; do [ -e "$f" ] && echo "nvidia-driver"; done'
    print_files = 'head -n 99999 /dev/null "$@"'
    script = [enter, f"set -- {patterns}", print_properties, print_forbidden, print_nvidia, print_files]
    before, files = _split(transport.run("\n".join(script)).stdout)
    root_only = set(re.findall(r"^forbidden \.(/.*)$", before, re.MULTILINE))
    if as_root:
        # Android may hide whole folders from its shell user, so root looks for every file again.
        again = f"{enter}; set -- {patterns}; {print_files}"
        _, seen_by_root = _split(transport.run(join([*as_root, "sh", "-c", again])).stdout)
        root_only |= seen_by_root.keys() - files.keys()
        files = seen_by_root | files
    properties = dict(re.findall(r"^\[(.+?)\]: \[(.*)\]$", before, re.MULTILINE))
    return Snapshot(files, properties, frozenset(root_only), "nvidia-driver" in before.splitlines())


def _split(output: str) -> tuple[str, dict[str, str]]:
    """The text before the first file that `head` printed, and the files that are not empty."""
    before, *parts = _HEADER.split(output.replace("\r\n", "\n"))
    files = {path[1:]: text.replace("\0", "\n").strip() for path, text in zip(parts[::2], parts[1::2], strict=True)}
    return before, {path: text for path, text in files.items() if text}


def read_numbers(link: Link, snapshot: Snapshot, paths: Sequence[str]) -> dict[str, int]:
    """The numbers that some files hold now, read as root where that is needed. Unreadable files are left out."""
    script = "; ".join(f'echo "$(cat {quote(link.target.sysroot + path)})"' for path in paths)
    if snapshot.root_only.intersection(paths):
        script = join([*link.target.as_root, "sh", "-c", script])
    lines = link.transport.run(script).stdout.splitlines()
    return {path: int(line) for path, line in zip(paths, lines, strict=False) if re.fullmatch(r"-?\d{1,20}\s*", line)}


def root_advice(link: Link) -> str:
    """What to do about a file that needs root."""
    if link.target.as_root:
        return f"Check that '{join(link.target.as_root)} sh -c id' shows root on the board, with no password."
    return "It needs root: log in as root, or give the target --as-root 'sudo -n' ('su 0' on Android)."
