"""Choosing a tiling from the shape and the device, without measuring."""

import functools

from ckflow.opencl import Device, family_of

from .desktop import desktop_strategy, desktop_tilings
from .sources import blocks
from .tiling import WARP, Shape, Tiling


def default_tiling(device: Device, shape: Shape, strategy: str = "") -> Tiling:
    """The tiling for an untuned shape. With no strategy, it takes the one that suits the device."""
    family = family_of(device)
    usual = {"desktop": desktop_strategy(device, shape), "cpu": "blocked", "mobile": "reshaped_rhs_only"}
    strategy = strategy or usual[family.form]
    if strategy in ("local", "tensor"):
        return _for_local_memory(device, shape, strategy)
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
        # With few rows, reading B is most of the work, and a CPU fetches ahead along only a few of B's rows at once.
        return in_blocks(device, shape, m0, n0, k0=32 if shape.m <= 48 else 192)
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


def _for_local_memory(device: Device, shape: Shape, strategy: str) -> Tiling:
    if strategy == "tensor":
        smallest = Tiling("tensor", 2, 4, 16, lws_x=WARP)
    else:
        smallest = Tiling("local", 4, 4, 8, lws_x=4, lws_y=4)
    ranked = desktop_tilings(device, shape, strategy) if family_of(device).form == "desktop" else []
    return next(iter(ranked), smallest)
