"""The tilings of a desktop GPU, ranked by a model of their time."""

import dataclasses
from dataclasses import dataclass

from ckflow.opencl import Device

from .sources import blocks
from .tiling import WARP, Shape, Tiling

#: What the host spends on a launch of these kernels. No kernel is of use for being faster than that.
_LAUNCH_US = 6
#: What the GPU spends on starting and ending the kernel that adds a split sum.
_SECOND_KERNEL_US = 2.3
#: Of one compute unit, from and to memory.
_BYTES_PER_US = 20_000
#: Of one compute unit.
_REGISTERS = 1 << 16
#: In a larger work-group, each work-item has too few registers.
_MOST_ITEMS = 512
_MOST_SPLITS = {"local": 32, "tensor": 12}
_LEAST_TERMS_OF_A_SPLIT = {"local": 48, "tensor": 128}


def _tiles(strategy: str, rows: list[tuple[int, ...]]) -> list[Tiling]:
    return [Tiling(strategy, m0, n0, k0, lws_x=x, lws_y=y, lws_z=z) for m0, n0, k0, x, y, z in rows]


#: From the most outputs a work-group to the fewest. The smaller share out K among their layers.
_LOCAL = _tiles("local", [
    (8, 8, 8, 16, 16, 1), (6, 12, 8, 8, 16, 2), (8, 8, 8, 16, 8, 2), (10, 8, 8, 8, 8, 4), (8, 8, 8, 8, 8, 2),
    (8, 8, 8, 8, 8, 4), (8, 4, 16, 16, 8, 1), (4, 4, 32, 16, 16, 1), (4, 4, 16, 8, 32, 1), (6, 8, 8, 8, 8, 4),
    (8, 12, 4, 8, 4, 8), (8, 8, 4, 8, 4, 8), (4, 8, 8, 8, 8, 4), (8, 4, 8, 8, 8, 4), (10, 4, 8, 8, 4, 8),
    (8, 4, 8, 8, 4, 8), (4, 4, 8, 8, 8, 4), (4, 8, 8, 8, 4, 8), (6, 4, 8, 8, 4, 8), (4, 4, 8, 8, 4, 8),
    (4, 4, 8, 4, 4, 16), (1, 4, 8, 4, 4, 16), (1, 4, 8, 1, 8, 32),
])  # fmt: skip
#: A tile of `local` with more sums in each work-item leaves no registers for the depthwise layer.
_MOST_FILTERING_SUMS = 48
#: A product with this few rows, and at least this many terms, takes as long as reading B.
_FEW_ROWS, _LEAST_STREAMED_TERMS = 8, 256
#: The k0 and lws_z of a work-group that streams B, from the most bytes requested at once to the fewest.
_STREAMING_DEPTHS = [(8, 64), (4, 64), (8, 32), (4, 32)]
_LEAST_TERMS_OF_A_STREAMED_SPLIT = 2048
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
    """What each part of a kernel's work costs one compute unit. Fitted to timings on NVIDIA's H100 and H200."""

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


_COSTS = {
    "local": _Costs(2.0, 30, 6.1, 360, 74, 38, few_warps=2.2, step_us=0, start_us=0.11, split_us=1.4),
    "tensor": _Costs(0.03, 33, 0.69, 220, 110, 41, few_warps=0.97, step_us=0.002, start_us=0, split_us=2.7),
}


def desktop_strategy(device: Device, shape: Shape) -> str:
    """`tensor` for halves on a device with tensor cores, and otherwise `local`. hopper.py says where `wgmma` wins."""
    return "tensor" if device.tensor_cores and shape.precision != "fp32" else "local"


def desktop_tilings(device: Device, shape: Shape, strategy: str = "local") -> list[Tiling]:
    """The tilings of a strategy that fit the device, the most promising first.

    K is split so that each compute unit gets one, two or three work-groups.
    """
    tiles = [tile for tile in _LOCAL if not shape.is_filtered or tile.m0 * tile.n0 <= _MOST_FILTERING_SUMS]
    if strategy == "tensor":
        tiles = _FILTERING_TENSOR if shape.is_filtered else _TENSOR
    tilings = []
    for tile in tiles:
        if not tile.fits(device):
            continue
        terms = max(_LEAST_TERMS_OF_A_SPLIT[strategy], tile.group_tile[2])
        most = min(max(shape.k // terms, 1), _MOST_SPLITS[strategy])
        splits = {max(each * device.compute_units // tile.groups(shape), 1) for each in range(4)}
        tilings += [dataclasses.replace(tile, split_k=split) for split in sorted(splits) if split <= most]
    ranked = sorted(tilings, key=lambda tiling: _rank(device, shape, tiling))
    has_few_rows = shape.m <= _FEW_ROWS and shape.k >= _LEAST_STREAMED_TERMS and not shape.is_filtered
    return _streaming_tilings(device, shape) + ranked if strategy == "local" and has_few_rows else ranked


def with_fitting_layers(device: Device, tiling: Tiling) -> Tiling:
    """A tiling of `local` with fewer layers, if a user's larger tile leaves no room for those that the rules chose."""
    while tiling.lws_z > 1 and not (tiling.fits(device) and tiling.items <= _MOST_ITEMS):
        tiling = dataclasses.replace(tiling, lws_z=tiling.lws_z // 2)
    return tiling


def _streaming_tilings(device: Device, shape: Shape) -> list[Tiling]:
    """The tilings in which a work-item takes every row, and a work-group a cache line's width of B.

    The best requests the most bytes at a time, among those whose work-groups all run at once. A second round with only
    a few work-groups would leave the memory idle.
    """
    tilings = []
    for k0, layers in _STREAMING_DEPTHS:
        tile = Tiling("local", shape.m, 4, k0, lws_x=8, lws_z=layers)
        # A work-item holds k0 terms of each row.
        if tile.fits(device) and k0 * layers <= shape.k and k0 * shape.m <= 4 * _FEW_ROWS:
            spare = device.compute_units // tile.groups(shape)
            split = min(spare, shape.k // _LEAST_TERMS_OF_A_STREAMED_SPLIT, _MOST_SPLITS["local"])
            tilings.append(dataclasses.replace(tile, split_k=max(split, 1)))

    def waiting_groups(tiling: Tiling) -> int:
        # A step of B, a step of A and the sums for each row, and about 22 for addresses and counters.
        registers = 4 * tiling.k0 + tiling.m0 * (tiling.k0 + 4) + 22
        at_once = device.compute_units * (_REGISTERS // (tiling.items * registers))
        return max(tiling.groups(shape) - at_once, 0)

    return sorted(tilings, key=waiting_groups)


def _rank(device: Device, shape: Shape, tiling: Tiling) -> tuple[float, float]:
    own = _kernel_us(device, shape, tiling)
    return microseconds(device, shape, tiling), own


def microseconds(device: Device, shape: Shape, tiling: Tiling) -> float:
    """The time that a product should take, its launches included."""
    if tiling.is_streamed:
        return streaming_microseconds(device, shape.batch * shape.k * shape.n * (4 if shape.precision == "fp32" else 2))
    return max(_kernel_us(device, shape, tiling) + 2, _LAUNCH_US * tiling.launches(device))


def streaming_microseconds(device: Device, size: int) -> float:
    """The time of a kernel that only has to read and write this many bytes."""
    return max(size / (_BYTES_PER_US * device.compute_units), _LAUNCH_US)


def _kernel_us(device: Device, shape: Shape, tiling: Tiling) -> float:
    """The time of the busiest compute unit."""
    costs, (rows, columns, depth) = _COSTS[tiling.strategy], tiling.group_tile
    groups = blocks(tiling.groups(shape), device.compute_units)
    at_once = min(groups, max(_REGISTERS // (tiling.items * (tiling.m0 * tiling.n0 * 3 // 2 + 48)), 1))
    steps = tiling.steps(shape)
    step_ps = depth * (costs.multiply_ps * rows * columns + costs.fetch_ps * (rows + columns))
    step_ps += costs.local_read_ps * tiling.items * tiling.k0 * (tiling.m0 + tiling.n0)
    if shape.is_filtered:
        step_ps += costs.filter_ps * rows * depth
    group_ps = steps * step_ps + costs.sum_ps * rows * columns * tiling.lws_z
    total = 1e-6 * groups * group_ps * (1 + costs.few_warps * WARP / (at_once * tiling.items))
    total += blocks(groups, at_once) * (costs.start_us + steps * costs.step_us)
    if tiling.launches(device) > 1:
        # A second kernel shares out all the parts, which are floats.
        part_bytes = 4 * shape.m * shape.n * shape.batch * tiling.split_k
        total += _SECOND_KERNEL_US + part_bytes / (_BYTES_PER_US * device.compute_units)
    elif tiling.split_k > 1:
        total += costs.split_us + 1e-6 * costs.part_ps * rows * columns * tiling.split_k
    return total
