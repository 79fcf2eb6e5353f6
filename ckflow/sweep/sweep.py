"""A sweep: a program, the configurations to measure, and how. It comes from a file, from flags, or both."""

import dataclasses
import functools
import itertools
import math
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from ckflow.analysis.history.commits import COMMIT
from ckflow.execute.targets import DispatchOptions
from ckflow.formats.programs import open_program
from ckflow.formats.suites import SUITES
from ckflow.measure.hooks import Hooks
from ckflow.reuse.sources import ProgramSources
from ckflow.schema.attribution import Attribution
from ckflow.schema.choices import CONDITIONS, find_choice
from ckflow.schema.documents import read_document
from ckflow.schema.expressions import Expression
from ckflow.schema.method import Method, read_wait
from ckflow.schema.program import Program, check_output_glob, check_placeholders
from ckflow.schema.program_file import openers_by_suffix, program_folders
from ckflow.schema.requests import ProgramSpec
from ckflow.schema.templates import placeholders
from ckflow.schema.values import MAX_CONFIGURATIONS, Config, Scalar, key_of, split_list
from ckflow.sweep.cases import read_cases
from ckflow.sweep.commands import command_program, with_results
from ckflow.sweep.commits import program_at, repository_of, with_current_commit
from ckflow.sweep.method import merged_settings, read_method
from ckflow.sweep.request import Given, Request
from ckflow.util.errors import InputError, Unsupported
from ckflow.util.git import Revision, chosen_revisions
from ckflow.util.notices import count, log
from ckflow.util.workspace import Workspace

_YAML = (".yaml", ".yml")
Axes = dict[str, Sequence[Scalar]]


@dataclass(frozen=True)
class Sweep:
    """A program, the configurations to measure, and where and how."""

    program: Program
    #: The values given for some choices. Each case is one product of them.
    cases: list[Axes]
    constraints: list[Expression]
    method: Method
    targets: list[str]
    device: str
    #: For some roles, the envs to measure with.
    deps: dict[str, list[str]]
    name: str
    columns: list[str]
    #: The commits to measure, and what gives the program at one.
    revisions: Sequence[Revision]
    program_at: Callable[[Revision], Program]
    #: The program's `select` hook.
    select: Callable[[Config], dict[str, Scalar]] = dict
    #: Whether nothing is taken from the cache of builds. Commits' files are always written again.
    again: bool = False
    attribution: Attribution = dataclasses.field(default_factory=Attribution.asked)
    #: The longest wait for a board that is in use. None is no limit.
    wait_s: float | None = None

    def with_wait(self, options: DispatchOptions) -> DispatchOptions:
        """The options with its limit on waiting, which may come from an experiment file."""
        return dataclasses.replace(options, wait_s=self.wait_s)

    def specs(self) -> list[ProgramSpec]:
        """The program at each commit, with each combination of the envs."""
        specs = []
        for program in [self.program_at(revision) for revision in self.revisions] or [self.program]:
            for envs in itertools.product(*self.deps.values()):
                deps = dict(zip(self.deps, envs, strict=True))
                specs.append(ProgramSpec(program, self.device, deps, self.again, self.attribution))
        return specs

    def swept_keys(self) -> list[str]:
        """What varies besides the choices."""
        roles = [role for role, envs in self.deps.items() if len(envs) > 1]
        return [COMMIT, *roles] if len(self.revisions) > 1 else roles

    def spec(self) -> ProgramSpec:
        """The program with its envs, where only choices may vary."""
        if swept := self.swept_keys():
            flag = "--commits" if swept[0] == COMMIT else f"--dep {swept[0]}"
            raise InputError(f"only run can sweep {flag}.", "Give one value, and repeat the command for each.")
        return self.specs()[0]

    def allows(self, config: Config) -> bool:
        return all(constraint.holds(config) for constraint in self.constraints)

    def admit(self, config: Config) -> Config | None:
        """The configuration to measure for this one, or None if it is left out."""
        try:
            return self.select(config) if self.allows(config) else None
        except Unsupported:
            return None

    def configs(self) -> list[dict[str, Scalar]]:
        """The distinct configurations that the constraints and the `select` hook leave."""
        size = sum(math.prod(map(len, case.values())) for case in self.cases)
        _check_size(size * math.prod(map(len, self.deps.values())) * max(len(self.revisions), 1))
        defaults, distinct = self.program.defaults(), {}
        for case in self.cases:
            for values in itertools.product(*case.values()):
                config = defaults | dict(zip(case, values, strict=True))
                distinct[key_of(config)] = config
        allowed = [config for config in distinct.values() if self.allows(config)]
        if not allowed:
            first = next(iter(distinct.values()))
            broken = next(constraint for constraint in self.constraints if not constraint.holds(first))
            raise InputError(f"no configuration meets the constraints, such as {broken.text!r}.")
        if len(allowed) < len(distinct):
            log.info("the constraints leave %d of %d configurations", len(allowed), len(distinct))
        self.program.warn_of_broken_plugins(allowed)
        return self._selected(allowed)

    def _selected(self, configs: Sequence[Config]) -> list[dict[str, Scalar]]:
        selected, reasons = {}, []
        for config in configs:
            try:
                chosen = self.select(config)
                selected[key_of(chosen)] = chosen
            except Unsupported as reason:
                reasons.append(reason.message)
        if not selected:
            raise InputError(f"there is nothing to measure: {reasons[0]}")
        for message, times in Counter(reasons).items():
            log.info("left out %s: %s", count(times, "configuration"), message)
        return list(selected.values())


def make_sweep(workspace: Workspace, request: Request) -> Sweep:
    """The sweep that a request means, with everything checked that needs no target."""
    if bool(request.program) == bool(request.command):
        raise InputError("give one thing to run: a program, an experiment file, or --command.", "Try: ckflow run sum")
    if spelled_out := _request_for_file(workspace, request):
        return dataclasses.replace(make_sweep(workspace, spelled_out), name=Path(request.program).stem)
    path = _experiment_file(workspace, request.program)
    document = read_document(path, "experiment") if path else {}
    folder = path.parent.resolve() if path else request.folder or Path.cwd()
    given: list[Given] = []
    for case in document.get("cases") or [{}]:
        given.append({**document.get("choices", {}), **case, **request.choices})
    commits = request.commits or document.get("commits", "")
    program = _program(workspace, request, document, given, folder, has_commits=bool(commits))
    revisions = []
    if commits:
        revisions = chosen_revisions(
            repository_of(program), split_list(commits) if isinstance(commits, str) else commits
        )
    files = [*(folder / name for name in document.get("case_files", [])), *map(Path, request.cases)]
    tables = [read_cases(file.expanduser(), program) for file in files]
    _check_size(len(given) * math.prod(len(table) for table in tables))
    constraints = [Expression(text, program.choices) for text in program.constraints]
    method = read_method(merged_settings(document, request.method))
    if method.counters and program.results:
        raise InputError(
            "--counters counts a whole process, so it cannot tell a suite's results apart.",
            "A suite also picks its own iterations. Leave out --results, and have the command run one benchmark a "
            "fixed number of times.",
        )
    if method.profile and program.results and not SUITES.get(program.results).profiling:
        raise InputError(
            f"--profile runs each result of a suite alone, which the format {program.results} has no way to do.",
            "Make the command run one result, and profile it as a whole, without --results.",
        )
    if method.duration and program.results:
        raise InputError(
            "--duration cannot go with a suite, whose benchmarks take turns and time themselves.",
            "Leave out --results, to keep the whole command going.",
        )
    wait_s = read_wait(request.wait)
    _axes(program, request.choices)  # a fault in these is not the file's
    try:
        constraints += [Expression(text, program.choices) for text in document.get("constraints", [])]
        cases = [_axes(program, case) for case in given]
        wait_s = read_wait(document.get("wait")) if wait_s is None else wait_s
    except InputError as error:
        raise InputError(f"{path}: {error.message}", error.fix) from None
    for table in tables:
        cases = _crossed(cases, table, request.choices)
    return Sweep(
        program=program,
        cases=cases,
        constraints=constraints,
        method=method,
        targets=list(request.targets or document.get("targets", [])),
        device=request.device or document.get("device", ""),
        deps={role: _env_names(role, envs) for role, envs in {**document.get("deps", {}), **request.deps}.items()},
        name=document.get("name", path.stem if path else program.name),
        columns=document.get("columns", []),
        revisions=revisions,
        program_at=functools.cache(functools.partial(program_at, workspace, program)),
        select=_select_hook(workspace, program),
        again=request.again,
        wait_s=wait_s,
        attribution=Attribution.asked(request.measured_by, request.job_url),
    )


def _request_for_file(workspace: Workspace, request: Request) -> Request | None:
    """`ckflow run FILE` is short for `ckflow run PROGRAM -s CHOICE=FILE`, where that choice `opens` such files."""
    file = Path(request.program).expanduser()
    suffix = file.suffix.lower()
    if suffix in _YAML or file.is_dir() or request.program in program_folders(workspace):
        return None
    openers = openers_by_suffix(workspace)
    suffix = max((known for known in openers if file.name.lower().endswith(known)), key=len, default=suffix)
    if suffix not in openers:
        if file.is_file():
            raise InputError(
                f"no program opens {suffix} files."
                if suffix
                else f"no program opens {file.name}, which has no suffix.",
                f"These can be run: {', '.join(sorted(openers))}. To time the file as a command, give it to --command.",
            )
        return None
    if not file.is_file():
        raise InputError(f"{request.program} does not exist.")
    (program, choice), *others = openers[suffix]
    if others:
        raise InputError(
            f"both {program} and {others[0][0]} open {suffix} files.",
            f"Name one: ckflow run {program} -s {choice}={request.program}",
        )
    if choice in request.choices:
        raise InputError(f"the {choice} is given twice.", f"For several: ckflow run {program} -s {choice}=A,B")
    value = request.program
    namesake = program_folders(workspace)[program] / file
    if namesake.exists() and not namesake.samefile(file):
        value = str(file.absolute())  # the relative name would mean the program's own file
    return dataclasses.replace(request, program=program, choices={choice: [value], **request.choices})


def _env_names(role: str, envs: str | Sequence[str]) -> list[str]:
    names = list(dict.fromkeys(split_list(envs) if isinstance(envs, str) else envs))
    if not names or not all(names):
        raise InputError(f"the dependency {role} is given an empty name.", "See the envs: ckflow show env")
    return names


def _select_hook(workspace: Workspace, program: Program) -> Callable[[Config], dict[str, Scalar]]:
    """The hooks are loaded only when a configuration is wanted, because loading runs them."""
    if not program.hooks:
        return program.without_unused
    hooks = functools.cache(lambda: Hooks(program, ProgramSources(program, workspace), workspace))
    return lambda config: hooks().select(config)


def _program(
    workspace: Workspace,
    request: Request,
    document: Mapping[str, Any],
    given: Sequence[Given],
    folder: Path,
    *,
    has_commits: bool,
) -> Program:
    """The program or the bare command, with the inputs and outputs that the request and the experiment file add."""
    build = request.build or document.get("build", "")
    if command := request.command or document.get("command"):
        if request.cases or "case_files" in document:
            raise InputError("a file of cases needs a program.yaml, which says what its columns are.")
        program = _command_program(command, build, given, folder, has_commits=has_commits)
    elif build:
        raise InputError("--build goes with --command.", "A program says how it is built in its program.yaml.")
    else:
        program = open_program(workspace, document.get("program", request.program), folder)
    program = with_results(program, request.results or document.get("results", ""))
    here = request.folder or Path.cwd()
    inputs = dict.fromkeys(document.get("inputs", []), folder) | dict.fromkeys(request.inputs, here)
    outputs = [check_output_glob(text) for text in [*document.get("outputs", []), *request.outputs]]
    check_placeholders([*inputs, *outputs], program.choices)
    called_from = list(dict.fromkeys([folder, here]))
    return msgspec.structs.replace(
        with_current_commit(program),
        inputs=program.inputs | inputs,
        outputs=sorted({*program.outputs, *outputs}),
        called_from=called_from,
    )


def _crossed(cases: Sequence[Axes], table: Sequence[Mapping[str, Scalar]], overridden: Collection[str]) -> list[Axes]:
    """Each case with each row of a file of cases."""
    crossed = []
    for case, row in itertools.product(cases, table):
        crossed.append(case | {name: [value] for name, value in row.items() if name not in overridden})
    return crossed


def _check_size(size: int) -> None:
    if size > MAX_CONFIGURATIONS:
        raise InputError(
            f"this sweep has {size:,} configurations, and the limit is {MAX_CONFIGURATIONS:,}.",
            "Give fewer values, or search them with `ckflow tune`.",
        )


def _experiment_file(workspace: Workspace, subject: str) -> Path | None:
    """A path, or the name of a file in the workspace's or the bundled experiments/."""
    path = Path(subject).expanduser()
    if path.suffix.lower() not in _YAML or path.name == "program.yaml":
        return None
    known = {file.name: file for file in workspace.catalogue("experiments", "*.y*ml")}
    if path.is_file():
        return path
    if path.name in known and str(path.parent) in (".", "experiments"):
        return known[path.name]
    raise InputError(f"{path} does not exist.", f"These experiment files do: {', '.join(known)}")


def _command_program(command: str, build: str, cases: Sequence[Given], folder: Path, *, has_commits: bool) -> Program:
    names = dict.fromkeys(name for case in cases for name in case if name not in CONDITIONS)
    program = command_program(command, names, folder, build, has_commits=has_commits)
    for name in sorted(program.choices.keys() - placeholders(command) - placeholders(build)):
        log.warning("the command does not use {%s}, so every value of it runs the same thing", name)
    for case in cases:
        if lacking := sorted(program.choices.keys() - case.keys()):
            raise InputError(f"some cases give no value for {lacking[0]}.")
    return program


def _axes(program: Program, given: Given) -> Axes:
    see = f"ckflow show program {program.name}"
    return {
        name: find_choice(CONDITIONS | program.choices, name, program.name, see).expand(values)
        for name, values in given.items()
    }
