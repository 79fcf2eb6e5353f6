"""A script in Kernel Tuner's manner, on a real OpenCL driver."""

import subprocess
import sys

import numpy as np
import pytest

import ckflow
from tests.support import write

pytestmark = [pytest.mark.usefixtures("opencl"), pytest.mark.system]
HEADERS = {
    "once.h": '#pragma once\n#include <guarded.h>\nint size(void) { return BLOCK_SIZE_X; }\n/*\n#include "once.h" */',
    "my headers/guarded.h": '#ifndef G\n#define G\n#include "../once.h"\n#include "guarded.h"\n#define PLUS 1\n#endif',
}
SOURCE = """#include "once.h"
#include "once.h" // again
#if 0
#include "once.h"
// not compiled
#endif
kernel void k(global int *out) { out[get_global_id(0)] = 1000 * __LINE__ + size() - get_local_size(0) + PLUS; }"""
RUN = """
import ckflow, numpy as np
before = np.zeros((8, 8), np.int32)
after = ckflow.run_kernel("k", "k.cl", 64, [before], {"BLOCK_SIZE_X": 16}, compiler_options=["-I", "my headers"])
assert np.array_equal(after[0], before + 7001) and not before.any(), after
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    for name, text in {**HEADERS, "k.cl": SOURCE}.items():
        write(tmp_path / "script" / name, text)
    monkeypatch.chdir(tmp_path / "script")
    return tmp_path / "script"


def test_headers_reach_the_target_and_an_edit_is_measured_again(folder, caplog):
    def tune():
        return ckflow.tune_kernel(
            "k", SOURCE, 64, [np.zeros(64, np.int32)], {"BLOCK_SIZE_X": [16], "unused": [0, 1]},
            answer=[np.full(64, 7001)], compiler_options=["-I", "my headers"], iterations=1, experiment="x",
        )  # fmt: skip

    result = tune()
    assert list(result.points.status) == ["ok", "ok"] and result.checked
    assert "no effect: unused" in caplog.text and "no effect" in result.winner.warnings[0]
    with pytest.raises(ckflow.CkflowError, match=r"result\.best"):
        _results, _env = result
    header = folder / "my headers" / "guarded.h"
    header.write_text(header.read_text().replace("PLUS 1", "PLUS 2"))
    with pytest.raises(ckflow.CkflowError, match="reference by 1,"):
        tune()


def test_run_kernel_gives_the_arrays_after_a_launch(folder):
    done = subprocess.run([sys.executable, "-c", RUN], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
