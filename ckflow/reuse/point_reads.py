"""Recording what a point read, and saying what has changed since a stored one was measured."""

import functools
import os
import shlex
import sys
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import msgspec

from ckflow.deps.env import Env
from ckflow.reuse import own_checkout, own_files
from ckflow.reuse.hook_reads import CALLED_FROM, HookReads, hook_digest, libraries_named_in, library_digest
from ckflow.reuse.inputs import Input, hash_input
from ckflow.reuse.observing import CHANGED_MEANWHILE, ReadsTracker, Scope, Seen, doubts_between
from ckflow.reuse.sources import ProgramSources
from ckflow.schema.point import Point
from ckflow.schema.program import Program
from ckflow.schema.reads import ABSENT, BUILD, LINK, Check, Reads, changed_keys, is_of_a_file, name_some
from ckflow.schema.values import Config, as_text
from ckflow.schema.variables import counted_values, variables_named_in
from ckflow.util.errors import PointError
from ckflow.util.hashing import hash_file, hash_of
from ckflow.util.privacy import known_secrets, masks_in, public_path

#: A larger file is data, and is not searched for the names of variables.
_LARGEST_SEARCHED = 64 << 20


class Build(Protocol):
    """The build of one configuration."""

    def reads(self) -> Reads:
        """What it read. It is built now if the cache has none that is up to date."""

    def warnings(self) -> list[str]:
        """Why it may not be the build of this configuration."""

    def check_still_there(self, used: Collection[str]) -> None:
        """Raise an error if one of these paths is a file that it made, and that has been overwritten since."""

    def stamp(self, reads: Reads) -> None:
        """Put the digests of the build in a point's reads."""

    def changes(self, reads: Reads) -> list[str]:
        """What has changed since the build that a point's reads were stamped with."""


@dataclass(frozen=True)
class Given:
    """What the runs of one configuration are given."""

    choices: Config
    deps: Mapping[str, Env]
    inputs: Sequence[Input]
    build: Build | None
    #: The host's files that the hooks have opened for it.
    hook_files: Collection[Path] = ()


#: Runs a configuration once more, untimed, and gives what that read. None where that would cost as much as measuring.
FreshRun = Callable[[], Reads | None]


class PointReads:
    """Joins what the target, the build, the inputs and the hooks contribute to one program's `Reads`."""

    def __init__(
        self,
        program: Program,
        sources: ProgramSources,
        tracker: Callable[[], ReadsTracker],
        hook_reads: HookReads,
        *,
        runs_in_place: bool,
    ) -> None:
        """`runs_in_place` says that the program runs in the user's own folder, and not in a copy."""
        self._program, self._sources, self._tracker = program, sources, tracker
        self._hook_reads, self._runs_in_place = hook_reads, runs_in_place
        self._folder_digests: dict[Path, str] = {}
        self._named_in_file: dict[tuple[str, bool], set[str]] = {}
        self._named_in_sources: set[str] | None = None
        #: Points that read alike are checked once.
        self._current: dict[bytes, Reads] = {}
        self._fresh_changes: dict[bytes, list[str] | None] = {}

    def input_versions(self, given: Given) -> dict[Input, int]:
        """When each input last changed. One that differs after the runs was written by them."""
        return {one: _changed_at(one.path) for one in given.inputs}

    def record(self, given: Given, runs: Sequence[Seen], versions: dict[Input, int], first_word: str) -> Reads:
        """`first_word` starts the command. It is empty for an OpenCL plan."""
        is_observed = bool(runs) and not any(seen.problems for seen in runs)
        written = {path for seen in runs for path in seen.written}
        inputs = {}
        for one in given.inputs:
            if one.origin == "command" and is_observed and self._runs_in_place:
                continue  # the observation shows whether it was read
            is_changed = versions[one] != _changed_at(one.path)
            is_output = os.path.realpath(one.path) in written or (is_changed and not is_observed)
            if one.origin == "declared" or not is_output:
                inputs[one] = CHANGED_MEANWHILE if is_changed and one.path.is_file() else self._digest(one.path)
        scope = self._scope(given, inputs, uses_search_path=bool(first_word))
        reads = self._tracker().record(runs, scope, "" if is_observed else first_word)
        assert reads.context
        reads.inputs = {_public_name(one): digest for one, digest in inputs.items()}
        others_inputs = self._hook_reads.inputs - {one.path for one in given.inputs} - set(given.hook_files)
        for path, digest in self._hook_reads.digests.copy().items():
            (reads.context.remembered if path in others_inputs else reads.hooks)[public_path(path)] = digest
        reads.hooks |= self._hook_variables()
        if self._hook_reads.called_from:
            reads.hooks[CALLED_FROM] = _current_folder_digest()
        for name in self._hook_libraries:
            if name in sys.modules and (digest := library_digest(name)):
                reads.libraries[name] = digest
        reads.unchecked += self._hook_reads.unchecked
        if given.build:
            given.build.stamp(reads)
            reads.is_partial |= given.build.reads().is_partial
            reads.unchecked += [f"for its build, {what}" for what in given.build.reads().unchecked]
        return reads

    def note_own_files(self, reads: Reads, given: Given, runs: Sequence[Seen], working_folder: str) -> None:
        """Record which of the program's own files its runs, its build and its hooks used."""
        if self._runs_in_place:
            own_files.note_own_files_in_place(reads, self._sources, os.path.realpath(working_folder), runs)
        else:
            top = working_folder.removesuffix(f"/{self._sources.subfolder}")
            own_files.note_own_files(reads, self._sources, top, runs)
        build = given.build.reads() if given.build else None
        own_files.add_own_files_of_others(reads, self._sources, build, self._hook_reads.opened)

    def warnings(self, given: Given, reads: Reads) -> list[str]:
        """What a point must say if it used other files than those of its program, or of its commit."""
        build = given.build.reads() if given.build else Reads()
        warnings = own_checkout.warnings(self._program, given.inputs, reads, build)
        warnings += given.build.warnings() if given.build else []
        if names := [path for path, digest in reads.paths().items() if digest == CHANGED_MEANWHILE]:
            warnings.append(
                f"changed meanwhile: {name_some(names)} changed while it was measured, so its runs may have used "
                "another version. If other commits or choices write there too, give each a place of its own."
            )
        if build.lacking:
            warnings.append(
                f"incomplete tree: its build looked for {name_some(build.lacking)}, which your folder has and its copy "
                "lacks. If it needs that, track it in git, or name it by its absolute path."
            )
        if patterns := sorted({*reads.listed_short, *build.listed_short}):
            warnings.append(
                f"incomplete tree: it listed a folder, and yours has more of {name_some(patterns)} than its copy. "
                "If it needs those, give them to --input, or track them in git."
            )
        if lacking := [name for name in reads.lacking if name not in build.lacking]:
            warnings.append(
                f"incomplete tree: it looked for {name_some(lacking)}, which your folder has and its copy lacks. "
                "If it needs that, give it to --input, or track it in git."
            )
        return warnings

    def build_reads(self, given: Given) -> dict[str, str]:
        """The digests of the files and links that the build used near its sources, such as ../common/x.h."""
        if not given.build:
            return {}
        top = "/".join(public_path(self._program.folder.resolve()).split("/")[:2])
        near = ("./", "~/", f"{top}/")
        digests = {}
        for path, digest in given.build.reads().paths().items():
            is_source = os.path.normpath(path) in self._sources.all and not digest.startswith(LINK)
            if path.startswith(near) and not is_source and (is_of_a_file(digest) or digest.startswith(LINK)):
                digests[path] = digest
        return digests

    def check(self, given: Given, point: Point, fresh_run: FreshRun) -> Check:
        """Whether a point of this identity is still what measuring would give.

        A change in what it read is enough to measure again. One in its context is only a doubt, which a fresh run
        looks into. If that finds nothing, the point is kept, and the doubt is said.
        """
        recorded = point.source.reads
        if recorded is None or recorded.context is None:
            return Check(["ckflow (the earlier release did not record all that a point read)"])
        recorded = known_secrets().revealed(recorded)
        if masks := masks_in(recorded):
            return Check(masks)
        assert recorded.context
        # One failed result of a suite comes from a run that was observed to its end.
        has_failed = point.status != "ok" and not point.source.result
        # A file that a word of the command names may have been written since, by this very command.
        inputs = []
        for one in given.inputs:
            if _public_name(one) in recorded.inputs or one.origin in ("declared", "library") or has_failed:
                inputs.append(one)
        scope = self._scope(given, inputs, uses_search_path=bool(recorded.context.search_path))
        now = self._now(recorded, scope, inputs)
        assert now.context
        changed = changed_keys(recorded.labelled(), now.labelled())
        if not changed and given.build:
            changed = [f"{what} (in {BUILD})" for what in given.build.changes(recorded)]
        if changed:
            return Check(changed)

        leading, others = doubts_between(recorded.context, now.context)
        if leading or others:
            found = None if has_failed else self._changes_in_fresh_run(recorded, fresh_run)
            if found is None and leading:
                return Check(leading)
            if found:
                return Check([*leading, *found])
        doubts = [f"whether a change to {what} matters" for what in [*leading, *others]]
        for name, digest in recorded.context.remembered.items():
            if self._host_digest(name) != digest:
                doubts.append(f"whether its hooks still use {name}, which they read for another point")
        return Check(unchecked=[*recorded.unchecked, *doubts])

    def changed_inputs(self, given: Given, point: Point) -> list[str]:
        """Those of a stored point's inputs, and of the files that its hooks read, whose content is now another."""
        recorded = point.source.reads or Reads()
        changed = []
        for one in given.inputs:
            name = _public_name(one)
            if name in recorded.inputs and recorded.inputs[name] != self._digest(one.path):
                changed.append(f"the input {name}")
        for path in sorted(set(given.hook_files) - {one.path for one in given.inputs}):
            name = public_path(path)
            if name in recorded.hooks and recorded.hooks[name] != self._host_digest(name):
                changed.append(name)
        return changed

    def _now(self, recorded: Reads, scope: Scope, inputs: Sequence[Input]) -> Reads:
        """What a record of the same things would hold now."""
        assert recorded.context
        context = recorded.context
        asked = [recorded.files, recorded.tools, [*context.listings], [*context.kernel_files], bool(context.times)]
        names = [sorted(scope.typed), sorted(scope.named), sorted(scope.overridden), scope.uses_search_path]
        key = msgspec.json.encode([asked, ascii(names)])
        if key not in self._current:
            self._current[key] = self._tracker().current(recorded, scope)
        now = msgspec.structs.replace(self._current[key], build=recorded.build)
        now.inputs = {_public_name(one): self._digest(one.path) for one in inputs}
        now.hooks = {name: self._host_digest(name) for name in recorded.hooks if name[0] != "$"}
        now.hooks |= self._hook_variables()
        if CALLED_FROM in recorded.hooks:
            now.hooks[CALLED_FROM] = _current_folder_digest()
        now.libraries = {name: library_digest(name) for name in recorded.libraries if name in self._hook_libraries}
        return now

    def _changes_in_fresh_run(self, recorded: Reads, fresh_run: FreshRun) -> list[str] | None:
        """How a fresh run differs from the recorded one. None if there can be none."""
        key = msgspec.json.encode([recorded.files, recorded.inputs, recorded.build], order="sorted")
        if key not in self._fresh_changes:
            try:
                fresh = fresh_run()
                self._fresh_changes[key] = None if fresh is None else _differences(recorded, fresh)
            except PointError:
                self._fresh_changes[key] = ["whether it works"]
        return self._fresh_changes[key]

    def _host_digest(self, name: str) -> str:
        return hook_digest(Path(name).expanduser())

    def _digest(self, path: Path) -> str:
        if not path.is_dir():
            return hash_input(path)
        if path not in self._folder_digests:
            self._folder_digests[path] = hash_input(path)
        return self._folder_digests[path]

    def _scope(self, given: Given, inputs: Iterable[Input], *, uses_search_path: bool) -> Scope:
        """The copies of sources and inputs on the target are not tracked, so the originals are searched for names."""
        environment = self._tracker().inspector.environment
        if self._named_in_sources is None:
            self._named_in_sources = self._named_in(self._sources.own.values())
        texts = [*self._program.templates(), *map(as_text, given.choices.values())]
        overridden = set(self._program.env)
        for env in given.deps.values():
            overridden.update(env.variables)
        return Scope(
            folder=os.path.realpath(self._program.folder) if self._runs_in_place else "",
            typed=variables_named_in(os.fsencode(shlex.join(texts)), environment),
            named=self._named_in_sources | self._named_in(one.path for one in inputs),
            overridden=overridden,
            uses_search_path=uses_search_path,
        )

    @functools.cached_property
    def _hook_libraries(self) -> list[str]:
        return libraries_named_in(self._sources.with_suffix(".py")) if self._program.hooks else []

    def _hook_variables(self) -> dict[str, str]:
        if not self._program.hooks:
            return {}
        modules = self._sources.with_suffix(".py")
        values = counted_values(self._named_in(modules, on_host=True) - {"_"}, os.environ)  # a common name in Python
        return {f"${name}": value for name, value in values.items()}

    def _named_in(self, paths: Iterable[Path], *, on_host: bool = False) -> set[str]:
        environment = os.environ if on_host else self._tracker().inspector.environment
        named: set[str] = set()
        for path in paths:
            if path.is_file() and path.stat().st_size <= _LARGEST_SEARCHED:
                key = (hash_file(path), on_host)
                if key not in self._named_in_file:
                    self._named_in_file[key] = variables_named_in(path.read_bytes(), environment)
                named |= self._named_in_file[key]
        return named


def _differences(recorded: Reads, fresh: Reads) -> list[str]:
    """What tells two runs apart. They may well look for one thing in different places before they find it."""
    assert recorded.context and fresh.context
    found = []
    for reads in (recorded, fresh):
        found.append({path: digest for path, digest in reads.paths().items() if digest != ABSENT})
    changed = changed_keys(*found)
    if not changed and set(fresh.unchecked) - set(recorded.unchecked):
        changed = ["what can be observed of it"]
    if not changed and recorded.context.printed not in ("", fresh.context.printed):
        changed = ["what it prints"]
    if not changed and recorded.context.exact and fresh.context.exact not in ("", recorded.context.exact):
        changed = ["its exact figures"]
    return changed


def _current_folder_digest() -> str:
    return hash_of(ascii(public_path(Path.cwd())))


def _changed_at(path: Path) -> int:
    return path.stat().st_mtime_ns if path.exists() else 0


def _public_name(one: Input) -> str:
    return public_path(Path(one.name))
