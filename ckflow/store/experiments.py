"""Experiments: named folders of points."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from shlex import quote
from typing import Literal

from ckflow.compat.experiments import old_content_folders
from ckflow.schema.point import Point
from ckflow.store.contents import ContentStore
from ckflow.store.gaps import gap_notes
from ckflow.store.manifests import ManifestStore
from ckflow.store.points import encode_point, read_point
from ckflow.store.storable import storable
from ckflow.util.errors import CkflowError, InputError, did_you_mean
from ckflow.util.files import check_name, slug, write_atomically
from ckflow.util.notices import log
from ckflow.util.workspace import Workspace

COLUMNS_FILE, _ORIGINS_FILE = ".columns", ".imported"
#: How a point came to be in an experiment, if no command of the user's own making measured it. The empty word says
#: only that it was imported: the workspace had it already, or release 0.1.0 imported it.
Origin = Literal["", "stranger", "replay"]
#: Starts the name of a file that lists the points of a suite while they are being written.
_PENDING = ".pending-"
#: Folders within an experiment whose points do not count.
ASIDE = ("superseded", "checks")
MAX_CONTENT_BYTES = 256 << 20


@dataclass(frozen=True)
class Merged:
    """How many points an import added to an experiment, and how many damaged ones it replaced."""

    added: int
    mended: int


@dataclass(frozen=True)
class Experiment:
    """A named folder of points, one JSON file for each."""

    folder: Path
    #: Whether ckflow made up its name for the command that is running.
    is_unnamed: bool = field(default=False, compare=False)

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def way_to_go_on(self) -> str:
        """The words that say how to resume the command that is writing to it."""
        return f"run the same command with -e {quote(self.name)}" if self.is_unnamed else "run the same command"

    @property
    def contents(self) -> ContentStore:
        """All that is too large, or too often repeated, for its points' own files."""
        return ContentStore(self.folder / "contents", MAX_CONTENT_BYTES, old_content_folders(self.folder))

    @property
    def manifests(self) -> ManifestStore:
        """The programs and inputs that came with its imported points."""
        return ManifestStore(self.folder, self.contents)

    def files(self) -> list[str]:
        """The files of its points, without those of a suite that is not yet stored whole."""
        try:
            entries = {entry.name: entry.path for entry in os.scandir(self.folder)}
        except FileNotFoundError:
            return []  # another process made it, measured nothing and removed it
        for name in [name for name in entries if name.startswith(_PENDING)]:
            with contextlib.suppress(FileNotFoundError):
                for uid in Path(entries[name]).read_text("utf-8").split():
                    entries.pop(f"{uid}.json", None)
        return [path for name, path in entries.items() if name.endswith(".json") and name[0] != "."]

    def _stream(self, paths: Sequence[str] | None = None) -> Iterator[Point]:
        """Its points in no order. A file that cannot be read is named and left alone."""
        if paths is None:
            paths = self.files()
        for path in paths:
            try:
                yield read_point(path)
            except FileNotFoundError:
                continue  # another process has just superseded it
            except (InputError, OSError) as error:
                log.warning("skipped: %s", " ".join(str(error).split()))

    def points(self, paths: Sequence[str] | None = None) -> list[Point]:
        """Its points, oldest first. Whoever reads all of an experiment that was pulled in part is warned."""
        for note in gap_notes(self.folder) if paths is None else ():
            log.warning("%s", note)
        points = sorted(self._stream(paths), key=lambda point: (point.created, point.uid))
        by_uid = {point.uid: point for point in points}
        for point in points:
            if point.borrows_reads and point.source.reads is None:
                self.lend_reads(point, by_uid)
        return points

    def unreadable(self, points: Sequence[Point]) -> list[str]:
        """Its files that are not among its `points` because they are damaged."""
        uids, damaged = {point.uid for point in points}, []
        for path in self.files():
            if Path(path).stem in uids:
                continue
            try:
                read_point(path)  # a whole point may have been renamed, or stored just now
            except (InputError, OSError):
                damaged.append(path)
        return sorted(damaged)

    def superseded(self) -> list[Point]:
        """The points that have been set aside, oldest first."""
        return Experiment(self.folder / "superseded").points()

    def lend_reads(self, point: Point, loaded: Mapping[str, Point]) -> None:
        """Give a point of a suite what the suite read. If that is lost, resuming measures the suite again."""
        assert point.source.result
        first = loaded.get(point.source.result.first)
        for folder in [] if first else [self.folder, *(self.folder / name for name in ASIDE)]:
            with contextlib.suppress(InputError, OSError):
                first = read_point(folder / f"{point.source.result.first}.json")
        if first:
            point.source.reads = first.source.reads

    def add(self, point: Point) -> None:
        """Store a point."""
        write_atomically(self.folder / f"{point.uid}.json", encode_point(storable(point)), durable=True)

    def add_together(self, points: Sequence[Point]) -> None:
        """Store points so that readers see all of them or none, whenever this process is killed."""
        if len(points) == 1:
            self.add(points[0])
            return
        pending = self.folder / f"{_PENDING}{points[0].uid}"
        write_atomically(pending, "\n".join(point.uid for point in points).encode(), durable=True)
        for point in points:
            self.add(point)
        pending.unlink()

    def add_check(self, point: Point) -> None:
        """A repeat of one of its points on another board. `show point` finds it, and nothing else counts it."""
        write_atomically(self.folder / "checks" / f"{point.uid}.json", encode_point(storable(point)))

    def all_files(self) -> dict[str, Path]:
        """The file of every point that it has or has had, by the id."""
        had = {path.stem: path for path in self.folder.rglob("*.json")}
        return had | {path.stem: path for path in self.folder.glob("*.json")}  # the copy that counts comes first

    def merge(self, points: Sequence[Point]) -> Merged:
        """Add points from elsewhere. One that it has or has had is written only if its file is damaged."""
        had = self.all_files()
        by_uid = {point.uid: point for point in points}
        new = [uid for uid in by_uid if uid not in had]
        damaged = [uid for uid in by_uid if uid in had and _is_damaged(had[uid])]
        self.mark(new + damaged)
        for uid in new:
            write_atomically(self.folder / f"{uid}.json", encode_point(storable(by_uid[uid])))
        for uid in damaged:
            kept = self._keep_copy(had[uid], "damaged")
            write_atomically(had[uid], encode_point(storable(by_uid[uid])), durable=True)
            log.info("mended the point %s; its damaged file is now %s", uid, kept)
        return Merged(len(new), len(damaged))

    def revise(self, point: Point, path: Path) -> None:
        """Put a later revision of an imported point in place of the file that it has. That file stays, in revised/."""
        self._keep_copy(path, "revised")
        write_atomically(path, encode_point(storable(point)), durable=True)

    def _keep_copy(self, path: Path, folder_name: str) -> Path:
        """Copy a file into a folder, under a name that is free and that no reader takes for a point's."""
        folder = self.folder / folder_name
        folder.mkdir(exist_ok=True)
        number = 1
        while (kept := folder / f"{path.name}.{number}").exists():
            number += 1
        shutil.copyfile(path, kept)
        return kept

    def imported(self) -> set[str]:
        """The ids of the points that were imported into it."""
        return {uid for uid, origin in self._origins() if origin != "replay"}

    def strangers(self) -> set[str]:
        """The ids of the points whose choices are a stranger's: those new to the workspace, and their replays."""
        return {uid for uid, origin in self._origins() if origin}

    def mark(self, uids: Iterable[str], origin: Origin = "") -> None:
        """Record how some points came here. That comes before storing them, so that none is ever there unmarked."""
        with (self.folder / _ORIGINS_FILE).open("a", encoding="utf-8") as file:
            file.writelines(f"\n{uid} {origin}".rstrip() for uid in uids)

    def _origins(self) -> Iterator[tuple[str, str]]:
        path = self.folder / _ORIGINS_FILE
        for line in path.read_text("utf-8").splitlines() if path.exists() else []:
            uid, _, origin = line.partition(" ")
            if uid:
                yield uid, origin

    def supersede(self, uid: str) -> None:
        """Set aside a point that has been measured again. `show point` still finds it."""
        (self.folder / "superseded").mkdir(exist_ok=True)
        if (path := self.folder / f"{uid}.json").exists():
            path.replace(self.folder / "superseded" / path.name)

    def columns(self) -> list[str]:
        """The columns that its experiment file asked for."""
        path = self.folder / COLUMNS_FILE
        return path.read_text("utf-8").splitlines() if path.exists() else []

    def set_columns(self, columns: Sequence[str]) -> None:
        write_atomically(self.folder / COLUMNS_FILE, "\n".join(columns).encode())


def _is_damaged(path: Path) -> bool:
    try:
        return read_point(path).uid != path.stem
    except FileNotFoundError:
        return False  # another process has just superseded it
    except InputError:
        return True


class Store:
    """All the experiments of a workspace."""

    def __init__(self, workspace: Workspace) -> None:
        self.folder = workspace.root / "experiments"

    def all(self) -> list[Experiment]:
        """The most recently changed last."""
        folders = [path for path in self.folder.glob("[!.]*") if path.is_dir()]
        return [Experiment(path) for path in sorted(folders, key=lambda path: (path.stat().st_mtime_ns, path))]

    def open(self, name: str | None = None) -> Experiment:
        """The experiment of this name or, with no name, the latest that has points."""
        if name is not None and (self.folder / check_name(name, "an experiment")).is_dir():
            return Experiment(self.folder / name)
        experiments = self.all()
        if name is not None:
            hint = did_you_mean(name, [experiment.name for experiment in experiments])
            raise InputError(f"there is no experiment '{name}'.{hint}", "See them all: ckflow show experiments")
        for experiment in reversed(experiments):
            if experiment.files():
                return experiment
        raise InputError(f"there are no experiments in {self.folder.parent}.", "Make one: ckflow run sum")

    def create(self, name: str | None, stem: str = "") -> Experiment:
        """The named experiment, or a new one named after `stem` and the time. It is known to be writable."""
        folder = self.folder / check_name(name, "an experiment") if name is not None else None
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            folder = folder or self._new_folder(f"{slug(stem)}-{datetime.now():%Y%m%d-%H%M%S}")
            folder.mkdir(exist_ok=True)
            with tempfile.NamedTemporaryFile(dir=folder, prefix=".", buffering=0) as file:
                file.write(b"test")
        except OSError as error:
            if folder:
                with contextlib.suppress(OSError):
                    folder.rmdir()  # only if it is empty, as one that was just made on a full disk is
            raise CkflowError(
                f"cannot write to {folder or self.folder}: {error.strerror}.",
                "Mend that, or set CKFLOW_WORKSPACE to another folder.",
            ) from None
        return Experiment(folder, is_unnamed=name is None)

    @contextlib.contextmanager
    def writing(self, name: str | None, stem: str, columns: Sequence[str] = ()) -> Iterator[Experiment]:
        """The experiment to write to, as `create` gives it. A new one that gets no points is not kept."""
        is_new = name is None or not (self.folder / check_name(name, "an experiment")).exists()
        experiment = self.create(name, stem)
        has_failed = True
        try:
            if columns:
                experiment.set_columns(columns)
            yield experiment
            has_failed = False
        except KeyboardInterrupt:
            if experiment.files():
                log.info("to go on from here, %s", experiment.way_to_go_on)
            raise
        finally:
            if name is None and not experiment.files():
                shutil.rmtree(experiment.folder)
            elif is_new and has_failed and not experiment.files():
                # Another process may be writing to one that has a name, so only an empty folder goes.
                (experiment.folder / COLUMNS_FILE).unlink(missing_ok=True)
                with contextlib.suppress(OSError):
                    experiment.folder.rmdir()

    @contextlib.contextmanager
    def importing(self, name: str) -> Iterator[Experiment]:
        """As `writing`, for an import, which stores other files before its points."""
        is_new = not (self.folder / check_name(name, "an experiment")).exists()
        experiment = self.create(name)
        try:
            yield experiment
        except BaseException:
            if is_new and not experiment.files():
                shutil.rmtree(experiment.folder, ignore_errors=True)
            raise

    def _new_folder(self, name: str) -> Path:
        folder, number = self.folder / name, 1
        while True:
            try:
                folder.mkdir()
                return folder
            except FileExistsError:
                number += 1
                folder = self.folder / f"{name}-{number}"

    def strangers(self) -> set[str]:
        """The ids of the points whose choices are a stranger's, whichever experiment they have been copied to."""
        return {uid for experiment in self.all() for uid in experiment.strangers()}

    def known(self) -> set[str]:
        """The ids of all its points."""
        return {path.stem for path in self.folder.rglob("*.json")}

    def remove(self, name: str) -> None:
        shutil.rmtree(self.open(name).folder)

    def find_point(self, uid: str) -> tuple[Experiment, Point]:
        """The point with this id, or with an id that starts so, and its experiment.

        Of several copies, the workspace's own comes first, and then one that came with its program.
        """
        start = uid.strip().lower()
        found: dict[str, list[tuple[Experiment, Path]]] = {}
        if start.isalnum():  # anything else would act as a pattern
            for experiment in self.all():
                folders = [experiment.folder, *(experiment.folder / name for name in ASIDE)]
                for folder in folders:
                    for path in folder.glob(f"{start}*.json"):
                        found.setdefault(path.stem, []).append((experiment, path))
        if len(found) > 1:
            raise InputError(f"{len(found)} points begin with {uid}.", "Give more of the id.")
        if not found:
            raise InputError(f"there is no point '{uid}'.", "See an experiment's: ckflow show experiment points NAME")
        ((whole, copies),) = found.items()
        is_strangers = whole in self.strangers()
        copies.sort(key=lambda copy: ((whole in copy[0].imported()) == is_strangers, copy[0].manifests.has(whole)))
        experiment, path = copies[-1]
        point = read_point(path)
        if point.borrows_reads:
            experiment.lend_reads(point, {})
        return experiment, point
