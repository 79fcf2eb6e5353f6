"""What a remote holds, as push and pull both need to know it, from as few of its files as possible."""

import contextlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec

from ckflow.schema.point import Point
from ckflow.share import layout
from ckflow.share.layout import Pack, PackName
from ckflow.share.remotes import Remote, RemoteError
from ckflow.store.outputs import content_hashes
from ckflow.util.files import write_atomically
from ckflow.util.hashing import hash_of
from ckflow.util.notices import log
from ckflow.util.version import VERSION
from ckflow.util.workspace import Workspace


def state_of(point: Point) -> str:
    """A hash that changes when ckflow stores a point again: at a checkpoint, or when `tune` judges it.

    It holds no text that may be masked, so it is the same whichever secrets a machine knows.
    """
    samples = [measured.samples for measured in point.characteristics.values()]
    decided = point.method.verdict.decided if point.method.verdict else ""
    return hash_of(point.status, bool(point.method.stopped), point.created, samples, content_hashes([point]), decided)


class Version(NamedTuple):
    """One point as one pack has it. Of several with one id, the greatest counts."""

    #: A checkpoint has the id of the finished point, and an earlier time.
    measured: int
    revision: int
    state: str
    pack: str


class Summary(msgspec.Struct):
    """A pack without its points. It is kept in the cache, so that no pack is fetched twice to learn what it holds."""

    #: The time, the revision and the state of each point, by its id.
    points: dict[str, tuple[int, int, str]]
    superseded: list[str]
    programs: dict[str, str]
    columns: list[str]


@dataclass
class Holdings:
    """What some packs of an experiment say together."""

    #: By the point's id. The last one counts.
    versions: dict[str, list[Version]] = field(default_factory=dict)
    superseded: set[str] = field(default_factory=set)
    programs: dict[str, str] = field(default_factory=dict)
    columns: list[str] = field(default_factory=list)

    def states(self, uid: str) -> list[str]:
        """The states in which a point was pushed, the latest last."""
        return [version.state for version in self.versions.get(uid, [])]


class Catalogue:
    """The packs of one remote. A damaged file is named once, and counts as not there."""

    def __init__(self, remote: Remote, workspace: Workspace) -> None:
        self.remote = remote
        self._cache = workspace.cache / "packs" / VERSION
        self._summaries: dict[str, Summary] = {}
        #: The names of the files that could not be used.
        self.damaged: set[str] = set()
        markers = remote.names(layout.MARKER_START)
        if others := [name for name in markers if name != layout.MARKER]:
            raise RemoteError(
                f"{remote.label} has format {others[-1].removeprefix(layout.MARKER_START)}, and this ckflow reads "
                f"format {layout.FORMAT}.",
                "Upgrade ckflow.",
            )
        self.is_new = not markers

    def packs(self, experiment: str = "") -> dict[str, list[PackName]]:
        """The packs of one experiment or of all, by the experiment."""
        found = defaultdict(list)
        for path in self.remote.names(layout.folder_of(experiment) if experiment else layout.EXPERIMENTS):
            if name := layout.parse_name(path):
                found[name.experiment].append(name)
            else:
                self.skip(path, "is not named as a file of points is")
        return dict(found)

    def skip(self, path: str, reason: str) -> None:
        """Name a file that cannot be used."""
        if path not in self.damaged:
            self.damaged.add(path)
            log.warning("skipped: %s of %s %s.", path, self.remote.label, reason)

    def summary(self, name: PackName) -> Summary | None:
        """None for a pack that this machine has neither read nor written."""
        if name.path not in self._summaries:
            with contextlib.suppress(FileNotFoundError, msgspec.DecodeError, UnicodeError):  # then it is fetched again
                content = (self._cache / hash_of(name.path)).read_bytes()
                self._summaries[name.path] = msgspec.json.decode(content, type=Summary)
        return self._summaries.get(name.path)

    def remember(self, name: PackName, pack: Pack, points: Iterable[Point]) -> None:
        """Keep the summary of a pack."""
        if not self.summary(name):
            states = {}
            for point in points:
                states[point.uid] = layout.time_in_name(point), pack.revisions.get(point.uid, 0), state_of(point)
            self._summaries[name.path] = Summary(states, pack.superseded, pack.programs, pack.columns)
            write_atomically(self._cache / hash_of(name.path), msgspec.json.encode(self._summaries[name.path]))

    def read(self, names: Sequence[PackName]) -> Iterator[tuple[PackName, list[Point], int]]:
        """Fetch packs. Gives each sound one with its points, and their size as JSON."""
        fetched = self.remote.fetch([name.path for name in names], max_bytes=layout.MAX_PACK_BYTES)
        for name in names:
            if name.path in fetched.refused:
                self.skip(name.path, fetched.refused[name.path])
                continue
            try:
                pack, points = layout.decode_pack(name, fetched.files[name.path])
            except ValueError as error:
                self.skip(name.path, str(error))
                continue
            self.remember(name, pack, points)
            yield name, points, sum(map(len, pack.points))

    def holdings(self, names: Iterable[PackName]) -> Holdings:
        """What those of some packs say that are known, and not damaged."""
        held = Holdings()
        for name in sorted(names, key=lambda name: (name.measured, name.path)):
            summary = None if name.path in self.damaged else self.summary(name)
            if summary:
                for uid, facts in summary.points.items():
                    held.versions.setdefault(uid, []).append(Version(*facts, name.path))
                held.superseded.update(summary.superseded)
                held.programs |= summary.programs
                held.columns = summary.columns or held.columns
        for versions in held.versions.values():
            versions.sort()
        return held
