"""Time per candidate, against Kernel Tuner on the same kernel, space and device: python -m benchmarks.tuner"""

import os
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.harness import CKFLOW, in_turn, print_rows, scratch_workspace, seconds
from ckflow.measure.locked_target import open_resolver
from ckflow.model.target import Target
from ckflow.nn.kernels.sources import source
from ckflow.opencl.selection import OPENCL

ELEMENTS = 112 * 112 * 64
WIDTHS, VECTORS, GROUPS = [1, 2, 4, 8, 16], [16, 32, 64, 256, 1024], [1, 2, 4, 16]
CANDIDATES = len(WIDTHS) * len(VECTORS) * len(GROUPS)


def kernel_tuner() -> None:
    """Like ckflow, it checks each candidate and times it seven times."""
    from kernel_tuner import tune_kernel

    values = np.random.default_rng(0).uniform(-8, 8, ELEMENTS).astype(np.float32)
    results, _ = tune_kernel(
        "activate", "#define FUNCTION relu\n" + source(Path("programs/activation/activation.cl")), ELEMENTS,
        [values, np.zeros_like(values), np.int32(ELEMENTS)],
        {"WIDTH": WIDTHS, "VECTORS": VECTORS, "block_size_x": GROUPS}, grid_div_x=["block_size_x", "WIDTH", "VECTORS"],
        answer=[None, np.maximum(values, 0), None], lang="OpenCL", iterations=7, quiet=True,
    )  # fmt: skip
    assert len(results) == CANDIDATES


def main() -> None:
    axes = {"vector_width": WIDTHS, "vectors": VECTORS, "work_group": GROUPS}
    settings = [f"-s{name}={','.join(map(str, values))}" for name, values in axes.items()]
    commands = {
        "ckflow": [*CKFLOW, "tune", "activation", *settings, "--strategy", "grid", "--budget", CANDIDATES],
        "Kernel Tuner": [sys.executable, "-m", "benchmarks.tuner", "peer"],
    }

    def candidate_ms(command: list[object]) -> float:
        with tempfile.TemporaryDirectory() as cache:  # so that each builds every kernel
            os.environ |= {"POCL_CACHE_DIR": cache, "CUDA_CACHE_PATH": cache, "PYOPENCL_NO_CACHE": "1"}
            return 1000 * seconds(command) / CANDIDATES

    with scratch_workspace() as workspace:
        with open_resolver(workspace, Target()) as resolver:
            os.environ |= resolver.resolve(OPENCL).variables
        ms = in_turn({name: lambda command=command: candidate_ms(command) for name, command in commands.items()}, 3)
    title = "Milliseconds a candidate: the whole command, ckflow's final contest included"
    print_rows([{**ms, "speed ratio": ms["Kernel Tuner"] / ms["ckflow"]}], title)


if __name__ == "__main__":
    kernel_tuner() if sys.argv[1:] else main()
