"""Recording what a point read, and saying what has changed since a stored one was measured."""

import os
import re
import shlex
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import msgspec

from ckflow.board.timing import Observation
from ckflow.deps.env import Env
from ckflow.reuse.hook_reads import HookReads
from ckflow.reuse.inputs import Input, hash_input
from ckflow.reuse.observing import ReadsTracker, Scope, normal_path
from ckflow.reuse.sources import ProgramSources
from ckflow.reuse.variables import recorded_values, runtime_variables, variables_named_in
from ckflow.schema.point import Point
from ckflow.schema.program import Program
from ckflow.schema.reads import ABSENT, BUILD, Reads, changed_keys, name_some
from ckflow.schema.values import Config, as_text
from ckflow.util.git import checkout_root
from ckflow.util.hashing import hash_file, hash_of
from ckflow.util.privacy import public_path

#: A larger file is data, and is not searched for the names of variables.
_LARGEST_SEARCHED = 64 << 20
#: Tools and libraries that people keep in a checkout, and that no commit holds.
_INSTALLED = re.compile(r"(^|/)(\.\w[^/]*|\w*env\w*|site-packages|node_modules)(/|$)")


class Build(Protocol):
    """The build of one configuration."""

    def reads(self) -> Reads:
        """What it read. It is built now if the cache has none that is up to date."""

    def changes(self, digest: str) -> list[str]:
        """What has changed since the build whose reads have this digest."""


@dataclass(frozen=True)
class Given:
    """What the runs of one configuration are given."""

    choices: Config
    deps: Mapping[str, Env]
    inputs: Sequence[Input]
    build: Build | None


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
        self._current: dict[bytes, Reads] = {}

    def input_versions(self, given: Given) -> dict[Input, int]:
        """When each input last changed. One that differs after the runs was written by them."""
        return {one: _changed_at(one.path) for one in given.inputs}

    def record(
        self, given: Given, observations: Sequence[Observation], versions: dict[Input, int], first_word: str
    ) -> Reads:
        """`first_word` starts the command, and stands in for its reads where no run was observed."""
        is_observed = bool(observations) and not any(observation.problem for observation in observations)
        written: set[str] = set()
        for observation in observations:
            written.update(normal_path(access.path) for access in observation.accesses if access.is_output)
        inputs = {}
        for one in given.inputs:
            if one.origin == "command" and is_observed and self._runs_in_place:
                continue  # the observation shows whether it was read
            is_changed = versions[one] != _changed_at(one.path)
            if one.origin == "declared" or not (str(one.path) in written or (is_changed and not is_observed)):
                inputs[one] = "?" if is_changed and one.path.is_file() else self._digest(one.path)
        tools = [first_word] if first_word and "/" not in first_word else []
        reads = self._tracker().record(observations, self._scope(given, inputs), tools)
        reads.inputs = {_public_name(one): digest for one, digest in inputs.items()}
        reads.hooks = {public_path(path): digest for path, digest in self._hook_reads.digests.copy().items()}
        reads.hooks |= self._hook_variables()
        if given.build:
            built_from = given.build.reads()
            reads.build = hash_of(built_from)
            reads.unchecked += [f"for its build, {what}" for what in built_from.unchecked]
        return reads

    def build_reads(self, given: Given) -> dict[str, str]:
        """The digests of what the build read by a relative path outside the sources, such as ../common/x.h."""
        if not given.build:
            return {}
        digests = {}
        for path, digest in given.build.reads().paths().items():
            if path.startswith("./") and digest != ABSENT and os.path.normpath(path) not in self._sources.all:
                digests[path] = digest
        return digests

    def changes(self, given: Given, point: Point) -> list[str]:
        """What has changed among the things that a point of this identity read."""
        recorded = point.source.reads
        if recorded is None:
            return ["ckflow (the earlier release did not record what a point read)"]
        # One failed result of a suite comes from a run that was observed to its end.
        has_failed = point.status != "ok" and not point.source.result
        # A file that a word of the command names may have been written since, by this very command.
        inputs = [
            one
            for one in given.inputs
            if _public_name(one) in recorded.inputs or one.origin == "declared" or has_failed
        ]
        scope = self._scope(given, inputs)
        key = msgspec.json.encode([recorded, sorted(scope.variables)])
        if key not in self._current:
            self._current[key] = self._tracker().current(recorded, scope)
        now = msgspec.structs.replace(self._current[key], build=recorded.build)
        now.inputs = {_public_name(one): self._digest(one.path) for one in inputs}
        now.hooks = {name: self._digest(Path(name).expanduser()) for name in recorded.hooks if name[0] != "$"}
        now.hooks |= self._hook_variables()
        changed = changed_keys(recorded.labelled(), now.labelled())
        if not changed and given.build:
            changed = [f"{what} (in {BUILD})" for what in given.build.changes(recorded.build)]
        return changed

    def _digest(self, path: Path) -> str:
        if not path.is_dir():
            return hash_input(path)
        if path not in self._folder_digests:
            self._folder_digests[path] = hash_input(path)
        return self._folder_digests[path]

    def _scope(self, given: Given, inputs: Iterable[Input]) -> Scope:
        """The copies of sources and inputs on the target are not tracked, so the originals are searched for names."""
        environment = self._tracker().inspector.environment
        if self._named_in_sources is None:
            self._named_in_sources = runtime_variables(environment) | self._named_in(self._sources.own.values())
        texts = [*self._program.templates(), *map(as_text, given.choices.values())]
        named = variables_named_in(os.fsencode(shlex.join(texts)), environment)
        named |= self._named_in(one.path for one in inputs)
        overridden = set(self._program.env)
        for env in given.deps.values():
            overridden.update(env.variables)
        folder = str(self._program.folder) if self._runs_in_place else ""
        return Scope(folder, named | self._named_in_sources, overridden)

    def _hook_variables(self) -> dict[str, str]:
        if not self._program.hooks:
            return {}
        modules = self._sources.with_suffix(".py")
        values = recorded_values(self._named_in(modules, on_host=True), os.environ)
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


def checkout_warnings(program: Program, reads: Reads) -> list[str]:
    """A warning if a run of a chosen commit used the user's own files, as it does after `pip install -e`."""
    root = checkout_root(program.typed_in) if program.chosen_commit else None
    if root is None:
        return []
    prefix = f"{public_path(root)}/"
    names = []
    for path, digest in reads.paths().items():
        if path.startswith(prefix) and digest != ABSENT and not _INSTALLED.search(path.removeprefix(prefix)):
            names.append(path.removeprefix(prefix))
    if not names:
        return []
    return [
        f"own checkout: it read {name_some(names)} from your checkout, and not from the commit. Use relative paths, "
        "and for Python set PYTHONPATH in the command."
    ]


def _changed_at(path: Path) -> int:
    return path.stat().st_ctime_ns if path.exists() else 0


def _public_name(one: Input) -> str:
    return public_path(Path(one.name))
