"""A program: a folder with program.yaml, or a bare command."""

import shlex
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path, PurePosixPath
from typing import Annotated, Any, ClassVar, Literal

import msgspec

from ckflow.loading.plugins import BrokenPluginError, Plugin, PluginGroup
from ckflow.schema.choices import FLAGS, Choice, DefaultFlags
from ckflow.schema.expressions import Expression
from ckflow.schema.json_schema import NOT_EMPTY, Name, WrittenWords, written_as
from ckflow.schema.requirement import Requirement
from ckflow.schema.templates import needs_shell, placeholders
from ckflow.schema.values import Config, Scalar, as_text
from ckflow.util.errors import InputError, did_you_mean
from ckflow.util.git import Revision
from ckflow.util.notices import warn_once
from ckflow.util.shell import has_open_quote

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
    #: False says that the values within a run are of different work, so that a trend in them is no slowdown.
    same_work: bool = True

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
        return plugins_of(self.choice, lambda loaded: loaded).plugin(self.name)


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
        # Two choices may offer the same plug-in.
        errors = {addition.fault for addition in self.additions if any(map(addition.is_picked, configs))}
        for addition in self.additions:
            if addition.fault and addition.fault not in errors:
                warn_once(" ".join(addition.fault))

    def without_unused(self, config: Config) -> dict[str, Scalar]:
        """A configuration less the choices of the plug-ins that it does not use."""
        unused = {name for addition in self.additions for name in addition.choices}
        for addition in self.picked(config):
            unused -= set(addition.choices)
        return {name: value for name, value in config.items() if name not in unused}

    def templates(self) -> list[str]:
        """The words of the command and the values of its variables: all that may hold placeholders."""
        return [*command_words(self.command), *self.env.values()]


def command_words(command: Command) -> list[str]:
    """A list's words, or shell text as one."""
    return [command] if isinstance(command, str) else command


def plugins_of(choice: Choice, check: Callable[[object], Any]) -> PluginGroup[Any]:
    """The plug-ins that a choice can pick. `check` is given each as it is loaded."""
    return PluginGroup(choice.plugins, choice.plugins.rpartition(".")[2].removesuffix("s"), check)


def bare_command(command: str, choices: Iterable[str], folder: Path) -> Program:
    """The program that stands for a command given with --command."""
    check_quotes(command)
    program = Program("command", folder, command, choices={name: Choice(name) for name in choices}, is_bare=True)
    unknown = placeholders(command) - set(program.choices)
    if unknown:
        name = min(unknown)
        raise InputError(
            f"the command uses {{{name}}}, which has no value.{did_you_mean(name, program.choices)}",
            f"Give it one with -s {name}=..., or write {{{{{name}}}}} for the text itself.",
        )
    return program


def check_quotes(command: Command) -> None:
    """Refuse a command that is empty, or whose quotes do not match."""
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
