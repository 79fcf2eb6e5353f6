"""The group of plug-ins that profile a command."""

from ckflow.loading.files import call_problem
from ckflow.loading.plugins import PluginGroup
from ckflow.profiling.base import Profiler


def _check_profiler(offered: object) -> Profiler:
    if not isinstance(offered, Profiler):
        raise TypeError(f"it must name a Profiler, and is of type {type(offered).__name__}")
    if problem := call_problem(offered.start, 1):
        raise TypeError(f"its start cannot be called: {problem}")
    return offered


PROFILERS = PluginGroup("ckflow.profilers", "profiler", _check_profiler)
