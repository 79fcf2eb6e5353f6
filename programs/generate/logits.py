"""Checking each timed run's logits against those of the host's reference."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ckflow.hooks import Trial, Unsupported, WrongResult, hash_of, step, write_atomically

from .model import Model
from .runs import Arrays, harness_hash, read_arrays, results_on_host
from .work import Work

#: docs/language-models.md has the measurements behind these. Quantised weights make the kernels round activations.
_WEIGHT_TOLERANCES = {"f32": 0.02, "f16": 0.02, "bf16": 0.05}
_QUANTISED_TOLERANCE = 0.2
_CACHE_TOLERANCES = {"f32": 0.0, "f16": 0.0, "bf16": 0.1, "q8_0": 0.1}
_COARSE_CACHE_TOLERANCE = 0.5
#: Not measured. A GPU may sum in fp16.
_GPU_TOLERANCE = 0.1
_CHECKED = {"prompt_logits": "after the prompt", "token_logits": "of the first new token"}
_UNCHECKED = "To time it unchecked: -s check=off"


class LogitCheck:
    """The reference logits for one model and its tokens."""

    def __init__(self, trial: Trial, model: Model, work: Work) -> None:
        self._trial = trial
        self._tolerance = tolerance_of(model, work)
        self._expected: Arrays = {}
        if not trial.choices.get("check", True):
            trial.warnings.append("outputs not checked: check is off, so these may be the times of a wrong answer.")
            return
        reference = _reference(trial, model, work)
        self._expected = {name: reference[name] for name in _CHECKED if name in reference}
        for logits in self._expected.values():
            if not np.isfinite(logits).any() or np.isnan(logits).any() or np.isposinf(logits).any():
                raise WrongResult(f"{model.name} gives logits that are no numbers on the host too. It may be damaged")
            if not np.ptp(logits[np.isfinite(logits)]):
                raise WrongResult(f"{model.name} gives every token the same logit. It may be damaged. {_UNCHECKED}")

    def check(self, arrays: Arrays) -> None:
        """Record the worst error. Raises `WrongResult` if it is over the tolerance."""
        details = self._trial.details
        for name, expected in self._expected.items():
            error = logit_error(arrays[name], expected)
            if math.isinf(error):
                raise WrongResult(
                    f"the logits {_CHECKED[name]} differ from the host's in number, or in which are finite"
                )
            if error >= details.get("output_error", 0):
                details |= {"output_error": error, "output_tolerance": self._tolerance}
            if error > self._tolerance:
                raise WrongResult(
                    f"the logits {_CHECKED[name]} are off the host's reference by {error:.3g}, "
                    f"and at most {self._tolerance:g} is allowed. {_UNCHECKED}"
                )


def logit_error(logits: NDArray[Any], expected: NDArray[Any]) -> float:
    """The standard deviation of the differences over that of the expected logits. A common shift changes no token."""
    is_finite = np.isfinite(expected)  # a model may rule some tokens out
    if logits.shape != expected.shape or not np.array_equal(np.isfinite(logits), is_finite):
        return math.inf
    right = expected[is_finite].astype(float)
    return float(np.std(logits[is_finite] - right) / np.std(right))


def tolerance_of(model: Model, work: Work) -> float:
    """The largest error that rounding explains."""
    tolerances = [_WEIGHT_TOLERANCES.get(name, _QUANTISED_TOLERANCE) for name in model.weight_types()]
    tolerances.append(_CACHE_TOLERANCES.get(work.cache_type, _COARSE_CACHE_TOLERANCE))
    if work.gpu_layers:
        tolerances.append(_GPU_TOLERANCE)
    return max(tolerances)


def _reference(trial: Trial, model: Model, work: Work) -> Arrays:
    plain = Work(work.prompt_tokens, min(work.new_tokens, 1), work.filled_tokens)
    key = hash_of(model.content_hash(), vars(plain), trial.deps["reference"].fingerprint, harness_hash())
    kept = trial.cache / f"logits-{key}"
    if not kept.exists():
        trial.require_host_memory(plain.memory_bytes(model), f"That is for the reference logits. {_UNCHECKED}")
        try:
            with step("computing the reference logits on the host"):
                write_atomically(kept, results_on_host(trial, "reference", model, plain), durable=True)
        except Unsupported as error:
            name = trial.deps["reference"].name
            raise Unsupported(f"on the host, with {name}: {error.message}", error.log) from None
    return read_arrays(kept.read_bytes())
