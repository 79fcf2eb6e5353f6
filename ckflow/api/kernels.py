"""`tune_kernel`: tuning one's own OpenCL kernel in one call."""

import dataclasses
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

import pandas as pd

from ckflow.analysis.ranking import stated_objectives
from ckflow.api.calls import public
from ckflow.api.frames import points_frame
from ckflow.api.kernel_options import budget_from, call_verify, in_own_words
from ckflow.api.sweeps import FilePath, TuningResult, method_settings, values_of
from ckflow.deps.env import Env
from ckflow.execute.targets import DispatchOptions
from ckflow.measure.locked_target import open_resolver
from ckflow.measure.metrics import MEASURED_EACH_RUN
from ckflow.opencl.selection import OPENCL, available_devices, choose_device
from ckflow.schema.choices import CONDITIONS, Choice
from ckflow.schema.method import Method, read_wait
from ckflow.schema.point import Point
from ckflow.schema.program import Metric, Program
from ckflow.schema.requirement import Requirement
from ckflow.schema.target import Target
from ckflow.schema.values import Config
from ckflow.share.winners.collect import Shipment
from ckflow.share.winners.files import write_winners
from ckflow.store.experiments import Store
from ckflow.sweep.method import read_method
from ckflow.sweep.sweep import Sweep
from ckflow.tuning import tuner
from ckflow.tuning.kernel import host_driver
from ckflow.tuning.kernel.arguments import digest_of, read_answers, read_argument
from ckflow.tuning.kernel.checks import OutputChecks
from ckflow.tuning.kernel.effects import idle_parameters, idle_warning
from ckflow.tuning.kernel.formulas import formula, read_restrictions
from ckflow.tuning.kernel.hooks import PASSES_IDLE, TIME, UNCHECKED, KernelHooks
from ckflow.tuning.kernel.kernel import Kernel, Source
from ckflow.tuning.kernel.problem import arguments_text, size_text
from ckflow.tuning.results import no_winner
from ckflow.tuning.search import Tuning, read_budget
from ckflow.tuning.space import Space
from ckflow.tuning.strategies import checked_strategy
from ckflow.util.errors import CkflowError, InputError
from ckflow.util.hashing import hash_of
from ckflow.util.notices import log
from ckflow.util.workspace import Workspace

DEFAULT_TRIALS = 200
_KERNEL_TUNERS_STRATEGIES = {"brute_force": "grid", "random_sample": "random"}
_OPTIONS = ("yes", "split", "wait", "objective", "objective_higher_is_better", "read_write", "lang", "quiet", "verbose")


@dataclass(frozen=True)
class KernelResult(TuningResult):
    """The result of `tune_kernel`, which can also build its winner."""

    #: Whether the candidates' outputs were checked.
    checked: bool
    _kernel: Kernel = dataclasses.field(repr=False)
    _hooks: KernelHooks = dataclasses.field(repr=False)
    _device: Mapping[str, Any] = dataclasses.field(repr=False)

    @property
    def winner(self) -> pd.DataFrame:
        """The one row of `winners`."""
        return self.winners

    def write(self, path: FilePath, *, problem: str | None = None) -> None:
        """Add the winner to a C header or a JSON file, under its problem's size or the name `problem`."""
        shipment = self._shipment if problem is None else self._shipment.with_fields(problem=str(problem))
        write_winners(shipment, Path(path).expanduser(), is_named=problem is not None)

    def __iter__(self) -> NoReturn:
        """Kernel Tuner gives a pair, which its users unpack."""
        raise InputError(
            "tune_kernel gives one result, and not Kernel Tuner's pair.",
            "Read result.best and result.points. ckflow.load() has this search's trials.",
        )

    def context(self) -> Any:
        """A pyopencl context on the device that was tuned, if that is on this machine."""
        return host_driver.context_for(_host_envs(Workspace.find()), self._device["name"], self._device["driver"])

    def kernel(self, context: Any) -> host_driver.BuiltKernel:
        """The winner, built in a pyopencl context. Call it with a queue and the kernel's arguments."""
        if type(context).__name__ != "Context":
            raise InputError("kernel takes a pyopencl.Context.", "result.context() gives one.")
        instance = self._kernel.instance(self.best)
        return host_driver.BuiltKernel(context, self._kernel, instance, self._hooks.values(self.best))


@public
def opencl_context(device: str = "", *, yes: bool = False) -> Any:
    """A pyopencl context on the device that ckflow would choose here, even if only ckflow knows its driver."""
    with open_resolver(Workspace.find(), Target(), lambda _: yes) as resolver:
        envs = resolver.matches(OPENCL)
    chosen = choose_device(available_devices(envs), device).device
    return host_driver.context_for(envs, chosen.name, chosen.driver)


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
    workspace, choices, metrics = Workspace.find(), _choices(tune_params, metrics or {}), metrics or {}
    names, axes = list(choices), {name: choice.values for name, choice in choices.items()}
    options = in_own_words("tune_kernel", options)
    budget = budget_from(options.pop("strategy_options", None), budget)
    own = {name: options.pop(name) for name in (*_OPTIONS, *CONDITIONS) if name in options}
    if not 0 <= atol < math.inf:
        raise InputError("atol must be 0 or more.")
    grid_div = (grid_div_x, grid_div_y, grid_div_z)
    kernel = Kernel(
        kernel_name, kernel_source, problem_size, names, grid_div, block_size_names or (), compiler_options or ()
    )
    values = [read_argument(given, position) for position, given in enumerate(arguments)]
    answers = [] if answer is None else read_answers(answer, values, has_verify=bool(verify))
    read_write = values_of(own.get("read_write", []))
    judge = (lambda results: call_verify(verify, answer, results, atol)) if verify else None
    checks = OutputChecks(
        values, answers, atol, judge, [int(position) for position in read_write if isinstance(position, int)]
    )
    formulas = {
        name: formula(given, [*names, "time", *metrics], f"the metric {name}") for name, given in metrics.items()
    }
    source_hash = hash_of(
        kernel.source_hash,
        [digest_of(value) for value in values],
        [(one.position, digest_of(one.values)) for one in answers],
        [atol, read_write, bool(verify), {name: digest_of(given) for name, given in metrics.items()}],
    )
    hooks = KernelHooks(kernel, values, checks, read_restrictions(restrictions, axes), formulas, source_hash)
    sweep = _sweep(
        workspace, kernel, hooks, choices, metrics, own, read_method(method_settings("tune_kernel", options, _OPTIONS))
    )
    sweep = dataclasses.replace(sweep, targets=[target], device=device, wait_s=read_wait(own.get("wait")))
    if checks.is_empty:
        log.warning("%s", UNCHECKED)
    space = Space(axes, sweep.admit)
    _check_signature(workspace, kernel, hooks, space, device if target == "local" else "")
    hooks.warnings += map(idle_warning, idle_parameters(space, hooks.effect))
    for notice in [*kernel.sizes.notices(), *hooks.warnings]:
        log.warning("%s", notice)
    how = _tuning(space, budget, strategy, seed, own)
    with Store(workspace).writing(experiment, f"tune-{kernel_name}") as stored:
        dispatch = DispatchOptions(lambda _: bool(own.get("yes")), bool(own.get("split")))
        result = tuner.tune(workspace, sweep, how, stored, dispatch)[0]
    if not result.winner:
        raise no_winner([result], f"ckflow.load({stored.name!r})", _advice)
    passes_idle = PASSES_IDLE in result.winner.warnings
    if passes_idle:
        log.warning("%s", PASSES_IDLE)
    best = {name: result.winner.choices[name] for name in names}
    result.notes += hooks.warnings
    shipment = Shipment()
    shipment.add(result, stored.contents)
    return KernelResult(
        best=best,
        winners=points_frame([result.winner], stored.name),
        points=points_frame(result.tried, stored.name),
        checked=not checks.is_empty and not passes_idle,
        gain=result.winners_gain,
        _shipment=shipment.with_fields(problem=size_text(problem_size), inputs=arguments_text(values)),
        _kernel=kernel,
        _hooks=hooks,
        _device=result.winner.features["gpgpu"],
    )


def _choices(tune_params: Mapping[str, Iterable[Any]], metrics: Mapping[str, object]) -> dict[str, Choice]:
    for name in metrics:
        if name in (TIME, *MEASURED_EACH_RUN):
            raise InputError(
                f"ckflow measures '{name}' itself, so it cannot name your metric.", "Give it another name."
            )
    choices = {}
    for name, given in tune_params.items():
        values = list(dict.fromkeys(values_of(given)))
        if not name.isidentifier() or name in (*CONDITIONS, *metrics, "time", TIME):
            raise InputError(f"'{name}' cannot name a parameter.", "Give it another name.")
        if not values:
            raise InputError(f"tune_params gives no value for {name}.")
        choices[name] = Choice(name, values[0], values)
    return choices


def _sweep(
    workspace: Workspace,
    kernel: Kernel,
    hooks: KernelHooks,
    choices: dict[str, Choice],
    metrics: Mapping[str, object],
    options: Mapping[str, Any],
    method: Method,
) -> Sweep:
    folder = workspace.cache / "prepared" / "no-sources"
    folder.mkdir(parents=True, exist_ok=True)
    declared = {TIME: Metric("ms", "lower"), **dict.fromkeys(metrics, Metric())}
    program = Program(
        kernel.name,
        folder,
        deps={"opencl": OPENCL},
        choices=choices,
        metrics=declared,
        hooks="tune_kernel",
        live_hooks=hooks,
    )
    conditions = {name: CONDITIONS[name].expand(values_of(options[name])[:1]) for name in CONDITIONS if name in options}
    return Sweep(
        program=program,
        cases=[conditions],
        constraints=[],
        method=method,
        targets=[],
        device="",
        deps={},
        name=kernel.name,
        columns=[],
        revisions=[],
        program_at=lambda _: program,
        select=hooks.allow,
    )


def _tuning(
    space: Space, budget: int | str | None, strategy: str | None, seed: int, options: Mapping[str, Any]
) -> Tuning:
    limits = read_budget(str(DEFAULT_TRIALS if budget is None else budget))
    if strategy in _KERNEL_TUNERS_STRATEGIES:
        strategy = _KERNEL_TUNERS_STRATEGIES[strategy]
    if budget is None and strategy == "grid":
        limits = {"evaluations": math.inf}
    if strategy is None:
        # Where every candidate will be tried, there is nothing to learn.
        strategy = "grid" if space.size <= limits["evaluations"] < math.inf else "guided"
    if budget is None and space.size > limits["evaluations"]:
        log.warning("trying up to %d of %s combinations. Give a budget for more.", DEFAULT_TRIALS, f"{space.size:,}")
    objective = str(options.get("objective") or "time")
    sought = [TIME if objective == "time" else objective]
    is_higher = options.get("objective_higher_is_better")
    if sought != [TIME] and is_higher is None:
        raise InputError(
            f"{objective} does not say which way is better.", "Give objective_higher_is_better=True or False."
        )
    objectives = stated_objectives([], sought) if is_higher else stated_objectives(sought, [])
    return Tuning(objectives, checked_strategy(strategy), seed, **limits)


def _host_envs(workspace: Workspace) -> list[Env]:
    with open_resolver(workspace, Target()) as resolver:
        return resolver.matches(Requirement(OPENCL.tags, optional=True))


def _check_signature(workspace: Workspace, kernel: Kernel, hooks: KernelHooks, space: Space, device: str) -> None:
    """Where the host has a driver, a wrong argument is named before any tuning."""
    first: Config | None = next(space.in_order(), None)
    if first is None:
        raise InputError("the restrictions leave no candidate.")
    instance, arguments = kernel.instance(first), hooks.values(first)
    try:
        envs = _host_envs(workspace)
        chosen = choose_device(available_devices(envs), device).device
        context = host_driver.context_for(envs, chosen.name, chosen.driver)
    except CkflowError:
        return
    try:
        built = host_driver.build(context, kernel, instance)
    except InputError:
        raise
    except CkflowError:
        return  # another candidate, or the board's driver, may build it
    host_driver.check_arguments(kernel.name, host_driver.signature(built), arguments)


def _advice(failed: Point) -> list[str]:
    lines = failed.log.strip().splitlines()
    if "never written" in failed.message or failed.status == "wrong_result":
        lines.append("If the kernel leaves part of an output as it was, list its position in read_write=[...].")
    return lines
