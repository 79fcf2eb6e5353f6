"""Build, run, tune and compare benchmarks."""

from typing import TYPE_CHECKING, Any

from ckflow.model.errors import CkflowError

if TYPE_CHECKING:
    from ckflow.api import compare, load, opencl_context, run, tune, tune_kernel

__all__ = ["CkflowError", "compare", "load", "opencl_context", "run", "tune", "tune_kernel"]


def __getattr__(name: str) -> Any:
    """pandas is slow to import, and the command line does not need it."""
    if name not in __all__:
        raise AttributeError(f"module 'ckflow' has no attribute '{name}'")
    from ckflow import api

    return getattr(api, name)
