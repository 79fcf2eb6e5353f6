"""Build, run, tune and compare benchmarks."""

from typing import TYPE_CHECKING, Any

from ckflow.compat.imports import keep_old_imports
from ckflow.util.errors import CkflowError
from ckflow.util.version import VERSION

if TYPE_CHECKING:
    from ckflow.api import best, compare, load, opencl_context, run, run_kernel, tune, tune_kernel

__all__ = ["CkflowError", "best", "compare", "load", "opencl_context", "run", "run_kernel", "tune", "tune_kernel"]

__version__ = VERSION

keep_old_imports()


def __getattr__(name: str) -> Any:
    """pandas is slow to import, and the command line does not need it."""
    if name not in __all__:
        raise AttributeError(f"module 'ckflow' has no attribute '{name}'")
    from ckflow import api

    return getattr(api, name)
