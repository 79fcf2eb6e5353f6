"""The protocol that every task follows."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from ckflow.hooks import Trial
from ckflow.nn.formats.model import Arrays, Model, Section, following
from ckflow.plugins import PluginGroup

from .images import DEFAULT_CROP, Crop

#: Gives the outputs for each set of inputs, from the point's runtime and target. Each call is one process there, so
#: give it many sets at once, but no more than fit in memory.
Infer = Callable[[Sequence[Arrays]], list[Arrays]]


@dataclass(frozen=True)
class Scores:
    """What a task found."""

    #: A value for some of the task's `metrics`.
    metrics: Mapping[str, float]
    #: Real inputs to time the model on, unless the user gave some, and what they are in a word, such as photographs.
    inputs: Arrays | None = None
    origin: str = "task"
    #: The image files that it scored, and how it cropped or resized them. A `reference` is compared on the same ones.
    images: Sequence[str] = ()
    crop: Crop = DEFAULT_CROP


class Task(Protocol):
    """A way to score a model's answers. Its entry point, in `ckflow.tasks`, is named by the value of `task`.

    A class that inherits from this one gets the members that have a default.
    """

    #: Its scores, what it needs by role, and its own choices, written as in program.yaml. Only its points have them.
    metrics: Section
    deps: Section = {}
    choices: Section = {}

    def score(self, trial: Trial, model: Model, infer: Infer) -> Scores:
        """Score the model, once for a point. Raises `Unsupported` for one that is not of the task's kind."""


TASKS: PluginGroup[Task] = PluginGroup("ckflow.tasks", "task", following(Task))
