"""The JSON log of the Arm Compute Library's benchmark framework."""

import re
from collections.abc import Mapping
from typing import Any

from ckflow.importing.foreign import Series, foreign_point
from ckflow.model.hashing import hash_of
from ckflow.model.point import Point
from ckflow.model.program import Metric
from ckflow.model.values import Scalar, read_scalar

_MS = {"ns": 1e-6, "us": 1e-3, "ms": 1, "s": 1e3}


def acl_points(document: Mapping[str, Any]) -> list[Point]:
    return [_point(document, name, test) for name, test in document["tests"].items()]


def _point(document: Mapping[str, Any], name: str, test: Mapping[str, Any]) -> Point:
    """A test's iterations share one process, so they count as one run."""
    series: dict[str, Series] = {}
    kernels = []
    for key, measured in test.get("measurements", {}).items():
        unit, values = measured.get("unit", ""), [float(value) for value in measured["raw"]]
        if values:
            series[key] = Metric(unit, "lower" if unit in _MS else None), [values]
        if values and unit in _MS and key.startswith("OpenCLTimer/"):
            kernels.append([value * _MS[unit] for value in values])
        elif values and unit in _MS and key.startswith("Wall clock/"):
            series["wall_ms"] = Metric("ms", "lower"), [[value * _MS[unit] for value in values]]
    if kernels:
        series["kernels_ms"] = Metric("ms", "lower"), [[sum(times) for times in zip(*kernels, strict=True)]]
    program, _, arguments = name.partition("@")
    choices = _choices(program, arguments, document.get("CommandLine", ""))
    version = re.search(r"arm_compute_version=(\S+)", document.get("Version", ""))
    driver, errors = document.get("CL_DEVICE_VERSION", "Unavailable"), test.get("errors", [])
    return foreign_point(
        "Arm Compute Library", series, [key for key in ("kernels_ms", "wall_ms") if key in series] or [*series][:3],
        uid=hash_of(name, test, document.get("CommandLine"), document.get("Version")),
        program=program.removeprefix("Examples/"), target="unknown", choices=choices,
        status="crashed" if errors or not series else "ok", message="; ".join(errors)[:500],
        features={"gpgpu": {"driver": driver}} if driver != "Unavailable" else {},
        deps={"library": {"name": "ArmCL", "version": version[1] if version else document.get("Version", "")}},
        source={"problem": ["shape"] * ("shape" in choices)},
    )  # fmt: skip


def _choices(program: str, arguments: str, command_line: str) -> dict[str, Scalar]:
    choices = {key: read_scalar(value) for key, value in re.findall(r"(\w+)=([^:]*)", arguments)}
    if not (given := re.search(r"--example_args=(\S+)", command_line)):
        return choices
    words = given[1].split(",")
    numbers = [word for word in words if word.isdigit()]
    if "gemm" not in program or len(numbers) < 4:
        return {**choices, "arguments": given[1]}
    shape = "x".join(numbers[: 3 if numbers[3] == "1" else 4])
    return {**choices, "shape": shape, "config": ",".join(numbers[4:] + [w for w in words if not w.isdigit()])}
