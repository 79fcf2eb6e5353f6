"""Tuning or running one's own OpenCL kernel in one call. The work is in `ckflow.tuning.kernel`."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from ckflow.api.calls import plain, public
from ckflow.api.frames import points_frame
from ckflow.api.kernel_result import KernelResult
from ckflow.api.sweeps import method_settings, values_of
from ckflow.execute.targets import DispatchOptions
from ckflow.measure.locked_target import open_resolver
from ckflow.opencl.selection import OPENCL
from ckflow.schema.choices import CONDITIONS
from ckflow.schema.method import read_wait
from ckflow.schema.target import Target
from ckflow.share.winners.collect import Shipment
from ckflow.store.experiments import Store
from ckflow.sweep.method import read_method
from ckflow.tuning import tuner
from ckflow.tuning.kernel import host_driver, search
from ckflow.tuning.kernel.arguments import argument_for, read_argument
from ckflow.tuning.kernel.effects import idle_parameters, idle_warning
from ckflow.tuning.kernel.formulas import read_restrictions
from ckflow.tuning.kernel.hooks import PASSES_IDLE, UNCHECKED
from ckflow.tuning.kernel.host_devices import chosen_context
from ckflow.tuning.kernel.kernel import Kernel, Source
from ckflow.tuning.kernel.keywords import budget_from, in_own_words
from ckflow.tuning.kernel.problem import arguments_text, size_text
from ckflow.tuning.kernel.unwritten import skipped_work_note
from ckflow.tuning.results import no_winner, winner_with_decision
from ckflow.tuning.space import Space
from ckflow.util.errors import InputError
from ckflow.util.notices import log
from ckflow.util.workspace import Workspace

_OPTIONS = ("yes", "split", "wait", "objective", "objective_higher_is_better", "read_write", "lang", "quiet", "verbose")


@public
def opencl_context(device: str = "", *, yes: bool = False) -> Any:
    """A pyopencl context on the device that ckflow would choose here, even if only ckflow knows its driver."""
    with open_resolver(Workspace.find(), Target(), lambda _: yes) as resolver:
        envs = resolver.matches(OPENCL)
    return chosen_context(envs, device)


@public
def tune_kernel(
    kernel_name: str,
    kernel_source: Source | list[Source],
    problem_size: Any,
    arguments: list[Any] | tuple[Any, ...],
    tune_params: Mapping[str, Iterable[Any]],
    *,
    restrictions: Any = None,
    answer: list[Any] | tuple[Any, ...] | None = None,
    atol: float = 1e-6,
    verify: Callable[..., Any] | None = None,
    grid_div_x: Any = None,
    grid_div_y: Any = None,
    grid_div_z: Any = None,
    block_size_names: list[str] | tuple[str, ...] | None = None,
    compiler_options: list[str] | tuple[str, ...] | None = None,
    metrics: Mapping[str, str | Callable[..., Any]] | None = None,
    target: str = "local",
    device: str = "",
    budget: int | str | None = None,
    strategy: str | None = None,
    seed: int = 0,
    experiment: str | None = None,
    **options: Any,
) -> KernelResult:
    """Find the fastest parameters of an OpenCL kernel, here or on a board. See docs/python.md."""
    workspace, metrics = Workspace.find(), metrics or {}
    choices = search.read_choices({name: values_of(given) for name, given in tune_params.items()}, metrics)
    names, axes = list(choices), {name: choice.values for name, choice in choices.items()}
    options = in_own_words("tune_kernel", options)
    budget = budget_from(options.pop("strategy_options", None), budget)
    conditions = {name: values_of(options.pop(name)) for name in CONDITIONS if name in options}
    own = {name: options.pop(name) for name in _OPTIONS if name in options}
    method = read_method(method_settings("tune_kernel", options, _OPTIONS))
    grid_div = (grid_div_x, grid_div_y, grid_div_z)
    kernel = Kernel(
        kernel_name, kernel_source, problem_size, names, grid_div, block_size_names or (), compiler_options or ()
    )
    values = [read_argument(given, position) for position, given in enumerate(arguments)]
    rules = read_restrictions(restrictions, axes)
    read_write = [] if own.get("read_write") is None else values_of(own["read_write"])
    hooks = search.kernel_hooks(
        kernel, values, rules, metrics, answer=answer, atol=atol, verify=verify, read_write=read_write
    )
    sweep = search.kernel_sweep(workspace, kernel_name, hooks, choices, metrics, conditions, method)
    sweep = dataclasses.replace(sweep, targets=[target], device=device, wait_s=read_wait(own.get("wait")))
    if hooks.checks.is_empty:
        log.warning("%s", UNCHECKED)
    space = Space(axes, sweep.admit)
    search.check_signature(workspace, kernel, hooks, space, device if target == "local" else "")
    hooks.warnings += map(idle_warning, idle_parameters(space, hooks.effect))
    for notice in [*kernel.sizes.notices(), *hooks.warnings]:
        log.warning("%s", notice)
    how = search.read_tuning(space, budget, strategy, seed, own)
    with Store(workspace).writing(experiment, f"tune-{kernel_name}") as stored:
        dispatch = DispatchOptions(lambda _: bool(own.get("yes")), bool(own.get("split")))
        result = tuner.tune(workspace, sweep, how, stored, dispatch)[0]
        if not result.winner:
            raise no_winner([result], f"ckflow.load({stored.name!r})", search.failure_advice)
        if skips_work := skipped_work_note(result.winner, [*result.tried, *result.finalists]):
            result.notes.append(skips_work)
            result.winner.warnings.append(skips_work)
            stored.add(winner_with_decision(result))
    for warning in result.winner.warnings:
        if "unchecked:" in warning and warning != UNCHECKED:
            log.warning("%s", warning)
    best = {name: result.winner.choices[name] for name in names}
    result.notes += hooks.warnings
    shipment = Shipment()
    shipment.add(result, stored.contents)
    return KernelResult(
        best=best,
        winners=points_frame([result.winner], stored.name),
        points=points_frame(result.tried, stored.name),
        checked=not (hooks.checks.is_empty or skips_work or PASSES_IDLE in result.winner.warnings),
        notes=result.notes,
        gain=result.winners_gain,
        _shipment=shipment.with_fields(problem=size_text(problem_size), inputs=arguments_text(values)),
        _kernel=kernel,
        _hooks=hooks,
        _device=result.winner.features["gpgpu"],
    )


@public
def run_kernel(
    kernel_name: str,
    kernel_source: Source | list[Source],
    problem_size: Any,
    arguments: list[Any] | tuple[Any, ...],
    params: Mapping[str, Any],
    *,
    grid_div_x: Any = None,
    grid_div_y: Any = None,
    grid_div_z: Any = None,
    block_size_names: list[str] | tuple[str, ...] | None = None,
    compiler_options: list[str] | tuple[str, ...] | None = None,
    device: str = "",
    yes: bool = False,
    **options: Any,
) -> list[Any]:
    """What each argument holds after one launch on this machine, with one value for each parameter."""
    if unknown := in_own_words("run_kernel", options).keys() - {"lang", "quiet"}:
        raise InputError(f"run_kernel has no option '{min(unknown)}'.", "docs/python.md lists the options.")
    parameters: dict[str, Any] = {name: plain(value) for name, value in params.items()}
    for name, value in parameters.items():
        if not name.isidentifier() or not isinstance(value, str | int | float):
            raise InputError(f"params has {name!r}: {value!r}.", "Give each macro's name one number or text.")
    grid_div = (grid_div_x, grid_div_y, grid_div_z)
    kernel = Kernel(
        kernel_name, kernel_source, problem_size, [*params], grid_div, block_size_names or (), compiler_options or ()
    )
    for notice in kernel.sizes.notices():
        log.warning("%s", notice)
    instance = kernel.instance(parameters)
    values = [argument_for(read_argument(given, at), parameters, at) for at, given in enumerate(arguments)]
    arrays = host_driver.launch_once(opencl_context(device, yes=yes), kernel, instance, values)
    return [arrays.get(position, given) for position, given in enumerate(arguments)]
