from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ckflow.hooks import InputError, Unsupported
from ckflow.nn.formats.model import Model, Tensor
from ckflow.nn.inference.output_error import differences, is_informative
from ckflow.nn.tasks.classifier import classifier_of
from ckflow.nn.tasks.image_input import normalise
from ckflow.nn.tasks.inputs import read_inputs, seeded_inputs

TYPES = ["bool", "int8", "uint8", "int16", "int32", "int64", "float16", "float32", "float64"]


def tensor(name="x", dtype="float32", shape=(2, 3), **others):
    return Tensor(name, np.dtype(dtype), shape, **others)


def model(*tensors, outputs=None, precision="fp32"):
    return Model(Path("m.onnx"), "onnx", tensors, outputs or tensors, precision)


def passes(described, used, actual, expected):
    (worst,) = differences(described, used, [actual], [expected])
    return worst.error <= worst.tolerance


@given(
    st.sampled_from(TYPES),
    st.lists(st.integers(0, 4), max_size=4),
    st.sampled_from(["x", "attention_mask", "position_ids", "token_type_ids"]),
)
def test_seeded_inputs_have_the_type_and_shape_and_repeat(dtype, shape, name):
    described = model(tensor(name, dtype, tuple(shape)))
    (first,), (second,) = seeded_inputs(described), seeded_inputs(described)
    assert (first.dtype, first.shape) == (dtype, tuple(shape))
    assert np.array_equal(first, second)
    assert np.isfinite(first).all()


def test_a_transformers_inputs_are_valid():
    rows = {"input_ids": 30, "attention_mask": 0, "token_type_ids": 2, "position_ids": 512}
    tensors = [tensor(name, "int64", (1, 500), table_rows=count) for name, count in rows.items()]
    ids, mask, types, positions = seeded_inputs(model(*tensors))
    assert set(ids.flat) == set(range(30))
    assert mask.all()
    assert not types.any()
    assert positions.tolist() == [list(range(500))]


def test_an_npz_is_read_by_name_or_order_and_converted(tmp_path):
    described = model(tensor("a", "int32", (2,)), tensor("b", "uint8", (2,), scale=0.5, zero_point=10))
    np.savez_compressed(tmp_path / "named.npz", b=[-1.0, 900.0], a=[1, 2])
    np.savez(tmp_path / "ordered.npz", [1.0, 2.0], [8, 255])
    for name in ("named.npz", "ordered.npz"):
        first, second = read_inputs(tmp_path / name, described)
        assert (first.dtype, second.dtype) == (np.int32, np.uint8)
        assert (first.tolist(), second.tolist()) == ([1, 2], [8, 255])


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"a": [1, 2], "c": [1, 2]}, "holds a, c, but m.onnx takes a"),
        ({"a": [1, 2, 3]}, r"shape \[3\], but the model takes \[2\]"),
        ({"a": [1.5, 2]}, "do not fit"),
        ({"a": [300, 2]}, "do not fit"),
        ({"a": ["x", "y"]}, "real numbers"),
        ({"a": np.array([None, 1])}, "other than arrays of numbers"),
    ],
)
def test_an_npz_that_does_not_fit_is_refused(arrays, message, tmp_path):
    np.savez(tmp_path / "in.npz", **arrays)
    with pytest.raises(InputError, match=message):
        read_inputs(tmp_path / "in.npz", model(tensor("a", "int8", (2,))))


@given(st.integers(0, 999), st.sampled_from([("fp32", "fp32"), ("fp16", "fp16"), ("int8", "int8"), ("int8", "fp32")]))
def test_rounding_passes_and_wrong_outputs_fail_in_every_precision(seed, precisions):
    stored, used = precisions
    random, described = np.random.default_rng(seed), model(tensor(shape=(200,)), precision=stored)
    expected = random.standard_normal(200)
    assert passes(described, used, expected * (1 + 1e-5), expected)
    with_nan = np.where(np.arange(200) == seed % 200, np.nan, expected)
    for wrong in (expected * 0, expected * 2, random.permutation(expected), with_nan, expected[1:]):
        assert not passes(described, used, wrong, expected)


def test_the_tolerance_follows_the_precision_really_used():
    expected, described = np.arange(9.0), model(tensor(shape=(9,)))
    assert passes(described, "fp16", expected * 1.005, expected)
    assert not passes(described, "fp32", expected * 1.005, expected)


def test_one_quantised_step_is_no_error_and_another_class_is():
    described = model(tensor("p", "uint8", (4,), scale=1 / 256), precision="uint8")
    expected = np.array([0, 200, 50, 6], np.uint8)
    assert differences(described, "uint8", [expected + 1], [expected])[0].error == 0
    assert not passes(described, "fp32", np.roll(expected, 1), expected)


def test_labels_are_counted_and_constant_outputs_prove_little():
    expected = np.arange(100)
    off_by_one = expected + (expected < 7)
    assert differences(model(tensor(dtype="int64")), "fp32", [off_by_one], [expected])[0].error == 0.07
    assert is_informative([expected * 0, expected])
    assert not is_informative([expected * 0, np.full(3, np.nan)])


@pytest.mark.parametrize(
    ("preprocess", "expected"),
    [
        ("mobilenets", [1, -1, -0.6]),
        ("torchvision", [2.2489, -2.0357, -0.9156]),
        ("caffe", [-52.939, -116.779, 131.32]),
        ("unit", [1, 0, 0.2]),
        ("raw", [255, 0, 51]),
    ],
)
def test_normalisations(preprocess, expected):
    assert normalise(np.array([255, 0, 51], np.uint8), preprocess) == pytest.approx(expected, abs=1e-3)


def test_a_quantised_nchw_classifier_gets_quantised_planes():
    image = tensor("image", "int8", (2, 3, 1, 2), scale=1 / 127, zero_point=0)
    classifier = classifier_of(model(image, outputs=(tensor(shape=(2, 1000)),)), "mobilenets")
    planes = classifier.encode(np.array([[[[255, 0, 0], [0, 0, 255]]]], np.uint8))
    assert planes.tolist() == [[[[127, -127]], [[-127, -127]], [[-127, 127]]]] * 2
    with pytest.raises(Unsupported, match="1,000 or 1,001"):
        classifier_of(model(image, outputs=(tensor(shape=(2, 10)),)), "mobilenets")
