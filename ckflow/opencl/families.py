"""From a device's name to its architecture and the kernel settings that suit it."""

import functools
import re
from pathlib import Path

import msgspec

from ckflow.schema.device import Device, Family

UNKNOWN = Family("unknown", "mobile", vector_width=4, work_group=(4, 4))


class _Rule(msgspec.Struct):
    pattern: str
    family: Family


@functools.cache
def _rules() -> list[_Rule]:
    return msgspec.yaml.decode(Path(__file__).with_suffix(".yaml").read_bytes(), type=list[_Rule])


def gpu_family(name: str) -> Family:
    """The family of a GPU, by its name."""
    return next((rule.family for rule in _rules() if re.search(rule.pattern, name, re.IGNORECASE)), UNKNOWN)


def family_of(device: Device) -> Family:
    """The family of any device. A CPU's follows from its vector width."""
    if device.type == "cpu":
        return Family("CPU", "cpu", min(max(device.float_vector_width, 4), 16), work_group=(1, 1))
    return gpu_family(f"{device.vendor} {device.name}")
