"""Seeded matrices, their product in double precision, and how far from it a device may be."""

import functools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ckflow.hooks import Unsupported

from .tiling import Shape

#: Half the gap between neighbouring numbers, as a share of them.
_SINGLE, _HALF = 2.0**-24, 2.0**-11
#: Halves hold every whole number up to this.
_WHOLE_HALVES = 2048
_SMALLEST_NORMAL_HALF, _LARGEST_RESULT = 2.0**-14, 2.0**15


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

    if precision == "fp16":
        a, b = _exact_factors(shape, random)
    else:
        a, b = matrices(shape.m, shape.k), matrices(shape.k, shape.n)
    c = matrices(shape.m, shape.n) if beta else None
    product = alpha * (a.astype(np.float64) @ b.astype(np.float64))
    largest = float(np.abs(product).max())
    scale = 1.0
    if precision != "fp32" and largest > _LARGEST_RESULT:
        # Halves end at 65504. A power of two changes no digits.
        scale = 2.0 ** -math.ceil(math.log2(largest / _LARGEST_RESULT))
        a, product, largest = a * np.float16(scale), product * scale, largest * scale
    expected = product if c is None else product + beta * c.astype(np.float64)
    tolerance = _tolerance(shape.k, precision, alpha * scale, beta, largest)
    if precision == "fp16" and (alpha, beta) == (1, 0):
        tolerance = 0
    is_too_small = 0 < abs(alpha) < _SMALLEST_NORMAL_HALF or 0 < np.abs(expected).max() < 8 * _SMALLEST_NORMAL_HALF
    if precision == "fp16" and is_too_small:
        raise Unsupported(f"alpha={alpha:g} makes the product too small for halves; use precision=mixed or fp32")
    return Operands(a, b, c, expected.astype(np.float32), tolerance)


def _exact_factors(shape: Shape, random: np.random.Generator) -> tuple[NDArray[Any], NDArray[Any]]:
    """A and B whose products add up in halves with no rounding, in any order.

    cl_khr_fp16 lets a device round toward zero, which takes a sixth off a sum of 1,000 arbitrary terms. A tolerance
    that allowed for that would let a wrong tile pass. So the elements are small whole numbers, times a power of two.
    """
    # A sum's standard deviation is sqrt(K) times the elements' variance. Eight of them must fit.
    variance = _WHOLE_HALVES / (8 * math.sqrt(shape.k))
    reach = max([1, *(size for size in range(1, 17) if size * (size + 1) / 3 <= variance)])
    step = np.float16(2.0 ** -math.ceil(math.log2(reach)))
    a = random.integers(-reach, reach, (shape.batch, shape.m, shape.k), np.int8, endpoint=True)
    b = random.integers(-reach, reach, (shape.batch, shape.k, shape.n), np.int8, endpoint=True)
    if variance < 2 / 3:
        # Even -1, 0 and 1 would add up to too much, so more of A is zero.
        a *= random.random(a.shape, np.float32) < (1.5 * variance) ** 2
    return a.astype(np.float16) * step, b.astype(np.float16) * step


def _tolerance(k: int, precision: str, alpha: float, beta: float, largest: float) -> float:
    """The error allowed, where `largest` is the largest element of alpha A B."""
    bound = largest + 2 * abs(beta)
    if precision == "fp16":
        # The sums are exact. alpha, the product with it and the addition may each be rounded toward zero.
        return 3 * 2 * _HALF * bound + 2 * _SMALLEST_NORMAL_HALF
    # Each of K additions rounds a sum of about sqrt(K) / 3, and such errors add up as a random walk does.
    summing = 4 * _SINGLE * (k + 4 * math.sqrt(k)) * abs(alpha)
    if precision == "fp32":
        return summing + 2 * _SINGLE * bound + 1e-7
    # Tensor cores round toward zero once in several terms, and so may a store.
    drift = min(k / 8 * _SINGLE, 0.02) * largest
    return summing + drift + 2 * _HALF * bound + 1e-7
