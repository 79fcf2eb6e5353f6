"""What the report holds of one point: its figures, and what its panel shows."""

from collections.abc import Sequence
from typing import Any

from ckflow.analysis.context import clock_of
from ckflow.analysis.ratio import WANDER
from ckflow.analysis.rows import figure
from ckflow.analysis.summary import CONFIDENCE
from ckflow.model.point import Characteristic, Point
from ckflow.report.points import figure_cell
from ckflow.store.outputs import output_files

MOST_SAMPLES = 200


def figure_data(measured: Characteristic) -> list[Any]:
    """A figure as its median, text, interval, and the share by which noise may exceed that interval.

    The share is None where the runs are too few to tell this figure from any other.
    """
    low, high = measured.ci or (measured.median, measured.median)
    margin: float | None = None
    if measured.exact:
        margin = 0
    elif (measured.confidence or 0) >= CONFIDENCE:
        margin = WANDER
    return [measured.median, figure_cell(measured), _rounded(low), _rounded(high), margin]


def panel_data(point: Point, sampled: Sequence[str]) -> dict[str, Any]:
    """What only a point's panel and the charts of single points show. `sampled` metrics bring their samples."""
    samples = {}
    for metric in sampled:
        measured = figure(point, metric)
        if measured and not measured.exact:
            values = [_rounded(value) for value in measured.samples[:MOST_SAMPLES]]
            samples[metric] = {"runs": len(measured.samples), "values": values}
    data = {
        "created": point.created[:19].replace("T", " "),
        "message": point.message,
        "log": point.log,
        "samples": samples,
        "layers": [[layer["layer"], layer["ms"]] for layer in point.details.get("profile", [])],
        "outputs": [[name, file.bytes] for name, file in output_files(point).items()],
    }
    return {key: value for key, value in data.items() if value}


def _rounded(value: float) -> float:
    return float(f"{value:.6g}")


def platform_card(point: Point) -> dict[str, str]:
    """The platform that a point ran on, in a few lines."""
    platform, system, device = (point.features.get(part, {}) for part in ("platform", "os", "gpgpu"))
    clusters = [
        f"{len(cluster['cpus'])} \N{MULTIPLICATION SIGN} {cluster['core']}"
        + (f", up to {cluster['max_mhz']:g} MHz" if cluster.get("max_mhz") else "")
        for cluster in point.features.get("cpu", {}).get("clusters", [])
    ]
    units = device.get("compute_units") and f"{device['compute_units']} compute units"
    has_set_clock = "cpu_freq" in point.choices or "gpu_freq" in point.choices
    card = {
        "Platform": platform.get("model") or point.target,
        "Target": point.target if platform.get("model") not in (None, "", point.target) else "",
        "CPU": "; ".join(clusters),
        "OpenCL": ", ".join(map(str, filter(None, [device.get("name"), device.get("architecture"), units]))),
        "Driver": str(device.get("driver", "")),
        "Clock": clock_of(point) if has_set_clock else "",
        "Memory": f"{platform['memory_mb']} MB" if "memory_mb" in platform else "",
        "System": ", ".join(map(str, filter(None, [system.get("name"), system.get("kernel"), system.get("abi")]))),
    }
    return {key: text for key, text in card.items() if text}
