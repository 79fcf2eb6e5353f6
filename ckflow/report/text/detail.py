"""One point, or a platform, in full."""

from collections.abc import Iterator, Mapping
from typing import Any

from ckflow.analysis.profiles.reading import kinds_of
from ckflow.analysis.rows import Rows, figure
from ckflow.report.text.points import SECONDS, number, time_unit
from ckflow.report.text.table import Table
from ckflow.schema.point import Characteristic, Point
from ckflow.store.outputs import output_files, output_globs


def facts_table(facts: Mapping[str, Any], title: str = "") -> Table:
    """A two-column table of nested facts, without the empty ones."""
    return Table.of(
        [{"fact": key, "value": value} for key, value in _flatten(facts) if value not in ("", None, [])], title
    )


def _flatten(facts: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in facts.items():
        if isinstance(value, list) and value and isinstance(value[0], dict):
            value = dict(enumerate(value))
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def point_tables(point: Point, experiment: str) -> list[Table]:
    """The tables that show one point in full."""
    details, source = point.details.as_json(), point.source.as_json()
    profile = details.pop("profile", [])
    if "outputs" in source:
        source["outputs"] = output_globs(point)  # the files get a table of their own
    conditions = {key: value for key, value in point.conditions.items() if key != "runs"}  # too long for a table
    facts = {
        "experiment": experiment, "created": point.created, "status": point.status, "message": point.message,
        "choices": point.choices, "deps": point.deps, "source": source, "method": point.method.as_json(),
        "conditions": conditions, **details, **point.features,
    }  # fmt: skip
    tables = [facts_table(facts, f"Point {point.uid}: {point.program} on {point.target}")]
    if point.timeline:
        tables[0].answers = [
            *filter(None, [point.timeline.verdict]),
            f"Over time: ckflow show timeline {point.uid[:8]}",
        ]
    if kinds := kinds_of(point):
        tables[0].answers.append(f"Where the time went ({', '.join(kinds)}): ckflow show profile {point.uid[:8]}")
    if output_files(point):
        tables.append(outputs_table(point))
    if point.characteristics:
        tables.append(_metrics_table(point))
    if profile:
        total = sum(layer["ms"] for layer in profile)
        rows = [
            {**layer, "ms": number(layer["ms"]), "percent": f"{100 * layer['ms'] / (total or 1):.1f}"}
            for layer in profile
        ]
        tables.append(Table.of(rows, f"Profile: the layers add up to {number(total)} ms"))
        tables[-1].notes.append(
            "They are timed one by one in a run of their own, without the gaps between them, "
            "so their sum can be more or less than the point's time."
        )
    tables[-1].notes += Rows([point]).warnings(point)
    if point.log:
        tables[-1].notes += ["The end of its output:", *point.log.splitlines()]
    return tables


def outputs_table(point: Point) -> Table:
    """The files that were kept from a point's last run."""
    rows = [{"output": name, "bytes": file.bytes, "sha256": file.sha256} for name, file in output_files(point).items()]
    return Table.of(rows)


def _metrics_table(point: Point) -> Table:
    stored, readable = [], []
    for name, own in point.characteristics.items():
        measured = figure(point, name) or own
        stored.append(_metric_row(name, measured, measured.unit, 1))
        unit, factor = time_unit(measured.median) if measured.unit == SECONDS else (measured.unit, 1)
        readable.append(_metric_row(name, measured, unit, factor))
    table = Table.of(stored)
    for column, for_people in zip(table.columns, Table.of(readable).columns, strict=True):
        column.texts = for_people.cells()
    return table


def _metric_row(name: str, measured: Characteristic, unit: str, factor: float) -> dict[str, Any]:
    return {
        "metric": name,
        "median": (">" if measured.at_least else "") + number(measured.median * factor),
        "unit": unit,
        "interval": " to ".join(number(end * factor) for end in measured.ci) if measured.ci else None,
        "confidence": f"{measured.confidence:.0%}" if measured.confidence else measured.confidence,
        "min": number(min(measured.samples) * factor),
        "spread": None if measured.spread is None else f"{measured.spread:.1%}",
        "runs": len(measured.samples),
    }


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
