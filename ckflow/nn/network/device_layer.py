"""Adding one layer's kernels to a plan."""

from collections.abc import Callable, Sequence
from pathlib import Path

from ckflow.hooks import Unsupported
from ckflow.nn.graph.layers import Layer
from ckflow.nn.kernels.product import Argument, Epilogue, Filter, Product
from ckflow.nn.kernels.rules import in_runs
from ckflow.nn.kernels.sources import HERE as COMMON
from ckflow.nn.kernels.sources import blocks, device_defines, dividing_width, size_defines, source
from ckflow.nn.kernels.tiling import MAX_KEPT, Tiling
from ckflow.opencl import Buffer, Launch, Plan, family_of

from .knobs import Knobs, WindowTile, product_shape, widest_vector
from .precision import arithmetic_defines, as_stored, storage_defines, stored_type

HERE = Path(__file__).parent


def end_kernel(
    plan: Plan, name: str, arguments: list[Buffer | int], items: list[int], width: int = 1, precision: str = "fp32"
) -> Launch:
    """A kernel of ends.cl, which computes in fp32. On a CPU, one work-item covers the first dimension."""
    is_cpu = family_of(plan.device).form == "cpu"
    items, group = ([1, *items[1:]], [1]) if is_cpu else (items, [64])
    defines = {**storage_defines(precision), "WIDTH": width, "IS_CPU": int(is_cpu)}
    return plan.kernel(source(HERE / "ends.cl"), name, arguments, items, group, defines, may_shrink=True)


class DeviceLayer:
    """A layer whose weights are on the device, packed once if its kernel wants that."""

    def __init__(
        self, plan: Plan, layer: Layer, images: int, knobs: Knobs, precision: str = "fp32", *, may_shrink: bool = True
    ) -> None:
        self.plan, self.layer, self.images, self.knobs, self.may_shrink = plan, layer, images, knobs, may_shrink
        self.family, self.precision = family_of(plan.device), precision
        if layer.weights is None or layer.bias is None:
            return
        self.weights = plan.upload(as_stored(layer.weights, precision, f"the weights of {layer.name}"), "weights")
        self.bias = plan.upload(as_stored(layer.bias, precision, f"the biases of {layer.name}"), "weights")
        if isinstance(knobs, Tiling):
            shape = product_shape(layer, images, precision)
            self.product = Product(plan, shape, knobs, precision, may_shrink=may_shrink)
            if self.product.packs_rhs:
                self.weights, packing = self.product.pack_rhs(self.weights)
                plan.run([packing])

    def launches(
        self, before: Buffer, after: Buffer, residual: Buffer | None, spare: Callable[[int], Buffer]
    ) -> list[Launch]:
        """The launches that compute the layer. `spare` lends a buffer of some size until the layer ends."""
        if self.layer.kind == "pool":
            rows, columns, channels = self.layer.input
            width = dividing_width(channels, self.family.vector_width if self.family.form != "desktop" else 1)
            arguments: list[Buffer | int] = [before, after, rows * columns, channels]
            return [
                end_kernel(self.plan, "average", arguments, [channels // width, self.images], width, self.precision)
            ]
        if isinstance(self.knobs, WindowTile):
            return [self._convolve(self.knobs, before, after)]
        return self._multiply(before, after, residual, spare)

    @property
    def can_fuse(self) -> bool:
        """Whether this layer's tiling lets the depthwise layer before it run in the same kernel."""
        tiling = self.product.tiling
        if self.family.form == "desktop":
            is_aligned = self.product.shape.k % tiling.vector_width(self.plan.device) == 0
            return tiling.strategy in ("local", "tensor") and is_aligned
        return (tiling.strategy, tiling.h0, tiling.transpose_rhs) == ("reshaped_rhs_only", 1, 0) and tiling.n0 != 3

    def launches_after(
        self, depthwise: "DeviceLayer", before: Buffer, after: Buffer, residual: Buffer | None
    ) -> list[Launch]:
        """This 1x1 convolution together with the depthwise layer that feeds it."""
        if self.family.form == "cpu":
            return [self.launch_after(depthwise, before, after, residual)]
        layer = depthwise.layer
        sizes = {**depthwise._sizes(), "STRIDE": layer.stride}
        first = Filter(depthwise.weights, depthwise.bias, layer.low, layer.high, sizes)
        return self.product.multiply(before, self.weights, after, self._epilogue(residual), first)

    def launch_after(self, depthwise: "DeviceLayer", before: Buffer, after: Buffer, residual: Buffer | None) -> Launch:
        """The same on a CPU, where it is always one launch."""
        first, product, device = depthwise.layer, self.product, self.plan.device
        shape, epilogue = product.shape, self._epilogue(residual)
        runs, column_tiles = in_runs(device, shape, product.tiling.m0, product.tiling.n0)
        arguments: list[Argument] = [
            before, depthwise.weights, depthwise.bias, float(first.low), float(first.high), *first.input[:2],
            *first.output[:2], first.padding(0), first.padding(1), self.weights,
            *product.output_arguments(after, epilogue, self.weights), column_tiles,
        ]  # fmt: skip
        items = [blocks(shape.n, product.tiling.n0 * column_tiles), runs]
        # On AVX2 that is two registers, so that each line of the cache is read once. Arm's would need too many.
        width = dividing_width(shape.k, min(2 * self.family.vector_width, 16))
        defines = {**product.defines(epilogue), "STRIDE": first.stride, "FILTER_WIDTH": width, "MAX_KEPT": MAX_KEPT}
        text = source(COMMON / "epilogue.cl", HERE / "separable.cl")
        return self.plan.kernel(text, "separable", arguments, items, [1], defines)

    def _epilogue(self, residual: Buffer | None) -> Epilogue:
        return Epilogue(bias=self.bias, addend=residual, low=self.layer.low, high=self.layer.high)

    def _sizes(self) -> dict[str, int]:
        layer = self.layer
        names = ["IMAGES", "ROWS", "COLUMNS", "DEPTH", "OUT_ROWS", "OUT_COLUMNS", "CHANNELS", "ABOVE", "LEFT"]
        return dict(
            zip(names, [self.images, *layer.input, *layer.output, layer.padding(0), layer.padding(1)], strict=True)
        )

    def _convolve(self, tile: WindowTile, before: Buffer, after: Buffer) -> Launch:
        layer, sizes, is_cpu = self.layer, self._sizes(), self.family.form == "cpu"
        rows, columns, channels = layer.output
        if channels % tile.c0:
            raise Unsupported(f"c0 must divide the layer's {channels} channels")
        defines = {
            **arithmetic_defines(self.plan.device, self.precision),
            **device_defines(self.plan.device),
            **size_defines(self.plan.device, **sizes),
            **({"DEPTHWISE": 1} if layer.kind == "depthwise" else {"DEPTH": layer.input[2]}),
            "WINDOW": layer.window, "STRIDE": layer.stride, "Y0": tile.y0, "X0": tile.x0, "C0": tile.c0,
            "WIDTH": dividing_width(tile.c0, widest_vector(self.plan.device, self.precision)), "IS_CPU": int(is_cpu),
        }  # fmt: skip
        items = [1, 1] if is_cpu else [channels // tile.c0, blocks(columns, tile.x0)]
        return self.plan.kernel(
            source(HERE / "windows.cl"), "convolve",
            [before, self.weights, self.bias, after, layer.low, layer.high, *sizes.values()],
            [*items, self.images * blocks(rows, tile.y0)], [tile.lws_x, tile.lws_y, tile.lws_z], defines,
            may_shrink=self.may_shrink,
        )  # fmt: skip

    def _multiply(
        self, matrix: Buffer, after: Buffer, residual: Buffer | None, spare: Callable[[int], Buffer]
    ) -> list[Launch]:
        layer, product, launches = self.layer, self.product, []
        if layer.window > 1 or layer.stride > 1:
            unrolled = spare(stored_type(self.precision).itemsize * product.shape.m * product.shape.k)
            arguments: list[Buffer | int] = [matrix, unrolled, layer.window, layer.stride, *self._sizes().values()]
            items = [layer.output[1], self.images * layer.output[0]]
            launches.append(end_kernel(self.plan, "unroll_windows", arguments, items, precision=self.precision))
            matrix = unrolled
        if product.packs_lhs:
            packed = spare(product.packed_lhs_bytes())
            launches.append(product.pack_lhs(matrix, packed))
            matrix = packed
        return launches + product.multiply(matrix, self.weights, after, self._epilogue(residual))


def chain_launches(
    steps: Sequence[DeviceLayer], before: Buffer, after: Buffer, residual: Buffer | None, spare: Callable[[int], Buffer]
) -> list[Launch]:
    """The launches of one layer, or of a depthwise layer fused with the convolution after it."""
    if len(steps) == 2:
        return steps[1].launches_after(steps[0], before, after, residual)
    return steps[0].launches(before, after, residual, spare)
