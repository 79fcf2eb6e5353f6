"""Writing a graph as a float .tflite file, so that other libraries can run the very same network."""

import math
from collections.abc import Sequence
from typing import Any

import flatbuffers
import numpy as np
import tflite
from numpy.typing import NDArray

from ckflow.nn.graph.layers import Graph, Layer

_ACTIVATIONS = {
    (-math.inf, math.inf): "NONE",
    (0.0, math.inf): "RELU",
    (0.0, 6.0): "RELU6",
    (-1.0, 1.0): "RELU_N1_TO_1",
}


def tflite_bytes(graph: Graph, batch: int = 1) -> bytes:
    """The content of a .tflite file for a graph, with a softmax at its end."""
    file = _Writer()
    tensors = [file.tensor([batch, *graph.layers[0].input])]
    for layer in graph.layers:
        tensors.append(_write_layer(file, layer, tensors, [batch, *layer.output]))
    shape = [batch, graph.classes]
    logits = file.operator(
        "RESHAPE", [tensors[-1], file.constant(np.array([-1, *shape[1:]], np.int32))], shape, "Reshape"
    )
    return file.finish(file.operator("SOFTMAX", [logits], shape, "Softmax", Beta=1.0))


def _write_layer(file: "_Writer", layer: Layer, tensors: list[int], shape: list[int]) -> int:
    strides = {"StrideH": layer.stride, "StrideW": layer.stride}
    source = _reshaped(file, tensors[layer.source], [shape[0], *layer.input])
    if layer.weights is None or layer.bias is None:
        window = {"FilterHeight": layer.input[0], "FilterWidth": layer.input[1], "Padding": tflite.Padding.VALID}
        return file.operator("AVERAGE_POOL_2D", [source], shape, "Pool2D", **strides, **window)
    activation = {
        "FusedActivationFunction": getattr(tflite.ActivationFunctionType, _ACTIVATIONS[layer.low, layer.high])
    }
    own = dict(activation) if layer.residual is None else {}
    if layer.explicit_padding or layer.output[:2] != tuple(math.ceil(side / layer.stride) for side in layer.input[:2]):
        margins = np.array([(0, 0), layer.margins(0), layer.margins(1), (0, 0)], np.int32)
        padded_shape = (margins.sum(axis=1) + file.shapes[source]).tolist()
        source = file.operator("PAD", [source, file.constant(margins)], padded_shape, "Pad")
        own["Padding"] = tflite.Padding.VALID
    weights = layer.weights.transpose(3, 0, 1, 2) if layer.kind == "conv" else layer.weights[np.newaxis]
    inputs = [source, file.constant(weights), file.constant(layer.bias)]
    if layer.kind == "depthwise":
        return file.operator("DEPTHWISE_CONV_2D", inputs, shape, "DepthwiseConv2D", DepthMultiplier=1, **strides, **own)
    result = file.operator("CONV_2D", inputs, shape, "Conv2D", **strides, **own)
    if layer.residual is None:
        return result
    return file.operator("ADD", [result, _reshaped(file, tensors[layer.residual], shape)], shape, "Add", **activation)


def _reshaped(file: "_Writer", tensor: int, shape: list[int]) -> int:
    if file.shapes[tensor] == shape:
        return tensor
    return file.operator("RESHAPE", [tensor, file.constant(np.array([-1, *shape[1:]], np.int32))], shape, "Reshape")


class _Writer:
    def __init__(self) -> None:
        self.builder = flatbuffers.Builder()
        self.buffers = [self._table("Buffer")]
        self.tensors: list[int] = []
        self.shapes: list[list[int]] = []
        self.operators: list[int] = []
        self.kinds: dict[str, int] = {}

    def _table(self, kind: str, **fields: object) -> int:
        getattr(tflite, f"{kind}Start")(self.builder)
        for name, value in fields.items():
            getattr(tflite, f"{kind}Add{name}")(self.builder, value)
        return int(getattr(tflite, f"{kind}End")(self.builder))

    def _numbers(self, values: Sequence[int]) -> int:
        return int(self.builder.CreateNumpyVector(np.array(values, np.int32)))

    def _tables(self, offsets: Sequence[int]) -> int:
        self.builder.StartVector(4, len(offsets), 4)
        for offset in reversed(offsets):
            self.builder.PrependUOffsetTRelative(offset)
        return int(self.builder.EndVector())

    def tensor(self, shape: Sequence[int], **fields: object) -> int:
        self.tensors.append(self._table("Tensor", Shape=self._numbers(shape), **fields))
        self.shapes.append(list(shape))
        return len(self.tensors) - 1

    def constant(self, values: NDArray[Any]) -> int:
        self.builder.Prep(16, values.nbytes)
        self.buffers.append(self._table("Buffer", Data=self.builder.CreateByteVector(values.tobytes())))
        kind = tflite.TensorType.INT32 if values.dtype == np.int32 else tflite.TensorType.FLOAT32
        return self.tensor(values.shape, Type=kind, Buffer=len(self.buffers) - 1)

    def operator(self, kind: str, inputs: list[int], shape: list[int], options: str, **fields: object) -> int:
        output = self.tensor(shape)
        self.operators.append(
            self._table(
                "Operator",
                OpcodeIndex=self.kinds.setdefault(kind, len(self.kinds)),
                Inputs=self._numbers(inputs),
                Outputs=self._numbers([output]),
                BuiltinOptionsType=getattr(tflite.BuiltinOptions, f"{options}Options"),
                BuiltinOptions=self._table(f"{options}Options", **fields),
            )
        )
        return output

    def finish(self, output: int) -> bytes:
        subgraph = self._table(
            "SubGraph", Tensors=self._tables(self.tensors), Operators=self._tables(self.operators),
            Inputs=self._numbers([0]), Outputs=self._numbers([output]),
        )  # fmt: skip
        numbers = [getattr(tflite.BuiltinOperator, kind) for kind in self.kinds]
        codes = [self._table("OperatorCode", DeprecatedBuiltinCode=number, BuiltinCode=number) for number in numbers]
        model = self._table(
            "Model", Version=3, OperatorCodes=self._tables(codes), Subgraphs=self._tables([subgraph]),
            Buffers=self._tables(self.buffers),
        )  # fmt: skip
        self.builder.Finish(model, b"TFL3")
        return bytes(self.builder.Output())
