"""OpenBLAS, LiteRT and ONNX Runtime, each with every core."""

import os

import numpy as np
import onnxruntime
from ai_edge_litert.interpreter import Interpreter
from onnx import TensorProto, helper, numpy_helper

from benchmarks.peers.timing import NETWORK, Contender, pinned, timed
from ckflow.nn.formats.tflite_export import tflite_bytes
from ckflow.nn.graph.layers import Floats, Graph
from ckflow.nn.kernels.operands import Operands

THREADS = len(os.sched_getaffinity(0))


def openblas(operands: Operands) -> Contender:
    a, b = operands.a[0], operands.b[0]
    c = a @ b
    assert np.abs(c - operands.expected).max() <= operands.tolerance
    return pinned(timed(lambda: np.matmul(a, b, out=c)))


def litert(graph: Graph, images: Floats, probabilities: Floats) -> Contender:
    interpreter = Interpreter(model_content=tflite_bytes(graph), num_threads=THREADS)
    first, last = interpreter.get_input_details()[0]["index"], interpreter.get_output_details()[0]["index"]
    interpreter.resize_tensor_input(first, images.shape)
    interpreter.allocate_tensors()
    interpreter.set_tensor(first, images)
    interpreter.invoke()
    assert np.abs(interpreter.get_tensor(last).reshape(probabilities.shape) - probabilities).max() < 1e-4
    return pinned(timed(interpreter.invoke, timing=NETWORK))


def onnx_runtime(graph: Graph, images: Floats, probabilities: Floats) -> Contender:
    nodes, constants = [], {"low": np.float32(0), "high": np.float32(6)}
    for number, layer in enumerate(graph.layers):
        before, after = f"t{layer.source}", f"t{number + 1}"
        if layer.kind == "pool":
            nodes.append(helper.make_node("GlobalAveragePool", [before], [after]))
            continue
        is_depthwise, latest = layer.kind == "depthwise", f"convolved{number}"
        weights = layer.weights[:, :, np.newaxis] if is_depthwise else layer.weights
        constants |= {f"w{number}": weights.transpose(3, 2, 0, 1), f"b{number}": layer.bias}
        totals = [max((layer.output[i] - 1) * layer.stride + layer.window - layer.input[i], 0) for i in (0, 1)]
        nodes.append(
            helper.make_node(
                "Conv", [before, f"w{number}", f"b{number}"], [latest], strides=[layer.stride] * 2,
                pads=[total // 2 for total in totals] + [total - total // 2 for total in totals],
                group=layer.input[2] if is_depthwise else 1,
            )
        )  # fmt: skip
        if layer.residual is not None:
            nodes.append(helper.make_node("Add", [latest, f"t{layer.residual}"], [f"added{number}"]))
            latest = f"added{number}"
        if layer.high == 6:
            nodes.append(helper.make_node("Clip", [latest, "low", "high"], [after]))
        nodes[-1].output[0] = after
    nodes += [helper.make_node("Flatten", [after], ["logits"]), helper.make_node("Softmax", ["logits"], ["out"])]
    feed = {"t0": np.ascontiguousarray(images.transpose(0, 3, 1, 2))}
    ends = [[helper.make_tensor_value_info(name, TensorProto.FLOAT, array.shape)]
            for name, array in (("t0", feed["t0"]), ("out", probabilities))]  # fmt: skip
    initial = [numpy_helper.from_array(np.asarray(array), name) for name, array in constants.items()]
    model = helper.make_model(
        helper.make_graph(nodes, "net", *ends, initial), opset_imports=[helper.make_opsetid("", 17)], ir_version=8
    )
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    assert np.abs(session.run(None, feed)[0] - probabilities).max() < 1e-4
    return pinned(timed(lambda: session.run(None, feed), timing=NETWORK))


PRODUCTS = {"fp32": {"OpenBLAS": openblas}}
NETWORKS = {"fp32": {"LiteRT": litert, "ONNX Runtime": onnx_runtime}}
