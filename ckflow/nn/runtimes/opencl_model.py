"""Adding a model file's whole computation to a plan, with its input and output in the file's own types."""

import functools
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ckflow.hooks import Config, Unsupported
from ckflow.nn.formats.model import Model, Tensor
from ckflow.nn.formats.tflite_import import WholeGraph
from ckflow.nn.graph.layers import Layer
from ckflow.nn.kernels.sources import source
from ckflow.nn.network.checking import check_layers
from ckflow.nn.network.device_network import DeviceGraph, padded_layers
from ckflow.nn.network.precision import as_stored, storage_defines
from ckflow.nn.network.problems import LayerProblems
from ckflow.opencl import Buffer, Launch, Plan, family_of

METHOD = "direct"
_KERNELS = Path(__file__).with_name("opencl_ends.cl")
_TYPES = {"float32": "float", "uint8": "uchar", "int8": "char", "int16": "short"}


def device_layers(whole: WholeGraph) -> list[Layer]:
    """The layers as the device runs them: a classifier's last one is widened to whole vectors."""
    graph = whole.graph
    if graph.is_classifier and (not whole.softmax or whole.softmax.length == graph.classes):
        return padded_layers(graph)
    return graph.layers


class DeviceModel:
    """A model on a device: its buffers, and the launches of one inference."""

    def __init__(
        self, plan: Plan, model: Model, whole: WholeGraph, tuned: Mapping[str, Config], precision: str = "fp32"
    ) -> None:
        """`tuned` has the settings of some layers, by the description of their problem."""
        self.plan, self._whole = plan, whole
        (self._input,), (self._output,) = model.inputs, model.outputs
        batch = self._input.shape[0]
        if self._input.shape[1:] != whole.input_shape:
            raise Unsupported(f"opencl can resize only the batch axis of {self._input.name}")
        self.output_shape = (batch, *whole.output_shape)

        knobs = functools.partial(LayerProblems(plan.device, whole.graph, batch, METHOD, precision).knobs, tuned)
        self._graph = DeviceGraph(plan, whole.graph, device_layers(whole), batch, METHOD, knobs, precision)
        self._input_buffer = plan.buffer(math.prod(self._input.shape) * self._input.dtype.itemsize)
        self.output_buffer = plan.buffer(math.prod(self.output_shape) * self._output.dtype.itemsize)
        for first_image in range(0, batch, self._graph.at_once):
            self._add_slice(first_image)
        self.launches = self._graph.launches

    def _add_slice(self, first_image: int) -> None:
        """The launches for the images that go through the layers together."""
        graph = self._graph
        images = self._input_buffer
        if self._input.dtype != np.float32 or graph.precision != "fp32" or graph.at_once < graph.batch:
            size = math.prod(self._whole.input_shape)
            count = size * graph.at_once
            images = self.plan.buffer(graph.dtype.itemsize * count)
            arguments = [self._input_buffer, images, first_image * size, count, *_quantisation(self._input)]
            graph.append(len(graph.layers) + 1, [self._kernel("read_input", self._input, arguments, count, 1)])
        result = self.plan.buffer(graph.dtype.itemsize * graph.at_once * math.prod(graph.layers[-1].layer.output))
        graph.add_layers(images, result)
        graph.append(len(graph.layers), [self._write(result, first_image)])

    def _write(self, result: Buffer, first_image: int) -> Launch:
        graph, softmax = self._graph, self._whole.softmax
        size = math.prod(self._whole.output_shape)
        length = softmax.length if softmax else size
        pitch = length + math.prod(graph.layers[-1].layer.output) - size
        rows = graph.at_once * size // length
        arguments = [result, self.output_buffer, first_image * size, length, pitch, *_quantisation(self._output)]
        if softmax:
            return self._kernel("write_softmax", self._output, [*arguments, softmax.beta], 1, rows)
        return self._kernel("write_output", self._output, arguments, length, rows)

    def _kernel(self, name: str, tensor: Tensor, arguments: list[Any], columns: int, rows: int) -> Launch:
        """A kernel of opencl_ends.cl. On a CPU, one work-item covers a row."""
        if tensor.dtype.name not in _TYPES:
            raise Unsupported(f"opencl has no inputs or outputs of type {tensor.dtype}, which {tensor.name} has")
        defines: dict[str, object] = {"TYPE": _TYPES[tensor.dtype.name], "IS_QUANTISED": int(tensor.dtype.kind != "f")}
        defines |= storage_defines(self._graph.precision)
        items, group = [columns, rows], [64]
        if family_of(self.plan.device).form == "cpu":
            items, group = [1, rows], [1]
        return self.plan.kernel(source(_KERNELS), name, arguments, items, group, defines, may_shrink=True)

    def check_layers(self) -> None:
        """Add a check of each layer's kernel alone, where the layers hold halves."""
        if self._graph.precision != "fp32":
            check_layers(self._graph)

    def feed(self, values: NDArray[Any]) -> None:
        """Put an input on the device."""
        # A load repeats data that is too short, which would hide the mistake.
        assert (values.shape, values.dtype) == (self._input.shape, self._input.dtype)
        if values.dtype.kind == "f":
            as_stored(values, self._graph.precision, f"the values of {self._input.name}")  # refuses too large ones
        self.plan.load(self._input_buffer, self.plan.data(values, "inputs", transient=True))

    def profile_rows(self, launch_ms: list[list[float]]) -> list[dict[str, Any]]:
        """A row for each layer and for each end of the model, from each pass's times of the launches."""
        graph = self._graph
        rows = graph.profile_rows(launch_ms)
        if len(graph.layers) + 1 in graph.owners:
            size = "x".join(map(str, self._whole.input_shape))
            rows.insert(0, {**rows.pop(), "layer": "input", "output": size})
        if not self._whole.softmax:
            rows[-1]["layer"] = "output"
        return rows


def _quantisation(tensor: Tensor) -> tuple[float, float]:
    return float(tensor.scale), float(tensor.zero_point)
