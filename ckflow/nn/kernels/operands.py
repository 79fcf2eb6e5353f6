"""Seeded matrices, their product in double precision, and how far from it a device may be."""

import functools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .tiling import Shape

#: Half the gap between neighbouring numbers, as a share of them.
_SINGLE, _HALF = 2.0**-24, 2.0**-11


@dataclass(frozen=True, eq=False)
class Operands:
    """The matrices of a product, the result expected, and the error allowed."""

    a: NDArray[Any]
    b: NDArray[Any]
    #: None when beta is 0.
    c: NDArray[Any] | None
    expected: NDArray[np.float32]
    tolerance: float


@functools.lru_cache(maxsize=2)
def operands_for(shape: Shape, precision: str, alpha: float, beta: float) -> Operands:
    """The operands for a shape. They are the same on every machine."""
    random, stored = np.random.default_rng(11), np.float32 if precision == "fp32" else np.float16

    def matrices(rows: int, columns: int) -> NDArray[Any]:
        return (2 * random.random((shape.batch, rows, columns), np.float32) - 1).astype(stored)

    a, b, c = matrices(shape.m, shape.k), matrices(shape.k, shape.n), matrices(shape.m, shape.n) if beta else None
    product = alpha * (a.astype(np.float64) @ b.astype(np.float64))
    expected = product if c is None else product + beta * c.astype(np.float64)
    # Each of K additions rounds a sum of about sqrt(K) / 3, and such errors add up as a random walk does.
    summing = (1.5 * _HALF if precision == "fp16" else 4 * _SINGLE) * (shape.k + 4 * math.sqrt(shape.k)) * abs(alpha)
    storing = (_SINGLE if precision == "fp32" else _HALF) * 2 * (float(np.abs(product).max()) + 2 * abs(beta))
    return Operands(a, b, c, expected.astype(np.float32), summing + storing + 1e-7)
