"""Each of the runtimes' own options reaches its library, and a point says what became of it."""

import json
import platform

import numpy as np
import pytest
from onnx import helper

from tests.helpers import debian
from tests.helpers.small_models import casts, convolution_sample, onnx_value, save_onnx


def warnings_of(point):
    return " ".join(point.get("warnings", []))


def test_opt_level_decides_what_is_fused_and_its_values_are_rivals(ckflow, points, tmp_path):
    nodes = [helper.make_node("Conv", ["x", "w"], ["z"], "conv"), helper.make_node("Relu", ["z"], ["y"], "relu")]
    ends = [[onnx_value(name, "float32", [1, 8, 8, 8])] for name in "xy"]
    model = save_onnx(tmp_path / "m.onnx", nodes, *ends, {"w": np.ones((8, 8, 1, 1), np.float32)})
    apart, fused = points("-e levels -s options=opt_level:disable,opt_level:EXTENDED+fp16:on", model)
    assert [row["layer"].split()[-1] for row in apart["details"]["profile"]] == ["Conv", "Relu"]
    assert [row["layer"].split()[-1] for row in fused["details"]["profile"]] == ["FusedConv"]
    assert fused["choices"]["options"] == "opt_level:extended", "fp16 is another runtime's"
    assert "behind" in ckflow("run -e levels -s options=none,opt_level:disable --repetitions 1 --warmup 0", model).out


def test_a_provider_gets_its_options(points, tmp_path):
    model = convolution_sample(tmp_path / "m.onnx").path
    (point,) = points(f"-s backend=Azure -s options=provider.key:{'x' * 9000}", model, code=1)
    assert point["status"] == "unsupported" and "length" in point["message"]


@pytest.mark.slow
def test_armnn_in_fp16_rounds_its_outputs(ckflow, points, tmp_path):
    ckflow("detect armnn --path", debian.armnn())
    model = convolution_sample(tmp_path / "m.tflite").path
    (point,) = points("-s runtime=armnn -s backend=CpuRef -s options=fp16:on", model)
    assert point["details"]["precision"] == "fp16"
    assert 1e-4 < point["details"]["output_error"] < 2e-3


@pytest.fixture
def software_gpu(monkeypatch, tmp_path):
    """Mesa's lavapipe. That of Debian 12 itself lacks a feature that WebGPU requires."""
    library = debian.lavapipe() / f"usr/lib/{platform.machine()}-linux-gnu/libvulkan_lvp.so"
    driver = {"file_format_version": "1.0.0", "ICD": {"api_version": "1.3.0", "library_path": str(library)}}
    (tmp_path / "driver.json").write_text(json.dumps(driver))
    monkeypatch.setenv("VK_ICD_FILENAMES", str(tmp_path / "driver.json"))
    # Only these two, since the folder also holds a C library.
    for name in ("libvulkan.so.1", "libLLVM-15.so.1"):
        (tmp_path / name).symlink_to(library.with_name(name))
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))


@pytest.mark.slow
def test_litert_on_a_software_gpu_says_so_and_computes_in_the_precision_shown(points, software_gpu, tmp_path):
    model = convolution_sample(tmp_path / "m.tflite").path
    full, half = points("-s backend=GPU -s options=none,fp16:on", model)
    assert (full["details"]["precision"], half["details"]["precision"]) == ("fp32", "fp16")
    assert full["details"]["output_error"] < 1e-6 and 1e-4 < half["details"]["output_error"] < 1e-2
    assert "software GPU: llvmpipe" in warnings_of(full) and "fallback" not in warnings_of(full)


def test_litert_refuses_a_model_that_would_run_on_the_cpu_alone(points, software_gpu, tmp_path):
    (point,) = points("-s backend=GPU", casts(tmp_path / "m.tflite", ["int64"]), code=1)
    assert point["status"] == "unsupported" and "nothing of this model on the GPU, which lacks CAST" in point["message"]


def test_litert_without_a_gpu_gives_no_figure(points, monkeypatch, tmp_path):
    monkeypatch.setenv("VK_ICD_FILENAMES", str(tmp_path / "absent.json"))
    (point,) = points("-s backend=GPU", convolution_sample(tmp_path / "m.tflite").path, code=1)
    assert point["status"] == "unsupported" and "found no GPU" in point["message"]
