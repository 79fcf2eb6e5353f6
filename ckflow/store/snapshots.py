"""Snapshots: the files that a point was measured from, which travel with it in an archive."""

import hashlib
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import msgspec

from ckflow.store.outputs import is_safe_name
from ckflow.util.errors import InputError
from ckflow.util.files import write_atomically
from ckflow.util.hashing import checksum

#: A larger source or input is only named, by its hash.
MAX_INCLUDED_BYTES = 16 << 20
_MAX_SNAPSHOT_BYTES = 2 << 30
_MAX_LISTING_BYTES = 64 << 20
_SHA256 = r"^[0-9a-f]{64}$(?!\n)"
_IMPORT_AGAIN = "Import an undamaged archive of it."


class SnapshotFile(msgspec.Struct, frozen=True, omit_defaults=True):
    """One file of a snapshot."""

    sha256: Annotated[str, msgspec.Meta(pattern=_SHA256)]
    bytes: Annotated[int, msgspec.Meta(ge=0)]
    executable: bool = False
    #: Whether its content travels. If not, whoever replays the point must have a copy.
    included: bool = True


class Snapshot(msgspec.Struct, frozen=True, omit_defaults=True):
    """A point's program and inputs. A place is a path within the folder that they are unpacked to."""

    #: The place of the program's folder, or of the sources of a bare command.
    folder: str
    files: dict[str, SnapshotFile]
    #: Where in `folder` a bare command was typed.
    subfolder: str = ""
    #: The names that --input gave.
    declared: list[str] = []
    #: The place of each input, by the name that the program knows it by.
    inputs: dict[str, str] = {}
    #: The place of each env that it brings, with the package that detects it.
    envs: dict[str, str] = {}
    #: What it lacks, and what could not be checked.
    notes: list[str] = []

    def places(self) -> list[str]:
        """Every path that it names."""
        working_folder = f"{self.folder}/{self.subfolder}".rstrip("/")
        return [self.folder, working_folder, *self.files, *self.inputs.values(), *self.envs]


class SnapshotStore:
    """A folder with each content under its SHA-256, and a file UID.snapshot that names each point's listing."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._copied: set[str] = set()

    def has(self, uid: str) -> bool:
        """Whether a point has a snapshot, whole or not."""
        return self._link(uid).is_file()

    def key(self, uid: str) -> str:
        """The hash of a point's listing."""
        with self._link(uid).open("rb") as file:
            key = file.read(100).decode("ascii", "replace").strip()
        if not re.match(_SHA256, key):
            raise InputError(f"the program of the point {uid[:8]} is damaged.", _IMPORT_AGAIN)
        return key

    def read(self, uid: str) -> Snapshot:
        """A point's snapshot, which is known to be safe to unpack."""
        about = f"the program of the point {uid[:8]}"
        try:
            snapshot = msgspec.json.decode(self.content(self.key(uid), about), type=Snapshot)
        except (msgspec.DecodeError, UnicodeError) as error:
            raise InputError(f"{about} is damaged: {error}.", _IMPORT_AGAIN) from None
        for place in snapshot.places():
            if not is_safe_name(place) or ".git" in place.split("/"):
                raise InputError(f"{about} is not safe to unpack: it names {place!r}.")
        if sum(file.bytes for file in snapshot.files.values() if file.included) > _MAX_SNAPSHOT_BYTES:
            raise InputError(f"{about} unpacks to more than {_MAX_SNAPSHOT_BYTES >> 30} GB.")
        return snapshot

    def content(self, sha256: str, about: str) -> bytes:
        """The content with this hash. `about` names it in the error."""
        if not self._is_whole(sha256):
            raise InputError(f"{about} is missing, or does not match its hash.", _IMPORT_AGAIN)
        return (self.folder / sha256).read_bytes()

    def add_content(self, content: bytes) -> str:
        """Store a content, and give its hash."""
        sha256 = hashlib.sha256(content).hexdigest()
        if not self._is_whole(sha256):
            write_atomically(self.folder / sha256, content)
        return sha256

    def add(self, uid: str, snapshot: Snapshot) -> None:
        """Give a point a snapshot whose contents are stored already."""
        write_atomically(self._link(uid), self.add_content(msgspec.json.encode(snapshot)).encode())

    def copy_from(self, other: "SnapshotStore", uid: str, new_uids: Iterable[str] = ()) -> None:
        """Copy a point's snapshot, for that point or for those of `new_uids`. A whole one is never replaced."""
        key = other.key(uid)
        if key not in self._copied:
            for place, file in other.read(uid).files.items():
                if file.included and not self._is_whole(file.sha256):
                    self.add_content(other.content(file.sha256, f"the file {place!r} of the point {uid[:8]}"))
            self.add_content(other.content(key, f"the program of the point {uid[:8]}"))
            self._copied.add(key)
        for own in list(new_uids) or [uid]:
            if not self._has_listing(own):
                write_atomically(self._link(own), key.encode())

    def _has_listing(self, uid: str) -> bool:
        try:
            return self.has(uid) and self._is_whole(self.key(uid))
        except InputError:
            return False

    def _link(self, uid: str) -> Path:
        return self.folder / f"{uid}.snapshot"

    def _is_whole(self, sha256: str) -> bool:
        path = self.folder / sha256
        return path.is_file() and path.stat().st_size <= _MAX_LISTING_BYTES and checksum(path) == sha256
