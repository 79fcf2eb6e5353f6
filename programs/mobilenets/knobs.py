"""The settings of each layer's kernel, and the rules that choose them from its shape and the device."""

from dataclasses import dataclass

from ckflow.model.device import Device
from ckflow.opencl.families import family_of

from ..common.sources import blocks, dividing_width
from ..common.tiling import Shape, Tiling, default_tiling
from .graph import Layer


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


def is_product(layer: Layer, method: str) -> bool:
    """A direct 1x1 convolution is already a matrix product, of the activations as they lie."""
    return layer.kind == "conv" and (method == "gemm" or layer.window == layer.stride == 1)


def product_shape(layer: Layer, images: int) -> Shape:
    rows, columns, channels = layer.output
    return Shape(images * rows * columns, channels, layer.window**2 * layer.input[2])


def default_knobs(device: Device, layer: Layer, images: int, method: str) -> Knobs:
    if is_product(layer, method):
        return default_tiling(device, product_shape(layer, images), "reshaped" if method == "gemm" else "")
    family = family_of(device)
    rows, columns, channels = layer.output
    width = dividing_width(channels, family.vector_width)
    if family.form == "cpu":
        if layer.kind == "conv":
            return WindowTile(1, 8 if width != 8 else 4, width * (2 if channels % (2 * width) == 0 else 1))
        return WindowTile(2, 4, width) if layer.stride == 1 else WindowTile(1, 4, width)
    # A large GPU needs many work-items more than it needs large tiles.
    is_plenty = images * rows * columns * channels // width >= 2048 * device.compute_units
    y0, x0 = (2, 2) if is_plenty or family.form == "mobile" else (1, 1)
    items = min(family.work_group[0] * family.work_group[1], 128)
    lws_x = min(dividing_width(channels // width, 16), items)
    lws_y = min(items // lws_x, 1 << (blocks(columns, x0) - 1).bit_length())
    return WindowTile(y0, x0, width, lws_x, lws_y, items // lws_x // lws_y)
