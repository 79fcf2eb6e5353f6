"""The wrong values that an output starts with, so that an element that a kernel does not write fails its check."""

import numpy as np

from ckflow.tuning.kernel.arguments import Array

#: For the first launch and the second. Both fit a half, and are far from 0, which `nan_to_num` makes of a NaN.
_FLOATS = (12344.0, -23456.0)
#: Each byte of what is added to an integer: about a third of its range, so that a difference does not overflow.
_INTEGER_STEPS = (0x6B, 0xA5)


def poison_for(right: Array, *, is_second: bool = False) -> Array:
    """Values of the type of the flat array `right` that differ from it in every element and field.

    With `is_second`, they differ in that way from the first values instead.
    """
    poison = np.full(right.nbytes, 0xFF, np.uint8).view(right.dtype)  # NaN, for floats of any size
    _fill(poison, right, is_second)
    return poison


def _fill(poison: Array, right: Array, is_second: bool) -> None:
    kind, size = right.dtype.kind, right.itemsize
    if right.dtype.names:
        for name in right.dtype.names:
            _fill(poison[name], right[name], is_second)
    elif kind in "fc":
        # One NaN makes a complex number a NaN, so both of its parts are set.
        poison[... if is_second else np.isnan(right)] = _FLOATS[is_second]
    elif kind == "b":
        poison[...] = right if is_second else ~right
    elif kind in "iu":
        poison[...] = right + np.full(size, _INTEGER_STEPS[is_second], np.uint8).view(right.dtype)[0]
    else:
        shifted = np.frombuffer(right.tobytes(), np.uint8) + np.uint8(_INTEGER_STEPS[is_second])
        poison[...] = shifted.view(right.dtype).reshape(right.shape)
