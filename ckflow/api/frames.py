"""Points, their runs, the values within those and their profiles, as pandas DataFrames."""

import math
from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Any, Literal

import msgspec
import pandas as pd

from ckflow.analysis.context import free_key
from ckflow.analysis.profiles.reading import kinds_of, profile_of
from ckflow.analysis.profiles.summary import frame_record, summarise, warnings_of
from ckflow.analysis.rows import Kept, Rows
from ckflow.analysis.stats.summary import split_tail
from ckflow.analysis.units import factor_between
from ckflow.api.calls import public
from ckflow.report.text.points import data_table
from ckflow.report.text.timeline import timeline_columns
from ckflow.schema.point import BENCHMARK, Characteristic, Point, lost_values
from ckflow.schema.point_parts import ROUNDED_FROM, RunConditions
from ckflow.schema.profile import Profile
from ckflow.store.contents import ContentStore
from ckflow.store.experiments import Store
from ckflow.util.errors import InputError
from ckflow.util.notices import count, warn_once
from ckflow.util.workspace import Workspace

_VALUE_COLUMNS = ["metric", "run", "position", "value", "unit", "stored"]
#: What the column `stored` may say.
_ALL, _THINNED, _SUMMARY = "all", "thinned", "summary"


@public
def load(
    names: str | Sequence[str] | None = None,
    samples: bool = False,
    *,
    what: Literal["points", "runs", "values", "profile", "timeline"] | None = None,
    name: str | None = None,
) -> pd.DataFrame:
    """One or more stored experiments as a DataFrame, by default the latest.

    `what` says what a row is:

    - "points", the default: a point, with the columns of a CSV export.
    - "runs": a run, with its figures, when it began and how hot it got.
    - "values": one value of a metric within a run. The column `stored` says whether the point holds them all.
    - "profile": a function, operator or kernel of one of a point's profiles.
    - "timeline": a moment of a point that was measured with `duration`, with its figures and sensors.

    `samples=True` means what="runs", and `name` is the same as `names`. For example:

        ckflow.load("first", what="values").query("metric == 'latency_ms'").value.quantile(0.99)
    """
    if samples and what not in (None, "runs"):
        raise InputError(f"ckflow.load: samples=True means what='runs', and not what='{what}'.", "Leave out samples.")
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
    if samples or what == "runs":
        return _runs_frame(frame, points)
    if what == "values":
        return _values_frame(frame, points)
    if what == "profile":
        contents = {experiment.name: experiment.contents for experiment in experiments}
        return _profile_frame(frame, points, [contents[home] for home in homes])
    if what == "timeline":
        return _timeline_frame(frame, points)
    return frame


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


def _runs_frame(frame: pd.DataFrame, points: Sequence[Point]) -> pd.DataFrame:
    """A metric that is measured once stands in every row. A failed point keeps one row, with no run."""
    rows = Rows(points)
    owners = []
    records: list[dict[str, Any]] = []
    runs: list[dict[str, float]] = []
    for owner, point in enumerate(points):
        figures = _figures(rows, point)
        total = _number_of_runs(figures)
        circumstances = _circumstances_of_runs(point, total)
        for run in range(max(total, 1)):
            values = {}
            for name, figure in figures.items():
                if len(figure.samples) == 1:
                    values[name] = figure.value
                elif len(figure.samples) == total:
                    values[name] = figure.long_integer or figure.samples[run]
            owners.append(owner)
            runs.append(values)
            records.append({"run": run + 1, **circumstances[run]} if total else {})
    summaries = [column for column in frame if rows.statistic_in(str(column))]
    result = frame.drop(columns=summaries).iloc[owners].reset_index(drop=True)
    for name in rows.metrics:
        result[rows.metric_key(name)] = series_of([values.get(name, math.nan) for values in runs])
    numbers = pd.Series([record.get("run") for record in records], dtype="Int64")
    result.insert(0, free_key("run", list(map(str, result)), "number"), numbers)
    own = pd.DataFrame(records, columns=["started", "elapsed_s", "temperature_c"])
    own["started"] = pd.to_datetime(own["started"], utc=True)
    return _beside(result, own.astype({"elapsed_s": float, "temperature_c": float}))


def _circumstances_of_runs(point: Point, total: int) -> list[dict[str, Any]]:
    """When each run began and how hot it got. Nothing for a point that was imported, or stored by release 0.1.0."""
    try:
        stored = msgspec.convert(point.conditions.get("runs"), RunConditions)
    except msgspec.ValidationError:
        return [{}] * total
    temperatures = stored.temperature_c or [None] * total
    if len(stored.elapsed_s) != total or len(temperatures) != total:
        return [{}] * total
    circumstances = []
    for elapsed_s, degrees in zip(stored.elapsed_s, temperatures, strict=True):
        started = stored.started + timedelta(seconds=elapsed_s)
        circumstances.append({"started": started, "elapsed_s": elapsed_s, "temperature_c": degrees})
    return circumstances


def _values_frame(frame: pd.DataFrame, points: Sequence[Point]) -> pd.DataFrame:
    """A row for each value of each metric in each run. A failed point keeps one row, with no value."""
    rows = Rows(points)
    owners: list[int] = []
    records: list[tuple[object, ...]] = []
    incomplete = 0
    for owner, point in enumerate(points):
        own = _values_of_point(rows, point)
        incomplete += any(record[-1] == _THINNED for record in own)
        records += own or [(None,) * len(_VALUE_COLUMNS)]
        owners += [owner] * max(len(own), 1)
    if incomplete:
        warn_once(f"{count(incomplete, 'point')} may lack some values. The column `stored` marks their rows.")
    values = pd.DataFrame(records, columns=_VALUE_COLUMNS, dtype=object)
    values["value"] = series_of(list(values["value"]))
    values = values.astype({"run": "Int64", "position": "Int64", "metric": "string", "unit": "string"})
    return _beside(_without_figures(frame, rows).iloc[owners], values)


def _values_of_point(rows: Rows, point: Point) -> list[tuple[object, ...]]:
    """Its rows, in the order of _VALUE_COLUMNS. A run or a position that is not known is None."""
    figures = _figures(rows, point)
    total = _number_of_runs(figures)
    records: list[tuple[object, ...]] = []
    for name, figure in figures.items():
        is_of_each_run = len(figure.samples) == total
        stored = _how_stored(point, name, is_of_each_run)
        for run, values in enumerate(figure.launches or [[sample] for sample in figure.samples], start=1):
            for position, value in enumerate(values, start=1):
                place = (run if is_of_each_run else None, position if stored == _ALL else None)
                records.append(
                    (
                        name,
                        *place,
                        figure.value if figure.at_least else figure.long_integer or value,
                        figure.unit,
                        stored,
                    )
                )
    return records


def _how_stored(point: Point, metric: str, is_of_each_run: bool) -> str:
    """Whether a point holds all the values of a metric. In doubt, it is not said to."""
    figure = point.characteristics[metric]
    if lost_values(point):
        return _THINNED
    if figure.launches or figure.exact:
        return _ALL
    base, tail = split_tail(metric)
    is_tail = bool(tail) and base in point.characteristics
    # A suite's tool repeats a benchmark, and gives one figure for all of that.
    is_of_suite = BENCHMARK in point.choices and bool(point.source.results or point.source.origin)
    is_of_all_runs = bool(point.source.origin) and not is_of_each_run
    return _SUMMARY if is_tail or point.timeline or is_of_suite or is_of_all_runs else _ALL


def _profile_frame(frame: pd.DataFrame, points: Sequence[Point], stores: Sequence[ContentStore]) -> pd.DataFrame:
    """A row for each frame of each profile. A point without a profile keeps one row, with no frame."""
    has_kinds = any(point.source.profiles for point in points)
    owners: list[int] = []
    records: list[dict[str, Any]] = []
    for owner, (point, contents) in enumerate(zip(points, stores, strict=True)):
        own: list[dict[str, Any]] = []
        for kind in kinds_of(point):
            if kind in point.source.profiles:
                own += _frame_records(point, profile_of(contents, point, kind))
            else:
                own += _layer_records(point, {"kind": kind} if has_kinds else {})
        records += own or [{}]
        owners += [owner] * max(len(own), 1)
    keys = dict.fromkeys(["position", "layer", "ms", "share"])
    for record in records:
        keys |= dict.fromkeys(record)
    profile = pd.DataFrame(records, columns=list(keys)).astype({"position": "Int64", "ms": float, "share": float})
    return _beside(_without_figures(frame, Rows(points)).iloc[owners], profile)


def _layer_records(point: Point, shared: Mapping[str, str]) -> list[dict[str, Any]]:
    """The rows of `details.profile`, in their own order."""
    total = sum(layer.ms for layer in point.details.profile)
    records = []
    for position, layer in enumerate(point.details.as_json().get("profile", []), start=1):
        own = {"position": position, "share": layer["ms"] / total if total else None, **shared}
        # A runtime's own keys give way to these.
        records.append(own | {free_key(key, list(own), "profile"): value for key, value in layer.items()})
    return records


def _frame_records(point: Point, profile: Profile) -> list[dict[str, Any]]:
    """The rows of a stored profile, the largest first."""
    for warning in warnings_of(profile, point):
        warn_once(f"the {profile.kind} profile of {point.uid[:8]}: {warning}")
    records = []
    for position, row in enumerate(summarise(profile).frames, start=1):
        own = frame_record(row)
        records.append({"position": position, "layer": own.pop("name"), "kind": profile.kind, "per": profile.per} | own)
    return records


def _timeline_frame(frame: pd.DataFrame, points: Sequence[Point]) -> pd.DataFrame:
    """A row for each moment. A point without a timeline keeps one row, with no moment."""
    rows = Rows(points)
    owners: list[int] = []
    parts = []
    for owner, point in enumerate(points):
        part = pd.DataFrame({"elapsed_s": [math.nan]})
        if point.timeline and point.timeline.elapsed_s:
            part = pd.DataFrame(timeline_columns(point.timeline))
            for name in point.timeline.figures.keys() & rows.metrics.keys():
                part[name] *= factor_between(point.timeline.units.get(name, ""), rows.metrics[name].unit) or 1
        parts.append(part)
        owners += [owner] * len(part)
    moments = pd.concat(parts, ignore_index=True) if parts else pd.DataFrame({"elapsed_s": []})
    return _beside(_without_figures(frame, rows).iloc[owners], moments)


def _figures(rows: Rows, point: Point) -> dict[str, Characteristic]:
    """A point's figures, each in the unit of its column. A failed point has none."""
    figures = {}
    for name in point.characteristics if point.status == "ok" else ():
        if figure := rows.figure(point, name):
            figures[name] = figure
    return figures


def _number_of_runs(figures: Mapping[str, Characteristic]) -> int:
    return max((len(figure.samples) for figure in figures.values()), default=0)


def _without_figures(frame: pd.DataFrame, rows: Rows) -> pd.DataFrame:
    figures = [column for column in frame if rows.metric_in(str(column)) or rows.statistic_in(str(column))]
    return frame.drop(columns=figures)


def _beside(of_points: pd.DataFrame, own: pd.DataFrame) -> pd.DataFrame:
    """The points' columns and then the rows' own, which give way to a choice or metric of the same name."""
    result = of_points.reset_index(drop=True)
    for name in map(str, own):
        result[free_key(name, list(map(str, result)))] = own[name]
    return result
