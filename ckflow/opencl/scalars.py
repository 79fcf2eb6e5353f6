"""OpenCL's number types: as the elements of a buffer, and as a kernel's arguments."""

import functools
import re
from typing import Any

import numpy as np

from ckflow.util.errors import InputError

Number = int | float | np.number[Any] | np.bool_
#: The runner names a type as NumPy does, by its kind and its bytes.
TYPES = {
    "char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2", "int": "i4", "uint": "u4", "long": "i8", "ulong": "u8",
    "half": "f2", "float": "f4", "double": "f8",
}  # fmt: skip
_POINTER = re.compile(rf"\b(unsigned\s+)?({'|'.join(TYPES)})(?:2|3|4|8|16)?\b[\w\s]*\*")
_SCALAR = re.compile(rf"[\w\s]*\b({'|'.join(TYPES)})\s+(?:const\s+)?\w+\s*")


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


@functools.lru_cache(maxsize=64)
def parameter_texts(source: str, kernel: str) -> list[str]:
    """The text of each of a kernel's parameters. Empty where that takes a preprocessor to tell."""
    code = re.sub(r"//[^\n]*|/\*.*?\*/", " ", source, flags=re.DOTALL)
    signatures = re.findall(rf"\bvoid\s+{re.escape(kernel)}\s*\(([^)]*)\)", code)
    if len(signatures) != 1 or re.search(r"[#(]", signatures[0]):
        return []
    return str(signatures[0]).split(",")


def pointer_types(source: str, kernel: str) -> dict[int, str]:
    """What a kernel's parameters point to, by position, where its source spells that out without a macro."""
    types = {}
    for position, parameter in enumerate(parameter_texts(source, kernel)):
        if match := _POINTER.search(parameter):
            element = TYPES[match[2]]
            types[position] = element.replace("i", "u") if match[1] else element
    return types


def scalar_kinds(source: str, kernel: str) -> dict[int, str]:
    """By position, f for a floating-point parameter and i for an integer, where the source spells out its type."""
    parameters = parameter_texts(source, kernel)
    kinds = {}
    for position, parameter in enumerate(parameters):
        if len(parameter.split()) < 2:
            break  # a macro, which may stand for several parameters
        if match := _SCALAR.fullmatch(parameter):
            kinds[position] = "f" if TYPES[match[1]].startswith("f") else "i"
    return kinds


def kind_of(value: Number) -> str:
    """f for a floating-point number, and i for an integer."""
    if isinstance(value, float | np.floating):
        return "f"
    if isinstance(value, int | np.integer | np.bool_):
        return "i"
    raise InputError(
        f"a kernel's argument must be a buffer or a number, not {type(value).__name__}.",
        "For an array, pass plan.upload(array).",
    )


def encodings(value: Number) -> list[tuple[str, bytes]]:
    """A number in each kind and size that can hold it, the likeliest size first.

    The runner takes those of its parameter's kind, and the driver refuses a wrong size.
    """
    is_float = kind_of(value) == "f"
    if not is_float and not -(2**63) <= int(value) < 2**64:
        raise InputError(f"the kernel's argument {value} does not fit in 64 bits.")
    own_size = value.itemsize if isinstance(value, np.number) else 4
    forms = []
    for size in dict.fromkeys([min(own_size, 8), 4, 8, 2, 1]):
        if size > 1:
            with np.errstate(over="ignore"):
                forms.append(("f", np.array(float(value), f"<f{size}").tobytes()))
        if float(value).is_integer() and -(1 << (8 * size - 1)) <= int(value) < 1 << (8 * size):
            forms.append(("i", int(value).to_bytes(size, "little", signed=int(value) < 0)))
    return forms
