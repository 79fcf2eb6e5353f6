"""What LiteRT's and ONNX Runtime's harnesses do beyond the contract."""

import subprocess

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

from ckflow.hooks import KEEP_GOING_HEADER
from ckflow.nn.runtimes.native import COMMON_SOURCES, HARNESS
from tests.helpers.small_models import Tflite, casts, nonzero, pointwise_convolution
from tests.support import shared, tool

both = pytest.mark.parametrize(("runtime", "suffix"), [("litert", "tflite"), ("onnxruntime", "onnx")])
DTYPES = ["bool", "uint8", "int8", "uint16", "int16", "uint32", "int32", "int64", "float16", "float32", "float64"]
IMAGE = np.random.default_rng(0).normal(size=(1, 8, 8, 8)).astype(np.float32)
IDENTITY = np.eye(8, dtype=np.float32)


@both
def test_many_inputs_of_every_type_keep_their_order_and_are_resized(use_session, tmp_path, runtime, suffix):
    random = np.random.default_rng(0)
    inputs = [random.integers(0, 100, (5, 3)).astype(dtype) for dtype in DTYPES]
    found = use_session(runtime, casts(tmp_path / f"casts.{suffix}", DTYPES), [inputs], batch_size=5)
    np.testing.assert_array_equal(found.outputs[0], [array.astype(np.float32) for array in inputs])


def test_an_output_whose_size_depends_on_the_data(use_session, tmp_path):
    sets = [[np.array(flags, bool)] for flags in ([0, 1, 1, 0, 1, 0], [1] * 6, [0] * 6)]
    found = use_session("onnxruntime", nonzero(tmp_path / "nonzero.onnx"), sets)
    assert [output.ravel().tolist() for (output,) in found.outputs] == [[1, 2, 4], [0, 1, 2, 3, 4, 5], []]
    point = use_session("litert", nonzero(tmp_path / "nonzero.tflite"), sets, code=1).point
    assert point["status"] == "unsupported" and "depends on the data" in point["message"]


@both
def test_threads_sets_how_many_the_process_has(use_session, tmp_path, runtime, suffix):
    model = pointwise_convolution(tmp_path / f"model.{suffix}", IDENTITY)
    one, five = (use_session(runtime, model, [[IMAGE]], threads=count, count_threads=True) for count in (1, 5))
    assert five.threads - one.threads == 4
    assert any("conv" in row["layer"].lower() or "Fully Connected" in row["layer"] for row in one.profile)


def test_external_data_and_the_library_reach_a_board(use_session, sshd, tmp_path):
    external = {"save_as_external_data": True, "location": "weights.bin", "size_threshold": 0}
    model = pointwise_convolution(tmp_path / "model.onnx", 2 * IDENTITY, **external)
    assert (tmp_path / "weights.bin").stat().st_size == IDENTITY.nbytes
    found = use_session("onnxruntime", model, [[IMAGE]], target="board")
    np.testing.assert_array_equal(found.timed.outputs[0], 2 * IMAGE)


def test_an_absent_provider_names_those_present(use_session, tmp_path):
    model = pointwise_convolution(tmp_path / "model.onnx", IDENTITY)
    point = use_session("onnxruntime", model, [[IMAGE]], backend="Nnapi", code=1).point
    assert point["status"] == "unsupported"
    assert "no execution provider Nnapi" in point["message"] and "CPU" in point["message"]


def test_nodes_that_fall_back_to_the_cpu_give_a_warning(use_session, tmp_path):
    # Every wheel has this provider, which takes no standard operator and so does nothing here.
    model = pointwise_convolution(tmp_path / "model.onnx", IDENTITY)
    found = use_session("onnxruntime", model, [[IMAGE]], backend="Azure")
    count = len(found.profile)
    (warning,) = found.warnings
    assert warning.startswith(f"fallback: {count} of {count} nodes ran on the CPU and not on Azure")


def test_half_precision_that_is_computed_in_fp32_says_so(use_session, tmp_path):
    model = pointwise_convolution(tmp_path / "model.onnx", IDENTITY.astype(np.float16))
    found = use_session("onnxruntime", model, [[IMAGE.astype(np.float16)]])
    was_converted = any("Cast" in row["layer"] for row in found.profile)
    assert found.precision == ("fp32" if was_converted else "fp16")
    np.testing.assert_array_equal(found.outputs[0][0], IMAGE.astype(np.float16))


def test_an_operator_of_a_later_version_is_named(use_session, tmp_path):
    file = Tflite()
    x, y = file.tensor("x", "float32", IMAGE.shape), file.tensor("y", "float32", IMAGE.shape)
    file.operator("ABS", [x], [y], version=99)
    point = use_session("litert", file.save(tmp_path / "later.tflite", [x], [y]), [[IMAGE]], code=1).point
    assert (point["status"], point["message"]) == ("unsupported", "litert has no operator ABS of version 99")


def test_a_real_model_gives_the_interpreters_output_and_refuses_another_batch(use_session):
    path = shared("weights/mobilenet_v1_0.25_128_quant.tflite")
    images = np.random.default_rng(0).integers(0, 256, (1, 128, 128, 3), np.uint8)
    interpreter = Interpreter(str(path))
    (given,), (taken,) = interpreter.get_input_details(), interpreter.get_output_details()
    interpreter.allocate_tensors()
    interpreter.set_tensor(given["index"], images)
    interpreter.invoke()
    found = use_session("litert", path, [[images]])
    np.testing.assert_array_equal(found.outputs[0][0], interpreter.get_tensor(taken["index"]))
    assert found.precision == "uint8"

    # Its last RESHAPE names a batch of 1.
    point = use_session("litert", path, [[images.repeat(2, 0)]], batch_size=2, code=1).point
    assert point["status"] == "unsupported" and "do not fit inputs of (2, 128, 128, 3)" in point["message"]


@pytest.mark.parametrize("runtime", ["litert", "onnxruntime"])
def test_a_harness_compiles_without_warnings_for_32_bit_arm(runtime):
    sources = [COMMON_SOURCES[0], HARNESS / f"{runtime}.c"]
    flags = ["-std=gnu11", "-Wall", "-Wextra", "-Werror", "-fsyntax-only", f"-I{KEEP_GOING_HEADER.parent}"]
    subprocess.run([tool("arm-linux-gnueabihf-gcc"), *flags, *sources], check=True)
