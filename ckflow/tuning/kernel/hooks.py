"""The hooks of the program that `tune_kernel` stands for."""

import statistics
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ckflow.measure.trial import Output, Setting, Trial
from ckflow.opencl.plan import Buffer, Plan, Timing
from ckflow.schema.point_parts import KernelCandidate
from ckflow.schema.values import Config
from ckflow.tuning.kernel.arguments import Argument, argument_for, digest_of
from ckflow.tuning.kernel.checks import OutputChecks
from ckflow.tuning.kernel.formulas import Formula
from ckflow.tuning.kernel.kernel import Kernel
from ckflow.util.errors import Unsupported
from ckflow.util.hashing import hash_of

TIME = "time_ms"
UNCHECKED = "unchecked: no answer was given, so a fast candidate may be a wrong one."
PASSES_IDLE = (
    "unchecked: the arguments pass verify or match answer before the launch, so a kernel that does nothing passes. "
    "Start the outputs with other values than the right ones."
)


class KernelHooks:
    """Launches each candidate once on fresh inputs, checks it, and then times it."""

    def __init__(
        self,
        kernel: Kernel,
        arguments: Sequence[Argument],
        checks: OutputChecks,
        restrictions: Sequence[Formula],
        metrics: Mapping[str, Formula],
        source_hash: str,
    ) -> None:
        """`source_hash` stands for the kernel and its arrays, and for all that decides a check or a metric."""
        self._kernel, self._arguments, self._checks = kernel, arguments, checks
        self._restrictions, self._metrics = restrictions, metrics
        self.source_hash = source_hash
        #: What every point is to say.
        self.warnings: list[str] = []
        self._flat = {
            position: given.ravel(order="K")
            for position, given in enumerate(arguments)
            if isinstance(given, np.ndarray)
        }

    def allow(self, choices: Config) -> dict[str, Any]:
        """The candidate itself, if the restrictions allow it."""
        if not all(restriction(choices) for restriction in self._restrictions):
            raise Unsupported("the restrictions leave it out")
        return dict(choices)

    def values(self, choices: Config) -> list[Argument]:
        """The arguments of one candidate."""
        return [argument_for(given, choices, position) for position, given in enumerate(self._arguments)]

    def effect(self, choices: Config) -> object:
        """Equal for candidates that run alike."""
        return self._kernel.effect(choices), self._other_arguments(choices)

    def _other_arguments(self, choices: Config) -> list[str]:
        return [digest_of(value) for value in self.values(choices) if not isinstance(value, np.ndarray)]

    def complete(self, setting: Setting) -> None:
        instance = self._kernel.instance(setting.choices)
        others = [*self._other_arguments(setting.choices), *self._kernel.unseen_files(instance)]
        facts = [ascii(instance.text), instance.items, instance.work_group, self._kernel.options, others]
        setting.details["candidate"] = KernelCandidate(hash_of(facts))

    def steps(self, trial: Trial, plan: Plan, timing: Timing) -> None:
        instance, name = self._kernel.instance(trial.choices), self._kernel.name
        poisoned = {answer.position: answer for answer in self._checks.poisoned(instance.text, name)}
        buffers: dict[int, Buffer] = {}
        for position, values in self._flat.items():
            if position in poisoned:
                buffers[position] = plan.buffer(values.nbytes)
                self._checks.poison(plan, buffers[position], poisoned[position])
            else:
                buffers[position] = plan.upload(values, f"argument{position}")
        given: list[Any] = [buffers.get(position, value) for position, value in enumerate(self.values(trial.choices))]
        options = self._kernel.options
        launch = plan.kernel(instance.text, name, given, instance.items, instance.work_group, options=options)
        plan.run([launch])
        trial.state = (self._checks.add_steps(plan, buffers), list(poisoned.values()))
        plan.time(TIME, [launch], timing, metric=TIME)
        trial.warnings += self.warnings
        if self._checks.is_empty:
            trial.warnings.append(UNCHECKED)

    def check(self, trial: Trial, output: Output) -> dict[str, Any]:
        saved = output.outcome.saved
        names, poisoned = trial.state
        if names:
            self._checks.check_on_host({position: saved[name] for position, name in names.items()})
        # Only now, since a verify may take the first outputs that it sees as the right ones.
        if self._checks.passes_idle_kernel(poisoned):
            trial.warnings.append(PASSES_IDLE)
        times = output.outcome.timings[TIME]
        metrics: dict[str, Any] = {}
        for name, metric in self._metrics.items():
            metrics[name] = metric({**trial.choices, "time": statistics.median(times), **metrics})
        return {TIME: times, **metrics}
