"""The disk space of a target, and refusing work for which a target has no room."""

import os
import re
from dataclasses import dataclass
from shlex import quote

from ckflow.schema.point import NO_ROOM
from ckflow.transport.base import Transport
from ckflow.util.errors import Unsupported
from ckflow.util.notices import warn_once

#: Set to 1, this variable turns each refusal into a warning.
IGNORE_ROOM = "CKFLOW_IGNORE_ROOM"
#: The numbers by which statfs names tmpfs and ramfs.
_IN_MEMORY = ("1021994", "858458f6")


@dataclass(frozen=True)
class Disk:
    """The file system that holds a folder."""

    #: None if it does not say.
    free_bytes: int | None
    is_in_memory: bool


def read_disk(transport: Transport, folder: str) -> Disk:
    """The file system of a folder on a target, as it is now."""
    said = transport.run(f"cd {quote(folder)} || exit; df -Pk .; echo type $(stat -f -c %t .)").stdout
    is_in_memory = any(f"type {number}\n" in said for number in _IN_MEMORY)
    sizes = re.search(r"\s(\d+)\s+\d+\s+(\d+)\s+\d+%", said)
    # A file system that has no limit gives 0 for every size.
    if not sizes or not int(sizes[1]):
        return Disk(None, is_in_memory)
    return Disk(int(sizes[2]) * 1024, is_in_memory)


def size_text(size: int) -> str:
    """Bytes for a message, such as "4.37 GB"."""
    return f"{size / 1e9:,.2f} GB" if size >= 1e9 else f"{size / 1e6:,.1f} MB"


def refuse(figures: str, fix: str) -> None:
    """Raise `Unsupported`, unless the user has overruled such refusals."""
    if os.environ.get(IGNORE_ROOM) != "1":
        raise Unsupported(f"{NO_ROOM}: {figures}. {fix}. To try anyway, set {IGNORE_ROOM}=1.")
    warn_once(f"{figures}. Trying anyway, since {IGNORE_ROOM} is set.")


def require_disk(disk: Disk, needed_bytes: int, target: str, folder: str) -> None:
    """Refuse to copy more than a folder has room for."""
    if disk.free_bytes is None:
        warn_once(f"{target} does not say how much of its disk is free, so a large copy may fill it.")
    elif needed_bytes > disk.free_bytes:
        refuse(
            f"the files need {size_text(needed_bytes)} more of the disk of {target}, "
            f"which has {size_text(disk.free_bytes)} free in {folder}",
            f"Free some (ckflow clean -t {target}), or use another folder",
        )
