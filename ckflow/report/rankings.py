"""Tables of the best points and of Pareto fronts."""

from collections.abc import Sequence
from dataclasses import dataclass

from ckflow.analysis.best import Placed, best_of
from ckflow.analysis.objectives import Objective, near_front, pareto_front
from ckflow.analysis.rows import Rows
from ckflow.model.point import Point
from ckflow.report.points import data_table, points_table
from ckflow.report.table import Column, Table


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
        keys = columns or [key for key in ["uid", *rows.telling, *self.keys] if key in rows]
        table = data_table(rows, columns) if for_programs else points_table(rows, title, keys)
        marks = {id(point): mark for point, mark in self.marked}
        table.columns.append(Column(self.heading, [marks[id(point)] for point in rows.points]))
        table.notes.append(self.note)
        return table


def best_ranking(rows: Rows, objective: Objective, per: Sequence[str], tolerance: float, per_problem: bool) -> Ranking:
    """The best point of each group, and those within `tolerance` percent of it."""
    keys = [*rows.circumstances(), *per]
    if per_problem:
        keys += rows.problem_keys()
    placed = []
    for points in _groups(rows, keys):
        placed += best_of(points, objective, tolerance / 100)
    note = f"The best {objective.metric}{_each(keys)}, and those within {tolerance:g}% of it."
    if any(one.point.method.get("purpose") == "search" for one in placed):
        note += " A brief trial of tune's search does not displace a leader that was measured again."
    marked = [(one.point, _rank_text(one)) for one in placed]
    return Ranking(marked, "rank", [*keys, *_settings(rows), objective.metric], note)


def pareto_ranking(rows: Rows, objectives: Sequence[Objective], per: Sequence[str], pool: bool) -> Ranking:
    """The Pareto front of each group, and the points within noise of it."""
    keys = list(per) if pool else [*rows.circumstances(), *per]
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
    return Ranking(marked, "front", [*keys, *_settings(rows), *(goal.metric for goal in objectives)], note)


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
