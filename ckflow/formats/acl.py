"""The JSON log of the Arm Compute Library's benchmark framework."""

import re
from collections import Counter
from collections.abc import Mapping
from typing import Any

from ckflow.formats.foreign import Series, foreign_point
from ckflow.schema.point import Point
from ckflow.schema.point_parts import Source
from ckflow.schema.program import Metric
from ckflow.schema.values import Scalar, read_scalar
from ckflow.util.hashing import hash_of

Json = Mapping[str, Any]

_MS = {"ns": 1e-6, "us": 1e-3, "ms": 1, "s": 1e3}
#: The instruments whose times add up to each total. The scheduler's are those of kernels on the CPU.
_TOTALS = {"kernels_ms": ("OpenCLTimer/", "SchedulerTimer/"), "wall_ms": ("Wall clock/",)}
_TIMER_OF = {
    "OpenCLTimestamps": "OpenCLTimer",
    "SchedulerTimestamps": "SchedulerTimer",
    "Wall clock timestamps": "Wall clock",
}


def acl_points(document: Json) -> list[Point]:
    """A point for each test of a log."""
    return [_point(document, name, test) for name, test in document["tests"].items()]


def _point(document: Json, name: str, test: Json) -> Point:
    series = _series(test.get("measurements", {}))
    program, _, arguments = name.partition("@")
    choices = _test_choices(arguments) | _command_choices(program, document.get("CommandLine", ""))
    driver = document.get("CL_DEVICE_VERSION", "Unavailable")
    errors = test.get("errors", [])
    return foreign_point(
        "Arm Compute Library",
        series,
        [key for key in _TOTALS if key in series] or [*series][:3],
        uid=hash_of(name, test, document.get("CommandLine"), document.get("Version")),
        program=program.removeprefix("Examples/"),
        target="unknown",
        choices=choices,
        status="crashed" if errors or not series else "ok",
        message="; ".join(errors)[:500],
        features={"gpgpu": {"driver": driver}} if driver != "Unavailable" else {},
        deps={"library": _library(document.get("Version", ""))},
        source=Source(problem=["shape"] if "shape" in choices else []),
    )


def _library(description: str) -> dict[str, str]:
    """The description also has the build options, which tell two builds of one version apart."""
    version = re.search(r"arm_compute_version=(\S+)", description)
    return {"name": "ArmCL", "version": version[1] if version else description, "fingerprint": hash_of(description)}


def _series(measurements: Json) -> dict[str, Series]:
    """Each measurement, and the totals. A test's iterations share one process, so they count as one run."""
    series: dict[str, Series] = {}
    times_ms = {}
    for key, measured in _with_durations(measurements).items():
        unit = measured.get("unit", "")
        values = [float(value) for value in measured["raw"]]
        if not values:
            continue
        series[key] = Metric(unit, "lower" if unit in _MS else None), [values]
        if unit in _MS:
            times_ms[key] = [value * _MS[unit] for value in values]
    for total, instruments in _TOTALS.items():
        parts = [times for key, times in times_ms.items() if key.startswith(instruments)]
        if len({len(times) for times in parts}) > 1:
            raise ValueError("its kernels have different numbers of iterations, so they cannot be added up")
        if parts:
            series[total] = Metric("ms", "lower"), [[sum(times) for times in zip(*parts, strict=True)]]
    return series


def _with_durations(measurements: Json) -> dict[str, Json]:
    """A timestamp is no figure, so each start and end become the time between them, unless a timer ran too."""
    instruments = {key.partition("/")[0] for key in measurements}
    found = {}
    for key, measured in measurements.items():
        instrument, _, name = key.partition("/")
        if instrument not in _TIMER_OF:
            found[key] = measured
        elif name.startswith("[start]") and _TIMER_OF[instrument] not in instruments:
            name = name.removeprefix("[start]")
            ends = measurements[f"{instrument}/[end]{name}"]["raw"]
            durations = [float(end) - float(start) for start, end in zip(measured["raw"], ends, strict=True)]
            found[f"{_TIMER_OF[instrument]}/{name}"] = {**measured, "raw": durations}
    return found


def _test_choices(arguments: str) -> dict[str, Scalar]:
    """From a test's name. A key may occur twice, as Shape does for two inputs, and is then Shape and Shape_2."""
    choices = {}
    seen: Counter[str] = Counter()
    for key, value in re.findall(r"(\w+)=([^:]*)", arguments):
        seen[key] += 1
        choices[key if seen[key] == 1 else f"{key}_{seen[key]}"] = read_scalar(value)
    return choices


def _command_choices(program: str, command_line: str) -> dict[str, Scalar]:
    choices: dict[str, Scalar] = {}
    if threads := re.search(r"\s--threads=(\d+)", command_line):
        choices["threads"] = int(threads[1])
    given = re.search(r"--example_args=(\S+)", command_line)
    if not given:
        return choices
    words = given[1].split(",")
    numbers = [word for word in words if word.isdigit()]
    if "gemm" not in program or len(numbers) < 4:
        return {**choices, "arguments": given[1]}
    shape = numbers[:3] if numbers[3] == "1" else numbers[:4]
    config = numbers[4:] + [word for word in words if not word.isdigit()]
    return {**choices, "shape": "x".join(shape), "config": ",".join(config)}
