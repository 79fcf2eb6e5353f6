"""A point's timeline as a table, and the verdicts of several points."""

from collections.abc import Callable, Sequence
from typing import Any

from ckflow.analysis.context import free_key
from ckflow.analysis.rows import Rows
from ckflow.report.text.points import SECONDS, SHORT_UID, column_for, number, time_text
from ckflow.report.text.table import Column, Table
from ckflow.schema.point import Point
from ckflow.schema.timeline import Timeline
from ckflow.util.errors import InputError, did_you_mean
from ckflow.util.notices import count

#: The rows of a timeline that people are shown, and the points whose verdicts are.
MOST_ROWS, MOST_VERDICTS = 30, 4
#: The endings of sensors' names, in the order in which they are shown.
SENSOR_UNITS = ("_mhz", "_c", "_w", "_mb")
_LONGEST_NAME = 60


def timeline_columns(timeline: Timeline) -> dict[str, Sequence[Any]]:
    """All its columns by their keys. A metric keeps its name, and ckflow's own give way to it."""
    columns: dict[str, Sequence[Any]] = {free_key("elapsed_s", timeline.figures): timeline.elapsed_s}
    columns |= timeline.figures
    throttling = timeline.throttling or [""] * len(timeline.elapsed_s)
    own: dict[str, Sequence[Any]] = {"count": timeline.counts, **timeline.sensors, "throttling": throttling}
    for name, values in own.items():
        columns[free_key(name, columns)] = values
    return columns


def telling_sensors(timeline: Timeline, unit: str) -> list[str]:
    """The sensors whose names have this ending: those that the verdict names, and then those that changed most."""

    def interest(name: str) -> tuple[bool, float]:
        values = [value for value in timeline.sensors[name] if value is not None] or [0]
        return f" {name.removesuffix(unit)} " in timeline.verdict, max(values) - min(values)

    return sorted((name for name in timeline.sensors if name.endswith(unit)), key=interest, reverse=True)


def timeline_table(point: Point, keys: Sequence[str] = (), *, for_programs: bool) -> Table:
    """A row for each moment. For people, neighbours are joined, and the verdict comes first."""
    whole = point.timeline
    if not whole:
        raise InputError(f"the point {point.uid[:SHORT_UID]} has no timeline.", "Measure it with --duration 60s.")
    timeline = whole if for_programs else whole.shortened(MOST_ROWS)
    columns = timeline_columns(timeline)
    for key in keys:
        if key not in columns:
            raise InputError(
                f"this timeline has no '{key}'.{did_you_mean(key, columns)}", f"It has: {', '.join(columns)}"
            )
    table = Table([Column(key, columns[key]) for key in dict.fromkeys(keys or columns)])
    if for_programs:
        return table

    *_, throttling = columns
    for column in table.columns:
        if column.key != throttling:
            _show_as_numbers(column, timeline)
    if not keys:
        _mark_spare(table.columns, whole)
        if not timeline.throttling:
            table.columns.pop()
    table.title = f"Timeline of {point.uid[:SHORT_UID]}: {point.program} on {point.target}"
    table.answers = [whole.verdict or f"{point.status}: {point.message}"]
    table.notes = ["Each row is the mean over the time since the row before."]
    if timeline is not whole:
        table.notes[0] += f" --format csv gives all {len(whole.elapsed_s):,} moments."
    table.notes += Rows([point]).warnings(point)
    return table


def _show_as_numbers(column: Column, timeline: Timeline) -> None:
    column.is_number, column.is_figure = True, column.key in timeline.figures
    column.unit = timeline.units.get(column.key, "")
    show: Callable[[float], str] = number
    if column.unit == SECONDS:
        column.unit, show = "", time_text
    if column.key in timeline.sensors:
        decimals = {"mhz": 0, "mb": 0, "c": 1}.get(column.key.rpartition("_")[2], 2)
        column.texts = ["" if value is None else f"{value:.{decimals}f}" for value in column.values]
    elif column.values is timeline.elapsed_s:
        column.texts = [f"{value:.2f}" for value in column.values]
    else:
        column.texts = ["" if value is None else show(value) for value in column.values]


def _mark_spare(columns: Sequence[Column], timeline: Timeline) -> None:
    """Always shown: the time, the first metric and the throttling. Then a sensor of each kind, and then the rest."""
    places = {name: place for unit in SENSOR_UNITS for place, name in enumerate(telling_sensors(timeline, unit))}
    for column in columns[2:-1]:
        column.spare = 1 + 2 * places[column.key] if column.key in places else 4


def verdict_sentences(rows: Rows) -> list[str]:
    """The verdict of each point that has one. Of many points, only how many slowed."""
    verdicts = [(point, point.timeline.verdict) for point in rows.points if point.timeline and point.timeline.verdict]
    if len(verdicts) > MOST_VERDICTS:
        slowed = [point for point, _ in verdicts if point.timeline and point.timeline.slowed]
        example = (slowed or verdicts[0])[0].uid[:SHORT_UID]
        return [
            f"{len(slowed):,} of {count(len(verdicts), 'point')} with a timeline slowed. "
            f"For a point's verdict: ckflow show timeline {example}"
        ]
    if len(rows.points) == 1:
        return [verdict for _, verdict in verdicts]
    return [f"{_name(rows, point)}: {verdict}" for point, verdict in verdicts]


def _name(rows: Rows, point: Point) -> str:
    """The choices that tell it from the others, or else its id."""
    names = []
    for key in rows.varying_choices():
        names.append([f"{key}={cell}" for cell in column_for(rows, key).cells()])
    labels = [" ".join(words) for words in zip(*names, strict=True)]
    if len(set(labels)) < len(rows.points) or max(map(len, labels)) > _LONGEST_NAME:
        return point.uid[:SHORT_UID]
    return labels[rows.points.index(point)]
