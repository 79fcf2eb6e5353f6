"""Tables that sum points up: the best ones, Pareto fronts, and one metric as a grid over two keys."""

from collections.abc import Sequence
from dataclasses import dataclass

from ckflow.analysis.ranking import Objective, Placed, best_of, near_front, pareto_front
from ckflow.analysis.rows import Rows, figure
from ckflow.report.text.points import data_table, figure_cell, heading_unit, points_table
from ckflow.report.text.table import Column, Table
from ckflow.schema.point import Point
from ckflow.schema.values import as_text, sort_key
from ckflow.util.errors import InputError


@dataclass(frozen=True)
class Ranking:
    """The points that `best` or `pareto` chose, and what a table needs to show them."""

    #: The chosen points, each with its place in a word.
    marked: list[tuple[Point, str]]
    heading: str
    #: The columns that tell them apart and that they were ranked by.
    keys: list[str]
    note: str

    def table(self, rows: Rows, title: str, columns: Sequence[str], *, for_programs: bool) -> Table:
        """The ranking as a table. `rows` has the marked points, in the order wanted."""
        keys = columns or [key for key in [*rows.own_keys(["uid", *rows.telling]), *self.keys] if key in rows]
        table = data_table(rows, columns) if for_programs else points_table(rows, title, keys)
        marks = {id(point): mark for point, mark in self.marked}
        table.columns.append(Column(rows.announced_key(self.heading), [marks[id(point)] for point in rows.points]))
        table.notes.append(self.note)
        return table


def best_ranking(rows: Rows, objective: Objective, per: Sequence[str], tolerance: float, per_problem: bool) -> Ranking:
    """The best point of each group, and those within `tolerance` percent of it."""
    keys = [*rows.own_keys(rows.circumstances()), *per]
    if per_problem:
        keys += rows.problem_keys()
    placed = []
    for points in _groups(rows, keys):
        placed += best_of(points, objective, tolerance / 100)
    note = f"The best {objective.metric}{_each(keys)}, and those within {tolerance:g}% of it."
    if any(one.point.method.purpose == "search" for one in placed):
        note += " A brief trial of tune's search does not displace a leader that was measured again."
    marked = [(one.point, _rank_text(one)) for one in placed]
    return Ranking(marked, "rank", [*keys, *_settings(rows), rows.metric_key(objective.metric)], note)


def pareto_ranking(rows: Rows, objectives: Sequence[Objective], per: Sequence[str], pool: bool) -> Ranking:
    """The Pareto front of each group, and the points within noise of it."""
    keys = list(per) if pool else [*rows.own_keys(rows.circumstances()), *per]
    marked = []
    for points in _groups(rows, keys):
        front = pareto_front(points, objectives)
        if not front:
            continue
        group = [(point, "yes") for point in front]
        group += [(point, "within noise") for point in near_front(points, front, objectives)]
        marked += sorted(group, key=lambda pair: objectives[0].cost(pair[0]) or 0)
    aims = " and ".join(f"{'lowest' if goal.sign > 0 else 'highest'} {goal.metric}" for goal in objectives)
    note = f"The front for the {aims}{_each(keys)}."
    if len(keys) > len(per):
        note += " --pool gives one front."
    metrics = [rows.metric_key(goal.metric) for goal in objectives]
    return Ranking(marked, "front", [*keys, *_settings(rows), *metrics], note)


def _groups(rows: Rows, keys: Sequence[str]) -> list[list[Point]]:
    """The points that may be ranked, in groups. A trial with wrong output is often the fastest."""
    return [[point for point in points if point.uid not in rows.rejected] for points in rows.grouped(keys).values()]


def _rank_text(placed: Placed) -> str:
    if placed.is_best:
        return "best"
    return f"{placed.behind:.1%} behind" if placed.behind >= 0 else "unconfirmed"


def _settings(rows: Rows) -> list[str]:
    return [*rows.problem_keys(), "settings"] if "settings" in rows.facts else rows.varying_choices()


def _each(keys: Sequence[str]) -> str:
    return f" for each {' and '.join(keys)}" if keys else ""


def pivot_table(rows: Rows, name: str, keys: Sequence[str]) -> Table:
    """A grid of one metric. Whatever else varies becomes a heading of the rows, so that no cell mixes points."""
    if len(keys) not in (2, 3):
        raise InputError("a pivot takes two keys and, if you like, a metric.", "--pivot resolution,multiplier,top1")
    down, across = map(rows.check, keys[:2])
    metric = next(iter([*keys[2:], *rows.main_metrics()]), "")
    if metric not in rows.with_tails:
        raise InputError(f"these points have no metric '{metric}'.", f"They have: {', '.join(rows.metrics) or 'none'}")
    row_keys = [key for key in [*rows.own_keys(rows.telling), *rows.varying_choices()] if key not in (down, across)]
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
