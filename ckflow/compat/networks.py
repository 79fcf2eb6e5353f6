"""The module ckflow.nn.network.device_network, with the network that copies of the release's `mobilenets` run."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ckflow.nn.graph.layers import Floats, Graph, Layer, Pixels
from ckflow.nn.graph.reference import softmax
from ckflow.nn.kernels.sources import blocks
from ckflow.nn.network.device_graph import (
    PADDING_LOGIT,
    RELATIVE_TOLERANCE,
    BufferPool,
    DeviceGraph,
    fused_layers,
    images_at_once,
    logit_tolerance,
    padded_layers,
)
from ckflow.nn.network.device_layer import end_kernel
from ckflow.nn.network.knobs import Knobs
from ckflow.opencl import Buffer, Launch, Plan, family_of

__all__ = ["BufferPool", "DeviceGraph", "Network", "fused_layers", "images_at_once", "logit_tolerance", "padded_layers"]


@dataclass(frozen=True)
class _Slice:
    images: Buffer
    logits: Buffer
    probabilities: Buffer


class Network(DeviceGraph):
    """An image classifier on a device, from pixels to probabilities."""

    def __init__(
        self,
        plan: Plan,
        graph: Graph,
        batch: int,
        method: str,
        knobs: Callable[[Layer, int], Knobs],
        precision: str = "fp32",
    ) -> None:
        """`knobs` gives the settings for a layer and the number of images that it takes at once."""
        super().__init__(plan, graph, padded_layers(graph), batch, method, knobs, precision)
        self.row = self.layers[-1].layer.output[2]
        values = math.prod(graph.layers[0].input) * self.at_once
        self._pixels = plan.buffer(values * batch // self.at_once)
        self._slices = [self._add_slice(values) for _ in range(batch // self.at_once)]
        self._normalising = [
            end_kernel(plan, "normalise", [self._pixels, part.images, number * values, values], [values], 1, precision)
            for number, part in enumerate(self._slices)
        ]

    def _add_slice(self, values: int) -> _Slice:
        plan, element, scores = self.plan, self.dtype.itemsize, self.row * self.at_once
        part = _Slice(plan.buffer(element * values), plan.buffer(element * scores), plan.buffer(4 * scores))
        self.add_layers(part.images, part.logits)
        self.append(len(self.layers), [self._softmax(part)])
        return part

    def _softmax(self, part: _Slice) -> Launch:
        width = family_of(self.plan.device).vector_width
        arguments: list[Buffer | int] = [part.logits, part.probabilities, self.row]
        return end_kernel(self.plan, "softmax", arguments, [1, self.at_once], width, self.precision)

    def check_softmax(self) -> None:
        """Check softmax alone. Where logits are halves, their own error would hide one of its. It overwrites them."""
        part = self._slices[0]
        logits = np.random.default_rng(0).uniform(-4, 4, (self.at_once, self.row)).astype(self.dtype)
        self.plan.load(part.logits, self.plan.data(logits, "examples"))
        self.plan.poison(part.probabilities)
        self.plan.run([self._softmax(part)])
        expected = self.plan.data(softmax(logits.astype(np.float32)), "examples")
        self.plan.expect("softmax", part.probabilities, expected, 1e-9, relative=RELATIVE_TOLERANCE)

    def feed(self, pixels: Pixels, *, transient: bool = False) -> None:
        """Put a batch on the device. A short one is filled out by repeating it."""
        self.plan.load(self._pixels, self.plan.data(pixels, "images", transient=transient))
        self.plan.run(self._normalising)
        self.poison()

    def poison(self) -> None:
        """Fill the outputs with wrong values, so that a pass that does not write them fails its check."""
        for part in self._slices:
            self.plan.poison(part.logits)
            self.plan.poison(part.probabilities)

    def expect(self, logits: Floats) -> None:
        """Check the last pass against the reference's logits for the images that were fed."""
        tolerance = logit_tolerance(self.plan.device, self.precision) * float(np.abs(logits).max())
        padded = np.pad(logits, [(0, 0), (0, self.row - self.graph.classes)], constant_values=PADDING_LOGIT)
        for number in range(blocks(len(logits), self.at_once)):
            part, rows = self._slices[number], padded[number * self.at_once :][: self.at_once]
            probabilities = softmax(rows)
            reference = self.plan.data(rows, "expected", transient=True)
            self.plan.expect("the logits", part.logits, reference, tolerance, dtype=self.dtype)
            reference = self.plan.data(probabilities, "expected")
            self.plan.expect("the probabilities", part.probabilities, reference, tolerance * float(probabilities.max()))

    def save(self, name: str, *, logits: bool = True) -> None:
        """Append the batch's rows of `self.row` numbers to a file: logits of `self.dtype`, or fp32 probabilities."""
        for part in self._slices:
            buffer = part.logits if logits else part.probabilities
            self.plan.save(name, buffer, buffer.size)
