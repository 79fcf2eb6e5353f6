"""The files of a remote. This is a stored format, which docs/files.md describes.

Points travel in packs, each of one commit and one push. A pack's name says enough to choose it without reading it, so
a job needs one listing and the few packs that it wants. No file is ever changed, so pushes need no lock.
"""

import gzip
import hashlib
import re
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timezone
from pathlib import Path
from typing import Annotated

import msgspec

from ckflow.schema.point import Point
from ckflow.store.points import MAX_POINT_BYTES, decode_point
from ckflow.util.errors import InputError
from ckflow.util.files import is_name
from ckflow.util.hashing import SHA256, checksum

FORMAT = 1
#: The name of this file holds the format, so that one listing checks it.
MARKER_START = "ckflow-format-"
MARKER = f"{MARKER_START}{FORMAT}"
MARKER_TEXT = b"These files are results of ckflow. Read them with `ckflow pull`, and do not edit them.\n"
EXPERIMENTS, CONTENTS = "experiments/", "contents/"
#: For one pack, before it is compressed.
MAX_PACK_BYTES = 256 << 20

_NO_COMMIT = "none"
_COMMIT = r"[0-9a-f]{4,64}"
_NUMBER = r"([0-9]{1,20})"
_PACK_NAME = re.compile(
    rf"{EXPERIMENTS}([^/]+)/({_COMMIT}|{_NO_COMMIT})-{_NUMBER}-{_NUMBER}-{_NUMBER}-{_NUMBER}-([0-9a-f]{{64}})\.json\.gz"
)
_Uid = Annotated[str, msgspec.Meta(pattern=r"^[0-9a-f]{16}$(?!\n)")]


@dataclass(frozen=True)
class PackName:
    """What the name of a pack says."""

    path: str
    experiment: str
    #: Empty for points that have none.
    commit: str
    #: The commit's time in seconds, and its number in the history. Each is 0 if unknown.
    commit_time: int
    commit_number: int
    #: When the newest point that it says anything of was measured, in microseconds.
    measured: int
    points: int
    sha256: str


class Pack(msgspec.Struct, omit_defaults=True):
    """What one push added for one commit of an experiment."""

    points: list[msgspec.Raw] = []
    #: For a point that was stored again under its id after it was pushed: 1 the first time, and so on.
    revisions: dict[_Uid, Annotated[int, msgspec.Meta(ge=0, le=1 << 30)]] = {}
    #: Points of earlier packs that have been measured again.
    superseded: list[_Uid] = []
    #: The hash of a point's manifest, which is a content.
    programs: dict[_Uid, Annotated[str, msgspec.Meta(pattern=SHA256)]] = {}
    columns: list[str] = []


def content_name(sha256: str) -> str:
    """The file of an output, a profile, a manifest or a program's file."""
    return f"{CONTENTS}{sha256[:2]}/{sha256}"


def folder_of(experiment: str) -> str:
    """What the names of an experiment's packs start with."""
    return f"{EXPERIMENTS}{experiment}/"


def commit_in_name(point: Point) -> str:
    """The commit that a point is filed under. Another tool may have given it any text."""
    return point.source.commit if re.fullmatch(_COMMIT, point.source.commit) else ""


def time_in_name(point: Point) -> int:
    """When a point was measured, in microseconds. It is 0 if the point does not say."""
    try:
        # Python 3.10 reads no Z, and every release must give one answer.
        moment = datetime.fromisoformat(point.created[:19]).replace(tzinfo=timezone.utc)
    except ValueError:
        return 0
    fraction = re.match(r"\.([0-9]{1,6})", point.created[19:])
    return max(int(moment.timestamp()) * 10**6 + int(fraction[1].ljust(6, "0") if fraction else 0), 0)


def parse_name(path: str) -> PackName | None:
    """None for a name that is not a pack's."""
    match = _PACK_NAME.fullmatch(path)
    if not match or not is_name(match[1]):
        return None
    commit = "" if match[2] == _NO_COMMIT else match[2]
    time, number, measured, points = map(int, match.groups()[2:6])
    return PackName(path, match[1], commit, time, number, measured, points, match[7])


def encode_pack(experiment: str, pack: Pack, about: Sequence[Point]) -> tuple[PackName, bytes]:
    """A pack's name and content. `about` is the points that it says anything of, which have one commit."""
    text = msgspec.json.encode(pack)
    if len(text) > MAX_PACK_BYTES:
        raise InputError(
            f"the result with the point {about[0].uid[:8]} is larger than a remote's limit of "
            f"{MAX_PACK_BYTES >> 20} MB, so nothing was pushed.",
            "Measure the suite in parts, or with fewer runs.",
        )
    content = gzip.compress(text, compresslevel=6, mtime=0)
    facts = [point.source.revision for point in about if point.source.revision]
    numbers = [
        max((one.time for one in facts), default=0),
        max((one.number for one in facts if not one.shallow), default=0),
        max(map(time_in_name, about)),
        len(pack.points),
    ]
    words = [commit_in_name(about[0]) or _NO_COMMIT, *(str(min(max(number, 0), 10**19)) for number in numbers)]
    name = parse_name(f"{folder_of(experiment)}{'-'.join(words)}-{hashlib.sha256(content).hexdigest()}.json.gz")
    if not name:
        raise InputError(f"an experiment of a remote cannot be named {experiment!r}.", "Rename its folder.")
    return name, content


def decode_pack(name: PackName, copy: Path) -> tuple[Pack, list[Point]]:
    """A fetched pack and its points. Raises ValueError, with words that follow the name, unless all of it is sound."""
    if checksum(copy) != name.sha256:
        raise ValueError("does not match the hash in its name")
    try:
        with gzip.open(copy) as file:
            text = file.read(MAX_PACK_BYTES + 1)
        if len(text) > MAX_PACK_BYTES:
            raise ValueError(f"unpacks to more than {MAX_PACK_BYTES >> 20} MB")
        pack = msgspec.json.decode(text, type=Pack)
    except (OSError, EOFError, zlib.error, msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise ValueError(f"cannot be read: {error}") from None
    if any(len(raw) > MAX_POINT_BYTES for raw in pack.points):
        raise ValueError(f"holds a point of more than {MAX_POINT_BYTES >> 20} MB")
    try:
        points = [decode_point(bytes(raw), "a point in it") for raw in pack.points]
    except InputError as error:
        raise ValueError(f"cannot be read: {error.message} {error.fix}".rstrip(". ")) from None
    if len({point.uid for point in points}) != name.points or any(commit_in_name(one) != name.commit for one in points):
        raise ValueError("does not hold the points that its name states")
    return pack, points


def newest_commits(packs: Sequence[PackName]) -> list[str]:
    """The commits that have points, the newest first. As in a history, the time of measuring only breaks ties."""
    known: dict[str, tuple[int, ...]] = {}
    for pack in packs:
        if pack.commit and pack.points:
            own = pack.commit_time, pack.commit_number, pack.measured
            known[pack.commit] = tuple(map(max, own, known.get(pack.commit, own)))
    return sorted(known, key=lambda commit: _age(known, commit), reverse=True)


def _age(known: Mapping[str, tuple[int, ...]], commit: str) -> tuple[int, int, int, str]:
    time, number, measured = known[commit]
    return time or measured // 10**6, number, measured, commit
