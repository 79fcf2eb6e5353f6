"""The parts of ckflow/nn count as the source of the programs that import them, and of no others."""

import shutil

import pytest

from ckflow.loading import library
from ckflow.reuse.sources import ProgramSources
from ckflow.schema.device import Device
from ckflow.schema.program import find_program
from ckflow.tuning.winners import Winner, Winners
from ckflow.util.workspace import Workspace
from tests.support import write

PROGRAMS = ["activation", "convolution", "gemm", "mobilenets", "mobilenets-litert", "sum"]
DEVICE = Device("Mali-G71", "ARM", "gpu", "ARM", "OpenCL 2.0", "r9p0", "2.0", 8, *[1] * 8, (1,), 4, True, (0, 0))


def sources_of(name, root):
    workspace = Workspace(root, root / "cache")
    return ProgramSources(find_program(workspace, name), workspace)


def test_a_winners_key(tmp_path):
    winners = Winners(Workspace(tmp_path, tmp_path), DEVICE, "67c96307ea658b97")
    problem = {"shape": "64x64x64", "precision": "fp32", "alpha": 1.0, "beta": 0.0}
    winners.set("gemm", problem, Winner("gemm", problem, {"m0": 4}, "uid"))
    assert [str(path.relative_to(tmp_path)) for path in tmp_path.glob("tuned/*/*")] == [
        "tuned/Mali-G71-18da162e3976a555/gemm-36822932d79d3925.json"
    ]


def test_a_winner_of_the_release_serves_only_the_problem_that_it_was_tuned_for(tmp_path):
    workspace, sources = Workspace(tmp_path, tmp_path), sources_of("convolution", tmp_path)
    then = {"kind": "conv", "input": "7x7x32", "channels": 32, "window": 1, "stride": 1, "images": 1}
    Winners(workspace, DEVICE, "bacd1c328050d5e9").set("convolution", then, Winner("convolution", then, {"m0": 3}, "u"))

    winners = Winners(workspace, DEVICE, sources.kernel_hash, sources.code)
    now = then | {"precision": "fp32", "depthwise_stride": 0}
    assert winners.find("convolution", now).settings == {"m0": 3}
    assert winners.find("convolution", now | {"precision": "fp16"}) is None
    assert winners.find("convolution", now | {"depthwise_stride": 1}) is None
    winners.set("convolution", now, None)
    assert not list(tmp_path.glob("tuned/*/*"))


@pytest.mark.parametrize(
    ("edited", "affected"),
    [
        ("kernels/packing.cl", {"activation", "convolution", "gemm", "mobilenets"}),
        ("kernels/product.py", {"activation", "convolution", "gemm", "mobilenets"}),
        ("network/windows.cl", {"convolution", "mobilenets"}),
        ("network/device_layer.py", {"convolution", "mobilenets"}),
        ("formats/tflite_import.py", {"mobilenets", "mobilenets-litert"}),
        ("runtimes/another.py", {"mobilenets"}),
    ],
)
def test_an_edit_invalidates_the_points_and_winners_of_those_that_import_it(tmp_path, monkeypatch, edited, affected):
    monkeypatch.setattr(library, "LIBRARY", shutil.copytree(library.LIBRARY, tmp_path / "nn"))
    before = {name: sources_of(name, tmp_path) for name in PROGRAMS}
    keys = {name: (sources.kernel_hash, sources.code) for name, sources in before.items()}
    write(tmp_path / "nn" / edited, "edited\n")
    for name in PROGRAMS:
        after = sources_of(name, tmp_path)
        assert (after.hash != before[name].hash) == (name in affected), name
        assert ((after.kernel_hash, after.code) != keys[name]) == (name in affected), name


@pytest.mark.parametrize(
    ("line", "is_counted"),
    [
        ("import ckflow.nn.kernels.sources", True),
        ("from ckflow.nn import kernels", True),
        ("from ckflow import load, nn", True),
        ("from ..common import sources", True),
        ("from ..mobilenets.layers import DeviceLayer", True),
        ("from ..common.tiling import mine", False),
        ("from ckflow.hooks import Trial", False),
    ],
)
def test_each_way_of_importing_the_kernels_is_noticed(tmp_path, line, is_counted):
    write(tmp_path / "common/tiling.py", "mine = 1")
    files = library.library_files([write(tmp_path / "p/hooks.py", line)], tmp_path)
    assert ("ckflow/nn/kernels/types.cl" in files) == is_counted
