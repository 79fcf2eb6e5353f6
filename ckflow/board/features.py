"""The description of a target that every point carries. It holds no serial number or host name."""

import re
from typing import Any

import msgspec

from ckflow.board.clocks import gpu_clock
from ckflow.board.clusters import Fields, read_clusters, read_cpuinfo
from ckflow.board.snapshot import Snapshot
from ckflow.util.abi import abi_of

_SOC_PROPERTIES = ["ro.soc.model", "ro.chipname", "ro.hardware.chipname", "ro.mediatek.platform", "ro.board.platform"]


def read_features(snapshot: Snapshot, abi: str = "") -> dict[str, Any]:
    """The `features` of a point, from a snapshot of its target."""
    _, board = read_cpuinfo(snapshot.text("/proc/cpuinfo"))
    clusters = read_clusters(snapshot)
    return {
        **({"gpu": gpu} if (gpu := _gpu(snapshot)) else {}),
        "platform": _known(_platform(snapshot, board, clusters[-1].core if clusters else "")),
        "os": _known(_system(snapshot, abi or _guess_abi(snapshot, board))),
        "cpu": {
            "count": sum(len(cluster.cpus) for cluster in clusters),
            "clusters": msgspec.to_builtins(clusters),
            "flags": board.get("Features") or board.get("flags") or board.get("isa", ""),
        },
    }


def _gpu(snapshot: Snapshot) -> dict[str, Any]:
    """What sysfs says of the GPU, which is more to be trusted on clocks than OpenCL is."""
    if not (clock := gpu_clock(snapshot)):
        return {}
    folder = clock.current_path.rpartition("/")[0]
    return _known(
        {
            "model": snapshot.text(f"{folder}/gpu_model"),
            "frequencies_mhz": [clock.mhz(rate) for rate in clock.rates],
            "current_mhz": clock.mhz(snapshot.number(clock.current_path) or 0),
            "governor": snapshot.text(f"{folder}/governor"),
        }
    )


def _known(facts: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in facts.items() if value}


def _platform(snapshot: Snapshot, board: Fields, core: str) -> dict[str, Any]:
    properties = snapshot.properties
    compatible = snapshot.text("/proc/device-tree/compatible").split()
    memory = re.search(r"MemTotal:\s*([0-9]{1,20})\b", snapshot.text("/proc/meminfo"))
    models = [
        properties.get("ro.product.model"),
        snapshot.text("/proc/device-tree/model"),
        snapshot.text("/sys/firmware/devicetree/base/model"),
        board.get("Model"),
        snapshot.text("/sys/class/dmi/id/product_name"),
        board.get("Hardware"),
    ]
    return {
        "model": next(filter(None, models), core),
        "vendor": properties.get("ro.product.manufacturer")
        or snapshot.text("/sys/class/dmi/id/sys_vendor")
        or "".join(compatible[:1]).partition(",")[0],
        "soc": next(filter(None, map(properties.get, _SOC_PROPERTIES)), "".join(compatible[-1:])),
        "memory_mb": int(memory[1]) >> 10 if memory else None,
    }


def _system(snapshot: Snapshot, abi: str) -> dict[str, Any]:
    release = re.search(r"""^PRETTY_NAME=["']?(.*?)["']?$""", snapshot.text("/etc/os-release"), re.MULTILINE)
    android = snapshot.properties.get("ro.build.version.release")
    return {
        "name": f"Android {android}" if android else release and release[1],
        "kernel": snapshot.text("/proc/sys/kernel/osrelease"),
        "abi": abi,
        "bits": abi and (64 if "64" in abi else 32),
    }


def _guess_abi(snapshot: Snapshot, board: Fields) -> str:
    """For a captured tree, which cannot be asked."""
    if named := snapshot.properties.get("ro.product.cpu.abi"):
        return abi_of(named)
    if "CPU part" in board:
        return "armhf" if "half" in board.get("Features", "").split() else "aarch64"
    if "flags" in board:
        return "x86_64" if "lm" in board["flags"].split() else "x86"
    return {"rv64": "riscv64", "rv32": "riscv32"}.get(board.get("isa", "")[:4], "")
