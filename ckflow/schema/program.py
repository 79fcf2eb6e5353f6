"""A program: a folder with program.yaml, or a bare command."""

import contextlib
import functools
import re
import shlex
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import Annotated, Any, ClassVar, Literal

import msgspec

from ckflow.loading.plugins import BrokenPluginError, FolderGroup, Plugin, PluginGroup, installed_plugins
from ckflow.schema.choices import CONDITIONS, FLAGS, FURTHER_FLAGS, Choice, DefaultFlags, WrittenChoices, read_choices
from ckflow.schema.documents import read_document, validator
from ckflow.schema.expressions import Expression
from ckflow.schema.json_schema import NOT_EMPTY, Name, WrittenPositive, WrittenWords, written_as
from ckflow.schema.requirement import Requirement, read_requirements
from ckflow.schema.templates import needs_shell, placeholders
from ckflow.schema.values import Config, Scalar, as_text
from ckflow.util.errors import InputError, did_you_mean
from ckflow.util.files import check_name
from ckflow.util.git import Revision
from ckflow.util.notices import warn_once
from ckflow.util.shell import has_open_quote
from ckflow.util.workspace import Workspace

DEFAULT_TIMEOUT_S = 600.0
Command = str | list[str]


class Metric(msgspec.Struct, frozen=True):
    """A figure that a program reports, as program.yaml declares it."""

    unit: str = ""
    better: Literal["lower", "higher"] | None = None
    pattern: str = ""
    optional: bool = False
    #: Whether measuring again would give the same value, as it would for an accuracy or a size.
    exact: bool = False
    #: The tails to store and to show by default. The others can always be asked for.
    tails: tuple[Literal["p90", "p95", "p99"], ...] = ()
    help: str = ""
    #: For a score that is a share of some cases: the metric that counts them.
    out_of: str = ""
    #: False keeps `tune` from comparing an exact metric that has no direction with the default's.
    checksum: bool = True

    @property
    def is_checksum(self) -> bool:
        return self.exact and self.checksum and not self.better


class Layout(msgspec.Struct, frozen=True):
    """The columns of a kind of CSV file, and the choices that follow from them."""

    columns: Annotated[list[str], NOT_EMPTY]
    set: dict[Name, Scalar] = {}


class Build(msgspec.Struct, frozen=True):
    """The `build` section of program.yaml: sources for ckflow to compile, or a command that builds."""

    exactly_one_of: ClassVar[tuple[str, ...]] = ("sources", "command")

    sources: Annotated[list[str], NOT_EMPTY] = []
    flags: Annotated[list[str], written_as(list[Scalar])] = []
    #: Choices that are macros. One that is true has no value, and one that is false is not defined.
    defines: list[Name] = []
    command: Annotated[Command, written_as(WrittenWords | str)] = []
    binary: str = ""
    #: Whether a cross-compiled binary is linked statically, so that it starts whatever the board's C library.
    static: bool = True


class RunSection(msgspec.Struct, frozen=True):
    """The `run` section of program.yaml."""

    command: WrittenWords | str | None = None
    env: dict[Name, Scalar] = {}
    timeout: WrittenPositive = DEFAULT_TIMEOUT_S


class ProgramFile(msgspec.Struct, frozen=True):
    """The keys of program.yaml, from which `read_program` makes a Program."""

    name: str | None = None
    description: str = ""
    deps: Annotated[dict[str, Any], written_as(dict[Name, Requirement])] = {}
    choices: Annotated[dict[str, Any], written_as(WrittenChoices)] = {}
    constraints: list[str] = []
    build: Annotated[dict[str, Any], written_as(Build)] = {}
    run: RunSection = msgspec.field(default_factory=RunSection)
    metrics: dict[Name, Metric] = {}
    results: str = ""
    inputs: list[Annotated[str, NOT_EMPTY]] = []
    outputs: list[Annotated[str, NOT_EMPTY]] = []
    hooks: str = ""
    shares: list[str] = []
    settings_version: Annotated[int, msgspec.Meta(ge=1)] | None = None
    tables: list[Layout] = []


class Addition(msgspec.Struct, frozen=True):
    """A plug-in that one of a program's choices can pick, and the names that it has added to the program."""

    choice: Choice
    name: str
    roles: tuple[str, ...] = ()
    choices: tuple[str, ...] = ()
    #: If it cannot be used: why, and what to do.
    fault: tuple[str, str] | None = None

    def is_picked(self, config: Config) -> bool:
        """Whether a configuration uses it."""
        value = as_text(config.get(self.choice.name, ""))
        if self.choice.by_suffix:
            return Path(value).suffix.lower() == f".{self.name}"
        return value == self.name

    def plugin(self) -> Plugin:
        """Its entry point on this machine."""
        return _group(self.choice, lambda loaded: loaded).plugin(self.name)


class Program(msgspec.Struct, frozen=True):
    """A benchmark: its choices and dependencies, and how to build and run it."""

    name: str
    folder: Path
    command: Command = []
    description: str = ""
    deps: dict[str, Requirement] = {}
    choices: dict[str, Choice] = {}
    constraints: list[str] = []
    build: Build | None = None
    env: dict[str, str] = {}
    timeout: float = DEFAULT_TIMEOUT_S
    metrics: dict[str, Metric] = {}
    hooks: str = ""
    #: Folders beside this one that the hooks import from. They count as its source.
    shares: list[str] = []
    #: Its winners last as long as this number. Without one, they last as long as its own kernels and hooks.
    settings_version: int | None = None
    tables: list[Layout] = []
    #: Files and folders that its runs read, each with the folder that a relative path starts from.
    inputs: dict[str, Path] = {}
    #: Globs for the files to keep from each point's last run.
    outputs: list[str] = []
    #: Where a choice may name a file: the experiment file's folder, and that in which ckflow was called.
    called_from: list[Path] = []
    #: Where inputs really are, by name, on a machine that has been sent copies of them.
    moved_inputs: dict[str, Path] = {}
    #: A bare command runs in the folder where it was typed, and that folder is not its source.
    is_bare: bool = False
    #: For a bare command with a build or commits: `folder` is its source after all, and it runs in a copy.
    is_copied: bool = False
    #: Where in `folder` that command was typed.
    subfolder: str = ""
    #: The format of a suite's results. Empty for a program with one result.
    results: str = ""
    #: An object whose methods are the hooks, for a program that exists only in memory.
    live_hooks: Any = None
    revision: Revision | None = None
    #: For a commit's files: a hash of how they differ from what git stores, as filters make them. Empty if they do not.
    tree_changes: str = ""
    #: What each point must say of its commit or its files.
    tree_warnings: tuple[str, ...] = ()
    #: The user's own folder, where `folder` holds a commit's files or a translation.
    home: Path | None = None
    #: The plug-ins of the choices that have some. What they declare is among `deps`, `choices` and `metrics`.
    additions: list[Addition] = []

    @property
    def takes_compiler_flags(self) -> bool:
        """Whether its choice `flags` reaches the compiler as separate words, so that `tune` can search them."""
        return self.build is not None and FLAGS in self.choices and f"{{{FLAGS}}}" in self.build.flags

    @property
    def has_sources(self) -> bool:
        return self.is_copied or not self.is_bare

    @property
    def typed_in(self) -> Path:
        """The user's folder that a point names, for `replay`."""
        return self.home or self.folder / self.subfolder

    @property
    def chosen_commit(self) -> str:
        """The commit whose files it has, if --commits chose one."""
        return self.revision.commit if self.revision and self.revision.chosen else ""

    def defaults(self) -> dict[str, Scalar]:
        """The default of each choice that has one."""
        defaults = {name: choice.default for name, choice in self.choices.items() if choice.default is not None}
        if self.takes_compiler_flags and isinstance(defaults.get(FLAGS), str):
            defaults[FLAGS] = DefaultFlags(defaults[FLAGS])
        return defaults

    def requirements(self, config: Config) -> dict[str, Requirement]:
        """What one configuration depends on, by role."""
        needed = {}
        unused = {role for addition in self.additions for role in addition.roles}
        for addition in self.picked(config):
            unused -= set(addition.roles)
        for role, template in self.deps.items():
            if role in unused:
                continue
            if not template.when or Expression(template.when, self.choices).holds({**self.defaults(), **config}):
                needed[role] = template.for_config(config)
        return needed

    def condition_of(self, role: str) -> str:
        """In words, when a dependency is needed. Empty if it always is."""
        users = [f"{one.choice.name} is {one.name}" for one in self.additions if role in one.roles]
        return " or ".join(users) or self.deps[role].when

    def picked(self, config: Config) -> list[Addition]:
        """The plug-ins that a configuration uses. A broken one is an error."""
        if not self.additions:
            return []
        whole = {**self.defaults(), **config}
        picked = [addition for addition in self.additions if addition.is_picked(whole)]
        for addition in picked:
            if addition.fault:
                raise BrokenPluginError(*addition.fault)
        return picked

    def warn_of_broken_plugins(self, configs: Sequence[Config] = ()) -> None:
        """Warn of each, unless one of these configurations picks it: that is an error, and is said then."""
        for addition in self.additions:
            if addition.fault and not any(map(addition.is_picked, configs)):
                warn_once(" ".join(addition.fault))

    def without_unused(self, config: Config) -> dict[str, Scalar]:
        """A configuration less the choices of the plug-ins that it does not use."""
        unused = {name for addition in self.additions for name in addition.choices}
        for addition in self.picked(config):
            unused -= set(addition.choices)
        return {name: value for name, value in config.items() if name not in unused}

    def templates(self) -> list[str]:
        """The words of the command and the values of its variables: all that may hold placeholders."""
        return [*_words(self.command), *self.env.values()]


def _words(command: Command) -> list[str]:
    return [command] if isinstance(command, str) else command


def _text(given: Any) -> Any:
    return given if isinstance(given, str) else [as_text(word) for word in given]


def read_program(folder: Path) -> Program:
    """The program whose program.yaml is in this folder."""
    path = folder / "program.yaml"
    document = read_document(path, "program")
    try:
        program = _from_file(msgspec.convert(document, ProgramFile), folder.resolve())
        _check(program)
    except msgspec.ValidationError as error:
        raise InputError(f"{path}: {error}.") from None
    except InputError as error:
        raise InputError(f"{path}: {error.message}", error.fix) from None
    return _with_flags_choice(_with_plugins(program))


def _group(choice: Choice, check: Callable[[object], Any]) -> PluginGroup[Any]:
    return PluginGroup(choice.plugins, choice.plugins.rpartition(".")[2].removesuffix("s"), check)


def _with_plugins(own: Program) -> Program:
    """The program with what the plug-ins of its choices declare. One that is broken adds nothing."""
    program = own
    for choice in own.choices.values():
        if not choice.plugins:
            continue
        for name in _group(choice, lambda loaded: loaded).names():
            try:
                program = _group(choice, functools.partial(_with_plugin, own, program, choice, name)).get(name)
            except BrokenPluginError as error:
                broken = Addition(choice, name, fault=(error.message, error.fix))
                program = msgspec.structs.replace(program, additions=[*program.additions, broken])
    return program


def _with_plugin(own: Program, program: Program, choice: Choice, name: str, plugin: object) -> Program:
    """`program` with one more plug-in, whose `deps`, `choices` and `metrics` are written as in program.yaml.

    `own` is the program before any plug-in. What it has itself stays its own, and so applies to every point.
    """
    sections = {key: getattr(plugin, key, {}) for key in ("deps", "choices", "metrics")}
    document = msgspec.json.decode(msgspec.json.encode(sections))
    for error in validator("program").iter_errors(document):
        raise TypeError(f"{error.json_path.removeprefix('$.')}: {error.message}")
    deps = read_requirements(document["deps"])
    choices = read_choices(document["choices"])
    metrics = {}
    for key, fields in document["metrics"].items():
        metrics[key] = msgspec.convert({**fields, "optional": True}, Metric)
    addition = Addition(
        choice,
        name,
        roles=tuple(role for role in deps if role not in own.deps),
        choices=tuple(key for key in choices if key not in own.choices),
    )
    picking = program.choices[choice.name]
    if not choice.by_suffix and name not in picking.values:
        picking = msgspec.structs.replace(picking, values=[*picking.values, name])
    program = msgspec.structs.replace(
        program,
        deps=_joined(program.deps, deps),
        choices=_joined({**program.choices, choice.name: picking}, choices, after=choice.name),
        # The program's first metric is its main one, and a plug-in's say more than the rest.
        metrics=_joined(program.metrics, metrics, after=next(iter(program.metrics), "")),
        additions=[*program.additions, addition],
    )
    _check(program)
    return program


def _joined(known: Mapping[str, Any], added: Mapping[str, Any], after: str = "") -> dict[str, Any]:
    """Both in one, with `added` after the key `after` or at the end. A name may be shared only with one meaning."""
    for name, declared in added.items():
        if known.get(name, declared) != declared:
            raise TypeError(f"it declares '{name}', which the program or another plug-in has with another meaning")
    joined = {}
    for name, declared in known.items():
        joined[name] = declared
        if name == after:
            joined.update(added)
    return {**joined, **added}


def _with_flags_choice(program: Program) -> Program:
    """A compiled program that has nothing called `flags` gets that choice, after the flags that it lists."""
    build = program.build
    if not build or not (build.sources or build.flags) or FLAGS in {*program.choices, *program.deps, *program.metrics}:
        return program
    build = msgspec.structs.replace(build, flags=[*build.flags, f"{{{FLAGS}}}"])
    return msgspec.structs.replace(program, build=build, choices={**program.choices, FLAGS: FURTHER_FLAGS})


def _read_build(section: Mapping[str, Any]) -> Build:
    fields = dict(section)
    for key in fields.keys() & {"flags", "command"}:
        fields[key] = _text(fields[key])
    return Build(**fields)


def _from_file(file: ProgramFile, folder: Path) -> Program:
    deps = read_requirements(file.deps)
    build = _read_build(file.build) if file.build else None
    if build and build.sources and "compiler" not in deps:
        is_c = all(source.endswith((".c", ".S", ".s")) for source in build.sources)
        deps["compiler"] = Requirement(("compiler", "lang-c" if is_c else "lang-cpp"))
    command = file.run.command
    if command is None:
        command = ["{binary}"] if build else []
    return Program(
        name=folder.name if file.name is None else file.name,
        folder=folder,
        command=_text(command),
        description=file.description,
        deps=deps,
        choices=read_choices(file.choices),
        constraints=file.constraints,
        build=build,
        env={name: as_text(value) for name, value in file.run.env.items()},
        timeout=float(file.run.timeout),
        metrics=file.metrics,
        results=file.results,
        tables=file.tables,
        inputs=dict.fromkeys(file.inputs, folder),
        outputs=[check_output_glob(text) for text in file.outputs],
        hooks=file.hooks,
        settings_version=file.settings_version,
        shares=[check_name(name, "a folder beside the program") for name in file.shares],
    )


def bare_command(command: str, choices: Iterable[str], folder: Path) -> Program:
    """The program that stands for a command given with --command."""
    _check_quotes(command)
    program = Program("command", folder, command, choices={name: Choice(name) for name in choices}, is_bare=True)
    unknown = placeholders(command) - set(program.choices)
    if unknown:
        name = min(unknown)
        raise InputError(
            f"the command uses {{{name}}}, which has no value.{did_you_mean(name, program.choices)}",
            f"Give it one with -s {name}=..., or write {{{{{name}}}}} for the text itself.",
        )
    return program


def _check_quotes(command: Command) -> None:
    if not isinstance(command, str):
        return
    try:
        words = shlex.split(command)
    except ValueError as error:
        # shlex takes an apostrophe in a comment or a here-document for a quote. The shell does not.
        if needs_shell(command) and not has_open_quote(command):
            return
        raise InputError(f"cannot read the command {command!r}: {str(error).lower()}.") from None
    if not words:
        raise InputError("the command is empty.")


def _check(program: Program) -> None:
    if not program.command and not program.hooks:
        raise InputError("it has nothing to run.", "Add run: {command: [...]}")
    _check_quotes(program.command)
    for text in program.constraints:
        Expression(text, program.choices)
    taken = program.choices.keys() & {"binary", "program_dir", *CONDITIONS, *program.deps, *program.metrics}
    if taken:
        raise InputError(f"'{min(taken)}' cannot name a choice, because it already names something else.")
    for choice in program.choices.values():
        if choice.opens is True and not choice.by_suffix:
            raise InputError(f"{choice.name} does not say which files it opens.", "List their suffixes: opens: [abc]")
    for requirement in program.deps.values():
        if requirement.when:
            Expression(requirement.when, program.choices)
        check_placeholders([*requirement.tags, requirement.version], program.choices)
    check_placeholders([*program.inputs, *program.outputs], program.choices)
    for layout in program.tables:
        check_placeholders([f"{{{name}}}" for name in layout.set], program.choices)
        check_placeholders(map(as_text, layout.set.values()), layout.columns)
    known = [*program.choices, *program.deps, "program_dir"]
    if build := program.build:
        _check_quotes(build.command)
        check_placeholders([*build.sources, *build.flags, *_words(build.command), build.binary], known)
        check_placeholders([f"{{{name}}}" for name in build.defines], program.choices)
        if build.sources or build.binary:
            known.append("binary")
        elif any("binary" in placeholders(template) for template in program.templates()):
            raise InputError("{binary} is not known.", "Name the file that the build makes: build: {binary: NAME}")
    # Hooks may supply further names.
    if not program.hooks:
        check_placeholders(program.templates(), known)
    for name, metric in program.metrics.items():
        if metric.out_of and metric.out_of not in program.metrics:
            raise InputError(f"metrics.{name}.out_of: there is no metric '{metric.out_of}'.")
        try:
            if metric.pattern and re.compile(metric.pattern).groups != 1:
                raise re.error("it needs exactly one (group), around the number")
        except re.error as error:
            raise InputError(f"metrics.{name}.pattern: {error}.") from None


def check_placeholders(templates: Iterable[str], known: Iterable[str]) -> None:
    """Refuse a {name} in the templates that is not among the known names."""
    unknown = set().union(*map(placeholders, templates)) - set(known)
    if unknown:
        name = min(unknown)
        raise InputError(
            f"{{{name}}} is not a choice.{did_you_mean(name, known)}",
            f"Declare it under choices, or write {{{{{name}}}}} for the text itself.",
        )


def check_output_glob(text: str) -> str:
    """The glob in its plainest form, if it stays within the working folder."""
    path = PurePosixPath(text)
    if not path.parts or path.is_absolute() or path.parts[0] == "~" or ".." in path.parts or not text.isprintable():
        raise InputError(
            f"the output {text!r} does not name files inside the run's working folder.",
            "Give a relative path or glob without '..', such as trace.json or 'logs/*.txt'.",
        )
    return str(path)


def check_selection(program: Program, roles: Iterable[str], device: str) -> None:
    """Refuse a --dep or --device that the program has no use for."""
    for role in roles:
        if role not in program.deps:
            raise InputError(
                f"{program.name} has no dependency '{role}'.{did_you_mean(role, program.deps)}",
                f"It has: {', '.join(program.deps) or 'none'}",
            )
    if device and not any("opencl" in requirement.tags for requirement in program.deps.values()):
        raise InputError(f"{program.name} does not depend on OpenCL, so --device would have no effect.")


def program_folders(workspace: Workspace) -> dict[str, Path]:
    """The folder of every program by name: those of plug-ins, and the workspace's own, which win."""
    own = [path.parent for path in sorted(workspace.root.glob("programs/*/program.yaml"))]
    return PROGRAMS.folders() | {_listed_name(folder): folder for folder in own}


def _listed_name(folder: Path) -> str:
    """A folder that Python imports from has _ for the - in its program's name."""
    with contextlib.suppress(InputError):
        if "_" in folder.name:
            name = read_program(folder).name
            if name.replace("-", "_") == folder.name:
                return name
    return folder.name


PROGRAMS = FolderGroup("ckflow.programs", "program", "program.yaml", read_program, _listed_name)


def find_program(workspace: Workspace, name: str, relative_to: Path = Path()) -> Program:
    """The program with this name, or in this folder. A name wins, and ./NAME means the folder."""
    folders = program_folders(workspace)
    if name in folders:
        return read_program(folders[name])
    folder = relative_to / Path(name).expanduser()
    if folder.name == "program.yaml":
        folder = folder.parent
    if (folder / "program.yaml").is_file():
        return read_program(folder)
    if folder.is_dir():
        raise InputError(f"{folder.resolve()} has no program.yaml.", "Start one: ckflow add program NAME")
    raise InputError(
        f"there is no program '{name}'.{did_you_mean(name, folders)}", "See them all: ckflow show programs"
    )


def openers_by_suffix(workspace: Workspace) -> dict[str, list[tuple[str, str]]]:
    """For a suffix such as .abc, the name of each program that opens such files, and that of its choice."""
    openers: dict[str, dict[str, str]] = defaultdict(dict)
    # A workspace's copy of a program opens what the original does, though it may be older than `opens`.
    for name, folder in [*PROGRAMS.folders().items(), *program_folders(workspace).items()]:
        if b"opens" not in (folder / "program.yaml").read_bytes():
            continue  # spares the parsing
        try:
            choices = read_program(folder).choices
        except InputError as error:
            warn_once(f"skipped: {error.message}")
            continue
        for choice in choices.values():
            for suffix in _opened_suffixes(choice):
                openers[f".{suffix.lower().lstrip('.')}"][name] = choice.name
    return {suffix: list(programs.items()) for suffix, programs in openers.items()}


def _opened_suffixes(choice: Choice) -> list[str]:
    if choice.opens is True:
        return [plugin.name for plugin in installed_plugins() if plugin.entry.group == choice.plugins]
    return choice.opens or []
