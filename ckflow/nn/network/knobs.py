"""The settings of each layer's kernel, and the rules that choose them from its shape and the device."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ckflow.hooks import Config, Space
from ckflow.nn.graph.layers import Layer, Size
from ckflow.nn.kernels.desktop import desktop_strategy, microseconds, streaming_microseconds
from ckflow.nn.kernels.hopper import suits_wgmma
from ckflow.nn.kernels.knobs import TILING_KNOBS, tiling_space, tiling_with
from ckflow.nn.kernels.rules import default_tiling
from ckflow.nn.kernels.sources import blocks, dividing_width
from ckflow.nn.kernels.tiling import Shape, Tiling
from ckflow.opencl import Device, family_of

#: The layers of a network that runs in one launch have fewer operations, so none is tuned to `wgmma`.
_LEAST_WGMMA_OPERATIONS = 500_000_000
#: A layer with a shorter sum spends most of its time on storing, and not on the tensor cores.
_LEAST_WGMMA_TERMS = 256


@dataclass(frozen=True)
class WindowTile:
    """A work-item's rows, pixels and channels, and the work-group over channels, pixels and rows."""

    y0: int
    x0: int
    c0: int
    lws_x: int = 1
    lws_y: int = 1
    lws_z: int = 1


Knobs = Tiling | WindowTile
KNOBS = [*TILING_KNOBS, "y0", "x0", "c0"]


def is_product(layer: Layer, method: str) -> bool:
    """Whether a layer runs as a matrix product.

    A direct 1x1 convolution is already a matrix product, of the activations as they lie.
    """
    return layer.kind == "conv" and (method == "gemm" or layer.window == layer.stride == 1)


def product_shape(layer: Layer, images: int, precision: str = "fp32") -> Shape:
    """The shape of the matrix product that computes a layer."""
    rows, columns, channels = layer.output
    return Shape(images * rows * columns, channels, layer.window**2 * layer.input[2], precision=precision)


def widest_vector(device: Device, precision: str) -> int:
    """The channels in a window kernel's widest vector. A desktop GPU wants 16 bytes, whatever their type."""
    family = family_of(device)
    return 2 * family.vector_width if family.form == "desktop" and precision != "fp32" else family.vector_width


def gains_by_fusing(device: Device, depthwise: Layer, pointwise: Layer, images: int, precision: str) -> bool:
    """Whether a desktop GPU is faster with the two layers in one kernel.

    Each column of work-groups repeats the depthwise layer, so with many channels and many pixels it is not.
    """
    plain = product_shape(pointwise, images, precision)
    if plain.k % widest_vector(device, precision):
        return False
    fused = dataclasses.replace(plain, is_filtered=True)

    def moving(before: Size, after: Size) -> float:
        elements = images * (math.prod(before) + math.prod(after))
        return streaming_microseconds(device, elements * (4 if precision == "fp32" else 2))

    def multiplying(shape: Shape, before: Size) -> float:
        tiling = default_tiling(device, shape, desktop_strategy(device, shape))
        return max(microseconds(device, shape, tiling), moving(before, pointwise.output))

    apart = moving(depthwise.input, depthwise.output) + multiplying(plain, pointwise.input)
    # On tensor cores a fused kernel overlaps its filtering with its stores, which the model adds up.
    overlap = 0.87 if desktop_strategy(device, fused) == "tensor" else 1
    return overlap * multiplying(fused, depthwise.input) < apart


def problem_of(
    layer: Layer, images: int, method: str, precision: str = "fp32", depthwise: Layer | None = None
) -> Config:
    """The layer, as the choices of the convolution program. `depthwise` is the layer fused with it, if any."""
    first = depthwise or layer
    return {
        "kind": layer.kind, "input": "x".join(map(str, first.input)), "channels": layer.output[2],
        "window": layer.window, "stride": layer.stride, "images": images,
        "conv_method": method if layer.kind == "conv" else "direct", "precision": precision,
        "depthwise_stride": depthwise.stride if depthwise else 0,
    }  # fmt: skip


def knobs_with(
    device: Device,
    layer: Layer,
    images: int,
    method: str,
    asked: Mapping[str, Any],
    precision: str = "fp32",
    *,
    is_fused: bool = False,
) -> Knobs:
    """The settings of a layer's kernel. The rules choose whatever `asked` leaves out."""
    if is_product(layer, method):
        own = {name: value for name, value in asked.items() if name in TILING_KNOBS}
        shape = dataclasses.replace(product_shape(layer, images, precision), is_filtered=is_fused)
        # Weights are packed once, so that costs nothing.
        usual = _desktop_strategy(device, shape) if family_of(device).form == "desktop" else "reshaped_rhs_only"
        return tiling_with(device, shape, own, "reshaped" if method == "gemm" else usual)
    tile = _default_tile(device, layer, images, precision)
    return dataclasses.replace(tile, **{name: value for name, value in asked.items() if name in vars(tile)})


def _desktop_strategy(device: Device, shape: Shape) -> str:
    """The strategy for a layer's product. Only a large one takes `wgmma`, which cannot be a stage of one launch."""
    is_large = shape.operations >= _LEAST_WGMMA_OPERATIONS and shape.k >= _LEAST_WGMMA_TERMS
    return "wgmma" if is_large and suits_wgmma(device, shape) else desktop_strategy(device, shape)


def layer_space(
    device: Device,
    layer: Layer,
    images: int,
    method: str,
    precision: str = "fp32",
    *,
    is_fused: bool = False,
    strategies: Sequence[str] = (),
) -> Space:
    """The settings that `tune` tries for a layer on a device.

    `is_fused`: a depthwise layer runs in its kernel. On a desktop GPU, `strategies` replace the usual one.
    """
    family = family_of(device)
    if is_product(layer, method):
        shape = dataclasses.replace(product_shape(layer, images, precision), is_filtered=is_fused)
        in_place = {
            "desktop": strategies or [_desktop_strategy(device, shape)],
            "cpu": ["reshaped_rhs_only"],  # its fused kernel needs packed weights
            "mobile": ["reshaped_rhs_only", "native"],
        }[family.form]
        space = tiling_space(device, shape, ["reshaped"] if method == "gemm" else in_place)
        if is_fused and family.form == "cpu":
            # That kernel shares out the rows by itself, and has its own number of terms in a step.
            unused = {name: [space.starts[0][name]] for name in ("row_tiles", "k0")}
            return dataclasses.replace(space, axes={**space.axes, **unused})
        return space
    group = [1] if family.form == "cpu" else [1, 2, 4, 8, 16, 32]
    widths = [width for width in (1, 2, 4, 8, 16, 32, 64) if layer.output[2] % width == 0]
    axes = {
        "y0": [1, 2, 3, 4, 7], "x0": [1, 2, 3, 4, 5, 7, 8, 14], "lws_x": group, "lws_y": group, "lws_z": group,
        "c0": [width for width in widths if width <= 4 * family.vector_width][-3:],
    }  # fmt: skip

    def admit(config: Config) -> Config | None:
        tile = knobs_with(device, layer, images, method, config, precision)
        assert isinstance(tile, WindowTile)
        items = tile.lws_x * tile.lws_y * tile.lws_z
        is_sized = family.form == "cpu" or 16 <= items <= min(device.max_work_group_size, 256)
        return config if is_sized and tile.y0 * tile.x0 * tile.c0 <= 24 * widest_vector(device, precision) else None

    return Space(axes, admit, [vars(_default_tile(device, layer, images, precision))])


def _default_tile(device: Device, layer: Layer, images: int, precision: str) -> WindowTile:
    family = family_of(device)
    rows, columns, channels = layer.output
    width = dividing_width(channels, widest_vector(device, precision))
    if family.form == "cpu":
        if layer.kind == "conv":
            # With two vectors of channels, the sums fill three quarters of AVX2's registers.
            return WindowTile(2, 4 if width != 8 else 3, width * (2 if channels % (2 * width) == 0 else 1))
        return WindowTile(2, 4, width) if layer.stride == 1 else WindowTile(1, 4, width)
    # A large GPU needs many work-items more than it needs large tiles.
    is_plenty = images * rows * columns * channels >= 8192 * device.compute_units
    y0, x0 = (2, 2) if is_plenty or family.form == "mobile" else (1, 1)
    return window_tile(layer, y0, x0, width, min(family.work_group[0] * family.work_group[1], 128))


def window_tile(layer: Layer, y0: int, x0: int, width: int, items: int) -> WindowTile:
    """A tile for a GPU, whose work-group of `items` runs over the channels first, then the pixels, then the rows."""
    _, columns, channels = layer.output
    lws_x = min(dividing_width(channels // width, 16), items)
    lws_y = min(items // lws_x, 1 << (blocks(columns, x0) - 1).bit_length())
    return WindowTile(y0, x0, width, lws_x, lws_y, items // lws_x // lws_y)
