"""What is run, and how its point is labelled: signatures, batches, lengths and types."""

import contextlib
import random
import tracemalloc
from types import SimpleNamespace

import numpy as np
import pytest
import tflite
from onnx import TensorProto, helper

from ckflow.hooks import InputError, Unsupported
from ckflow.nn.formats.model import Model, Tensor
from ckflow.nn.formats.reading import read_model
from ckflow.nn.inference.choices import complete_from_model, model_of, warnings_of_axes
from ckflow.nn.inference.model_trial import ModelTrial
from ckflow.nn.inference.output_error import differences, is_informative
from ckflow.nn.inference.reference_model import _whole_batch
from ckflow.nn.runtimes.base import RUNTIMES
from ckflow.nn.tasks.inputs import guessed_inputs, seeded_inputs
from tests.helpers.signatures import with_int8_weights, with_signatures
from tests.helpers.tiny_models import embedder, save_onnx

FLOAT, INT = TensorProto.FLOAT, TensorProto.INT64


def taking(path, *inputs):
    name, kind, _ = inputs[0]
    return save_onnx(path, [helper.make_node("Identity", [name], ["y"])], inputs, [("y", kind, ["n", "m"])], {})


def completed(path, **choices):
    """The choices of a point, which must stand for the same model as those that were asked for."""
    setting = SimpleNamespace(choices={"model": str(path), "batch_size": 1, **choices}, inputs={}, note=print)
    asked = model_of(setting)
    complete_from_model(setting)
    assert model_of(setting) == asked
    return {name: value for name, value in setting.choices.items() if name != "model"}


def test_a_signature_is_the_default_or_is_asked_for(tmp_path):
    second = with_signatures(tmp_path / "second.tflite", {"reset": 4, "serving_default": 9})
    assert read_model(second).inputs[0].shape == (1, 9)
    assert completed(second)["signature"] == "serving_default"
    assert completed(second, signature="reset")["signature"] == "reset"
    with pytest.raises(InputError, match="no signature 'other'"):
        read_model(second, signature="other")
    with pytest.raises(InputError, match="several signatures: encode, decode"):
        read_model(with_signatures(tmp_path / "neither.tflite", {"encode": 4, "decode": 9}))
    with pytest.raises(InputError, match="no named signatures"):
        read_model(embedder(tmp_path / "m.onnx"), signature="decode")


@pytest.mark.parametrize("sizes", [{"only": 4}, {"serving_default": 4, "reset": 9}])
def test_the_default_signature_in_the_first_subgraph_is_no_choice(sizes, tmp_path):
    path = with_signatures(tmp_path / "m.tflite", sizes)
    assert completed(path) == completed(path, signature=next(iter(sizes))) == {"batch_size": 1}


@pytest.mark.parametrize("runtime", ["armnn", "opencl"])
def test_a_runtime_that_cannot_pick_the_signature_refuses(runtime, tmp_path):
    model = read_model(with_signatures(tmp_path / "m.tflite", {"reset": 4, "serving_default": 9}))
    with pytest.raises(Unsupported, match="signature serving_default"):
        ModelTrial(SimpleNamespace(choices={"runtime": runtime}), model)
    first = read_model(with_signatures(tmp_path / "first.tflite", {"serving_default": 9, "reset": 4}))
    assert RUNTIMES.get(runtime).runs_signature(first)


@pytest.mark.parametrize(
    ("shapes", "asked", "labelled"),
    [
        ([["batch", 4]], {"dims": "batch:16"}, {"batch_size": 16, "dims": "batch:16"}),
        ([["N", 4], ["N"]], {"batch_size": 3}, {"batch_size": 3}),
        ([[4, 8], [4, 2]], {}, {}),
        ([[4, 8], [3, 2]], {"batch_size": 4}, {"batch_size": 4}),
        ([[224, 224, 3]], {}, {}),
        ([[80, 3000]], {}, {}),
        ([[4, 3, 8, 8]], {}, {"batch_size": 4}),
        ([["frames", 3, 8, 8]], {"dims": "frames:5"}, {"batch_size": 5, "dims": "frames:5"}),
        ([["batch", 4]], {"dims": "batch:1025"}, {"dims": "batch:1025"}),
        ([["num_sequences", 4]], {"batch_size": 3}, {"batch_size": 3}),
        ([[1, 8], [8, 8]], {}, {"batch_size": 1}),
        ([[2, 8], [8, 8]], {}, {}),
        ([[50, "N", 32]], {"dims": "N:4"}, {"dims": "N:4"}),
        ([[1, "B", 32]], {"dims": "B:4"}, {"dims": "B:4"}),
        ([["T", "B", 32]], {"dims": "B:4"}, {"dims": "B:4"}),
        ([["T", "B", 32]], {"dims": "B:4", "batch_size": 9}, {"dims": "B:4+T:9"}),
        ([["T", "B", 32]], {"dims": "B:4+T:9"}, {"dims": "B:4+T:9"}),
        ([["S", "N", 32]], {"dims": "N:4+S:9"}, {"dims": "N:4+S:9"}),
        ([["N", "seq"]], {"dims": "seq:4", "batch_size": 9}, {"batch_size": 9, "dims": "seq:4"}),
        ([["a", 4], ["b", 4]], {"dims": "a:5", "batch_size": 2}, {"dims": "a:5+b:2"}),
        ([[1, "?", "?"]], {"dims": "?:6+x0.2:3"}, {"batch_size": 1, "dims": "?:6+x0.2:3"}),
        ([["seq_len", 1, 4]], {"dims": "seq_len:7"}, {"batch_size": 1, "dims": "seq_len:7"}),
        ([["?", 3, "?", "?"]], {"dims": "x0.2:32+x0.3:9"}, {"batch_size": 1, "dims": "x0.2:32+x0.3:9"}),
    ],
)
def test_batch_size_is_what_runs(shapes, asked, labelled, tmp_path):
    path = taking(tmp_path / "m.onnx", *((f"x{number}", FLOAT, shape) for number, shape in enumerate(shapes)))
    assert completed(path, **asked) == labelled


def test_a_batch_that_would_not_run_is_refused(tmp_path):
    with pytest.raises(Unsupported, match="no open axis for a batch"):
        read_model(taking(tmp_path / "a.onnx", ("x", FLOAT, [1, 8]), ("w", FLOAT, [8, 8])), 8)
    with pytest.raises(Unsupported, match="gets its batch from dims"):
        read_model(taking(tmp_path / "b.onnx", ("x", FLOAT, ["batch", 8])), 8, "batch:2")


@pytest.mark.parametrize(
    ("axis", "dims", "size", "warns"),
    [("n_frames", "", 1, True), ("n_frames", "n_frames:9", 9, False), ("N", "", 1, False), ("seq_batch", "", 1, False)],
)
def test_a_first_axis_that_may_be_a_length_is_the_batch_with_a_warning(axis, dims, size, warns, tmp_path):
    path = taking(tmp_path / "m.onnx", ("x", FLOAT, [axis, 8]))
    model = read_model(path, 1, dims)
    assert model.inputs[0].shape == (size, 8)
    assert (f"dims='{axis}:SIZE'" in str(warnings_of_axes(SimpleNamespace(choices={"dims": dims}), model))) == warns


@pytest.mark.parametrize(
    ("others", "name", "value"),
    [
        ({"input": ["batch", "t"]}, "input_lengths", 64),
        ({"audio_signal": ["batch", 80, "t"]}, "length", 64),
        ({"x": ["batch", "t", 80], "text": ["batch", "u"]}, "textLens", 5),
        ({"ids": ["batch", 20]}, "ids_len", 20),
        ({"x": ["batch", "t", 80], "text": ["batch", "u"]}, "length", 1),
        ({"x": ["batch", "t"]}, "past_sequence_length", 1),
        ({"x": ["batch", "t"]}, "steps", 1),
        ({"x": ["batch", "t"]}, "beam_len", 1),
        ({"x": ["batch", "t"]}, "chunk_length", 1),
        ({"x": ["batch", "t"]}, "input_lengths", 64),
        ({"x": ["batch", "t"]}, "seq_len", 64),
    ],
)
def test_an_integer_follows_its_axis_or_is_named_as_a_guess(others, name, value, tmp_path):
    inputs = [(other, FLOAT, shape) for other, shape in others.items()]
    model = read_model(taking(tmp_path / "m.onnx", *inputs, (name, INT, ["batch"])), 2, "t:64+u:5")
    assert seeded_inputs(model)[-1].tolist() == [value, value]
    assert guessed_inputs(model) == ([f"{name} (1)"] if value == 1 else [])


@pytest.mark.parametrize(("first", "name"), [("T", "T"), ("S", "S"), ("?", "x.0"), ("batch", None)])
def test_a_first_axis_beside_other_open_ones_is_a_guess(first, name, tmp_path):
    path = taking(tmp_path / "m.onnx", ("x", FLOAT, [first, "B", 8]))
    warnings = warnings_of_axes(SimpleNamespace(choices=completed(path, dims="B:4")), read_model(path, 1, "B:4"))
    assert [warning.split()[2] for warning in warnings] == ([name] if name else [])


@pytest.mark.parametrize(("shape", "asked"), [([4, 8], 1), ([50, "batch", 8], 4)])
def test_the_reference_gets_the_batch_of_the_models_arrays(shape, asked, tmp_path):
    path = taking(tmp_path / "m.onnx", ("x", FLOAT, shape))
    assert _whole_batch(completed(path, batch_size=asked), read_model(path, asked)) == 4


@pytest.mark.parametrize(
    ("operator", "dtype", "stored"),
    [("Gather", "int8", "int8"), ("Gather", "int64", ""), ("GatherBlockQuantized", "uint8", "uint4")],
)
def test_an_embedding_table_is_among_the_weights(operator, dtype, stored, tmp_path):
    nodes, table = [helper.make_node(operator, ["w", "x"], ["y"])], {"w": np.zeros((9, 4), dtype)}
    path = save_onnx(tmp_path / "m.onnx", nodes, [("x", INT, [1])], [("y", FLOAT, [1, 4])], table)
    assert read_model(path).weight_type == stored


@pytest.mark.parametrize(
    ("operator", "inputs", "precision"),
    [("GATHER", [1, 0], "fp32"), ("EMBEDDING_LOOKUP", [0, 1], "fp32"), ("FULLY_CONNECTED", [0, 1], "int8")],
)
def test_a_dynamic_range_file_tells_its_weights_and_arithmetic(operator, inputs, precision, tmp_path):
    model = read_model(with_int8_weights(tmp_path / "m.tflite", getattr(tflite.BuiltinOperator, operator), inputs))
    assert (model.weight_type, model.precision) == ("int8", precision)


def test_a_length_is_a_guess_whatever_else_its_name_holds(tmp_path):
    model = read_model(taking(tmp_path / "m.onnx", ("x", FLOAT, [1, 9]), ("segment_length", INT, [1, 1])))
    assert guessed_inputs(model) == ["segment_length (0)"]


def test_a_float_setting_is_a_guess_and_token_ids_and_masks_are_not(tmp_path):
    speech = read_model(taking(tmp_path / "s.onnx", ("x", FLOAT, [1, 9]), ("speed", FLOAT, [1])))
    assert guessed_inputs(speech) == [f"speed ({seeded_inputs(speech)[1][0]:.3g})"]
    assert guessed_inputs(read_model(embedder(tmp_path / "e.onnx"), 1, "sequence:4")) == []


@pytest.mark.parametrize(("level", "precision"), [(0, "fp32"), (4, "int8")])
def test_four_bit_weights_are_told_from_the_arithmetic(level, precision, tmp_path):
    node = helper.make_node("MatMulNBits", ["x", "w", "s"], ["y"], domain="com.microsoft", accuracy_level=level)
    weights = {"w": np.zeros((1, 1, 16), np.uint8), "s": np.ones(1, np.float32)}
    path = save_onnx(tmp_path / "m.onnx", [node], [("x", FLOAT, [1, 32])], [("y", FLOAT, [1, 1])], weights)
    assert (read_model(path).weight_type, read_model(path).precision) == ("int4", precision)


def test_a_file_with_changed_bytes_is_read_or_refused(tmp_path):
    chance = random.Random(0)
    for whole in (embedder(tmp_path / "m.onnx"), with_signatures(tmp_path / "m.tflite", {"a": 2, "b": 3})):
        messages = []
        for number in range(150):
            content = bytearray(whole.read_bytes())
            # The middle of the ONNX file is weights, which may hold anything.
            for _ in range(2):
                content[chance.randrange(-250, 250)] = chance.randrange(256)
            path = whole.with_stem(str(number))
            path.write_bytes(content)
            with contextlib.suppress(Unsupported):
                try:
                    read_model(path, 1, "sequence:2", "b" if whole.suffix == ".tflite" else "")
                except InputError as error:
                    messages.append(error.message)
        assert any("damaged" in message for message in messages)
    bare = save_onnx(tmp_path / "bare.onnx", [helper.make_node("Conv", ["x"], ["y"])], [], [("y", FLOAT, [1])], {})
    with pytest.raises(InputError, match=r"bare\.onnx is damaged"):
        read_model(bare)


def test_large_outputs_are_compared_without_copies(tmp_path):
    expected = np.random.default_rng(0).random(6_000_000, np.float32)
    actual = expected.copy()
    actual[::1001] += 1
    tensor = Tensor("y", expected.dtype, expected.shape)
    tracemalloc.start()
    (found,) = differences(Model(tmp_path, "onnx", (), (tensor,), "fp32"), "fp32", [actual], [expected])
    assert is_informative([expected])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < expected.nbytes
    assert found.error == pytest.approx(np.sqrt(len(actual[::1001]) / np.sum(expected**2, dtype=float)), rel=1e-6)
