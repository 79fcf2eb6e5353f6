"""Finding the files that a stored point was measured from, and making sure that they are still the same."""

import contextlib
import functools
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from ckflow.analysis.history.commits import chosen_commit
from ckflow.compat.experiments import names_same_files
from ckflow.deps.env import Env
from ckflow.deps.package import all_packages
from ckflow.deps.registry import Registry
from ckflow.formats.programs import open_program
from ckflow.measure.drivers import runner_hash
from ckflow.measure.locked_target import lock_target, open_resolver
from ckflow.reuse.inputs import Input, hash_input, inputs_of
from ckflow.reuse.observing import ReadsTracker, Scope
from ckflow.reuse.packing import levels_up, program_files
from ckflow.reuse.sources import ProgramSources
from ckflow.schema.point import Point, request_choices
from ckflow.schema.program import Program, read_program
from ckflow.schema.reads import ABSENT, Reads, name_some
from ckflow.schema.target import LOCAL, Target
from ckflow.share.replaying import is_of_tune_kernel
from ckflow.sweep.commands import command_program
from ckflow.sweep.commits import program_at
from ckflow.util.errors import CkflowError, InputError
from ckflow.util.files import slug
from ckflow.util.git import Revision, checkout_root
from ckflow.util.hashing import hash_file, hash_of
from ckflow.util.privacy import public_path
from ckflow.util.workspace import Workspace

#: These sources of a program are ckflow's own, and come with ckflow.
_LIBRARY = "ckflow/nn/"
#: The system's files, and tools and libraries that were installed. Each machine has its own.
_INSTALLED = re.compile(
    r"^/(bin|dev|etc|lib\w*|opt|proc|run|sbin|sys|system|usr|var|vendor)(/|$)"
    r"|(^|/)(\.\w[^/]*|v?env|site-packages|node_modules|(mini|ana)?conda\d?|miniforge\d?|micromamba)/"
    r"|^[/~].*/(bin|lib)/"
)
_ABSOLUTE_PATH_IN_FLAG = re.compile(r"^(?:-[A-Za-z]+=?)?(/.+)")
#: A file that a hook read counts as beside the program if it is at most this many folders up.
_MOST_LEVELS_UP = 2


@dataclass
class MeasuredFiles:
    """What one point was measured from."""

    program: Program
    #: Its sources, by path from the program's folder.
    sources: dict[str, Path]
    #: Other files that its build, its hooks or its runs read, by path from the program's folder.
    others: dict[str, Path] = field(default_factory=dict)
    inputs: list[Input] = field(default_factory=list)
    #: The names that --input gave.
    declared: list[str] = field(default_factory=list)
    #: The envs whose packages let them be exported.
    envs: list[Env] = field(default_factory=list)
    #: What cannot travel, and what could not be checked.
    notes: list[str] = field(default_factory=list)


class MeasuredFinder(contextlib.ExitStack):
    """Finds the files of a workspace's own points. It runs nothing of theirs."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self._sources: dict[object, tuple[Program, dict[str, Path]]] = {}
        self._digest = functools.cache(hash_input)
        self._refreshed: dict[str, list[Env]] = {}

    def find(self, point: Point) -> MeasuredFiles:
        """A point's files. It is an error if any is gone or has changed."""
        key = (point.program, point.source.folder, point.source.hash, point.source.command, point.source.build_command)
        if key not in self._sources:
            self._sources[key] = self._find_sources(point)
        found = MeasuredFiles(*self._sources[key])
        reads = point.source.reads
        self._add_inputs(found, point, reads)
        if reads:
            self._add_hook_reads(found, reads)
            self._add_observed(found, point, reads)
        self._add_envs(found, point)
        self._add_notes(found, point)
        return found

    def _find_sources(self, point: Point) -> tuple[Program, dict[str, Path]]:
        problem = None
        for load in (self._load_from_folder, self._load_from_commit):
            try:
                program = load(point)
                return program, self._measured_sources(program, point)
            except CkflowError as error:
                problem = problem or error
        # A program that was translated from another format is in the cache, as it was then.
        home = Path(point.source.folder).expanduser()
        for path in self._workspace.cache.glob(f"prepared/*/*/{slug(home.name)}/program.yaml"):
            with contextlib.suppress(CkflowError):
                program = msgspec.structs.replace(read_program(path.parent), home=home)
                return program, self._measured_sources(program, point)
        assert problem
        raise problem

    def _load_from_folder(self, point: Point) -> Program:
        folder = Path(point.source.folder).expanduser()
        commit = chosen_commit(point)
        if command := point.source.command:
            if not folder.is_absolute() or not folder.is_dir():
                raise InputError(f"the folder in which it ran, {folder}, is gone.")
            build = point.source.build_command
            program = command_program(command, point.choices, folder, build, has_commits=bool(commit))
        elif is_of_tune_kernel(point):
            raise InputError("tune_kernel's kernel and arrays exist only in your Python script. Share that script.")
        else:
            is_there = folder.is_absolute() and folder.is_dir()
            program = open_program(self._workspace, str(folder) if is_there else point.program)
        return program_at(self._workspace, program, Revision(commit)) if commit else program

    def _load_from_commit(self, point: Point) -> Program:
        """The program as git has it, for one that has been edited since."""
        today = self._load_from_folder(point)
        if not point.source.commit:
            return today
        root = (checkout_root(today.typed_in) if today.is_bare else None) or today.typed_in
        bare = Program(today.name, root, is_bare=True)
        folder = program_at(self._workspace, bare, Revision(point.source.commit)).folder
        program = msgspec.structs.replace(today, folder=folder) if today.is_bare else read_program(folder)
        return msgspec.structs.replace(program, home=today.typed_in)

    def _measured_sources(self, program: Program, point: Point) -> dict[str, Path]:
        if not program.has_sources:
            return {}
        sources = ProgramSources(program, self._workspace)
        listed = point.source.files
        if point.source.hash in (sources.hash, sources.files_hash, hash_of(sources.hash, runner_hash())):
            listed = dict.fromkeys(sources.all, "")
        elif not listed:
            raise InputError("its source has changed since it was measured.")
        else:  # files that have been added since do not matter
            changed = []
            for name, digest in listed.items():
                is_same = name in sources.all and hash_file(sources.all[name]).startswith(digest)
                if not is_same and not name.startswith(_LIBRARY):
                    changed.append(name)
            if changed:
                raise _changed(changed)
        return {name: path for name, path in program_files(sources).items() if name in listed}

    def _add_inputs(self, found: MeasuredFiles, point: Point, reads: Reads | None) -> None:
        program = found.program
        called_from = Path(point.source.called_from or program.typed_in).expanduser()
        said = " ".join([point.source.command, *map(str, point.choices.values())])
        for name in point.source.inputs:
            spelled_out = os.path.expanduser(name)  # noqa: PTH111 - Path refuses ~nobody
            found.declared.append(spelled_out if spelled_out in said else name)
        own_inputs = dict.fromkeys(program.inputs, program.typed_in)
        inputs = own_inputs | dict.fromkeys(found.declared, called_from)
        program = msgspec.structs.replace(program, inputs=inputs, called_from=[called_from])
        recorded = dict(reads.inputs) if reads else {}
        observed = reads.regular_files() if reads else {}
        for given in inputs_of(program, program.defaults() | request_choices(point), found.sources):
            name = public_path(Path(given.name))
            digest = recorded.pop(name, None)
            if given.origin == "command" and not given.is_relative and _INSTALLED.search(name):
                found.notes.append(f"its command names {name}, which is not included")
                continue
            if digest is not None:
                if digest != self._digest(given.path):
                    raise _changed([f"the input {name}"])
            elif reads is None:
                named = (one.path for one in inputs_of(program, point.choices))
                if program.has_sources or not names_same_files(point, named):
                    found.notes.append(f"{name} is today's, and may not be what was measured")
            elif name in observed and not given.is_relative:
                self._check_observed({name: observed[name]}, program.folder)
            else:
                continue  # the runs wrote it, or their observation says whether they read it
            found.inputs.append(given)
        if recorded:
            raise InputError(f"the input {name_some(recorded)} is gone.")

    def _add_hook_reads(self, found: MeasuredFiles, reads: Reads) -> None:
        folder = found.program.folder
        for name, digest in reads.hooks.items():
            path = Path(os.path.expanduser(name))  # noqa: PTH111
            if name.startswith("$") or any(path.is_relative_to(_normal(given.path)) for given in found.inputs):
                continue
            relative = os.path.relpath(path, folder)
            is_near = levels_up(relative) <= _MOST_LEVELS_UP and not _INSTALLED.search(relative)
            if is_near and path.is_file():
                if digest != self._digest(path):
                    raise _changed([name])
                found.others[relative] = path
            elif not _INSTALLED.search(name):
                found.notes.append(f"{name}, which a hook read, is not included: list it under inputs")

    def _add_observed(self, found: MeasuredFiles, point: Point, reads: Reads) -> None:
        """What a bare command read by a relative path, and the headers that a build read outside the sources."""
        folder, near, far = found.program.folder, {}, []
        for name, digest in (reads.regular_files() | point.source.build_reads).items():
            path = folder / os.path.expanduser(name)  # noqa: PTH111
            if digest == ABSENT or _INSTALLED.search(name) or path.is_dir():
                continue
            if any(_normal(path).is_relative_to(_normal(given.path)) for given in found.inputs):
                continue
            if name.startswith("./"):
                near[name] = digest
            elif not path.is_relative_to(self._workspace.cache):
                far.append(name)
        self._check_observed(near, folder)
        found.others |= {os.path.normpath(name): folder / name for name in near}
        if far:
            found.notes.append(f"it read {name_some(far)}, which is not included: give it with --input")
        if not found.program.has_sources and any(text.startswith("every file") for text in reads.unchecked):
            found.notes.append("its runs were not observed, so it has only the files that its command or --input names")

    def _check_observed(self, digests: dict[str, str], folder: Path) -> None:
        if not digests:
            return
        recorded = Reads()
        for name, digest in digests.items():
            recorded.add_file(name, digest)
        now = self._tracker.current(recorded, Scope(str(folder))).paths()
        if changed := [os.path.normpath(name) for name in digests if now[name] != digests[name]]:
            raise _changed(changed)

    @functools.cached_property
    def _tracker(self) -> ReadsTracker:
        return self.enter_context(lock_target(self._workspace, Target())).tracker

    @functools.cached_property
    def _exported_envs(self) -> dict[str, Env]:
        """By fingerprint."""
        packages = {name for name, package in all_packages(self._workspace).items() if package.exported}
        envs = Registry(self._workspace).all()
        return {env.fingerprint: env for env in envs if env.package in packages and env.target == LOCAL}

    def _add_envs(self, found: MeasuredFiles, point: Point) -> None:
        for dep in point.deps.values():
            env = self._exported_envs.get(str(dep.get("fingerprint")))
            if env is None:
                continue
            if env.name not in self._refreshed:
                with open_resolver(self._workspace, Target()) as resolver:
                    self._refreshed[env.name] = resolver.refresh(env)
            if any(now.fingerprint == env.fingerprint for now in self._refreshed[env.name]):
                found.envs.append(env)
            else:
                found.notes.append(f"its dependency {env.name} has changed since, and is not included")

    def _add_notes(self, found: MeasuredFiles, point: Point) -> None:
        if point.details.tuned is not None:
            found.notes.append("the settings that `tune` found, which it used, are not included")
        for path in _absolute_paths(point):
            if not _INSTALLED.search(f"{path}/") and not Path(path).is_relative_to(self._workspace.cache):
                found.notes.append(f"its build names {public_path(Path(path))}, which is not included")


def _absolute_paths(point: Point) -> Iterator[str]:
    for flag in point.source.flags or []:
        if match := _ABSOLUTE_PATH_IN_FLAG.match(flag):
            yield match[1]


def _normal(path: Path) -> Path:
    return Path(os.path.normpath(path))


def _changed(names: list[str]) -> InputError:
    return InputError(f"{name_some(names)} changed after it was measured.")
