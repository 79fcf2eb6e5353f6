import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ckflow.hooks import InputError, Unsupported
from ckflow.nn.formats.axes import parse_dims
from ckflow.nn.formats.reading import read_model
from ckflow.nn.formats.tflite_export import tflite_bytes
from ckflow.nn.mobilenets.batches import with_batch
from ckflow.nn.mobilenets.generated import generate_graph
from tests.helpers.tiny_models import colour_classifier, embedder

EXTERNAL = {"save_as_external_data": True, "location": "weights.bin"}


@pytest.fixture(scope="module")
def tflite():
    return tflite_bytes(generate_graph(1, 0.1, 32))


def test_a_tflite_file_is_described_and_takes_a_batch(tflite, tmp_path):
    (tmp_path / "M.TFLITE").write_bytes(tflite)
    model = read_model(tmp_path / "M.TFLITE", 4)
    assert (model.format, model.precision) == ("tflite", "fp32")
    assert (model.inputs[0].shape, model.inputs[0].dtype) == ((4, 32, 32, 3), np.float32)
    assert model.outputs[0].shape[0] == -1


def test_editing_a_mobilenets_batch_equals_writing_it_with_that_batch(tflite):
    assert with_batch(tflite, 3) == tflite_bytes(generate_graph(1, 0.1, 32), 3)


def test_open_axes_are_set_by_name(tmp_path):
    model = read_model(embedder(tmp_path / "m.onnx"), 2, "sequence:7")
    assert [(tensor.shape, tensor.table_rows) for tensor in model.inputs] == [((2, 7), 50), ((2, 7), 0)]


def test_an_axis_left_open_is_named(tmp_path):
    with pytest.raises(InputError, match="size of sequence open"):
        read_model(embedder(tmp_path / "m.onnx"))
    unnamed = colour_classifier(tmp_path / "unnamed.onnx", (None, 3, None, 8))
    with pytest.raises(InputError, match=r"size of image\.2 open"):
        read_model(unnamed)
    assert read_model(unnamed, 5, "image.2:9").inputs[0].shape == (5, 3, 9, 8)


def test_a_fixed_batch_and_huge_inputs_are_refused(tmp_path):
    with pytest.raises(Unsupported, match="batch_size=4"):
        read_model(colour_classifier(tmp_path / "fixed.onnx", (1, 3, 8, 8)), 4)
    with pytest.raises(InputError, match="over 1 GB"):
        read_model(embedder(tmp_path / "m.onnx"), 1, "sequence:999999999")


@given(
    st.dictionaries(st.sampled_from(["h", "seq len", "past + 1", "input:0.1", "höhe"]), st.integers(0, 9999)),
    st.sampled_from(["+", " + ", " ", ";", ", "]),
)
def test_dims_are_read_however_they_are_joined(sizes, separator):
    assert parse_dims(separator.join(f"{name}:{size}" for name, size in sizes.items())) == sizes


@pytest.mark.parametrize("text", ["128", "seq", "seq=128", "seq:-1", "seq:1.5", "seq:1+seq:2"])
def test_bad_dims_are_refused(text):
    with pytest.raises(InputError, match="dims is"):
        parse_dims(text)


def test_a_file_cut_anywhere_is_reported_as_damaged(tflite, tmp_path):
    for suffix, content in (("tflite", tflite), ("onnx", colour_classifier(tmp_path / "m.onnx").read_bytes())):
        for size in (0, 3, 9, *range(40, len(content), len(content) // 12), len(content) - 1):
            path = tmp_path / f"{size}.{suffix}"
            path.write_bytes(content[:size])
            with pytest.raises(InputError, match="damaged"):
                read_model(path)


def test_a_mislabelled_file_is_told_apart(tflite, tmp_path):
    cases = [
        ("a.onnx", tflite, "is a TensorFlow Lite model"),
        ("b.tflite", embedder(tmp_path / "m.onnx").read_bytes(), "looks like an ONNX model"),
        ("c.onnx", b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        ("d.onnx", b"<!DOCTYPE html><title>Not found</title>", "not an ONNX model"),
        ("e.pt", b"PK", "not a .onnx or .tflite file"),
    ]
    for name, content, message in cases:
        (tmp_path / name).write_bytes(content)
        with pytest.raises(InputError, match=message):
            read_model(tmp_path / name)


def test_external_data_is_listed_and_must_be_whole(tmp_path):
    content = embedder(tmp_path / "m.onnx", **EXTERNAL).read_bytes()
    assert read_model(tmp_path / "m.onnx", 1, "sequence:2").external_files == ("weights.bin",)
    (tmp_path / "weights.bin").write_bytes(b"short")
    (tmp_path / "short.onnx").write_bytes(content)
    with pytest.raises(InputError, match="cut short"):
        read_model(tmp_path / "short.onnx")
    (tmp_path / "weights.bin").unlink()
    with pytest.raises(InputError, match=r"weights\.bin, which is missing"):
        read_model(tmp_path / "short.onnx")
