"""activation: the input is a short seeded pattern that repeats, so a tensor of any size costs the host nothing."""

import functools
import math
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ckflow.hooks import Output, Setting, Space, Trial, Unsupported, describe
from ckflow.nn.kernels.knobs import asked_knobs
from ckflow.nn.kernels.product import PRECISIONS
from ckflow.nn.kernels.sources import blocks, device_defines, source
from ckflow.opencl import Plan, Timing, family_of

KNOBS = ["vector_width", "work_group", "vectors"]
#: A prime, so that no slip of an index by a tile or a vector lands on the same value.
PERIOD = 65537
MAX_ELEMENTS = 2**30
_FUNCTIONS: dict[str, Callable[[NDArray[Any]], NDArray[Any]]] = {
    "relu": lambda x: np.maximum(x, 0),
    "relu6": lambda x: np.clip(x, 0, 6),
    "leaky_relu": lambda x: np.where(x < 0, 0.1 * x, x),
    "logistic": lambda x: 1 / (1 + np.exp(-x)),
    "tanh": np.tanh,
}
#: For results that are rounded, all of which are below 1. OpenCL lets exp and tanh of a half be two steps off.
_TOLERANCES = {"fp32": 2e-6, "mixed": 2.0**-10, "fp16": 2.0**-8}
#: Arithmetic on halves may take anything smaller for zero.
_SMALLEST_NORMAL_HALF = 2.0**-14


def _elements(setting: Setting) -> int:
    return math.prod(map(int, re.findall(r"\d+", str(setting.choices["shape"])))) * int(setting.choices["batch"])


def _stored_type(precision: str) -> np.dtype[Any]:
    return np.dtype(np.float32 if precision == "fp32" else np.float16)


def _moved_bytes(setting: Setting) -> int:
    return 2 * _elements(setting) * _stored_type(setting.choices["precision"]).itemsize


def _default_knobs(setting: Setting) -> dict[str, int]:
    family, units = family_of(setting.device), setting.device.compute_units
    width = family.vector_width
    if setting.choices["precision"] != "fp32" and family.form != "cpu":
        width = min(2 * width, 16)  # as many bytes in each access
    vectors = blocks(_elements(setting), width)
    if family.form == "cpu":
        # Waking a second core costs more than a small tensor does.
        each = 1 << min(max(vectors // (4 * units), 4096), 16384).bit_length() - 1
        return {"vector_width": width, "work_group": 1, "vectors": each}
    group = min(math.prod(family.work_group), setting.device.max_work_group_size)
    return {"vector_width": width, "work_group": group, "vectors": 1}


def complete(setting: Setting) -> None:
    """Choose the kernel's settings: the user's, the tuned winner's, or the defaults."""
    setting.choices["shape"] = "x".join(re.findall(r"\d+", str(setting.choices["shape"])))
    knobs = _default_knobs(setting) | asked_knobs(setting, "activation", KNOBS)
    setting.details |= {"settings": describe(knobs), "knobs": knobs}


def search_space(setting: Setting) -> Space:
    """The settings that `tune` tries on this device."""
    is_cpu = family_of(setting.device).form == "cpu"
    groups = [1, 4, 16] if is_cpu else [4 << power for power in range(9)]
    axes = {
        "vector_width": [1, 2, 4, 8, 16],
        "work_group": [size for size in groups if size <= setting.device.max_work_group_size],
        "vectors": [4**power for power in range(9)] if is_cpu else [1, 2, 4, 8, 16],
    }
    return Space(axes, starts=[_default_knobs(setting)])


@functools.lru_cache(maxsize=8)
def _pattern(length: int, function: str, precision: str) -> tuple[NDArray[Any], NDArray[np.float32]]:
    values = np.random.default_rng(0).uniform(-8, 8, length).astype(_stored_type(precision))
    return values, _FUNCTIONS[function](values.astype(np.float64)).astype(np.float32)


def _tolerance(function: str, precision: str) -> float:
    if function not in ("relu", "relu6"):
        return _TOLERANCES[precision]
    return _SMALLEST_NORMAL_HALF if precision == "fp16" else 0


def steps(trial: Trial, plan: Plan, timing: Timing) -> None:
    """Add the timed launches, and the check of their output, to the plan."""
    count, function = _elements(trial), trial.choices["function"]
    width, group, vectors = (trial.details["knobs"][name] for name in KNOBS)
    precision = trial.choices["precision"]
    stored, defines = _stored_type(precision), PRECISIONS[precision] | device_defines(trial.device)
    if precision == "fp16" and not trial.device.fp16:
        raise Unsupported(f"{trial.device.name} has no fp16 arithmetic (cl_khr_fp16); precision=mixed works everywhere")
    if precision == "fp16" and function in ("logistic", "tanh") and not trial.device.fp16_functions:
        raise Unsupported(f"{trial.device.name} has no exp or tanh for halves; precision=mixed works everywhere")
    before, after = plan.buffer(stored.itemsize * count), plan.buffer(stored.itemsize * count)
    if max(count, width * group * vectors) > MAX_ELEMENTS:
        raise Unsupported(f"a tensor, or a work-group's share of it, may have {MAX_ELEMENTS:,} elements at most")
    values, expected = _pattern(min(count, PERIOD), function, precision)
    plan.load(before, plan.data(values))
    plan.poison(after)
    launch = plan.kernel(
        source(Path(__file__).with_name("activation.cl")), "activate", [before, after, count],
        [blocks(count, width * vectors)], [group],
        {**defines, "FUNCTION": function, "WIDTH": width, "VECTORS": vectors},
        may_shrink="work_group" not in trial.choices,
    )  # fmt: skip
    plan.time("pass", [launch], timing, metric="time_ms", rates={"gb_per_s": _moved_bytes(trial) / 1e9})
    plan.expect("the output", after, plan.data(expected), _tolerance(function, precision), count, dtype=stored)


def check(trial: Trial, output: Output) -> dict[str, Any]:
    """The metrics of one run."""
    times = output.outcome.timings["pass"]
    moved_bytes = _moved_bytes(trial)
    return {"time_ms": times, "gb_per_s": [1e-6 * moved_bytes / ms for ms in times]}
