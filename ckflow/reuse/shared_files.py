"""Noticing that a run used a file which the same program left there with other choices, or at another commit."""

import posixpath
from collections.abc import Collection, Sequence
from pathlib import Path, PurePosixPath

import msgspec

from ckflow.board.inspection import Inspector
from ckflow.reuse.observing import Seen, is_bytecode, version_of
from ckflow.schema.reads import ABSENT, name_some
from ckflow.util.files import write_atomically
from ckflow.util.privacy import public_path


class _Left(msgspec.Struct, frozen=True, array_like=True):
    #: A hash of the choices and the commit of the point that left a file.
    owner: str
    #: Empty until that point has ended, since each of its runs may write the file again.
    version: str = ""


class SharedFiles:
    """What one program's runs have left on one target, outside their working copies. It outlasts a command."""

    def __init__(self, inspector: Inspector, record: Path, folder: str) -> None:
        """`record` is a file in the cache, and `folder` the one in which the user typed the command."""
        self._inspector, self._record, self._folder = inspector, record, folder
        self._left = msgspec.json.decode(record.read_bytes(), type=dict[str, _Left]) if record.exists() else {}

    def warnings(self, owner: str, seen: Seen) -> list[str]:
        """Judge a point's first run, and note what it has left."""
        of_others = {path: left.version for path, left in self._left.items() if left.owner != owner}
        used = [path for path, version in seen.found.items() if of_others.get(path) in ("", version)]
        # Python lists the folder where it starts, whatever the script does.
        folders = set(map(posixpath.dirname, seen.left)).intersection(seen.listings) - {self._folder}
        listed = [path for path in of_others if posixpath.dirname(path) in folders and path not in seen.left]
        used += [path for path, version in self._versions(listed).items() if of_others[path] in ("", version)]
        self._left |= {path: _Left(owner) for path in seen.left if not self._is_hidden(path)}
        names = sorted({public_path(Path(path)) for path in self._outside_marked_caches(used)})
        if not names:
            return []
        return [
            f"shared file: it used {name_some(names)}, which a run with other choices or of another commit had left, "
            "so its figure may be of that run. If the file depends on those, give each its own, or remove it first."
        ]

    def save(self, owner: str, runs: Sequence[Seen]) -> None:
        """Store the files of a point that has ended, for later commands."""
        paths = [path for seen in runs for path in seen.left if self._left.get(path) == _Left(owner)]
        if paths:
            versions = self._versions(paths)
            for path in set(paths) - versions.keys():
                del self._left[path]
            self._left |= {path: _Left(owner, version) for path, version in versions.items()}
            ended = {path: left for path, left in self._left.items() if left.version}
            write_atomically(self._record, msgspec.json.encode(ended))

    def _versions(self, paths: Collection[str]) -> dict[str, str]:
        """Of those paths that are still there."""
        states = self._inspector.stamps(paths) if paths else {}
        return {path: version_of(state) for path, state in states.items() if state.stamp[0] != ABSENT}

    def _is_hidden(self, path: str) -> bool:
        """Go, pytest and OpenCL drivers share their caches in hidden folders on purpose, and check them."""
        return "/." in posixpath.dirname(path.removeprefix(self._folder)) or is_bytecode(path)

    def _outside_marked_caches(self, paths: Sequence[str]) -> list[str]:
        """Cargo and others mark such a cache with a file."""
        folders = {folder for path in paths for folder in PurePosixPath(path).parents}
        marks = self._versions([str(folder / "CACHEDIR.TAG") for folder in folders])
        caches = tuple(mark.removesuffix("CACHEDIR.TAG") for mark in marks)
        return [path for path in paths if not path.startswith(caches)]
