"""Merging a network's launches into one, for PoCL.

PoCL's threads go to sleep after every launch, and waking them costs as much as a small layer does. So each kernel
becomes a function, and the kernel in merged.cl calls those in order, while the threads stay awake.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ckflow.nn.kernels.tiling import MAX_KEPT
from ckflow.opencl import Buffer, Device, Launch, Plan

from .inlining import argument_texts, as_functions

#: A kernel's arguments may take 1,024 bytes on any device.
MAX_PARAMETERS = 127
#: A longer pass would be slow to compile.
MAX_STAGES = 80
#: As in merged.cl.
_SPARE_COUNTERS = 32

#: A task is what was a work-group of one item, so its local memory can be private and it needs no barrier.
_AS_A_TASK = {
    "get_global_id(d)": "item[d]",
    "get_group_id(d)": "item[d]",
    "get_global_size(d)": "items[d]",
    "get_local_id(d)": "0",
    "get_local_size(d)": "1",
    "local": "",
    "barrier(flags)": "",
    "HAS_SCRATCH": "1",
}
_HEAD = "static __attribute__((noinline, min_vector_width(512))) void {name}(int3 item, int3 items, void *scratch, "
_C_TYPES = {Buffer: "global void *", int: "int", float: "float"}

#: One argument of a kernel, in each slice of a batch.
_Values = tuple[Any, ...]


@dataclass(frozen=True)
class _Stage:
    """A kernel that runs once in each slice of a batch. `launch` is that of the first slice."""

    launch: Launch
    arguments: list[_Values]


def merged_launches(plan: Plan, launches: Sequence[Launch]) -> list[Launch]:
    """Launches of the bundled kernels that do the same work as `launches`: fewer, where that is faster.

    There is one for each slice of a batch. They share a kernel, whose parameters are whatever differs between them.
    """
    if not _has_sleeping_threads(plan.device) or not all(map(_can_be_a_stage, launches)):
        return list(launches)
    stages = _stages_of(launches)
    parameters = _parameters_of(stages)
    if not 1 < len(stages) <= MAX_STAGES or len(parameters) > MAX_PARAMETERS:
        return list(launches)
    workers = plan.device.compute_units
    counters = plan.upload(np.zeros((workers + 1) * (len(stages) + _SPARE_COUNTERS), np.int32), "counters")
    text = _merged_source(stages, parameters, workers)
    return [
        plan.kernel(text, "merged", [counters, *values], [workers], [1]) for values in zip(*parameters, strict=True)
    ]


def _has_sleeping_threads(device: Device) -> bool:
    return device.type == "cpu" and device.compute_units > 1 and device.platform == "Portable Computing Language"


def _can_be_a_stage(launch: Launch) -> bool:
    has_plain_arguments = all(type(argument) in _C_TYPES for argument in launch.arguments)
    # These kernels share memory within a work-group, and have not been written to run as functions.
    is_for_a_gpu = "LWS_X" in launch.defines
    return math.prod(launch.work_group) == 1 and has_plain_arguments and not is_for_a_gpu


def _stages_of(launches: Sequence[Launch]) -> list[_Stage]:
    """The shortest sequence of kernels that `launches` repeats."""
    kinds = [(one.source, one.name, one.defines, one.items, [*map(type, one.arguments)]) for one in launches]
    count = len(launches)
    period = next((size for size in range(1, count) if not count % size and kinds[size:] == kinds[:-size]), count)
    return [
        _Stage(launches[first], list(zip(*(one.arguments for one in launches[first::period]), strict=True)))
        for first in range(period)
    ]


def _parameters_of(stages: Sequence[_Stage]) -> list[_Values]:
    """The arguments that cannot be written into the source: buffers, and numbers that differ between slices."""
    arguments = dict.fromkeys(
        values for stage in stages for values in stage.arguments if isinstance(values[0], Buffer) or len({*values}) > 1
    )
    return list(arguments)


def _merged_source(stages: Sequence[_Stage], parameters: list[_Values], workers: int) -> str:
    suffixes: dict[tuple[str, str], str] = {}
    parts, cases = [], []
    for number, stage in enumerate(stages):
        program = (stage.launch.source, repr(stage.launch.defines))
        if program not in suffixes:
            suffixes[program] = f"_{len(suffixes)}"
            parts.append(as_functions(stage.launch, suffixes[program], _HEAD, _AS_A_TASK))
        cases.append(f"case {number}: {_call(stage, suffixes[program], parameters)}; break;")
    declared = ", ".join(f"{_C_TYPES[type(values[0])]} parameter{number}" for number, values in enumerate(parameters))
    task_counts = ", ".join(str(math.prod(stage.launch.items)) for stage in stages)
    parts += [
        f"#define STAGES {len(stages)}",
        f"#define WORKERS {workers}",
        f"#define SCRATCH_FLOATS {MAX_KEPT}",
        f"#define PARAMETERS {declared}",
        f"#define RUN_TASK(stage, task) switch (stage) {{ {' '.join(cases)} }}",
        f"constant int task_counts[] = {{{task_counts}}};",
        Path(__file__).with_name("merged.cl").read_text("utf-8"),
    ]
    return "\n".join(parts)


def _call(stage: _Stage, suffix: str, parameters: list[_Values]) -> str:
    """The C expression that does the work-item with the number `task`."""
    launch = stage.launch
    x, y, z = [*launch.items, 1, 1][:3]
    words = [f"(int3)(task % {x}, task / {x} % {y}, task / {x * y})", f"(int3)({x}, {y}, {z})", "scratch"]
    for text, values in zip(argument_texts(launch, str), stage.arguments, strict=True):
        words.append(f"parameter{parameters.index(values)}" if values in parameters else text)
    return f"{launch.name}{suffix}({', '.join(words)})"
