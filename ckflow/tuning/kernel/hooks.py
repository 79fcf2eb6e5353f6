"""The hooks of the program that `tune_kernel` stands for."""

import math
import statistics
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ckflow.measure.trial import Output, Setting, Trial
from ckflow.opencl.accesses import may_read
from ckflow.opencl.plan import Buffer, Launch, Plan, Timing
from ckflow.schema.point import Point
from ckflow.schema.point_parts import KernelCandidate
from ckflow.schema.values import Config, key_of
from ckflow.tuning.kernel.arguments import Answer, Argument, Array, argument_for, digest_of
from ckflow.tuning.kernel.checks import OutputChecks, save_all
from ckflow.tuning.kernel.formulas import Formula
from ckflow.tuning.kernel.kernel import Kernel
from ckflow.tuning.kernel.unwritten import PARTLY_UNCHECKED, UNWRITTEN, unwritten_warning
from ckflow.util.errors import Unsupported
from ckflow.util.hashing import hash_of

TIME = "time_ms"
UNCHECKED = "unchecked: no answer was given, so a fast candidate may be a wrong one."
PASSES_IDLE = (
    "unchecked: a kernel that does nothing passes. "
    "Start the outputs with other values than the right ones, and see that any verify refuses wrong values."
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
        """`source_hash` stands for the kernel and its arrays, and the values that decide a check.

        Nothing can stand for a Python function, so `may_be_outdated` asks about each stored trial instead.
        """
        self._kernel, self._arguments, self.checks = kernel, arguments, checks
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
        poisoned = {answer.position: answer for answer in self.checks.poisoned(instance.text, name)}
        buffers = {
            position: plan.buffer(values.nbytes, guarded=True, name=f"arguments[{position}]")
            for position, values in self._flat.items()
        }
        given: list[Any] = [buffers.get(position, value) for position, value in enumerate(self.values(trial.choices))]
        options = self._kernel.options
        launch = plan.kernel(instance.text, name, given, instance.items, instance.work_group, options=options)
        fills, fill_names = self.checks.trial_fills(key_of(trial.choices), poisoned), {}
        if fills:  # first, so that what is restored for the timing is what a launch on the user's values changes
            self._fill(plan, buffers, poisoned)
            for position, values in fills.items():
                plan.poison(buffers[position], plan.data(values, "poison", transient=True))
            plan.run([launch])
            fill_names = save_all(plan, {position: buffers[position] for position in fills}, "filled")
        self._fill(plan, buffers, poisoned)
        _run_guarded(plan, launch, buffers)
        names, second_names = self.checks.add_steps(plan, buffers), {}
        if self.checks.needs_second_launch(list(poisoned.values())):
            self._fill(plan, buffers, poisoned, is_second=True)
            _run_guarded(plan, launch, buffers)
            second_names = self.checks.fetch(plan, buffers, "second")
        trial.state = ((names, second_names, fill_names), poisoned, fills, buffers)
        restore = {
            buffers[position]: plan.data(values, f"argument{position}")
            for position, values in self._flat.items()
            if may_read(instance.text, options, name, position)
        }
        plan.time(TIME, [launch], timing, metric=TIME, restore=restore)
        trial.warnings += self.warnings
        if self.checks.is_empty:
            trial.warnings.append(UNCHECKED)

    def _fill(
        self, plan: Plan, buffers: Mapping[int, Buffer], poisoned: Mapping[int, Answer], *, is_second: bool = False
    ) -> None:
        for position, buffer in buffers.items():
            if position in poisoned:
                self.checks.poison(plan, buffer, poisoned[position], is_second=is_second)
            else:
                plan.load(buffer, plan.data(self._flat[position], f"argument{position}"))

    def check(self, trial: Trial, output: Output) -> dict[str, Any]:
        saved = output.outcome.saved
        names, poisoned, fills, buffers = trial.state
        first, second, on_fills = ({at: saved[name] for at, name in one.items()} for one in names)
        if first:
            self.checks.check_on_host(first, list(poisoned.values()), second)
        # Only now, since a verify may take the first outputs that it sees as the right ones.
        if self.checks.passes_idle_kernel(list(poisoned.values())):
            trial.warnings.append(PASSES_IDLE)
        else:
            _record_unwritten(trial, self.checks.unwritten(key_of(trial.choices), first, poisoned, fills, on_fills))
        for position, buffer in buffers.items():
            if buffer.id in output.outcome.restored:
                trial.note(f"{self._kernel.name} changes arguments[{position}], so that is restored for each launch.")
        times = output.outcome.timings[TIME]
        return {TIME: times, **self._own_metrics(trial.choices, statistics.median(times))}

    def may_be_outdated(self, point: Point) -> bool:
        """Whether today's functions may have more to say for a stored trial than those of its own day did."""
        if point.status != "ok":
            by_hook = point.status == "crashed" and "the check hook raised" in point.message
            return by_hook or (point.status == "wrong_result" and self.checks.has_verify)
        stored = {name: figure.samples for name, figure in point.characteristics.items()}
        for run, time_ms in enumerate(stored[TIME]):
            for name, value in self._own_metrics(point.choices, time_ms).items():
                if not _is_stored_as(value, stored.get(name, [])[run : run + 1]):
                    return True
        return False

    def _own_metrics(self, choices: Config, time_ms: float) -> dict[str, Any]:
        metrics: dict[str, Any] = {}
        for name, metric in self._metrics.items():
            metrics[name] = metric({**choices, "time": time_ms, **metrics})
        return metrics


def _record_unwritten(trial: Trial, unwritten: Mapping[int, Array]) -> None:
    """A later run of a point knows better than the first which elements to fill, so it replaces what that said."""
    trial.warnings[:] = [text for text in trial.warnings if not text.startswith(PARTLY_UNCHECKED)]
    trial.details.pop(UNWRITTEN, None)
    if unwritten:
        trial.warnings.append(unwritten_warning(unwritten))
        trial.details[UNWRITTEN] = sum(int(mask.sum()) for mask in unwritten.values())


def _run_guarded(plan: Plan, launch: Launch, buffers: Mapping[int, Buffer]) -> None:
    plan.run([launch])
    for position, buffer in buffers.items():
        plan.check_guard(f"arguments[{position}]", buffer)


def _is_stored_as(value: Any, samples: Sequence[float]) -> bool:
    """Stored figures are rounded."""
    return (
        bool(samples) and isinstance(value, int | float | np.number) and math.isclose(value, samples[0], rel_tol=1e-4)
    )
