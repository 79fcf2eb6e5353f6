"""What a precision means for a network's tensors: fp32, fp16, or mixed (halves in memory, arithmetic in fp32)."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ckflow.hooks import Unsupported
from ckflow.nn.kernels.product import PRECISIONS
from ckflow.opencl import Device

LARGEST_HALF = 65504
TOWARD_ZERO_WARNING = (
    "rounding: this device rounds halves toward zero, so long sums shrink and the output is checked only loosely. "
    "precision=mixed is more accurate"
)


def rounds_toward_zero(device: Device, precision: str) -> bool:
    """Whether every step of a sum may lose a little, all in one direction. cl_khr_fp16 permits that."""
    return precision == "fp16" and not device.fp16_to_nearest


def stored_type(precision: str) -> np.dtype[Any]:
    """The type of weights and activations in the device's memory."""
    return np.dtype(np.float32 if precision == "fp32" else np.float16)


def as_stored(values: NDArray[Any], precision: str, what: str) -> NDArray[Any]:
    """The values as the device holds them. Raises `Unsupported` if they do not fit a half."""
    if precision == "fp32":
        return values
    largest = float(np.abs(values).max())
    if largest > LARGEST_HALF:
        raise Unsupported(f"{what} reach {largest:.3g}, and a half holds {LARGEST_HALF} at most; use precision=fp32")
    return values.astype(np.float16)


def arithmetic_defines(device: Device, precision: str) -> dict[str, object]:
    """The macros of a kernel that computes in the precision. Raises `Unsupported` if the device cannot."""
    if precision == "fp16" and not device.fp16:
        raise Unsupported(f"{device.name} has no fp16 arithmetic (cl_khr_fp16); precision=mixed works everywhere")
    return PRECISIONS[precision]


def storage_defines(precision: str) -> dict[str, object]:
    """The macros of a kernel that reads and writes the precision's tensors, but always computes in fp32."""
    return PRECISIONS["fp32" if precision == "fp32" else "mixed"]
