"""`run`, `tune` and `compare`, as the commands of those names do them."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
import pandas as pd

from ckflow.analysis.compare import comparison
from ckflow.analysis.compare.metric_choice import MetricChoice
from ckflow.analysis.compare.selections import find_selection
from ckflow.analysis.ranking import stated_objectives
from ckflow.api.calls import plain, public
from ckflow.api.frames import points_frame
from ckflow.execute.targets import DispatchOptions
from ckflow.report.text.comparison import comparison_record
from ckflow.report.text.gate import gate_error
from ckflow.schema.method import Method
from ckflow.schema.values import Scalar
from ckflow.store.experiments import Store
from ckflow.sweep.running import run_sweep
from ckflow.sweep.sweep import Request, make_sweep
from ckflow.tuning import tuner
from ckflow.tuning.search import Tuning, read_budget
from ckflow.tuning.strategies import STRATEGIES
from ckflow.util.errors import CkflowError, InputError, did_you_mean
from ckflow.util.workspace import Workspace

Paths = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]
Names = str | Sequence[str]


@dataclass(frozen=True)
class TuningResult:
    """What `tune` found."""

    #: The winner's choices. With several problems, targets or objectives, those of the first row of `winners`.
    best: dict[str, Scalar]
    #: A row for each winner, or for each point of a Pareto front, from the final rounds.
    winners: pd.DataFrame
    #: A row for each trial.
    points: pd.DataFrame


@public
def run(
    program: str | os.PathLike[str] = "",
    choices: Mapping[str, Any] | None = None,
    *,
    command: str = "",
    build: str = "",
    results: str = "",
    commits: Names = "",
    inputs: Paths = (),
    outputs: Paths = (),
    experiment: str | None = None,
    targets: Names = (),
    device: str = "",
    deps: Mapping[str, Names] | None = None,
    split: bool = False,
    again: bool = False,
    yes: bool = False,
    **method: Any,
) -> pd.DataFrame:
    """Measure a program over its choices, and give the sweep's points as `load` does, failed ones included.

    `method` takes repetitions, warmup, precision, max_time, timeout, cool_to, counters, interleave and tuned.
    """
    workspace = Workspace.find()
    request = Request(
        subject=os.fspath(program),
        command=command,
        build=build,
        results=results,
        commits=commits,
        choices=_choices(choices),
        inputs=_listed(inputs),
        outputs=_listed(outputs),
        targets=_listed(targets),
        device=device,
        deps=deps or {},
        method=method_settings("run", method),
    )
    sweep = make_sweep(workspace, request)
    configs, options = sweep.configs(), DispatchOptions(lambda _: yes, split)
    with Store(workspace).writing(experiment, sweep.name, sweep.columns) as stored:
        points = run_sweep(workspace, sweep, configs, stored, "all" if again else "nothing", options)
    return points_frame(points, stored.name)


@public
def tune(
    program: str | os.PathLike[str] = "",
    choices: Mapping[str, Any] | None = None,
    *,
    command: str = "",
    minimize: Names = (),
    maximize: Names = (),
    budget: int | str = 60,
    strategy: str = "guided",
    seed: int = 0,
    inputs: Paths = (),
    experiment: str | None = None,
    targets: Names = (),
    device: str = "",
    deps: Mapping[str, str] | None = None,
    split: bool = False,
    yes: bool = False,
    **method: Any,
) -> TuningResult:
    """Search a program's choices for the best configuration. `budget` is a number of trials, or a time such as 10m."""
    workspace = Workspace.find()
    request = Request(
        subject=os.fspath(program),
        command=command,
        choices=_choices(choices),
        inputs=_listed(inputs),
        targets=_listed(targets),
        device=device,
        deps=deps or {},
        method=method_settings("tune", method),
    )
    sweep = make_sweep(workspace, request)
    objectives = stated_objectives(_listed(minimize), _listed(maximize))
    how = Tuning(objectives, checked_strategy(strategy), seed, **read_budget(str(budget)))
    with Store(workspace).writing(experiment, f"tune-{sweep.name}") as stored:
        searches = tuner.tune(workspace, sweep, how, stored, DispatchOptions(lambda _: yes, split))
    winners, trials = [], []
    for search in searches:
        for result in search.results:
            trials += result.tried
            if result.winner and search.program == sweep.program.name:
                winners += result.front if len(search.objectives) > 1 else [result.winner]
    if not winners:
        raise CkflowError("no configuration worked.", f"See why: ckflow.load({stored.name!r})")
    return TuningResult(dict(winners[0].choices), points_frame(winners, stored.name), points_frame(trials, stored.name))


@public
def compare(
    a: str,
    b: str,
    *,
    experiment: str | None = None,
    metric: Names = (),
    minimize: Names = (),
    maximize: Names = (),
    where: Names = (),
    fail_if_worse: float | None = None,
) -> pd.DataFrame:
    """Judge B against A, with a row for each pair and metric. `attrs` has the rest of the command's JSON.

    With `fail_if_worse`, a percentage, it raises CkflowError where the command would fail.
    """
    if fail_if_worse is not None and not fail_if_worse >= 0:
        raise InputError("fail_if_worse is a percentage of 0 or more.")
    store = Store(Workspace.find())
    before, after = (find_selection(store, text, experiment, _listed(where)) for text in (a, b))
    result = comparison.compare(before, after, MetricChoice(_listed(metric), _listed(minimize), _listed(maximize)))
    if fail_if_worse is not None and (error := gate_error(result, fail_if_worse)):
        raise error
    record = comparison_record(result)
    frame = pd.DataFrame([{**pair.pop("choices"), **pair} for pair in record.pop("pairs")])
    frame.attrs.update(record)
    return frame


def method_settings(function: str, given: Mapping[str, Any], others: Iterable[str] = ()) -> dict[str, Any]:
    """The keywords that say how to measure. `others` are the function's further ones, for a suggestion."""
    known = [field.name for field in msgspec.structs.fields(Method) if field.name != "purpose"]
    if unknown := sorted(given.keys() - set(known)):
        hint = did_you_mean(unknown[0], [*known, *others])
        fix = "Choices go in choices={...}." if function != "tune_kernel" else "docs/tune-kernel.md lists the options."
        raise InputError(f"{function} has no option '{unknown[0]}'.{hint}", fix)
    return {name: plain(value) for name, value in given.items()}


def checked_strategy(name: str) -> str:
    """The name, if it is a strategy's."""
    if name.lower() not in STRATEGIES:
        raise InputError(f"there is no strategy '{name}'.", f"There are: {', '.join(STRATEGIES)}")
    return name.lower()


def values_of(given: Any) -> list[Scalar]:
    """One value or several, as a list in Python's own types."""
    items = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    return [item if isinstance(item, Scalar) else str(item) for item in map(plain, items)]


def _choices(given: Mapping[str, Any] | None) -> dict[str, list[Scalar]]:
    return {name: values_of(values) for name, values in (given or {}).items()}


def _listed(given: Paths) -> list[str]:
    if isinstance(given, str | os.PathLike):
        return [os.fspath(given)]
    return [os.fspath(item) for item in given]
