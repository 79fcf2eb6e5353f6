"""How a matrix product is cut up."""

import dataclasses
from dataclasses import dataclass

from ckflow.hooks import Unsupported
from ckflow.opencl import Device, family_of

from .sources import blocks, dividing_width

#: The strategies for desktop GPUs, in which a whole work-group shares a tile. Its size is built into the kernel.
GROUP_STRATEGIES = ("local", "tensor", "wgmma")
MAX_SUMS = 512
#: The sums that a work-item of `blocked` can keep between slices of K.
MAX_KEPT = 1 << 16
#: The sums that local_streamed.cl passes through local memory at once.
_STREAMED_SUMS = 4 * 1536
#: The work-items that `tensor` has multiply together, and the most slabs that it keeps in local memory.
WARP, _MOST_STAGES = 32, 6
#: The work-items that `wgmma` has multiply together.
WARPGROUP = 128


@dataclass(frozen=True)
class Shape:
    """The sizes of a batch of products, where A is m x k and B is k x n."""

    m: int
    n: int
    k: int
    batch: int = 1
    #: The rules choose a tiling by it too.
    precision: str = "fp32"
    #: Whether the kernel computes A itself, from a depthwise layer.
    is_filtered: bool = False

    @property
    def operations(self) -> int:
        """The number of multiplications and additions."""
        return 2 * self.m * self.n * self.k * self.batch


@dataclass(frozen=True)
class Tiling:
    """The settings of a product's kernel. The names up to `transpose_rhs` are the Arm Compute Library's."""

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
    column_tiles: int = 1

    @property
    def items(self) -> int:
        """The number of work-items in a work-group."""
        return self.lws_x * self.lws_y * self.lws_z

    @property
    def is_streamed(self) -> bool:
        """Whether B goes straight to registers, because no two work-items of `local` need the same part of it."""
        return self.strategy == "local" and self.lws_y == 1

    def vector_width(self, device: Device) -> int:
        """The number of columns in one of the kernel's vectors."""
        if self.strategy == "local":
            return 4
        if self.strategy in ("tensor", "wgmma"):
            return 8
        family = family_of(device)
        return 3 if self.n0 == 3 else dividing_width(self.n0, family.vector_width if family.form != "mobile" else 16)

    def normalised(self) -> "Tiling":
        """A copy with the settings that its strategy ignores at their defaults."""
        rhs, lhs = ["h0", "interleave_rhs", "transpose_rhs"], ["v0", "interleave_lhs"]
        used = {
            "native": ["lws_x", "lws_y", "row_tiles"],
            "reshaped_rhs_only": ["lws_x", "lws_y", "row_tiles", *rhs],
            "reshaped": ["lws_x", "lws_y", "row_tiles", *rhs, *lhs],
            "local": ["lws_x", "lws_y", "lws_z", "split_k"],
            "tensor": ["lws_x", "lws_y", "lws_z", "split_k"],
            "wgmma": ["lws_x", "lws_y", "split_k"],
            "blocked": ["lws_x", "lws_y", "row_tiles", "column_tiles"],
        }[self.strategy]
        ignored = [name for name in vars(self) if hasattr(Tiling, name) and name not in used]
        return dataclasses.replace(self, **{name: getattr(Tiling, name) for name in ignored})

    def keeps_too_much(self, shape: Shape) -> bool:
        """Whether a work-item would hold more than MAX_KEPT sums between slices of K."""
        block = self.m0 * self.row_tiles * self.n0 * self.column_tiles
        return self.strategy == "blocked" and shape.k > self.k0 and block > MAX_KEPT

    def local_bytes(self) -> int:
        """The least local memory that the strategies `local` and `tensor` need."""
        if self.strategy == "tensor":
            return max(self.slab_bytes(), 4 * self.lws_z * self.lws_y * 16 * (self.group_tile[1] + 8))
        if self.is_streamed:
            return 4 * self.items * self.n0 * max(min(self.m0, _STREAMED_SUMS // (self.items * self.n0)), 1)
        depth = self.k0 * self.lws_z
        padding = 4 if depth <= 8 else 2 if depth <= 16 else 1  # as FOUR_TERMS in local_staged.cl
        slab = depth * (self.m0 * self.lws_y + padding + self.n0 * self.lws_x)
        return 4 * max(2 * slab, self.items * self.n0)

    def launches(self, device: Device) -> int:
        """The number of launches. Adding a split sum in the first needs a fence that only NVIDIA's PTX has."""
        return 2 if self.split_k > 1 and not device.tensor_cores else 1

    @property
    def group_tile(self) -> tuple[int, int, int]:
        """The rows, columns and terms that a work-group of `local`, `tensor` or `wgmma` takes in one step."""
        if self.strategy == "wgmma":
            return 64 * self.lws_y, 4 * self.n0, self.k0
        if self.strategy == "tensor":
            return 8 * self.m0 * self.lws_y, 4 * self.n0 * self.lws_x // WARP, self.k0 * self.lws_z
        return self.m0 * self.lws_y, self.n0 * self.lws_x, self.k0 * self.lws_z

    def groups(self, shape: Shape) -> int:
        """The number of work-groups that `local`, `tensor` or `wgmma` launches."""
        rows, columns, _ = self.group_tile
        return blocks(shape.m, rows) * blocks(shape.n, columns) * shape.batch * self.split_k

    def steps(self, shape: Shape) -> int:
        """The most steps along K that one of those work-groups takes."""
        return blocks(shape.k, self.group_tile[2] * self.split_k)

    def fits(self, device: Device) -> bool:
        """Whether a device has the local memory and the work-items for a work-group of `local` or `tensor`."""
        return self.local_bytes() < device.local_memory_bytes and self.items <= device.max_work_group_size

    def stages(self, device: Device, shape: Shape) -> int:
        """The number of slabs that `tensor` keeps: as many as fit and are of use."""
        fitting = (device.local_memory_bytes - 64) // self.slab_bytes()  # the driver takes a few bytes itself
        return max(min(fitting, self.steps(shape), _MOST_STAGES), 1)

    def slab_bytes(self) -> int:
        """The local memory for one step of `tensor` or `wgmma`."""
        rows, columns, depth = self.group_tile
        padding = 8 if self.strategy == "tensor" else 0
        return 2 * (rows * (depth + padding) + depth * (columns + padding))

    def check(self, device: Device) -> None:
        """Refuse what cannot be built or launched, without waiting for a compiler to say so."""
        group = (self.lws_x, self.lws_y, self.lws_z)
        if self.items > device.max_work_group_size or any(
            size > limit for size, limit in zip(group, device.max_work_item_sizes, strict=True)
        ):
            raise Unsupported(
                f"a work-group of {'x'.join(map(str, group))} exceeds the device's limit of "
                f"{device.max_work_group_size} items (at most {'x'.join(map(str, device.max_work_item_sizes))})"
            )
        if self.m0 * self.n0 > MAX_SUMS:
            raise Unsupported(f"m0 x n0 may be {MAX_SUMS} at most")
        if self.strategy == "blocked":
            if family_of(device).form != "cpu" or self.items > 16:
                raise Unsupported("blocked is for CPUs, with a work-group of at most 16")
        elif self.strategy == "wgmma":
            self._check_wgmma(device)
        elif self.strategy not in ("local", "tensor"):
            if self.k0 not in (1, 2, 3, 4, 8, 16):
                raise Unsupported(f"{self.strategy} needs a k0 of 1, 2, 3, 4, 8 or 16")
        elif self.strategy == "local" and (self.n0 % 4 or self.k0 % 4 or self.k0 > 64):
            raise Unsupported("local needs n0 and k0 to be multiples of 4, and a k0 of at most 64")
        elif self.strategy == "tensor" and not device.tensor_cores:
            raise Unsupported(f"{device.name} has no tensor cores that OpenCL can reach")
        elif self.strategy == "tensor" and (self.m0 % 2 or self.n0 % 4 or self.k0 % 16 or self.lws_x % WARP):
            raise Unsupported("tensor needs m0, n0, k0 and lws_x to be multiples of 2, 4, 16 and 32")
        elif self.local_bytes() >= device.local_memory_bytes:
            raise Unsupported(f"it needs {self.local_bytes()} bytes of local memory, of {device.local_memory_bytes}")

    def _check_wgmma(self, device: Device) -> None:
        if not device.wgmma:
            raise Unsupported(f"{device.name} does not run wgmma, which is an instruction of NVIDIA's Hopper GPUs")
        has_sums = self.m0 == 2 and self.n0 in range(8, 65, 8)
        if not (has_sums and self.k0 in (64, 128) and self.lws_x == WARPGROUP and self.lws_y <= 2):
            raise Unsupported(
                "wgmma needs m0=2, n0 to be a multiple of 8 up to 64, k0=64 or 128, lws_x=128, and lws_y=1 or 2"
            )
