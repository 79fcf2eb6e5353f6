"""The parts of ckflow/nn count as the source of the programs that import them, and of no others."""

import shutil

import pytest

from ckflow.loading import library
from ckflow.reuse.sources import ProgramSources
from ckflow.schema.program_file import find_program
from ckflow.util.workspace import Workspace
from tests.support import write

PROGRAMS = ["activation", "convolution", "gemm", "mobilenets", "mobilenets-litert", "sum"]


def sources_of(name, root):
    workspace = Workspace(root, root / "cache")
    return ProgramSources(find_program(workspace, name), workspace)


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
def test_an_edit_invalidates_the_points_of_those_that_import_it(tmp_path, monkeypatch, edited, affected):
    monkeypatch.setattr(library, "LIBRARY", shutil.copytree(library.LIBRARY, tmp_path / "nn"))
    before = {name: sources_of(name, tmp_path) for name in PROGRAMS}
    write(tmp_path / "nn" / edited, "edited\n")
    for name in PROGRAMS:
        after = sources_of(name, tmp_path)
        assert (after.hash != before[name].hash) == (name in affected), name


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


@pytest.mark.parametrize(
    ("line", "is_counted"),
    [
        ("from ckflow.nn.network.device_network import Network", True),
        ("from ckflow.nn.network import device_network", True),
        ("from ..mobilenets.network import Network", True),
        ("from ckflow.nn.network import device_graph", False),
    ],
)
def test_the_network_that_is_kept_for_old_hooks_counts_as_library(tmp_path, monkeypatch, line, is_counted):
    name = "ckflow/compat/networks.py"
    assert (name in library.library_files([write(tmp_path / "p/hooks.py", line)], tmp_path)) == is_counted
    before = library.library_hash()
    monkeypatch.setitem(library.KEPT_LIBRARY_FILES, name, write(tmp_path / "edited.py", ""))
    assert library.library_hash() != before
