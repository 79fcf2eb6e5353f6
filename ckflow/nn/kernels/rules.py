"""Choosing a tiling from the shape and the device, without measuring."""

import functools

from ckflow.opencl import Device, family_of

from .desktop import desktop_strategy, desktop_tilings
from .hopper import suits_wgmma, wgmma_tilings
from .sources import blocks
from .tiling import MAX_KEPT, WARP, Shape, Tiling

#: With fewer rows than this, a core multiplies faster than the weights arrive from memory.
_LEAST_ROWS = 32
#: The numbers that fit a core's first-level cache, and those that take a modest share of its second-level cache.
_FIRST_LEVEL, _SECOND_LEVEL = 1 << 13, 1 << 15


def default_tiling(device: Device, shape: Shape, strategy: str = "") -> Tiling:
    """The tiling for an untuned shape. With no strategy, it takes the one that suits the device."""
    family = family_of(device)
    usual = {"desktop": desktop_strategy(device, shape), "cpu": "blocked", "mobile": "reshaped_rhs_only"}
    strategy = strategy or ("wgmma" if suits_wgmma(device, shape) else usual[family.form])
    if strategy == "wgmma":
        return wgmma_tilings(device, shape)[0]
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

    def per_step(m0: int, vectors: int) -> float:
        return max(m0 * vectors, 8) + 0.25 * m0 + 0.75 * vectors

    def cycles(tile: tuple[int, int]) -> float:
        m0, vectors = tile
        if not shape.is_filtered:
            return blocks(shape.m, m0) * blocks(shape.n, vectors * width) * per_step(m0, vectors)
        # The fused kernel makes some of a run's tiles a row short, in place of padding the last.
        down, across = _grid_of_cores(device, shape)
        rows = blocks(shape.m, down)
        count = blocks(rows, m0)
        short = min(count * m0 - rows, count)
        panel = (count - short) * per_step(m0, vectors) + short * per_step(m0 - 1, vectors)
        return blocks(shape.n, across * vectors * width) * panel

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


def in_runs(device: Device, shape: Shape, m0: int, n0: int) -> tuple[int, int]:
    """For a CPU's fused kernel: the number of equal runs of rows, and the panels of B that a work-item takes.

    Each run reads its panels anew. Where they stay in the cache, runs are short, so that A stays in the first level.
    """
    down, across = _grid_of_cores(device, shape)
    longest = MAX_KEPT // shape.k
    if shape.k * shape.n <= across * _SECOND_LEVEL:
        longest = min(longest, max(_FIRST_LEVEL // shape.k, (m0 - 1) * m0, _LEAST_ROWS))
    return down * blocks(shape.m, down * longest), blocks(shape.n, across * n0)


def _grid_of_cores(device: Device, shape: Shape) -> tuple[int, int]:
    """The cores that share a fused product's rows, and those that share its columns.

    Rows come first: a core then filters only its own pixels, and finds them in its own cache in the next layer.
    """
    cores = device.compute_units
    down = max(count for count in range(1, cores + 1) if cores % count == 0 and count <= max(shape.m // _LEAST_ROWS, 1))
    return down, cores // down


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
