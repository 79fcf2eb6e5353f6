"""Small .tflite and .onnx files, written with the formats' own schemas."""

import flatbuffers
import numpy as np
import onnx
from ai_edge_litert import schema_py_generated as schema
from onnx import helper, numpy_helper

from ckflow.nn.contracts import ModelSample


class Tflite:
    """A .tflite file that is being written. A size of -1 is an open axis."""

    def __init__(self):
        self.graph = schema.SubGraphT()
        self.graph.tensors, self.graph.operators = [], []
        self.model = schema.ModelT()
        self.model.version, self.model.subgraphs = 3, [self.graph]
        self.model.buffers, self.model.operatorCodes = [schema.BufferT()], []

    def tensor(self, name, dtype, shape):
        tensor = schema.TensorT()
        tensor.name, tensor.type = name, getattr(schema.TensorType, np.dtype(dtype).name.upper())
        tensor.shape, tensor.shapeSignature = [abs(size) for size in shape], list(shape)
        self.graph.tensors.append(tensor)
        return len(self.graph.tensors) - 1

    def constant(self, name, array):
        index = self.tensor(name, array.dtype, array.shape)
        self.graph.tensors[index].buffer = len(self.model.buffers)
        self.model.buffers.append(schema.BufferT())
        self.model.buffers[-1].data = np.frombuffer(array.tobytes(), np.uint8)
        return index

    def operator(self, kind, inputs, outputs, options=None, version=1):
        code, operator = schema.OperatorCodeT(), schema.OperatorT()
        code.builtinCode, code.version = getattr(schema.BuiltinOperator, kind), version
        code.deprecatedBuiltinCode = min(code.builtinCode, 127)
        if kind == "CUSTOM":
            code.customCode = "Frobnicate"
        operator.opcodeIndex, operator.inputs, operator.outputs = len(self.model.operatorCodes), inputs, outputs
        if options:
            operator.builtinOptions = options
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, type(options).__name__[:-1])
        self.model.operatorCodes.append(code)
        self.graph.operators.append(operator)

    def save(self, path, inputs, outputs, *, reversed_signature=False):
        self.graph.inputs, self.graph.outputs = inputs, outputs
        if reversed_signature:
            signature = schema.SignatureDefT()
            signature.signatureKey = "serving_default"
            signature.inputs, signature.outputs = _tensor_maps(inputs[::-1]), _tensor_maps(outputs[::-1])
            self.model.signatureDefs = [signature]
        builder = flatbuffers.Builder()
        builder.Finish(self.model.Pack(builder), b"TFL3")
        path.write_bytes(builder.Output())
        return path


def _tensor_maps(indices):
    maps = [schema.TensorMapT() for _ in indices]
    for place, index in enumerate(indices):
        maps[place].name, maps[place].tensorIndex = f"key{place}", index
    return maps


def onnx_value(name, dtype, shape):
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)


def save_onnx(path, nodes, inputs, outputs, constants=None, **options):
    arrays = [numpy_helper.from_array(array, name) for name, array in (constants or {}).items()]
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("test", 1)]
    model = helper.make_model(
        helper.make_graph(nodes, "g", inputs, outputs, arrays), opset_imports=opsets, ir_version=8
    )
    onnx.save(model, path, **options)
    return path


def pointwise_convolution(path, weights, **options):
    """y = x @ weights.T over the channels of a 1x8x8x8 image: the last axis in .tflite, and the second in .onnx."""
    shape, dtype = [1, 8, 8, 8], weights.dtype
    if path.suffix == ".onnx":
        nodes = [helper.make_node("Conv", ["x", "w"], ["y"], "conv")]
        ends = [onnx_value("x", dtype, shape)], [onnx_value("y", dtype, shape)]
        return save_onnx(path, nodes, *ends, {"w": weights.reshape(8, 8, 1, 1)}, **options)
    file, convolution = Tflite(), schema.Conv2DOptionsT()
    convolution.strideH = convolution.strideW = 1
    x, y = file.tensor("x", dtype, shape), file.tensor("y", dtype, shape)
    constants = [file.constant("w", weights.reshape(8, 1, 1, 8)), file.constant("b", np.zeros(8, dtype))]
    file.operator("CONV_2D", [x, *constants], [y], convolution)
    return file.save(path, [x], [y])


def unknown_operator(path):
    """A model whose one operator, Frobnicate, no runtime has."""
    shape = [1, 8, 8, 8]
    if path.suffix == ".onnx":
        nodes = [helper.make_node("Frobnicate", ["x"], ["y"], domain="test")]
        return save_onnx(path, nodes, [onnx_value("x", "float32", shape)], [onnx_value("y", "float32", shape)])
    file = Tflite()
    x, y = file.tensor("x", "float32", shape), file.tensor("y", "float32", shape)
    file.operator("CUSTOM", [x], [y])
    return file.save(path, [x], [y])


def casts(path, dtypes):
    """An input of each type, with an open first axis, and an output for each that holds its values as float32."""
    if path.suffix == ".onnx":
        nodes = [helper.make_node("Cast", [name], [f"{name} out"], to=onnx.TensorProto.FLOAT) for name in dtypes]
        inputs = [onnx_value(name, name, ["batch", 3]) for name in dtypes]
        return save_onnx(path, nodes, inputs, [onnx_value(f"{name} out", "float32", ["batch", 3]) for name in dtypes])
    file = Tflite()
    inputs = [file.tensor(name, name, [-1, 3]) for name in dtypes]
    outputs = [file.tensor(f"{name} out", "float32", [-1, 3]) for name in dtypes]
    for x, y in zip(inputs, outputs, strict=True):
        file.operator("CAST", [x], [y])
    return file.save(path, inputs, outputs, reversed_signature=True)


def nonzero(path):
    """The places of the true values among six, so that the output's size depends on the data."""
    if path.suffix == ".onnx":
        nodes = [helper.make_node("NonZero", ["x"], ["y"])]
        return save_onnx(path, nodes, [onnx_value("x", "bool", [6])], [onnx_value("y", "int64", [1, "found"])])
    file = Tflite()
    x, y = file.tensor("x", "bool", [6]), file.tensor("y", "int64", [-1, 1])
    file.operator("WHERE", [x], [y])
    return file.save(path, [x], [y])


def convolution_sample(path):
    """A pointwise convolution, with its outputs from NumPy."""
    random = np.random.default_rng(0)
    weights = random.normal(size=(8, 8)).astype(np.float32)
    image = random.normal(size=(1, 8, 8, 8)).astype(np.float32)
    expected = np.einsum("nchw,oc->nohw" if path.suffix == ".onnx" else "nhwc,oc->nhwo", image, weights)
    return ModelSample(pointwise_convolution(path, weights), [image], [expected])
