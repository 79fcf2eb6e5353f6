"""Unpacking archives that come from elsewhere."""

import lzma
import tarfile
import zipfile
import zlib
from pathlib import Path

from ckflow.model.errors import InputError

MAX_UNPACKED_BYTES = 16 << 30
MAX_MEMBERS = 1_000_000


def unpack(archive: Path, folder: Path, max_bytes: int = MAX_UNPACKED_BYTES) -> None:
    """Nothing is written or linked outside `folder`."""

    def check(members: int, size: int) -> None:
        if size > max_bytes or members > MAX_MEMBERS:
            raise InputError(f"{archive.name} unpacks to more than {max_bytes >> 30} GB or {MAX_MEMBERS:,} files.")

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
                tar.extract(member, folder, set_attrs=member.isfile(), filter="data")
    except tarfile.FilterError as error:
        raise InputError(f"{archive.name} is not safe to unpack: {error}.") from None
    except (tarfile.TarError, zipfile.BadZipFile, EOFError, zlib.error, lzma.LZMAError):
        raise InputError(f"{archive.name} is damaged, or is not a tar or zip archive.") from None
