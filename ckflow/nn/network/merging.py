"""Merging a network's launches into one, for PoCL.

PoCL's threads go to sleep after every launch, and waking them costs as much as a small layer does. So each kernel
becomes a function, and the kernel in merged.cl calls those in order, while the threads stay awake.
"""

import math
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ckflow.opencl import Buffer, Device, Launch, Plan

#: A kernel's arguments may take 1,024 bytes on any device.
MAX_BUFFERS = 127
#: A longer pass is a large batch, which gains little and would be slow to compile.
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
}
_FUNCTION = re.compile(r"^(?:INLINE|kernel) \w+ (\w+)\(", re.MULTILINE)
_TYPEDEF = re.compile(r"^typedef .* (\w+);$", re.MULTILINE)
_MACRO = re.compile(r"^#define (\w+)", re.MULTILINE)
_KERNEL = re.compile(r"^kernel void (\w+)\(", re.MULTILINE)
_AS_A_FUNCTION = r"static __attribute__((noinline, min_vector_width(512))) void \1(int3 item, int3 items, "


def merged_launches(plan: Plan, launches: Sequence[Launch]) -> list[Launch]:
    """Launches of the bundled kernels that do the same work as `launches`: a single one, where that is faster."""
    buffers = _buffers_of(launches)
    fits = 1 < len(launches) <= MAX_STAGES and len(buffers) <= MAX_BUFFERS
    if not fits or not _has_sleeping_threads(plan.device) or not all(map(_can_be_a_stage, launches)):
        return list(launches)
    workers = plan.device.compute_units
    zeros = np.zeros((workers + 1) * (len(launches) + _SPARE_COUNTERS), np.int32)
    counters = plan.upload(zeros, "counters")
    return [plan.kernel(_merged_source(launches, buffers, workers), "merged", [counters, *buffers], [workers], [1])]


def _has_sleeping_threads(device: Device) -> bool:
    return device.type == "cpu" and device.compute_units > 1 and device.platform == "Portable Computing Language"


def _can_be_a_stage(launch: Launch) -> bool:
    has_plain_arguments = all(isinstance(argument, Buffer | int | float) for argument in launch.arguments)
    # These kernels share memory within a work-group, and have not been written to run as functions.
    is_for_a_gpu = "LWS_X" in launch.defines
    return math.prod(launch.work_group) == 1 and has_plain_arguments and not is_for_a_gpu


def _buffers_of(launches: Sequence[Launch]) -> list[Buffer]:
    buffers = []
    for launch in launches:
        for argument in launch.arguments:
            if isinstance(argument, Buffer) and argument not in buffers:
                buffers.append(argument)
    return buffers


def _merged_source(launches: Sequence[Launch], buffers: list[Buffer], workers: int) -> str:
    suffixes: dict[tuple[str, str], str] = {}
    parts, cases = [], []
    for stage, launch in enumerate(launches):
        program = (launch.source, repr(launch.defines))
        if program not in suffixes:
            suffixes[program] = f"_{len(suffixes)}"
            parts.append(_as_functions(launch, suffixes[program]))
        cases.append(f"case {stage}: {_call(launch, suffixes[program], buffers)}; break;")
    parameters = ", ".join(f"global void *buffer{number}" for number in range(len(buffers)))
    task_counts = ", ".join(str(math.prod(launch.items)) for launch in launches)
    parts += [
        f"#define STAGES {len(launches)}",
        f"#define WORKERS {workers}",
        f"#define BUFFER_PARAMETERS {parameters}",
        f"#define RUN_TASK(stage, task) switch (stage) {{ {' '.join(cases)} }}",
        f"constant int task_counts[] = {{{task_counts}}};",
        Path(__file__).with_name("merged.cl").read_text("utf-8"),
    ]
    return "\n".join(parts)


def _as_functions(launch: Launch, suffix: str) -> str:
    """A launch's program, with a suffix on each name that it declares. It leaves no macro behind."""
    macros: dict[str, object] = {**_AS_A_TASK, **launch.defines}
    for name in _FUNCTION.findall(launch.source) + _TYPEDEF.findall(launch.source):
        macros[name] = name + suffix
    lines = [f"#define {name} {value}" for name, value in macros.items()]
    lines.append(_KERNEL.sub(_AS_A_FUNCTION, launch.source))
    for name in [*macros, *_MACRO.findall(launch.source)]:
        lines.append(f"#undef {name.partition('(')[0]}")
    return "\n".join(lines)


def _call(launch: Launch, suffix: str, buffers: list[Buffer]) -> str:
    """The C expression that does the work-item with the number `task`."""
    x, y, z = [*launch.items, 1, 1][:3]
    words = [f"(int3)(task % {x}, task / {x} % {y}, task / {x * y})", f"(int3)({x}, {y}, {z})"]
    for argument in launch.arguments:
        if isinstance(argument, Buffer):
            words.append(f"buffer{buffers.index(argument)}")
        elif isinstance(argument, float):
            words.append(f"as_float({np.float32(argument).view(np.uint32)}u)")  # exact, even for an infinity
        else:
            words.append(str(argument))
    return f"{launch.name}{suffix}({', '.join(words)})"
