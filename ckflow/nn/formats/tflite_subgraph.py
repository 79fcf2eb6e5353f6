"""The operators, shapes and constants of a .tflite file's main subgraph."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import tflite
from numpy.typing import NDArray

from ckflow.hooks import Unsupported
from ckflow.nn.graph.layers import Floats

#: The least and the greatest value.
Range = tuple[float, float]
UNBOUNDED = (-math.inf, math.inf)
_TYPES = ("float32", "float16", "uint8", "int8", "int16", "int32", "int64")


def _name(enumeration: type, code: int) -> str:
    return next((name for name, value in vars(enumeration).items() if value == code), str(code))


@dataclass(frozen=True)
class Operator:
    """One operator, with the numbers of its tensors. An optional input that is left out is -1."""

    kind: str
    inputs: list[int]
    #: The first output.
    output: int
    options_table: Any

    def options(self, kind: Any) -> Any:
        """The operator's options, as the schema's class `kind`."""
        if self.options_table is None:
            raise Unsupported("is not supported without its options")
        options = kind()
        options.Init(self.options_table.Bytes, self.options_table.Pos)
        return options

    @staticmethod
    def activation(options: Any) -> str:
        """The name of the fused activation in some options."""
        return _name(tflite.ActivationFunctionType, options.FusedActivationFunction())


class Subgraph:
    """The first subgraph of a file. Damage shows as whatever error the flatbuffers library meets."""

    def __init__(self, content: bytes) -> None:
        self._content = content
        self._model = tflite.Model.GetRootAsModel(content, 0)
        self._subgraph = subgraph = self._model.Subgraphs(0)
        self._aliases: dict[int, int] = {}
        self.inputs: list[int] = subgraph.InputsAsNumpy().tolist()
        self.outputs: list[int] = subgraph.OutputsAsNumpy().tolist()
        self.operators = [self._operator(subgraph.Operators(index)) for index in range(subgraph.OperatorsLength())]
        #: The type that the weights read so far are stored in.
        self.weight_type = "float32"

    def _operator(self, operator: Any) -> Operator:
        code = self._model.OperatorCodes(operator.OpcodeIndex())
        kind = _name(tflite.BuiltinOperator, code.BuiltinCode())
        if kind == "CUSTOM":
            kind = f"{code.CustomCode().decode(errors='replace')} (custom)"
        inputs = [operator.Inputs(index) for index in range(operator.InputsLength())]
        output = operator.Outputs(0) if operator.OutputsLength() else -1
        return Operator(kind, inputs, output, operator.BuiltinOptions())

    def alias(self, tensor: int, constant: int) -> None:
        """Let a tensor stand for a constant, as the output of a DEQUANTIZE of weights does."""
        self._aliases[tensor] = constant

    def _tensor(self, tensor: int) -> Any:
        return self._subgraph.Tensors(self._aliases.get(tensor, tensor))

    def _dtype(self, tensor: int) -> np.dtype[Any]:
        name = _name(tflite.TensorType, self._tensor(tensor).Type())
        if name.lower() not in _TYPES:
            raise Unsupported(f"of type {name} is not supported")
        return np.dtype(name.lower())

    def shape(self, tensor: int) -> tuple[int, ...]:
        """A tensor's shape. An open axis has the size that the converter put there, which is 1."""
        table = self._tensor(tensor)
        return tuple(table.Shape(axis) for axis in range(table.ShapeLength()))

    def step(self, tensor: int) -> float:
        """The gap between neighbouring values of a quantised tensor. 0 for floats."""
        dtype, quantisation = self._dtype(tensor), self._tensor(tensor).Quantization()
        if dtype.kind == "f":
            return 0
        if not quantisation or quantisation.ScaleLength() != 1:
            raise Unsupported(f"a tensor of type {dtype} is supported only if it is quantised, with one scale")
        return float(quantisation.Scale(0))

    def bounds(self, tensor: int) -> Range:
        """The real values that a tensor can hold."""
        if not (step := self.step(tensor)):
            return UNBOUNDED
        limits, zero_point = np.iinfo(self._dtype(tensor)), self._tensor(tensor).Quantization().ZeroPoint(0)
        return step * (limits.min - zero_point), step * (limits.max - zero_point)

    def is_constant(self, tensor: int) -> bool:
        """Whether the file holds a tensor's values."""
        buffer = self._model.Buffers(self._tensor(tensor).Buffer())
        return bool(buffer.DataLength() or buffer.Offset() > 1)

    def stored(self, tensor: int) -> NDArray[Any]:
        """A constant as it is stored."""
        table = self._tensor(tensor)
        if not self.is_constant(tensor) or table.Sparsity():
            raise Unsupported("is supported only with constant, dense weights and parameters")
        buffer = self._model.Buffers(table.Buffer())
        if buffer.DataLength():
            content = buffer.DataAsNumpy()
        else:  # stored after the flatbuffer
            content = np.frombuffer(self._content, np.uint8, buffer.Size(), buffer.Offset())
        return np.asarray(content.view(self._dtype(tensor)).reshape(self.shape(tensor)))

    def constant(self, tensor: int) -> Floats:
        """A constant's real values. It may be quantised as a whole or by channel."""
        values = self.stored(tensor)
        if values.itemsize < 4:
            self.weight_type = values.dtype.name
        if values.dtype.kind == "f":
            return np.asarray(values, np.float32)
        quantisation = self._tensor(tensor).Quantization()
        if not quantisation or not quantisation.ScaleLength():
            raise Unsupported(f"is not supported with {values.dtype} weights that have no scale")
        along = [1] * values.ndim
        along[min(quantisation.QuantizedDimension(), values.ndim - 1)] = -1
        zero_points = quantisation.ZeroPointAsNumpy().reshape(along)
        return np.asarray((values - zero_points) * quantisation.ScaleAsNumpy().reshape(along), np.float32)
