"""One program on one target: resolves each configuration and gives it its identity."""

import functools
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from ckflow.build.from_source import build_env
from ckflow.build.prebuilt import library_inputs
from ckflow.build.programs import Builder, Built
from ckflow.build.recipes import Recipe, make_recipe
from ckflow.deps.env import Env
from ckflow.deps.resolver import Resolver
from ckflow.formats.suites import SUITES
from ckflow.loading.plugins import plugins_reached
from ckflow.measure.compiler_flags import CompilerFlags
from ckflow.measure.conditions import Conditions
from ckflow.measure.drivers import runner_hash
from ckflow.measure.hooks import Hooks
from ckflow.measure.locked_target import LockedTarget
from ckflow.measure.outputs import filled_globs
from ckflow.measure.simulated import counting_deps
from ckflow.measure.trial import Setting, SingleTest
from ckflow.measure.working_folder import WorkingFolders
from ckflow.reuse.identity import identity_of
from ckflow.reuse.inputs import Input, hash_input, inputs_of
from ckflow.reuse.point_reads import Given, PointReads
from ckflow.reuse.shared_files import SharedFiles
from ckflow.reuse.sources import ProgramSources
from ckflow.schema.device import Device
from ckflow.schema.method import SIMULATED, Method
from ckflow.schema.point import FORMAT, Point, new_uid, now
from ckflow.schema.point_parts import CommitFacts, Outputs, PluginUsed, Source
from ckflow.schema.program import check_selection
from ckflow.schema.program_file import find_program
from ckflow.schema.reads import Reads
from ckflow.schema.requests import ProgramSpec
from ckflow.schema.values import Config
from ckflow.store.storable import as_stored, stored_details
from ckflow.transport.link import Link
from ckflow.tuning.winners import Winners
from ckflow.util.errors import InputError
from ckflow.util.hashing import hash_of
from ckflow.util.notices import log
from ckflow.util.privacy import masks_in, public_path
from ckflow.util.version import VERSION


@dataclass(frozen=True)
class ResolvedConfig:
    """A configuration with all that is known of it before it is built or run."""

    setting: Setting
    method: Method
    recipe: Recipe | None
    given: Given
    #: Globs, with the choices filled in.
    outputs: list[str]
    #: As points record them.
    deps: dict[str, dict[str, Any]]
    source: Source
    identity: str

    @property
    def owner(self) -> str:
        """What tells the files that its runs leave from those of others. The method does not."""
        source, deps = self.source, {role: env.fingerprint for role, env in self.setting.deps.items()}
        commit = source.commit if source.revision and source.revision.chosen else ""
        return hash_of(as_stored(self.setting.choices), deps, source.hash, ascii(source.command), source.build, commit)


@dataclass(frozen=True)
class _Build:
    builder: Builder
    recipe: Recipe

    def reads(self) -> Reads:
        return self.builder.reads(self.recipe).reads

    def warnings(self) -> list[str]:
        return self.builder.reads(self.recipe).warnings

    def check_still_there(self, used: Collection[str]) -> None:
        self.builder.check_still_there(self.recipe, used)

    def stamp(self, reads: Reads) -> None:
        self.builder.stamp(self.recipe, reads)

    def changes(self, reads: Reads) -> list[str]:
        return self.builder.changes(self.recipe, reads)


def _for_single_test(method: Method, test: SingleTest) -> Method:
    if method.duration:
        raise InputError(f"--duration cannot go with {test.name}, which decides how long it runs.", test.length_advice)
    if SIMULATED in method.counters:
        raise InputError(f"{SIMULATED} cannot go with {test.name}, which decides how much work it does.")
    if method.purpose:
        raise InputError(
            f"tune cannot go with {test.name}, since each of its many runs would be a whole test.",
            "Tune without it, and then run it with the winner.",
        )
    return msgspec.structs.replace(method, warmup=0, repetitions=method.repetitions or 1)


class BoundProgram:
    """A program with its sources, hooks and builds on one target."""

    def __init__(self, spec: ProgramSpec, locked: LockedTarget) -> None:
        self.program = program = spec.program
        #: Whether --again was given.
        self.again = spec.again
        self._attribution = spec.attribution
        self.locked, self._device, self._envs = locked, spec.device, spec.deps
        check_selection(program, spec.deps, spec.device)
        self.sources = ProgramSources(program, locked.workspace)
        self.folders = WorkingFolders(program, self.sources, locked)
        self._plugins = self._outside_plugins()
        self.hooks = Hooks(program, self.sources, locked.workspace)
        self.reads = PointReads(
            program, self.sources, lambda: locked.tracker, self.hooks.reads, runs_in_place=self.folders.is_users_own
        )
        self.builder = None
        if program.build:
            self.builder = Builder(
                program, self.sources, locked.link, locked.build_instruments, self.shared_files, again=spec.again
            )
        self._flags = CompilerFlags(program, self.sources, locked) if program.takes_compiler_flags else None
        #: The role of each dependency that was built from source, by its folder in the cache.
        self._built_roles: dict[str, str] = {}
        self._winners = functools.cache(self._find_winners)
        self._named = functools.cache(Resolver.named)
        self._note = functools.cache(lambda message: log.info("%s", message))

    def shared_files(self, builder: Link | None = None) -> SharedFiles:
        """What the runs have left on the target, or the builds on the machine that builds."""
        locked, folder = self.locked, self.program.typed_in.resolve()
        key = hash_of(ascii([locked.name, builder and builder.target.name, public_path(folder)]))
        if key not in locked.shared_files:
            tracker = locked.build_instruments(builder)[1] if builder else locked.tracker
            record = locked.workspace.cache / "left" / f"{key}.json"
            locked.shared_files[key] = SharedFiles(tracker.inspector, record, str(folder))
        return locked.shared_files[key]

    def resolve(self, config: Config, method: Method) -> ResolvedConfig:
        if masks := masks_in(dict(config)):
            raise InputError(f"a choice holds the mask of {', '.join(masks)}.", "Give the value itself.")
        Conditions(self.locked, config)  # refuses a clock or cluster that the board lacks
        self.locked.counters(method.perf_counters)  # and a counter
        setting, deps = self._resolve_deps(config)
        for_counting = counting_deps(self.locked, method)
        deps = {role: env.summary() for role, env in for_counting.items()} | deps
        if self._flags:
            self._flags.settle(setting, method)
        if setting.available and method.tuned:
            setting.winners_of = functools.partial(self._winners, setting.device)
            setting.winners = setting.winners_of(self.program.name)
        inputs = inputs_of(self.program, config, self.sources.own)
        setting.inputs = {given.name: given.path for given in inputs}
        self.hooks.reads.inputs.update(given.path for given in inputs)
        self.hooks.call("complete", setting)
        if setting.single_test:
            method = _for_single_test(method, setting.single_test)
        recipe = None
        if self.program.build:
            link, host = self.locked.link, self.locked.resolver.host
            recipe = make_recipe(self.program.build, setting.choices, setting.deps, link, host)
        source = self._source(setting, recipe, inputs)
        # The brief trials of a search keep no files.
        outputs = [] if method.purpose == "search" else filled_globs(self.program.outputs, setting.choices)
        if setting.single_test:
            source.problem += setting.single_test.problem
            outputs = list(dict.fromkeys([*outputs, *setting.single_test.outputs]))
        if outputs:
            source.outputs = Outputs(list(self.program.outputs))
        identity = identity_of(
            self.program,
            source,
            choices=setting.choices,
            details=setting.details,
            deps={**for_counting, **setting.deps},
            device=setting.available.device.key if setting.available else None,
            platform=self.locked.platform_key(),
            method=method,
        )
        build = _Build(self.builder, recipe) if self.builder and recipe else None
        if not self.locked.link.transport.is_local:
            inputs = [*inputs, *library_inputs(inputs)]
        return ResolvedConfig(
            setting=setting,
            method=method,
            recipe=recipe,
            given=Given(setting.choices, setting.deps, inputs, build, setting.opened),
            outputs=outputs,
            deps=deps,
            source=source,
            identity=identity,
        )

    def build(self, resolved: ResolvedConfig) -> Built | None:
        """None for a program that needs no building."""
        if self.builder and resolved.recipe:
            return self.builder.build(resolved.recipe)
        return None

    def default_build(self, resolved: ResolvedConfig) -> Built | None:
        """The build for the same problem, with the default of every choice that `tune` may change."""
        if not self.builder or not self.program.build:
            return None
        config = self.program.defaults() | self._problem(resolved)
        link, host = self.locked.link, self.locked.resolver.host
        return self.builder.build(make_recipe(self.program.build, config, resolved.setting.deps, link, host))

    def problem_key(self, resolved: ResolvedConfig) -> str:
        """The same for configurations that differ only in choices that `tune` may change."""
        setting = resolved.setting
        return hash_of(
            self.sources.hash,
            as_stored(self._problem(resolved)),
            {role: env.fingerprint for role, env in setting.deps.items()},
            [hash_input(given.path) for given in resolved.given.inputs],
            setting.available.device.key if setting.available else None,
            self.locked.platform_key(),
        )

    def _problem(self, resolved: ResolvedConfig) -> dict[str, Any]:
        tunable = {name for name, choice in self.program.choices.items() if choice.tune}
        return {name: value for name, value in resolved.setting.choices.items() if name not in tunable}

    def blank_point(self, resolved: ResolvedConfig) -> Point:
        """A configuration's point before any run, which is what is stored if the target is lost."""
        features = dict(self.locked.features)
        if resolved.setting.available:
            features["gpgpu"] = resolved.setting.available.features()
        return Point(
            format=FORMAT,
            uid=new_uid(),
            identity=resolved.identity,
            created=now(),
            program=self.program.name,
            target=self.locked.name,
            status="target_lost",
            # The reason for a lost link may hold an address or a user name.
            message="the target stopped answering",
            choices=resolved.setting.choices,
            characteristics={},
            features=features,
            deps=resolved.deps,
            source=resolved.source,
            method=resolved.method.used(resolved.method.timeout or self.program.timeout),
            details=stored_details(resolved.setting.details),
        )

    def _find_winners(self, device: Device, name: str) -> Winners | None:
        """Winners belong to the program that was tuned, which is another one for a program with `parts`."""
        workspace, program, sources = self.locked.workspace, self.program, self.sources
        if name != program.name:
            try:
                program = find_program(workspace, name)
                sources = ProgramSources(program, workspace)
            except InputError:
                return None
        return Winners.of_kernels(workspace, device, program, sources)

    def _resolve_deps(self, config: Config) -> tuple[Setting, dict[str, dict[str, Any]]]:
        chosen: dict[str, Env] = {}
        summaries: dict[str, dict[str, Any]] = {}
        available = None
        for role, requirement in self.program.requirements(config).items():
            resolver = self.locked.host_resolver if requirement.on_host else self.locked.resolver
            if role in self._envs:
                envs = [self._named(resolver, self._envs[role], requirement)]
            else:
                envs = resolver.matches(requirement)
            summaries[role] = {"name": "none"}
            if envs:
                chosen[role] = envs[0]
                if "opencl" in requirement.tags:
                    available = self.locked.device(envs, self._device)
                    chosen[role] = available.env
                summaries[role] = chosen[role].summary()
            summaries[role]["asked"] = str(requirement)
            if requirement.decides_scores:
                summaries[role]["decides_scores"] = True
            if condition := self.program.condition_of(role):
                summaries[role]["when"] = condition
        compiler = next((env for env in chosen.values() if "compiler" in env.tags), None)
        for role, env in chosen.items():
            if env.build:
                on_host = self.program.requirements(config)[role].on_host
                resolver = self.locked.host_resolver if on_host else self.locked.resolver
                chosen[role] = build_env(resolver, env, self.locked.build_stopwatch, None if on_host else compiler)
                summaries[role] |= chosen[role].summary()
                self._built_roles[chosen[role].path] = role
        return Setting(dict(config), chosen, available, self._note), summaries

    def _without_cache_paths(self, flag: str) -> str:
        """A folder in the cache differs between machines, so it would look like a difference between points."""
        for path, role in self._built_roles.items():
            flag = flag.replace(path, f"{{{role}}}")
        return flag

    def _outside_plugins(self) -> list[PluginUsed]:
        used = list(self.locked.link.plugins)
        if self.program.results and not (suite := SUITES.plugin(self.program.results)).is_bundled:
            used.append(PluginUsed.of(suite))
        if self.program.hooks:
            for plugin in plugins_reached(self.sources.with_suffix(".py")):
                used.append(msgspec.structs.replace(PluginUsed.of(plugin), kind="hooks", name=plugin.distribution))
        return used

    def _picked_plugins(self, choices: Config) -> list[PluginUsed]:
        plugins = [addition.plugin() for addition in self.program.picked(choices)]
        return [PluginUsed.of(plugin) for plugin in plugins if not plugin.is_bundled]

    def _source(self, setting: Setting, recipe: Recipe | None, inputs: list[Input]) -> Source:
        program = self.program
        source = Source(
            ckflow=VERSION,
            measured_by=self._attribution.measured_by,
            job_url=self._attribution.job_url,
            hash=self.sources.hash,
            folder=public_path(program.typed_in),
            results=program.results,
            plugins=[*self._plugins, *self._picked_plugins(setting.choices)],
            problem=[name for name, choice in program.choices.items() if not choice.tune and choice.problem],
        )
        if program.is_bare:
            source.command = str(program.command)
        elif program.hooks and any("opencl" in need.tags for need in program.deps.values()):
            source.hash = hash_of(self.sources.hash, runner_hash())
        if program.live_hooks:
            source.hash = hash_of(source.hash, program.live_hooks.source_hash)
        source.files = self.sources.keep_hashes(source.hash)
        # These two let `replay` find the inputs again.
        for name, base in program.inputs.items():
            if program.is_bare or base != program.typed_in:
                source.inputs.append(public_path(Path(name)))
        if inputs and program.called_from and not program.is_bare:
            source.called_from = public_path(program.called_from[0])
        if recipe:
            source.build = recipe.key
            source.flags = [self._without_cache_paths(flag) for flag in recipe.flags]
        if program.is_copied and program.build:
            source.build_command = str(program.build.command)
        if revision := program.revision:
            source.commit, source.dirty = revision.commit, revision.dirty
            source.revision = msgspec.convert(revision, CommitFacts, from_attributes=True)
        return source
