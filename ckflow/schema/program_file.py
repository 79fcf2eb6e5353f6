"""Reading program.yaml, from a folder or by its program's name."""

import contextlib
import functools
import re
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import msgspec

from ckflow.loading.plugins import BrokenPluginError, FolderGroup, installed_plugins
from ckflow.schema.choices import CONDITIONS, FLAGS, FURTHER_FLAGS, Choice, WrittenChoices, read_choices
from ckflow.schema.documents import read_document, validator
from ckflow.schema.expressions import Expression
from ckflow.schema.json_schema import NOT_EMPTY, Name, WrittenPositive, WrittenWords, written_as
from ckflow.schema.program import (
    DEFAULT_TIMEOUT_S,
    Addition,
    Build,
    Layout,
    Metric,
    Program,
    check_output_glob,
    check_placeholders,
    check_quotes,
    command_words,
    plugins_of,
)
from ckflow.schema.requirement import Requirement, read_requirements
from ckflow.schema.templates import placeholders
from ckflow.schema.values import Scalar, as_text
from ckflow.util.errors import InputError, did_you_mean
from ckflow.util.files import check_name
from ckflow.util.notices import warn_once
from ckflow.util.workspace import Workspace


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


def _with_plugins(own: Program) -> Program:
    """The program with what the plug-ins of its choices declare. One that is broken adds nothing."""
    program = own
    for choice in own.choices.values():
        if not choice.plugins:
            continue
        for name in plugins_of(choice, lambda loaded: loaded).names():
            try:
                program = plugins_of(choice, functools.partial(_with_plugin, own, program, choice, name)).get(name)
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


def _check(program: Program) -> None:
    if not program.command and not program.hooks:
        raise InputError("it has nothing to run.", "Add run: {command: [...]}")
    check_quotes(program.command)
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
        check_quotes(build.command)
        check_placeholders([*build.sources, *build.flags, *command_words(build.command), build.binary], known)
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
