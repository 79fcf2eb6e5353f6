"""Finding the files that a stored point was measured from, and making sure that they are still the same."""

import contextlib
import functools
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from ckflow.analysis.history.commits import chosen_commit
from ckflow.board.waiting import Turn
from ckflow.build.prebuilt import library_inputs
from ckflow.compat.experiments import names_same_files
from ckflow.compat.points import is_partly_observed, only_looked_at
from ckflow.deps.env import Env
from ckflow.deps.package import all_packages
from ckflow.deps.registry import Registry
from ckflow.measure.locked_target import lock_target, open_resolver
from ckflow.reuse.hook_reads import CALLED_FROM, names_a_file
from ckflow.reuse.inputs import Input, hash_input, inputs_of, installed_in, left_out_of, words_of
from ckflow.reuse.observing import ReadsTracker, Scope
from ckflow.reuse.own_files import CACHED_MODULE
from ckflow.reuse.packing import levels_up
from ckflow.reuse.sources import searched_text
from ckflow.schema.point import Point, request_choices
from ckflow.schema.program import Program
from ckflow.schema.reads import ABSENT, LINK, Reads, is_of_a_file, name_some
from ckflow.schema.target import LOCAL, Target
from ckflow.share.measured_sources import MeasuredSources, find_sources
from ckflow.util.errors import InputError
from ckflow.util.notices import summary_of
from ckflow.util.privacy import public_path
from ckflow.util.trees import Tree
from ckflow.util.workspace import Workspace

_CLIMBING_PATH = re.compile(r"(?:\.\./)+\.?\w[\w.+/-]*")
_ABSOLUTE_PATH_IN_FLAG = re.compile(r"^(?:-[A-Za-z]+=?)?(/.+)")
#: A file that a hook read counts as beside the program if it is at most this many folders up.
_MOST_LEVELS_UP = 2
_ASKED_GIT = "it asked git about your checkout, and .git is not included"


@dataclass
class MeasuredFiles:
    """What one point was measured from."""

    program: Program
    #: Its sources, by path from the program's folder.
    sources: dict[str, Path]
    #: Their `supplied_hash`. Empty if ckflow's part of them may have changed since.
    supplied: str
    #: Their links and empty folders.
    tree: Tree
    #: The sources that have changed since, and that it did not use.
    lost: list[str]
    #: Other files that its build, its hooks or its runs read, by path from the program's folder.
    others: dict[str, Path] = field(default_factory=dict)
    inputs: list[Input] = field(default_factory=list)
    #: The names that --input gave.
    declared: list[str] = field(default_factory=list)
    #: The envs whose packages let them be exported.
    envs: list[Env] = field(default_factory=list)
    #: What cannot travel, and what could not be checked.
    notes: list[str] = field(default_factory=list)
    #: The files and links that it opened, and its folders that it used. Without a full observation, those that its
    #: command names too.
    used: set[str] = field(default_factory=set)
    used_folders: set[str] = field(default_factory=set)
    #: The files that it only looked at, and those of them that are no sources and stay behind.
    looked_at: set[str] = field(default_factory=set)
    unopened: set[str] = field(default_factory=set)
    is_fully_observed: bool = False
    #: What it read of the system and of virtualenvs, by folder.
    installed: dict[str, set[str]] = field(default_factory=dict)

    def is_outside(self, name: str) -> bool:
        """Whether a path leads out of the program's folder, and of those that it shares."""
        return name.startswith("../") and not name.startswith(tuple(f"../{share}/" for share in self.program.shares))

    def may_travel(self, name: str, is_tracked: Callable[[], bool]) -> bool:
        """The rule for a file or link that was not declared: it was used, or it is the program's and git tracks it."""
        return name in self.used or (not self.is_outside(name) and is_tracked())


class MeasuredFinder(contextlib.ExitStack):
    """Finds the files of a workspace's own points. It runs nothing of theirs."""

    def __init__(self, workspace: Workspace, is_tracked: Callable[[Path, Path], bool]) -> None:
        """`is_tracked` says whether the repository of a program's folder tracks a file."""
        super().__init__()
        self._workspace, self._is_tracked = workspace, is_tracked
        self._sources: dict[object, MeasuredSources] = {}
        self._digest = functools.cache(hash_input)
        self._installed_in = functools.cache(installed_in)
        self._refreshed: dict[str, list[Env]] = {}

    def find(self, point: Point) -> MeasuredFiles:
        """A point's files. It is an error if one that it used is gone or has changed."""
        key = (point.program, point.source.folder, point.source.hash, point.source.command, point.source.build_command)
        if key not in self._sources:
            self._sources[key] = find_sources(point, self._workspace)
        sources = self._sources[key]
        found = MeasuredFiles(sources.program, sources.files, sources.supplied, sources.tree, sources.lost)
        reads = point.source.reads
        _add_used_sources(found, point)
        _check_lost_sources(found, sources.gone)
        self._add_inputs(found, point, reads)
        if reads:
            self._add_hook_reads(found, point, reads)
            self._add_observed(found, point, reads)
        self._add_envs(found, point)
        self._add_notes(found, point)
        return found

    def _add_inputs(self, found: MeasuredFiles, point: Point, reads: Reads | None) -> None:
        program = found.program
        called_from = Path(point.source.called_from or program.typed_in).expanduser()
        said = " ".join([point.source.command, *map(str, point.choices.values())])
        for name in point.source.inputs:
            spelled_out = os.path.expanduser(name)  # noqa: PTH111 - Path refuses ~nobody
            found.declared.append(spelled_out if spelled_out in said else name)
        recorded = dict(reads.inputs) if reads else {}
        choices = program.defaults() | request_choices(point)
        if not program.is_bare and not point.source.inputs and called_from == program.typed_in:
            # Only its reads name an --input that was typed in the program's own folder.
            asked = msgspec.structs.replace(program, called_from=[called_from])
            others = {public_path(Path(given.name)) for given in inputs_of(asked, choices, found.sources)}
            found.declared += [name for name in recorded if name not in others]
        own_inputs = dict.fromkeys(program.inputs, program.typed_in)
        inputs = own_inputs | dict.fromkeys(found.declared, called_from)
        program = msgspec.structs.replace(program, inputs=inputs, called_from=[called_from])
        observed = reads.regular_files() if reads else {}
        for given in inputs_of(program, choices, found.sources):
            name = public_path(Path(given.name))
            digest = recorded.pop(name, None)
            if given.origin == "command" and not given.is_relative and self._is_a_tool(given.path):
                found.notes.append(f"its command names {name}, which is not included")
                continue
            real = public_path(given.path.resolve())
            is_observed = real in observed or f"./{os.path.relpath(given.path.resolve(), program.folder)}" in observed
            is_unopened = found.is_fully_observed and real in found.looked_at
            if digest is not None:
                if digest != self._digest(given.path):
                    raise _changed([f"the input {name}"])
            elif reads is None:
                named = (one.path for one in inputs_of(program, point.choices))
                if program.has_sources or not names_same_files(point, named):
                    found.notes.append(f"{name} is today's, and may not be what was measured")
            elif real in observed and not given.is_relative and not is_unopened:
                self._check_observed({real: observed[real]}, program.folder)
            elif point.status != "ok" and given.origin == "command" and not is_observed:
                found.notes.append(f"{name} is today's, and may not be what was measured")
            else:
                continue  # the runs wrote it, or their observation says whether they read it
            found.inputs.append(given)
            if names := left_out_of(given.path):
                found.notes.append(f"the input {name} travels without {name_some(names)}")
        libraries = library_inputs(inputs_of(program, choices, found.sources)) if recorded else []
        if names := [name for one in libraries if recorded.pop(name := public_path(one.path), None)]:
            found.notes.append(f"the libraries that it loads are not included: {name_some(names)}")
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

    def _add_hook_reads(self, found: MeasuredFiles, point: Point, reads: Reads) -> None:
        folder, far = found.program.folder, []
        if chosen_commit(point):  # the commit vouches for these, so they have no digest
            for name in found.used - found.sources.keys():
                if name.startswith("../") and (folder / name).is_file():
                    found.others[name] = folder / name
                    found.used_folders.discard(name)
        elif folder.is_relative_to(self._workspace.cache / "commits"):
            folder = found.program.typed_in  # its sources come from git, but its hooks ran in the user's folder
        for name, digest in reads.hooks.items():
            path = Path(os.path.expanduser(name))  # noqa: PTH111
            if name.startswith("$") or digest == ABSENT or not names_a_file(path) or _is_in_inputs(found, path):
                continue
            if self._is_installed(found, path):
                continue
            relative = os.path.relpath(path, folder)
            # A home folder holds much that is no part of any program.
            is_near = not Path.home().is_relative_to(os.path.commonpath([path, folder]))
            is_near = is_near and levels_up(relative) <= _MOST_LEVELS_UP
            if _is_of_git(name):
                found.notes.append(_ASKED_GIT)
            elif not path.is_dir() and (is_near or _is_under(path, _climbed_to(found, []))):
                if digest != self._digest(path):
                    raise _changed([name])
                found.others[relative] = path
            else:
                far.append(name)
        if CALLED_FROM in reads.hooks:
            found.notes.append("a hook used a path from where ckflow was called, so a replay needs that file there too")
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
        if of_git := {name for name in paths if _is_of_git(name) and digests[name] != ABSENT}:
            found.notes.append(_ASKED_GIT)
            paths = {name: path for name, path in paths.items() if name not in of_git}
        files, links = [], []
        for name, path in paths.items():
            if digests[name].startswith(LINK) and name in in_place:
                links.append(name)
            elif is_of_a_file(digests[name]) and not path.is_dir():
                # A build gets no inputs, so one that it read by its absolute path does not reach it elsewhere.
                if _is_in_inputs(found, path) and (name.startswith("./") or name not in point.source.build_reads):
                    continue
                is_ours = path.is_relative_to(self._workspace.cache) and not path.is_relative_to(folder)
                is_made_again = "__pycache__" in path.parts and CACHED_MODULE.fullmatch(str(path))
                if not is_ours and not self._is_installed(found, path) and not is_made_again:
                    files.append(name)
        taken: set[str] = set()
        unopened = {name for name in files if os.path.normpath(name) in found.looked_at}
        # A link that was repointed no longer leads to what was read.
        self._check_observed({name: digests[name] for name in links if name.startswith("./")}, folder)
        while True:  # a file that travels may lead to further ones
            roots, before = [folder, *_climbed_to(found, _words(found, point))], len(taken)
            roots += _flag_folders(folder, point)
            for name in in_place.intersection(files):
                for path, followed in _ways_to(paths[name], {link: paths[link] for link in links}):
                    relative = os.path.relpath(path, folder)
                    is_near = _is_under(path, roots) or (name.startswith("./") and not followed)
                    is_tracked = functools.partial(self._is_tracked, program.typed_in, path)
                    if is_near and (name not in unopened or found.may_travel(relative, is_tracked)):
                        found.others[relative] = path
                        taken.update([name, *followed])
            if len(taken) == before:
                break
        self._check_observed({name: digests[name] for name in taken}, folder)
        found.unopened.update(map(os.path.normpath, unopened - taken))
        far = set(files) - taken - unopened
        if of_build := far.intersection(point.source.build_reads):
            found.notes.append(f"its build read {summary_of(of_build)}, which is not included: it must be there too")
        if far := far - of_build:
            found.notes.append(f"it read {summary_of(far)}, which is not included: give it with --input")
        if not program.has_sources and (folders := self._folders_left_behind(found)):
            found.notes.append(f"it listed or wrote in {summary_of(folders)}, whose files are not included")
        if not program.has_sources and not found.is_fully_observed:
            found.notes.append("it was not fully observed, so it may need files that its command does not name")

    def _folders_left_behind(self, found: MeasuredFiles) -> list[str]:
        """The folders that a bare command used, and of which no file travels."""
        top = found.program.folder.resolve()
        travelling = [*found.others.values(), *(given.path.resolve() for given in found.inputs)]
        names = []
        for name in found.used_folders:
            path = top / name
            is_made_again = "__pycache__" in path.parts or self._installed_in(path, top)
            travels = any(other.is_relative_to(path) or path.is_relative_to(other) for other in travelling)
            if path.is_dir() and not is_made_again and not travels:
                names.append(name)
        return names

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
        return self.enter_context(lock_target(self._workspace, Target(), turn=Turn("checking files to share"))).tracker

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


def _words(found: MeasuredFiles, point: Point) -> list[str]:
    """All that a point's own commands and choices say."""
    choices = found.program.defaults() | request_choices(point)
    said = [point.source.command, point.source.build_command, *(point.source.flags or []), *map(str, choices.values())]
    for template in found.program.templates():
        said.append(re.sub(r"\{(\w+)\}", lambda name: str(choices.get(name[1], name[0])), template))
    return said


def _add_used_sources(found: MeasuredFiles, point: Point) -> None:
    program, reads = found.program, point.source.reads or Reads()
    # A run that failed did not come to all its files, and what hooks leave unchecked is files.
    has_gaps = point.status != "ok" or is_partly_observed(reads) or (program.hooks and reads.unchecked)
    found.is_fully_observed = not has_gaps
    found.looked_at = only_looked_at(reads)
    found.used = set(reads.opened or [])
    found.used_folders = found.used - found.sources.keys() - found.tree.links.keys()
    names = list(map(str, point.choices.values()))
    if not program.is_bare:
        names += ["program.yaml", program.hooks]
    if has_gaps:
        texts = _words(found, point)
        if build := program.build:
            texts += [*build.sources, *([build.command] if isinstance(build.command, str) else build.command)]
        for text in texts:
            names += [text, *words_of(["sh", "-c", text])]
    for name in names:
        found.used.update(found.tree.way_to(os.path.normpath(public_path(Path(program.subfolder, name)))))


def _check_lost_sources(found: MeasuredFiles, gone: list[str]) -> None:
    """A source such as a log may have changed since, if the point was seen to use neither it nor the way to it."""
    used = found.used | found.looked_at
    needed = []
    for name in found.lost:
        # Whoever listed its folder, or followed a link there, may have seen a file that is now gone from its place.
        ways = [name, *map(str, Path(name).parents)] if name in gone else [name]
        if not found.is_fully_observed or used.intersection(ways):
            needed.append(name)
    if needed:
        raise _changed(needed)
    if found.lost:
        found.notes.append(f"left out what has changed since, and no run was seen to open: {summary_of(found.lost)}")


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


def _is_of_git(name: str) -> bool:
    return ".git" in name.split("/")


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
