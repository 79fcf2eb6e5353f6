"""Merging a small network's launches into one, for NVIDIA's GPUs.

A launch costs the host more than a small layer costs the GPU, and each buffer among its arguments adds to that. So
each kernel becomes a function, which the kernel in gpu_merged.cl calls, and most buffers move into one: the arena.

To be a stage, a kernel declares at most one local array, in the plain form `local TYPE name[SIZE];`, and asks for its
work-group's place only in its own body. It must not read a tensor through the non-coherent cache.
"""

import dataclasses
import itertools
import math
import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import numpy as np

from ckflow.nn.kernels.sources import blocks
from ckflow.nn.kernels.tiling import WARP
from ckflow.opencl import Buffer, Launch, Plan

from .inlining import argument_texts, as_functions, buffers_of, kernel_text

HERE = Path(__file__).parent
SIGNALS = HERE / "gpu_signals.cl"
#: The work-items in a work-group of the merged kernel. A stage with fewer leaves the others idle.
GROUP_ITEMS = 256
#: A longer pass would be slow to compile.
MAX_STAGES = 80
#: As in gpu_merged.cl.
_COUNTERS = 65
#: In bytes. Each buffer is as well aligned in the arena as it would be by itself.
_ALIGNMENT = 256

_HEAD = "static inline __attribute__((always_inline)) void {name}(uint stage_group, local void *stage_memory, "
_LOCAL_ARRAY = re.compile(r"^    local (\w+) (\w+)\[(.*)\];$", re.MULTILINE)
_ANY_LOCAL_ARRAY = re.compile(r"^ +local [^*=\[\n]*\[", re.MULTILINE)
_OWN_ITEM = "static inline uint own_item(void) { return get_local_id(0); }"


def can_merge(launches: Sequence[Launch]) -> bool:
    """Whether launches of the bundled kernels can be the stages of one."""
    return len(launches) <= MAX_STAGES and all(map(_can_be_a_stage, launches))


def _can_be_a_stage(launch: Launch) -> bool:
    items = math.prod(launch.work_group)
    # Only a kernel may declare local memory, so a function must be given all of it. That leaves out wgmma.cl.
    declares_more = _ANY_LOCAL_ARRAY.search(_LOCAL_ARRAY.sub("", launch.source))
    return items <= GROUP_ITEMS and items % WARP == 0 and not declares_more


def merged_launch(plan: Plan, launches: Sequence[Launch], ends: Collection[Buffer]) -> Launch:
    """One launch that does the work of `launches`.

    It shares the buffers in `ends` with them. Of the others it has copies, as they are at this step of the plan.
    """
    buffers = buffers_of(launches)
    shared = [buffer for buffer in buffers if buffer in ends]
    arena, offsets = _copy_to_arena(plan, [buffer for buffer in buffers if buffer not in ends])
    addresses = {buffer: f"(global void *)(arena + {offset})" for buffer, offset in offsets.items()}
    addresses |= {buffer: f"end{number}" for number, buffer in enumerate(shared)}
    parameters = "".join(f", global void *{addresses[buffer]}" for buffer in shared)
    text = f"#define END_PARAMETERS {parameters}\n{_merged_source(launches, addresses)}"
    counters = plan.upload(np.zeros(_COUNTERS, np.uint32), "counters")
    items = GROUP_ITEMS * plan.device.compute_units
    return plan.kernel(text, "merged", [counters, arena, *shared], [items], [GROUP_ITEMS])


def _copy_to_arena(plan: Plan, buffers: Sequence[Buffer]) -> tuple[Buffer, dict[Buffer, int]]:
    """A new buffer that holds all of these, and the byte at which each starts."""
    sizes = [blocks(buffer.size, _ALIGNMENT) * _ALIGNMENT for buffer in buffers]
    *starts, total = itertools.accumulate(sizes, initial=0)
    arena, offsets = plan.buffer(total), dict(zip(buffers, starts, strict=True))
    text, copies = (HERE / "arena.cl").read_text("utf-8"), []
    for buffer, offset in offsets.items():
        count = buffer.size // 2
        copies.append(plan.kernel(text, "place", [buffer, arena, offset // 2, count], [count], [GROUP_ITEMS]))
    plan.run(copies)
    return arena, offsets


def _merged_source(launches: Sequence[Launch], addresses: Mapping[Buffer, str]) -> str:
    suffixes: dict[object, str] = {}
    parts, stages, first = [SIGNALS.read_text("utf-8"), _OWN_ITEM], [], 0
    for launch in launches:
        kernel = (launch.source, launch.name, repr(launch.defines), launch.items, launch.work_group)
        if kernel not in suffixes:
            suffixes[kernel] = f"_{len(suffixes)}"
            parts.append(_as_a_stage(launch, suffixes[kernel]))
        arguments = ", ".join(["group", "&memory", *argument_texts(launch, addresses.__getitem__)])
        end, items = first + math.prod(_groups(launch)), math.prod(launch.work_group)
        stages.append(f"STAGE({first}, {end}, {items}, {launch.name}{suffixes[kernel]}({arguments}))")
        first = end
    arrays = [f"local_array{suffix} array{suffix};" for suffix in suffixes.values()]
    parts += [
        f"#define ALL_TASKS {first}",
        f"#define GROUP_ITEMS {GROUP_ITEMS}",
        f"#define LOCAL_ARRAYS {' '.join(arrays)}",
        f"#define ALL_STAGES {' '.join(stages)}",
        '#line 1 "gpu_merged.cl"',
        (HERE / "gpu_merged.cl").read_text("utf-8"),
    ]
    return "\n".join(parts)


def _as_a_stage(launch: Launch, suffix: str) -> str:
    """A launch's program as functions, and the type of its kernel's local memory, which the stages share."""
    group, groups = [*launch.work_group, 1, 1][:3], _groups(launch)
    built_ins = {
        "get_local_id(d)": _by_dimension(_coordinates("own_item()", group)),
        "get_local_size(d)": _by_dimension(group),
        "get_group_id(d)": _by_dimension(_coordinates("stage_group", groups)),
        "get_num_groups(d)": _by_dimension(groups),
        "get_global_id(d)": "(get_group_id(d) * get_local_size(d) + get_local_id(d))",
        "get_global_size(d)": "(get_num_groups(d) * get_local_size(d))",
        "barrier(flags)": f"BARRIER_OF({math.prod(group)})",
        # With it, the compiler may read through a cache that does not see what other work-groups store.
        "restrict": "",
    }
    ((element, _, size),) = _LOCAL_ARRAY.findall(kernel_text(launch)) or [("uint", "", "1")]
    pointing = _LOCAL_ARRAY.sub(r"    local \1 *const \2 = stage_memory;", launch.source)
    ending = f"typedef {element} local_array{suffix}[{size}];"
    return as_functions(dataclasses.replace(launch, source=pointing), suffix, _HEAD, built_ins, ending)


def _groups(launch: Launch) -> list[int]:
    """The number of work-groups in each of three dimensions."""
    items, group = [*launch.items, 1, 1][:3], [*launch.work_group, 1, 1][:3]
    return [blocks(size, block) for size, block in zip(items, group, strict=True)]


def _coordinates(number: str, sizes: Sequence[int]) -> list[str]:
    """The C expressions for the place of a number in a box, whose first dimension runs fastest."""
    x, y, z = sizes
    return [f"{number} % {x}", f"{number} / {x} % {y}", f"{number} / {x * y} % {z}"]


def _by_dimension(values: Sequence[object]) -> str:
    x, y, z = values
    return f"((uint)((d) == 0 ? {x} : (d) == 1 ? {y} : {z}))"
