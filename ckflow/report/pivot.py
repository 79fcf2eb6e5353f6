"""One metric as a grid over two keys."""

from collections.abc import Sequence

from ckflow.analysis.rows import Rows, figure
from ckflow.model.errors import InputError
from ckflow.model.point import Point
from ckflow.model.values import as_text, sort_key
from ckflow.report.points import figure_cell, heading_unit
from ckflow.report.table import Column, Table


def pivot_table(rows: Rows, name: str, keys: Sequence[str]) -> Table:
    """A grid of one metric. Whatever else varies becomes a heading of the rows, so that no cell mixes points."""
    if len(keys) not in (2, 3):
        raise InputError("a pivot takes two keys and, if you like, a metric.", "--pivot resolution,multiplier,top1")
    down, across = map(rows.check, keys[:2])
    metric = next(iter([*keys[2:], *rows.main_metrics()]), "")
    if metric not in rows.with_tails:
        raise InputError(f"these points have no metric '{metric}'.", f"They have: {', '.join(rows.metrics) or 'none'}")
    row_keys = [key for key in [*rows.telling, *rows.varying_choices()] if key not in (down, across)]
    row_keys.append(down)
    cells = rows.grouped([*row_keys, across])
    lines = sorted({key[:-1] for key in cells}, key=lambda line: [*map(sort_key, line)])
    columns = []
    for number, row_key in enumerate(row_keys):
        columns.append(Column(row_key, [line[number] for line in lines]))
    for value in sorted({key[-1] for key in cells}, key=sort_key):
        latest = [_latest(cells.get((*line, value), [])) for line in lines]
        columns.append(_metric_column(as_text(value), latest, metric))
    unit = heading_unit(rows.with_tails[metric].unit)
    label = f"{metric} ({unit})" if unit else metric
    table = Table(columns, f"{name}: {label}, with a column for each {across}")
    if len(cells) < len(rows.points):
        table.notes.append("Where a configuration was measured twice, the later point is shown.")
    return table


def _metric_column(heading: str, points: Sequence[Point | None], metric: str) -> Column:
    medians, texts = [], []
    for point in points:
        measured = figure(point, metric)
        medians.append(measured.median if measured else None)
        if point and point.status != "ok":
            texts.append(str(point.status))
        else:
            texts.append(figure_cell(measured))
    return Column(heading, medians, texts=texts, is_number=True)


def _latest(points: Sequence[Point]) -> Point | None:
    return max(points, key=lambda point: point.created, default=None)
