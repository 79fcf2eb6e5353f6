"""Tables of the best points and of Pareto fronts."""

from collections.abc import Sequence
from dataclasses import dataclass

from ckflow.analysis.best import best_of
from ckflow.analysis.objectives import Objective, near_front, pareto_front
from ckflow.analysis.rows import Rows
from ckflow.model.point import Point
from ckflow.report.points import data_table, points_table
from ckflow.report.table import Column, Table


@dataclass(frozen=True)
class Ranking:
    #: The chosen points, each with its place in a word.
    marked: list[tuple[Point, str]]
    heading: str
    #: The columns that tell them apart and that they were ranked by.
    keys: list[str]
    note: str

    def table(self, rows: Rows, title: str, columns: Sequence[str], *, for_programs: bool) -> Table:
        """`rows` has the marked points, in the order wanted."""
        keys = columns or [key for key in ["uid", *rows.telling, *self.keys] if key in rows]
        table = data_table(rows, columns) if for_programs else points_table(rows, title, keys)
        marks = {id(point): mark for point, mark in self.marked}
        table.columns.append(Column(self.heading, [marks[id(point)] for point in rows.points]))
        table.notes.append(self.note)
        return table


def best_ranking(rows: Rows, objective: Objective, per: Sequence[str], tolerance: float, per_problem: bool) -> Ranking:
    keys = [*rows.circumstances(), *per, *rows.problem_keys() * per_problem]
    placed = [one for points in rows.grouped(keys).values() for one in best_of(points, objective, tolerance / 100)]
    note = f"The best {objective.metric}{_each(keys)}, and those within {tolerance:g}% of it."
    if any(one.point.method.get("purpose") == "search" for one in placed):
        note += " A brief trial of tune's search does not displace a leader that was measured again."
    marked = [
        (one.point, "best" if one.is_best else f"{one.behind:.1%} behind" if one.behind >= 0 else "unconfirmed")
        for one in placed
    ]
    return Ranking(marked, "rank", [*keys, *_settings(rows), objective.metric], note)


def pareto_ranking(rows: Rows, objectives: Sequence[Objective], per: Sequence[str], pool: bool) -> Ranking:
    keys, marked = [*rows.circumstances() * (not pool), *per], []
    for points in rows.grouped(keys).values():
        if front := pareto_front(points, objectives):
            near = near_front(points, front, objectives)
            both = [(point, "yes") for point in front] + [(point, "within noise") for point in near]
            marked += sorted(both, key=lambda pair: objectives[0].cost(pair[0]) or 0)
    aims = " and ".join(f"{'lowest' if goal.sign > 0 else 'highest'} {goal.metric}" for goal in objectives)
    note = f"The front for the {aims}{_each(keys)}." + " --pool gives one front." * bool(len(keys) > len(per))
    return Ranking(marked, "front", [*keys, *_settings(rows), *(goal.metric for goal in objectives)], note)


def _settings(rows: Rows) -> list[str]:
    return [*rows.problem_keys(), "settings"] if "settings" in rows.facts else rows.varying_choices()


def _each(keys: Sequence[str]) -> str:
    return f" for each {' and '.join(keys)}" if keys else ""
