"""Intel's CPU driver: a second compiler for every kernel, and the one with real arithmetic on halves."""

import json
import os
from pathlib import Path

import pytest

from tests.helpers.editable import copy_with_library
from tests.support import ROOT, median, missing, shared

#: The platform's name, because on an Intel CPU both drivers' devices have "Intel(R)" in theirs.
INTEL_PLATFORM = "Intel(R) OpenCL"
INTEL = f"--device '{INTEL_PLATFORM}'"
SMALL = f"mobilenets {INTEL} -s multiplier=0.25 -s resolution=128"


@pytest.fixture(autouse=True)
def intel(ckflow, workspace):
    """The record of its env. .ci/run installs the driver in the default place."""
    prefix = Path(os.environ.get("INTEL_OPENCL_PREFIX", ROOT / ".venv/intel-opencl"))
    if not prefix.is_dir():
        missing("Intel's OpenCL runtime (INTEL_OPENCL_PREFIX)")
    ckflow("detect opencl --path", prefix)
    return next(workspace.root.glob("env/opencl-intel*/meta.json"))


def test_a_device_is_probed_at_detection_or_else_on_its_next_use(points, intel):
    env = json.loads(intel.read_text())
    (device,) = env["data"]["devices"]
    detected = dict(device)
    assert device["fp16"] and device["fp16_to_nearest"] and device["fp16_functions"] and not device["tensor_cores"]

    for name in ("probed", "fp16_to_nearest", "fp16_functions", "tensor_cores", "wgmma", "uncached_loads"):
        del device[name]
    device["fp16"] = False
    intel.write_text(json.dumps(env))
    measured = points(f"activation {INTEL} -s shape=1021 -s function=relu6,logistic -s precision=all")
    assert [point["status"] for point in measured] == ["ok"] * 6
    assert json.loads(intel.read_text())["data"]["devices"] == [detected]


def test_products_are_right(points):
    line = f"gemm {INTEL} -s shape=13x21x1030 -s precision=fp32,fp16"
    measured = points(f"{line} -s strategy=native,reshaped_rhs_only,reshaped,local")
    # This driver takes minutes over blocked's usual tile in fp16.
    measured += points(f"{line} -s strategy=blocked -s m0=2 -s n0=8")
    assert [point["status"] for point in measured] == ["ok"] * 10


def test_a_fused_layer_is_right_in_every_precision(points):
    measured = points(f"convolution {INTEL} -s input=9x7x24 -s channels=40 -s depthwise_stride=2 -s precision=all")
    assert [point["status"] for point in measured] == ["ok"] * 3


def test_a_network_in_fp16_is_as_accurate(points, trained):
    (point,) = points(f"{SMALL} -s precision=fp16 -s batch_count=all")
    assert point["details"]["precision"] == "fp16"
    assert abs(round(100 * median(point, "top1")) - 45) <= 2
    assert abs(round(100 * median(point, "top5")) - 67) <= 2


def test_a_model_file_runs_in_fp16(points):
    model = shared("weights/mobilenet_v1_0.25_128_quant.tflite")
    (point,) = points(f"inference --yes {INTEL} -s runtime=opencl -s precision=fp16 -s", f"model={model}")
    assert point["details"]["precision"] == "fp16"
    assert point["details"]["output_error"] <= point["details"]["output_tolerance"]


def test_one_wrong_tile_is_found_though_the_logits_hide_it(points, tmp_path):
    copy_with_library(tmp_path / "copy", "mobilenets")
    kernel = tmp_path / "copy/nn_network/windows.cl"
    sabotage = "if (!out_row && !out_column && !channel) sums[y][x][v] = 0; CLAMP(sums"
    kernel.write_text(kernel.read_text().replace("CLAMP(sums", sabotage))
    (point,) = points(f"copy/{SMALL} -s precision=fp16", code=1)
    assert point["status"] == "wrong_result" and "layer 0" in point["message"]
