"""What every kind of remote offers: named files that are only ever added."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ckflow.util.errors import CkflowError, InputError

#: What a file to add holds: the bytes themselves, or a local file that has them.
Content = bytes | Path
MAX_FILE_BYTES = 1 << 30
_MAX_NAME_LENGTH = 1000
_MAX_PART_BYTES = 255
_PART = re.compile(r"[^./\\\x00-\x1f\x7f-\x9f\ud800-\udfff][^/\\\x00-\x1f\x7f-\x9f\ud800-\udfff]*")


class RemoteError(CkflowError):
    """The remote could not be reached, or refused. The exit code is not the one of a gate that found a loss."""

    exit_code = 2


@dataclass
class Fetched:
    """What came of asking for some files. Each name that was asked for is in one of the two."""

    #: By name, a local copy. It is the caller's to read or move, and is deleted when the remote is closed.
    files: dict[str, Path] = field(default_factory=dict)
    #: By name, why there is no copy. The words follow the name, as in "is a link, not a file".
    refused: dict[str, str] = field(default_factory=dict)


MISSING = "is not there"
NOT_A_FILE = "is not a plain file"


def too_large(max_bytes: int) -> str:
    """Why a file past the limit is refused."""
    return f"is larger than {max_bytes:,} bytes"


def is_file_name(name: str) -> bool:
    """Whether a remote's file can have this name: a relative path that stays in its folder and has no hidden part."""
    return len(name) <= _MAX_NAME_LENGTH and all(
        _PART.fullmatch(part) and len(part.encode()) <= _MAX_PART_BYTES for part in name.split("/")
    )


class Remote(ABC):
    """A set of named files, which many may read and add to at once. A name is a path with / between its parts."""

    def __init__(self, label: str, scratch: Path) -> None:
        #: What to call it in a message. It holds no password.
        self.label = label
        self._scratch = scratch
        self._copies = 0

    def names(self, prefix: str = "") -> list[str]:
        """The sorted names that start with `prefix`, at any depth. Hidden files are the remote's own, and left out.

        Others wrote the names. `fetch` refuses any that is not safe as a path.
        """
        found = (name for name in self._names(prefix) if name.startswith(prefix))
        return sorted(name for name in found if not name.startswith(".") and "/." not in name)

    def fetch(self, names: Iterable[str], *, max_bytes: int = MAX_FILE_BYTES) -> Fetched:
        """Copy files here. One call with many names is much quicker than many calls."""
        places, refused = {}, {}
        for name in dict.fromkeys(names):
            if is_file_name(name):
                self._copies += 1
                places[name] = self._scratch / f"copy-{self._copies}"
            else:
                refused[name] = "has a name that is not safe as a path"
        if places:
            refused.update(self._fetch(places, max_bytes))
        return Fetched({name: path for name, path in places.items() if name not in refused}, refused)

    def add(self, stages: Sequence[Mapping[str, Content]], message: str = "Add results") -> list[str]:
        """Add the files whose names are free, and give those names. A file that is there already stays as it is.

        Each file appears whole or not at all, and none before all those of the earlier stages.
        `message` describes the addition, where the remote keeps a log.
        """
        for name in (name for stage in stages for name in stage):
            if not is_file_name(name):
                raise InputError(f"a file of a remote cannot be named {name!r}.")
        stages = [stage for stage in stages if stage]
        return self._add(stages, message) if stages else []

    @abstractmethod
    def _names(self, prefix: str) -> Iterable[str]:
        """At least the names that start with the prefix."""

    @abstractmethod
    def _fetch(self, places: Mapping[str, Path], max_bytes: int) -> dict[str, str]:
        """Copy each file to its place, and give the reasons for those that were not."""

    @abstractmethod
    def _add(self, stages: Sequence[Mapping[str, Content]], message: str) -> list[str]:
        """As `add`, with names that are checked and no empty stage."""
