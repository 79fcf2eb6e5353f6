"""Reading a graph from a .tflite file."""

import dataclasses
import math
import struct
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import tflite

from ckflow.hooks import Unsupported
from ckflow.nn.formats.tflite_subgraph import UNBOUNDED, Operator, Range, Subgraph
from ckflow.nn.graph.layers import Graph, Layer, Size

_RANGES = {"NONE": UNBOUNDED, "RELU": (0.0, math.inf), "RELU6": (0.0, 6.0), "RELU_N1_TO_1": (-1.0, 1.0)}


@dataclass(frozen=True)
class Softmax:
    """A softmax over each run of `length` values, which are first multiplied by `beta`."""

    length: int
    beta: float


@dataclass(frozen=True)
class WholeGraph:
    """All that a file computes from its one input to its one output, in real numbers."""

    graph: Graph
    #: Follows the last layer.
    softmax: Softmax | None
    #: Without the batch axis.
    input_shape: tuple[int, ...]
    output_shape: tuple[int, ...]


def read_graph(path: Path) -> Graph:
    """The image classifier in a .tflite file as a float network, up to its logits.

    Raises `Unsupported` for anything else, with the operator's name where one is the cause.
    """
    graph = _read(path, saturates=False).graph
    if not graph.is_classifier:
        raise Unsupported(f"{path.name}: it does not end in a classifier")
    return graph


def read_whole_graph(path: Path) -> WholeGraph:
    """The network in a .tflite file, with each quantised tensor clamped to the range that its integers can hold.

    Raises `Unsupported`, with the operator's name where one is the cause.
    """
    return _read(path, saturates=True)


def _read(path: Path, *, saturates: bool) -> WholeGraph:
    try:
        return _Reader(Subgraph(path.read_bytes()), saturates).read()
    except Unsupported as error:
        raise Unsupported(f"{path.name}: {error.message}") from None
    except (struct.error, ValueError, TypeError, LookupError, AttributeError, ZeroDivisionError):
        raise Unsupported(f"{path.name} is damaged; download it again") from None


@dataclass(frozen=True)
class _Value:
    """What one of the file's tensors is in the graph."""

    #: The graph's tensor.
    number: int
    #: The values are known to lie within these.
    bounds: Range
    #: The zeros of a PAD above and to the left. They are never stored: the convolution that follows supplies them.
    padding: tuple[int, int] | None = None
    #: The size without those zeros.
    unpadded: Size | None = None
    softmax: Softmax | None = None


class _Reader:
    """Turns a file's operators into layers, one at a time."""

    def __init__(self, file: Subgraph, saturates: bool) -> None:
        self.file, self.saturates = file, saturates
        self.layers: list[Layer] = []
        self.values: dict[int, _Value] = {}
        #: The file's tensors that only tell a RESHAPE its shape, which the file also states.
        self.shapes: set[int] = set()
        self.handlers: dict[str, Callable[[Operator], _Value | None]] = {
            "CONV_2D": self._convolution,
            "DEPTHWISE_CONV_2D": self._convolution,
            "FULLY_CONNECTED": self._fully_connected,
            "AVERAGE_POOL_2D": self._average_pool,
            "MEAN": self._mean,
            "ADD": self._add,
            "PAD": self._pad,
            "SOFTMAX": self._softmax,
            **dict.fromkeys(["RELU", "RELU6", "RELU_N1_TO_1"], self._activation),
            **dict.fromkeys(["QUANTIZE", "DEQUANTIZE"], self._conversion),
            **dict.fromkeys(["RESHAPE", "SQUEEZE"], self._reshape),
            **dict.fromkeys(["SHAPE", "STRIDED_SLICE", "PACK"], self._shape_arithmetic),
        }

    def read(self) -> WholeGraph:
        file = self.file
        self._check_outline()
        self.values[file.inputs[0]] = _Value(0, file.bounds(file.inputs[0]))
        for operator in file.operators:
            try:
                if value := self.handlers[operator.kind](operator):
                    self.values[operator.output] = value
            except Unsupported as error:
                raise Unsupported(f"{operator.kind} {error.message}") from None
        result = self.values.get(file.outputs[0])
        if result and result.padding:
            raise Unsupported("PAD is supported only before a convolution")
        if not result or not self.layers or result.number != len(self.layers):
            kinds = ", ".join(dict.fromkeys(operator.kind for operator in file.operators))
            raise Unsupported(f"its output must come from a last convolution, dense layer or average; it has {kinds}")
        origin = "trained"
        if file.weight_type != "float32":
            origin += f", dequantised from {file.weight_type} and run in fp32"
        shapes = file.shape(file.inputs[0])[1:], file.shape(file.outputs[0])[1:]
        return WholeGraph(Graph(self.layers, origin), result.softmax, *shapes)

    def _check_outline(self) -> None:
        missing = sorted({operator.kind for operator in self.file.operators} - self.handlers.keys())
        if len(missing) == 1:
            raise Unsupported(f"the operator {missing[0]} is not supported")
        if missing:
            raise Unsupported(f"the operators {', '.join(missing)} are not supported")
        inputs, outputs = len(self.file.inputs), len(self.file.outputs)
        if (inputs, outputs) != (1, 1):
            raise Unsupported(f"only one input and one output are supported, and it has {inputs} and {outputs}")

    def _size(self, tensor: int) -> Size:
        """A tensor's height, width and channels. Layers treat each item of a batch alone."""
        shape = self.file.shape(tensor)
        if not 2 <= len(shape) <= 4 or shape[0] != self.file.shape(self.file.inputs[0])[0] or min(shape) < 1:
            raise Unsupported(f"needs tensors of 2 to 4 axes with the batch first, not {list(shape)}")
        height, width, channels = (1, 1, *shape[1:])[-3:]
        return height, width, channels

    def _value(self, tensor: int) -> _Value:
        if tensor not in self.values:
            raise Unsupported("is not supported on a constant, a shape, or a layer's output that an ADD also reads")
        return self.values[tensor]

    def _stored(self, tensor: int, *, may_be_padded: bool = False) -> _Value:
        """A value that a layer can read."""
        value = self._value(tensor)
        if value.softmax:
            raise Unsupported("is not supported after SOFTMAX")
        if value.padding and not may_be_padded:
            raise Unsupported("is not supported after PAD, which must lead to a convolution")
        return value

    def _bounds(self, operator: Operator, activation: str) -> Range:
        """The range that an operator's output is clamped to."""
        if activation not in _RANGES:
            raise Unsupported(f"with the activation {activation} is not supported")
        low, high = _RANGES[activation]
        least, most = self.file.bounds(operator.output)
        if self.saturates:
            return max(low, least), min(high, most)
        # Converters drop ReLU and ReLU6 from a quantised layer, and leave them to the range of its output.
        if least == 0 and abs(most - 6) < 0.01:
            return _RANGES["RELU6"]
        if least == 0 and activation == "NONE":
            return _RANGES["RELU"]
        return low, high

    def _append(self, layer: Layer) -> _Value:
        self.layers.append(layer)
        return _Value(len(self.layers), (layer.low, layer.high))

    def _clamped(self, value: _Value, operator: Operator, activation: str = "NONE") -> _Value:
        """A value within the range of an operator's output. That takes a layer, unless it is there already."""
        low, high = self._bounds(operator, activation)
        # Two quantisations of one range differ by up to a step.
        slack = 1.01 * self.file.step(operator.output)
        if low - slack <= value.bounds[0] and value.bounds[1] <= high + slack:
            return value
        if value.softmax or value.padding:
            raise Unsupported("is not supported where it narrows the range of a SOFTMAX or PAD")
        size = self._size(operator.output)
        ones, zeros = np.ones((1, 1, size[2]), np.float32), np.zeros(size[2], np.float32)
        return self._append(
            Layer("depthwise", value.number, size, size, weights=ones, bias=zeros, low=low, high=high, label="clamp")
        )

    def _with_bias(self, operator: Operator, layer: Layer, activation: str) -> _Value:
        """Append a layer, with its operator's bias and activation."""
        channels = layer.output[2]
        bias = np.zeros(channels, np.float32)
        if len(operator.inputs) > 2 and operator.inputs[2] >= 0:
            bias = self.file.constant(operator.inputs[2]).reshape(channels)
        low, high = self._bounds(operator, activation)
        return self._append(dataclasses.replace(layer, bias=bias, low=low, high=high))

    def _convolution(self, operator: Operator) -> _Value:
        is_dense = operator.kind == "CONV_2D"
        options = operator.options(tflite.Conv2DOptions if is_dense else tflite.DepthwiseConv2DOptions)
        source = self._stored(operator.inputs[0], may_be_padded=True)
        stored = self.file.constant(operator.inputs[1])
        weights = np.ascontiguousarray(stored.transpose(1, 2, 3, 0) if is_dense else stored[0])
        before = self._size(operator.inputs[0])
        window, stride = weights.shape[0], options.StrideH()
        is_square = weights.shape[1] == window and options.StrideW() == stride
        is_dilated = options.DilationHFactor() != 1 or options.DilationWFactor() != 1
        if not is_square or is_dilated or weights.shape[2] != before[2]:
            raise Unsupported("must be square, with no dilation, groups or depth multiplier")
        reach = 1 if options.Padding() == tflite.Padding.SAME else window
        after = (before[0] - reach) // stride + 1, (before[1] - reach) // stride + 1, weights.shape[-1]
        if after != self._size(operator.output):
            raise Unsupported("gives another shape than the file states")
        layer = Layer("conv" if is_dense else "depthwise", source.number, before, after, window, stride, weights)
        if source.padding and source.unpadded:
            if is_dense and window == stride == 1:
                raise Unsupported("of 1x1 is not supported after PAD")
            padding = layer.padding(0) + source.padding[0], layer.padding(1) + source.padding[1]
            layer = dataclasses.replace(layer, input=source.unpadded, explicit_padding=padding)
        return self._with_bias(operator, layer, operator.activation(options))

    def _fully_connected(self, operator: Operator) -> _Value:
        """A 1x1 convolution, of a column of pixels that each have as many channels as a row of the weights."""
        options = operator.options(tflite.FullyConnectedOptions)
        if options.WeightsFormat() != tflite.FullyConnectedOptionsWeightsFormat.DEFAULT:
            raise Unsupported("with shuffled weights is not supported")
        source = self._stored(operator.inputs[0])
        stored = self.file.constant(operator.inputs[1])
        channels, depth = stored.shape
        rows, left_over = divmod(math.prod(self._size(operator.inputs[0])), depth)
        if left_over or math.prod(self._size(operator.output)) != rows * channels:
            raise Unsupported("gives another shape than the file states")
        weights = np.ascontiguousarray(stored.T).reshape(1, 1, depth, channels)
        layer = Layer("conv", source.number, (rows, 1, depth), (rows, 1, channels), weights=weights)
        return self._with_bias(operator, layer, operator.activation(options))

    def _average_pool(self, operator: Operator) -> _Value:
        options = operator.options(tflite.Pool2DOptions)
        if (options.FilterHeight(), options.FilterWidth()) != self._size(operator.inputs[0])[:2]:
            raise Unsupported("is supported only over the whole image")
        return self._global_average(operator, operator.activation(options))

    def _mean(self, operator: Operator) -> _Value:
        rank = len(self.file.shape(operator.inputs[0]))
        axes = {int(axis) % rank for axis in self.file.stored(operator.inputs[1]).ravel()}
        if axes != set(range(1, rank - 1)):
            raise Unsupported("is supported only over all the axes between the batch and the channels")
        return self._global_average(operator, "NONE")

    def _global_average(self, operator: Operator, activation: str) -> _Value:
        source, before = self._stored(operator.inputs[0]), self._size(operator.inputs[0])
        after = (1, 1, before[2])
        if self._size(operator.output) != after:
            raise Unsupported("is supported only over the whole image")
        average = self._append(Layer("pool", source.number, before, after))
        return self._clamped(dataclasses.replace(average, bounds=source.bounds), operator, activation)

    def _add(self, operator: Operator) -> _Value:
        """A residual, which joins the layer before it."""
        earlier, latest = sorted(self._stored(tensor).number for tensor in operator.inputs)
        if len({self.file.shape(tensor) for tensor in (*operator.inputs, operator.output)}) > 1:
            raise Unsupported("is not supported on tensors of different shapes")
        if earlier == latest or latest != len(self.layers) or not self._takes_residual(operator):
            raise Unsupported("is supported only straight after a 1x1 convolution with no activation")
        low, high = self._bounds(operator, operator.activation(operator.options(tflite.AddOptions)))
        layer = dataclasses.replace(self.layers.pop(), residual=earlier, low=low, high=high)
        # The convolution's own output is no longer stored, so nothing else may read it.
        self.values = {tensor: value for tensor, value in self.values.items() if value.number != latest}
        return self._append(layer)

    def _takes_residual(self, operator: Operator) -> bool:
        last = self.layers[-1]
        if last.kind != "conv" or last.window != 1 or last.stride != 1 or last.residual is not None:
            return False
        if (last.low, last.high) == UNBOUNDED:
            return True
        # The range of a quantised output is no activation if it has both signs, and can be left out.
        (tensor,) = (tensor for tensor in operator.inputs if self.values[tensor].number == len(self.layers))
        return (last.low, last.high) == self.file.bounds(tensor) and last.low < 0 < last.high

    def _pad(self, operator: Operator) -> _Value:
        source, amounts = self._stored(operator.inputs[0]), self.file.stored(operator.inputs[1])
        if amounts.shape != (4, 2) or amounts[0].any() or amounts[3].any() or amounts.min() < 0:
            raise Unsupported("is supported only on the height and width of an image")
        if tuple(amounts.sum(axis=1) + self.file.shape(operator.inputs[0])) != self.file.shape(operator.output):
            raise Unsupported("gives another shape than the file states")
        padding = int(amounts[1, 0]), int(amounts[2, 0])
        return dataclasses.replace(source, padding=padding, unpadded=self._size(operator.inputs[0]))

    def _softmax(self, operator: Operator) -> _Value:
        softmax = Softmax(self._size(operator.inputs[0])[2], operator.options(tflite.SoftmaxOptions).Beta())
        return _Value(self._stored(operator.inputs[0]).number, (0.0, 1.0), softmax=softmax)

    def _activation(self, operator: Operator) -> _Value:
        return self._clamped(self._value(operator.inputs[0]), operator, operator.kind)

    def _conversion(self, operator: Operator) -> _Value | None:
        """QUANTIZE or DEQUANTIZE. All is float here, so only a narrower range has an effect."""
        if operator.kind == "DEQUANTIZE" and self.file.is_constant(operator.inputs[0]):
            self.file.alias(operator.output, operator.inputs[0])
            return None
        return self._clamped(self._value(operator.inputs[0]), operator)

    def _reshape(self, operator: Operator) -> _Value:
        value = self._value(operator.inputs[0])
        if value.padding:
            raise Unsupported("is not supported after PAD, which must lead to a convolution")
        if math.prod(self._size(operator.inputs[0])) != math.prod(self._size(operator.output)):
            raise Unsupported("gives another shape than the file states")
        return value

    def _shape_arithmetic(self, operator: Operator) -> None:
        """The operators with which Keras works out a RESHAPE's shape, where the batch size is open."""
        for tensor in operator.inputs:
            if operator.kind != "SHAPE" and tensor not in self.shapes and not self.file.is_constant(tensor):
                raise Unsupported("is supported only to work out the shape for a RESHAPE")
        self.shapes.add(operator.output)
