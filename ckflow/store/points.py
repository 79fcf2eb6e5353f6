"""One point in one JSON file."""

import math
import statistics
from collections.abc import Sequence
from pathlib import Path

import msgspec

from ckflow.model.errors import InputError
from ckflow.model.point import FORMAT, Point
from ckflow.store.outline import Outline

MAX_POINT_BYTES = 64 << 20


class _Header(msgspec.Struct):
    format: int


_decode = msgspec.json.Decoder(Point).decode
_decode_outline = msgspec.json.Decoder(Outline).decode


def encode_point(point: Point) -> bytes:
    """A line to a key: readable, and a third of the size of fully indented JSON."""
    fields = msgspec.to_builtins(point)
    lines = [b' "%s": %s' % (key.encode(), msgspec.json.encode(value)) for key, value in fields.items()]
    return b"{\n" + b",\n".join(lines) + b"\n}\n"


def read_point(path: Path | str) -> Point:
    with open(path, "rb") as file:  # noqa: PTH123 - making Path objects would take a tenth of a large read
        if file.seek(0, 2) > MAX_POINT_BYTES:
            raise InputError(f"{path} is larger than a point's limit of {MAX_POINT_BYTES >> 20} MB.")
        file.seek(0)
        return decode_point(file.read(), path)


def decode_point(content: bytes, path: Path | str) -> Point:
    try:
        point = _decode(content)
        _check_format(path, point.format)
        _decode_outline(content)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        _check_format(path, _format_of(content))
        raise InputError(f"{path} is not a whole point: {error}.") from None
    for name, measured in point.characteristics.items():
        if not measured.samples or not math.isclose(measured.median, statistics.median(measured.samples)):
            raise InputError(f"{path} was edited: the median of {name} is not that of its samples.")
        if measured.ci and not measured.ci[0] <= measured.median <= measured.ci[1]:
            raise InputError(f"{path} was edited: the median of {name} is outside its interval.")
    return point


def encode_points(points: Sequence[Point]) -> bytes:
    return b"[" + b",\n".join(map(msgspec.json.encode, points)) + b"]"


def _format_of(content: bytes) -> int:
    try:
        return msgspec.json.decode(content, type=_Header).format
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return FORMAT


def _check_format(path: Path | str, number: int) -> None:
    if number != FORMAT:
        raise InputError(f"{path} has format {number}, and this ckflow reads format {FORMAT}.", "Upgrade ckflow.")
