"""Which networks run as the stages of one launch on a GPU, and the settings that suit a stage.

There each compute unit has one work-group, so nothing hides a wait for memory. A stage is fastest with few steps, and
with no more tasks than there are compute units. The rules for separate launches would give it many small ones.
"""

import dataclasses
import math
from typing import NamedTuple

from ckflow.nn.graph.layers import Graph, Layer
from ckflow.nn.kernels.sources import blocks, dividing_width
from ckflow.nn.kernels.tiling import Shape, Tiling
from ckflow.opencl import Device

from .gpu_merging import GROUP_ITEMS, MAX_STAGES
from .knobs import Knobs, WindowTile, is_product, product_shape, widest_vector, window_tile
from .precision import stored_type

#: Fewer layers have too few launches to save.
_LEAST_LAYERS = 4
#: Reading the input and writing the output are stages too.
_MOST_LAYERS = MAX_STAGES - 2
#: The bytes of output, and of weights, that an average layer may have for each compute unit. Larger layers gain more
#: from several work-groups on each compute unit than they lose to their launches.
_MOST_BYTES = 9000
_MOST_SPLITS = 8
#: The time of one task of a layer that slides a window. A task is one work-group of the layer's own launch.
_WINDOW_US = 1.5

#: m0, n0, k0, lws_x, lws_y and lws_z. Each work-group has GROUP_ITEMS work-items.
_TILES = {
    "tensor": [
        (2, 4, 32, 32, 1, 8), (2, 8, 16, 32, 1, 8), (2, 8, 32, 32, 1, 8), (2, 8, 32, 64, 1, 4), (2, 8, 64, 64, 1, 4),
        (2, 8, 64, 128, 1, 2), (2, 8, 16, 32, 2, 4), (2, 8, 32, 32, 2, 4), (2, 8, 32, 64, 2, 2), (2, 8, 64, 64, 2, 2),
        (2, 8, 64, 128, 2, 1), (2, 8, 32, 64, 4, 1), (2, 8, 32, 32, 8, 1), (2, 16, 32, 32, 8, 1),
        (2, 16, 32, 64, 4, 1), (4, 16, 32, 64, 4, 1),
    ],
    "local": [
        (1, 4, 8, 4, 4, 16), (4, 4, 8, 4, 4, 16), (4, 4, 8, 8, 4, 8), (4, 4, 16, 16, 4, 4), (4, 4, 16, 8, 8, 4),
        (4, 4, 16, 16, 8, 2), (6, 4, 16, 16, 8, 2), (4, 4, 32, 16, 16, 1), (4, 4, 16, 8, 32, 1), (8, 4, 16, 16, 16, 1),
        (8, 8, 8, 16, 16, 1),
    ],
}  # fmt: skip


class _Parts(NamedTuple):
    """The parts of a task's work: either how many it has of each, or the microseconds that one takes."""

    tasks: float
    steps: float
    filtering_steps: float
    fetches: float
    filterings: float
    local_reads: float
    sums: float
    splits: float
    split_sums: float


#: Fitted to timings on an NVIDIA H200.
_COSTS = {
    "tensor": _Parts(1.0, 0.11, 0.49, 2.1e-5, 7.9e-5, 2.2e-4, 8.1e-5, 1.2, 5.9e-5),
    "local": _Parts(0.46, 0.027, 0.075, 1.1e-4, 3.9e-4, 2.7e-3, 1.7e-4, 1.3, 4.3e-5),
}


def runs_as_stages(device: Device, graph: Graph, images: int, method: str, precision: str) -> bool:
    """Whether a network is small enough to be faster in one launch, on a device that can do that."""
    # The instructions of gpu_signals.cl are older than those of the tensor cores, which a probe has run.
    if not device.tensor_cores or method != "direct" or not _LEAST_LAYERS <= len(graph.layers) <= _MOST_LAYERS:
        return False
    outputs = images * sum(math.prod(layer.output) for layer in graph.layers)
    weights = sum(layer.weights.size for layer in graph.layers if layer.weights is not None)
    size = max(outputs, weights) * stored_type(precision).itemsize
    return size <= _MOST_BYTES * len(graph.layers) * device.compute_units


def stage_knobs(device: Device, layer: Layer, images: int, precision: str, *, is_fused: bool) -> Knobs:
    """The settings of a layer that is a stage."""
    if not is_product(layer, "direct"):
        return _window_tile(device, layer, images, precision)
    return _fastest(device, dataclasses.replace(product_shape(layer, images, precision), is_filtered=is_fused))[1]


def stage_gains_by_fusing(device: Device, depthwise: Layer, pointwise: Layer, images: int, precision: str) -> bool:
    """Whether two layers are faster as one stage than as two."""
    plain = product_shape(pointwise, images, precision)
    if plain.k % widest_vector(device, precision):
        return False
    tasks = _window_tasks(depthwise, images, _window_tile(device, depthwise, images, precision))
    apart = _WINDOW_US * blocks(tasks, device.compute_units) + _fastest(device, plain)[0]
    return _fastest(device, dataclasses.replace(plain, is_filtered=True))[0] < apart


def _window_tile(device: Device, layer: Layer, images: int, precision: str) -> WindowTile:
    """The smallest tile that takes the fewest turns."""
    width = dividing_width(layer.output[2], widest_vector(device, precision))
    tiles = [window_tile(layer, y0, x0, width, GROUP_ITEMS) for y0, x0 in ((1, 1), (1, 2), (2, 2))]
    return min(tiles, key=lambda tile: blocks(_window_tasks(layer, images, tile), device.compute_units))


def _window_tasks(layer: Layer, images: int, tile: WindowTile) -> int:
    rows, columns, channels = layer.output
    down = blocks(images * blocks(rows, tile.y0), tile.lws_z)
    return down * blocks(columns, tile.x0 * tile.lws_y) * blocks(channels, tile.c0 * tile.lws_x)


def _fastest(device: Device, shape: Shape) -> tuple[float, Tiling]:
    """The least time that a product should take, in microseconds, and the tiling that takes it."""

    def microseconds(tiling: Tiling) -> float:
        work = _work(device, shape, tiling)
        return sum(count * cost for count, cost in zip(work, _COSTS[tiling.strategy], strict=True))

    tiling = min(_tilings(device, shape), key=microseconds)
    return microseconds(tiling), tiling


def _tilings(device: Device, shape: Shape) -> list[Tiling]:
    """Each tile that fits: alone, and with K split among the compute units that it would leave idle."""
    strategy, tilings = "local" if shape.precision == "fp32" else "tensor", []
    for m0, n0, k0, x, y, z in _TILES[strategy]:
        tile = Tiling(strategy, m0, n0, k0, lws_x=x, lws_y=y, lws_z=z)
        if tile.fits(device):
            most = min(device.compute_units // tile.groups(shape), blocks(shape.k, k0 * z), _MOST_SPLITS)
            tilings += [dataclasses.replace(tile, split_k=split) for split in range(1, max(most, 1) + 1)]
    return tilings


def _work(device: Device, shape: Shape, tiling: Tiling) -> _Parts:
    """What the busiest compute unit has to do."""
    rows, columns, depth = tiling.group_tile
    tasks = blocks(tiling.groups(shape), device.compute_units)
    steps = tasks * tiling.steps(shape)
    is_split = tiling.split_k > 1
    return _Parts(
        tasks=tasks,
        steps=steps,
        filtering_steps=steps * shape.is_filtered,
        fetches=steps * depth * (rows + columns),
        filterings=steps * depth * rows * shape.is_filtered,
        local_reads=steps * tiling.k0 * (tiling.m0 + tiling.n0),
        sums=tasks * rows * columns * tiling.lws_z,
        splits=is_split,
        split_sums=is_split * tiling.split_k * rows * columns,
    )
