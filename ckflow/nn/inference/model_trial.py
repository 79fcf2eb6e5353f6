"""One model on one runtime, from the `prepare` hook to each run's metrics."""

import math
import statistics
from collections.abc import Sequence
from typing import Any

import numpy as np

from ckflow.hooks import Output, Trial, WrongResult
from ckflow.nn.formats.model import Model
from ckflow.nn.graph.layers import Floats, Pixels
from ckflow.nn.network.precision import rounds_toward_zero
from ckflow.nn.runtimes.base import Arrays, Options
from ckflow.nn.runtimes.registry import RUNTIMES
from ckflow.nn.tasks.classifier import Classifier, image_input
from ckflow.nn.tasks.scoring import score
from ckflow.opencl import Plan

from .agreement import FULL, OWN_HALVES, OWN_HALVES_TOWARD_ZERO, Tolerances, is_informative, worst_difference
from .reference import NoReferenceError, reference_outputs

#: Any trained classifier has a better top-5 accuracy than this, over this many images.
LOW_TOP5, ENOUGH_IMAGES = 0.3, 20


class ModelTrial:
    """A model in the runtime that a trial's choices `runtime`, `threads` and `backend` ask for."""

    def __init__(self, trial: Trial, model: Model) -> None:
        self._trial, self._model = trial, model
        options = Options(trial.choices.get("threads", 0), trial.choices.get("backend", ""))
        self._session = RUNTIMES[trial.choices["runtime"]].open(trial, model, options)
        self._expected: Arrays | None = None
        self._idle_energy_j: float | None = None

    def score(self, classifier: Classifier, labelled: Sequence[tuple[str, int]]) -> None:
        """Add the accuracy on labelled images to the trial's metrics."""

        def classify(pixels: Pixels, _transient: bool) -> Floats:
            starts = range(0, len(pixels), classifier.batch)
            batches = [[classifier.encode(pixels[start : start + classifier.batch])] for start in starts]
            return np.concatenate([classifier.scores(outputs) for outputs in self._session.infer(batches)])

        scores = score(labelled, classifier.height, classifier.batch, classify, classifier.width)
        self._trial.metrics |= scores
        if scores["top5"] < LOW_TOP5 and scores["images"] >= ENOUGH_IMAGES:
            self._warn("low score: the model may expect another `preprocess`, or another order of classes.")

    def prepare(self, inputs: Arrays) -> Plan | None:
        """Take the profile and the reference, and set up the timed runs. The `prepare` hook returns the result."""
        details = self._trial.details
        details["input_shapes"] = {tensor.name: list(tensor.shape) for tensor in self._model.inputs}
        if profile := self._session.profile(inputs):
            details["profile"] = profile
        self._idle_energy_j = self._session.idle_energy_j()
        try:
            self._expected = reference_outputs(self._trial, self._model, inputs)
        except NoReferenceError as reason:
            self._warn(f"outputs not checked: {reason}.")
        if self._expected is not None and not is_informative(self._expected):
            self._warn("weak check: these inputs give outputs that are all alike. Give real ones: -s inputs=FILE.npz")
        return self._session.prepare(inputs)

    def metrics(self, output: Output) -> dict[str, Any]:
        """The metrics of one timed run. Raises `WrongResult` if its outputs differ from the reference."""
        run = self._session.read(output)
        self._trial.details |= {"precision": self._session.precision, "shown": ["precision"]}
        for warning in self._session.warnings:
            self._warn(warning)
        self._check(run.outputs)
        metrics: dict[str, Any] = {"latency_ms": run.latencies_ms, "load_ms": run.load_ms, "first_ms": run.first_ms}
        # A tiny model may finish within one tick of the clock.
        typical_ms = statistics.median(run.latencies_ms) or statistics.mean(run.latencies_ms)
        metrics["inferences_per_s"] = 1000 / typical_ms
        if images := image_input(self._model):
            metrics["images_per_s"] = images.shape[0] * metrics["inferences_per_s"]
        if output.energy_j is not None and self._idle_energy_j is not None:
            spent_j = output.energy_j - self._idle_energy_j
            if spent_j > 0:
                metrics["inference_mj"] = 1000 * spent_j / run.inferences
            else:
                self._warn("coarse sensor: some runs showed no more energy than loading the model alone.")
        return metrics

    def _check(self, outputs: Arrays) -> None:
        if self._expected is None:
            return
        worst = worst_difference(
            self._model, self._session.precision, outputs, self._expected, self._least_tolerances()
        )
        details = self._trial.details
        if worst.error >= details.get("output_error", 0):
            details |= {"output_error": worst.error, "output_tolerance": worst.tolerance}
        if math.isinf(worst.error):
            raise WrongResult(f"the output {worst.output} differs from the host's in its size, or in which are finite")
        if worst.error > worst.tolerance:
            raise WrongResult(
                f"the output {worst.output} is off the host's reference by {worst.error:.3g}, "
                f"and at most {worst.tolerance:g} is allowed"
            )

    def _least_tolerances(self) -> Tolerances:
        precision = self._session.precision
        if self._trial.choices["runtime"] != "opencl" or precision == "fp32":
            return FULL
        return OWN_HALVES_TOWARD_ZERO if rounds_toward_zero(self._trial.device, precision) else OWN_HALVES

    def _warn(self, warning: str) -> None:
        if warning not in self._trial.warnings:
            self._trial.warnings.append(warning)
