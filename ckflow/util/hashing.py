"""Short content hashes, for identities and cache keys."""

import functools
import hashlib
from collections.abc import Mapping
from pathlib import Path

import msgspec

HEX_DIGITS = 16
#: The pattern of a full digest, for Python and for JSON Schema.
SHA256 = r"^[0-9a-f]{64}$(?!\n)"


def hash_of(*parts: object) -> str:
    """A short hash of JSON-like values. The order of a mapping's keys does not matter."""
    return hashlib.sha256(msgspec.json.encode(parts, order="sorted")).hexdigest()[:HEX_DIGITS]


def checksum(path: Path, algorithm: str = "sha256") -> str:
    """The full hex digest of a file's content."""
    digest = hashlib.new(algorithm)
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


def hash_file(path: Path) -> str:
    """A short hash of a file's content. It is remembered until the file changes."""
    status = path.stat()
    return _hash_version(path, status.st_size, status.st_ctime_ns)


def hash_files(files: Mapping[str, Path]) -> str:
    """One hash of the names and contents of files."""
    return hash_of({ascii(name): hash_file(path) for name, path in files.items()})


@functools.lru_cache(maxsize=20_000)
def _hash_version(path: Path, _size: int, _changed_ns: int) -> str:
    return checksum(path)[:HEX_DIGITS]
