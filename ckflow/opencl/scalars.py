"""OpenCL's number types: as the elements of a buffer, and as a kernel's arguments."""

import re
from typing import Any

import numpy as np

from ckflow.opencl.source_text import parameter_texts
from ckflow.util.errors import InputError

Number = int | float | np.number[Any] | np.bool_
#: The runner names a type as NumPy does, by its kind and its bytes.
TYPES = {
    "char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2", "int": "i4", "uint": "u4", "long": "i8", "ulong": "u8",
    "half": "f2", "float": "f4", "double": "f8",
}  # fmt: skip
_POINTER = re.compile(rf"\b(unsigned\s+)?({'|'.join(TYPES)})(?:2|3|4|8|16)?\b[\w\s]*\*")


def element_type(dtype: np.dtype[Any]) -> str:
    """The runner's name for the numbers in an array. Plain bytes count as float."""
    if dtype.fields:
        members = {element_type(field[0].base) for field in dtype.fields.values()}
        return members.pop() if len(members) == 1 else "mixed records"
    if dtype.kind in "SV":
        return "f4"
    if dtype.kind == "b":
        return "u1"
    if dtype.kind == "c":
        return f"f{dtype.itemsize // 2}"
    name = f"{dtype.kind}{dtype.itemsize}"
    return name if name in TYPES.values() else str(dtype)


def type_name(element: str) -> str:
    """OpenCL's name for one of the runner's types."""
    return next(name for name, code in TYPES.items() if code == element)


def pointer_types(source: str, kernel: str) -> dict[int, str]:
    """What a kernel's parameters point to, by position, where its source spells that out without a macro."""
    types = {}
    for position, parameter in enumerate(parameter_texts(source, kernel)):
        if match := _POINTER.search(parameter):
            element = TYPES[match[2]]
            types[position] = element.replace("i", "u") if match[1] else element
    return types


def encodings(value: Number) -> list[tuple[str, bytes]]:
    """A number's bytes in each size that can hold it, as a float (f) and as an integer (i).

    The runner takes the one of its parameter's type.
    """
    if not isinstance(value, int | float | np.integer | np.floating | np.bool_):
        raise InputError(
            f"a kernel's argument must be a buffer or a number, not {type(value).__name__}.",
            "For an array, pass plan.upload(array).",
        )
    if isinstance(value, int) and not -(2**63) <= value < 2**64:
        raise InputError(f"the kernel's argument {value} does not fit in 64 bits.")
    forms = []
    for size in (1, 2, 4, 8):
        if size > 1:
            with np.errstate(over="ignore"):
                forms.append(("f", np.array(float(value), f"<f{size}").tobytes()))
        if float(value).is_integer() and -(1 << (8 * size - 1)) <= int(value) < 1 << (8 * size):
            forms.append(("i", int(value).to_bytes(size, "little", signed=int(value) < 0)))
    return forms
