"""Reading the inputs, outputs, precision and external data of an .onnx file."""

from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError

from ckflow.hooks import InputError, Unsupported

from .model import Signature, Tensor, precision_of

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
}
#: The operators whose output holds the same values as their first input.
_COPYING = ("Cast", "Reshape", "Squeeze", "Unsqueeze", "Identity", "Flatten", "Transpose")


def onnx_signature(path: Path) -> Signature:
    """The signature of an .onnx file. Raises `InputError` if it is damaged, or if its external data is missing."""
    try:
        model = onnx.load(path, format="protobuf", load_external_data=False)
    except DecodeError:
        model = None
    if model is None or not model.graph.output or not model.opset_import:
        raise InputError(f"{path} is damaged, cut short or not an ONNX model.", "Download or export it again.")
    graph = model.graph
    constants = {tensor.name: tensor for tensor in graph.initializer}
    # Old exporters list the weights among the inputs.
    fed = [value for value in graph.input if value.name not in constants]
    axis_names = {}
    for value in fed:
        if value.type.HasField("tensor_type") and not value.type.tensor_type.HasField("shape"):
            raise InputError(f"{path}: the input {value.name} has no shape.", "Export the model with its inputs' axes.")
        for axis, size in enumerate(value.type.tensor_type.shape.dim):
            if size.dim_param:
                axis_names[value.name, axis] = size.dim_param
    inputs = tuple(_tensor(path, value, _table_rows(graph, constants, value.name)) for value in fed)
    outputs = tuple(_tensor(path, value, 0) for value in graph.output)
    precision = precision_of(_weight_types(graph, constants) or [outputs[0].dtype.name])
    return Signature(inputs, outputs, precision, axis_names, _external_files(path, graph))


def _tensor(path: Path, value: Any, table_rows: int) -> Tensor:
    declared = value.type.tensor_type
    if declared.elem_type not in onnx.helper.get_all_tensor_dtypes():
        raise Unsupported(f"{path.name}: {value.name} is not a tensor, and sequences and maps cannot be run")
    dtype = np.dtype(onnx.helper.tensor_dtype_to_np_dtype(declared.elem_type))
    if dtype.kind not in "biuf" or dtype.isbuiltin != 1:
        type_name = onnx.TensorProto.DataType.Name(declared.elem_type).lower()
        raise Unsupported(f"{path.name}: {value.name} has the type {type_name}, which cannot be an input or output")
    shape = tuple(size.dim_value if size.dim_value > 0 else -1 for size in declared.shape.dim)
    return Tensor(value.name, dtype, shape, table_rows=table_rows)


def _table_rows(graph: Any, constants: dict[str, Any], name: str) -> int:
    """The rows of the smallest table that an input indexes, or 0."""
    copies, rows = {name}, []
    for node in graph.node:
        if node.op_type in _COPYING and copies.intersection(node.input[:1]):
            copies.update(node.output)
        elif node.op_type == "Gather" and copies.intersection(node.input[1:]) and node.input[0] in constants:
            axis = next((attribute.i for attribute in node.attribute if attribute.name == "axis"), 0)
            rows.append(constants[node.input[0]].dims[axis])
    return int(min(rows, default=0))


def _weight_types(graph: Any, constants: dict[str, Any]) -> list[str]:
    """The type of the weights of each layer that has some."""
    types = {name: tensor.data_type for name, tensor in constants.items()}
    found = []
    for node in graph.node:
        # A layer between DequantizeLinear and QuantizeLinear stands for one that computes in integers.
        if node.op_type == "DequantizeLinear" and node.input[0] in types:
            types[node.output[0]] = types[node.input[0]]
        elif node.op_type == "MatMulNBits":
            bits = next((attribute.i for attribute in node.attribute if attribute.name == "bits"), 4)
            found.append(f"int{bits}")
        elif node.op_type in _WEIGHTS_AT and (weights := node.input[_WEIGHTS_AT[node.op_type]]) in types:
            found.append(onnx.helper.tensor_dtype_to_np_dtype(types[weights]).name)
    return found


def _stored_tensors(graph: Any) -> Iterator[Any]:
    yield from graph.initializer
    for node in graph.node:
        for attribute in node.attribute:
            yield from (attribute.t, *attribute.tensors)
            for inner in (attribute.g, *attribute.graphs):
                yield from _stored_tensors(inner)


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
