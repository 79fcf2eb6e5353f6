"""A program's packed files, as they travel to a worker or in an archive: their description, and unpacking them."""

import os
import re
import shutil
import time
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated

import msgspec

from ckflow.compat.experiments import old_manifest_link
from ckflow.store.contents import ContentStore
from ckflow.util.errors import InputError
from ckflow.util.files import write_atomically
from ckflow.util.hashing import SHA256, note_sha256

_MAX_UNPACKED_BYTES = 2 << 30
_MAX_MANIFEST_BYTES = 64 << 20
_HIGHEST_RANK = 1_000_000
_IMPORT_AGAIN = "Import an undamaged archive of it."


def stays_inside(name: str) -> bool:
    """Whether a path stays within the folder where it starts."""
    return "\0" not in name and not set(name.split("/")) & {"", ".", ".."}


def is_safe_place(place: str) -> bool:
    """Whether a place stays inside the folder, and out of .git, whose settings can make git run a command."""
    return stays_inside(place) and ".git" not in place.split("/")


class PackedFile(msgspec.Struct, frozen=True, omit_defaults=True):
    """One file of a manifest."""

    sha256: Annotated[str, msgspec.Meta(pattern=SHA256)]
    bytes: Annotated[int, msgspec.Meta(ge=0)]
    executable: bool = False
    #: Whether its content travels. If not, whoever unpacks it must have a copy.
    included: bool = True
    #: Where it comes in the order in which the program's files were last edited, which make goes by.
    time_rank: Annotated[int, msgspec.Meta(ge=0, le=_HIGHEST_RANK)] = 0


class Manifest(msgspec.Struct, omit_defaults=True):
    """A program and its inputs, less their content. A place is a path within the folder that they are unpacked to."""

    #: The place of the program's folder, or of the sources of a bare command.
    folder: str
    files: dict[str, PackedFile]
    #: Where in `folder` a bare command was typed.
    subfolder: str = ""
    #: What each link holds, by its place.
    links: dict[str, str] = {}
    empty_folders: list[str] = []
    #: The names that --input gave.
    declared: list[str] = []
    #: The place of each input, by the name that the program knows it by.
    inputs: dict[str, str] = {}
    #: The place of each env that it brings, which is envs/FINGERPRINT/NAME, with the package that detects it.
    envs: dict[str, str] = {}
    #: What it lacks, and what could not be checked.
    notes: list[str] = []
    #: How many of the measured sources stayed behind.
    left_out: int = 0
    #: With those, a hash of the sources that come with ckflow, if it is known.
    supplied: str = ""

    def unsafe_place(self, *, must_print: bool) -> str | None:
        """The first of its places that an archive may not name."""
        working_folder = f"{self.folder}/{self.subfolder}".rstrip("/")
        others = [*self.links, *self.empty_folders]
        for place in [self.folder, working_folder, *self.files, *others, *self.inputs.values(), *self.envs]:
            if not is_safe_place(place) or (must_print and not place.isprintable()):
                return place
        return None

    def unpack(self, root: Path, contents: ContentStore, copies: Mapping[str, Path], fix: str = _IMPORT_AGAIN) -> None:
        """Write its files under a folder. `copies` has, by place, those whose content did not travel.

        `fix` is the advice for a content that is missing or damaged.
        """
        if (place := self.unsafe_place(must_print=False)) is not None:
            raise InputError(f"the program is not safe to unpack: it names {place!r}.")
        (root / self.folder / self.subfolder).mkdir(parents=True, exist_ok=True)
        oldest_ns = time.time_ns() - _HIGHEST_RANK
        for place, file in self.files.items():
            source = copies.get(place) or contents.path(file.sha256, f"the file {place!r}", fix)
            if source.stat().st_size != file.bytes:
                raise InputError(f"the file {place!r} does not have the size that is stated for it.")
            path = root / place
            path.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, path)  # a link would let the program change the original
            path.chmod(0o755 if file.executable else 0o644)
            os.utime(path, ns=(oldest_ns, oldest_ns + file.time_rank))
            if place not in copies:  # the user's own file may have changed since it was checked
                note_sha256(path, file.sha256)
        for place in self.inputs.values():
            if not (root / place).exists():
                (root / place).mkdir(parents=True)  # a folder with no files
        self._unpack_links(root)

    def _unpack_links(self, root: Path) -> None:
        """Folders come first and links last, so that nothing is written through a link."""
        try:
            for place in [*self.empty_folders, *(str(Path(link).parent) for link in self.links)]:
                (root / place).mkdir(parents=True, exist_ok=True)
            for place, text in self.links.items():
                if (root / place).is_symlink():  # a worker may be sent a program twice
                    (root / place).unlink()
                (root / place).symlink_to(text)
        except (FileExistsError, NotADirectoryError, ValueError):
            raise InputError(f"the program is not safe to unpack: it names {place!r}.") from None


class ManifestStore:
    """The manifests of an experiment's points. Each is a content, and the file manifests/UID holds its hash."""

    def __init__(self, experiment_folder: Path, contents: ContentStore) -> None:
        self._folder, self.contents = experiment_folder, contents
        self._copied: set[str] = set()

    def has(self, uid: str) -> bool:
        """Whether a point has a manifest, whole or not."""
        return self._link(uid).is_file() or old_manifest_link(self._folder, uid).is_file()

    def key(self, uid: str) -> str:
        """The hash of a point's manifest."""
        link = self._link(uid)
        if not link.is_file():
            link = old_manifest_link(self._folder, uid)
        with link.open("rb") as file:
            key = file.read(100).decode("ascii", "replace").strip()
        if not re.match(SHA256, key):
            raise InputError(f"the program of the point {uid[:8]} is damaged.", _IMPORT_AGAIN)
        return key

    def read(self, uid: str) -> Manifest:
        """A point's manifest, which is known to be safe to show and to unpack."""
        about = f"the program of the point {uid[:8]}"
        path = self.contents.path(self.key(uid), about, _IMPORT_AGAIN)
        if path.stat().st_size > _MAX_MANIFEST_BYTES:
            raise InputError(f"{about} lists too many files.")
        try:
            manifest = msgspec.json.decode(path.read_bytes(), type=Manifest)
        except (msgspec.DecodeError, UnicodeError) as error:
            raise InputError(f"{about} is damaged: {error}.", _IMPORT_AGAIN) from None
        if (place := manifest.unsafe_place(must_print=True)) is not None:
            raise InputError(f"{about} is not safe to unpack: it names {place!r}.")
        if sum(file.bytes for file in manifest.files.values() if file.included) > _MAX_UNPACKED_BYTES:
            raise InputError(f"{about} unpacks to more than {_MAX_UNPACKED_BYTES >> 30} GB.")
        return manifest

    def add(self, uid: str, manifest: Manifest) -> None:
        """Give a point a manifest whose contents are stored already."""
        self.link(uid, self.contents.add(msgspec.json.encode(manifest)))

    def link(self, uid: str, key: str) -> None:
        """Give a point the manifest that has this hash."""
        write_atomically(self._link(uid), key.encode())

    def copy_from(self, other: "ManifestStore", uid: str, new_uids: Iterable[str] = ()) -> None:
        """Copy a point's manifest and files, for that point or those of `new_uids`. A whole one is never replaced."""
        key = other.key(uid)
        if key not in self._copied:
            places = {file.sha256: place for place, file in other.read(uid).files.items() if file.included}
            if lacking := self.contents.copy_from(other.contents, [*places, key]):
                about = f"the file {places.get(lacking[0], key)!r} of the point {uid[:8]}"
                raise InputError(f"{about} is missing, or does not match its hash.", _IMPORT_AGAIN)
            self._copied.add(key)
        for own in list(new_uids) or [uid]:
            if not self._is_whole(own):
                self.link(own, key)

    def _is_whole(self, uid: str) -> bool:
        try:
            return self.has(uid) and self.contents.is_whole(self.key(uid))
        except InputError:
            return False

    def _link(self, uid: str) -> Path:
        return self._folder / "manifests" / uid
