"""One metric as a grid over two keys."""

from collections.abc import Sequence

from ckflow.analysis.rows import Rows, figure
from ckflow.model.errors import InputError
from ckflow.model.point import Point
from ckflow.model.values import as_text, sort_key
from ckflow.report.points import figure_text
from ckflow.report.table import Column, Table


def pivot_table(rows: Rows, name: str, keys: Sequence[str]) -> Table:
    """Whatever else varies becomes a further heading of the rows, so that no cell mixes points."""
    if len(keys) not in (2, 3):
        raise InputError("a pivot takes two keys and, if you like, a metric.", "--pivot resolution,multiplier,top1")
    down, across = map(rows.check, keys[:2])
    metric = next(iter([*keys[2:], *rows.main_metrics()]), "")
    if metric not in rows.metrics:
        raise InputError(f"these points have no metric '{metric}'.", f"They have: {', '.join(rows.metrics) or 'none'}")
    selections = [*(key for key in [*rows.telling, *rows.varying_choices()] if key not in (down, across)), down]
    cells = rows.grouped([*selections, across])
    lines = sorted({key[:-1] for key in cells}, key=lambda line: [*map(sort_key, line)])
    columns = [Column(selection, [line[number] for line in lines]) for number, selection in enumerate(selections)]
    for value in sorted({key[-1] for key in cells}, key=sort_key):
        latest = [_latest(cells.get((*line, value), [])) for line in lines]
        figures = [figure(point, metric) for point in latest]
        texts = [
            figure_text(measured) or (point.status if point and point.status != "ok" else "")
            for point, measured in zip(latest, figures, strict=True)
        ]
        columns.append(Column(as_text(value), [one and one.median for one in figures], texts=texts, is_number=True))
    unit = rows.metrics[metric].unit
    notes = ["Where a configuration was measured twice, the later point is shown."] * (len(cells) < len(rows.points))
    return Table(columns, f"{name}: {metric}{f' ({unit})' * bool(unit)}, with a column for each {across}", notes)


def _latest(points: Sequence[Point]) -> Point | None:
    return max(points, key=lambda point: point.created, default=None)
