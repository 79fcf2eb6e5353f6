"""The output files that are kept with points. A point lists them, and its experiment holds their contents."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from ckflow.schema.point import Point
from ckflow.schema.point_parts import OutputFile
from ckflow.store.contents import ContentStore, DamagedError
from ckflow.store.manifests import stays_inside
from ckflow.util.errors import CkflowError, InputError
from ckflow.util.files import write_atomically

#: For one point.
MAX_OUTPUT_BYTES = 256 << 20
MAX_OUTPUT_FILES = 1000


def output_globs(point: Point) -> list[str]:
    """The globs that a point was measured with."""
    return point.source.outputs.globs if point.source.outputs else []


def output_files(point: Point) -> dict[str, OutputFile]:
    """A point's output files, by their paths within its working folder."""
    return point.source.outputs.files if point.source.outputs else {}


def content_hashes(points: Iterable[Point]) -> list[str]:
    """The hashes of the contents that travel with some points: their output files and their profiles."""
    hashes: set[str] = set()
    for point in points:
        hashes.update(file.sha256 for file in output_files(point).values())
        hashes.update(point.source.profiles.values())
    return sorted(hashes)


def measured_hashes(points: Sequence[Point]) -> list[str]:
    """The hashes of all that measuring stored by content: also the launches, which stay in this workspace."""
    return sorted({*content_hashes(points), *(point.source.launches for point in points)} - {""})


def is_safe_name(name: str) -> bool:
    """Whether an output may have a name."""
    return name.isprintable() and stays_inside(name)


def write_outputs(contents: ContentStore, point: Point, folder: Path) -> None:
    """Write a point's files into a folder under their own names. All are checked before any is written."""
    root = Path(os.path.realpath(folder))
    stored = {}
    for name, file in output_files(point).items():
        if not is_safe_name(name) or not Path(os.path.realpath(root / name)).is_relative_to(root):
            raise InputError(f"the output {name!r} has no safe place inside {folder}, so nothing was written.")
        try:
            stored[name] = contents.path(file.sha256)
        except DamagedError:
            raise CkflowError(
                f"the content of the output {name!r} is missing or damaged, so nothing was written.",
                "Import an archive that holds it (a .json export does not), or measure the point again.",
            ) from None
    for name, path in stored.items():
        write_atomically(root / name, path.read_bytes())
