"""Choosing a tiling from the shape and the device, without measuring."""

import dataclasses
import functools

from ckflow.opencl import Device, family_of

from .sources import blocks
from .tiling import Shape, Tiling

#: From 64 x 128 outputs a work-group down to 4 x 16. The smaller share out K among their layers.
_DESKTOP_TILES = [
    Tiling("local", m0, n0, k0, lws_x=x, lws_y=y, lws_z=z)
    for m0, n0, k0, x, y, z in [
        (8, 8, 16, 16, 8, 1), (6, 8, 8, 16, 8, 2), (4, 4, 32, 16, 16, 1), (4, 4, 16, 8, 32, 1), (6, 4, 16, 16, 8, 1),
        (8, 4, 8, 8, 8, 2), (4, 4, 8, 8, 8, 4), (4, 4, 8, 8, 4, 8), (4, 4, 8, 4, 4, 16), (1, 4, 8, 4, 4, 16),
    ]
]  # fmt: skip


def default_tiling(device: Device, shape: Shape, strategy: str = "") -> Tiling:
    """The tiling for an untuned shape. With no strategy, it takes the one that suits the device."""
    family = family_of(device)
    strategy = strategy or {"desktop": "local", "cpu": "blocked"}.get(family.form, "reshaped_rhs_only")
    if strategy == "local":
        return _for_local_memory(device, shape)
    if family.form == "cpu":
        return _for_cpu(device, shape, strategy, family.vector_width)
    lws_x, lws_y = family.work_group
    m0 = min(8 if family.form == "desktop" else 4, shape.m)
    return Tiling(
        strategy, m0, family.vector_width, 4, h0=lws_x, interleave_rhs=1, lws_x=lws_x, lws_y=lws_y
    ).normalised()


def _for_cpu(device: Device, shape: Shape, strategy: str, width: int) -> Tiling:
    """The tile that fits the vector registers and wastes the fewest cycles on padding and loads."""
    registers = 16 if width == 8 else 32  # AVX2 has 16; AVX-512 and 64-bit Arm have 32

    def cycles(tile: tuple[int, int]) -> float:
        m0, vectors = tile
        per_step = max(m0 * vectors, 8) + 0.25 * m0 + 0.75 * vectors
        return blocks(shape.m, m0) * blocks(shape.n, vectors * width) * per_step

    tiles = [(m0, vectors) for m0 in range(1, 9) for vectors in range(1, 5) if (m0 + 1) * vectors < registers]
    m0, vectors = min(tiles, key=cycles)
    n0 = vectors * width if shape.n > width // 2 else width // 2
    if strategy == "blocked":
        return in_blocks(device, shape, m0, n0, k0=192)
    # Enough work-items to keep every core busy to the end, each with as many tiles as that allows.
    spare = blocks(shape.m, m0) * blocks(shape.n, n0) * shape.batch // (8 * device.compute_units)
    row_tiles = blocks(blocks(shape.m, m0), blocks(blocks(shape.m, m0), max(1, min(spare, 16))))
    return Tiling(strategy, m0, n0, 1, row_tiles=row_tiles)


@functools.lru_cache(maxsize=1000)
def in_blocks(device: Device, shape: Shape, m0: int, n0: int, k0: int) -> Tiling:
    """The cut that gives the cores equal shares, and that reads A and packs B the fewest times."""
    rows, columns = blocks(shape.m, m0), blocks(shape.n, n0)
    cuts = [
        Tiling("blocked", m0, n0, k0, row_tiles=blocks(rows, down), column_tiles=blocks(columns, across))
        for down in _counts(rows)
        for across in _counts(columns)
    ]

    def cost(cut: Tiling) -> float:
        items = blocks(rows, cut.row_tiles) * blocks(columns, cut.column_tiles) * shape.batch
        height, width = min(cut.row_tiles * m0, shape.m), min(cut.column_tiles * n0, shape.n)
        return blocks(items, device.compute_units) * (height * width + 24 * width + 12 * height)

    fitting = [
        cut for cut in cuts if not cut.keeps_too_much(shape) and cut.row_tiles * m0 * min(shape.k, k0) <= 1 << 16
    ]
    return min(fitting, key=cost)


def _counts(most: int) -> list[int]:
    return sorted(
        {min(count, most) for count in [*range(1, 17), *(step << power for step in (2, 3) for power in range(28))]}
    )


def _for_local_memory(device: Device, shape: Shape) -> Tiling:
    ranked = desktop_tilings(device, shape) if family_of(device).form == "desktop" else []
    return next(iter(ranked), Tiling("local", 4, 4, 8, lws_x=4, lws_y=4))


def desktop_tilings(device: Device, shape: Shape) -> list[Tiling]:
    """The tilings for a desktop GPU.

    The most promising first. K is split so that each compute unit gets one, two or three work-groups.
    """
    tilings = []
    for tile in _DESKTOP_TILES:
        if tile.local_bytes() <= device.local_memory_bytes and tile.items <= device.max_work_group_size:
            most = max(shape.k // max(48, tile.k0 * tile.lws_z), 1)
            splits = {max(each * device.compute_units // _groups(shape, tile), 1) for each in range(4)}
            tilings += [dataclasses.replace(tile, split_k=split) for split in splits if split <= min(most, 48)]
    return sorted(tilings, key=lambda tiling: _microseconds(device, shape, tiling))


def _groups(shape: Shape, tiling: Tiling) -> int:
    across, down = blocks(shape.n, tiling.n0 * tiling.lws_x), blocks(shape.m, tiling.m0 * tiling.lws_y)
    return across * down * shape.batch * tiling.split_k


def _microseconds(device: Device, shape: Shape, tiling: Tiling) -> float:
    """The instructions of the busiest compute unit. The weights were fitted to timings on an NVIDIA H200."""
    m0, n0 = tiling.m0, tiling.n0
    steps = blocks(blocks(shape.k, tiling.k0 * tiling.lws_z), tiling.split_k)
    term = m0 * n0 + 0.64 * (m0 + n0) + 17 * (m0 / tiling.lws_x + n0 / tiling.lws_y)  # multiply, read, fetch
    ending = m0 * n0 * (8.4 if tiling.lws_z > 1 else 3.7)
    rounds = blocks(_groups(shape, tiling), device.compute_units) * tiling.items / 128
    return rounds * (steps * tiling.k0 * term + ending) / 2100 + 0.07 * steps + 4.2 * (tiling.split_k > 1)
