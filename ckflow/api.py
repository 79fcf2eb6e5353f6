"""ckflow from Python. See docs/results.md."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import msgspec
import numpy as np
import pandas as pd

from ckflow.analysis.rows import Rows
from ckflow.experiment.running import run_sweep
from ckflow.experiment.sweep import Request, make_sweep
from ckflow.experiment.targets import DispatchOptions
from ckflow.model.errors import InputError, did_you_mean
from ckflow.model.method import Method
from ckflow.model.values import Scalar
from ckflow.model.workspace import Workspace
from ckflow.report.points import data_table
from ckflow.store.experiments import Store


def run(
    program: str | os.PathLike[str] = "",
    choices: Mapping[str, Any] | None = None,
    *,
    command: str = "",
    build: str = "",
    results: str = "",
    commits: str | Sequence[str] = "",
    inputs: str | os.PathLike[str] | Sequence[str | os.PathLike[str]] = (),
    outputs: str | os.PathLike[str] | Sequence[str | os.PathLike[str]] = (),
    experiment: str | None = None,
    targets: str | Sequence[str] = (),
    device: str = "",
    deps: Mapping[str, str | Sequence[str]] | None = None,
    split: bool = False,
    again: bool = False,
    yes: bool = False,
    **method: Any,
) -> pd.DataFrame:
    """As `ckflow run`. Gives the sweep's points as `load` does, failed ones included.

    `method` takes repetitions, warmup, precision, max_time, timeout, cool_to, counters, interleave and tuned.
    """
    known = [field.name for field in msgspec.structs.fields(Method) if field.name != "purpose"]
    if unknown := sorted(method.keys() - set(known)):
        name = unknown[0]
        raise InputError(f"run has no option '{name}'.{did_you_mean(name, known)}", "Choices go in choices={...}.")
    workspace = Workspace.find()
    request = Request(
        subject=os.fspath(program),
        command=command,
        build=build,
        results=results,
        commits=commits,
        choices={name: _values(given) for name, given in (choices or {}).items()},
        inputs=[os.fspath(path) for path in ([inputs] if isinstance(inputs, str | os.PathLike) else inputs)],
        outputs=[os.fspath(path) for path in ([outputs] if isinstance(outputs, str | os.PathLike) else outputs)],
        targets=[targets] if isinstance(targets, str) else targets,
        device=device,
        deps=deps or {},
        method=method,
    )
    sweep = make_sweep(workspace, request)
    configs = sweep.configs()
    with Store(workspace).writing(experiment, sweep.name, sweep.columns) as stored:
        points = run_sweep(
            workspace, sweep, configs, stored, "all" if again else "nothing", DispatchOptions(lambda _: yes, split)
        )
    return _frame(Rows(points), stored.name)


def load(name: str | None = None) -> pd.DataFrame:
    """An experiment's points, a row each, with the columns of its CSV export. With no name, the latest's."""
    stored = Store(Workspace.find()).open(name)
    return _frame(Rows(stored.points()), stored.name)


def _values(given: Any) -> list[Scalar]:
    items = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    plain = [item.item() if isinstance(item, np.generic) else item for item in items]
    return [item if isinstance(item, Scalar) else str(item) for item in plain]


def _frame(rows: Rows, name: str) -> pd.DataFrame:
    frame = pd.DataFrame({column.key: column.values for column in data_table(rows).columns})
    frame.attrs["experiment"] = name
    return frame
