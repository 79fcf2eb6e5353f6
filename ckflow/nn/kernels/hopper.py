"""The tilings of the strategy `wgmma`, for NVIDIA's Hopper GPUs, ranked by a model of their time."""

import dataclasses
import math

from ckflow.opencl import Device

from .sources import blocks
from .tiling import WARPGROUP, Shape, Tiling

#: Rows, columns and terms of a work-group's step.
_TILES = [
    Tiling("wgmma", 2, columns // 4, depth, lws_x=WARPGROUP, lws_y=rows // 64)
    for rows, columns, depth in [
        (128, 256, 64), (128, 192, 64), (128, 128, 64), (128, 96, 64), (128, 64, 64), (64, 192, 64), (64, 128, 64),
        (64, 128, 128), (64, 64, 64), (64, 64, 128), (64, 32, 128),
    ]
]  # fmt: skip
_MOST_SPLITS, _LEAST_TERMS_OF_A_SPLIT = 12, 256
_MOST_STAGES, _MOST_AT_ONCE = 8, 3
#: The first-level cache has what local memory leaves, and copies of shifted rows (see `_is_shifted`) need it.
_SHIFTED_LOCAL_BYTES = 128 << 10


@dataclasses.dataclass(frozen=True)
class _Costs:
    """What each part of the kernel's work costs one compute unit. Fitted to timings on an NVIDIA H200."""

    multiply_ps: float = 0.28
    fetch_ps: float = 4.6
    local_read_ps: float = 11
    #: Of the whole GPU, whose second-level cache serves all the units.
    shared_fetch_ps: float = 0.057
    #: The share that is added to a fetch from rows that do not start at a multiple of 128 bytes.
    unaligned: float = 2.1
    #: The share that is added to a fetch into panels of 32 columns.
    narrow: float = 1.6
    #: The share that is added to a fetch from shifted rows, where the slabs leave too little of the first-level cache.
    crowded: float = 0.27
    step_us: float = 0.024
    round_us: float = 2.4
    store_ps: float = 41
    split_us: float = 1.4
    part_ps: float = 55


_COSTS = _Costs()


def suits_wgmma(device: Device, shape: Shape) -> bool:
    """Whether `wgmma` is the default. It has too few work-items to fetch halves one by one."""
    is_aligned = shape.n % 8 == 0 and shape.k % 8 == 0
    return device.wgmma and shape.precision != "fp32" and not shape.is_filtered and is_aligned


def wgmma_tilings(device: Device, shape: Shape) -> list[Tiling]:
    """The tilings for a shape, the most promising first. K is split only to give idle compute units a work-group."""
    tilings = []
    for tile in _TILES:
        spare = device.compute_units // tile.groups(shape)
        most = max(min(spare, _MOST_SPLITS, shape.k // _LEAST_TERMS_OF_A_SPLIT), 1)
        tilings += [dataclasses.replace(tile, split_k=split) for split in range(1, most + 1)]
    return sorted(tilings, key=lambda tiling: _microseconds(device, shape, tiling))


def wgmma_stages(device: Device, shape: Shape, tiling: Tiling) -> int:
    """The number of slabs that a work-group keeps in local memory. A slab is one step's part of A and of B."""
    slab = tiling.slab_bytes()
    fitting = device.WGMMA_LOCAL_BYTES // _at_once(device, shape, tiling) // slab
    if _is_shifted(shape):
        fitting = min(fitting, max(_SHIFTED_LOCAL_BYTES // slab, 4))
    return min(fitting, tiling.steps(shape), _MOST_STAGES)


def _is_shifted(shape: Shape) -> bool:
    """Whether every other row of A or B starts in the middle of 32 bytes. See fetch_halves.cl."""
    return shape.n % 16 > 0 or shape.k % 16 > 0


def _at_once(device: Device, shape: Shape, tiling: Tiling) -> int:
    """The work-groups that share a compute unit, so that one multiplies while another starts or stores."""
    fitting = device.WGMMA_LOCAL_BYTES // (min(tiling.steps(shape), 3) * tiling.slab_bytes())
    return max(min(fitting, blocks(tiling.groups(shape), device.compute_units), _MOST_AT_ONCE), 1)


def _microseconds(device: Device, shape: Shape, tiling: Tiling) -> float:
    """The time of the busiest compute unit."""
    costs, (rows, columns, depth) = _COSTS, tiling.group_tile
    groups, steps, at_once = tiling.groups(shape), tiling.steps(shape), _at_once(device, shape, tiling)
    own_groups, used_rows = blocks(groups, device.compute_units), min(rows, shape.m)
    fetched = used_rows * (1 + costs.unaligned * (shape.k % 64 > 0))
    fetched += columns * (1 + costs.unaligned * (shape.n % 64 > 0) + costs.narrow * (columns % 64 > 0))
    local_bytes = at_once * wgmma_stages(device, shape, tiling) * tiling.slab_bytes()
    if _is_shifted(shape) and local_bytes > _SHIFTED_LOCAL_BYTES:
        fetched *= 1 + costs.crowded
    # Multiplying, the unit's own reads and the shared cache overlap, so the total is a little over the longest.
    overlapping_ps = [
        own_groups * costs.multiply_ps * rows * columns,
        own_groups * (costs.fetch_ps * fetched + costs.local_read_ps * (rows + tiling.lws_y * columns)),
        groups * costs.shared_fetch_ps * fetched,
    ]
    total = 1e-6 * steps * depth * math.pow(sum(each**4 for each in overlapping_ps), 0.25)
    total += blocks(own_groups, at_once) * (costs.round_us + steps * costs.step_us)
    total += 1e-6 * own_groups * costs.store_ps * used_rows * columns
    if tiling.split_k > 1:
        total += costs.split_us + 1e-6 * costs.part_ps * rows * columns * tiling.split_k
    return total
