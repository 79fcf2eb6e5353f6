"""Adding a whole network to a plan."""

import dataclasses
import itertools
import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ckflow.nn.graph.layers import Floats, Graph, Layer, Pixels
from ckflow.nn.graph.reference import softmax
from ckflow.nn.kernels.sources import blocks
from ckflow.nn.kernels.tiling import MAX_KEPT
from ckflow.opencl import Buffer, Device, Launch, Plan, family_of

from .device_layer import DeviceLayer, end_kernel
from .knobs import Knobs, gains_by_fusing, is_product
from .precision import rounds_toward_zero, stored_type

#: The logit of the classes that pad a row to whole vectors. Their probability is zero.
PADDING_LOGIT = -200.0
# fp32 sums in another order differ by about 1e-6 of the largest logit; a wrong kernel, by 1e-2 or more.
RELATIVE_TOLERANCE = 2e-4
# With halves this finds wrong weights, wrong connections and overflow. checking.py finds a wrong tile.
_HALF_TOLERANCE = 0.1
# A sum of 1,000 terms that is rounded toward zero at each step loses a sixth, and a network has many in a row.
_TOWARD_ZERO_TOLERANCE = 0.8


def logit_tolerance(device: Device, precision: str) -> float:
    """How far a logit may be from the reference, as a share of the largest."""
    if precision == "fp32":
        return RELATIVE_TOLERANCE
    return _TOWARD_ZERO_TOLERANCE if rounds_toward_zero(device, precision) else _HALF_TOLERANCE


def padded_layers(graph: Graph) -> list[Layer]:
    """A graph's layers, with the last one widened to a multiple of 16 classes."""
    *body, last = graph.layers
    assert last.weights is not None and last.bias is not None
    extra = -graph.classes % 16
    weights, bias = (
        np.pad(last.weights, [(0, 0)] * 3 + [(0, extra)]),
        np.pad(last.bias, (0, extra), constant_values=PADDING_LOGIT),
    )
    return [*body, dataclasses.replace(last, output=(1, 1, graph.classes + extra), weights=weights, bias=bias)]


def images_at_once(device: Device, graph: Graph, batch: int, precision: str = "fp32") -> int:
    """The number of images that go through the layers together.

    A CPU takes a batch in slices whose activations stay in its cache. A GPU takes it whole.
    """
    if family_of(device).form != "cpu":
        return batch
    elements = max(math.prod(layer.input) + math.prod(layer.output) for layer in graph.layers)
    largest = elements * stored_type(precision).itemsize
    sizes = [size for size in range(1, batch + 1) if batch % size == 0 and batch // size <= 32]
    return max((size for size in sizes if size * largest <= device.cache_bytes // 3), default=sizes[0])


def fused_layers(device: Device, graph: Graph, method: str, images: int = 1, precision: str = "fp32") -> set[int]:
    """The depthwise layers that run inside the next layer's kernel. That saves a launch and a trip to memory."""
    form = family_of(device).form
    if form == "mobile" or method != "direct":
        return set()
    readers = Counter(tensor for layer in graph.layers for tensor in (layer.source, layer.residual))
    fused = set()
    for number, (layer, following) in enumerate(itertools.pairwise(graph.layers)):
        is_depthwise = layer.kind == "depthwise" and layer.window == 3 and layer.stride <= 2
        feeds_only_next = following.source == number + 1 and readers[number + 1] == 1
        is_reshaped = following.input != layer.output
        if not (is_depthwise and feeds_only_next and not is_reshaped and is_product(following, method)):
            continue
        if form == "cpu":
            is_better = layer.output[2] <= MAX_KEPT // 16
        else:
            is_better = gains_by_fusing(device, layer, following, images, precision)
        if is_better:
            fused.add(number)
    return fused


class BufferPool:
    """Reuses the buffers of tensors that are no longer needed, which keeps them in the cache."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.free: list[Buffer] = []

    def take(self, size: int) -> Buffer:
        for buffer in reversed(self.free):
            if buffer.size >= size:
                self.free.remove(buffer)
                return buffer
        return self.plan.buffer(size)


class DeviceGraph:
    """A graph's layers on a device: their weights, and the launches that compute them."""

    def __init__(
        self,
        plan: Plan,
        graph: Graph,
        layers: list[Layer],
        batch: int,
        method: str,
        knobs: Callable[[Layer, int], Knobs],
        precision: str = "fp32",
    ) -> None:
        """`layers` are the graph's, or its `padded_layers`. `knobs` gives the settings for a layer and `at_once`."""
        self.plan, self.graph, self.batch = plan, graph, batch
        self.precision = precision
        #: The type of every tensor, from the images to the last layer's result.
        self.dtype = stored_type(precision)
        self.at_once = images_at_once(plan.device, graph, batch, precision)
        self.layers = [
            DeviceLayer(plan, layer, self.at_once, knobs(layer, self.at_once), precision) for layer in layers
        ]
        wanted = fused_layers(plan.device, graph, method, self.at_once, precision)
        self.fused = {number for number in wanted if self.layers[number + 1].can_fuse}
        #: One pass, and for each launch its layer's number. Softmax counts as one more layer.
        self.launches: list[Launch] = []
        self.owners: list[int] = []
        self._pool = BufferPool(plan)

    def add_layers(self, images: Buffer, result: Buffer) -> None:
        """Append the launches that take `at_once` images through all the layers."""
        tensors = [images]
        last_use = {
            tensor: number + 1 if number in self.fused else number
            for number, step in enumerate(self.layers)
            for tensor in (step.layer.source, step.layer.residual)
        }
        borrowed: list[Buffer] = []

        def spare(size: int) -> Buffer:
            borrowed.append(self._pool.take(size))
            return borrowed[-1]

        for number, step in enumerate(self.layers):
            layer = step.layer
            if number in self.fused:
                tensors.append(tensors[layer.source])  # the next layer reads this one's input
                continue
            size = self.dtype.itemsize * self.at_once * math.prod(layer.output)
            tensors.append(result if step is self.layers[-1] else self._pool.take(size))
            residual = None if layer.residual is None else tensors[layer.residual]
            before, after = tensors[layer.source], tensors[-1]
            if number - 1 in self.fused:
                self.append(number, step.launches_after(self.layers[number - 1], before, after, residual))
            else:
                self.append(number, step.launches(before, after, residual, spare))
            done = [tensor for tensor, use in last_use.items() if tensor and use == number]
            self._pool.free += borrowed + [tensors[tensor] for tensor in done if tensor - 1 not in self.fused]
            borrowed.clear()

    def append(self, owner: int, launches: list[Launch]) -> None:
        """Append launches, whose time counts for the layer with the number `owner`."""
        self.launches += launches
        self.owners += [owner] * len(launches)

    def profile_rows(self, launch_ms: list[list[float]]) -> list[dict[str, object]]:
        """A row for each layer, from each pass's times of the launches. Fused layers share a row."""
        layer_ms = np.bincount(self.owners, np.median(launch_ms, axis=0))
        rows: list[dict[str, object]] = []
        for number, ms in enumerate(map(float, layer_ms)):
            if number in self.fused:
                continue
            first = number - 1 if number - 1 in self.fused else number
            layers = self.graph.layers[first : number + 1]  # none for softmax
            names = ", ".join(layer.name for layer in layers) or "softmax"
            output = (layers or self.graph.layers)[-1].output
            operations = 2 * self.batch * sum(layer.multiply_adds for layer in layers)
            gflops = round(1e-6 * operations / ms, 1) if ms and operations else None
            size = "x".join(map(str, output))
            rows.append({"layer": f"{number} {names}", "output": size, "ms": round(ms, 5), "gflops": gflops})
        return rows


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
