"""Sending a tree's small files as archives of a bounded size."""

import secrets
import tarfile
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from shlex import quote

from ckflow.transport import pieces
from ckflow.transport.base import Transport
from ckflow.util.errors import CkflowError, LinkError
from ckflow.util.hashing import FileChangedError, FileVersion, checksum, hash_file, hash_of
from ckflow.util.notices import count
from ckflow.util.progress import BYTES, step

_COMPILED = (b"\x7fELF", b"!<ar")
#: The times in a sent tree of a compiled file, which the stopwatch's renew.c knows too, and of the oldest other one.
_STALE_S, _OLDEST_S = 1, 86400


@dataclass(frozen=True)
class Member:
    """One file of a tree, as it was when the tree's hash was taken."""

    name: str
    path: Path
    version: FileVersion
    digest: str
    mode: int
    #: Its place in the order in which the files were last edited.
    rank: int
    #: A large file travels by itself. Its archive has an empty file with its name, mode and time.
    is_large: bool

    @property
    def archived_bytes(self) -> int:
        return 0 if self.is_large else self.version.size

    def check_unchanged(self) -> None:
        if FileVersion.of(self.path) != self.version or hash_file(self.path) != self.digest:
            raise FileChangedError(f"{self.path} changed while it was being sent.")


def send_archives(transport: Transport, members: Sequence[Member], remote: str) -> str:
    """Send the archives of the tree that is to be `remote`. Gives a folder of this sender's own that holds them.

    Several archives gather in a folder that all senders of the tree share, so that a broken copy goes on.
    That needs a checksum tool on the target.
    """
    own = f"{remote}.{secrets.token_hex(4)}"
    batches = _batches(members)
    total = sum(member.archived_bytes for member in members)
    with step(f"copying {count(len(members), 'file')}", total, BYTES) as copying:
        if len(batches) > 1 and (algorithm := pieces.checksum_algorithm(transport)):
            shared = f"{remote}.partial"
            there = _whole_archives(transport, shared, algorithm)
            copying.count(total - sum(_size(batches[key]) for key in there if key in batches), BYTES)
            for key, batch in batches.items():
                if key not in there:
                    _send_to_shared(transport, batch, f"{shared}/{key}", algorithm)
                    copying.advance(_size(batch))
            # Another sender may have taken the folder first, with some of the archives. Those are sent again.
            said = transport.run(f"mv {quote(shared)} {quote(own)} && ls {quote(own)}").stdout
            taken = {name.partition(".")[0] for name in said.split() if name.endswith(".tar")}
            batches = {key: batch for key, batch in batches.items() if key not in taken}
        for key, batch in batches.items():
            _send_archive(transport, batch, f"{own}/{key}", "sha256")
    return own


def _size(batch: Sequence[Member]) -> int:
    return sum(member.archived_bytes for member in batch)


def _batches(members: Sequence[Member]) -> dict[str, list[Member]]:
    """By a name that is the same for any sender of the same files."""
    batches: list[list[Member]] = []
    room = 0
    for member in sorted(members, key=lambda member: member.name):
        if room <= 0:
            batches.append([])
            room = pieces.PIECE_BYTES
        batches[-1].append(member)
        room -= member.archived_bytes
    return {hash_of([ascii(member.name) for member in batch]): batch for batch in batches}


def _whole_archives(transport: Transport, folder: str, algorithm: str) -> set[str]:
    """The archives of an earlier copy that have the checksum in their names. One with another is removed."""
    script = f"""
        cd {quote(folder)} || exit
        for file in *.tar; do
            sum=$({algorithm}sum < "$file") && [ -n "$sum" ] || continue
            case $file in *."${{sum%% *}}".tar) echo "${{file%%.*}}" ;; *) rm -f "$file" ;; esac
        done"""
    return set(transport.run(script).stdout.split())


def _send_to_shared(transport: Transport, batch: Sequence[Member], start: str, algorithm: str) -> None:
    try:
        _send_archive(transport, batch, start, algorithm)
    except LinkError:
        raise
    except CkflowError:  # another sender may have taken the folder during the copy
        _send_archive(transport, batch, start, algorithm)


def _send_archive(transport: Transport, batch: Sequence[Member], start: str, algorithm: str) -> None:
    with tempfile.NamedTemporaryFile() as archive:
        with tarfile.open(fileobj=archive, mode="w", format=tarfile.GNU_FORMAT) as tar:
            for member in batch:
                _add(tar, member)
        archive.flush()
        transport.put(Path(archive.name), f"{start}.{checksum(Path(archive.name), algorithm)}.tar")


def _add(tar: tarfile.TarFile, member: Member) -> None:
    entry = tarfile.TarInfo(member.name)
    entry.size, entry.mode = member.archived_bytes, member.mode
    try:
        with member.path.open("rb") as file:
            # Objects left by the user's own builds must look stale, or make would keep them whatever the flags.
            entry.mtime = _STALE_S if file.read(4) in _COMPILED else _OLDEST_S + member.rank
            file.seek(0)
            tar.addfile(entry, file)
    finally:
        member.check_unchanged()  # this also explains tar's error for a file that has shrunk
