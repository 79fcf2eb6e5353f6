"""One model on one runtime, from the `prepare` hook to each run's metrics."""

import functools
import math
import numbers
import statistics
from collections.abc import Sequence
from typing import Any

from ckflow.hooks import Output, Profile, Trial, Unsupported, WrongResult, step
from ckflow.nn.formats.model import Arrays, Model, check_arrays, recorded
from ckflow.nn.runtimes.base import RUNTIMES, Options, Session, TimedRun
from ckflow.nn.runtimes.options import parse_options
from ckflow.nn.tasks.base import TASKS, Scores, Task
from ckflow.nn.tasks.classifier import Classifier
from ckflow.nn.tasks.image_input import image_input
from ckflow.opencl import Plan

from . import operator_profile
from .kept_outputs import keep_outputs
from .output_check import OutputCheck


class ModelTrial:
    """A model in the runtime that a trial's choices `runtime`, `threads` and `backend` ask for.

    A program with the choice `options` calls `drop_ignored_options` in its `complete` hook.
    All that a runtime, a format or a task returns is checked here, because each may be a plug-in.
    """

    def __init__(self, trial: Trial, model: Model, session: Session | None = None) -> None:
        """`session` is for a caller that has opened that runtime's session itself."""
        self._trial, self._model = trial, model
        name = trial.choices["runtime"]
        self._who = f"the runtime {name}"
        if session is None:
            own = parse_options(trial.choices.get("options", ""))
            options = Options(trial.choices.get("threads", 0), trial.choices.get("backend", ""), own=own)
            runtime = recorded(RUNTIMES, name, trial)
            if model.signature and not runtime.runs_signature(model):
                raise Unsupported(f"{name} cannot be told to run the signature {model.signature} of {model.path.name}")
            session = runtime.open(trial, model, options)
        self._session = session
        self._check: OutputCheck | None = None

    @property
    def session(self) -> Session:
        """The runtime's session."""
        return self._session

    def infer(self, inputs: Sequence[Arrays]) -> list[Arrays]:
        """The outputs for each set of inputs, from one untimed process."""
        for arrays in inputs:
            self._check_inputs(arrays)
        outputs = self._session.infer(inputs)
        if not isinstance(outputs, list | tuple) or len(outputs) != len(inputs):
            raise WrongResult(f"{self._who} did not give a list of outputs for each of {len(inputs)} sets of inputs")
        for arrays in outputs:
            check_arrays(arrays, self._model.outputs, self._who)
        return outputs

    def run_task(self, name: str, task: Task | None = None) -> Scores:
        """Have a task score the model, and add its scores to the trial's metrics. By default it is the plug-in."""
        task = task or recorded(TASKS, name, self._trial)
        scores = task.score(self._trial, self._model, self.infer)
        if not isinstance(scores, Scores) or not scores.metrics:
            raise WrongResult(f"the task {name} gave no Scores")
        for metric, value in scores.metrics.items():
            if metric not in task.metrics:
                raise WrongResult(f"the task {name} gave {metric}, which is not among its metrics")
            if not _is_finite(value):
                raise WrongResult(f"the task {name} gave {value!r} for {metric}, which is not a finite number")
        if scores.inputs is not None:
            self._check_inputs(scores.inputs)
        self._trial.metrics.update(scores.metrics)
        return scores

    def score(self, classifier: Classifier, labelled: Sequence[tuple[str, int]]) -> None:
        """Add the accuracy on labelled images to the trial's metrics."""
        self._trial.metrics |= classifier.accuracy(self._trial, labelled, self.infer)

    def prepare(self, inputs: Arrays, expected: Arrays | None = None) -> Plan | None:
        """Take the profile and the reference outputs, and set up the timed runs. The `prepare` hook returns the result.

        `expected` are the right outputs, if the caller has them. Otherwise they come from the model's format.
        """
        details = self._trial.details
        details["input_shapes"] = {tensor.name: list(tensor.shape) for tensor in self._model.inputs}
        if profile := self._checked(self._session.profile(inputs)):
            details["profile"] = profile
        self._trial.add_profile_later(operator_profile.KIND, functools.partial(self._profile_operators, inputs))
        self._check = OutputCheck(self._trial, self._model, inputs, expected, self._warn)
        self._session.name_rates(self._rates)
        return self._session.prepare(inputs)

    def metrics(self, output: Output) -> dict[str, Any]:
        """The metrics of one timed run. Raises `WrongResult` if its outputs differ from the host's reference."""
        run = self._session.read(output)
        self._check_run(run, output)
        self._label()
        keep_outputs(self._trial, self._model, run.outputs)
        for warning in self._session.warnings:
            self._warn(warning)
        if self._check:
            self._check.check(self._session, run.outputs)
            if run.later:
                self._check.check_last(self._session, run.later)
        metrics: dict[str, Any] = {"latency_ms": run.latencies_ms, "load_ms": run.load_ms, "first_ms": run.first_ms}
        # A tiny model may finish within one tick of the clock.
        typical_ms = statistics.median(run.latencies_ms) or statistics.mean(run.latencies_ms)
        for name, work in self._rates.items():
            metrics[name] = work * (1000 / typical_ms)
        if output.energy_lacks_gpu:
            self._warn("GPU energy: the board's sensors leave out the NVIDIA GPU, so there is no inference_mj.")
        elif output.energy_j is not None and self._idle_energy_j is not None:
            spent_j = output.energy_j - self._idle_energy_j
            # Leaving out the runs with zero or less would raise the median.
            metrics["inference_mj"] = 1000 * spent_j / run.inferences
            if spent_j <= 0:
                self._warn("coarse sensor: inference_mj is zero or less in some runs, so it is mostly noise.")
        return metrics

    def _profile_operators(self, inputs: Arrays, rounds: int) -> Profile:
        # A session need not inherit from Session, and so may lack this member.
        measure = getattr(self._session, "profile_again", self._session.profile)
        taken: list[operator_profile.Rows] = []
        with step("profiling operators", rounds, "rounds") as shown:
            while len(taken) < rounds and all(taken):
                taken.append(self._checked(measure(inputs)))
                shown.advance()
        return operator_profile.operator_profile(taken, self._who)

    def _checked(self, profile: list[dict[str, Any]]) -> list[dict[str, Any]]:
        for row in profile or ():
            if not isinstance(row.get("layer"), str) or not _is_duration(row.get("ms")):
                raise WrongResult(f"{self._who} gave a row of its profile without a `layer` and its `ms`: {row}")
        return profile

    @functools.cached_property
    def _rates(self) -> dict[str, float]:
        """For each metric that is a rate, the work of one inference."""
        rates = {"inferences_per_s": 1.0}
        if images := image_input(self._model):
            rates["images_per_s"] = images.shape[0]
        return rates

    def _label(self) -> None:
        """Record what ran. Tables show the type of the weights only where the precision does not already tell it."""
        model, details = self._model, self._trial.details
        details |= {"precision": self._session.precision, "shown": ["precision"]}
        if model.weight_type:
            details["weight_type"] = model.weight_type
            if set(model.weight_type.split("+")) != set(self._session.precision.split("+")):
                details["shown"].append("weight_type")
        if model.signature:
            details["signature"] = model.signature
            details["shown"].append("signature")

    @functools.cached_property
    def _idle_energy_j(self) -> float | None:
        """It takes a process of its own, so it is asked for only once a run has shown that there are sensors."""
        return self._session.idle_energy_j()

    def _check_inputs(self, arrays: Arrays) -> None:
        check_arrays(arrays, self._model.inputs, "the task")
        for array, tensor in zip(arrays, self._model.inputs, strict=True):
            if array.shape != tensor.shape:
                raise WrongResult(f"the task gave the shape {array.shape} for {tensor.name}, and not {tensor.shape}")

    def _check_run(self, run: TimedRun, output: Output) -> None:
        """Refuse times that cannot be true."""
        if not isinstance(run, TimedRun):
            raise WrongResult(f"{self._who} gave a {type(run).__name__} for a run, and not a TimedRun")
        check_arrays(run.outputs, self._model.outputs, self._who)
        for outputs in run.later or ():
            check_arrays(outputs, self._model.outputs, self._who)
        times = [run.load_ms, run.first_ms, *run.latencies_ms]
        if not all(map(_is_duration, times)) or not sum(run.latencies_ms):
            raise WrongResult(f"{self._who} gave no latency, or a time that is negative or not a finite number")
        if run.inferences < len(run.latencies_ms):
            raise WrongResult(f"{self._who} gave {len(run.latencies_ms)} latencies for {run.inferences} inferences")
        # The margin is for two clocks that differ. This finds a wrong unit.
        if output.wall_s and sum(times) > 2000 * output.wall_s:
            raise WrongResult(
                f"{self._who} gave times of {sum(times):.0f} ms in all, from a process of {1000 * output.wall_s:.0f} ms"
            )
        if not isinstance(self._session.precision, str) or not self._session.precision:
            raise WrongResult(f"{self._who} did not say in which precision it computed")

    def _warn(self, warning: str) -> None:
        if warning not in self._trial.warnings:
            self._trial.warnings.append(warning)


def _is_finite(value: object) -> bool:
    return isinstance(value, numbers.Real) and math.isfinite(value)


def _is_duration(value: Any) -> bool:
    return _is_finite(value) and value >= 0
