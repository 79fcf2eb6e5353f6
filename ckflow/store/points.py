"""One point in one JSON file."""

import functools
import math
import os
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec

from ckflow.schema.point import FORMAT, OPEN_PARTS, TYPED_PARTS, Point
from ckflow.util.errors import InputError

MAX_POINT_BYTES = 64 << 20


class _Header(msgspec.Struct):
    format: int


def _stored_field(field: msgspec.structs.FieldInfo) -> tuple[Any, ...]:
    if field.name in OPEN_PARTS:
        return (field.name, msgspec.Raw) if field.required else (field.name, msgspec.Raw, msgspec.Raw(b"{}"))
    default = field.default if field.default_factory is msgspec.NODEFAULT else field.default_factory()
    return field.name, field.type, default


#: A point whose open-ended parts are still text.
_Stored = msgspec.defstruct("_Stored", map(_stored_field, msgspec.structs.fields(Point)), kw_only=True, gc=False)
_decode = msgspec.json.Decoder(_Stored).decode


@functools.lru_cache(maxsize=2000)
def _decode_part(name: str, text: bytes) -> Any:
    """Thousands of points have the same platform and dependencies, so they share one copy. Do not change it."""
    try:
        if name in TYPED_PARTS:
            return TYPED_PARTS[name].from_json(msgspec.json.decode(text, type=dict[str, Any]))
        msgspec.json.decode(text, type=OPEN_PARTS[name])
    except msgspec.ValidationError as error:
        raise msgspec.ValidationError(f"in {name}: {error}") from None
    return msgspec.json.decode(text)


def encode_point(point: Point) -> bytes:
    """A point as JSON with a line to a key: readable, and a third of the size of fully indented JSON."""
    fields = point.as_json()
    lines = [b' "%s": %s' % (key.encode(), msgspec.json.encode(value)) for key, value in fields.items()]
    return b"{\n" + b",\n".join(lines) + b"\n}\n"


def read_point(path: Path | str) -> Point:
    """The point that a file holds. A damaged or edited file is an error."""
    with open(path, "rb", buffering=0) as file:  # noqa: PTH123 - making Path objects would take a tenth of a large read
        if os.fstat(file.fileno()).st_size > MAX_POINT_BYTES:
            raise InputError(f"{path} is larger than a point's limit of {MAX_POINT_BYTES >> 20} MB.")
        return decode_point(file.readall(), path)


def decode_point(content: bytes, path: Path | str) -> Point:
    """The point that JSON text holds. `path` names its source in errors."""
    try:
        fields = msgspec.structs.asdict(_decode(content))
        _check_format(path, fields["format"])
        for name in OPEN_PARTS:
            fields[name] = _decode_part(name, bytes(fields[name]))
        point = Point(**fields)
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
    """The points as one JSON list."""
    return b"[" + b",\n".join(msgspec.json.encode(point.as_json()) for point in points) + b"]"


def _format_of(content: bytes) -> int:
    try:
        return msgspec.json.decode(content, type=_Header).format
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return FORMAT


def _check_format(path: Path | str, number: int) -> None:
    if number != FORMAT:
        raise InputError(f"{path} has format {number}, and this ckflow reads format {FORMAT}.", "Upgrade ckflow.")
