"""The folder on the target in which a program runs, with its sources, its build and its inputs."""

import os
import posixpath
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from shlex import quote

from ckflow.build.programs import Built
from ckflow.measure.locked_target import LockedTarget
from ckflow.opencl.execution import new_folder
from ckflow.reuse.inputs import Input, files_under, left_out_of
from ckflow.reuse.observing import Seen
from ckflow.reuse.own_files import sources_looked_at
from ckflow.reuse.sources import ProgramSources
from ckflow.schema.program import Program
from ckflow.schema.reads import name_some
from ckflow.util import hashing
from ckflow.util.notices import warn_once


@dataclass(eq=False)
class WorkingFolder:
    """A folder on the target that is ready for a program to run in."""

    path: str
    #: The target's path for each input that is not where its name says.
    moved: dict[str, str]
    #: For a copy: the folder that holds it and its inputs, and the stamp of that before any run.
    root: str = ""
    stamp: str = ""
    #: The id of the point that ran in it last, and whether that point has ended.
    last_user: str = ""
    has_user_ended: bool = False
    #: Whether that point has changed it. Then no other may run there.
    is_changed: bool = False


class WorkingFolders:
    """Makes the copies in which points run. What one point writes reaches no other, no source and no cache.

    A copy may be large, so points share one for as long as none changes it.
    """

    def __init__(self, program: Program, sources: ProgramSources, locked: LockedTarget) -> None:
        self._program, self._sources, self._locked = program, sources, locked
        self._latest: dict[object, WorkingFolder] = {}

    @property
    def is_users_own(self) -> bool:
        """Whether the program runs where it was typed, as a bare command does on this machine."""
        return not self._program.has_sources and self._locked.link.transport.is_local

    def get(self, built: Built | None, inputs: Sequence[Input], uid: str) -> WorkingFolder:
        """A folder that no run has changed, for the point with this id."""
        if self.is_users_own:
            own = self._program.folder
            return WorkingFolder(str(own), {one.name: str(one.path) for one in inputs if own / one.name != one.path})
        key = (built and built.folder, tuple(inputs), self._locked.stopwatch.scratch)
        folder = self._latest.get(key)
        if folder is None or not self.take_turn(folder, uid):
            folder = self._latest[key] = self._make(built, inputs)
            folder.last_user = uid
        elif self._program.chosen_commit and not built:
            # Its command may build, as `cargo bench` does, into a folder where another commit has just built.
            folder.stamp = self._run_and_stamp([self._renew_script(folder.path)], folder.root)
        return folder

    def take_turn(self, folder: WorkingFolder, uid: str) -> bool:
        """Let a point run in a folder. False if another point has changed it."""
        if not folder.root or folder.last_user == uid:
            return True
        if not folder.is_changed and self._run_and_stamp([], folder.root) != folder.stamp:
            folder.is_changed = True
            self._remove_if_done(folder)
        if not folder.is_changed:
            folder.last_user, folder.has_user_ended = uid, False
        return not folder.is_changed

    def give_back(self, folder: WorkingFolder, uid: str) -> None:
        """Note that a point has taken its last run."""
        if folder.last_user == uid:
            folder.has_user_ended = True
            self._remove_if_done(folder)

    def renew_if_times_count(self, folder: str, seen: Seen) -> bool:
        """Renew a commit's built copy if a run looked at a source without reading it, as make does. True if so.

        Other built copies keep their times, since caches such as .pyc files go by the exact ones.
        """
        if not self._program.chosen_commit or not sources_looked_at(self._sources, self._top_of(folder), [seen]):
            return False
        self._locked.link.file_cache.must(self._renew_script(folder), f"copy {self._program.name}")
        return True

    def _remove_if_done(self, folder: WorkingFolder) -> None:
        if folder.is_changed and folder.has_user_ended:
            self._locked.link.transport.run(f"rm -rf {quote(folder.root)}")

    def _run_and_stamp(self, script: list[str], root: str) -> str:
        whole = " && ".join([*script, self._locked.stopwatch.stamp_script(root)])
        return self._locked.link.file_cache.must(whole, f"copy {self._program.name}").split()[-1]

    def _top_of(self, folder: str) -> str:
        return folder.removesuffix(f"/{self._sources.subfolder}")

    def _renew_script(self, folder: str) -> str:
        return self._locked.stopwatch.renew_script(self._top_of(folder))

    def _make(self, built: Built | None, inputs: Sequence[Input]) -> WorkingFolder:
        file_cache = self._locked.link.file_cache
        root = new_folder(self._locked.stopwatch.scratch)
        # It lies deep enough for an input such as ../data to have its place beside it.
        depth = max((given.name.split("/").count("..") for given in inputs), default=0)
        folder = root + "/work" * (depth + 1)
        script = [f"mkdir -p {quote(folder)}"]
        if not built or not built.has_sources:
            script = [self._locked.stopwatch.copy_script(self._sources.copy, folder)]
        if built:
            script.append(f"cp -RPp {quote(built.folder)}/. {quote(folder)}")
        top, folder = folder, posixpath.normpath(f"{folder}/{self._sources.subfolder}")
        script.append(f"mkdir -p {quote(folder)}")
        moved = {}
        self._require_disk(inputs)
        for number, given in enumerate(inputs):
            if given.is_relative:
                destination = posixpath.normpath(f"{folder}/{given.name}")
                name = posixpath.relpath(destination, top)
                if self._is_reached_by_link(name, given):
                    continue
                script += self._unlink_scripts(top, name)
            elif file_cache.transport.is_local:
                if given.name != str(given.path):
                    moved[given.name] = str(given.path)
                continue
            else:
                destination = moved[given.name] = f"{root}/input-{number}/{given.path.name}"
            script.append(_copy_script(self._send(given.path), destination, is_folder=given.path.is_dir()))
        return WorkingFolder(folder, moved, root, self._run_and_stamp(script, root))

    def _require_disk(self, inputs: Sequence[Input]) -> None:
        """A board holds an input twice: as it was sent, and in the working folder, where a run may change it."""
        file_cache = self._locked.link.file_cache
        paths = [given.path for given in inputs if given.is_relative or not file_cache.transport.is_local]
        folders = [files_under(path) for path in paths if path.is_dir()]
        single = [path for path in paths if not path.is_dir()]
        files = [*single, *(path for folder in folders for path in folder.values())]
        copied_bytes = sum(path.stat().st_size for path in files)
        if copied_bytes >= hashing.LARGE_BYTES:
            missing_bytes = file_cache.missing_bytes(single) + sum(map(file_cache.missing_bytes, folders))
            file_cache.require_disk(copied_bytes + missing_bytes)

    def _is_reached_by_link(self, name: str, given: Input) -> bool:
        """Whether an absolute link in the copy already leads to an input."""
        tree = self._sources.copy
        if not self._locked.link.transport.is_local:
            return False
        for link in tree.links_on_the_way(name):
            if tree.links[link].startswith("/"):
                return os.path.realpath(tree.links[link] + name[len(link) :]) == os.path.realpath(given.path)
        return False

    def _unlink_scripts(self, top: str, name: str) -> list[str]:
        """An input replaces a link that leads nowhere, or out of the copy, where it would overwrite a user's file."""
        scripts = []
        for link in self._sources.copy.links_on_the_way(name):
            path = quote(f"{top}/{link}")
            stays = f"[ ! -L {path} ]" if link in self._sources.copy.outside else f"[ -e {path} ]"
            scripts.append(f"{{ {stays} || rm {path}; }}")
        return scripts

    def _send(self, path: Path) -> str:
        file_cache = self._locked.link.file_cache
        if path.is_dir() and not file_cache.transport.is_local:
            if names := left_out_of(path):
                warn_once(
                    f"on {self._locked.name}, the input {path.name} lacks {name_some(names)}, which cannot be sent."
                )
            return file_cache.send_tree(files_under(path))
        sent = file_cache.send(path)
        if not file_cache.transport.is_local and path.stat().st_mode & 0o100:
            file_cache.must(f"chmod 755 {quote(sent)}", f"send {path.name}")
        return sent


def _copy_script(source: str, destination: str, *, is_folder: bool) -> str:
    if is_folder:
        return f"mkdir -p {quote(destination)} && cp -Rp {quote(source)}/. {quote(destination)}"
    return f"mkdir -p {quote(posixpath.dirname(destination))} && cp -p {quote(source)} {quote(destination)}"
