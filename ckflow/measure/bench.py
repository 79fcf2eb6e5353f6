"""One program on one machine: resolves each configuration and gives it its identity."""

import functools
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from shlex import quote
from typing import Any

from ckflow.build.programs import Builder, Built, Recipe
from ckflow.build.sources import folder_files, hash_files, named_files
from ckflow.deps.env import Env
from ckflow.measure.conditions import Conditions
from ckflow.measure.machine import Machine
from ckflow.measure.trial import Setting
from ckflow.model.errors import CkflowError, Crashed, InputError, did_you_mean
from ckflow.model.hashing import hash_file, hash_of
from ckflow.model.hooks import check_hooks
from ckflow.model.method import Method
from ckflow.model.notices import log
from ckflow.model.plugins import explain_exception, load_plugin
from ckflow.model.program import Program
from ckflow.model.templates import fill_command
from ckflow.model.values import Config
from ckflow.opencl import execution
from ckflow.opencl.execution import new_folder
from ckflow.store.winners import Winners


@dataclass(frozen=True)
class Setup:
    setting: Setting
    method: Method
    recipe: Recipe | None
    #: The files that the program needs beside it, by name.
    files: dict[str, Path]
    #: As points record them.
    deps: dict[str, dict[str, Any]]
    source: dict[str, Any]
    identity: str


class Bench:
    def __init__(
        self, program: Program, machine: Machine, device: str = "", envs: Mapping[str, str] | None = None
    ) -> None:
        self.program, self.machine = program, machine
        self._device, self._envs = device, envs or {}
        for role in self._envs.keys() - program.deps.keys():
            raise InputError(
                f"{program.name} has no dependency '{role}'.{did_you_mean(role, program.deps)}",
                f"It has: {', '.join(program.deps) or 'none'}",
            )
        if device and not any("opencl" in requirement.tags for requirement in program.deps.values()):
            raise InputError(f"{program.name} does not depend on OpenCL, so --device would have no effect.")
        self._files = {} if program.is_bare else folder_files(program.folder, machine.workspace)
        shared = [folder_files(program.folder.parent / name, machine.workspace) for name in program.shares]
        self._source_hash = hash_of([hash_files(files) for files in [self._files, *shared]])
        kernels = [path for files in [self._files, *shared] for path in files.values() if path.suffix == ".cl"]
        kernel_source = hash_of(sorted(map(hash_file, kernels)))
        self.winners = functools.cache(lambda device: Winners(machine.workspace, device, kernel_source))
        self._hooks = load_plugin(program.folder / program.hooks, self._source_hash) if program.hooks else None
        check_hooks(self._hooks, program)
        self._builder = program.build and Builder(
            program, program.build, self._files, machine.link, machine.resolver.host
        )
        self._folders: dict[tuple[str, str], str] = {}
        self._named = functools.cache(machine.resolver.named)
        self._note = functools.cache(lambda message: log.info("%s", message))

    def has_hook(self, name: str) -> bool:
        return hasattr(self._hooks, name)

    def call_hook(self, name: str, *arguments: object) -> Any:
        try:
            return getattr(self._hooks, name)(*arguments) if self.has_hook(name) else None
        except CkflowError:
            raise
        except Exception as error:
            raise Crashed(f"the {name} hook raised {explain_exception(error, self.program.folder)}") from error

    def setup(self, config: Config, method: Method) -> Setup:
        Conditions(self.machine, config)  # refuses a clock or cluster that the board lacks
        setting, deps = self._resolve(config)
        if setting.offer and method.tuned:
            setting.winners = self.winners(setting.device)
        self.call_hook("complete", setting)
        recipe = self._builder.recipe(setting.choices, setting.deps) if self._builder else None
        files, source = self._source(setting, recipe)
        identity = hash_of(
            self.program.name,
            source["hash"],
            source.get("command"),
            source.get("build"),
            setting.choices,
            setting.details,
            {role: env.fingerprint for role, env in setting.deps.items()},
            setting.offer and setting.offer.device.key,
            self.platform_key(),
            method.deciding(),
        )
        return Setup(setting, method, recipe, files, deps, source, identity)

    def _resolve(self, config: Config) -> tuple[Setting, dict[str, dict[str, Any]]]:
        chosen: dict[str, Env] = {}
        summaries, offer = {}, None
        for role, template in self.program.deps.items():
            requirement = template.for_config(config)
            named = self._envs.get(role)
            envs = [self._named(named, requirement)] if named else self.machine.resolver.matches(requirement)
            if envs and "opencl" in requirement.tags:
                offer = self.machine.device(envs, self._device)
                envs = [offer.env]
            if envs:
                chosen[role] = envs[0]
            summaries[role] = {**(envs[0].summary() if envs else {"name": "none"}), "asked": str(requirement)}
        return Setting(dict(config), chosen, offer, self._note), summaries

    def _source(self, setting: Setting, recipe: Recipe | None) -> tuple[dict[str, Path], dict[str, Any]]:
        program = self.program
        source: dict[str, Any] = {"hash": self._source_hash}
        files = self._files
        if program.is_bare:
            files = named_files(fill_command(program.command, setting.choices), program.folder)
            patterns = {name: metric.pattern for name, metric in program.metrics.items()}
            source = {"hash": hash_of(list(map(hash_file, files.values())), patterns), "command": program.command}
        elif setting.offer and program.hooks:
            source["hash"] = hash_of(self._source_hash, _runner_hash())
        if recipe:
            source |= {"build": recipe.key, "flags": recipe.flags}
        if problem := [name for name, choice in program.choices.items() if not choice.tune]:
            source["problem"] = problem
        return files, {**source, "folder": public_folder(program.folder)}

    def platform_key(self) -> list[object]:
        features = self.machine.features
        steady = ("core", "cpus", "offline", "max_mhz", "limit_mhz", "governor")
        clusters = [[cluster.get(key) for key in steady] for cluster in features["cpu"]["clusters"]]
        return [features["platform"].get("model"), features["os"], clusters, self.machine.link.target.launcher]

    def build(self, setup: Setup) -> Built | None:
        return self._builder.build(setup.recipe, self.machine.stopwatch) if self._builder and setup.recipe else None

    def working_folder(self, setup: Setup, built: Built | None) -> str:
        """A fresh copy for each run of ckflow, so that what a program writes changes neither source nor cache."""
        link, stopwatch = self.machine.link, self.machine.stopwatch
        if self.program.is_bare and link.transport.is_local:
            return str(self.program.folder)
        files = {name: path for name, path in setup.files.items() if not name.startswith(("/", ".."))}
        original = built.folder if built else link.depot.send_tree(files)
        key = (original, stopwatch.scratch)
        if key not in self._folders:
            folder = new_folder(stopwatch.scratch)
            link.depot.must(f"cp -Rp {quote(original)} {quote(folder)}", f"copy {self.program.name}")
            self._folders[key] = folder
        return self._folders[key]


def public_folder(folder: Path) -> str:
    home = str(Path.home()).rstrip(os.sep)
    return f"~{str(folder).removeprefix(home)}" if home and folder.is_relative_to(home) else str(folder)


@functools.cache
def _runner_hash() -> str:
    """The runner does an OpenCL program's timing, so it counts as part of its source."""
    return hash_files({path.name: path for path in execution.SOURCES.glob("*.[ch]")})
