"""Where release 0.1.0 kept the files of an experiment's points, and how it hashed a bare command's."""

from collections.abc import Iterable
from pathlib import Path

from ckflow.schema.point import Point
from ckflow.util.hashing import hash_file, hash_of


def old_content_folders(experiment_folder: Path) -> list[Path]:
    """It had one folder of contents for output files, and one for programs."""
    return [experiment_folder / "outputs", experiment_folder / "programs"]


def old_manifest_link(experiment_folder: Path, uid: str) -> Path:
    """The file that holds the hash of a point's manifest."""
    return experiment_folder / "programs" / f"{uid}.snapshot"


def names_same_files(point: Point, named: Iterable[Path]) -> bool:
    """Whether the files that a bare command names are those that were measured. It recorded one hash of them all."""
    hashes = [hash_file(path) for path in named if path.is_file()]
    return point.source.hash == hash_of(hashes, {})
