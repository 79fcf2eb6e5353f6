"""Adding a whole network to a plan."""

import dataclasses
import itertools
import math
from collections import Counter
from collections.abc import Callable

import numpy as np

from ckflow.nn.graph.layers import Graph, Layer
from ckflow.nn.kernels.tiling import MAX_KEPT
from ckflow.opencl import Buffer, Device, Launch, Plan, family_of

from .device_layer import DeviceLayer
from .knobs import Knobs, gains_by_fusing, is_product
from .precision import rounds_toward_zero, stored_type
from .stages import stage_gains_by_fusing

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


def fused_layers(
    device: Device, graph: Graph, method: str, images: int = 1, precision: str = "fp32", *, are_stages: bool = False
) -> set[int]:
    """The depthwise layers that run inside the next layer's kernel. That saves a launch and a trip to memory.

    `are_stages`: a GPU will run all the layers in one launch, so there is less to save.
    """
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
        elif are_stages:
            is_better = stage_gains_by_fusing(device, layer, following, images, precision)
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
        self._made: list[Buffer] = []
        self._used = 0

    def restart(self) -> None:
        """Take back every buffer. The same requests as before then get the same buffers as before."""
        self.free, self._used = [], 0

    def take(self, size: int) -> Buffer:
        for buffer in reversed(self.free):
            if buffer.size >= size:
                self.free.remove(buffer)
                return buffer
        if self._used == len(self._made):
            self._made.append(self.plan.buffer(size))
        self._used += 1
        assert self._made[self._used - 1].size >= size
        return self._made[self._used - 1]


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
        *,
        are_stages: bool = False,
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
        wanted = fused_layers(plan.device, graph, method, self.at_once, precision, are_stages=are_stages)
        self.fused = {number for number in wanted if self.layers[number + 1].can_fuse}
        #: One pass, and for each launch its layer's number. Softmax counts as one more layer.
        self.launches: list[Launch] = []
        self.owners: list[int] = []
        self._pool = BufferPool(plan)

    def add_layers(self, images: Buffer, result: Buffer) -> None:
        """Append the launches that take `at_once` images through all the layers."""
        self._pool.restart()  # so that the slices of a batch can share one merged kernel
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
            kinds = ", ".join(layer.label or layer.kind for layer in layers) or "softmax"
            row = {"layer": f"{number} {names}", "type": kinds, "output": size}
            rows.append({**row, "ms": round(ms, 5), "gflops": gflops})
        return rows
