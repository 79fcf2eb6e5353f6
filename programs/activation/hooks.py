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
from ckflow.nn.kernels.sources import blocks, source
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


def _elements(setting: Setting) -> int:
    return math.prod(map(int, re.findall(r"\d+", str(setting.choices["shape"])))) * int(setting.choices["batch"])


def _default_knobs(setting: Setting) -> dict[str, int]:
    family, units = family_of(setting.device), setting.device.compute_units
    vectors = blocks(_elements(setting), family.vector_width)
    if family.form == "cpu":
        # Waking a second core costs more than a small tensor does.
        each = 1 << min(max(vectors // (4 * units), 4096), 16384).bit_length() - 1
        return {"vector_width": family.vector_width, "work_group": 1, "vectors": each}
    group = min(math.prod(family.work_group), setting.device.max_work_group_size)
    return {"vector_width": family.vector_width, "work_group": group, "vectors": 1}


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
def _pattern(length: int, function: str) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    values = np.random.default_rng(0).uniform(-8, 8, length).astype(np.float32)
    return values, _FUNCTIONS[function](values.astype(np.float64)).astype(np.float32)


def steps(trial: Trial, plan: Plan, timing: Timing) -> None:
    """Add the timed launches, and the check of their output, to the plan."""
    count, function = _elements(trial), trial.choices["function"]
    width, group, vectors = (trial.details["knobs"][name] for name in KNOBS)
    before, after = plan.buffer(4 * count), plan.buffer(4 * count)
    if max(count, width * group * vectors) > MAX_ELEMENTS:
        raise Unsupported(f"a tensor, or a work-group's share of it, may have {MAX_ELEMENTS:,} elements at most")
    values, expected = _pattern(min(count, PERIOD), function)
    plan.load(before, plan.data(values))
    plan.poison(after)
    launch = plan.kernel(
        source(Path(__file__).with_name("activation.cl")), "activate", [before, after, count],
        [blocks(count, width * vectors)], [group], {"FUNCTION": function, "WIDTH": width, "VECTORS": vectors},
        may_shrink="work_group" not in trial.choices,
    )  # fmt: skip
    plan.time("pass", [launch], timing)
    plan.expect("the output", after, plan.data(expected), 0 if function in ("relu", "relu6") else 2e-6, count)


def check(trial: Trial, output: Output) -> dict[str, Any]:
    """The metrics of one run."""
    times = output.outcome.timings["pass"]
    return {"time_ms": times, "gb_per_s": [8e-6 * _elements(trial) / ms for ms in times]}
