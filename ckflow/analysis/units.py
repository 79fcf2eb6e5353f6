"""Giving a metric one unit, where its program changed that between points."""

import re
from collections.abc import Iterable, Sequence

import msgspec

from ckflow.analysis.stats.summary import split_tail
from ckflow.schema.point import Characteristic, Point
from ckflow.util.errors import InputError

_PREFIXES = {"n": 1e-9, "u": 1e-6, "µ": 1e-6, "μ": 1e-6, "m": 1e-3, "": 1, "k": 1e3, "M": 1e6, "G": 1e9, "T": 1e12}
_PREFIXES |= {"Ki": 2**10, "Mi": 2**20, "Gi": 2**30}
#: A prefix, and a unit that may be a rate, as in MB/s. KB is not among them: it may be 1,000 or 1,024 bytes.
_UNIT = re.compile(rf"({'|'.join(_PREFIXES)})((?:s|B|J|W|Hz|FLOPS?)(?:/.+)?)")


def factor_between(unit: str, wanted: str) -> float | None:
    """What turns a figure in `unit` into one in `wanted`. None unless they differ only in a prefix."""
    if unit == wanted:
        return 1
    have, want = _UNIT.fullmatch(unit), _UNIT.fullmatch(wanted)
    if not have or not want or have[2] != want[2]:
        return None
    return _PREFIXES[have[1]] / _PREFIXES[want[1]]


def factors_to(unit: str) -> dict[str, float]:
    """Every unit that can be converted to this one, with what turns a figure in it into one in this."""
    parts = _UNIT.fullmatch(unit)
    if not parts:
        return {unit: 1}
    return {prefix + parts[2]: size / _PREFIXES[parts[1]] for prefix, size in _PREFIXES.items()}


def in_unit(measured: Characteristic, unit: str) -> Characteristic:
    """A figure in another unit. It stays as it is if it cannot be converted."""
    factor = factor_between(measured.unit, unit)
    if factor is None or measured.unit == unit:
        return measured

    def scaled(value: float) -> float:
        return float(f"{value * factor:.15g}")  # so that 900 us is the very same as 0.9 ms

    return msgspec.structs.replace(
        measured,
        unit=unit,
        median=scaled(measured.median),
        ci=measured.ci and (scaled(measured.ci[0]), scaled(measured.ci[1])),
        min=measured.min and scaled(measured.min),
        samples=[*map(scaled, measured.samples)],
        launches=[[*map(scaled, values)] for values in measured.launches],
        digits=[],
    )


def units_of(points: Sequence[Point]) -> dict[str, list[str]]:
    """For each metric that has several units, those units. The newest point's comes first."""
    pairs = {(name, measured.unit) for point in points for name, measured in point.characteristics.items()}
    if len(pairs) == len(dict(pairs)):
        return {}
    newest: dict[str, dict[str, tuple[str, str]]] = {}
    for point in points:
        for name, measured in point.characteristics.items():
            by_unit = newest.setdefault(name, {})
            by_unit[measured.unit] = max(by_unit.get(measured.unit, ("", "")), (point.created, point.uid))
    return {
        name: sorted(found, key=found.__getitem__, reverse=True) for name, found in newest.items() if len(found) > 1
    }


def in_one_unit(points: list[Point]) -> list[Point]:
    """The points with each metric in the unit that the newest has. A point that needs no change is not copied."""
    units = units_of(points)
    if not units:
        return points
    converted = []
    for point in points:
        changed = {}
        for name in units.keys() & point.characteristics.keys():
            own = point.characteristics[name]
            unit = next(unit for unit in units[name] if factor_between(own.unit, unit))
            if unit != own.unit:
                changed[name] = in_unit(own, unit)
        if changed:
            converted.append(msgspec.structs.replace(point, characteristics=point.characteristics | changed))
        else:
            converted.append(point)
    return converted


def check_one_unit(points: Iterable[Point], metric: str) -> None:
    """Refuse to set figures against each other whose units `in_one_unit` could not convert."""
    name = split_tail(metric)[0]
    units = set()
    for point in points:
        if measured := point.characteristics.get(metric) or point.characteristics.get(name):
            units.add(measured.unit)
    if len(units) > 1:
        one, other, *_ = sorted(units)
        raise InputError(
            f"{metric} is in '{one}' in some points and in '{other}' in others, which cannot be converted.",
            "Choose the points of one unit with --where, or measure them all again.",
        )
