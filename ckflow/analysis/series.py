"""Points as series over commits: one for each metric, set of choices and set of circumstances."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ckflow.analysis.commits import COMMIT
from ckflow.analysis.context import EDITS
from ckflow.analysis.rows import Rows, figure
from ckflow.model.point import Characteristic, Point

BENCHMARK = "benchmark"


@dataclass(frozen=True)
class Series:
    """One metric of like points, with one point for each commit, oldest commit first."""

    #: A suite's name for the result, or else the program's.
    benchmark: str
    #: The other choices and circumstances that tell it from the other series.
    labels: dict[str, Any]
    metric: str
    points: list[Point]
    figures: list[Characteristic]


def has_clean_commit(point: Point) -> bool:
    """Whether a point measured a commit as it was committed."""
    return COMMIT in point.source and not point.source.get("dirty")


def revision_of(point: Point) -> dict[str, Any]:
    """The subject, time and number of a point's commit."""
    return {"subject": "", "time": 0, "number": 0, **point.source.get("revision", {})}


def commit_order(points: Sequence[Point]) -> dict[str, int]:
    """The place of each commit. In shallow clones all have one number, and then their times order them."""
    latest = {point.source[COMMIT]: point for point in points}
    revisions = {commit: revision_of(point) for commit, point in latest.items()}
    ordered = sorted(revisions, key=lambda commit: (revisions[commit]["number"], revisions[commit]["time"]))
    return {commit: place for place, commit in enumerate(ordered)}


def series_of(rows: Rows, metrics: Sequence[str] = ()) -> list[Series]:
    """The series of these metrics, or of each one's first metric. A commit's newest point stands for it."""
    points = [point for point in rows.points if point.status == "ok" and has_clean_commit(point)]
    points.sort(key=lambda point: point.created)
    # Sources and the files that are read change with the commit.
    circumstances = [key for key in rows.differing if key not in (COMMIT, *EDITS)]
    keys = [*rows.choices, *circumstances, "build_command"]
    groups: dict[tuple[Any, ...], dict[str, Point]] = defaultdict(dict)
    for point in points:
        choices = map(point.choices.get, rows.choices)
        facts = map(rows.context(point).get, circumstances)
        key = (*choices, *facts, point.source.get("build_command"))
        groups[key][point.source[COMMIT]] = point

    order, telling = commit_order(points), _telling(keys, list(groups), rows.choices)
    found = []
    for values, by_commit in groups.items():
        ordered = [by_commit[commit] for commit in sorted(by_commit, key=order.__getitem__)]
        newest = ordered[-1]
        name = str(newest.choices.get(BENCHMARK, newest.program))
        labels = {keys[column]: values[column] for column in telling if keys[column] != BENCHMARK}
        for metric in metrics or [*(newest.method.get("main") or newest.characteristics)][:1]:
            measured = [(point, one) for point in ordered if (one := figure(point, metric))]
            if measured:
                having, figures = zip(*measured, strict=True)
                found.append(Series(name, labels, metric, list(having), list(figures)))
    return found


def _telling(keys: Sequence[str], groups: Sequence[tuple[Any, ...]], choices: Sequence[str]) -> list[int]:
    """The columns that tell the groups apart: the choices that vary, and each circumstance that adds to them."""
    kept: list[int] = []
    distinct = 1
    for column, key in enumerate(keys):
        with_it = len({tuple(group[one] for one in [*kept, column]) for group in groups})
        if with_it > distinct or (key in choices and len({group[column] for group in groups}) > 1):
            kept.append(column)
            distinct = with_it
    return kept
