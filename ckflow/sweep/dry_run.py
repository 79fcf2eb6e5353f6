"""What `run --dry-run` checks: the faults of a sweep that show without contacting a target."""

import itertools
from collections.abc import Sequence

from ckflow.analysis.context import free_key
from ckflow.analysis.history.commits import COMMIT, SHORT_COMMIT
from ckflow.deps.registry import Registry
from ckflow.measure.hooks import Hooks
from ckflow.reuse.inputs import inputs_of
from ckflow.reuse.listing import folder_files
from ckflow.reuse.sources import ProgramSources
from ckflow.schema.program import Program, check_selection
from ckflow.schema.requirement import Requirement
from ckflow.schema.target import LOCAL, find_targets
from ckflow.schema.templates import fill_command, placeholders
from ckflow.schema.values import Config
from ckflow.sweep.request import Request
from ckflow.sweep.sweep import Sweep, make_sweep
from ckflow.util.errors import InputError
from ckflow.util.files import check_name
from ckflow.util.workspace import Workspace


def list_configurations(workspace: Workspace, request: Request) -> tuple[str, list[dict[str, object]]]:
    """The name of the program that a request would measure, and a row for each of its configurations."""
    share = request.share()
    sweep = make_sweep(workspace, request)
    configs = sweep.configs()[share]
    if request.experiment is not None:
        check_name(request.experiment, "an experiment")
    _check_sweep(workspace, sweep, configs, own_targets=not request.scheduler)
    return sweep.program.name, _configuration_rows(sweep, configs)


def _check_sweep(workspace: Workspace, sweep: Sweep, configs: Sequence[Config], *, own_targets: bool) -> None:
    """Raise the InputError that measuring would. Without `own_targets`, a scheduler's workers hold the targets."""
    program = sweep.program
    check_selection(program, sweep.deps, sweep.device)
    for config in configs if program.inputs else []:
        inputs_of(program, config)
    if own_targets:
        targets = [target.name for target in find_targets(workspace, sweep.targets)]
        _check_envs(workspace, sweep, configs, targets)
    if not program.is_bare:
        _check_folder(workspace, program)
    if isinstance(program.command, str):
        _check_values(program.command, configs)


def _configuration_rows(sweep: Sweep, configs: Sequence[Config]) -> list[dict[str, object]]:
    """Each configuration with each of the commits and envs that are swept."""
    axes = {COMMIT: [revision.commit[:SHORT_COMMIT] for revision in sweep.revisions], **sweep.deps}
    swept = sweep.swept_keys()
    rows: list[dict[str, object]] = []
    for config in configs:
        keys = [free_key(key, config, "dep" if key in sweep.deps else "ckflow") for key in swept]
        for values in itertools.product(*(axes[key] for key in swept)):
            rows.append({**config, **dict(zip(keys, values, strict=True))})
    return rows


def _check_envs(workspace: Workspace, sweep: Sweep, configs: Sequence[Config], targets: Sequence[str]) -> None:
    requirements: dict[tuple[str, Requirement], None] = {}
    for config in configs:
        requirements |= dict.fromkeys(sweep.program.requirements(config).items())
    for role, name in [(role, name) for role, names in sweep.deps.items() for name in names]:
        env = Registry(workspace).get(name)
        for wanted in [wanted for own, wanted in requirements if own == role]:
            for target in targets:
                if not wanted.accepts(env.tags, env.version) or env.target not in (target, LOCAL):
                    raise InputError(
                        f"the env {name} is not {wanted} for {target}: it has {','.join(env.tags)} "
                        f"{env.version} on {env.target}.",
                        "See the others: ckflow show env",
                    )


def _check_folder(workspace: Workspace, program: Program) -> None:
    """The folder is within its limits, the sources exist, and the hooks load and can be called."""
    folder_files(program.folder, workspace)
    for source in program.build.sources if program.build else []:
        if "{" not in source and not source.startswith("-") and not (program.folder / source).exists():
            raise InputError(f"{program.folder / source} does not exist.", "Correct build.sources in program.yaml.")
    Hooks(program, ProgramSources(program, workspace), workspace)


def _check_values(command: str, configs: Sequence[Config]) -> None:
    """Each value can stand where the command puts it. A path that only the target knows is stood in for."""
    names = placeholders(command)
    stand_ins = dict.fromkeys(names, "1")
    seen: set[tuple[str, object]] = set()
    for config in configs:
        used = {(name, config[name]) for name in names if name in config}
        if not used <= seen:
            seen |= used
            fill_command(command, {**stand_ins, **config})
