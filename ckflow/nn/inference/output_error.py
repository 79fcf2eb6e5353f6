"""How far a runtime's outputs are from the reference outputs, and how far they may be. See docs/models.md."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ckflow.nn.formats.model import Arrays, Model, Tensor
from ckflow.nn.runtimes.base import FULL, HALF, Tolerances
from ckflow.nn.tasks.inputs import to_real

_QUANTISED = Tolerances(0.2, 0.4, 0.05)
_QUANTISED_IN_FLOATS = Tolerances(0.3, 0.6, 0.1)
#: Values are compared this many at a time, so that their copies in float64 stay small.
_CHUNK = 1 << 18


@dataclass(frozen=True)
class Difference:
    """One output's error against the host's reference, and the most that it may be."""

    output: str
    error: float
    tolerance: float

    @property
    def share(self) -> float:
        """How much of its tolerance the error takes. Over 1 is a wrong result."""
        return self.error / self.tolerance


def differences(
    model: Model, precision: str, outputs: Arrays, expected: Arrays, least: Tolerances = FULL
) -> list[Difference]:
    """Each output's error and tolerance.

    `precision` is the one really used, and `least` is what the runtime is allowed for any model.
    """
    found = []
    for tensor, actual, wanted in zip(model.outputs, outputs, expected, strict=True):
        tolerance = _tolerance(tensor, wanted, model.precision, precision, least)
        found.append(Difference(tensor.name, error_of(tensor, actual, wanted), tolerance))
    return found


def error_of(tensor: Tensor, actual: NDArray[Any], expected: NDArray[Any]) -> float:
    """The length of the difference over that of the reference. For labels, the share that differ."""
    if actual.size != expected.size:
        return math.inf
    if not expected.size:
        return 0
    pairs = zip(_chunks(actual), _chunks(expected), strict=True)
    if tensor.holds_labels:
        return sum(int(np.count_nonzero(ours != theirs)) for ours, theirs in pairs) / expected.size
    gap = length = 0.0
    for our_chunk, their_chunk in pairs:
        ours, theirs = to_real(our_chunk, tensor), to_real(their_chunk, tensor)
        finite = np.isfinite(theirs)
        if not np.array_equal(ours[~finite], theirs[~finite], equal_nan=True) or not np.isfinite(ours[finite]).all():
            return math.inf
        # A quantised value may be rounded either way, so one step is no error.
        gaps = np.maximum(np.abs(ours[finite] - theirs[finite]) - tensor.scale * 1.000001, 0)
        gap = math.hypot(gap, np.linalg.norm(gaps))
        length = math.hypot(length, np.linalg.norm(theirs[finite]))
    # Outputs that should be zero have no length to compare with.
    return gap / max(length, tensor.scale, 1e-6)


def is_informative(expected: Arrays) -> bool:
    """Whether agreeing with these outputs shows much. It does not if each is one value repeated, or is not finite."""
    for array in expected:
        seen = set()
        for chunk in _chunks(array):
            finite = chunk[np.isfinite(chunk)]
            if finite.size:
                seen |= {finite.min(), finite.max()}
            if len(seen) > 1 or (seen and array.size == 1):
                return True
    return False


def _chunks(array: NDArray[Any]) -> Iterator[NDArray[Any]]:
    flat = array.reshape(-1)
    for start in range(0, flat.size, _CHUNK):
        yield flat[start : start + _CHUNK]


def _tolerance(tensor: Tensor, expected: NDArray[Any], stored: str, used: str, least: Tolerances) -> float:
    allowed = FULL
    if "int" in stored:
        allowed = _QUANTISED if "int" in used else _QUANTISED_IN_FLOATS
    elif "16" in stored or "16" in used or tensor.dtype == np.float16:
        allowed = HALF
    allowed = Tolerances(*map(max, allowed, least))
    if tensor.holds_labels:
        return allowed.labels
    for chunk in _chunks(expected):
        real = to_real(chunk, tensor)
        if not np.all((real >= 0) & (real <= 1)):
            return allowed.values
    return allowed.probabilities
