"""Unpacking archives that come from elsewhere."""

import lzma
import os
import tarfile
import zipfile
import zlib
from pathlib import Path

from ckflow.util.errors import InputError

# Safe extraction came with Python 3.10.12 and 3.11.4, and Debian 12 has 3.11.2. Python's own gets fixes sooner.
if not hasattr(tarfile, "data_filter"):
    from backports import tarfile  # type: ignore[no-redef]

MAX_UNPACKED_BYTES = 16 << 30
MAX_MEMBERS = 1_000_000


def unpack(archive: Path, folder: Path, max_bytes: int = MAX_UNPACKED_BYTES) -> None:
    """Unpack a tar or zip archive. Nothing is written or linked outside `folder`."""

    def check(members: int, size: int) -> None:
        if size > max_bytes or members > MAX_MEMBERS:
            raise InputError(f"{archive.name} unpacks to more than {max_bytes >> 30} GB or {MAX_MEMBERS:,} files.")

    folder.mkdir(parents=True, exist_ok=True)
    try:
        if zipfile.is_zipfile(archive) and not tarfile.is_tarfile(archive):
            with zipfile.ZipFile(archive) as zipped:
                check(len(zipped.filelist), sum(member.file_size for member in zipped.filelist))
                zipped.extractall(folder)
            return
        with tarfile.open(archive) as tar:
            size = 0
            for number, member in enumerate(tar, 1):
                size += member.size
                check(number, size)
                _check_place(archive, folder, member.name)
                tar.extract(member, folder, set_attrs=member.isfile(), filter="data")
    except tarfile.FilterError as error:
        raise InputError(f"{archive.name} is not safe to unpack: {error}.") from None
    except RuntimeError as error:  # a zip that needs a password, or a compression method that Python lacks
        raise InputError(f"cannot unpack {archive.name}: {error}.", "Unpack it with another tool first.") from None
    except (tarfile.TarError, zipfile.BadZipFile, EOFError, zlib.error, lzma.LZMAError):
        raise InputError(f"{archive.name} is damaged, or is not a tar or zip archive.") from None


def _check_place(archive: Path, folder: Path, name: str) -> None:
    """Refuse a member whose real path is too long to look up: older filters lose track of links beyond that."""
    place = os.path.realpath(folder / name.lstrip("/"))
    if len(os.fsencode(place)) >= os.pathconf(folder, "PC_PATH_MAX"):
        raise InputError(f"{archive.name} is not safe to unpack: it holds a path that is too long.")
