"""The tilings of a desktop GPU, ranked by a model of their time."""

import dataclasses
from dataclasses import dataclass

from ckflow.opencl import Device

from .sources import blocks
from .tiling import WARP, Shape, Tiling

#: What the host spends on a launch of these kernels. No kernel is of use for being faster than that.
_LAUNCH_US = 6
#: Of one compute unit, from and to memory.
_BYTES_PER_US = 20_000
_REGISTERS = 1 << 16
_MOST_SPLITS = {"local": 32, "tensor": 12}
_LEAST_TERMS_OF_A_SPLIT = {"local": 48, "tensor": 128}


def _tiles(strategy: str, rows: list[tuple[int, ...]]) -> list[Tiling]:
    return [Tiling(strategy, m0, n0, k0, lws_x=x, lws_y=y, lws_z=z) for m0, n0, k0, x, y, z in rows]


#: From the most outputs a work-group to the fewest. The smaller share out K among their layers.
_LOCAL = _tiles("local", [
    (8, 8, 8, 16, 16, 1), (6, 8, 8, 16, 8, 2), (6, 8, 16, 16, 8, 1), (8, 8, 8, 8, 8, 2), (4, 8, 16, 8, 16, 2),
    (8, 4, 16, 16, 8, 1), (8, 4, 16, 16, 8, 2), (4, 4, 32, 16, 16, 1), (4, 4, 16, 8, 32, 1), (6, 4, 16, 16, 8, 1),
    (6, 4, 16, 16, 8, 2), (4, 4, 8, 8, 8, 4), (4, 4, 8, 8, 4, 8), (4, 4, 8, 4, 4, 16), (1, 4, 8, 4, 4, 16),
    (1, 4, 4, 8, 1, 32), (1, 4, 8, 1, 8, 32), (1, 4, 4, 4, 1, 64),
])  # fmt: skip
#: These read local memory the least, but take nearly all registers and are slow to store. They need a long sum.
_LARGE_LOCAL = _tiles("local", [(16, 8, 8, 16, 8, 1), (12, 8, 16, 16, 8, 1)])
_LONG_SUM = 256
_TENSOR = _tiles("tensor", [
    (8, 16, 64, 64, 2, 1), (8, 16, 16, 64, 2, 1), (8, 8, 32, 64, 2, 1), (4, 16, 32, 64, 2, 1), (4, 16, 32, 32, 4, 1),
    (4, 8, 32, 64, 2, 1), (2, 8, 32, 64, 4, 1), (2, 8, 32, 64, 2, 2), (2, 8, 32, 64, 1, 4), (2, 8, 16, 32, 1, 8),
])  # fmt: skip
#: These leave registers for the depthwise layer.
_FILTERING_TENSOR = _tiles("tensor", [
    (4, 16, 32, 32, 4, 1), (4, 16, 64, 64, 2, 1), (2, 16, 64, 64, 2, 1), (2, 8, 32, 64, 4, 1), (2, 8, 64, 128, 2, 1),
    (2, 8, 32, 64, 1, 4), (2, 8, 16, 32, 1, 8),
])  # fmt: skip


@dataclass(frozen=True)
class _Costs:
    """What each part of a kernel's work costs one compute unit. Fitted to timings on an NVIDIA H100."""

    multiply_ps: float
    fetch_ps: float
    local_read_ps: float
    filter_ps: float
    sum_ps: float
    part_ps: float
    #: With this few warps at work, all of the above take twice as long.
    few_warps: float
    step_us: float
    start_us: float
    split_us: float
    #: Where the last round of work-groups is not full, each empty place costs this share of a work-group's time.
    empty_place: float = 0


_COSTS = {
    "local": _Costs(
        3.5, 34, 3.7, 1100, 16, 210, few_warps=0.5, step_us=0.17, start_us=0.43, split_us=2.3, empty_place=0.5
    ),
    "tensor": _Costs(0.03, 33, 0.69, 220, 110, 41, few_warps=0.97, step_us=0.002, start_us=0, split_us=2.7),
}


def desktop_strategy(device: Device, shape: Shape) -> str:
    """Tensor cores where the device has them and the operands are halves."""
    return "tensor" if device.tensor_cores and shape.precision != "fp32" else "local"


def desktop_tilings(device: Device, shape: Shape, strategy: str = "local") -> list[Tiling]:
    """The tilings of a strategy that fit the device, the most promising first.

    K is split so that each compute unit gets one, two or three work-groups.
    """
    tiles = _LOCAL if shape.is_filtered or shape.k < _LONG_SUM else _LARGE_LOCAL + _LOCAL
    if strategy == "tensor":
        tiles = _FILTERING_TENSOR if shape.is_filtered else _TENSOR
    tilings = []
    for tile in tiles:
        if tile.local_bytes() >= device.local_memory_bytes or tile.items > device.max_work_group_size:
            continue
        terms = _LONG_SUM if tile in _LARGE_LOCAL else max(_LEAST_TERMS_OF_A_SPLIT[strategy], tile.group_tile[2])
        most = min(max(shape.k // terms, 1), _MOST_SPLITS[strategy])
        splits = {max(each * device.compute_units // _groups(shape, tile), 1) for each in range(4)}
        tilings += [dataclasses.replace(tile, split_k=split) for split in sorted(splits) if split <= most]
    return sorted(tilings, key=lambda tiling: _rank(device, shape, tiling))


def _rank(device: Device, shape: Shape, tiling: Tiling) -> tuple[float, float]:
    own = _kernel_us(device, shape, tiling)
    return microseconds(device, shape, tiling), own


def microseconds(device: Device, shape: Shape, tiling: Tiling) -> float:
    """The time that a product should take, its launches included."""
    launches = 2 if tiling.strategy == "local" and tiling.split_k > 1 else 1
    return max(_kernel_us(device, shape, tiling) + 2, _LAUNCH_US * launches)


def streaming_microseconds(device: Device, size: int) -> float:
    """The time of a kernel that only has to read and write this many bytes."""
    return max(size / (_BYTES_PER_US * device.compute_units), _LAUNCH_US)


def _groups(shape: Shape, tiling: Tiling) -> int:
    rows, columns, _ = tiling.group_tile
    return blocks(shape.m, rows) * blocks(shape.n, columns) * shape.batch * tiling.split_k


def _kernel_us(device: Device, shape: Shape, tiling: Tiling) -> float:
    """The time of the busiest compute unit."""
    costs, (rows, columns, depth) = _COSTS[tiling.strategy], tiling.group_tile
    groups = blocks(_groups(shape, tiling), device.compute_units)
    at_once = min(groups, max(_REGISTERS // (tiling.items * (tiling.m0 * tiling.n0 * 3 // 2 + 48)), 1))
    steps = blocks(shape.k, depth * tiling.split_k)
    step_ps = depth * (costs.multiply_ps * rows * columns + costs.fetch_ps * (rows + columns))
    step_ps += costs.local_read_ps * tiling.items * tiling.k0 * (tiling.m0 + tiling.n0)
    if shape.is_filtered:
        step_ps += costs.filter_ps * rows * depth
    group_ps = steps * step_ps + costs.sum_ps * rows * columns * tiling.lws_z
    places = groups + costs.empty_place * (-groups % at_once)
    total = 1e-6 * places * group_ps * (1 + costs.few_warps * WARP / (at_once * tiling.items))
    total += blocks(groups, at_once) * (costs.start_us + steps * costs.step_us)
    if tiling.split_k > 1:
        # With tensor cores one work-group adds a tile's parts. Otherwise a second kernel shares out all of them.
        sums = rows * columns if tiling.strategy == "tensor" else shape.m * shape.n * shape.batch / device.compute_units
        total += costs.split_us + 1e-6 * costs.part_ps * sums * tiling.split_k
    return total
