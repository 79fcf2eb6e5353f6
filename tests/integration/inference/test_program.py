"""The inference program on a tiny model that is made here."""

import numpy as np
import pytest

import ckflow as api
from ckflow.nn.formats.tflite_export import tflite_bytes
from ckflow.nn.mobilenets.generated import generate_graph
from tests.helpers.tiny_models import embedder
from tests.support import median


@pytest.fixture
def tiny(tmp_path):
    (tmp_path / "tiny.tflite").write_bytes(tflite_bytes(generate_graph(1, 0.1, 96)))


def test_a_sweep_has_no_point_twice_and_none_that_cannot_run(ckflow, tiny, tmp_path):
    embedder(tmp_path / "words.onnx")
    sweep = "-s model=tiny.tflite,words.onnx -s runtime=auto,litert,opencl -s threads=1,4 -s preprocess=unit,raw"
    result = ckflow(f"run inference {sweep} --dry-run --format json")
    assert [(row["model"], row["runtime"], row.get("threads")) for row in result.json] == [
        ("tiny.tflite", "litert", 1),
        ("tiny.tflite", "litert", 4),
        ("tiny.tflite", "opencl", None),
        ("words.onnx", "onnxruntime", 1),
        ("words.onnx", "onnxruntime", 4),
    ]
    assert result.err.count("litert cannot read .onnx files") == 1


def test_each_run_says_once_that_a_back_end_is_dropped(ckflow, tiny, caplog):
    caplog.set_level("INFO", "ckflow")
    for runs in (1, 2):
        api.run("tiny.tflite", choices={"backend": "CpuAcc", "threads": [1, 2]}, dry_run=True)
        assert caplog.text.count("litert has no backend CpuAcc") == runs


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("", "needs a model"),
        ("-s model=tiny.tflite -s runtime=tvm", "no runtime 'tvm'"),
        ("-s model=tiny.tflite -s backend=Turbo", "backend 'Turbo'"),
        ("-s model=tiny.tflite -s runtime=armnn -s backend=GPU", "armnn has no backend GPU"),
        ("-s model=tiny.tflite -s batch_size=1025", "1024"),
        ("-s model=tiny.tflite -s runtime=onnxruntime", "cannot read .tflite"),
        ("-s model=absent.tflite", "no such file"),
    ],
)
def test_a_bad_choice_is_named(ckflow, tiny, settings, message):
    assert message in ckflow(f"run inference {settings}", code=2).err


def test_a_model_is_measured_and_the_check_can_fail(points, tiny, own_cache, tmp_path):
    pixels = np.random.default_rng(0).random((2, 96, 96, 3))
    pixels[1] -= 1
    np.savez(tmp_path / "in.npz", pixels)
    line = "tiny.tflite -s batch_size=2 -s threads=1 -s inputs=in.npz"
    (point,) = points(line)
    assert (point["choices"]["runtime"], point["details"]["precision"]) == ("litert", "fp32")
    assert point["details"]["output_error"] < 1e-5
    assert median(point, "images_per_s") == pytest.approx(2000 / median(point, "latency_ms"), rel=1e-3)
    assert min(median(point, name) for name in ("load_ms", "first_ms", "peak_memory_mb")) > 0

    # The cached reference now has the answers for the two images swapped.
    (cached,) = own_cache.rglob("reference-*.npz")
    with np.load(cached) as file:
        swapped = file["arr_0"][::-1]
    np.savez(cached, swapped)
    (point,) = points(line, code=1)
    assert point["status"] == "wrong_result"
    assert point["details"]["output_error"] > point["details"]["output_tolerance"] == 0.001
