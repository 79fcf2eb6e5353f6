"""Workspace copies of the programs and packages of the release 6e145ca still run, and a network uses its winners."""

import shutil

import numpy as np
import pytest

import ckflow as api
from tests.helpers.release import RELEASE, copy_from_git, place_kernel_winner

NETWORK = "mobilenets -s multiplier=0.25 -s resolution=32"


@pytest.mark.parametrize(
    "line",
    [
        "sum -s size=1000",
        "activation -s shape=64",
        "gemm -s shape=8x8x8",
        "convolution -s input=4x4x8 -s channels=8",
        NETWORK,
        f"{NETWORK} -s runtime=litert",
        "inference -s model=model.tflite -s runtime=opencl",
        "inference -s model=model.tflite -s runtime=litert",
    ],
)
def test_a_copy_of_the_releases_program_runs_with_its_packages(points, workspace, opencl, tmp_path, line):
    copy_from_git(workspace, "6e145ca", "programs", "packages")
    shutil.copy(RELEASE / "model.tflite", tmp_path)
    (point,) = points(line)
    assert point["status"] == "ok"
    assert point["source"]["folder"] == str(workspace.root / "programs" / line.split()[0])


def test_the_releases_packages_find_a_compiler_and_a_driver(ckflow, points, workspace, opencl):
    copy_from_git(workspace, "6e145ca", "packages")
    driver = ckflow("show env --format json", opencl.name).json["path"]
    shutil.rmtree(workspace.root / "env")
    ckflow("detect compiler")
    ckflow("detect opencl --path", driver)
    assert points("activation -s shape=64")[0]["status"] == "ok"


def test_a_network_runs_with_the_winner_of_its_layer(points, workspace, opencl):
    gpgpu = points("activation -s shape=64")[0]["features"]["gpgpu"]
    confirmed = place_kernel_winner(workspace, "first-layer", gpgpu)
    (point,) = points(NETWORK)
    assert (point["status"], list(point["details"]["tuned"]["winners"].values())) == ("ok", [confirmed["uid"]])


def test_the_result_of_tune_kernel_has_the_releases_attributes(workspace, opencl):
    x = np.arange(64, dtype=np.float32)
    source = "kernel void twice(global float *y, global float *x) { y[get_global_id(0)] = 2 * x[get_global_id(0)]; }"
    result = api.tune_kernel("twice", source, 64, [0 * x, x], {"block_size_x": [1, 8]}, answer=[2 * x, None])
    assert result.checked and result.best == {"block_size_x": result.winner["block_size_x"].item()}
    assert sorted(result.points["block_size_x"]) == [1, 8]
