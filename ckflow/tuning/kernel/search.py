"""Turning the arguments of `tune_kernel` into the program and the search that `tune` takes."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ckflow.analysis.ranking import stated_objectives
from ckflow.measure.metrics import MEASURED_EACH_RUN
from ckflow.opencl.plan import PAST_THE_END
from ckflow.opencl.selection import OPENCL
from ckflow.schema.choices import CONDITIONS, Choice
from ckflow.schema.method import Method
from ckflow.schema.point import Point
from ckflow.schema.program import Metric, Program
from ckflow.schema.values import Config, Scalar
from ckflow.sweep.sweep import Sweep
from ckflow.tuning.kernel import host_driver
from ckflow.tuning.kernel.arguments import Argument, digest_of, read_answers
from ckflow.tuning.kernel.checks import OutputChecks
from ckflow.tuning.kernel.formulas import Formula, formula
from ckflow.tuning.kernel.hooks import TIME, KernelHooks
from ckflow.tuning.kernel.host_devices import chosen_context, host_envs
from ckflow.tuning.kernel.kernel import Kernel
from ckflow.tuning.kernel.keywords import call_verify
from ckflow.tuning.search import Tuning, read_budget
from ckflow.tuning.space import Space
from ckflow.tuning.strategies import checked_strategy
from ckflow.util.errors import CkflowError, InputError
from ckflow.util.hashing import hash_of
from ckflow.util.notices import log
from ckflow.util.workspace import Workspace

DEFAULT_TRIALS = 200
_KERNEL_TUNERS_STRATEGIES = {"brute_force": "grid", "random_sample": "random"}


def read_choices(tune_params: Mapping[str, Sequence[Scalar]], metrics: Mapping[str, object]) -> dict[str, Choice]:
    """A choice for each parameter, whose first value is its default."""
    for name in metrics:
        if name in (TIME, *MEASURED_EACH_RUN):
            raise InputError(
                f"ckflow measures '{name}' itself, so it cannot name your metric.", "Give it another name."
            )
    choices = {}
    for name, given in tune_params.items():
        values = list(dict.fromkeys(given))
        if not name.isidentifier() or name in (*CONDITIONS, *metrics, "time", TIME):
            raise InputError(f"'{name}' cannot name a parameter.", "Give it another name.")
        if not values:
            raise InputError(f"tune_params gives no value for {name}.")
        choices[name] = Choice(name, values[0], values)
    return choices


def kernel_hooks(
    kernel: Kernel,
    values: Sequence[Argument],
    restrictions: Sequence[Formula],
    metrics: Mapping[str, Any],
    *,
    answer: Sequence[Any] | None,
    atol: float,
    verify: Callable[..., Any] | None,
    read_write: Sequence[Scalar],
) -> KernelHooks:
    """The hooks that launch, check and time a candidate."""
    if not 0 <= atol < math.inf:
        raise InputError("atol must be 0 or more.")
    positions = [position for position in read_write if isinstance(position, int)]
    if len(positions) < len(read_write):
        raise InputError(f"read_write is {list(read_write)}.", "List positions in arguments, such as [0].")
    answers = [] if answer is None else read_answers(answer, values, has_verify=bool(verify))
    judge = (lambda results: call_verify(verify, answer, results, atol)) if verify else None
    names = [*kernel.parameter_names, "time", *metrics]
    formulas = {name: formula(given, names, f"the metric {name}") for name, given in metrics.items()}
    source_hash = hash_of(
        kernel.source_hash,
        [digest_of(value) for value in values],
        [(one.position, digest_of(one.values)) for one in answers],
        [atol, read_write, bool(verify), {name: digest_of(given) for name, given in metrics.items()}],
    )
    checks = OutputChecks(values, answers, atol, judge, positions)
    return KernelHooks(kernel, values, checks, restrictions, formulas, source_hash)


def kernel_sweep(
    workspace: Workspace,
    name: str,
    hooks: KernelHooks,
    choices: dict[str, Choice],
    metrics: Mapping[str, object],
    conditions: Mapping[str, Sequence[Scalar]],
    method: Method,
) -> Sweep:
    """A sweep of a program that exists only in this call. It has no target yet."""
    folder = workspace.cache / "prepared" / "no-sources"
    folder.mkdir(parents=True, exist_ok=True)
    declared = {TIME: Metric("ms", "lower"), **dict.fromkeys(metrics, Metric())}
    program = Program(
        name,
        folder,
        deps={"opencl": OPENCL},
        choices=choices,
        metrics=declared,
        hooks="tune_kernel",
        live_hooks=hooks,
    )
    case = {key: CONDITIONS[key].expand(list(values[:1])) for key, values in conditions.items()}
    return Sweep(
        program=program,
        cases=[case],
        constraints=[],
        method=method,
        targets=[],
        device="",
        deps={},
        name=name,
        columns=[],
        revisions=[],
        program_at=lambda _: program,
        select=hooks.allow,
    )


def read_tuning(
    space: Space, budget: int | str | None, strategy: str | None, seed: int, options: Mapping[str, Any]
) -> Tuning:
    """What to seek, by which strategy, and for how long."""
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


def check_signature(workspace: Workspace, kernel: Kernel, hooks: KernelHooks, space: Space, device: str) -> None:
    """Where the host has a driver, a wrong argument is named before any tuning."""
    first: Config | None = next(space.in_order(), None)
    if first is None:
        raise InputError("the restrictions leave no candidate.")
    instance, arguments = kernel.instance(first), hooks.values(first)
    try:
        context = chosen_context(host_envs(workspace), device)
    except CkflowError:
        return
    try:
        built = host_driver.build(context, kernel, instance)
    except InputError:
        raise
    except CkflowError:
        return  # another candidate, or the board's driver, may build it
    host_driver.check_arguments(kernel.name, host_driver.signature(built), arguments)


def failure_advice(failed: Point) -> list[str]:
    """What to show of a failed trial when no candidate worked."""
    lines = failed.log.strip().splitlines()
    if PAST_THE_END in failed.message:
        lines.append("Launches are rounded up to whole work-groups. Test the ids in the kernel, or pad the array.")
    elif "never written" in failed.message or failed.status == "wrong_result":
        lines.append("If the kernel leaves part of an output as it was, list its position in read_write=[...].")
    return lines
