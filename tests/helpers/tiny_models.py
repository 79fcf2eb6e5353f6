"""Small .onnx files, made with the onnx library."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper


def save_onnx(path, nodes, inputs, outputs, weights, **options):
    """`inputs` and `outputs` are lists of (name, type, shape)."""
    described = [[helper.make_tensor_value_info(*tensor) for tensor in side] for side in (inputs, outputs)]
    constants = [numpy_helper.from_array(array, name) for name, array in weights.items()]
    graph = helper.make_graph(nodes, "tiny", *described, constants)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), path, **options)
    return path


def embedder(path, seed=0, **options):
    """Looks token ids up in a table of 50 rows, and multiplies the result by a mask."""
    nodes = [
        helper.make_node("Gather", ["table", "input_ids"], ["looked_up"]),
        helper.make_node("Cast", ["attention_mask"], ["mask"], to=TensorProto.FLOAT),
        helper.make_node("Einsum", ["looked_up", "mask"], ["sums"], equation="bsd,bs->bd"),
    ]
    inputs = [(name, TensorProto.INT64, ["batch", "sequence"]) for name in ("input_ids", "attention_mask")]
    table = np.random.default_rng(seed).standard_normal((50, 16), np.float32)
    return save_onnx(path, nodes, inputs, [("sums", TensorProto.FLOAT, ["batch", 16])], {"table": table}, **options)


def colour_classifier(path, shape=("N", 3, 8, 12), classes=1000):
    """Answers class 0, 1 or 2 for a red, green or blue image. With 1,001 classes, a background class comes first."""
    axes = [2, 3] if shape[1] == 3 else [1, 2]
    nodes = [
        helper.make_node("ReduceMean", ["image"], ["colour"], axes=axes, keepdims=0),
        helper.make_node("MatMul", ["colour", "weights"], ["scores"]),
    ]
    weights = {"weights": np.eye(3, classes, classes - 1000, np.float32)}
    outputs = [("scores", TensorProto.FLOAT, [shape[0], classes])]
    return save_onnx(path, nodes, [("image", TensorProto.FLOAT, shape)], outputs, weights)
