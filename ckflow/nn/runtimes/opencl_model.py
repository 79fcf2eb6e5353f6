"""Adding a model file's whole computation to a plan, with its input and output in the file's own types."""

import functools
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ckflow.hooks import Config, Unsupported, WrongResult
from ckflow.nn.formats.model import Model, Tensor
from ckflow.nn.formats.tflite_import import WholeGraph
from ckflow.nn.graph.layers import Floats, Layer
from ckflow.nn.graph.reference import softmax
from ckflow.nn.kernels.sources import source
from ckflow.nn.network.checking import check_layers
from ckflow.nn.network.device_graph import (
    PADDING_LOGIT,
    RELATIVE_TOLERANCE,
    DeviceGraph,
    logit_tolerance,
    padded_layers,
)
from ckflow.nn.network.gpu_merging import can_merge, merged_launch
from ckflow.nn.network.inlining import buffers_of
from ckflow.nn.network.merging import merged_launches
from ckflow.nn.network.precision import as_stored, storage_defines
from ckflow.nn.network.problems import LayerProblems
from ckflow.opencl import Buffer, Launch, Plan, family_of

_KERNELS = Path(__file__).with_name("opencl_ends.cl")
_TYPES = {"float32": "float", "uint8": "uchar", "int8": "char", "int16": "short"}
#: As a share of the largest result. The arithmetic is the same, but a compiler may round a last digit otherwise.
_MERGED_TOLERANCE = 2.0**-8


def device_layers(whole: WholeGraph) -> list[Layer]:
    """The layers as the device runs them: a classifier's last one is widened to whole vectors."""
    graph = whole.graph
    if graph.is_classifier and (not whole.softmax or whole.softmax.length == graph.classes):
        return padded_layers(graph)
    return graph.layers


class DeviceModel:
    """A model on a device: its buffers, and the launches of one inference."""

    def __init__(
        self,
        plan: Plan,
        model: Model,
        whole: WholeGraph,
        tuned: Mapping[str, Config],
        precision: str,
        method: str,
        *,
        times_input: bool,
    ) -> None:
        """`tuned` has the settings of some layers, by the description of their problem.

        Without `times_input`, it is `feed` that converts the input to the layers' type, and not `launches`.
        """
        self.plan, self._whole, self._times_input = plan, whole, times_input
        self._feeding: list[Launch] = []
        #: The last layer's result for each slice of the batch.
        self._results: list[Buffer] = []
        (self._input,), (self._output,) = model.inputs, model.outputs
        batch = self._input.shape[0]
        if self._input.shape[1:] != whole.input_shape:
            raise Unsupported(f"opencl can resize only the batch axis of {self._input.name}")
        self.output_shape = (batch, *whole.output_shape)

        problems = LayerProblems(plan.device, whole.graph, batch, method, precision)
        knobs = functools.partial(problems.knobs, tuned)
        layers, are_stages = device_layers(whole), problems.are_stages
        self.graph = DeviceGraph(plan, whole.graph, layers, batch, method, knobs, precision, are_stages=are_stages)
        self._input_buffer = plan.buffer(math.prod(self._input.shape) * self._input.dtype.itemsize)
        self.output_buffer = plan.buffer(math.prod(self.output_shape) * self._output.dtype.itemsize)
        for first_image in range(0, batch, self.graph.at_once):
            self._add_slice(first_image)
        self.launches = self.graph.launches
        #: Whether `merged` gives one launch on a GPU.
        self.has_stages = are_stages and can_merge(self.launches)

    def merged(self) -> list[Launch]:
        """The launches of one inference, or a single one that does their work where that is faster."""
        if not self.has_stages:
            return merged_launches(self.plan, self.launches)
        ends = [*buffers_of(self._feeding), self._input_buffer, *self._results, self.output_buffer]
        return [merged_launch(self.plan, self.launches, ends)]

    def _add_slice(self, first_image: int) -> None:
        """The launches for the images that go through the layers together."""
        graph = self.graph
        images = self._input_buffer
        if self._input.dtype != np.float32 or graph.precision != "fp32" or graph.at_once < graph.batch:
            size = math.prod(self._whole.input_shape)
            count = size * graph.at_once
            images = self.plan.buffer(graph.dtype.itemsize * count)
            arguments = [self._input_buffer, images, first_image * size, count, *_quantisation(self._input)]
            reading = self._kernel("read_input", self._input, arguments, count, 1)
            if self._times_input:
                graph.append(len(graph.layers) + 1, [reading])
            else:
                self._feeding.append(reading)
        result = self.plan.buffer(graph.dtype.itemsize * graph.at_once * math.prod(graph.layers[-1].layer.output))
        self._results.append(result)
        graph.add_layers(images, result)
        graph.append(len(graph.layers), [self._write(result, first_image)])

    def _write(self, result: Buffer, first_image: int) -> Launch:
        graph, ending = self.graph, self._whole.softmax
        size = math.prod(self._whole.output_shape)
        length = ending.length if ending else size
        pitch = length + math.prod(graph.layers[-1].layer.output) - size
        rows = graph.at_once * size // length
        arguments = [result, self.output_buffer, first_image * size, length, pitch, *_quantisation(self._output)]
        if ending:
            return self._kernel("write_softmax", self._output, [*arguments, ending.beta], 1, rows)
        return self._kernel("write_output", self._output, arguments, length, rows)

    def _kernel(self, name: str, tensor: Tensor, arguments: list[Any], columns: int, rows: int) -> Launch:
        """A kernel of opencl_ends.cl. On a CPU, one work-item covers a row."""
        if tensor.dtype.name not in _TYPES:
            raise Unsupported(f"opencl has no inputs or outputs of type {tensor.dtype}, which {tensor.name} has")
        defines: dict[str, object] = {"TYPE": _TYPES[tensor.dtype.name], "IS_QUANTISED": int(tensor.dtype.kind != "f")}
        defines |= storage_defines(self.graph.precision)
        family = family_of(self.plan.device)
        items, group, defines["WIDTH"] = [columns, rows], [256 if family.form == "desktop" else 64], 1
        if family.form == "cpu":
            items, group, defines["WIDTH"] = [1, rows], [1], family.vector_width
        return self.plan.kernel(source(_KERNELS), name, arguments, items, group, defines, may_shrink=True)

    def check_layers(self) -> None:
        """Add a check of each layer's kernel alone, where the layers hold halves."""
        if self.graph.precision != "fp32":
            check_layers(self.graph)
            self._check_softmax()

    def _check_softmax(self) -> None:
        """Where logits are halves, their own error would hide one of the softmax's. This overwrites them."""
        graph, ending = self.graph, self._whole.softmax
        if not ending or self._output.dtype != np.float32:
            return
        width = math.prod(graph.layers[-1].layer.output)
        logits = np.random.default_rng(0).uniform(-4, 4, (graph.at_once, width)).astype(graph.dtype)
        rows = logits[:, : math.prod(self._whole.output_shape)].reshape(-1, ending.length)
        self.plan.load(self._results[0], self.plan.data(logits, "examples"))
        self.plan.poison(self.output_buffer)
        self.plan.run([self._write(self._results[0], 0)])
        expected = self.plan.data(softmax(np.float32(ending.beta) * rows.astype(np.float32)), "examples")
        self.plan.expect("softmax", self.output_buffer, expected, 1e-9, relative=RELATIVE_TOLERANCE)

    def save_both_ways(self) -> None:
        """Add an inference by the merged launch and one by separate launches, for `check_both_ways`.

        Call it before any other inference, whose tensors could stand in for those of a faulty stage.
        """
        for name, launches in (("merged", self.merged()), ("separate", self.launches)):
            self.poison()
            self.plan.run(launches)
            for result in self._results:
                self.plan.save(name, result, result.size)

    def check_both_ways(self, saved: Mapping[str, bytes]) -> None:
        """Raise `WrongResult` unless the merged launch gave what the launches gave, whose kernels are checked alone."""
        separate, merged = (
            np.frombuffer(saved[name], self.graph.dtype).astype(np.float32) for name in ("separate", "merged")
        )
        scale = np.abs(separate[np.isfinite(separate) & (separate != PADDING_LOGIT)]).max(initial=0)
        if not np.allclose(merged, separate, rtol=0, atol=_MERGED_TOLERANCE * scale, equal_nan=True):
            raise WrongResult("the layers give another result in one launch than in a launch each")

    def expect_logits(self, logits: Floats) -> None:
        """Add a check of a classifier's logits in the last inference, against a row for each image of the batch."""
        graph = self.graph
        tolerance = logit_tolerance(self.plan.device, graph.precision) * float(np.abs(logits).max())
        padding = graph.layers[-1].layer.output[2] - logits.shape[1]
        padded = np.pad(logits, [(0, 0), (0, padding)], constant_values=PADDING_LOGIT)
        for result, rows in zip(self._results, np.split(padded, len(self._results)), strict=True):
            reference = self.plan.data(rows, "expected", transient=True)
            self.plan.expect("the logits", result, reference, tolerance, dtype=graph.dtype)

    def poison(self) -> None:
        """Fill the outputs with wrong values, so that an inference that does not write them fails its check."""
        for buffer in (*self._results, self.output_buffer):
            self.plan.poison(buffer)

    def feed(self, values: NDArray[Any], *, transient: bool = True) -> None:
        """Put an input on the device."""
        # A load repeats data that is too short, which would hide the mistake.
        assert (values.shape, values.dtype) == (self._input.shape, self._input.dtype)
        if values.dtype.kind == "f":
            as_stored(values, self.graph.precision, f"the values of {self._input.name}")  # refuses too large ones
        self.plan.load(self._input_buffer, self.plan.data(_without_repeats(values), "inputs", transient=transient))
        if self._feeding:
            self.plan.run(self._feeding)
        self.poison()

    def profile_rows(self, launch_ms: list[list[float]]) -> list[dict[str, Any]]:
        """A row for each layer and for each end of the model, from each pass's times of the launches."""
        graph = self.graph
        rows = graph.profile_rows(launch_ms)
        if len(graph.layers) + 1 in graph.owners:
            size = "x".join(map(str, self._whole.input_shape))
            rows.insert(0, {**rows.pop(), "layer": "input", "type": "input", "output": size})
        if not self._whole.softmax:
            rows[-1] |= {"layer": "output", "type": "output"}
        return rows


def _quantisation(tensor: Tensor) -> tuple[float, float]:
    return float(tensor.scale), float(tensor.zero_point)


def _without_repeats(batch: NDArray[Any]) -> NDArray[Any]:
    """A batch less the repeats that fill a short one, which a load puts back. All batch sizes then send one file."""
    for count in range(1, len(batch)):
        if batch[count].tobytes() == batch[0].tobytes() and batch[count:].tobytes() == batch[:-count].tobytes():
            return batch[:count]
    return batch
