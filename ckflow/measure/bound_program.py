"""One program on one machine: resolves each configuration and gives it its identity."""

import contextlib
import functools
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ckflow.build.inputs import Input, inputs_of
from ckflow.build.programs import Builder, Built
from ckflow.build.recipes import Recipe, make_recipe
from ckflow.build.sources import hash_files
from ckflow.deps.env import Env
from ckflow.measure.conditions import Conditions
from ckflow.measure.hook_reads import reads_of_hooks
from ckflow.measure.locked_target import LockedTarget
from ckflow.measure.program_sources import ProgramSources
from ckflow.measure.trial import Setting
from ckflow.measure.working_folder import WorkingFolders
from ckflow.model.device import Device
from ckflow.model.errors import CkflowError, Crashed, InputError
from ckflow.model.hashing import hash_of
from ckflow.model.hooks import check_hooks
from ckflow.model.method import Method
from ckflow.model.notices import log
from ckflow.model.plugins import explain_exception, load_plugin
from ckflow.model.program import Program, check_selection, find_program
from ckflow.model.values import Config
from ckflow.opencl import execution
from ckflow.store.storable import as_stored
from ckflow.store.winners import Winners


@dataclass(frozen=True)
class ResolvedConfig:
    setting: Setting
    method: Method
    recipe: Recipe | None
    inputs: list[Input]
    #: As points record them.
    deps: dict[str, dict[str, Any]]
    source: dict[str, Any]
    identity: str


class BoundProgram:
    def __init__(
        self, program: Program, locked: LockedTarget, device: str = "", envs: Mapping[str, str] | None = None
    ) -> None:
        self.program, self.locked = program, locked
        self._device, self._envs = device, envs or {}
        check_selection(program, self._envs, device)
        self.sources = ProgramSources(program, locked.workspace)
        self.folders = WorkingFolders(program, self.sources.own, locked)
        self.winners = functools.cache(self._winners)
        self.hook_reads = reads_of_hooks(program.folder / program.hooks, self.sources.hash)
        self._hooks = None
        if program.hooks:
            self.hook_reads.forget_if_changed()
            with self._watching_hooks([]):
                self._hooks = load_plugin(program.folder / program.hooks, self.sources.hash + self.hook_reads.version)
        check_hooks(self._hooks, program)
        self.builder = None
        if program.build:
            self.builder = Builder(program, self.sources.own, locked.link, locked.build_instruments)
        self._named = functools.cache(locked.resolver.named)
        self._note = functools.cache(lambda message: log.info("%s", message))

    def has_hook(self, name: str) -> bool:
        return hasattr(self._hooks, name)

    def _winners(self, device: Device, program: str) -> Winners | None:
        """Winners belong to the program that was tuned, which is another one for a program with `parts`."""
        workspace, sources = self.locked.workspace, self.sources
        if program != self.program.name:
            try:
                sources = ProgramSources(find_program(workspace, program), workspace)
            except InputError:
                return None
        return Winners(workspace, device, sources.kernel_hash, sources.code)

    def _watching_hooks(self, deps: Iterable[Env]) -> contextlib.AbstractContextManager[None]:
        workspace = self.locked.workspace
        ignored: list[Path | str] = [workspace.cache, workspace.root / "env", workspace.root / "tuned"]
        ignored += self.sources.all.values()
        return self.hook_reads.watching([*ignored, *(env.path for env in deps)])

    def call_hook(self, name: str, setting: Setting, *arguments: object) -> Any:
        if not self.has_hook(name):
            return None
        try:
            with self._watching_hooks(setting.deps.values()):
                return getattr(self._hooks, name)(setting, *arguments)
        except CkflowError:
            raise
        except Exception as error:
            raise Crashed(f"the {name} hook raised {explain_exception(error, self.program.folder)}") from error

    def resolve(self, config: Config, method: Method) -> ResolvedConfig:
        Conditions(self.locked, config)  # refuses a clock or cluster that the board lacks
        setting, deps = self._resolve(config)
        if setting.available and method.tuned:
            setting.winners_of = functools.partial(self.winners, setting.device)
            setting.winners = setting.winners_of(self.program.name)
        inputs = inputs_of(self.program, config, self.sources.own)
        setting.inputs = {given.name: given.path for given in inputs}
        self.call_hook("complete", setting)
        recipe = None
        if self.program.build:
            link, host = self.locked.link, self.locked.resolver.host
            recipe = make_recipe(self.program.build, setting.choices, setting.deps, link, host)
        source = self._source(setting, recipe, inputs)
        identity = hash_of(
            self.program.name,
            source["hash"],
            source.get("command"),
            source.get("build"),
            as_stored(setting.choices),
            as_stored(setting.details),
            {role: env.fingerprint for role, env in setting.deps.items()},
            setting.available and setting.available.device.key,
            self.platform_key(),
            method.deciding(),
        )
        return ResolvedConfig(setting, method, recipe, inputs, deps, source, identity)

    def _resolve(self, config: Config) -> tuple[Setting, dict[str, dict[str, Any]]]:
        chosen: dict[str, Env] = {}
        summaries, available = {}, None
        for role, template in self.program.deps.items():
            requirement = template.for_config(config)
            named = self._envs.get(role)
            envs = [self._named(named, requirement)] if named else self.locked.resolver.matches(requirement)
            if envs and "opencl" in requirement.tags:
                available = self.locked.device(envs, self._device)
                envs = [available.env]
            if envs:
                chosen[role] = envs[0]
            summaries[role] = {**(envs[0].summary() if envs else {"name": "none"}), "asked": str(requirement)}
        return Setting(dict(config), chosen, available, self._note), summaries

    def _source(self, setting: Setting, recipe: Recipe | None, inputs: list[Input]) -> dict[str, Any]:
        program = self.program
        source: dict[str, Any] = {"hash": self.sources.hash}
        if program.is_bare:
            source["command"] = program.command
        elif setting.available and program.hooks:
            source["hash"] = hash_of(self.sources.hash, _runner_hash())
        if self.sources.listed:
            source["files"] = self.sources.listed
        # These let `replay` find the inputs again.
        if added := [name for name, base in program.inputs.items() if program.is_bare or base != program.folder]:
            source["inputs"] = [public_folder(Path(name)) for name in added]
        if inputs and program.called_from and not program.is_bare:
            source["called_from"] = public_folder(program.called_from[0])
        if recipe:
            source |= {"build": recipe.key, "flags": recipe.flags}
        if problem := [name for name, choice in program.choices.items() if not choice.tune]:
            source["problem"] = problem
        return {**source, "folder": public_folder(program.folder)}

    def platform_key(self) -> list[object]:
        features = self.locked.features
        steady = ("core", "cpus", "offline", "max_mhz", "limit_mhz", "governor")
        clusters = [[cluster.get(key) for key in steady] for cluster in features["cpu"]["clusters"]]
        return [features["platform"].get("model"), features["os"], clusters, self.locked.link.target.launcher]

    def build(self, resolved: ResolvedConfig) -> Built | None:
        return self.builder.build(resolved.recipe) if self.builder and resolved.recipe else None


def public_folder(folder: Path) -> str:
    home = str(Path.home()).rstrip(os.sep)
    return f"~{str(folder).removeprefix(home)}" if home and folder.is_relative_to(home) else str(folder)


@functools.cache
def _runner_hash() -> str:
    """The runner does an OpenCL program's timing, so it counts as part of its source."""
    return hash_files({path.name: path for path in execution.SOURCES.glob("*.[ch]")})
