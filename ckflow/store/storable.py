"""Turning any point into one that can be written and read back."""

import math
from collections.abc import Container, Mapping
from typing import Any

import msgspec
from msgspec.structs import replace

from ckflow.schema.point import OPEN_PARTS, THINNED, TYPED_PARTS, Characteristic, Point
from ckflow.schema.point_parts import Details
from ckflow.store import points
from ckflow.util.privacy import known_secrets

MAX_DEPTH = 50
#: Left free for what is added later, such as the id that interleaved points share.
_SPARE_BYTES = 2048
_LONGEST_KEPT_TEXT = 1000


def storable(point: Point, details: Mapping[str, Any] | None = None) -> Point:
    """The point as it can be stored, with secrets masked. Whatever else had to change is named in its warnings.

    `details` replaces the point's with what hooks gave, which may be anything. A point that is already fit to
    store comes back equal.
    """
    notes: list[str] = []
    given = {name: _json_field(point, name) for name in OPEN_PARTS}
    if details is not None:
        given["details"] = details
    parts = {name: _storable_part(name, part, notes) for name, part in given.items()}
    borrowed = point.source.reads if point.borrows_reads else None
    choices = _plain(point.choices, "choices", notes)
    for name, value in choices.items():
        if not isinstance(value, str | int | float):
            choices[name] = msgspec.json.encode(value).decode()
    texts = {name: _text(getattr(point, name)) for name in ("program", "target", "message", "log")}
    characteristics = _finite_characteristics(point.characteristics, notes)
    point = replace(point, choices=choices, characteristics=characteristics, **parts, **texts)
    point = replace(point, warnings=[_text(warning) for warning in point.warnings])
    for note in list(dict.fromkeys(notes))[:10]:
        point = _with_warning(point, note)
    (point,) = without_secrets([point])
    if borrowed:
        point.source.reads = borrowed
    while len(points.encode_point(point)) > points.MAX_POINT_BYTES - _SPARE_BYTES:
        point = _shrink(point)
    return point


def without_secrets(given: list[Point]) -> list[Point]:
    """Points with a mask for each known secret. One that was stored earlier may hold some."""
    secrets, masked = known_secrets(), []
    for point in secrets.masked(given):
        choices = {name: secrets.masked_number(value) for name, value in point.choices.items()}
        masked.append(point if choices == point.choices else replace(point, choices=choices))
    return masked


def as_stored(value: Any) -> Any:
    """A copy of any value in JSON's own types, as a point would hold it. It can be hashed."""
    return _plain(value, "", [])


def stored_details(details: Mapping[str, Any]) -> Details:
    """What hooks gave, as a point would hold it."""
    stored: Details = _storable_part("details", details, [])
    return stored


def _json_field(point: Point, name: str) -> Any:
    value = getattr(point, name)
    if name == "source" and point.borrows_reads:
        value = replace(value, reads=None)
    return value.as_json() if name in TYPED_PARTS else value


def _typed(name: str, value: Any) -> Any:
    return TYPED_PARTS[name].from_json(value) if name in TYPED_PARTS else value


def _storable_part(name: str, part: Mapping[str, Any], notes: list[str]) -> Any:
    plain = _plain(part, name, notes)
    _move_reserved_keys(name, plain, notes)
    return _typed(name, plain)


def _with_warning(point: Point, warning: str) -> Point:
    if warning in point.warnings:
        return point
    return replace(point, warnings=[*point.warnings, warning])


def _text(value: object) -> str:
    """Text that UTF-8 can hold: the stand-ins for undecodable bytes are spelled out."""
    return str(value).encode(errors="backslashreplace").decode()


def _free_name(name: str, taken: Container[str]) -> str:
    while name in taken:
        name += "_"
    return name


def _plain(value: Any, where: str, notes: list[str], parents: tuple[int, ...] = ()) -> Any:
    """A copy of a value in JSON's own types."""
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, str):
        return _text(value)
    if isinstance(value, int):
        return int(value) if value.bit_length() < 1000 else hex(value)
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else str(float(value))
    if len(parents) > MAX_DEPTH or id(value) in parents:
        notes.append(f"left out: a value in {where} holds itself, or is nested more than {MAX_DEPTH} deep.")
        return None
    parents = (*parents, id(value))
    if isinstance(value, Mapping):
        mapping: dict[str, Any] = {}
        for key, item in value.items():
            mapping[_free_name(_text(key), mapping)] = _plain(item, where, notes, parents)
        return mapping
    if isinstance(value, set | frozenset):
        value = sorted(value, key=repr)  # the same order in every process
    if isinstance(value, list | tuple):
        return [_plain(item, where, notes, parents) for item in value]
    try:
        converted = msgspec.to_builtins(value, enc_hook=_from_numpy)
    except (TypeError, ValueError, RecursionError):
        notes.append(f"stored as text: a {type(value).__name__} in {where}, which JSON cannot hold.")
        return _text(value)
    return _plain(converted, where, notes, parents)


def _from_numpy(value: Any) -> Any:
    converted = value.tolist() if hasattr(value, "tolist") else value
    if type(converted) is type(value):
        raise TypeError(type(value))
    return converted


def _move_reserved_keys(part_name: str, part: dict[str, Any], notes: list[str]) -> None:
    """Give another name to each key that ckflow reads and whose value has the wrong form."""
    if _has_valid_keys(part_name, part):
        return
    for key in list(part):
        if _has_valid_keys(part_name, {key: part[key]}):
            continue
        if part_name == "deps":  # any name is a role there, so the value moves down instead
            part[key] = {"given": part[key]}
            continue
        new_key = _free_name(f"own_{key}", part)
        part[new_key] = part.pop(key)
        notes.append(f"renamed: {part_name}.{key} is stored as {new_key}, because ckflow reads '{key}' itself.")


def _has_valid_keys(part_name: str, part: dict[str, Any]) -> bool:
    try:
        msgspec.convert(part, OPEN_PARTS[part_name])
    except msgspec.ValidationError:
        return False
    return True


def _finite_characteristics(given: Mapping[str, Characteristic], notes: list[str]) -> dict[str, Characteristic]:
    kept: dict[str, Characteristic] = {}
    for name, measured in given.items():
        if not all(map(math.isfinite, [measured.median, *measured.samples])):
            notes.append(f"left out: {_text(name)} has a sample that is not a finite number.")
            continue
        if measured.spread is not None and not math.isfinite(measured.spread):
            measured = replace(measured, spread=None)
        kept[_free_name(_text(name), kept)] = replace(measured, unit=_text(measured.unit))
    return kept


def _size(value: object) -> int:
    return len(msgspec.json.encode(value))


def _shrink(point: Point) -> Point:
    """One step towards the size limit. Samples go last, because the figures come from them."""
    launch_bytes = sum(_size(measured.launches) for measured in point.characteristics.values())
    field = max(
        [*OPEN_PARTS, "choices", "message", "log", "warnings"], key=lambda name: _size(_json_field(point, name))
    )
    field_bytes = _size(_json_field(point, field))
    if field_bytes > max(launch_bytes, points.MAX_POINT_BYTES // 16):
        point, loss = _cut_field(point, field), f"the largest of its {field} was cut or left out"
    elif any(measured.launches for measured in point.characteristics.values()):
        point, loss = _thin_launches(point), f"{THINNED}. Samples and medians use all"
    else:
        point, loss = _drop_metrics(point), "its last metrics were left out. Report fewer, or take fewer runs"
    return _with_warning(point, f"too large: a point may have {points.MAX_POINT_BYTES >> 20} MB, so {loss}.")


def _cut_field(point: Point, field: str) -> Point:
    value = _json_field(point, field)
    if isinstance(value, dict):
        sizes = {key: _size([key, item]) for key, item in value.items()}
        half_largest = max(sizes.values()) / 2
        value = {key: item for key, item in value.items() if sizes[key] < half_largest}
    elif isinstance(value, list):
        value = [text[:_LONGEST_KEPT_TEXT] for text in value[:10]]
    else:
        value = value[:_LONGEST_KEPT_TEXT]
    return replace(point, **{field: _typed(field, value)})


def _thin_launches(point: Point) -> Point:
    """Keep every other value of the longest runs, in order. One value says no more than the run's sample."""
    lengths = {name: max(map(len, one.launches), default=0) for name, one in point.characteristics.items()}
    longest = max(lengths.values())
    thinned = dict(point.characteristics)
    for name, measured in point.characteristics.items():
        if lengths[name] >= longest // 2:
            launches = [values[::2] for values in measured.launches] if lengths[name] > 2 else []
            thinned[name] = replace(measured, launches=launches)
    return replace(point, characteristics=thinned)


def _drop_metrics(point: Point) -> Point:
    """The main metrics come first in a point, so the last quarter goes."""
    names = list(point.characteristics)
    kept = {name: point.characteristics[name] for name in names[: len(names) * 3 // 4]}
    main = [name for name in point.method.main or [] if name in kept]
    return replace(point, characteristics=kept, method=replace(point.method, main=main))
