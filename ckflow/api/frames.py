"""Points as pandas DataFrames."""

import math
from collections.abc import Sequence
from typing import Any

import pandas as pd

from ckflow.analysis.context import free_key
from ckflow.analysis.rows import Kept, Rows
from ckflow.api.calls import public
from ckflow.report.text.points import data_table
from ckflow.schema.point import Point
from ckflow.schema.point_parts import ROUNDED_FROM
from ckflow.store.experiments import Store
from ckflow.util.workspace import Workspace


@public
def load(names: str | Sequence[str] | None = None, samples: bool = False, *, name: str | None = None) -> pd.DataFrame:
    """The points of one or more experiments, by default the latest, with the columns of a CSV export.

    With `samples`, there is a row for each run. `name` is the same as `names`.
    """
    store = Store(Workspace.find())
    wanted = [names] if isinstance(names, str) else list(dict.fromkeys(names or []))
    experiments = [store.open(own) for own in wanted] or [store.open(name)]
    points: list[Point] = []
    homes: list[str] = []
    for experiment in experiments:
        own = experiment.points()
        points += own
        homes += [experiment.name] * len(own)
    frame = points_frame(points, ", ".join(experiment.name for experiment in experiments))
    if not isinstance(names, str | None):
        frame.insert(0, free_key("experiment", list(map(str, frame)), "name"), homes)
    return _with_a_row_for_each_run(frame, points) if samples else frame


def points_frame(points: Sequence[Point], experiment: str, kept: Kept | None = None) -> pd.DataFrame:
    """A row for each point."""
    columns = data_table(Rows(points, kept=kept)).columns
    frame = pd.DataFrame({column.key: series_of(column.values) for column in columns})
    frame.attrs["experiment"] = experiment
    return frame


def series_of(values: Sequence[object]) -> "pd.Series[Any]":
    """Long integers stay Python's own, since a float or a gap beside them would make pandas round them."""
    is_long = any(isinstance(value, int) and abs(value) >= ROUNDED_FROM for value in values)
    return pd.Series(values, dtype=object if is_long or not values else None)


def _with_a_row_for_each_run(frame: pd.DataFrame, points: Sequence[Point]) -> pd.DataFrame:
    """A metric that is measured once stands in every row. A failed point keeps one row, with no run."""
    rows = Rows(points)
    summaries = [column for column in frame if rows.statistic_in(str(column))]
    owners, runs = [], []
    numbers: list[int | None] = []
    for number, point in enumerate(points):
        series = {}
        for name in point.characteristics if point.status == "ok" else ():
            if figure := rows.figure(point, name):
                series[name] = [figure.long_integer or sample for sample in figure.samples]
        total = max(map(len, series.values()), default=0)
        for run in range(max(total, 1)):
            values: dict[str, float] = {}
            for name, own in series.items():
                if len(own) in (1, total):
                    values[name] = own[min(run, len(own) - 1)]
            owners.append(number)
            numbers.append(run + 1 if total else None)
            runs.append(values)
    result = frame.drop(columns=summaries).iloc[owners].reset_index(drop=True)
    for name in rows.metrics:
        result[rows.metric_key(name)] = series_of([values.get(name, math.nan) for values in runs])
    result.insert(0, free_key("run", list(map(str, result)), "number"), numbers)
    result.attrs = frame.attrs
    return result
