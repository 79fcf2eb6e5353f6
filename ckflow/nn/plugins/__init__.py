"""What the author of a runtime, a model format or a task imports. These names keep working. See docs/plugins.md."""

from ckflow.nn.formats.model import FORMATS, Arrays, Format, Model, NoReferenceError, Signature, Tensor
from ckflow.nn.formats.reading import read_model
from ckflow.nn.runtimes.base import RUNTIMES, LaterOutputs, Option, Options, Runtime, Session, TimedRun, Tolerances
from ckflow.nn.runtimes.native import COMMON_SOURCES, NativeSession
from ckflow.nn.tasks.base import TASKS, Infer, Scores, Task
from ckflow.nn.tasks.images import Crop
from ckflow.nn.tasks.inputs import to_real, to_stored

__all__ = [
    "COMMON_SOURCES",
    "FORMATS",
    "RUNTIMES",
    "TASKS",
    "Arrays",
    "Crop",
    "Format",
    "Infer",
    "LaterOutputs",
    "Model",
    "NativeSession",
    "NoReferenceError",
    "Option",
    "Options",
    "Runtime",
    "Scores",
    "Session",
    "Signature",
    "Task",
    "Tensor",
    "TimedRun",
    "Tolerances",
    "read_model",
    "to_real",
    "to_stored",
]
