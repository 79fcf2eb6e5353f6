"""Reading the signatures of a .tflite file: their inputs, outputs and precision."""

import contextlib
import mmap
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tflite

from ckflow.hooks import InputError, Unsupported

from .model import TABLE_TYPES, Signature, Tensor, precision_of, type_names, widened

_TYPE_NAMES = {code: name.lower() for name, code in vars(tflite.TensorType).items() if name.isupper()}
# The schema has more types than the tflite package knows.
_TYPE_NAMES |= {19: "int2", 20: "uint4"}
_USUAL_TYPES = "bool float16 float32 float64 int8 int16 int32 int64 uint8 uint16 uint32 uint64".split()  # noqa: SIM905
_OPERATORS = tflite.BuiltinOperator
#: The operators that do most of a network's arithmetic. The second input of each holds its weights.
_WEIGHTED = (_OPERATORS.CONV_2D, _OPERATORS.DEPTHWISE_CONV_2D, _OPERATORS.FULLY_CONNECTED, _OPERATORS.BATCH_MATMUL)
#: The operators that look up rows, and which input of each holds its table.
_TABLE_AT = {_OPERATORS.GATHER: 0, _OPERATORS.EMBEDDING_LOOKUP: 1}
#: The operators that unpack stored weights.
_UNPACKING = (_OPERATORS.DEQUANTIZE, _OPERATORS.DENSIFY)
#: The operators whose output holds the same values as their first input.
_COPYING = (_OPERATORS.RESHAPE, _OPERATORS.CAST, _OPERATORS.EXPAND_DIMS, _OPERATORS.SQUEEZE)


def tflite_signature(path: Path, name: str = "") -> Signature:
    """One signature of a .tflite file or, with no name, its first subgraph. Raises `InputError` if it is damaged."""
    with _reading(path) as model:
        subgraph = _definitions(model)[name].SubgraphIndex() if name else 0
        return _Reader(path, model, subgraph).signature()


def signature_names(path: Path) -> list[str]:
    """The names of a .tflite file's signatures. Older files have none."""
    with _reading(path) as model:
        return list(_definitions(model))


def tensor_aliases(path: Path, name: str) -> tuple[list[str], list[str]]:
    """What a signature calls each input and each output of its subgraph, in the subgraph's order."""
    with _reading(path) as model:
        definition = _definitions(model)[name]
        graph = model.Subgraphs(definition.SubgraphIndex())
        inputs = _aliases(definition.Inputs, definition.InputsLength())
        outputs = _aliases(definition.Outputs, definition.OutputsLength())
        return (
            [inputs[graph.Inputs(index)] for index in range(graph.InputsLength())],
            [outputs[graph.Outputs(index)] for index in range(graph.OutputsLength())],
        )


def mapped_model(path: Path) -> Any:
    """A file's root table. The file is mapped, so that its weights are never read."""
    with path.open("rb") as file:
        return tflite.Model.GetRootAsModel(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), 0)


@contextlib.contextmanager
def _reading(path: Path) -> Iterator[Any]:
    """The file's root table. Damage shows as whatever error the flatbuffers library meets."""
    try:
        yield mapped_model(path)
    except (struct.error, ValueError, TypeError, LookupError, AttributeError, ArithmeticError):
        raise InputError(f"{path} is damaged or cut short.", "Download or export it again.") from None


def _definitions(model: Any) -> dict[str, Any]:
    found = {}
    for index in range(model.SignatureDefsLength()):
        definition = model.SignatureDefs(index)
        if name := definition.SignatureKey():
            found[name.decode()] = definition
    return found


def _aliases(entry_at: Any, count: int) -> dict[int, str]:
    return {entry_at(index).TensorIndex(): entry_at(index).Name().decode() for index in range(count)}


class _Reader:
    def __init__(self, path: Path, model: Any, subgraph: int) -> None:
        self.path, self.model, self.subgraph = path, model, subgraph
        if subgraph >= model.SubgraphsLength():
            raise ValueError("no such subgraph")
        self.graph = model.Subgraphs(subgraph)
        self.operators = [self.graph.Operators(index) for index in range(self.graph.OperatorsLength())]

    def signature(self) -> Signature:
        self._check_buffers()
        inputs = [self._tensor(self.graph.Inputs(index)) for index in range(self.graph.InputsLength())]
        outputs = [self._tensor(self.graph.Outputs(index)) for index in range(self.graph.OutputsLength())]
        if not outputs:
            raise ValueError("no outputs")
        precision, weight_type, activation_type = self._layer_types()
        # Most files declare a batch of 1, which the runtime can resize.
        return Signature(
            tuple(inputs),
            tuple(outputs),
            precision,
            {},
            can_resize_batch=True,
            weight_type=weight_type,
            subgraph=self.subgraph,
            activation_type=activation_type,
        )

    def _check_buffers(self) -> None:
        size = self.path.stat().st_size
        for index in range(self.model.BuffersLength()):
            buffer = self.model.Buffers(index)
            # This fails if the data runs past the file's end. Large files hold it by offset instead.
            buffer.DataAsNumpy()
            if buffer.Offset() + buffer.Size() > size:
                raise ValueError("cut short")

    def _kind(self, operator: Any) -> int:
        if operator.OpcodeIndex() >= self.model.OperatorCodesLength():
            raise ValueError("no such operator")
        return int(self.model.OperatorCodes(operator.OpcodeIndex()).BuiltinCode())

    def _type(self, index: int) -> str:
        # The flatbuffers library would read whatever lies past the end of the list.
        if not 0 <= index < self.graph.TensorsLength():
            raise ValueError("no such tensor")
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

    def _layer_types(self) -> tuple[str, str, str]:
        """The types of the arithmetic, of the stored weights, and of what the weighted layers are given."""
        computed, stored, given = [], [], []
        sources: dict[int, int] = {}
        for operator in self.operators:
            kind = self._kind(operator)
            if kind in _UNPACKING:
                sources[operator.Outputs(0)] = sources.get(operator.Inputs(0), operator.Inputs(0))
            elif kind in _WEIGHTED:
                activations, weights = self._type(operator.Inputs(0)), self._type(operator.Inputs(1))
                given.append(activations)
                # With dynamic-range quantisation, floats pass between layers that multiply in integers.
                if activations.startswith("float") and "int" in weights:
                    computed.append(widened(weights))
                else:
                    computed.append(activations)
                source = sources.get(operator.Inputs(1), operator.Inputs(1))
                if self._is_constant(source):
                    stored.append(self._type(source))
            elif kind in _TABLE_AT:
                table = operator.Inputs(_TABLE_AT[kind])
                table = sources.get(table, table)
                if self._is_embedding_table(table):
                    stored.append(self._type(table))
        return precision_of(computed or [self._type(self.graph.Outputs(0))]), type_names(stored), type_names(given)

    def _is_embedding_table(self, index: int) -> bool:
        if not self._type(index).startswith(TABLE_TYPES):
            return False
        return self.graph.Tensors(index).ShapeLength() > 1 and self._is_constant(index)

    def _is_constant(self, index: int) -> bool:
        buffer = self.model.Buffers(self.graph.Tensors(index).Buffer())
        return bool(buffer.DataLength() or buffer.Offset() > 1)
