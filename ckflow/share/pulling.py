"""`pull`: importing from a remote what the workspace lacks of some experiments, or of some of their commits."""

import contextlib
import functools
import re
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from ckflow.analysis.history.commits import SHORT_COMMIT
from ckflow.schema.point import Point
from ckflow.share import layout
from ckflow.share.catalogue import Catalogue, Holdings, state_of
from ckflow.share.importing import MAX_UNPACKED_BYTES, Finds, store_finds
from ckflow.share.layout import PackName
from ckflow.share.remotes.base import MISSING
from ckflow.store.experiments import MAX_CONTENT_BYTES, Experiment, Store
from ckflow.store.gaps import Gap, read_gaps, write_gaps
from ckflow.store.outputs import content_hashes
from ckflow.store.points import read_point
from ckflow.util.errors import InputError, did_you_mean
from ckflow.util.files import check_name
from ckflow.util.git import checkout_root, chosen_revisions, hash_of_commit
from ckflow.util.hashing import checksum
from ckflow.util.notices import count, log, summary_of
from ckflow.util.progress import step


@dataclass(frozen=True)
class Part:
    """The commits to pull: those named, and the newest few. With neither, all points are pulled."""

    commits: Sequence[str] = ()
    last: int = 0


@dataclass
class Pulled:
    """What a pull did to one experiment, in points."""

    added: int = 0
    already_there: int = 0
    #: Those whose own workspace has stored them again since they were pulled.
    updated: int = 0
    mended: int = 0
    superseded: int = 0
    not_pulled: int = 0
    #: Programs that could not be used.
    skipped: int = 0


def pull(catalogue: Catalogue, store: Store, names: Sequence[str], part: Part) -> dict[str, Pulled]:
    """Pull the named experiments, or all. One that the remote lacks is a warning, so that a first job can go on."""
    packs: dict[str, list[PackName]] = {}
    for name in [check_name(name, "an experiment") for name in names] or [""]:
        packs |= catalogue.packs(name)
    _warn_of_missing(catalogue, [name for name in names if name not in packs], has_found=bool(packs))
    commits = _commits_meant(part.commits, {pack.commit for own in packs.values() for pack in own}) if packs else set()
    pulled = {name: Pulled() for name in names}
    for name, own in packs.items():
        wanted = commits | set(layout.newest_commits(own)[: part.last])
        chosen = [pack for pack in own if pack.commit in wanted or not (part.commits or part.last)]
        with store.importing(name) as experiment, tempfile.TemporaryDirectory() as scratch:
            pulled[name] = _Pull(catalogue, store, experiment, Experiment(Path(scratch))).run(own, chosen)
    return pulled


def _warn_of_missing(catalogue: Catalogue, missing: Sequence[str], *, has_found: bool) -> None:
    if has_found and not missing:
        return
    label, others = catalogue.remote.label, list(catalogue.packs())
    if not others:
        log.warning("%s holds no results yet, so nothing was pulled.", label)
        return
    for name in missing:
        hint = did_you_mean(name, others) or f" It has: {summary_of(others)}"
        log.warning("%s has no experiment '%s' yet.%s", label, name, hint)


def _commits_meant(items: Sequence[str], stored: set[str]) -> set[str]:
    """The stored commits among some hashes, names and ranges. A hash needs no clone that has its commit."""
    meant, lacking = set(), []
    root = checkout_root(Path.cwd())
    for item in items:
        is_hash = bool(re.fullmatch(r"[0-9a-fA-F]{4,64}", item))
        found = [commit for commit in stored if is_hash and commit.startswith(item.lower())]
        if len(found) > 1:
            raise InputError(f"{len(found)} stored commits begin with {item}.", "Give more of the hash.")
        if not found and root:
            try:
                if ".." in item:
                    found = [revision.commit for revision in chosen_revisions(root, [item])]
                else:
                    found = [hash_of_commit(root, item)]
            except InputError:
                if not is_hash:
                    raise
        if not found and not is_hash:
            raise InputError(f"'{item}' is no hash, and this folder is in no git checkout.", "Give the commit's hash.")
        meant.update(stored.intersection(found))
        if stored.isdisjoint(found):
            lacking.append(item[:SHORT_COMMIT] if is_hash else item)
    if lacking:
        log.warning("no point is stored for --commits %s.", ",".join(lacking))
    return meant


class _Pull:
    """The pull of one experiment. `copy` is scratch space, where fetched contents lie as in an unpacked archive."""

    def __init__(self, catalogue: Catalogue, store: Store, experiment: Experiment, copy: Experiment) -> None:
        self._catalogue, self._store, self._experiment, self._copy = catalogue, store, experiment, copy
        self._files = experiment.all_files()
        self._imported = experiment.imported()
        self._is_whole = functools.cache(experiment.contents.is_whole)
        self._read_here: dict[str, Point | None] = {}
        #: The points that were fetched, by the pack's name and the id.
        self._fetched: dict[str, dict[str, Point]] = {}
        self._fetched_bytes = 0

    def run(self, packs: Sequence[PackName], chosen: Sequence[PackName]) -> Pulled:
        """Take what the experiment lacks of the `chosen` among all its `packs`."""
        catalogue, experiment = self._catalogue, self._experiment
        self._fetch([pack for pack in chosen if not catalogue.summary(pack)])
        while True:
            held = catalogue.holdings(chosen)
            sources = {uid: held.versions[uid][-1].pack for uid in held.versions if self._is_needed(uid, held)}
            unfetched = set(sources.values()) - self._fetched.keys()
            if not unfetched:
                break
            self._fetch([pack for pack in chosen if pack.path in unfetched])  # if one is damaged, another may do
        arriving = [self._fetched[path][uid] for uid, path in sources.items()]
        here = [point for uid in held.versions if uid not in sources and (point := self._here(uid))]
        self._warn_of_differences(here, held)
        incomplete = [point for point in here if self._lacks_files(point, held)]
        self._fetch_files([*arriving, *incomplete], held)

        # If this is killed while it stores, readers are told so.
        self._record_gaps(packs, chosen)
        pulled = Pulled(already_there=len(here))
        finds = Finds({experiment.name: [*arriving, *incomplete]}, {experiment.name: held.columns})
        finds.folders.add(self._copy.folder)
        with step(f"Storing {count(len(arriving), 'point')} in {experiment.name}"):
            merged = store_finds(self._store, finds)[experiment.name]
        pulled.added, pulled.mended, pulled.skipped = merged.added, merged.mended, finds.skipped
        for point in arriving:
            if self._here(point.uid):
                experiment.revise(point, self._files[point.uid])
                pulled.updated += 1
        pulled.superseded = self._supersede(held)

        self._files, self._read_here = experiment.all_files(), {}
        pulled.not_pulled = sum(gap.points for gap in self._record_gaps(packs, chosen))
        return pulled

    def _fetch(self, packs: Sequence[PackName]) -> None:
        for pack, points, size in self._catalogue.read(packs):
            self._fetched[pack.path] = {point.uid: point for point in points}
            self._fetched_bytes += size
            if self._fetched_bytes > MAX_UNPACKED_BYTES:
                raise InputError(
                    f"the points that {self._experiment.name} lacks take over {MAX_UNPACKED_BYTES >> 30} GB.",
                    "Pull them in parts, with --last or --commits.",
                )

    def _here(self, uid: str) -> Point | None:
        """The experiment's own copy of a point before this pull, if it has a sound one."""
        if uid in self._files and uid not in self._read_here:
            self._read_here[uid] = None
            with contextlib.suppress(InputError, FileNotFoundError):
                point = read_point(self._files[uid])
                self._read_here[uid] = point if point.uid == uid else None
        return self._read_here.get(uid)

    def _is_needed(self, uid: str, held: Holdings) -> bool:
        """A point that is here gives way only to a later revision of itself, and never if it was measured here."""
        point, states = self._here(uid), held.states(uid)
        if not point:
            return True
        return uid in self._imported and state_of(point) != states[-1] and state_of(point) in states

    def _warn_of_differences(self, here: Sequence[Point], held: Holdings) -> None:
        if uids := [point.uid[:8] for point in here if state_of(point) != held.states(point.uid)[-1]]:
            log.warning(
                "kept this workspace's copy of %s that %s has with other figures or another status, such as %s.",
                count(len(uids), "point"),
                self._catalogue.remote.label,
                uids[0],
            )

    def _lacks_files(self, point: Point, held: Holdings) -> bool:
        has_contents = all(map(self._is_whole, content_hashes([point])))
        return not has_contents or self._lacks_program(point.uid, held)

    def _lacks_program(self, uid: str, held: Holdings) -> bool:
        is_own = uid in self._files and uid not in self._imported
        return uid in held.programs and not is_own and not self._experiment.manifests.has(uid)

    def _fetch_files(self, points: Sequence[Point], held: Holdings) -> None:
        """Put the outputs, profiles and programs of some points into the copy."""
        keys = {point.uid: held.programs[point.uid] for point in points if self._lacks_program(point.uid, held)}
        self._fetch_contents([*content_hashes(points), *keys.values()])
        self._copy.contents.copy_from(self._experiment.contents, set(keys.values()))
        hashes = set()
        for uid, key in keys.items():
            self._copy.manifests.link(uid, key)
        for uid in {key: uid for uid, key in keys.items()}.values():
            with contextlib.suppress(InputError):  # importing names it
                hashes |= {file.sha256 for file in self._copy.manifests.read(uid).files.values() if file.included}
        self._fetch_contents(hashes)

    def _fetch_contents(self, hashes: Iterable[str]) -> None:
        stores = self._experiment.contents, self._copy.contents
        lacking = [sha256 for sha256 in set(hashes) if not any(store.is_whole(sha256) for store in stores)]
        names = {layout.content_name(sha256): sha256 for sha256 in sorted(lacking)}
        fetched = self._catalogue.remote.fetch(names, max_bytes=MAX_CONTENT_BYTES)
        for name, reason in fetched.refused.items():
            if reason != MISSING:  # as with an archive, a point may have left its workspace without its files
                self._catalogue.skip(name, reason)
        for name, path in fetched.files.items():
            if checksum(path) == names[name]:
                self._copy.contents.add(path.read_bytes())
            else:
                self._catalogue.skip(name, "does not match the hash in its name")

    def _supersede(self, held: Holdings) -> int:
        """Set aside what another workspace has measured again, and give the number."""
        standing = {Path(path).stem for path in self._experiment.files()}
        uids = standing & held.superseded & held.versions.keys()
        for uid in uids:
            self._experiment.supersede(uid)
        if own := (uids & self._files.keys()) - self._imported:
            log.info("moved %s of this workspace to superseded/: another has measured again", count(len(own), "point"))
        return len(uids)

    def _record_gaps(self, packs: Sequence[PackName], chosen: Sequence[PackName]) -> list[Gap]:
        """Note which of the remote's packs the experiment lacks now, and give those."""
        label, gaps = self._catalogue.remote.label, read_gaps(self._experiment.folder)
        failed = {pack.path for pack in chosen}
        for files in gaps.values():
            failed.update(path for path, gap in files.items() if gap.has_failed)
        held, own = self._catalogue.holdings(packs), {}
        for pack in packs:
            if not self._has(pack, held):
                own[pack.path] = Gap(pack.commit, pack.points, has_failed=pack.path in failed)
        # One remote may be spelled in several ways, and two may have the same pack.
        listed = {pack.path for pack in packs}
        gaps = {other: {path: gap for path, gap in gaps[other].items() if path not in listed} for other in gaps}
        write_gaps(self._experiment.folder, gaps | {label: own})
        return list(own.values())

    def _has(self, pack: PackName, held: Holdings) -> bool:
        """Whether the experiment has all that a pack says of its points."""
        summary = self._catalogue.summary(pack)
        if not summary or not self._files.keys() >= summary.points.keys():
            return False
        if any(len(held.states(uid)) > 1 and self._is_needed(uid, held) for uid in summary.points):
            return False
        superseded = [uid for uid in summary.superseded if uid in held.versions]
        return not any((self._experiment.folder / f"{uid}.json").exists() for uid in superseded)
