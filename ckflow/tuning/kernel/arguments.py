"""A kernel's arguments and expected outputs, as `tune_kernel` is given them."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ckflow.opencl.plan import LocalMemory
from ckflow.opencl.scalars import Number
from ckflow.schema.values import Config
from ckflow.util.errors import InputError

Array = NDArray[Any]
#: An array, a number, the bytes of a vector or a struct, or local memory, whose size may follow from the parameters.
Argument = Array | Number | bytes | LocalMemory | Callable[[Config], Any]


@dataclass(frozen=True)
class Answer:
    """What one of the arrays must hold after a launch."""

    position: int
    values: Array
    #: False where only `verify` can tell what is right. `values` are then those that the array starts with.
    is_known: bool = True


def read_argument(given: Any, position: int) -> Argument:
    """One argument in the form that plans take. An array is copied, so that later changes to it do not count."""
    kind = type(given)
    if isinstance(given, LocalMemory):
        return given
    if kind.__module__.startswith("pyopencl") and kind.__name__ == "LocalMemory":
        return LocalMemory(given.size)
    if kind.__module__.startswith("pyopencl") and kind.__name__ == "Array":
        given = given.get()
    if isinstance(given, np.ndarray) and given.ndim == 0:
        given = given[()]
    if isinstance(given, np.ndarray):
        return _array(given, position)
    if isinstance(given, np.void | np.complexfloating):
        return given.tobytes()
    if isinstance(given, int | float | np.number | np.bool_):
        return given
    if callable(given):
        return given  # type: ignore[no-any-return]
    raise InputError(
        f"arguments[{position}] is a {kind.__name__}.",
        "Give a NumPy or pyopencl array, a number, or pyopencl.LocalMemory(bytes).",
    )


def _array(given: Array, position: int) -> Array:
    if given.dtype.kind not in "biufcV" or given.dtype.hasobject or not given.size:
        raise InputError(f"arguments[{position}] is empty, or does not hold numbers.")
    # As in pyopencl and Kernel Tuner, an array in Fortran's order reaches the kernel in that order.
    return np.array(given, given.dtype.newbyteorder("="), order="F" if np.isfortran(given) else "C")


def in_memory_order(array: Array, like: Array) -> Array:
    """The elements of `array` in the order in which the argument `like` lies in memory."""
    if np.isfortran(like):
        return array.reshape(like.shape).ravel(order="F")
    return array.ravel()


def argument_for(argument: Argument, parameters: Config, position: int) -> Argument:
    """The argument itself or, if it is a function, what it gives for a candidate."""
    if not callable(argument):
        return argument
    value = read_argument(argument(dict(parameters)), position)
    if isinstance(value, np.ndarray) or callable(value):
        raise InputError(f"the function in arguments[{position}] must give a number or local memory.")
    return value


def read_answers(answer: Sequence[Any], arguments: Sequence[Argument], *, has_verify: bool = False) -> list[Answer]:
    """The entries of `answer` that are not None, checked against their arguments. `verify` may take any value."""
    if len(answer) != len(arguments):
        raise InputError(
            f"answer has {len(answer)} entries, and arguments has {len(arguments)}.", "Give None for each input."
        )
    answers = []
    for position, (given, argument) in enumerate(zip(answer, arguments, strict=True)):
        if given is None:
            continue
        try:
            answers.append(_answer(given, argument, position))
        except (InputError, ValueError) as error:  # NumPy raises the second for a ragged list
            if not has_verify:
                raise error if isinstance(error, InputError) else InputError(f"answer[{position}]: {error}") from None
            if isinstance(argument, np.ndarray):
                answers.append(Answer(position, argument.ravel(order="K"), is_known=False))
    return answers


def _answer(given: Any, argument: Argument, position: int) -> Answer:
    values = read_argument(given if hasattr(given, "dtype") else np.asarray(given), position)
    if isinstance(values, np.generic):
        values = np.atleast_1d(values)
    if not isinstance(argument, np.ndarray) or not isinstance(values, np.ndarray):
        raise InputError(f"answer[{position}] and arguments[{position}] must both be arrays.")
    if values.size != argument.size:
        raise InputError(
            f"answer[{position}] has {values.size:,} elements, and its argument {argument.size:,}.",
            "To compare them in another way, give verify.",
        )
    if argument.dtype.kind in "biu" and values.dtype.kind == "f":
        if not np.array_equal(values, np.round(values)):
            raise InputError(f"answer[{position}] has fractions, and its argument holds integers.")
        values = values.astype(np.uint64 if argument.dtype.kind == "u" else np.int64)
    if (values.dtype.kind in "cV" or argument.dtype.kind in "cV") and values.dtype != argument.dtype:
        values = values.astype(argument.dtype)
    return Answer(position, in_memory_order(values, argument))


def digest_of(value: Any) -> str:
    """Stands for an argument or an answer in a point's identity. A function counts through what it gives."""
    if isinstance(value, np.ndarray):
        content = np.ascontiguousarray(value.ravel(order="K")).view(np.uint8)
        return f"{value.dtype} {hashlib.sha256(content.data).hexdigest()[:16]}"
    return "a function" if callable(value) else repr(value)
