"""Points as series over commits, one for each metric, set of choices and set of circumstances, and their steps."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ckflow.analysis.context import EDITS
from ckflow.analysis.history.commits import COMMIT
from ckflow.analysis.history.steps import LevelChange, Values, exact_shifts, find_shifts, noise_of
from ckflow.analysis.rows import Rows, figure
from ckflow.analysis.stats.ratio import Ratio
from ckflow.schema.point import Characteristic, Point
from ckflow.schema.point_parts import CommitFacts

BENCHMARK = "benchmark"
#: With fewer series, what they share says little about the machine.
FEWEST_IN_SUITE = 8
#: With fewer commits, the differences between them do not show the noise.
FEWEST_COMMITS = 4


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
    return bool(point.source.commit) and not point.source.dirty


def revision_of(point: Point) -> CommitFacts:
    """The subject, time and number of a point's commit."""
    return point.source.revision or CommitFacts()


def commit_order(points: Sequence[Point]) -> dict[str, int]:
    """The place of each commit. In shallow clones all have one number, and then their times order them."""
    latest = {point.source.commit: point for point in points}
    revisions = {commit: revision_of(point) for commit, point in latest.items()}
    ordered = sorted(revisions, key=lambda commit: (revisions[commit].number, revisions[commit].time))
    return {commit: place for place, commit in enumerate(ordered)}


def series_of(rows: Rows, metrics: Sequence[str] = ()) -> list[Series]:
    """The series of these metrics, or of each one's first metric. A commit's newest point stands for it."""
    points = [point for point in rows.points if point.status == "ok" and has_clean_commit(point)]
    points.sort(key=lambda point: point.created)
    # Sources and the files that are read change with the commit.
    circumstances = [key for key in rows.differing if key not in (COMMIT, *EDITS)]
    keys = [*rows.choices, *rows.own_keys([*circumstances, "build_command"])]
    groups: dict[tuple[Any, ...], dict[str, Point]] = defaultdict(dict)
    for point in points:
        choices = map(point.choices.get, rows.choices)
        facts = map(rows.context(point).get, circumstances)
        key = (*choices, *facts, point.source.build_command)
        groups[key][point.source.commit] = point

    order, telling = commit_order(points), _telling(keys, list(groups), rows.choices)
    found = []
    for values, by_commit in groups.items():
        ordered = [by_commit[commit] for commit in sorted(by_commit, key=order.__getitem__)]
        newest = ordered[-1]
        name = str(newest.choices.get(BENCHMARK, newest.program))
        labels = {keys[column]: values[column] for column in telling if keys[column] != BENCHMARK}
        for metric in metrics or [*(newest.method.main or newest.characteristics)][:1]:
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


@dataclass(frozen=True)
class Step:
    """A lasting change in one series."""

    series: Series
    shift: LevelChange
    #: The levels on each side, in the metric's unit.
    before: float
    after: float
    #: None where the figures reach zero or below.
    ratio: Ratio | None
    #: Whether most of the suite changed with it, as it also would if the machine had changed.
    is_shared: bool = False

    @property
    def last_before(self) -> Point:
        return self.series.points[int(self.shift.before[-1])]

    @property
    def first_after(self) -> Point:
        return self.series.points[int(self.shift.after[0])]

    @property
    def candidates(self) -> int | None:
        """How many commits may have made it: more than one if some between have no figure. None if unknown."""
        gap = revision_of(self.first_after).number - revision_of(self.last_before).number
        return gap if gap > 0 else None

    @property
    def is_worse(self) -> bool | None:
        """None if the metric has no direction."""
        better = self.series.figures[-1].better
        return None if better is None else (self.after > self.before) == (better == "lower")


def steps_of(every: Sequence[Series]) -> list[Step]:
    """The steps of all the series, oldest commit first."""
    suites: dict[object, list[Series]] = defaultdict(list)
    steps = []
    for series in every:
        medians = np.array([one.median for one in series.figures])
        if series.figures[-1].exact:
            steps += [_exact_step(series, medians, shift) for shift in exact_shifts(_scaled(medians, medians))]
        elif medians.min() <= 0:
            shifts = find_shifts(_scaled(medians, medians), _errors(series, medians))
            steps += [_step(series, medians, shift) for shift in shifts]
        else:
            suites[series.metric, tuple(series.labels.values())].append(series)
    for suite in suites.values():
        steps += _suite_steps(suite)
    order = commit_order([step.first_after for step in steps])
    return sorted(steps, key=lambda step: (order[step.first_after.source.commit], -abs(step.shift.size)))


def _scaled(values: Values, medians: Values) -> Values:
    """Values on a scale where 0.01 is 1%: as logarithms or, if the series reaches zero, as shares of its largest."""
    if medians.min() > 0:
        return np.log(values)
    return values / (float(np.abs(medians).max()) or 1)


def _errors(series: Series, medians: Values) -> Values:
    """The standard error of each median, on that scale: about its runs' interquartile range over root n.

    The stored interval would not do, as it is widened for wander, which the commits show for themselves.
    """
    errors = []
    for one in series.figures:
        ordered, quarter = sorted(one.samples), len(one.samples) // 4
        errors.append((ordered[-1 - quarter] - ordered[quarter]) / math.sqrt(len(ordered)))
    if medians.min() > 0:
        return np.asarray(np.log1p(errors / medians))
    return _scaled(np.array(errors), medians)


def _step(series: Series, medians: Values, shift: LevelChange, is_shared: bool = False) -> Step:
    if medians.min() <= 0:
        return Step(series, shift, float(medians[shift.before].mean()), float(medians[shift.after].mean()), None)
    before = math.exp(np.log(medians[shift.before]).mean())
    ratio = Ratio(*(math.exp(shift.size + side * shift.margin) for side in (0, -1, 1)))
    return Step(series, shift, before, before * ratio.value, ratio, is_shared)


def _exact_step(series: Series, medians: Values, shift: LevelChange) -> Step:
    before, after = float(medians[shift.before[0]]), float(medians[shift.after[0]])
    if min(before, after) <= 0:
        return Step(series, shift, before, after, None)
    return Step(series, shift, before, after, Ratio(after / before, after / before, after / before))


def _suite_steps(suite: Sequence[Series]) -> list[Step]:
    """The steps of series that were measured together, and so share the machine's changes of speed."""
    order = commit_order([point for series in suite for point in series.points])
    table = np.full((len(suite), len(order)), np.nan)
    columns = []
    for row, series in enumerate(suite):
        columns.append(np.array([order[point.source.commit] for point in series.points]))
        table[row, columns[row]] = np.log([one.median for one in series.figures])
    wander, shared = _shared_changes(table)
    corrected = [(table[row] - wander)[own] for row, own in enumerate(columns)]
    noises = [noise_of(values) for values in corrected if len(values) >= FEWEST_COMMITS]
    suite_noise = float(np.median(noises)) if len(noises) >= FEWEST_IN_SUITE else None

    steps = []
    for row, series in enumerate(suite):
        measured = table[row, columns[row]]
        medians = np.exp(measured)
        for shift in find_shifts(corrected[row], _errors(series, medians), suite_noise):
            # A result that stood still while the others moved has no step.
            if (measured[shift.after].mean() - measured[shift.before].mean()) / shift.size > 0.25:
                steps.append(_step(series, medians, shift, columns[row][shift.after[0]] in shared))
    return steps


def _shared_changes(table: Values) -> tuple[Values, set[int]]:
    """How much the machine's wander added at each commit, and the commits at which the whole suite has a step.

    The table has a row for each series. Such a step is not taken for wander, as one commit can slow everything.
    """
    wander = np.zeros(table.shape[1])
    full = np.flatnonzero(np.isfinite(table).sum(axis=0) >= FEWEST_IN_SUITE)
    if len(full) < FEWEST_COMMITS:
        return wander, set()
    known = table[:, full]
    known = known[np.isfinite(known).any(axis=1)]
    # Tukey's median polish: each figure is its series' level plus what its commit adds to all.
    common = np.zeros(len(full))
    for _ in range(2):
        common = np.nanmedian(known - np.nanmedian(known - common, axis=1, keepdims=True), axis=0)
    shifts = find_shifts(common, np.zeros(len(full)))
    starts = [shift.after[0] for shift in shifts]
    for places in np.split(np.arange(len(full)), starts):
        wander[full[places]] = common[places] - np.median(common[places])
    return wander, {int(full[start]) for start in starts}
