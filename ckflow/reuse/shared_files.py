"""Noticing that a run or a build used a file which another configuration had left outside its copy."""

import posixpath
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path, PurePosixPath

import msgspec

from ckflow.board.inspection import Inspector
from ckflow.reuse.observing import Seen, is_bytecode, version_of
from ckflow.schema.reads import ABSENT, SPECIAL, name_some
from ckflow.util.files import write_atomically
from ckflow.util.privacy import public_path


class Left(msgspec.Struct, frozen=True, array_like=True):
    """Who left a file, and how."""

    #: A hash of the configuration.
    owner: str
    #: Both are empty until its point has ended, since each run may write the file again.
    version: str = ""
    variables: dict[str, str] = {}


class SharedFiles:
    """What the commands typed in one folder have left on one target. The record outlasts a command of ckflow."""

    def __init__(self, inspector: Inspector, record: Path, folder: str) -> None:
        """`record` is a file in the cache."""
        self._inspector, self._record, self._folder = inspector, record, folder
        self._left = msgspec.json.decode(record.read_bytes(), type=dict[str, Left]) if record.exists() else {}

    def used_by(self, owner: str, seen: Seen) -> dict[str, Left]:
        """The files that a first run used as earlier ones had left them. This also notes what it has left."""
        # Python lists the folder where it starts, whatever the script does.
        folders = seen.listings.keys() - {self._folder}
        listed = [path for path in self._left if posixpath.dirname(path) in folders and path not in seen.left]
        used = {}
        for path, version in (self._versions(listed) | seen.found).items():
            if _holds_data(version) and path in self._left and self._left[path].version in ("", version):
                used[path] = self._left[path]
        self._left |= {path: Left(owner) for path in seen.left if not self._is_hidden(path)}
        return {path: used[path] for path in self._outside_marked_caches(used)}

    def save(self, owner: str, runs: Sequence[Seen], variables: dict[str, str]) -> None:
        """Store the files of a point that has ended, for later commands. `variables` are those of its reads."""
        paths = {path for seen in runs for path in seen.left if self._left.get(path) == Left(owner)}
        if paths:
            versions = self._versions(paths)
            for path in paths - versions.keys():
                del self._left[path]
            self._left |= {path: Left(owner, version, variables) for path, version in versions.items()}
            ended = {path: left for path, left in self._left.items() if left.version}
            write_atomically(self._record, msgspec.json.encode(ended))

    def _versions(self, paths: Collection[str]) -> dict[str, str]:
        """Of those paths that are still there, and can hold data."""
        states = self._inspector.stamps(paths) if paths else {}
        return {path: version_of(state) for path, state in states.items() if _holds_data(state.stamp)}

    def _is_hidden(self, path: str) -> bool:
        """Go, pytest and OpenCL drivers share their caches in hidden folders on purpose, and check them."""
        return "/." in path.removeprefix(self._folder) or is_bytecode(path)

    def _outside_marked_caches(self, paths: Collection[str]) -> list[str]:
        """Cargo and others mark such a cache with a file."""
        folders = {folder for path in paths for folder in (PurePosixPath(path), *PurePosixPath(path).parents)}
        marks = self._versions([str(folder / "CACHEDIR.TAG") for folder in folders])
        caches = tuple(mark.removesuffix("CACHEDIR.TAG") for mark in marks)
        return [path for path in paths if not f"{path}/".startswith(caches)]


def _holds_data(stamp: str) -> bool:
    """A device, pipe or socket keeps nothing that one run wrote for the next."""
    return stamp[0] not in (ABSENT, SPECIAL)


def shared_file_warnings(who: str, used: Mapping[str, Left], owner: str, variables: Mapping[str, str]) -> list[str]:
    """A warning if any of the files from `used_by` is another configuration's. `who` is the sentence's subject."""
    names = []
    for path, left in used.items():
        if left.owner != owner or (left.version and left.variables != variables):
            names.append(public_path(Path(path)))
    if not names:
        return []
    return [
        f"shared file: {who} used {name_some(sorted(names))}, which another configuration had left, so the figure may "
        "be of that one. If the file depends on the configuration, give each its own, or remove it first."
    ]
