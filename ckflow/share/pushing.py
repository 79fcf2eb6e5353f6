"""`push`: adding to a remote what it lacks of some experiments."""

import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from ckflow.schema.point import Point, result_uid
from ckflow.share import layout
from ckflow.share.archived_programs import ProgramArchiver
from ckflow.share.catalogue import Catalogue, Holdings, state_of
from ckflow.share.export import copy_outputs, keeping_reads
from ckflow.share.layout import Pack
from ckflow.share.remotes import Content, RemoteError
from ckflow.store.experiments import Experiment
from ckflow.store.gaps import read_gaps, refuse_part
from ckflow.store.outputs import content_hashes
from ckflow.store.storable import without_secrets
from ckflow.util.notices import count, log, summary_of

#: A commit's points go on in another pack from this size on. A suite's stay together.
_FULL_PACK_BYTES = 16 << 20


@dataclass
class Pushed:
    """What a push adds to one experiment of the remote, in points."""

    added: int = 0
    already_there: int = 0
    #: Those that have been stored again since they were pushed.
    updated: int = 0
    superseded: int = 0
    programs: int = 0
    #: Files of the workspace that could not be read.
    unreadable: int = 0


@dataclass
class _Files:
    """What to add, in stages. A pack comes after its contents, and a point is superseded after its successor."""

    contents: dict[str, Content] = field(default_factory=dict)
    packs: dict[str, Content] = field(default_factory=dict)
    later_packs: dict[str, Content] = field(default_factory=dict)


def push(
    catalogue: Catalogue,
    experiments: Sequence[Experiment],
    archiver: ProgramArchiver | None,
    *,
    is_dry_run: bool = False,
) -> dict[str, Pushed]:
    """Add what the remote lacks, in one go. Programs travel only with an archiver."""
    files, pushed = _Files(), {}
    with tempfile.TemporaryDirectory() as scratch:
        for experiment in experiments:
            copy = Experiment(Path(scratch, experiment.name))
            pushed[experiment.name] = _Push(catalogue, experiment, copy, files).gather(archiver)
        if taken := sorted(catalogue.damaged.intersection([*files.packs, *files.later_packs])):
            raise RemoteError(
                f"the damaged file {taken[0]} has the name that these points need, so nothing was pushed.",
                f"Delete it from {catalogue.remote.label}, and push again.",
            )
        if not is_dry_run and (files.contents or files.packs or files.later_packs):
            marker: dict[str, Content] = {layout.MARKER: layout.MARKER_TEXT} if catalogue.is_new else {}
            stages = [marker, files.contents, files.packs, files.later_packs]
            points = count(sum(one.added + one.updated for one in pushed.values()), "point")
            catalogue.remote.add(stages, f"Push {points} of {summary_of(pushed)}")
            if catalogue.is_new:
                log.info("this was the first push to %s", catalogue.remote.label)
    return pushed


class _Push:
    """The part of a push that one experiment gives. `copy` is scratch space for the contents that travel."""

    def __init__(self, catalogue: Catalogue, experiment: Experiment, copy: Experiment, files: _Files) -> None:
        self._catalogue, self._experiment, self._copy, self._files = catalogue, experiment, copy, files
        self._imported = experiment.imported()

    def gather(self, archiver: ProgramArchiver | None) -> Pushed:
        """Add to the files all that the remote lacks."""
        # First, so that the successor of each is among the points even while a run is going on.
        superseded = self._experiment.superseded()
        points = self._experiment.points(self._experiment.files())  # no warning: to push needs no whole experiment
        unreadable = len(self._experiment.unreadable(points))
        standing = {point.uid for point in points}
        set_aside = [point for point in superseded if point.uid not in standing]
        held = self._holdings(points, set_aside)

        new = {point.uid for point in points if point.uid not in held.versions}
        if new and not self._fills_gaps():
            other_way = "Or push it to the remote that it came from. Nothing was pushed."
            refuse_part(self._experiment.folder, self._catalogue.remote.label, other_way)
        revisions = {}
        for point in points:
            # Only the workspace that measured a point speaks for it.
            is_own_and_there = point.uid not in new and point.uid not in self._imported
            if is_own_and_there and state_of(point) not in held.states(point.uid):
                revisions[point.uid] = held.versions[point.uid][-1].revision + 1
        travelling = new | revisions.keys()
        sent = without_secrets([point for point in keeping_reads(points) if point.uid in travelling])
        copy_outputs(self._experiment, [*sent, *self._with_lost_contents(points, travelling)], self._copy)
        programs = self._programs(archiver, points, held) if archiver else {}
        if self._copy.contents.folder.is_dir():
            self._files.contents |= {
                layout.content_name(path.name): path for path in self._copy.contents.folder.iterdir()
            }

        for part, texts in _parts(sent):
            own_revisions = {point.uid: revisions[point.uid] for point in part if point.uid in revisions}
            own_programs = {point.uid: programs[point.uid] for point in part if point.uid in programs}
            pack = Pack(texts, own_revisions, programs=own_programs, columns=self._experiment.columns())
            self._add(self._files.packs, pack, part)
        for part in _by_commit([point for point in points if point.uid in programs and point.uid not in travelling]):
            self._add(self._files.packs, Pack(programs={point.uid: programs[point.uid] for point in part}), part)
        marked = [point for point in set_aside if point.uid in held.versions and point.uid not in held.superseded]
        for part in _by_commit(marked):
            self._add(self._files.later_packs, Pack(superseded=[point.uid for point in part]), part)
        return Pushed(
            added=len(new),
            already_there=len(points) - len(sent),
            updated=len(revisions),
            superseded=len(marked),
            programs=len(programs),
            unreadable=unreadable,
        )

    def _fills_gaps(self) -> bool:
        """Whether all that the experiment lacks is of this remote, in any spelling, or is there too."""
        name, gaps = self._experiment.name, read_gaps(self._experiment.folder)
        lacking = {path for remote in gaps if remote != self._catalogue.remote.label for path in gaps[remote]}
        return not lacking or lacking <= {pack.path for pack in self._catalogue.packs(name).get(name, [])}

    def _holdings(self, points: Sequence[Point], set_aside: Sequence[Point]) -> Holdings:
        """What the remote has of these points. Only a pack of a point's commit, and no older than it, can have it."""
        oldest = {layout.commit_in_name(part[0]): min(map(layout.time_in_name, part)) for part in _by_commit(points)}
        # The remote may have only a checkpoint of these, which is older.
        oldest |= dict.fromkeys(map(layout.commit_in_name, set_aside), 0)
        name = self._experiment.name
        near = []
        for pack in self._catalogue.packs(name).get(name, []):
            if pack.commit in oldest and (pack.measured >= oldest[pack.commit] or self._catalogue.summary(pack)):
                near.append(pack)
        for _ in self._catalogue.read([pack for pack in near if not self._catalogue.summary(pack)]):
            pass  # reading a pack gives it a summary
        return self._catalogue.holdings(near)

    def _with_lost_contents(self, points: Sequence[Point], travelling: set[str]) -> list[Point]:
        """Its own points that the remote has without a content, which was missing here or has been deleted there."""
        there = [point for point in points if point.uid not in travelling and point.uid not in self._imported]
        if not content_hashes(there):
            return []
        names = set(self._catalogue.remote.names(layout.CONTENTS))
        return [point for point in there if not names.issuperset(map(layout.content_name, content_hashes([point])))]

    def _programs(self, archiver: ProgramArchiver, points: Sequence[Point], held: Holdings) -> dict[str, str]:
        """Pack the programs that the remote lacks, and give the hash of each point's manifest."""
        wanted = []
        for point in points:
            came_without = point.uid in self._imported and not self._experiment.manifests.has(point.uid)
            if point.uid not in held.programs and not (came_without and point.uid in held.versions):
                wanted.append(point)
        archiver.add(self._experiment, without_secrets(wanted), self._copy)
        manifests = self._copy.manifests
        return {point.uid: manifests.key(point.uid) for point in wanted if manifests.has(point.uid)}

    def _add(self, stage: dict[str, Content], pack: Pack, about: Sequence[Point]) -> None:
        name, content = layout.encode_pack(self._experiment.name, pack, about)
        stage[name.path] = content
        self._catalogue.remember(name, pack, about if pack.points else [])


def _by_commit(points: Sequence[Point]) -> list[list[Point]]:
    parts = defaultdict(list)
    for point in points:
        parts[layout.commit_in_name(point)].append(point)
    return list(parts.values())


def _parts(points: Sequence[Point]) -> Iterator[tuple[list[Point], list[msgspec.Raw]]]:
    """The points of each pack, and their JSON."""
    for of_commit in _by_commit(points):
        results = defaultdict(list)
        for point in of_commit:
            results[result_uid(point)].append(point)
        part: list[Point] = []
        texts: list[msgspec.Raw] = []
        size = 0
        for result in results.values():
            own = [msgspec.Raw(msgspec.json.encode(point.as_json())) for point in result]
            own_size = sum(map(len, own))
            if part and size + own_size > _FULL_PACK_BYTES:
                yield part, texts
                part, texts, size = [], [], 0
            part += result
            texts += own
            size += own_size
        yield part, texts
