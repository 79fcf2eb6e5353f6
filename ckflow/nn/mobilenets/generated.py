"""Any MobileNet variant with seeded weights, for timing where there are no trained ones."""

import dataclasses
import math
from typing import Literal

import numpy as np

from ckflow.nn.graph.layers import Graph, Layer, Size
from ckflow.nn.graph.reference import apply_layer
from ckflow.nn.tasks.images import generated_images, to_floats

CLASSES = 1001
#: Output channels and stride of each block.
_V1 = [(64, 1), (128, 2), (128, 1), (256, 2), (256, 1), (512, 2), *[(512, 1)] * 5, (1024, 2), (1024, 1)]
#: Expansion, output channels, blocks, and the first block's stride.
_V2 = [(1, 16, 1, 1), (6, 24, 2, 2), (6, 32, 3, 2), (6, 64, 4, 2), (6, 96, 3, 1), (6, 160, 3, 2), (6, 320, 1, 1)]


def generate_graph(version: int, multiplier: float, resolution: int) -> Graph:
    """A MobileNet v1 or v2 with seeded weights."""
    network = _Network(resolution)
    if version == 1:
        network.add("conv", max(int(32 * multiplier), 8), 3, 2)
        for channels, stride in _V1:
            network.add("depthwise", network.size[2], 3, stride)
            network.add("conv", max(int(channels * multiplier), 8))
    else:
        network.add("conv", _in_eights(32 * multiplier), 3, 2)
        for expansion, channels, blocks, stride in _V2:
            for block in range(blocks):
                start, before = len(network.layers), network.size
                if expansion > 1:
                    network.add("conv", before[2] * expansion)
                network.add("depthwise", network.size[2], 3, 1 if block else stride)
                keeps_size = (*network.size[:2], _in_eights(channels * multiplier)) == before and (block or stride == 1)
                network.add(
                    "conv", _in_eights(channels * multiplier), linear=True, residual=start if keeps_size else None
                )
        network.add("conv", _in_eights(1280 * max(multiplier, 1)))
    network.append(Layer("pool", len(network.layers), network.size, (1, 1, network.size[2])))
    network.add("conv", CLASSES, linear=True)
    return Graph(network.layers, "generated")


def _in_eights(channels: float) -> int:
    """The nearest multiple of 8 that loses no more than a tenth."""
    rounded = max(8, int(channels + 4) // 8 * 8)
    if rounded < 0.9 * channels:
        rounded += 8
    return rounded


class _Network:
    """Scales each layer on sample images, as batch normalisation would.

    Plain random weights let activations die out or saturate, and a check of the output could then never fail.
    """

    def __init__(self, resolution: int) -> None:
        self.layers: list[Layer] = []
        self.size: Size = (resolution, resolution, 3)
        self._random = np.random.default_rng(2018)
        self._tensors = [to_floats(generated_images(2, resolution))]

    def append(self, layer: Layer) -> None:
        self.layers.append(layer)
        self._tensors.append(apply_layer(layer, self._tensors))
        self.size = layer.output

    def add(
        self, kind: Literal["conv", "depthwise"], channels: int, window: int = 1, stride: int = 1, *,
        linear: bool = False, residual: int | None = None,
    ) -> None:  # fmt: skip
        height, width, depth = self.size
        shape = (window, window, depth, channels) if kind == "conv" else (window, window, channels)
        weights = self._random.standard_normal(shape, np.float32)
        output = (math.ceil(height / stride), math.ceil(width / stride), channels)
        layer = Layer(
            kind, len(self.layers), self.size, output, window, stride, weights, np.zeros(channels, np.float32)
        )
        raw = apply_layer(layer, self._tensors)
        # The logits have too few values for each to be centred.
        centre = raw.mean(axis=(0, 1, 2)) if raw[..., 0].size >= 16 else np.zeros(channels, np.float32)
        scale = np.float32(1 / (raw - centre).std())
        # Centred above zero: cutting half of every layer would amplify rounding errors from layer to layer.
        bias = self._random.normal(0 if linear else 1.5, 0.2, channels).astype(np.float32) - centre * scale
        low, high = (-math.inf, math.inf) if linear else (0.0, 6.0)
        self.append(
            dataclasses.replace(layer, weights=weights * scale, bias=bias, residual=residual, low=low, high=high)
        )
