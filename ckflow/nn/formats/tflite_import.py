"""Reading a graph from a .tflite file."""

import dataclasses
import math
import struct
from pathlib import Path
from typing import Any

import numpy as np
import tflite

from ckflow.hooks import Unsupported
from ckflow.nn.graph.layers import Floats, Graph, Layer, Size

_TYPES = {"FLOAT32": np.float32, "UINT8": np.uint8, "INT8": np.int8, "INT32": np.int32}
_RANGES = {"NONE": (-math.inf, math.inf), "RELU": (0.0, math.inf), "RELU6": (0.0, 6.0), "RELU_N1_TO_1": (-1.0, 1.0)}
#: These change only how a tensor is described, which does not matter once all is float.
_RELABELLING = ("RESHAPE", "SQUEEZE", "QUANTIZE", "DEQUANTIZE")


def read_graph(path: Path) -> Graph:
    """The graph in a .tflite file, with its weights in fp32. Raises `Unsupported` for an unknown operator."""
    try:
        return _Reader(path.read_bytes()).graph()
    except Unsupported as error:
        raise Unsupported(f"{path.name}: {error.message}") from None
    except (struct.error, ValueError, TypeError, LookupError, AttributeError):
        raise Unsupported(f"{path.name} is damaged; download it again") from None


def _name(enumeration: type, code: int) -> str:
    return next((name for name, value in vars(enumeration).items() if value == code), str(code))


class _Reader:
    def __init__(self, content: bytes) -> None:
        self.model = tflite.Model.GetRootAsModel(content, 0)
        self.subgraph = self.model.Subgraphs(0)
        self.layers: list[Layer] = []
        #: Our tensor for each of the file's.
        self.tensors = {self.subgraph.Inputs(0): 0}
        self.stored_as = "float32"

    def graph(self) -> Graph:
        for index in range(self.subgraph.OperatorsLength()):
            operator = self.subgraph.Operators(index)
            kind = _name(tflite.BuiltinOperator, self.model.OperatorCodes(operator.OpcodeIndex()).BuiltinCode())
            if kind in ("CONV_2D", "DEPTHWISE_CONV_2D"):
                self.layers.append(self._convolution(operator, kind == "CONV_2D"))
            elif kind == "AVERAGE_POOL_2D":
                self.layers.append(self._pool(operator))
            elif kind == "ADD":
                self.layers[-1] = self._with_residual(operator)
            elif kind != "SOFTMAX" and (kind not in _RELABELLING or operator.Inputs(0) not in self.tensors):
                raise Unsupported(f"the operator {kind} is not supported")
            relabels = kind in _RELABELLING
            self.tensors[operator.Outputs(0)] = self.tensors[operator.Inputs(0)] if relabels else len(self.layers)
        if self.layers[-1].kind != "conv" or self.layers[-1].output[:2] != (1, 1):
            raise Unsupported("it does not end in a classifier")
        if self.stored_as == "float32":
            return Graph(self.layers, "trained")
        return Graph(self.layers, f"trained, dequantised from {self.stored_as} and run in fp32")

    def _size(self, tensor: int) -> Size:
        _, height, width, channels = self.subgraph.Tensors(tensor).ShapeAsNumpy().tolist()
        return height, width, channels

    def _constant(self, index: int) -> Floats:
        tensor = self.subgraph.Tensors(index)
        if (kind := _name(tflite.TensorType, tensor.Type())) not in _TYPES:
            raise Unsupported(f"weights of type {kind} are not supported")
        values = self.model.Buffers(tensor.Buffer()).DataAsNumpy().view(_TYPES[kind]).reshape(tensor.ShapeAsNumpy())
        if kind == "FLOAT32":
            return np.asarray(values, np.float32)
        if kind != "INT32":
            self.stored_as = kind.lower()
        scale = tensor.Quantization()
        axis = min(scale.QuantizedDimension(), values.ndim - 1)
        along = [-1 if dimension == axis else 1 for dimension in range(values.ndim)]
        return np.asarray(
            (values - scale.ZeroPointAsNumpy().reshape(along)) * scale.ScaleAsNumpy().reshape(along), np.float32
        )

    def _options(self, operator: Any, kind: Any) -> Any:
        options = kind()
        options.Init(operator.BuiltinOptions().Bytes, operator.BuiltinOptions().Pos)
        return options

    def _range(self, operator: Any, options: Any) -> tuple[float, float]:
        activation = _name(tflite.ActivationFunctionType, options.FusedActivationFunction())
        if activation not in _RANGES:
            raise Unsupported(f"the activation {activation} is not supported")
        # Older converters drop ReLU6 from a quantised layer, and leave it to the output's range of 0 to 6.
        scale = self.subgraph.Tensors(operator.Outputs(0)).Quantization()
        if scale and scale.ScaleLength() and scale.ZeroPoint(0) == 0 and abs(scale.Scale(0) * 255 - 6) < 0.01:
            return _RANGES["RELU6"]
        return _RANGES[activation]

    def _convolution(self, operator: Any, is_dense: bool) -> Layer:
        options = self._options(operator, tflite.Conv2DOptions if is_dense else tflite.DepthwiseConv2DOptions)
        stored = self._constant(operator.Inputs(1))
        weights = np.ascontiguousarray(stored.transpose(1, 2, 3, 0) if is_dense else stored[0])
        before, after = self._size(operator.Inputs(0)), self._size(operator.Outputs(0))
        is_square = weights.shape[0] == weights.shape[1] and options.StrideH() == options.StrideW()
        if (
            not is_square
            or options.DilationHFactor() != 1
            or options.DilationWFactor() != 1
            or weights.shape[2] != before[2]
        ):
            raise Unsupported("convolutions must be square, with no dilation, groups or depth multiplier")
        return Layer(
            "conv" if is_dense else "depthwise", self.tensors[operator.Inputs(0)], before, after, weights.shape[0],
            options.StrideH(), weights, self._constant(operator.Inputs(2)), None, *self._range(operator, options),
        )  # fmt: skip

    def _pool(self, operator: Any) -> Layer:
        options = self._options(operator, tflite.Pool2DOptions)
        before = self._size(operator.Inputs(0))
        window = options.FilterHeight(), options.FilterWidth()
        after = self._size(operator.Outputs(0))
        if window != before[:2] or after[:2] != (1, 1):
            raise Unsupported("AVERAGE_POOL_2D is supported only over the whole image")
        return Layer("pool", self.tensors[operator.Inputs(0)], before, (1, 1, before[2]))

    def _with_residual(self, operator: Any) -> Layer:
        earlier, latest = sorted(self.tensors[operator.Inputs(side)] for side in (0, 1))
        last = self.layers[-1]
        is_plain = last.kind == "conv" and last.window == last.stride == 1 and (last.low, last.high) == _RANGES["NONE"]
        if not is_plain or latest != len(self.layers) or last.residual is not None:
            raise Unsupported("ADD is supported only straight after a 1x1 convolution with no activation")
        low, high = self._range(operator, self._options(operator, tflite.AddOptions))
        return dataclasses.replace(last, residual=earlier, low=low, high=high)
