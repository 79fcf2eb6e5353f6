"""Recording what a point read, and saying what has changed since a stored one was measured."""

import os
import re
import shlex
from collections.abc import Iterable, Sequence
from pathlib import Path

import msgspec

from ckflow.analysis.differences import differences
from ckflow.board.observing import Scope, normal_path
from ckflow.board.timing import Observation
from ckflow.board.variables import recorded_values, runtime_variables, variables_named_in
from ckflow.build.inputs import Input, hash_input
from ckflow.measure.bound_program import BoundProgram, ResolvedConfig
from ckflow.model.git import checkout_root
from ckflow.model.hashing import hash_file
from ckflow.model.point import Point
from ckflow.model.privacy import public_path
from ckflow.model.program import Program
from ckflow.model.reads import ABSENT, BUILD, Reads, changed_keys, name_some, reads_of
from ckflow.model.values import as_text

#: A larger file is data, and is not searched for the names of variables.
_LARGEST_SEARCHED = 64 << 20
#: Tools and libraries that people keep in a checkout, and that no commit holds.
_INSTALLED = re.compile(r"(^|/)(\.\w[^/]*|\w*env\w*|site-packages|node_modules)(/|$)")


class Reuse:
    """Joins what the target, the build, the inputs and the hooks contribute to one program's `Reads`."""

    def __init__(self, bound: BoundProgram) -> None:
        self._bound, self._program = bound, bound.program
        self._folder_digests: dict[Path, str] = {}
        self._named_in_file: dict[tuple[str, bool], set[str]] = {}
        self._named_in_sources: set[str] | None = None
        self._current: dict[bytes, Reads] = {}

    def input_versions(self, resolved: ResolvedConfig) -> dict[Input, int]:
        """When each input last changed. One that differs after the runs was written by them."""
        return {given: _changed_at(given.path) for given in resolved.inputs}

    def record(
        self, resolved: ResolvedConfig, observations: Sequence[Observation], versions: dict[Input, int], first_word: str
    ) -> Reads:
        """`first_word` starts the command, and stands in for its reads where no run was observed."""
        is_observed = bool(observations) and not any(observation.problem for observation in observations)
        written: set[str] = set()
        for observation in observations:
            written.update(normal_path(access.path) for access in observation.accesses if access.is_output)
        inputs = {}
        for given in resolved.inputs:
            if given.origin == "command" and is_observed and self._bound.folders.is_users_own:
                continue  # the observation shows whether it was read
            is_changed = versions[given] != _changed_at(given.path)
            if given.origin == "declared" or not (str(given.path) in written or (is_changed and not is_observed)):
                inputs[given] = "?" if is_changed and given.path.is_file() else self._digest(given.path)
        tools = [first_word] if first_word and "/" not in first_word else []
        reads = self._bound.locked.tracker.record(observations, self._scope(resolved, inputs), tools)
        reads.inputs = {_public_name(given): digest for given, digest in inputs.items()}
        reads.hooks = {public_path(path): digest for path, digest in self._bound.hooks.reads.digests.copy().items()}
        reads.hooks |= self._hook_variables()
        if resolved.recipe and self._bound.builder:
            built_from = self._bound.builder.reads(resolved.recipe)
            reads.build = built_from.digest
            reads.unchecked += [f"for its build, {what}" for what in built_from.reads.unchecked]
        return reads

    def build_reads(self, resolved: ResolvedConfig) -> dict[str, str]:
        """The digests of what the build read by a relative path outside the sources, such as ../common/x.h."""
        if not resolved.recipe or not self._bound.builder:
            return {}
        digests = {}
        for path, digest in self._bound.builder.reads(resolved.recipe).reads.paths().items():
            if path.startswith("./") and digest != ABSENT and os.path.normpath(path) not in self._bound.sources.all:
                digests[path] = digest
        return digests

    def changes(self, resolved: ResolvedConfig, point: Point) -> list[str]:
        """What has changed among the things that a point of this identity read."""
        recorded = reads_of(point)
        if recorded is None:
            return ["ckflow (the earlier release did not record what a point read)"]
        # One failed result of a suite comes from a run that was observed to its end.
        has_failed = point.status != "ok" and "result" not in point.source
        # A file that a word of the command names may have been written since, by this very command.
        inputs = [
            given
            for given in resolved.inputs
            if _public_name(given) in recorded.inputs or given.origin == "declared" or has_failed
        ]
        scope = self._scope(resolved, inputs)
        key = msgspec.json.encode([recorded, sorted(scope.variables)])
        if key not in self._current:
            self._current[key] = self._bound.locked.tracker.current(recorded, scope)
        now = msgspec.structs.replace(self._current[key], build=recorded.build)
        now.inputs = {_public_name(given): self._digest(given.path) for given in inputs}
        now.hooks = {name: self._digest(Path(name).expanduser()) for name in recorded.hooks if name[0] != "$"}
        now.hooks |= self._hook_variables()
        changed = changed_keys(recorded.labelled(), now.labelled())
        if not changed and resolved.recipe and self._bound.builder:
            changed = [f"{what} (in {BUILD})" for what in self._bound.builder.changes(resolved.recipe, recorded.build)]
        return changed

    def _digest(self, path: Path) -> str:
        if not path.is_dir():
            return hash_input(path)
        if path not in self._folder_digests:
            self._folder_digests[path] = hash_input(path)
        return self._folder_digests[path]

    def _scope(self, resolved: ResolvedConfig, inputs: Iterable[Input]) -> Scope:
        """The copies of sources and inputs on the target are not tracked, so the originals are searched for names."""
        environment = self._bound.locked.tracker.inspector.environment
        if self._named_in_sources is None:
            self._named_in_sources = runtime_variables(environment) | self._named_in(self._bound.sources.own.values())
        texts = [*self._program.templates(), *map(as_text, resolved.setting.choices.values())]
        named = variables_named_in(os.fsencode(shlex.join(texts)), environment)
        named |= self._named_in(given.path for given in inputs)
        overridden = set(self._program.env)
        for env in resolved.setting.deps.values():
            overridden.update(env.variables)
        folder = str(self._program.folder) if self._bound.folders.is_users_own else ""
        return Scope(folder, named | self._named_in_sources, overridden)

    def _hook_variables(self) -> dict[str, str]:
        if not self._program.hooks:
            return {}
        modules = self._bound.sources.with_suffix(".py")
        values = recorded_values(self._named_in(modules, on_host=True), os.environ)
        return {f"${name}": value for name, value in values.items()}

    def _named_in(self, paths: Iterable[Path], *, on_host: bool = False) -> set[str]:
        environment = os.environ if on_host else self._bound.locked.tracker.inspector.environment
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


def _public_name(given: Input) -> str:
    return public_path(Path(given.name))


def identity_changes(old: Point, new: Point) -> list[str]:
    """Why two points with the same choices have different identities."""
    changed = [
        f"the {key}" for key in differences([(old, new)]) if key not in ("source", "commit", "clock", "throttled")
    ]
    if old.source.get("hash") != new.source.get("hash"):
        before, after = old.source.get("files"), new.source.get("files")
        edited = changed_keys(before, after) if before and after else []
        changed += edited or ["the program's source"]
    settings = ("repetitions", "warmup", "precision", "max_time", "cool_to", "interleave", "counters")
    changed += [f"--{name.replace('_', '-')}" for name in settings if old.method.get(name) != new.method.get(name)]
    return changed or ["the platform, or what the hooks chose"]
