"""The program that came with an imported point: unpacking it, describing it, and making it a sweep."""

import contextlib
import dataclasses
import os
import re
import shlex
import shutil
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec
from filelock import FileLock

from ckflow.compat.points import is_partly_observed
from ckflow.deps.registry import Registry
from ckflow.measure.locked_target import open_resolver
from ckflow.reuse.inputs import files_under
from ckflow.reuse.observing import is_of_content
from ckflow.reuse.sources import ProgramSources
from ckflow.schema.point import Point
from ckflow.schema.point_parts import CommitFacts
from ckflow.schema.program import Command, Program
from ckflow.schema.program_file import read_program
from ckflow.schema.reads import name_some
from ckflow.schema.target import LOCAL, Target
from ckflow.schema.values import describe
from ckflow.share.measured_sources import supplied_hash
from ckflow.store.manifests import Manifest, ManifestStore, PackedFile
from ckflow.sweep.request import Request
from ckflow.sweep.sweep import Sweep, make_sweep
from ckflow.util.errors import InputError
from ckflow.util.git import Revision
from ckflow.util.hashing import sha256_of
from ckflow.util.notices import count, spelled_out
from ckflow.util.privacy import public_path
from ckflow.util.workspace import Workspace

_MOST_LISTED = 5


@dataclasses.dataclass(frozen=True)
class SharedProgram:
    """A point's program, unpacked in the cache, apart from the user's own programs."""

    point: Point
    manifest: Manifest
    root: Path

    @property
    def folder(self) -> Path:
        return self.root / self.manifest.folder

    def description(self) -> list[str]:
        """Lines that say what a replay takes from the archive. Nothing is run to find that out."""
        manifest, facts = self.manifest, {}
        if not self.point.source.command:
            program = read_program(self.folder)
            if build := program.build:
                facts["build"] = _command_text(build.command) or " ".join(["compile", *build.sources, *build.flags])
            facts["run"] = _command_text(program.command)
            facts["variables"] = describe(program.env)
            if program.hooks:
                facts["hooks"] = f"{program.hooks}, which is Python that runs on this machine"
        facts["inputs"] = name_some(manifest.inputs)
        facts["brings"] = ", ".join(Path(place).name for place in manifest.envs)
        names = name_some(Path(place).name for place in manifest.files)
        facts["files"] = f"{count(len(manifest.files), 'file')} in {self.root}: {names}" if names else ""
        lines = [f"{key}: {value}" for key, value in facts.items() if value]
        lines += [f"note: {note}" for note in manifest.notes]
        return list(map(spelled_out, lines))

    def source_note(self, workspace: Workspace, program: Program) -> str:
        """What to say of another hash of the source, if the files that stayed behind are its only cause."""
        manifest = self.manifest
        if not manifest.left_out or manifest.supplied != supplied_hash(ProgramSources(program, workspace)):
            return ""
        return (
            f"The source is the measured one, less {count(manifest.left_out, 'file')} that the archive left out, "
            "so its hash differs."
        )

    def check_data_of(self, replay: Point) -> None:
        """Refuse a verdict on a replay that was not given the archive's data."""
        if names := self._other_data(replay):
            raise InputError(
                f"the replay read this machine's {spelled_out(name_some(names))} in place of the archive's, "
                "and that has other content, so there is no verdict.",
                f"The program names it by an absolute path. Put the same content there, from {self.root}.",
            )
        if names := self._unread_inputs(replay):
            raise InputError(
                f"the replay did not read the input {spelled_out(name_some(names))} as the point did, "
                "so there is no verdict.",
                f"If the program finds it through a variable, set that to its copy in {self.root / 'inputs'}.",
            )

    def _other_data(self, replay: Point) -> list[str]:
        """This machine's files that a replay read in place of the archive's, by their absolute paths."""
        source, manifest = self.point.source, self.manifest
        if not source.reads or not replay.source.reads:
            return []
        places = {source.folder: f"{manifest.folder}/{manifest.subfolder}"}
        places |= {public_path(Path(name)): place for name, place in manifest.inputs.items()}
        measured = {
            os.path.normpath(Path(source.folder, name) if name.startswith("./") else name): digest
            for name, digest in source.reads.regular_files().items()
            if is_of_content(digest)
        }
        names = []
        for name, digest in replay.source.reads.regular_files().items():
            if is_of_content(digest) and measured.get(name, digest) != digest:
                starts = [start for start in places if Path(name).is_relative_to(start)]
                copies = [os.path.normpath(places[start] / Path(name).relative_to(start)) for start in starts]
                if any(place in manifest.files for place in copies):
                    names.append(name)
        return names

    def _unread_inputs(self, replay: Point) -> list[str]:
        """The inputs that the point read and its replay did not, as when a variable leads a script to other data."""
        before, after = self.point.source.reads, replay.source.reads
        # What a run reads in a copy on a board is not recorded.
        if not before or not after or is_partly_observed(after) or replay.target != LOCAL or replay.status != "ok":
            return []
        contents, names = set(after.regular_files().values()), []
        for name in self.manifest.inputs:
            start = public_path(Path(name))
            read = {digest for path, digest in before.regular_files().items() if Path(path).is_relative_to(start)}
            if Path(name).expanduser().is_absolute() and any(map(is_of_content, read)) and read.isdisjoint(contents):
                names.append(name)
        return names

    @contextlib.contextmanager
    def offering_envs(self, workspace: Workspace) -> Iterator[None]:
        """Make the envs that it brings known for the block only, so that the user's own runs never get them."""
        registry = Registry(workspace)
        try:
            if self.manifest.envs:
                with open_resolver(workspace, Target()) as resolver:
                    for place, name in self.manifest.envs.items():
                        if name in resolver.packages and resolver.packages[name].exported:
                            resolver.detect(resolver.packages[name], [str(self.root / place)])
            yield
        finally:
            for env in registry.all():
                if Path(env.path).is_relative_to(self.root):
                    registry.remove(env.name)

    def sweep(self, workspace: Workspace, request: Request) -> Sweep:
        """The sweep of a replay's request, with these files in place of those that the point names."""
        manifest, source = self.manifest, self.point.source
        folder = self.folder / manifest.subfolder
        sweep = make_sweep(workspace, dataclasses.replace(request, commits="", inputs=manifest.declared, folder=folder))
        revision = None
        if source.commit:
            facts = msgspec.to_builtins(source.revision or CommitFacts())
            revision = msgspec.convert({**facts, "commit": source.commit, "dirty": bool(source.dirty)}, Revision)
        moved = {name: self.root / place for name, place in manifest.inputs.items()}
        program = msgspec.structs.replace(sweep.program, revision=revision, moved_inputs=moved)
        if request.command and (request.build or request.commits):
            program = msgspec.structs.replace(program, folder=self.folder, subfolder=manifest.subfolder, is_copied=True)
        return dataclasses.replace(sweep, program=program)


@contextlib.contextmanager
def shared_program(
    workspace: Workspace, store: ManifestStore, point: Point, search: Sequence[Path]
) -> Iterator[SharedProgram]:
    """Unpack a point's program afresh. Files that it only names are looked for in `search` and the current folder."""
    manifest = store.read(point.uid)
    copies = _find_copies(manifest, search)
    root = workspace.cache / "replays" / store.key(point.uid)[:16]
    root.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{root}.lock"):
        if root.exists():
            shutil.rmtree(root)
        manifest.unpack(root, store.contents, copies)
        try:
            yield SharedProgram(point, manifest, root)
        finally:
            for place in copies:  # the rest stays, for the user to read
                (root / place).unlink(missing_ok=True)


def _find_copies(manifest: Manifest, search: Sequence[Path]) -> dict[str, Path]:
    """For each file that did not travel, one of the user's with the same content."""
    wanted = {place: file for place, file in manifest.files.items() if not file.included}
    if not wanted:
        return {}
    by_size: dict[int, list[Path]] = defaultdict(list)
    for given in search:
        for path in files_under(given).values() if given.is_dir() else [given]:
            by_size[path.stat().st_size].append(path)
    copies, lacking = {}, []
    for place, file in wanted.items():
        name = _name_of(manifest, place)
        usual = [path for path in (Path(name), Path(Path(name).name)) if path.is_file()]
        candidates = [path for path in usual if path.stat().st_size == file.bytes] + by_size[file.bytes]
        copy = next((path for path in candidates if sha256_of(path) == file.sha256), None)
        if copy:
            copies[place] = copy
        else:
            lacking.append((name, file, [*usual, *(path for path in search if path.is_file() and len(wanted) == 1)]))
    if lacking:
        lines = [_lacking_text(*one) for one in lacking[:_MOST_LISTED]]
        raise InputError(
            f"this point needs {count(len(lacking), 'file')} that its archive only names by hash.",
            "\n".join([*lines, "Get the same content, and point to it: --find FILE or --find FOLDER"]),
        )
    return copies


def _name_of(manifest: Manifest, place: str) -> str:
    """The path by which the program knows a file."""
    for name, start in manifest.inputs.items():
        if Path(place).is_relative_to(start):
            return str(name / Path(place).relative_to(start))
    return place.removeprefix(f"{manifest.folder}/")


def _lacking_text(name: str, file: PackedFile, others: Sequence[Path]) -> str:
    text = f"{spelled_out(name)}: {file.bytes:,} bytes, SHA-256 {file.sha256}"
    if others:
        text += f" ({others[-1]} has other content)"
    return text


def _command_text(command: Command) -> str:
    if isinstance(command, str):
        return command
    return " ".join(word if re.fullmatch(r"\{\w+\}", word) else shlex.quote(word) for word in command)
