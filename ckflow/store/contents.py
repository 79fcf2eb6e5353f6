"""A store for anything large or repeated, by the SHA-256 of its content."""

import hashlib
import os
import re
import secrets
import shutil
import weakref
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from ckflow.util.errors import InputError
from ckflow.util.files import write_atomically
from ckflow.util.hashing import SHA256, checksum, note_sha256, sha256_of


class DamagedError(InputError):
    """A store lacks a content, or what it has under that hash is something else."""


class ContentStore:
    """A folder that holds each content once, in a file named by its SHA-256. It never serves a damaged one."""

    def __init__(
        self, folder: Path, max_bytes: float = float("inf"), also_in: Sequence[Path] = (), *, is_cache: bool = False
    ) -> None:
        """`max_bytes` is for one content. The folders of `also_in` are read too, and never written.

        A cache checks a content again only if its file has been written to, so that gigabytes are read once.
        """
        self._sha256_of: Callable[[Path], str] = sha256_of if is_cache else checksum
        self.folder, self._max_bytes, self._also_in = folder, max_bytes, also_in

    @classmethod
    def temporary(cls, parent: Path) -> "ContentStore":
        """A store whose folder is removed with the object."""
        store = cls(parent / secrets.token_hex(8))
        weakref.finalize(store, shutil.rmtree, store.folder, ignore_errors=True)
        return store

    def has(self, sha256: str) -> bool:
        """Whether there is a file for a hash, whole or not. This reads nothing."""
        return any(path.is_file() for path in self._paths(sha256))

    def is_whole(self, sha256: str) -> bool:
        return self._find(sha256) is not None

    def path(self, sha256: str, about: str = "a stored file", fix: str = "") -> Path:
        """The file with a content, just checked. It is only to be read. `about` and `fix` are for the error."""
        if path := self._find(sha256):
            return path
        raise DamagedError(f"{about} is missing, or does not match its hash.", fix)

    def add(self, content: bytes) -> str:
        """Store a content, and give its hash. This mends a damaged copy."""
        self._check_size(len(content))
        sha256 = hashlib.sha256(content).hexdigest()
        if not self.is_whole(sha256):
            write_atomically(self.folder / sha256, content, durable=True)
        return sha256

    def add_piece(self, sha256: str, offset: int, piece: bytes, is_last: bool) -> None:
        """Store a content that arrives in pieces, in order. It is there only once the whole has matched its hash."""
        path = self._paths(sha256)[0]
        partial = path.with_name(f".{sha256}.{os.getpid()}")
        self._check_size(offset + len(piece))
        self.folder.mkdir(parents=True, exist_ok=True)
        with partial.open("ab" if offset else "wb") as file:
            file.write(piece)
        if not is_last:
            return
        if checksum(partial) != sha256:
            partial.unlink()
            raise DamagedError("a file changed while it was being sent.", "Run again.")
        partial.replace(path)
        note_sha256(path, sha256)

    def copy_from(self, other: "ContentStore", hashes: Iterable[str]) -> list[str]:
        """Copy the contents that this store lacks or has damaged. Gives those that it still lacks."""
        lacking = []
        for sha256 in hashes:
            if self.is_whole(sha256):
                continue
            path = other._find(sha256)
            if not path or path.stat().st_size > self._max_bytes or self.add(path.read_bytes()) != sha256:
                lacking.append(sha256)
        return lacking

    def remove(self, hashes: Iterable[str]) -> None:
        for sha256 in hashes:
            self._paths(sha256)[0].unlink(missing_ok=True)

    def clear(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)

    def _paths(self, sha256: str) -> list[Path]:
        if not re.match(SHA256, sha256):
            raise DamagedError(f"{sha256!r} is not a SHA-256 hash.")
        return [folder / sha256 for folder in (self.folder, *self._also_in)]

    def _find(self, sha256: str) -> Path | None:
        for path in self._paths(sha256):
            if path.is_file() and path.stat().st_size <= self._max_bytes and self._sha256_of(path) == sha256:
                return path
        return None

    def _check_size(self, size: int) -> None:
        if size > self._max_bytes:
            raise InputError(f"a file of {size:,} bytes is too large to store: the limit is {self._max_bytes:,}.")
