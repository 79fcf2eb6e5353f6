"""The files of a dependency that was found as source."""

from collections.abc import Iterable
from pathlib import Path


def source_files(folder: Path, parts: Iterable[str]) -> dict[str, Path]:
    """The files in some parts of a folder, by their paths within it. A build is given just these."""
    files = {}
    for part in parts:
        for path in [folder / part, *sorted((folder / part).rglob("*"))]:
            if path.is_file():
                files[str(path.relative_to(folder))] = path
    return files
