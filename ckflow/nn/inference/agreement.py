"""How far a runtime's outputs are from the reference's, and how far they may be. See docs/models.md."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ckflow.nn.formats.model import Arrays, Model, Tensor
from ckflow.nn.runtimes.base import FULL, HALF, Tolerances
from ckflow.nn.tasks.inputs import to_real

_QUANTISED = Tolerances(0.2, 0.4, 0.05)
_QUANTISED_IN_FLOATS = Tolerances(0.3, 0.6, 0.1)


@dataclass(frozen=True)
class Difference:
    """One output's error against the reference, and the most that it may be."""

    output: str
    error: float
    tolerance: float


def worst_difference(
    model: Model, precision: str, outputs: Arrays, expected: Arrays, least: Tolerances = FULL
) -> Difference:
    """The output that comes nearest to its tolerance, or furthest past it.

    `precision` is the one really used, and `least` is what the runtime is allowed for any model.
    """
    differences = []
    for tensor, actual, wanted in zip(model.outputs, outputs, expected, strict=True):
        tolerance = _tolerance(tensor, wanted, model.precision, precision, least)
        differences.append(Difference(tensor.name, error_of(tensor, actual, wanted), tolerance))
    return max(differences, key=lambda difference: difference.error / difference.tolerance)


def error_of(tensor: Tensor, actual: NDArray[Any], expected: NDArray[Any]) -> float:
    """The length of the difference over that of the reference. For labels, the share that differ."""
    if actual.size != expected.size:
        return math.inf
    if not expected.size:
        return 0
    if _holds_labels(tensor):
        return float(np.mean(actual.ravel() != expected.ravel()))
    ours, theirs = to_real(actual.ravel(), tensor), to_real(expected.ravel(), tensor)
    finite = np.isfinite(theirs)
    if not np.array_equal(ours[~finite], theirs[~finite], equal_nan=True) or not np.isfinite(ours[finite]).all():
        return math.inf
    # A quantised value may be rounded either way, so one step is no error.
    gaps = np.maximum(np.abs(ours[finite] - theirs[finite]) - tensor.scale * 1.000001, 0)
    if not gaps.any():
        return 0
    # Outputs that should be zero have no length to compare with.
    length = max(float(np.linalg.norm(theirs[finite])), tensor.scale, 1e-6)
    return float(np.linalg.norm(gaps)) / length


def is_informative(expected: Arrays) -> bool:
    """Whether agreeing with these outputs shows much. It does not if each is one value repeated, or is not finite."""
    for array in expected:
        finite = array[np.isfinite(array)]
        if finite.size and (array.size == 1 or finite.min() != finite.max()):
            return True
    return False


def _holds_labels(tensor: Tensor) -> bool:
    return tensor.dtype.kind != "f" and not tensor.scale


def _tolerance(tensor: Tensor, expected: NDArray[Any], stored: str, used: str, least: Tolerances) -> float:
    allowed = FULL
    if "int" in stored:
        allowed = _QUANTISED if "int" in used else _QUANTISED_IN_FLOATS
    elif "16" in stored or "16" in used or tensor.dtype == np.float16:
        allowed = HALF
    allowed = Tolerances(*map(max, allowed, least))
    if _holds_labels(tensor):
        return allowed.labels
    real = to_real(expected, tensor)
    if np.all((real >= 0) & (real <= 1)):
        return allowed.probabilities
    return allowed.values
