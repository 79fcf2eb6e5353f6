"""Choosing one device among those of a target's OpenCL envs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import msgspec

from ckflow.deps.env import Env
from ckflow.opencl.families import family_of
from ckflow.schema.device import Device
from ckflow.schema.requirement import Requirement
from ckflow.util.errors import InputError

OPENCL = Requirement(("opencl",))
_PREFERENCE = ["gpu", "accelerator", "cpu", "simulator"]


@dataclass(frozen=True)
class AvailableDevice:
    """A device that --device can choose, with the env of its driver."""

    #: P:D, with platforms counted across all the envs.
    number: str
    env: Env
    device: Device

    def features(self) -> dict[str, Any]:
        """The device as a point records it."""
        facts: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(self.device))
        del facts["probed"]
        return {"name": self.device.name, "architecture": family_of(self.device).architecture, **facts}


def available_devices(envs: Sequence[Env]) -> list[AvailableDevice]:
    """The devices of all the envs, numbered."""
    platforms: dict[tuple[str, int], int] = {}
    devices = []
    for env in envs:
        for device in msgspec.convert(env.data.get("devices", []), list[Device]):
            platform = platforms.setdefault((env.name, device.index[0]), len(platforms))
            devices.append(AvailableDevice(f"{platform}:{device.index[1]}", env, device))
    return devices


def choose_device(devices: Sequence[AvailableDevice], wanted: str = "") -> AvailableDevice:
    """The device named by P:D, a type, or part of a name. By default it is the first GPU."""
    text = wanted.strip().lower()
    exact = [
        available
        for available in devices
        if text in (available.number, available.device.type, available.device.name.lower())
    ]
    matching = exact or [
        available for available in devices if text in f"{available.device.name} {available.device.platform}".lower()
    ]
    listing = "\n".join(
        f"{available.number}  {available.device.name} ({available.device.type})" for available in devices
    )
    if not matching:
        raise InputError(
            f"there is no OpenCL device '{wanted}'. There are:", f"{listing}\nLook for new ones: ckflow detect opencl"
        )
    if text and not exact and len({available.device.name for available in matching}) > 1:
        raise InputError(f"'{wanted}' matches several OpenCL devices. Give one's number:", listing)
    return min(matching, key=lambda available: _PREFERENCE.index(available.device.type))
