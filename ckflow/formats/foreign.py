"""What the readers of other tools' results share."""

import gzip
import json
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from ckflow.analysis.stats.summary import summarise
from ckflow.analysis.stats.warnings import noise_warnings
from ckflow.schema.advice import given_flags
from ckflow.schema.point import FORMAT, Point
from ckflow.schema.point_parts import MethodUsed, Source
from ckflow.schema.program import Metric
from ckflow.util.errors import InputError
from ckflow.util.files import read_text

MAX_FILE_BYTES = 256 << 20
#: A metric, with each process's values.
Series = tuple[Metric, Sequence[Sequence[float]]]


def read_limited(path: Path) -> str:
    """The text of another tool's file, within the size limit. One whose name ends in .gz is unpacked."""
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{path} is larger than the limit of {MAX_FILE_BYTES >> 20} MB.")
    if path.suffix.lower() != ".gz":
        return read_text(path)
    try:
        with gzip.open(path, "rt", encoding="utf-8-sig") as file:
            text = file.read(MAX_FILE_BYTES + 1)
    except (OSError, EOFError, zlib.error, UnicodeDecodeError) as error:
        raise InputError(f"{path} is not whole gzipped UTF-8 text: {error}.") from None
    if len(text) > MAX_FILE_BYTES:
        raise InputError(f"{path} unpacks to more than the limit of {MAX_FILE_BYTES >> 20} MB.")
    return text


def read_json(path: Path) -> Any:
    """The content of another tool's JSON file, within the size limit."""
    text = read_limited(path)
    try:
        # The Arm Compute Library writes line ends into strings as they are.
        return json.loads(text, strict=False)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not JSON: {error}.") from None


def foreign_point(
    origin: str, series: Mapping[str, Series], main: Sequence[str], source: Source, **fields: Any
) -> Point:
    """A point made from another tool's samples. `origin` names the tool."""
    figures = {name: summarise(*series[name]) for name in dict.fromkeys([*main, *series]) if name in series}
    shown = [name for name in main if name in figures]
    method = MethodUsed(main=shown)
    given = given_flags(method, fields.get("choices", ()))
    return Point(
        format=FORMAT,
        characteristics=figures,
        warnings=noise_warnings(figures[shown[0]], given) if shown and fields["status"] == "ok" else [],
        method=method,
        source=replace(source, origin=origin),
        **{"features": {}, "deps": {}, **fields},
    )
