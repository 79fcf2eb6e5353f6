"""How a matrix product is cut up, and the rules that choose that for a shape and a device."""

import dataclasses
from dataclasses import dataclass

from ckflow.model.device import Device
from ckflow.model.errors import Unsupported
from ckflow.opencl.families import family_of

from .sources import blocks, dividing_width

MAX_SUMS = 512


@dataclass(frozen=True)
class Shape:
    m: int
    n: int
    k: int
    batch: int = 1

    @property
    def operations(self) -> int:
        return 2 * self.m * self.n * self.k * self.batch


@dataclass(frozen=True)
class Tiling:
    """The names up to `transpose_rhs` are the Arm Compute Library's."""

    strategy: str
    m0: int
    n0: int
    k0: int
    v0: int = 1
    h0: int = 1
    interleave_lhs: int = 0
    interleave_rhs: int = 0
    transpose_rhs: int = 0
    lws_x: int = 1
    lws_y: int = 1
    lws_z: int = 1
    split_k: int = 1
    row_tiles: int = 1

    def vector_width(self, device: Device) -> int:
        if self.strategy == "local":
            return 4
        family = family_of(device)
        return 3 if self.n0 == 3 else dividing_width(self.n0, family.vector_width if family.form != "mobile" else 16)

    def normalised(self) -> "Tiling":
        """With the settings that its strategy ignores at their defaults."""
        ignored = {
            "native": ["v0", "h0", "interleave_lhs", "interleave_rhs", "transpose_rhs", "lws_z", "split_k"],
            "reshaped_rhs_only": ["v0", "interleave_lhs", "lws_z", "split_k"],
            "reshaped": ["lws_z", "split_k"],
            "local": ["v0", "h0", "interleave_lhs", "interleave_rhs", "transpose_rhs", "row_tiles"],
        }[self.strategy]
        return dataclasses.replace(self, **{name: getattr(Tiling, name) for name in ignored})

    def local_bytes(self) -> int:
        depth = self.k0 * self.lws_z
        slab = self.m0 * self.lws_y * (depth + 4) + depth * self.n0 * self.lws_x
        return 4 * max(2 * slab, self.lws_x * self.lws_y * self.lws_z * self.n0)

    def check(self, device: Device) -> None:
        """Refuse what cannot be built or launched, without waiting for a compiler to say so."""
        group = (self.lws_x, self.lws_y, self.lws_z)
        if self.lws_x * self.lws_y * self.lws_z > device.max_work_group_size or any(
            size > limit for size, limit in zip(group, device.max_work_item_sizes, strict=True)
        ):
            raise Unsupported(
                f"a work-group of {'x'.join(map(str, group))} exceeds the device's limit of "
                f"{device.max_work_group_size} items (at most {'x'.join(map(str, device.max_work_item_sizes))})"
            )
        if self.m0 * self.n0 > MAX_SUMS:
            raise Unsupported(f"m0 x n0 may be {MAX_SUMS} at most")
        if self.strategy != "local":
            if self.k0 not in (1, 2, 3, 4, 8, 16):
                raise Unsupported(f"{self.strategy} needs a k0 of 1, 2, 3, 4, 8 or 16")
        elif self.n0 % 4 or self.k0 % 4:
            raise Unsupported("local needs n0 and k0 to be multiples of 4")
        elif self.local_bytes() > device.local_memory_bytes:
            raise Unsupported(f"it needs {self.local_bytes()} bytes of local memory, of {device.local_memory_bytes}")


def default_tiling(device: Device, shape: Shape, strategy: str = "") -> Tiling:
    """With no strategy, the one that suits the device."""
    family = family_of(device)
    strategy = strategy or ("local" if family.form == "desktop" else "reshaped_rhs_only")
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
    # Enough work-items to keep every core busy to the end, each with as many tiles as that allows.
    spare = blocks(shape.m, m0) * blocks(shape.n, n0) * shape.batch // (8 * device.compute_units)
    row_tiles = blocks(blocks(shape.m, m0), blocks(blocks(shape.m, m0), max(1, min(spare, 16))))
    return Tiling(strategy, m0, n0, 1, row_tiles=row_tiles)


def _for_local_memory(device: Device, shape: Shape) -> Tiling:
    if family_of(device).form != "desktop":
        return Tiling("local", 4, 4, 8, lws_x=4, lws_y=4)
    if blocks(shape.m, 128) * blocks(shape.n, 128) * shape.batch >= 2 * device.compute_units and shape.n >= 128:
        return Tiling("local", 8, 8, 8, lws_x=16, lws_y=16)
    if blocks(shape.m, 64) * blocks(shape.n, 64) * shape.batch >= device.compute_units:
        return Tiling("local", 4, 4, 16, lws_x=16, lws_y=16)
    return Tiling("local", 4, 4, 8, lws_x=8, lws_y=8, lws_z=4)
