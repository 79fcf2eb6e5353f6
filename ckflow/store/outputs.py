"""The output files that are kept with points. A point lists them, and a folder holds each content once."""

import hashlib
import os
import secrets
import shutil
import weakref
from collections.abc import Iterable
from pathlib import Path

from ckflow.schema.point import Point
from ckflow.schema.point_parts import OutputFile
from ckflow.util.errors import CkflowError, InputError
from ckflow.util.files import write_atomically
from ckflow.util.hashing import checksum

#: For one point.
MAX_OUTPUT_BYTES = 256 << 20
MAX_OUTPUT_FILES = 1000


def output_globs(point: Point) -> list[str]:
    """The globs that a point was measured with."""
    return point.source.outputs.globs if point.source.outputs else []


def output_files(point: Point) -> dict[str, OutputFile]:
    """A point's output files, by their paths within its working folder."""
    return point.source.outputs.files if point.source.outputs else {}


def output_hashes(points: Iterable[Point]) -> list[str]:
    """The distinct contents of the points' output files."""
    hashes: set[str] = set()
    for point in points:
        hashes.update(file.sha256 for file in output_files(point).values())
    return sorted(hashes)


def is_safe_name(name: str) -> bool:
    """Whether a name is printable, and is a path that stays within the folder where it starts."""
    return name.isprintable() and not set(name.split("/")) & {"", ".", ".."}


class OutputStore:
    """A folder of files that are each named by the SHA-256 of their content."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @classmethod
    def temporary(cls, parent: Path) -> "OutputStore":
        """A store for files on their way to an experiment. Its folder is removed with the object."""
        store = cls(parent / secrets.token_hex(8))
        weakref.finalize(store, shutil.rmtree, store.folder, ignore_errors=True)
        return store

    def has(self, sha256: str) -> bool:
        return (self.folder / sha256).is_file()

    def is_whole(self, sha256: str) -> bool:
        """Whether the file is there, within the size limit, and has the content that its name says."""
        path = self.folder / sha256
        return path.is_file() and path.stat().st_size <= MAX_OUTPUT_BYTES and checksum(path) == sha256

    def add(self, content: bytes) -> OutputFile:
        file = OutputFile(hashlib.sha256(content).hexdigest(), len(content))
        write_atomically(self.folder / file.sha256, content, durable=True)
        return file

    def copy_from(self, other: "OutputStore", hashes: Iterable[str]) -> list[str]:
        """Copy the contents that this store lacks or has damaged. Gives those that neither store has whole."""
        lacking = []
        for sha256 in hashes:
            if self.is_whole(sha256):
                continue
            if other.is_whole(sha256):
                self.add((other.folder / sha256).read_bytes())
            else:
                lacking.append(sha256)
        return lacking

    def remove(self, hashes: Iterable[str]) -> None:
        for sha256 in hashes:
            (self.folder / sha256).unlink(missing_ok=True)

    def clear(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)

    def write_out(self, point: Point, folder: Path) -> None:
        """Write a point's files into a folder under their own names. All are checked before any is written."""
        files = output_files(point)
        root = Path(os.path.realpath(folder))
        for name, file in files.items():
            if not is_safe_name(name) or not Path(os.path.realpath(root / name)).is_relative_to(root):
                raise InputError(f"the output {name!r} has no safe place inside {folder}, so nothing was written.")
            if not self.is_whole(file.sha256):
                raise CkflowError(
                    f"the content of the output {name!r} is missing or damaged, so nothing was written.",
                    "Import an archive that holds it (a .json export does not), or measure the point again.",
                )
        for name, file in files.items():
            write_atomically(root / name, (self.folder / file.sha256).read_bytes())
