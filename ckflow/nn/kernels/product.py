"""Adding a matrix product, C = A x B with all three row-major, to a plan."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ckflow.hooks import Unsupported
from ckflow.opencl import Buffer, Launch, Plan, family_of

from .hopper import wgmma_stages
from .sources import HERE, blocks, device_defines, size_defines, source
from .tiling import GROUP_STRATEGIES, MAX_KEPT, Shape, Tiling

Argument = Buffer | int | float | bytes
PTX, WGMMA_PTX = HERE / "ptx.cl", HERE / "wgmma_ptx.cl"
PRECISIONS: dict[str, dict[str, object]] = {
    "fp32": {},
    "mixed": {"HALF_STORAGE": 1},
    "fp16": {"HALF_STORAGE": 1, "HALF_ARITHMETIC": 1},
}


@dataclass(frozen=True)
class Epilogue:
    """What follows the multiply: c = clamp(alpha * product + bias[column] + beta * addend, low, high)."""

    alpha: float = 1.0
    beta: float = 1.0
    bias: Buffer | None = None
    addend: Buffer | None = None
    low: float = -math.inf
    high: float = math.inf


@dataclass(frozen=True)
class Filter:
    """A 3x3 depthwise layer whose output is A. The strategies `local` and `tensor` can compute it as they go."""

    taps: Buffer
    offsets: Buffer
    low: float
    high: float
    #: The macros of filter.cl, such as ROWS and STRIDE.
    sizes: Mapping[str, int]


class Product:
    """The launches of one matrix product, with one tiling."""

    def __init__(
        self, plan: Plan, shape: Shape, tiling: Tiling, precision: str = "fp32", *, may_shrink: bool = False
    ) -> None:
        if not may_shrink:
            tiling.check(plan.device)
        if tiling.keeps_too_much(shape):
            raise Unsupported(f"where K exceeds k0, a work-item's block may have {MAX_KEPT:,} elements at most")
        if precision == "fp16" and not plan.device.fp16:
            raise Unsupported(
                f"{plan.device.name} has no fp16 arithmetic (cl_khr_fp16); precision=mixed works everywhere"
            )
        if precision == "fp32" and tiling.strategy in ("tensor", "wgmma"):
            raise Unsupported(f"{tiling.strategy} multiplies halves, so it needs precision=mixed or fp16")
        self.plan, self.shape, self.tiling, self.precision, self.may_shrink = plan, shape, tiling, precision, may_shrink
        self.packs_lhs = tiling.strategy == "reshaped"
        self.packs_rhs = tiling.strategy.startswith("reshaped")
        self._is_cpu = family_of(plan.device).form == "cpu"
        self._sizes = [shape.m, shape.n, shape.k]
        self._element = 4 if precision == "fp32" else 2
        self._depth = blocks(shape.k, tiling.k0) * tiling.k0

    def packed_lhs_bytes(self) -> int:
        """The size of the buffer that `pack_lhs` fills."""
        strip = self.tiling.m0 * self.tiling.v0
        return blocks(self.shape.m, strip) * strip * self._depth * self.shape.batch * self._element

    def pack_lhs(self, a: Buffer, packed: Buffer) -> Launch:
        """The launch that copies A into strips."""
        items = [1 if self._is_cpu else self._depth, blocks(self.shape.m, self.tiling.m0), self.shape.batch]
        return self._pack("pack_lhs", a, packed, items)

    def pack_rhs(self, b: Buffer) -> tuple[Buffer, Launch]:
        """A new buffer for B in strips, and the launch that fills it."""
        shape, strip = self.shape, self.tiling.n0 * self.tiling.h0
        packed = self.plan.buffer(blocks(shape.n, strip) * strip * self._depth * shape.batch * self._element)
        items = [
            1 if self._is_cpu else blocks(shape.n, self.tiling.n0),
            blocks(self._depth, self._packed_rows),
            shape.batch,
        ]
        return packed, self._pack("pack_rhs", b, packed, items)

    @property
    def _packed_rows(self) -> int:
        return 8 if self._is_cpu else 1

    def _pack(self, name: str, plain: Buffer, packed: Buffer, items: list[int]) -> Launch:
        defines = {**self.defines(Epilogue()), "PACKING": 1, "PACKED_ROWS": self._packed_rows}
        text, group = source(HERE / "epilogue.cl", HERE / "packing.cl"), family_of(self.plan.device).work_group
        return self.plan.kernel(text, name, [plain, packed, *self._sizes], items, group, defines, may_shrink=True)

    def multiply(
        self, a: Buffer, b: Buffer, c: Buffer, epilogue: Epilogue, first: Filter | None = None
    ) -> list[Launch]:
        """The launches that compute C. `a` and `b` have been packed, where the strategy does that.

        With the layer `first`, `a` is that layer's input.
        """
        plan, shape, tiling = self.plan, self.shape, self.tiling
        output = self.output_arguments(c, epilogue, self._unused(b))
        columns, rows, defines = blocks(shape.n, tiling.n0), blocks(shape.m, tiling.m0), self.defines(epilogue)
        group = [tiling.lws_x, tiling.lws_y, tiling.lws_z]
        if tiling.strategy == "wgmma":
            assert first is None
            return [self._in_warpgroups(a, b, c, epilogue)]
        if tiling.strategy not in ("local", "tensor"):
            assert first is None
            is_blocked = tiling.strategy == "blocked"
            files = ["blocked.cl"] if is_blocked else ["packing.cl", "registers.cl"]
            text = source(HERE / "epilogue.cl", *(HERE / name for name in files))
            arguments = [a, b, *output, tiling.row_tiles]
            if is_blocked:
                arguments.append(tiling.column_tiles)
            items = [blocks(columns, tiling.column_tiles), blocks(rows, tiling.row_tiles), shape.batch]
            return [plan.kernel(text, "multiply", arguments, items, group, defines, may_shrink=self.may_shrink)]
        filtering: list[Argument] = []
        if first:
            filtering = [first.taps, first.offsets, float(first.low), float(first.high)]
            defines |= {"FILTERED": 1, **first.sizes}
        if tiling.strategy == "tensor":
            return [self._on_tensor_cores(a, b, [*output, *filtering], defines)]
        return self._in_local_memory(a, b, output, filtering, defines)

    def _in_local_memory(
        self, a: Buffer, b: Buffer, output: list[Argument], filtering: list[Argument], defines: dict[str, object]
    ) -> list[Launch]:
        plan, shape, tiling = self.plan, self.shape, self.tiling
        height, width, _ = tiling.group_tile
        across, down, vectors = blocks(shape.n, width), blocks(shape.m, height), shape.m * blocks(shape.n, 4)
        needs_second = tiling.launches(plan.device) > 1
        adds_parts = tiling.split_k > 1 and not needs_second
        parts = plan.buffer(16 * vectors * tiling.split_k * shape.batch) if tiling.split_k > 1 else self._unused(b)
        arrivals = self._unused(b)
        if adds_parts:
            arrivals = plan.upload(np.zeros(across * down * shape.batch, np.uint32), "counters")
        loop = "local_streamed.cl" if tiling.is_streamed else "local_staged.cl"
        files = ["epilogue.cl", "filter.cl", "local_tile.cl", loop, "local.cl"]
        text = source(*([PTX] if adds_parts else []), *(HERE / name for name in files))
        defines = {**defines, "ONE_LAUNCH": int(adds_parts)}
        if tiling.is_streamed and self.precision == "fp32" and plan.device.uncached_loads:
            defines["UNCACHED_B"] = 1
        group = [tiling.lws_x, tiling.lws_y, tiling.lws_z]
        items = [across * tiling.lws_x, down * tiling.lws_y, shape.batch * tiling.split_k * tiling.lws_z]
        first = plan.kernel(text, "multiply", [a, b, parts, arrivals, *output, *filtering], items, group, defines)
        if not needs_second:
            return [first]
        items = [vectors, shape.batch]
        return [first, plan.kernel(text, "add_parts", [parts, *output], items, [128], defines, may_shrink=True)]

    def _on_tensor_cores(self, a: Buffer, b: Buffer, others: list[Argument], defines: dict[str, object]) -> Launch:
        plan, shape, tiling = self.plan, self.shape, self.tiling
        height, width, _ = tiling.group_tile
        across, down = blocks(shape.n, width), blocks(shape.m, height)
        parts, arrivals = self._parts_and_arrivals() if tiling.split_k > 1 else (self._unused(b), self._unused(b))
        group = [tiling.lws_x, tiling.lws_y, tiling.lws_z]
        items = [across * tiling.lws_x, down * tiling.lws_y, shape.batch * tiling.split_k * tiling.lws_z]
        text = source(HERE / "epilogue.cl", HERE / "filter.cl", PTX, HERE / "fetch_halves.cl", HERE / "tensor.cl")
        return plan.kernel(text, "multiply", [a, b, parts, arrivals, *others], items, group, defines)

    def _in_warpgroups(self, a: Buffer, b: Buffer, c: Buffer, epilogue: Epilogue) -> Launch:
        plan, shape, tiling = self.plan, self.shape, self.tiling
        height, width, _ = tiling.group_tile
        tiles, defines = blocks(shape.m, height) * blocks(shape.n, width), self.defines(epilogue)
        arguments: list[Argument] = [a, b, *(self._parts_and_arrivals() if tiling.split_k > 1 else ())]
        is_plain = not any(defines[flag] for flag in ("SCALED", "HAS_BIAS", "HAS_ADDEND", "CLAMPED"))
        arguments += [c] if is_plain else self.output_arguments(c, epilogue, self._unused(b))[: -len(self._sizes)]
        defines |= {"M": shape.m, "N": shape.n, "K": shape.k, "IS_PLAIN": int(is_plain)}
        defines |= {"STAGES": wgmma_stages(plan.device, shape, tiling), "B_ROW": 4 if width % 64 else 8}
        text = source(HERE / "epilogue.cl", PTX, WGMMA_PTX, HERE / "fetch_halves.cl", HERE / "wgmma.cl")
        items = [tiles * tiling.lws_x, tiling.split_k * tiling.lws_y, shape.batch]
        return plan.kernel(text, "multiply", arguments, items, [tiling.lws_x, tiling.lws_y], defines)

    def _parts_and_arrivals(self) -> tuple[Buffer, Buffer]:
        """For a split sum on tensor cores: room for each tile's parts, and a count of those that have arrived."""
        height, width, _ = self.tiling.group_tile
        tiles = blocks(self.shape.m, height) * blocks(self.shape.n, width) * self.shape.batch
        parts = self.plan.buffer(4 * tiles * self.tiling.split_k * height * width)
        return parts, self.plan.upload(np.zeros(tiles, np.uint32), "counters")

    def _unused(self, stand_in: Buffer) -> Buffer | bytes:
        """The argument for a buffer that the kernel does not read.

        Each real buffer adds 0.3 microseconds to a launch on NVIDIA's driver, so a desktop GPU gets a null pointer.
        """
        return bytes(8) if family_of(self.plan.device).form == "desktop" else stand_in

    def output_arguments(self, c: Buffer, epilogue: Epilogue, unused: Buffer | bytes) -> list[Argument]:
        """The arguments of epilogue.cl, then the sizes. `unused` stands in for a missing bias or addend."""
        scalars = map(float, (epilogue.alpha, epilogue.beta, epilogue.low, epilogue.high))
        return [c, epilogue.bias or unused, epilogue.addend or unused, *scalars, *self._sizes]

    def defines(self, epilogue: Epilogue) -> dict[str, object]:
        """The macros that the kernels are built with."""
        shape, tiling = self.shape, self.tiling
        width = tiling.vector_width(self.plan.device)
        names = ["m0", "n0", "k0"]
        if tiling.strategy in GROUP_STRATEGIES:
            names += ["lws_x", "lws_y", "lws_z", "split_k"]
        else:
            names += ["v0", "h0", "interleave_lhs", "interleave_rhs", "transpose_rhs"]
        flags = {
            "ALIGNED_N": width != 3 and shape.n % width == 0,
            "NARROW": shape.n < tiling.n0 and not self.packs_rhs,
            "PACKED_LHS": self.packs_lhs,
            "PACKED_RHS": self.packs_rhs,
            "SCALED": epilogue.alpha != 1,
            "HAS_BIAS": epilogue.bias is not None,
            "HAS_ADDEND": epilogue.addend is not None,
            "CLAMPED": (epilogue.low, epilogue.high) != (-math.inf, math.inf),
        }
        return {
            **PRECISIONS[self.precision],
            **device_defines(self.plan.device),
            **size_defines(self.plan.device, M=shape.m, N=shape.n, K=shape.k),
            **{name.upper(): getattr(tiling, name) for name in names},
            **{name: int(flag) for name, flag in flags.items()},
            "WIDTH": width,
            **({"STAGES": tiling.stages(self.plan.device, shape)} if tiling.strategy == "tensor" else {}),
            **({"DEEP": int(shape.k > tiling.k0), "MAX_KEPT": MAX_KEPT} if tiling.strategy == "blocked" else {}),
        }
