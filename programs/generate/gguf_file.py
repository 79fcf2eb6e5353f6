"""Reading the header of one GGUF file. The `gguf` library takes seconds, since it makes an array of every token."""

import math
import mmap
import struct
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ckflow.hooks import InputError

#: By ggml's number for a type: its name, and how many values a block holds in how many bytes.
TYPES = {
    0: ("f32", 1, 4), 1: ("f16", 1, 2), 2: ("q4_0", 32, 18), 3: ("q4_1", 32, 20), 6: ("q5_0", 32, 22),
    7: ("q5_1", 32, 24), 8: ("q8_0", 32, 34), 10: ("q2_k", 256, 84), 11: ("q3_k", 256, 110), 12: ("q4_k", 256, 144),
    13: ("q5_k", 256, 176), 14: ("q6_k", 256, 210), 16: ("iq2_xxs", 256, 66), 17: ("iq2_xs", 256, 74),
    18: ("iq3_xxs", 256, 98), 19: ("iq1_s", 256, 50), 20: ("iq4_nl", 32, 18), 21: ("iq3_s", 256, 110),
    22: ("iq2_s", 256, 82), 23: ("iq4_xs", 256, 136), 24: ("i8", 1, 1), 25: ("i16", 1, 2), 26: ("i32", 1, 4),
    27: ("i64", 1, 8), 28: ("f64", 1, 8), 29: ("iq1_m", 256, 56), 30: ("bf16", 1, 2), 34: ("tq1_0", 256, 54),
    35: ("tq2_0", 256, 66), 39: ("mxfp4", 32, 17), 40: ("nvfp4", 64, 36), 41: ("q1_0", 128, 18),
}  # fmt: skip
#: The `struct` code for each of GGUF's types of number.
_NUMBERS = {0: "B", 1: "b", 2: "H", 3: "h", 4: "I", 5: "i", 6: "f", 7: "?", 10: "Q", 11: "q", 12: "d"}
_STRING, _ARRAY = 8, 9
_LENGTH = struct.Struct("<Q")
#: Each is far above any real model's. They keep a damaged count from leading through gigabytes.
_MAX_ENTRIES, _MAX_STRINGS, _MAX_NAME_BYTES, _MAX_RANK = 200_000, 4_000_000, 65_535, 4
#: A list of numbers is kept if it could have one for each layer.
_MAX_KEPT = 1024
_AGAIN = "Download or convert it again."


@dataclass(frozen=True)
class Tensor:
    """One array of weights."""

    name: str
    shape: tuple[int, ...]
    type: str
    #: 0 for a type that is newer than `TYPES`.
    bytes: int


@dataclass(frozen=True)
class Header:
    """What a file says of itself. A list of strings, a long list or a long string stands as its length."""

    values: dict[str, Any]
    tensors: list[Tensor]


def read_header(path: Path) -> Header:
    """Raises `InputError` for a file that is no GGUF file, is damaged, or lacks its end."""
    try:
        with path.open("rb") as file:
            _check_start(path, file.read(100))
            with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
                header, end = _Reader(content).header()
                size = len(content)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}.") from None
    except (struct.error, OverflowError, EOFError):
        raise InputError(f"{path} is cut short or damaged: it ends within its header.", _AGAIN) from None
    except ValueError as error:
        raise InputError(f"{path} is damaged: {error}.", _AGAIN) from None
    if end > size:
        raise InputError(f"{path} is cut short: it has {size:,} bytes, and its tensors need {end:,}.", _AGAIN)
    return header


def _check_start(path: Path, start: bytes) -> None:
    if start.startswith(b"version https://git-lfs"):
        raise InputError(f"{path} is a Git LFS pointer, and not the model.", "Fetch the model: git lfs pull")
    if not start:
        raise InputError(f"{path} is empty.", _AGAIN)
    if not start.startswith(b"GGUF"):
        raise InputError(f"{path} is no GGUF file: it starts with {start[:12]!r}.", _AGAIN)
    if len(start) < 8:
        raise EOFError
    version = int.from_bytes(start[4:8], "little")
    if int.from_bytes(start[4:8], "big") in (2, 3):
        raise InputError(f"{path} is for big-endian machines.", "Use the ordinary file of that model.")
    if version not in (2, 3):
        raise InputError(f"{path} has version {version} of GGUF, and ckflow reads 2 and 3.", _AGAIN)


class _Reader:
    def __init__(self, content: mmap.mmap) -> None:
        self._content = content
        self._at = 8

    def header(self) -> tuple[Header, int]:
        """The header, and where its last tensor ends."""
        tensor_count = self._count(_MAX_ENTRIES, "tensors")
        values = {}
        for _ in range(self._count(_MAX_ENTRIES, "keys")):
            key = self._name()
            values[key] = self._value(self._number("I"))
        tensors, data_bytes = [], 0
        for _ in range(tensor_count):
            tensors.append(self._tensor())
            data_bytes = max(data_bytes, self._number("Q") + tensors[-1].bytes)
        alignment = values.get("general.alignment", 32)
        if not isinstance(alignment, int) or alignment < 1:
            raise ValueError(f"its alignment is {alignment!r}")
        padding = -self._at % alignment if tensors else 0
        return Header(values, tensors), self._at + padding + data_bytes

    def _tensor(self) -> Tensor:
        name, rank = self._name(), self._number("I")
        if rank > _MAX_RANK:
            raise ValueError(f"a tensor has {rank} axes")
        shape = tuple(self._number("Q") for _ in range(rank))
        number = self._number("I")
        type_name, block_values, block_bytes = TYPES.get(number, (f"type{number}", 1, 0))
        return Tensor(name, shape, type_name, math.prod(shape) // block_values * block_bytes)

    def _value(self, kind: int) -> Any:
        if kind == _STRING:
            length = self._number("Q")
            start = self._skip(length)
            return self._content[start : self._at].decode(errors="replace") if length <= _MAX_KEPT else length
        if kind == _ARRAY:
            return self._list(self._number("I"))
        return self._number(_code(kind))

    def _list(self, kind: int) -> Any:
        if kind != _STRING:
            count = self._number("Q")
            start = self._skip(count * struct.calcsize(f"<{_code(kind)}"))
            if count > _MAX_KEPT:
                return count
            return list(struct.unpack_from(f"<{count}{_code(kind)}", self._content, start))
        count = self._count(_MAX_STRINGS, "strings")
        at, content, unpack = self._at, self._content, _LENGTH.unpack_from  # locals, for a vocabulary's speed
        for _ in range(count):
            at += 8 + unpack(content, at)[0]
        self._skip(at - self._at)
        return count

    def _name(self) -> str:
        start = self._skip(self._count(_MAX_NAME_BYTES, "bytes in a name"))
        return self._content[start : self._at].decode(errors="replace")

    def _count(self, most: int, what: str) -> int:
        count: int = self._number("Q")
        if count > most:
            raise ValueError(f"its header counts {count:,} {what}")
        return count

    def _number(self, code: str) -> Any:
        return struct.unpack_from(f"<{code}", self._content, self._skip(struct.calcsize(f"<{code}")))[0]

    def _skip(self, size: int) -> int:
        """Pass over some bytes, and give where they start."""
        start, self._at = self._at, self._at + size
        if self._at > len(self._content):
            raise EOFError
        return start


def _code(kind: int) -> str:
    if kind not in _NUMBERS:
        raise ValueError(f"a value has the unknown type {kind}")
    return _NUMBERS[kind]
