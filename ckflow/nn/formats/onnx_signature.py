"""Reading the inputs, outputs, precision and external data of an .onnx file."""

from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError

from ckflow.hooks import InputError, Unsupported

from .model import TABLE_TYPES, Signature, Tensor, precision_of, type_names, widened

#: The operators that do most of a network's arithmetic, and which input of each holds its weights.
_WEIGHTS_AT = {
    "Conv": 1,
    "ConvTranspose": 1,
    "Gemm": 1,
    "MatMul": 1,
    "ConvInteger": 1,
    "MatMulInteger": 1,
    "QLinearConv": 3,
    "QLinearMatMul": 3,
    "QGemm": 3,
    "FusedConv": 1,
    "FusedMatMul": 1,
    "DynamicQuantizeMatMul": 1,
    "MatMulIntegerToFloat": 1,
    "Attention": 1,
    "QAttention": 1,
    "LSTM": 1,
    "GRU": 1,
    "DynamicQuantizeLSTM": 1,
}
#: The operators whose output holds the same values as their first input.
_COPYING = ("Cast", "Reshape", "Squeeze", "Unsqueeze", "Identity", "Flatten", "Transpose")


def onnx_signature(path: Path) -> Signature:
    """The signature of an .onnx file. Raises `InputError` if it is damaged, or if its external data is missing."""
    try:
        return _signature(path, _graph(path))
    # A file that parses may still lack an operator's input, or have a type or a number that means nothing.
    except (DecodeError, ValueError, TypeError, LookupError, AttributeError):
        raise InputError(
            f"{path} is damaged, cut short or not an ONNX model.", "Download or export it again."
        ) from None


def packed_products(path: Path) -> dict[str, bool]:
    """For each MatMulNBits node of a file, by its name in ONNX Runtime's profile, whether it asks for int8."""
    found = {}
    for number, node in enumerate(_nodes(_graph(path))):
        if node.op_type == "MatMulNBits":
            found[node.name or f"MatMulNBits_{number}"] = _asks_for_int8(node)
    return found


def _graph(path: Path) -> Any:
    model = onnx.load(path, format="protobuf", load_external_data=False)
    if not model.graph.output or not model.opset_import:
        raise ValueError("no outputs or no operator set")
    return model.graph


def _signature(path: Path, graph: Any) -> Signature:
    constants = {tensor.name: tensor for tensor in graph.initializer}
    # Old exporters list the weights among the inputs.
    fed = [value for value in graph.input if value.name not in constants]
    axis_names = {}
    for value in fed:
        if value.type.HasField("tensor_type") and not value.type.tensor_type.HasField("shape"):
            raise InputError(f"{path}: the input {value.name} has no shape.", "Export the model with its inputs' axes.")
        for axis, size in enumerate(value.type.tensor_type.shape.dim):
            if size.dim_param:
                axis_names[value.name, axis] = _text(size.dim_param)
    inputs = tuple(_tensor(path, value, _table_rows(graph, constants, value.name)) for value in fed)
    outputs = tuple(_tensor(path, value, 0) for value in graph.output)
    computed, stored = _layer_types(graph)
    precision = precision_of(computed or [outputs[0].dtype.name])
    external_files = _external_files(path, graph)
    return Signature(inputs, outputs, precision, axis_names, external_files, weight_type=type_names(stored))


def _tensor(path: Path, value: Any, table_rows: int) -> Tensor:
    declared = value.type.tensor_type
    if not value.type.WhichOneof("value"):
        raise ValueError("no type")
    if declared.elem_type not in onnx.helper.get_all_tensor_dtypes():
        raise Unsupported(f"{path.name}: {value.name} is not a tensor, and sequences and maps cannot be run")
    dtype = np.dtype(onnx.helper.tensor_dtype_to_np_dtype(declared.elem_type))
    if dtype.kind not in "biuf" or dtype.isbuiltin != 1:
        type_name = onnx.TensorProto.DataType.Name(declared.elem_type).lower()
        raise Unsupported(f"{path.name}: {value.name} has the type {type_name}, which cannot be an input or output")
    shape = tuple(size.dim_value if size.dim_value > 0 else -1 for size in declared.shape.dim)
    return Tensor(_text(value.name), dtype, shape, table_rows=table_rows)


def _text(name: object) -> str:
    # Protobuf gives bytes for a name that is not UTF-8.
    if not isinstance(name, str):
        raise TypeError("not text")
    return name


def _table_rows(graph: Any, constants: dict[str, Any], name: str) -> int:
    """The rows of the smallest table that an input indexes, or 0."""
    copies, rows = {name}, []
    for node in graph.node:
        if node.op_type in _COPYING and copies.intersection(node.input[:1]):
            copies.update(node.output)
        elif (
            node.op_type in ("Gather", "GatherBlockQuantized")
            and copies.intersection(node.input[1:])
            and node.input[0] in constants
        ):
            axis = _integer(node, "axis", _integer(node, "gather_axis", 0))
            rows.append(constants[node.input[0]].dims[axis])
    return int(min(rows, default=0))


def _layer_types(graph: Any) -> tuple[list[str], list[str]]:
    """For the layers that have weights, the types that they compute in, and those that the weights are stored in."""
    stored_as: dict[str, str] = {}
    # A constant with one axis is more likely a shape or a list of indices than an embedding table.
    tables: set[str] = set()
    for inner in _graphs(graph):
        stored_as |= {tensor.name: _type_name(tensor.data_type) for tensor in inner.initializer}
        tables |= {tensor.name for tensor in inner.initializer if len(tensor.dims) > 1}
    # What a layer is given differs from what is stored after a Cast.
    given_as = dict(stored_as)
    computed, stored = [], []
    for node in _nodes(graph):
        kind = node.op_type
        if kind == "Constant" and node.attribute[0].name == "value":
            stored_as[node.output[0]] = given_as[node.output[0]] = _type_name(node.attribute[0].t.data_type)
            if len(node.attribute[0].t.dims) > 1:
                tables.add(node.output[0])
        # A layer between DequantizeLinear and QuantizeLinear stands for one that computes in integers.
        elif kind in (*_COPYING, "DequantizeLinear") and node.input[0] in stored_as:
            stored_as[node.output[0]], given_as[node.output[0]] = stored_as[node.input[0]], given_as[node.input[0]]
            if node.input[0] in tables:
                tables.add(node.output[0])
            if kind == "Cast":
                given_as[node.output[0]] = _type_name(_integer(node, "to", 0))
        elif kind in ("Gather", "GatherBlockQuantized") and node.input[0] in tables:
            table_type = stored_as[node.input[0]]
            # This operator packs smaller integers into bytes.
            if kind == "GatherBlockQuantized" and table_type == "uint8":
                table_type = f"uint{_integer(node, 'bits', 4)}"
            if table_type.startswith(TABLE_TYPES):
                stored.append(table_type)
        elif kind == "MatMulNBits":
            stored.append(f"int{_integer(node, 'bits', 4)}")
            computed.append("int8" if _asks_for_int8(node) else given_as.get(node.input[2], "float32"))
        elif kind == "MatMulBnb4":
            stored.append("nf4" if _integer(node, "quant_type", 0) else "fp4")
            computed.append(given_as.get(node.input[2], "float32"))
        elif kind in _WEIGHTS_AT and (weights := node.input[_WEIGHTS_AT[kind]]) in stored_as:
            stored.append(stored_as[weights])
            computed.append(widened(given_as[weights]))
    return computed, stored


def _asks_for_int8(node: Any) -> bool:
    """At this level, MatMulNBits rounds its input to int8. At the others it unpacks its weights to floats."""
    return _integer(node, "accuracy_level", 0) == 4


def _integer(node: Any, name: str, default: int) -> int:
    return next((int(attribute.i) for attribute in node.attribute if attribute.name == name), default)


def _type_name(code: int) -> str:
    if code not in onnx.helper.get_all_tensor_dtypes():
        return f"type {code}"
    return str(onnx.helper.tensor_dtype_to_np_dtype(code).name)


def _graphs(graph: Any) -> Iterator[Any]:
    """A graph, and those in its branches and loops."""
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from _graphs(attribute.g)
            for inner in attribute.graphs:
                yield from _graphs(inner)


def _nodes(graph: Any) -> Iterator[Any]:
    for inner in _graphs(graph):
        yield from inner.node


def _stored_tensors(graph: Any) -> Iterator[Any]:
    for inner in _graphs(graph):
        yield from inner.initializer
    for node in _nodes(graph):
        for attribute in node.attribute:
            yield from (attribute.t, *attribute.tensors)


def _external_files(path: Path, graph: Any) -> tuple[str, ...]:
    ends: dict[str, int] = {}
    for tensor in _stored_tensors(graph):
        if tensor.data_location == onnx.TensorProto.EXTERNAL:
            entries = {entry.key: entry.value for entry in tensor.external_data}
            name = str(PurePosixPath(entries.get("location", "")))
            end = int(entries.get("offset", 0)) + int(entries.get("length", 0))
            ends[name] = max(ends.get(name, 0), end)
    for name, end in ends.items():
        if name.startswith("/") or ".." in PurePosixPath(name).parts:
            raise InputError(f"{path} keeps its weights outside its folder, in {name}.", "Export it again.")
        file = path.parent / name
        if not file.is_file():
            raise InputError(f"{path} keeps its weights in {name}, which is missing.", "Put it beside the model.")
        if file.stat().st_size < end:
            raise InputError(f"{file}, which holds the weights of {path.name}, is cut short.", "Download it again.")
    return tuple(sorted(ends))
