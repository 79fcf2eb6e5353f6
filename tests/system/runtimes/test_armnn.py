"""Debian's Arm NN: CpuRef on this machine, and the Compute Library's CpuAcc under qemu."""

import pytest
from ai_edge_litert import schema_py_generated as schema

from ckflow.schema.target import Target, save_target
from tests.helpers import debian
from tests.helpers.signatures import with_signatures
from tests.helpers.small_models import Tflite
from tests.support import median, shared, tool

MOBILENET = "weights/mobilenet_v1_0.25_128_quant.tflite"


@pytest.fixture
def native(ckflow):
    ckflow("detect armnn --path", debian.armnn())


@pytest.fixture
def emulated(ckflow, workspace):
    """A target named "arm"."""
    tool("aarch64-linux-gnu-g++")
    save_target(workspace, Target("arm", launcher=(tool("qemu-aarch64"), "-L", "/usr/aarch64-linux-gnu")))
    ckflow("detect armnn --path", debian.armnn("arm64"))


def test_cpuacc_scores_within_3_of_litert(ckflow, points, emulated):
    ckflow("detect images --path", shared("imagenet-100"))
    line = "-s task=classify -s threads=1"
    (litert,) = points(line, shared(MOBILENET))
    (armnn,) = points(f"{line} -s runtime=armnn -s backend=CpuAcc -t arm", shared(MOBILENET))
    assert median(armnn, "images") == 100
    for metric in ("top1", "top5"):
        assert median(armnn, metric) == pytest.approx(median(litert, metric), abs=0.0301)
    for warning in ("fallback", "threads ignored", "not checked"):
        assert warning not in str(armnn)

    profile = armnn["details"]["profile"]
    assert sum("NeonDepthwiseConvolution" in row["layer"] for row in profile) == 13
    # Wide enough for a busy machine, and still far from a mistake of units.
    assert 1 / 30 < sum(row["ms"] for row in profile) / median(armnn, "latency_ms") < 30


def test_cpuref_runs_a_model_with_several_inputs_and_outputs(points, native):
    (point,) = points("-s runtime=armnn -s backend=CpuRef", shared("../samples/models/split_concat.tflite"))
    assert point["status"] == "ok" and point["deps"]["armnn"]["version"] == "22.0.0"


def test_the_first_of_several_signatures_runs(points, native, tmp_path):
    # This release of Arm NN reads no file with a second subgraph.
    model = with_signatures(tmp_path / "m.tflite", {"serving_default": 9, "other": 9}, one_subgraph=True)
    (point,) = points("-s runtime=armnn -s backend=CpuRef", model)
    assert (point["details"]["signature"], point["details"]["output_error"]) == ("serving_default", 0)


def test_a_missing_operator_is_named(ckflow, native):
    model = shared("../samples/models/split_concat_edgetpu.tflite")
    said = ckflow("run -s runtime=armnn -s backend=CpuRef", model, code=1).err
    assert "armnn has no operator edgetpu-custom-op" in said


def test_a_layer_that_falls_back_is_named(points, emulated, tmp_path):
    # This release's CpuAcc multiplies no 32-bit integers.
    file = Tflite()
    left, right, product = (file.tensor(name, "int32", [1, 2, 2, 4]) for name in ("left", "right", "product"))
    file.operator("MUL", [left, right], [product], schema.MulOptionsT())
    (point,) = points("-s runtime=armnn -t arm", file.save(tmp_path / "product.tflite", [left, right], [product]))
    assert "fallback: 1 of 1 layers ran on CpuRef and not on CpuAcc (Multiplication)" in str(point)


def test_gpuacc_without_a_driver_gives_no_figure(ckflow, emulated):
    said = ckflow("run -s runtime=armnn -s backend=GpuAcc -t arm", shared(MOBILENET), code=1).err
    assert "unsupported: armnn: GpuAcc found no OpenCL driver" in said
