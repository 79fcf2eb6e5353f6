"""Giving a trained MobileNet another batch size. The published files fix it at 1 in their last RESHAPE."""

from typing import Any

import numpy as np
import tflite


def with_batch(content: bytes, batch: int) -> bytes:
    """A MobileNet's .tflite file with another batch size. Only shapes change, and no weight or operator."""
    edited = bytearray(content)
    # Arrays that are read from a bytearray are views of it, so assigning to them edits the file.
    model = tflite.Model.GetRootAsModel(edited, 0)
    graph = model.Subgraphs(0)
    activations = {graph.Inputs(0)}
    for index in range(graph.OperatorsLength()):
        operator = graph.Operators(index)
        if operator.Inputs(0) not in activations:
            continue
        kind = model.OperatorCodes(operator.OpcodeIndex()).BuiltinCode()
        if kind != tflite.BuiltinOperator.SHAPE:
            activations.add(operator.Outputs(0))
        if kind == tflite.BuiltinOperator.RESHAPE:
            for shape in _new_shapes(model, operator):
                _set_batch(shape, batch)
    for index in activations:
        _set_batch(graph.Tensors(index).ShapeAsNumpy(), batch)
    return bytes(edited)


def _new_shapes(model: Any, reshape: Any) -> list[Any]:
    """A RESHAPE holds its new shape in a second input, in its options, or in both."""
    shapes = []
    if reshape.InputsLength() > 1:
        buffer = model.Buffers(model.Subgraphs(0).Tensors(reshape.Inputs(1)).Buffer())
        if buffer.DataLength():
            shapes.append(buffer.DataAsNumpy().view(np.int32))
    if stored := reshape.BuiltinOptions():
        options = tflite.ReshapeOptions()
        options.Init(stored.Bytes, stored.Pos)
        if options.NewShapeLength():
            shapes.append(options.NewShapeAsNumpy())
    return shapes


def _set_batch(shape: Any, batch: int) -> None:
    if shape[0] == 1:
        shape[0] = batch
