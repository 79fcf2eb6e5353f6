"""A target's CPUs, from /proc/cpuinfo and sysfs, grouped by clock domain and core type."""

import functools
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from ckflow.board.snapshot import CPUS, Snapshot

Fields = Mapping[str, str]
_HEX = re.compile(r"\b(?:0x)?[0-9a-f]{1,8}\b", re.IGNORECASE | re.ASCII)
#: The most that a Linux kernel can be built for.
_MOST_CPUS = 8192
_LONGEST_NAME = 200


def read_cpuinfo(text: str) -> tuple[dict[int, Fields], Fields]:
    """Each listed CPU's fields, and the last value of every field, which is where the board's own are."""
    cpus: dict[int, dict[str, str]] = {}
    last: dict[str, str] = {}
    current: dict[str, str] = {}
    for line in text.splitlines():
        key, _, value = (part.strip() for part in line.partition(":"))
        if key == "processor" and re.fullmatch(r"[0-9]{1,6}", value):
            current = cpus[int(value)] = {}
        elif value:
            current.setdefault(key, value)
            last[key] = value
    # Old 32-bit kernels give the ids once, at the end, and list no number at all for a lone CPU.
    listed = cpus or ({0: {}} if last else {})
    return {number: {**last, **fields} for number, fields in listed.items()}, last


@functools.cache
def _arm_cores() -> dict[int, dict[int, str]]:
    return msgspec.yaml.decode(Path(__file__).with_name("cores.yaml").read_bytes(), type=dict[int, dict[int, str]])


def core_name(fields: Fields) -> str:
    """The name of a core, such as Cortex-A73, from its fields in /proc/cpuinfo."""
    if "CPU part" in fields:
        return _arm_core_name(fields.get("CPU implementer", "0"), fields["CPU part"])
    return " ".join((fields.get("uarch") or fields.get("model name") or fields.get("isa") or "unknown").split())


def _arm_core_name(implementer: str, parts: str) -> str:
    """Some big.LITTLE kernels give both parts in one line, as in "0xc07 & 0xc0f"."""
    maker = _HEX.search(implementer)
    cores = _arm_cores().get(int(maker[0], 16), {}) if maker else {}
    names = [cores.get(int(part, 16), f"unknown ({implementer} {part})") for part in _HEX.findall(parts)]
    return " & ".join(names) or "unknown"


def core_ids(fields: Fields) -> dict[str, str]:
    """The numbers that identify a core, from its fields in /proc/cpuinfo."""
    names = {
        "CPU implementer": "implementer", "CPU architecture": "architecture", "CPU variant": "variant",
        "CPU part": "part", "CPU revision": "revision", "vendor_id": "vendor", "cpu family": "family",
        "model": "model", "stepping": "stepping", "mvendorid": "vendor", "marchid": "architecture",
        "BogoMIPS": "bogomips", "bogomips": "bogomips",
    }  # fmt: skip
    return {name: fields[key] for key, name in names.items() if key in fields}


class Cluster(msgspec.Struct, frozen=True, omit_defaults=True):
    """CPUs that have the same type of core and share a clock."""

    core: str
    cpus: list[int]
    offline: list[int] = []
    min_mhz: float | None = None
    max_mhz: float | None = None
    #: The highest clock that the governor may choose at present.
    limit_mhz: float | None = None
    current_mhz: float | None = None
    frequencies_mhz: list[float] = []
    governor: str = ""
    governors: list[str] = []
    ids: dict[str, str] = {}


def cpu_list(text: str) -> list[int]:
    """The CPU numbers in a list such as "0-3,6" or "0 1 2"."""
    cpus: list[int] = []
    for first, last in re.findall(r"([0-9]{1,20})(?:-([0-9]{1,20}))?", text):
        if int(last or first) < _MOST_CPUS:
            cpus += range(int(first), int(last or first) + 1)
    return list(dict.fromkeys(cpus))


def cpufreq_folders(snapshot: Snapshot) -> dict[int, str]:
    """The folder that controls each CPU's clock. CPUs of one clock domain get the same one."""
    folders: dict[int, str] = {}
    for path in snapshot.paths(f"{CPUS}/cpufreq/*/cpuinfo_max_freq") + snapshot.paths(
        f"{CPUS}/cpu[0-9]*/cpuinfo_max_freq"
    ):
        folder = path.rpartition("/")[0]
        for cpu in cpu_list(snapshot.text(f"{folder}/related_cpus")) or cpu_list(folder):
            folders.setdefault(cpu, folder)
    return folders


def read_clusters(snapshot: Snapshot) -> list[Cluster]:
    """The CPU clusters of a board."""
    listed, _ = read_cpuinfo(snapshot.text("/proc/cpuinfo"))
    folders = cpufreq_folders(snapshot)
    online = cpu_list(snapshot.text(f"{CPUS}/online")) or [*listed]
    groups: dict[tuple[object, ...], list[int]] = {}
    key: tuple[object, ...] = ()
    for cpu in sorted({*listed, *folders, *cpu_list(snapshot.text(f"{CPUS}/present"))}):
        folder = folders.get(cpu)
        mates = [other for other in folders if folders[other] == folder]
        # An offline CPU says nothing of itself: it is like those that share its clock.
        fields = listed.get(cpu) or next((listed[mate] for mate in mates if mate in listed), {})
        if folder or cpu in listed:
            # Where each CPU has a clock of its own, as on x86, like CPUs are one cluster.
            domain = folder if len(mates) > 1 else snapshot.text(f"{folder}/cpuinfo_max_freq")
            key = (core_name(fields), domain or snapshot.text(f"{CPUS}/cpu{cpu}/topology/core_siblings_list"))
        elif not folders:
            key = ("unknown", "")
        groups.setdefault(key, []).append(cpu)
    clusters = []
    for cpus in groups.values():
        fields = next((listed[cpu] for cpu in cpus if cpu in listed), {})
        clusters.append(_cluster(snapshot, cpus, online, fields, folders.get(cpus[0])))
    return clusters


def mhz(khz: int) -> float:
    """A rate in kHz as MHz, and as a whole number where it is one."""
    return khz // 1000 if khz % 1000 == 0 else khz / 1000


def _cluster(snapshot: Snapshot, cpus: list[int], online: list[int], fields: Fields, folder: str | None) -> Cluster:
    files = {"min_mhz": "cpuinfo_min_freq", "max_mhz": "cpuinfo_max_freq", "limit_mhz": "scaling_max_freq",
             "current_mhz": "scaling_cur_freq"}  # fmt: skip
    clocks: dict[str, Any] = {}
    for key, name in files.items():
        khz = snapshot.number(f"{folder}/{name}")
        if khz:
            clocks[key] = mhz(khz)
    if not clocks and re.fullmatch(r"[0-9]{1,9}(\.[0-9]*)?", fields.get("cpu MHz", "")):
        clocks["current_mhz"] = round(float(fields["cpu MHz"]))
    return Cluster(
        core=core_name(fields)[:_LONGEST_NAME],
        cpus=cpus,
        offline=[cpu for cpu in cpus if cpu not in online],
        frequencies_mhz=[mhz(khz) for khz in sorted(snapshot.numbers(f"{folder}/scaling_available_frequencies"))],
        governor=snapshot.text(f"{folder}/scaling_governor")[:_LONGEST_NAME],
        governors=snapshot.text(f"{folder}/scaling_available_governors").split(),
        ids=core_ids(fields),
        **clocks,
    )
