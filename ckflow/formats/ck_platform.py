"""CK's description of a platform, as ckflow's features."""

import re
from collections.abc import Mapping
from typing import Any

import msgspec

from ckflow.board.clusters import Cluster, core_ids, core_name, mhz
from ckflow.opencl.families import gpu_family
from ckflow.schema.values import as_number
from ckflow.util.abi import abi_of

Json = Mapping[str, Any]


def read_features(features: Json, state: Json, meta: Json) -> dict[str, Any]:
    """A CK point's platform. Early results name their device only in the program's `state` or the entry's `meta`."""
    platform = features.get("platform", {})
    board, system, cpu = (platform.get(key, {}) for key in ("platform", "os", "cpu"))
    kernel = re.match(r"Linux-(.+?)-(aarch64|arm\w+|x86_64|i\d86)\b", system.get("name_long", ""))
    clusters = _clusters(cpu, platform.get("cpu_misc", {}))
    described = {
        "platform": {
            "model": board.get("model") or board.get("name") or cpu.get("name"),
            "vendor": board.get("vendor"),
        },
        "os": {
            "name": system.get("name"),
            "kernel": kernel and kernel[1],
            "abi": abi_of(system.get("abi") or (kernel[2] if kernel else "")),
            "bits": as_number(system.get("bits")),
        },
        "cpu": {"count": as_number(cpu.get("num_proc")), "clusters": clusters, "flags": cpu.get("cpu_features")},
        "gpgpu": _device(next(iter(features.get("gpgpu", [])), {}), state, meta),
    }
    known = {}
    for part, facts in described.items():
        stated = {key: value for key, value in facts.items() if value}
        if stated:
            known[part] = stated
    return known


def _clusters(cpu: Json, by_number: Json) -> list[Any]:
    groups: dict[tuple[str, float | None], list[str]] = {}
    for number in sorted(filter(str.isdigit, by_number), key=int):
        fields = {key: str(value) for key, value in by_number[number].items()}
        groups.setdefault((core_name(fields), as_number(cpu.get("max_freq", {}).get(number))), []).append(number)
    clusters = [
        Cluster(
            core=core,
            cpus=[*map(int, numbers)],
            max_mhz=top,
            current_mhz=as_number(cpu.get("current_freq", {}).get(numbers[0])),
            frequencies_mhz=sorted(mhz(int(khz)) for khz in cpu.get("all_freqs", {}).get(numbers[0], [])),
            ids=core_ids(by_number[numbers[0]]),
        )
        for (core, top), numbers in groups.items()
    ]
    return list(msgspec.to_builtins(clusters))


def _device(listed: Json, state: Json, meta: Json) -> dict[str, Any]:
    device, more = listed.get("gpgpu", {}), listed.get("gpgpu_misc", {})
    if not (name := device.get("name") or state.get("CL_DEVICE_NAME") or meta.get("device name")):
        return {}
    vendor = device.get("vendor") or state.get("CL_DEVICE_VENDOR") or meta.get("device vendor", "")
    return {
        "name": name,
        "vendor": vendor,
        "architecture": gpu_family(f"{vendor} {name}").architecture,
        "version": more.get("hardware (device) version") or state.get("CL_DEVICE_VERSION"),
        "c_version": more.get("opencl c version"),
        "driver": more.get("software (driver) version") or state.get("CL_DRIVER_VERSION"),
        "compute_units": as_number(more.get("parallel compute units") or state.get("CL_DEVICE_MAX_COMPUTE_UNITS")),
        "address_bits": as_number(more.get("address bits")),
        "unified_memory": more.get("unified memory") == "yes",
        "max_work_item_sizes": [as_number(size) for key, size in more.items() if "max work-item size" in key],
        "reported_mhz": as_number(state.get("CL_DEVICE_MAX_CLOCK_FREQUENCY")),
    }
