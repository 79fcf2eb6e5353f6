"""Reading the inputs, outputs and precision of a .tflite file."""

import struct
from pathlib import Path
from typing import Any

import numpy as np
import tflite

from ckflow.hooks import InputError, Unsupported

from .model import Signature, Tensor, precision_of

_TYPE_NAMES = {code: name.lower() for name, code in vars(tflite.TensorType).items() if name.isupper()}
_USUAL_TYPES = "bool float16 float32 float64 int8 int16 int32 int64 uint8 uint16 uint32 uint64".split()  # noqa: SIM905
_OPERATORS = tflite.BuiltinOperator
#: The operators that do most of a network's arithmetic. The second input of each holds its weights.
_WEIGHTED = (_OPERATORS.CONV_2D, _OPERATORS.DEPTHWISE_CONV_2D, _OPERATORS.FULLY_CONNECTED, _OPERATORS.BATCH_MATMUL)
#: The operators whose output holds the same values as their first input.
_COPYING = (_OPERATORS.RESHAPE, _OPERATORS.CAST, _OPERATORS.EXPAND_DIMS, _OPERATORS.SQUEEZE)


def tflite_signature(path: Path) -> Signature:
    """The signature of a .tflite file. Raises `InputError` if it is damaged."""
    try:
        return _Reader(path).signature()
    except (struct.error, ValueError, TypeError, LookupError, AttributeError):
        raise InputError(f"{path} is damaged or cut short.", "Download or export it again.") from None


class _Reader:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.model = tflite.Model.GetRootAsModel(path.read_bytes(), 0)
        self.graph = self.model.Subgraphs(0)
        self.operators = [self.graph.Operators(index) for index in range(self.graph.OperatorsLength())]

    def signature(self) -> Signature:
        self._check_buffers()
        inputs = [self._tensor(self.graph.Inputs(index)) for index in range(self.graph.InputsLength())]
        outputs = [self._tensor(self.graph.Outputs(index)) for index in range(self.graph.OutputsLength())]
        if not outputs:
            raise ValueError("no outputs")
        return Signature(tuple(inputs), tuple(outputs), self._precision(), {})

    def _check_buffers(self) -> None:
        size = self.path.stat().st_size
        for index in range(self.model.BuffersLength()):
            buffer = self.model.Buffers(index)
            # This fails if the data runs past the file's end. Large files hold it by offset instead.
            buffer.DataAsNumpy()
            if buffer.Offset() + buffer.Size() > size:
                raise ValueError("cut short")

    def _kind(self, operator: Any) -> int:
        return int(self.model.OperatorCodes(operator.OpcodeIndex()).BuiltinCode())

    def _type(self, index: int) -> str:
        code = self.graph.Tensors(index).Type()
        return str(_TYPE_NAMES.get(code, f"number {code}"))

    def _tensor(self, index: int) -> Tensor:
        tensor, type_name = self.graph.Tensors(index), self._type(index)
        name = (tensor.Name() or b"").decode(errors="replace") or f"tensor{index}"
        if type_name not in _USUAL_TYPES:
            raise Unsupported(
                f"{self.path.name}: {name} has the type {type_name}; only numbers and booleans can be run"
            )
        shape = [tensor.ShapeSignature(axis) for axis in range(tensor.ShapeSignatureLength())]
        if not shape:
            shape = [tensor.Shape(axis) for axis in range(tensor.ShapeLength())]
        scale, zero_point = 0.0, 0
        quantisation = tensor.Quantization()
        if quantisation and quantisation.ScaleLength() and "int" in type_name:
            scale, zero_point = quantisation.Scale(0), quantisation.ZeroPoint(0)
        rows = self._table_rows(index) if "int" in type_name else 0
        return Tensor(name, np.dtype(type_name), tuple(shape), scale, zero_point, rows)

    def _table_rows(self, index: int) -> int:
        """The rows of the smallest table that a tensor indexes, or 0."""
        copies, rows = {index}, []
        for operator in self.operators:
            kind = self._kind(operator)
            if kind in _COPYING and operator.Inputs(0) in copies:
                copies.add(operator.Outputs(0))
            elif kind == _OPERATORS.EMBEDDING_LOOKUP and operator.Inputs(0) in copies:
                rows.append(self.graph.Tensors(operator.Inputs(1)).Shape(0))
            elif kind == _OPERATORS.GATHER and operator.Inputs(1) in copies:
                rows.append(self.graph.Tensors(operator.Inputs(0)).Shape(self._gather_axis(operator)))
        return int(min(rows, default=0))

    def _gather_axis(self, operator: Any) -> int:
        options, stored = tflite.GatherOptions(), operator.BuiltinOptions()
        if not stored:
            return 0
        options.Init(stored.Bytes, stored.Pos)
        return int(options.Axis() % self.graph.Tensors(operator.Inputs(0)).ShapeLength())

    def _precision(self) -> str:
        types = []
        for operator in self.operators:
            if self._kind(operator) in _WEIGHTED:
                activations, weights = self._type(operator.Inputs(0)), self._type(operator.Inputs(1))
                types.append(activations)
                # With dynamic-range quantisation, floats pass between layers that multiply in integers.
                if activations.startswith("float") and "int" in weights:
                    types.append(weights)
        if not types:
            types = [self._type(self.graph.Outputs(0))]
        return precision_of(types)
