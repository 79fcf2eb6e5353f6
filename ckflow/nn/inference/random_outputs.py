"""The check of outputs in which the host's reference differs from itself, as when a model draws random numbers."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ckflow.nn.formats.model import Tensor

from .output_error import Difference, error_of

#: A run may be this many times as far from the nearest reference output as those are from each other.
MULTIPLE = 3


def own_error(tensor: Tensor, references: Sequence[NDArray[Any]]) -> float:
    """The largest error of one reference output against another. Infinite if their values cannot be compared."""
    return max(error_of(tensor, one, other) for one, other in itertools.permutations(references, 2))


def allowing_for_chance(
    found: Difference, tensor: Tensor, actual: NDArray[Any], references: Sequence[NDArray[Any]]
) -> Difference:
    """An output's error and tolerance, given several runs of the host's reference. `found` if they vary too little."""
    tolerance = MULTIPLE * own_error(tensor, references)
    if tolerance <= found.tolerance:
        return found
    if math.isinf(tolerance):
        error = 0 if _is_as_finite(actual, references) else math.inf
        return Difference(found.output, error, found.tolerance)
    nearest = min(error_of(tensor, actual, reference) for reference in references)
    return Difference(found.output, nearest, tolerance)


def _is_as_finite(actual: NDArray[Any], references: Sequence[NDArray[Any]]) -> bool:
    finite = np.isfinite(actual)
    if all(np.isfinite(reference).all() for reference in references):
        return bool(finite.all())
    return bool(finite.any())
