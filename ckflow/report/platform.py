"""A platform's features as tables."""

from collections.abc import Mapping
from typing import Any

from ckflow.report.detail import facts_table
from ckflow.report.table import Table


def platform_tables(features: Mapping[str, Any]) -> list[Table]:
    """The tables of a platform's facts, CPU clusters and OpenCL devices."""
    clusters = [_cluster_row(number, cluster) for number, cluster in enumerate(features["cpu"]["clusters"])]
    shown = ("number", "name", "architecture", "type", "compute_units", "max_work_group_size", "fp16", "driver")
    devices = []
    for device in features.get("opencl", []):
        devices.append({key: device[key] for key in shown})
    facts = facts_table({key: value for key, value in features.items() if key not in ("cpu", "opencl")})
    tables = [facts]
    if clusters:
        tables.append(Table.of(clusters, "CPUs"))
    if devices:
        tables.append(Table.of(devices, "OpenCL devices"))
    elif "opencl" in features:
        tables[-1].notes.append("No working OpenCL device was found.")
    return tables


def _cluster_row(number: int, cluster: Mapping[str, Any]) -> dict[str, Any]:
    ends = [cluster[end] for end in ("min_mhz", "max_mhz") if end in cluster]
    return {
        "cluster": number,
        "core": cluster["core"],
        "cpus": cluster["cpus"],
        "offline": cluster.get("offline"),
        "MHz": cluster.get("frequencies_mhz") or ends,
        "now": cluster.get("current_mhz"),
        "governor": cluster.get("governor"),
    }
