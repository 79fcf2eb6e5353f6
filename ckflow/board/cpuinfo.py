"""/proc/cpuinfo, in its Arm, x86 and RISC-V forms."""

import functools
import re
from collections.abc import Mapping
from pathlib import Path

import msgspec

Fields = Mapping[str, str]
_HEX = re.compile(r"\b(?:0x)?[0-9a-f]{1,8}\b", re.IGNORECASE | re.ASCII)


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
