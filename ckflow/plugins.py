"""What the author of a plug-in imports. See docs/plugins.md."""

from ckflow.formats.suites.base import (
    TIME,
    SuiteFile,
    SuiteFilter,
    SuiteFormat,
    SuiteProfiling,
    SuiteResult,
    SuiteRun,
    numbered,
)
from ckflow.loading.plugins import BrokenPluginError, Plugin, PluginGroup
from ckflow.profiling.base import ProfiledCommand, Profiler, Recorder
from ckflow.schema.profile import Frame
from ckflow.schema.program import Metric
from ckflow.schema.target import Target
from ckflow.transport.base import TIMED_OUT, Completed, Transport, TransportKind, run_process, start_process
from ckflow.util.errors import CkflowError, LinkError

__all__ = [
    "TIME",
    "TIMED_OUT",
    "BrokenPluginError",
    "CkflowError",
    "Completed",
    "Frame",
    "LinkError",
    "Metric",
    "Plugin",
    "PluginGroup",
    "ProfiledCommand",
    "Profiler",
    "Recorder",
    "SuiteFile",
    "SuiteFilter",
    "SuiteFormat",
    "SuiteProfiling",
    "SuiteResult",
    "SuiteRun",
    "Target",
    "Transport",
    "TransportKind",
    "numbered",
    "run_process",
    "start_process",
]
