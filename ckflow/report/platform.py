"""A platform's features as tables."""

from collections.abc import Mapping
from typing import Any

from ckflow.report.detail import facts_table
from ckflow.report.table import Table


def platform_tables(features: Mapping[str, Any]) -> list[Table]:
    clusters = [
        {
            "cluster": number,
            "core": cluster["core"],
            "cpus": cluster["cpus"],
            "offline": cluster.get("offline"),
            "MHz": cluster.get("frequencies_mhz") or [cluster[end] for end in ("min_mhz", "max_mhz") if end in cluster],
            "now": cluster.get("current_mhz"),
            "governor": cluster.get("governor"),
        }
        for number, cluster in enumerate(features["cpu"]["clusters"])
    ]
    shown = ("number", "name", "architecture", "type", "compute_units", "max_work_group_size", "fp16", "driver")
    devices = [{key: device[key] for key in shown} for device in features.get("opencl", [])]
    facts = facts_table({key: value for key, value in features.items() if key not in ("cpu", "opencl")})
    tables = [
        facts,
        *(Table.of(rows, title) for title, rows in (("CPUs", clusters), ("OpenCL devices", devices)) if rows),
    ]
    tables[-1].notes += ["No working OpenCL device was found."] * ("opencl" in features and not devices)
    return tables
