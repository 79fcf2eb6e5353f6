"""Time per candidate, against Kernel Tuner on the same kernel, space and device: python -m benchmarks.tuner [ROUNDS]"""

import os
import sys
import tempfile

import numpy as np

from benchmarks.harness import in_turn, print_rows, scratch_workspace, seconds
from ckflow.measure.locked_target import open_resolver
from ckflow.opencl.selection import OPENCL
from ckflow.schema.target import Target

SIZE = 256
SOURCE = """
kernel void matmul(global float *c, global const float *a, global const float *b, int n) {
    int x = get_global_id(0) * tile_x, y = get_global_id(1) * tile_y;
    float sums[tile_y][tile_x] = {{0}};
    for (int k = 0; k < n; k++)
        for (int i = 0; i < tile_y; i++)
            for (int j = 0; j < tile_x; j++) sums[i][j] += a[(y + i) * n + k] * b[k * n + x + j];
    for (int i = 0; i < tile_y; i++)
        for (int j = 0; j < tile_x; j++) c[(y + i) * n + x + j] = sums[i][j];
}"""
SPACE = {"block_size_x": [4, 8, 16], "block_size_y": [1, 4, 8], "tile_x": [2, 4, 8], "tile_y": [1, 2, 4]}
CANDIDATES = 81


def tune(tuner: str) -> None:
    """The very same call to either. Both check each candidate, and time it seven times."""
    a, b = np.random.default_rng(0).random((2, SIZE, SIZE), np.float32)
    arguments = ("matmul", SOURCE, (SIZE, SIZE), [np.zeros_like(a), a, b, np.int32(SIZE)], SPACE)
    keywords = {
        "grid_div_x": ["block_size_x", "tile_x"],
        "grid_div_y": ["block_size_y", "tile_y"],
        "answer": [a @ b, None, None, None],
        "atol": 1e-3,
        "lang": "OpenCL",
        "quiet": True,
    }
    if tuner == "ckflow":
        import ckflow

        assert list(ckflow.tune_kernel(*arguments, **keywords).points.status) == ["ok"] * CANDIDATES
    else:
        import kernel_tuner

        assert len(kernel_tuner.tune_kernel(*arguments, **keywords)[0]) == CANDIDATES


def candidate_ms(tuner: str) -> float:
    with tempfile.TemporaryDirectory() as cache:  # so that each builds every kernel
        os.environ |= {"POCL_CACHE_DIR": cache, "CUDA_CACHE_PATH": cache, "PYOPENCL_NO_CACHE": "1"}
        return 1000 * seconds([sys.executable, "-m", "benchmarks.tuner", tuner]) / CANDIDATES


def main(rounds: int) -> None:
    with scratch_workspace() as workspace:
        with open_resolver(workspace, Target()) as resolver:
            os.environ |= resolver.resolve(OPENCL).variables
        ms = in_turn({name: lambda name=name: candidate_ms(name) for name in ("ckflow", "Kernel Tuner")}, rounds)
    title = "Milliseconds a candidate: the whole script, ckflow's final rounds included"
    print_rows([{**ms, "speed ratio": ms["Kernel Tuner"] / ms["ckflow"]}], title)


if __name__ == "__main__":
    word = sys.argv[1] if sys.argv[1:] else "3"
    if word.isdigit():
        main(int(word))
    else:
        tune(word)
