"""Finding the files that a stored point was measured from, and making sure that they are still the same."""

import contextlib
import fnmatch
import functools
import os
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from ckflow.analysis.history.commits import chosen_commit
from ckflow.compat.experiments import names_same_files
from ckflow.compat.points import has_released_form
from ckflow.compat.sources import released_hash
from ckflow.deps.env import Env
from ckflow.deps.package import all_packages
from ckflow.deps.registry import Registry
from ckflow.formats.programs import open_program
from ckflow.measure.drivers import runner_hash
from ckflow.measure.locked_target import lock_target, open_resolver
from ckflow.reuse.inputs import Input, hash_input, inputs_of, installed_in
from ckflow.reuse.observing import ReadsTracker, Scope
from ckflow.reuse.packing import levels_up, program_files
from ckflow.reuse.sources import ProgramSources, searched_text
from ckflow.schema.point import Point, request_choices
from ckflow.schema.program import Program, read_program
from ckflow.schema.reads import ABSENT, LINK, Reads, is_of_a_file, name_some
from ckflow.schema.target import LOCAL, Target
from ckflow.share.replaying import is_of_tune_kernel
from ckflow.sweep.commands import command_program
from ckflow.sweep.commits import program_at
from ckflow.util.errors import CkflowError, InputError
from ckflow.util.files import slug
from ckflow.util.git import Revision, checkout_root
from ckflow.util.hashing import hash_file, hash_files, hash_of
from ckflow.util.notices import count
from ckflow.util.privacy import public_path
from ckflow.util.workspace import Workspace

#: These sources of a program are ckflow's own, and come with ckflow.
_LIBRARY = "ckflow/nn/"
_CLIMBING_PATH = re.compile(r"(?:\.\./)+\.?\w[\w.+/-]*")
_MOST_NAMED = 20
_ABSOLUTE_PATH_IN_FLAG = re.compile(r"^(?:-[A-Za-z]+=?)?(/.+)")
#: A file that a hook read counts as beside the program if it is at most this many folders up.
_MOST_LEVELS_UP = 2


@dataclass
class MeasuredFiles:
    """What one point was measured from."""

    program: Program
    #: Its sources, by path from the program's folder.
    sources: dict[str, Path]
    #: Their `supplied_hash`. Empty if ckflow's part of them may have changed since.
    supplied: str
    #: Other files that its build, its hooks or its runs read, by path from the program's folder.
    others: dict[str, Path] = field(default_factory=dict)
    inputs: list[Input] = field(default_factory=list)
    #: The names that --input gave.
    declared: list[str] = field(default_factory=list)
    #: The envs whose packages let them be exported.
    envs: list[Env] = field(default_factory=list)
    #: What cannot travel, and what could not be checked.
    notes: list[str] = field(default_factory=list)
    #: The sources that it read, and their folders that it used. Without a full observation, those that it names too.
    used: set[str] = field(default_factory=set)
    used_folders: set[str] = field(default_factory=set)
    is_fully_observed: bool = False
    #: What it read of the system and of virtualenvs, by folder.
    installed: dict[str, set[str]] = field(default_factory=dict)


class MeasuredFinder(contextlib.ExitStack):
    """Finds the files of a workspace's own points. It runs nothing of theirs."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self._sources: dict[object, tuple[Program, dict[str, Path], str]] = {}
        self._digest = functools.cache(hash_input)
        self._installed_in = functools.cache(installed_in)
        self._refreshed: dict[str, list[Env]] = {}

    def find(self, point: Point) -> MeasuredFiles:
        """A point's files. It is an error if any is gone or has changed."""
        key = (point.program, point.source.folder, point.source.hash, point.source.command, point.source.build_command)
        if key not in self._sources:
            self._sources[key] = self._find_sources(point)
        found = MeasuredFiles(*self._sources[key])
        reads = point.source.reads
        self._add_inputs(found, point, reads)
        _add_used_sources(found, point)
        if reads:
            self._add_hook_reads(found, reads)
            self._add_observed(found, point, reads)
        self._add_envs(found, point)
        self._add_notes(found, point)
        return found

    def _find_sources(self, point: Point) -> tuple[Program, dict[str, Path], str]:
        problem = None
        for load in (self._load_from_folder, self._load_from_commit):
            try:
                program = load(point)
                return program, *self._measured_sources(program, point)
            except CkflowError as error:
                problem = problem or error
        # A program that was translated from another format is in the cache, as it was then.
        home = Path(point.source.folder).expanduser()
        for path in self._workspace.cache.glob(f"prepared/*/*/{slug(home.name)}/program.yaml"):
            with contextlib.suppress(CkflowError):
                program = msgspec.structs.replace(read_program(path.parent), home=home)
                return program, *self._measured_sources(program, point)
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

    def _measured_sources(self, program: Program, point: Point) -> tuple[dict[str, Path], str]:
        if not program.has_sources:
            return {}, ""
        sources = ProgramSources(program, self._workspace)
        listed, supplied = point.source.files, ""
        today = released_hash(program, self._workspace) if has_released_form(point) else sources.hash
        if point.source.hash in (today, hash_of(today, runner_hash())):
            listed, supplied = dict.fromkeys(sources.all, ""), supplied_hash(sources)
        elif not listed:
            raise InputError("its source has changed since it was measured.")
        else:  # files that have been added since do not matter
            changed, real = [], set(map(os.path.realpath, sources.all.values()))
            for name, digest in listed.items():
                path = sources.all.get(name, program.folder / name)  # the name may lead through a link
                is_same = os.path.realpath(path) in real and hash_file(path).startswith(digest)
                if not is_same and not name.startswith(_LIBRARY):
                    changed.append(name)
            if changed:
                raise _changed(changed)
            if not program.hooks:
                supplied = supplied_hash(sources)
        return {name: path for name, path in program_files(sources).items() if name in listed}, supplied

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
            if given.origin == "command" and not given.is_relative and self._is_a_tool(given.path):
                found.notes.append(f"its command names {name}, which is not included")
                continue
            if digest is not None:
                if digest != self._digest(given.path):
                    raise _changed([f"the input {name}"])
            elif reads is None:
                named = (one.path for one in inputs_of(program, point.choices))
                if program.has_sources or not names_same_files(point, named):
                    found.notes.append(f"{name} is today's, and may not be what was measured")
            elif (real := public_path(given.path.resolve())) in observed and not given.is_relative:
                self._check_observed({real: observed[real]}, program.folder)
            else:
                continue  # the runs wrote it, or their observation says whether they read it
            found.inputs.append(given)
        if recorded:
            raise InputError(f"the input {name_some(recorded)} is gone.")

    def _is_a_tool(self, path: Path) -> bool:
        return bool(self._installed_in(path.parent)) or str(path.parent) in os.get_exec_path()

    def _is_installed(self, found: MeasuredFiles, path: Path) -> bool:
        """Whether a file that was read is the system's or a virtualenv's. If so, it is noted as such."""
        folder = self._installed_in(path.parent, found.program.folder.resolve())
        if folder is None:
            return False
        found.installed.setdefault(public_path(folder), set()).add(str(path))
        return True

    def _add_hook_reads(self, found: MeasuredFiles, reads: Reads) -> None:
        folder, far = found.program.folder, []
        for name, digest in reads.hooks.items():
            path = Path(os.path.expanduser(name))  # noqa: PTH111
            if name.startswith("$") or digest == ABSENT or path.name == "*" or _is_in_inputs(found, path):
                continue
            if self._is_installed(found, path):
                continue
            relative = os.path.relpath(path, folder)
            # A home folder holds much that is no part of any program.
            is_near = not Path.home().is_relative_to(os.path.commonpath([path, folder]))
            is_near = is_near and levels_up(relative) <= _MOST_LEVELS_UP
            if not path.is_dir() and (is_near or _is_under(path, _climbed_to(found, []))):
                if digest != self._digest(path):
                    raise _changed([name])
                found.others[relative] = path
            else:
                far.append(name)
        if far:
            found.notes.append(f"a hook read {summary_of(far)}, which is not included: list it under inputs")

    def _add_observed(self, found: MeasuredFiles, point: Point, reads: Reads) -> None:
        """What its runs and its build read outside the sources. It travels if a relative path led to it."""
        program, folder = found.program, found.program.folder.resolve()
        digests = reads.paths() | point.source.build_reads
        paths = {name: _normal(folder / os.path.expanduser(name)) for name in digests}  # noqa: PTH111
        # Only a bare command on this machine, and a compiler, work in the user's own folder and not in a copy.
        in_place = set(digests) if not program.has_sources and point.target == LOCAL else set()
        if program.build and not program.build.command:
            in_place.update(point.source.build_reads)
        files, links = [], []
        for name, path in paths.items():
            if digests[name].startswith(LINK) and name in in_place:
                links.append(name)
            elif is_of_a_file(digests[name]) and not path.is_dir() and not _is_in_inputs(found, path):
                is_ours = path.is_relative_to(self._workspace.cache) and not path.is_relative_to(folder)
                if not is_ours and not self._is_installed(found, path):
                    files.append(name)
        taken: set[str] = set()
        # A link that was repointed no longer leads to what was read.
        self._check_observed({name: digests[name] for name in links if name.startswith("./")}, folder)
        while True:  # a file that travels may lead to further ones
            roots, before = [folder, *_climbed_to(found, _words(found, point))], len(taken)
            roots += _flag_folders(folder, point)
            for name in in_place.intersection(files):
                for path, followed in _ways_to(paths[name], {link: paths[link] for link in links}):
                    if _is_under(path, roots) or (name.startswith("./") and not followed):
                        found.others[os.path.relpath(path, folder)] = path
                        taken.update([name, *followed])
            if len(taken) == before:
                break
        self._check_observed({name: digests[name] for name in taken}, folder)
        if far := set(files) - taken:
            found.notes.append(f"it read {summary_of(far)}, which is not included: give it with --input")
        if not program.has_sources and any(text.startswith("every file") for text in reads.unchecked):
            found.notes.append("its runs were not observed, so it has only the files that its command or --input names")

    def _check_observed(self, digests: dict[str, str], folder: Path) -> None:
        if not digests:
            return
        recorded, places = Reads(), {}
        for name, digest in digests.items():
            # A file's content counts, though its name may lead through a link.
            real = os.path.realpath(folder / os.path.expanduser(name))  # noqa: PTH111
            places[name] = real if is_of_a_file(digest) else name
            recorded.add_file(places[name], digest)
        now = self._tracker.current(recorded, Scope(str(folder))).paths()
        if changed := [os.path.normpath(name) for name in digests if now[places[name]] != digests[name]]:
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
            if not self._installed_in(Path(path)) and not Path(path).is_relative_to(self._workspace.cache):
                found.notes.append(f"its build names {public_path(Path(path))}, which is not included")


def supplied_hash(sources: ProgramSources) -> str:
    """A hash of the part of a program that comes with ckflow."""
    own = program_files(sources)
    library = {name: path for name, path in sources.all.items() if name not in own}
    return hash_of(hash_files(library), runner_hash() if sources.with_suffix(".py") else "")


def summary_of(paths: Collection[str]) -> str:
    """Some paths for a message: each by name or, if they are many, by the folders that hold them."""
    if len(paths) <= _MOST_NAMED:
        return ", ".join(sorted(paths))
    for depth in range(max(len(Path(path).parts) for path in paths) - 1, 0, -1):
        groups = Counter(str(Path(*Path(path).parts[:depth])) for path in paths)
        if len(groups) <= _MOST_NAMED or depth == 1:
            return ", ".join(
                name if name in paths else f"{count(number, 'file')} in {name}"
                for name, number in sorted(groups.items())
            )
    return ", ".join(sorted(paths))


def _words(found: MeasuredFiles, point: Point) -> list[str]:
    """All that a point's own commands and choices say."""
    choices = found.program.defaults() | request_choices(point)
    said = [point.source.command, point.source.build_command, *(point.source.flags or []), *map(str, choices.values())]
    for template in found.program.templates():
        said.append(re.sub(r"\{(\w+)\}", lambda name: str(choices.get(name[1], name[0])), template))
    return said


def _add_used_sources(found: MeasuredFiles, point: Point) -> None:
    program, reads = found.program, point.source.reads
    opened = set(reads.opened or []) if reads else set()
    if reads and reads.opened is not None and point.status == "ok":
        gaps = [text for text in reads.unchecked if program.hooks or "every file" in text]
        found.is_fully_observed = not gaps
    found.used_folders = opened - found.sources.keys()
    found.used = opened | {os.path.normpath(str(value)) for value in point.choices.values()}
    if not program.is_bare:
        found.used |= {"program.yaml", os.path.normpath(program.hooks)}
    if not found.is_fully_observed:
        texts = [*_words(found, point), *(program.build.sources if program.build else [])]
        texts += [searched_text(path) for name, path in found.sources.items() if name in found.used - {"program.yaml"}]
        found.used |= _named_by(texts, found.sources)
    if program.hooks:  # Python may have had a module in memory already
        modules = {name: path for name, path in found.sources.items() if path.suffix == ".py"}
        found.used |= _named_by([searched_text(program.folder / program.hooks)], modules)


def _named_by(texts: list[str], files: Mapping[str, Path]) -> set[str]:
    """The files that some texts name, and those that these name in turn."""
    named: set[str] = set()
    while texts:
        text = texts.pop()
        words = set(re.findall(r"[\w.+*-]+", text))
        patterns = [word for word in words if re.fullmatch(r"[\w.-]*\*\.\w+", word)]
        modules = set(
            re.findall(r"\w+", " ".join(re.findall(r"^\s*(?:from|import) (?:.*\([^)]*|.*)", text, re.MULTILINE)))
        )
        for name in files.keys() - named:
            file = Path(name)
            is_imported = file.suffix == ".py" and (file.stem in modules or file.stem == "__init__")
            if file.name in words or is_imported or any(fnmatch.fnmatch(file.name, one) for one in patterns):
                named.add(name)
                texts.append(searched_text(files[name]))
    return named


def _climbed_to(found: MeasuredFiles, words: Iterable[str]) -> list[Path]:
    """The places outside a program's folder that its words and its files name, such as ../common."""
    folder = found.program.folder.resolve()
    texts = [(folder, " ".join(words))]
    for name, path in (found.sources | found.others).items():
        if name in found.used or name in found.others:
            texts.append((path.resolve().parent, searched_text(path)))
    places = set()
    for start, text in texts:
        for name in _CLIMBING_PATH.findall(text):
            places |= {_normal(start / name), _normal(folder / name)}
    return list(places)


def _flag_folders(folder: Path, point: Point) -> list[Path]:
    """The folders above its own that a compiler was told to search, as by -I.. alone."""
    matches = [re.fullmatch(r"(?:-[A-Za-z]+)?(\.\.[./]*)", flag) for flag in point.source.flags or []]
    return [_normal(folder / match[1]) for match in matches if match]


def _ways_to(path: Path, links: Mapping[str, Path]) -> Iterator[tuple[Path, list[str]]]:
    """A file's real path, and each path to it through some links, with the names of those. Each gets a copy."""
    yield path, []
    for name, link in links.items():
        end = Path(os.path.realpath(link))
        if path.is_relative_to(end):
            others = {other: place for other, place in links.items() if other != name}
            for way, followed in _ways_to(link / path.relative_to(end), others):
                yield way, [name, *followed]


def _is_under(path: Path, folders: Iterable[Path]) -> bool:
    return any(path.is_relative_to(folder) for folder in folders)


def _is_in_inputs(found: MeasuredFiles, path: Path) -> bool:
    inputs = [given.path for given in found.inputs]
    return _is_under(path, [*map(_normal, inputs), *map(Path.resolve, inputs)])


def _absolute_paths(point: Point) -> Iterator[str]:
    for flag in point.source.flags or []:
        if match := _ABSOLUTE_PATH_IN_FLAG.match(flag):
            yield match[1]


def _normal(path: Path) -> Path:
    return Path(os.path.normpath(path))


def _changed(names: list[str]) -> InputError:
    return InputError(f"{name_some(names)} changed after it was measured.")
