"""Content hashes, for identities and cache keys. Each version of a file is read once."""

import contextlib
import hashlib
import os
import re
import threading
import time
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import msgspec

from ckflow.util.errors import CkflowError
from ckflow.util.files import write_atomically
from ckflow.util.progress import BYTES, step
from ckflow.util.workspace import cache_folder

HEX_DIGITS = 16
#: The pattern of a full digest, for Python and for JSON Schema.
SHA256 = r"^[0-9a-f]{64}$(?!\n)"
#: From this size a file is large: its hash is kept between commands, and it is sent in pieces.
LARGE_BYTES = 32 << 20
#: A file's times move in steps of up to a clock tick, or of 2 s where they have no fraction, as on FAT.
_FINE_STEP_S, _COARSE_STEP_S = 0.03, 2.1
#: A file server's clock is taken to be no further than this from ours.
_MOST_SKEW_S = 3600
_MOST_REMEMBERED = 250_000


class FileChangedError(CkflowError):
    """A file was written to while ckflow read it."""

    def __init__(self, message: str, fix: str = "Run again once nothing writes to it.") -> None:
        super().__init__(message, fix)


class FileVersion(NamedTuple):
    """Which file a path leads to, and what changes whenever that is written to."""

    device: int
    inode: int
    size: int
    modified_ns: int
    changed_ns: int

    @classmethod
    def of(cls, path: Path) -> "FileVersion":
        status = path.stat()
        return cls(status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)

    @property
    def age_s(self) -> float:
        return time.time() - self.changed_ns / 1e9

    @property
    def step_s(self) -> float:
        """For this long after one write, another may leave the file's times as they are."""
        return _FINE_STEP_S if self.changed_ns % 10**9 else _COARSE_STEP_S


_digests: dict[tuple[Path, FileVersion], str] = {}
#: The threads of several targets may ask about one large file at once.
_reading_large = threading.Lock()


def hash_of(*parts: object) -> str:
    """A short hash of JSON-like values. The order of a mapping's keys does not matter."""
    return hashlib.sha256(msgspec.json.encode(parts, order="sorted")).hexdigest()[:HEX_DIGITS]


def checksum(path: Path, algorithm: str = "sha256") -> str:
    """The full hex digest of a file's content, read now."""
    digest = hashlib.new(algorithm)
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


def sha256_of(path: Path) -> str:
    """The SHA-256 of a file's content. It is remembered until the file changes: for a large one, between commands."""
    version = FileVersion.of(path)
    if known := _digests.get((path, version)):
        return known
    if version.size >= LARGE_BYTES:
        with _reading_large:
            digest = _recorded(version) or _hash_large(path, version)
    else:
        is_settled = abs(version.age_s) > version.step_s
        digest = checksum(path)
        if not is_settled:
            return digest
    if len(_digests) >= _MOST_REMEMBERED:
        _digests.clear()
    _digests[path, version] = digest
    return digest


def hash_file(path: Path) -> str:
    """A short hash of a file's content. It is remembered until the file changes."""
    return sha256_of(path)[:HEX_DIGITS]


def hash_files(files: Mapping[str, Path]) -> str:
    """One hash of the names and contents of files."""
    return hash_of({ascii(name): hash_file(path) for name, path in files.items()})


def note_sha256(path: Path, digest: str) -> None:
    """Spare the reading of a large file that ckflow has just written, from a content whose hash it knows."""
    version = FileVersion.of(path)
    if version.size >= LARGE_BYTES:
        _wait_until_settled(version)
        _record(version, digest)


def forget_sha256(path: Path) -> None:
    """Have a file read again, because its content is not what its remembered hash says."""
    version = FileVersion.of(path)
    _digests.clear()
    with contextlib.suppress(OSError):
        _record_path(version).unlink()


def _hash_large(path: Path, version: FileVersion) -> str:
    _wait_until_settled(version)
    digest = hashlib.sha256()
    with step(f"hashing {path.name}", version.size, BYTES) as hashing, path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
            hashing.advance(len(block))
    if FileVersion.of(path) != version:
        raise FileChangedError(f"{path} changed while it was being read.")
    _record(version, digest.hexdigest())
    return digest.hexdigest()


def _wait_until_settled(version: FileVersion) -> None:
    """After this, any write gives the file other times, whichever machine's clock sets them."""
    if version.age_s < _MOST_SKEW_S:
        time.sleep(version.step_s)


def _record_path(version: FileVersion) -> Path:
    # Machines that share a cache number their devices differently.
    return cache_folder() / "file_hashes" / hash_of(ascii(os.uname().nodename), version.device, version.inode)


def _record(version: FileVersion, digest: str) -> None:
    with contextlib.suppress(OSError):  # without a record, the next command reads the file again
        write_atomically(_record_path(version), f"{hash_of(version, digest)} {digest}".encode())


def _recorded(version: FileVersion) -> str:
    """Empty unless there is a whole record of this very version."""
    try:
        seal, _, digest = _record_path(version).read_text("ascii").partition(" ")
    except (OSError, UnicodeError):
        return ""
    return digest if re.match(SHA256, digest) and seal == hash_of(version, digest) else ""
