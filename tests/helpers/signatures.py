"""Small .tflite files: with several signatures, or with int8 weights."""

import flatbuffers
import numpy as np
import tflite


def _writer():
    builder = flatbuffers.Builder(0)

    def table(kind, **fields):
        getattr(tflite, f"{kind}Start")(builder)
        for name, value in fields.items():
            getattr(tflite, f"{kind}Add{name}")(builder, value)
        return getattr(tflite, f"{kind}End")(builder)

    def tables(offsets):
        builder.StartVector(4, len(offsets), 4)
        for offset in reversed(offsets):
            builder.PrependUOffsetTRelative(offset)
        return builder.EndVector()

    def ints(*values):
        return builder.CreateNumpyVector(np.array(values, np.int32))

    return builder, table, tables, ints


def with_int8_weights(path, operator, inputs):
    """One operator with a float output, for reading only. Tensor 0 is the input, and tensor 1 the int8 weights."""
    builder, table, tables, ints = _writer()
    weights = table("Tensor", Shape=ints(4, 4), Type=tflite.TensorType.INT8, Buffer=1)
    tensors = tables([table("Tensor", Shape=ints(1, 4)), weights, table("Tensor", Shape=ints(1, 4))])
    operators = tables([table("Operator", Inputs=ints(*inputs), Outputs=ints(2))])
    parts = {
        "OperatorCodes": tables([table("OperatorCode", BuiltinCode=operator, DeprecatedBuiltinCode=operator)]),
        "Subgraphs": tables([table("SubGraph", Tensors=tensors, Inputs=ints(0), Outputs=ints(2), Operators=operators)]),
        "Buffers": tables([table("Buffer"), table("Buffer", Data=builder.CreateByteVector(bytes(16)))]),
    }
    builder.Finish(table("Model", Version=3, **parts), b"TFL3")
    path.write_bytes(builder.Output())
    return path


def with_signatures(path, sizes, *, one_subgraph=False):
    """A subgraph and a signature for each name in `sizes`, which subtracts one input of that size from another.

    Each signature lists its inputs in the opposite order to its subgraph. With `one_subgraph`, all share the first.
    """
    builder, table, tables, ints = _writer()

    def aliases(**numbers):
        return tables([table("TensorMap", Name=text(name), TensorIndex=number) for name, number in numbers.items()])

    text = builder.CreateString
    graphs, definitions = [], []
    for number, (name, size) in enumerate(sizes.items()):
        tensors = tables([table("Tensor", Shape=ints(1, size), Name=text(f"{name}_{end}")) for end in "xyz"])
        options = {"BuiltinOptionsType": tflite.BuiltinOptions.SubOptions, "BuiltinOptions": table("SubOptions")}
        operators = tables([table("Operator", Inputs=ints(0, 1), Outputs=ints(2), **options)])
        graphs.append(table("SubGraph", Tensors=tensors, Inputs=ints(0, 1), Outputs=ints(2), Operators=operators))
        ends = {"Inputs": aliases(a=1, b=0), "Outputs": aliases(c=2)}
        index = 0 if one_subgraph else number
        definitions.append(table("SignatureDef", SignatureKey=text(name), SubgraphIndex=index, **ends))
    subtract = tflite.BuiltinOperator.SUB
    parts = {
        "OperatorCodes": tables([table("OperatorCode", BuiltinCode=subtract, DeprecatedBuiltinCode=subtract)]),
        "Subgraphs": tables(graphs[:1] if one_subgraph else graphs),
        "Buffers": tables([table("Buffer")]),
        "SignatureDefs": tables(definitions),
    }
    builder.Finish(table("Model", Version=3, **parts), b"TFL3")
    path.write_bytes(builder.Output())
    return path
