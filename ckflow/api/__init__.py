"""ckflow from Python. See docs/python.md."""

from ckflow.api.frames import load
from ckflow.api.kernels import opencl_context, run_kernel, tune_kernel
from ckflow.api.rankings import best
from ckflow.api.sweeps import compare, run, tune

__all__ = ["best", "compare", "load", "opencl_context", "run", "run_kernel", "tune", "tune_kernel"]
