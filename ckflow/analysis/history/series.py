"""Points as series over commits, one for each metric, set of choices and set of circumstances, and their steps."""

import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ckflow.analysis.context import EDITS
from ckflow.analysis.history.commits import COMMIT
from ckflow.analysis.history.graph import Commit, CommitGraph
from ckflow.analysis.history.steps import LevelChange, Values, find_shifts, margin_of_one, noise_of
from ckflow.analysis.rows import Rows, figure
from ckflow.analysis.stats.ratio import ALPHA, Ratio, ratio_from, shift_between
from ckflow.schema.point import BENCHMARK, Characteristic, Point

#: With fewer series, what they share says little about the machine.
FEWEST_IN_SUITE = 8
#: With fewer commits, the differences between them do not show the noise.
FEWEST_COMMITS = 4


@dataclass(frozen=True)
class Series:
    """One metric of like points, with one point for each commit, ancestors first."""

    #: A suite's name for the result, or else the program's.
    benchmark: str
    #: The other choices and circumstances that tell it from the other series.
    labels: dict[str, Any]
    #: All the circumstances in which any series differ.
    circumstances: dict[str, Any]
    metric: str
    graph: CommitGraph
    points: list[Point]
    figures: list[Characteristic]

    @property
    def result(self) -> tuple[object, ...]:
        """What was run, whatever the metric and the circumstances."""
        point = self.points[0]
        return point.program, point.target, frozenset(point.choices.items())

    @property
    def subject(self) -> tuple[object, ...]:
        """What it measures. Series that differ only in their circumstances have this in common."""
        return self.metric, *self.result

    @property
    def suite(self) -> tuple[object, ...]:
        """What the series that were measured together have in common."""
        choices = frozenset(item for item in self.points[0].choices.items() if item[0] != BENCHMARK)
        return self.metric, self.points[0].program, choices, *self.circumstances.values()

    @property
    def is_exact(self) -> bool:
        return all(one.exact for one in self.figures)

    @property
    def is_short(self) -> bool:
        """Whether it has noise, and too few commits to show how much."""
        return len(self.points) < FEWEST_COMMITS and not self.is_exact

    @property
    def is_judged_by_runs(self) -> bool:
        """Whether it is short, and each point has the runs that `compare` needs."""
        return self.is_short and all(len(one.samples) > 1 or one.has_own_interval for one in self.figures)

    @property
    def is_compared_in_pairs(self) -> bool:
        """Whether each figure is judged against the one before, and so is a level of its own."""
        return self.is_exact or self.is_judged_by_runs

    def places(self) -> list[int]:
        """The place of each point's commit in the graph."""
        return [*map(self.graph.place_of, self.points)]

    def of_metric(self, metric: str, uids: Collection[str]) -> "Series":
        """The series of one metric, with those of the points that have it and are among `uids`."""
        points, figures = [], []
        for point in self.points:
            if point.uid in uids and (measured := figure(point, metric)):
                points.append(point)
                figures.append(measured)
        return replace(self, metric=metric, points=points, figures=figures)


def commit_order(points: Iterable[Point]) -> dict[str, int]:
    """The place of each commit, after those of its ancestors."""
    return CommitGraph(points).places


def first_metric(point: Point) -> str:
    """The metric that is shown and judged unless another is asked for."""
    return next(iter(point.method.main or point.characteristics), "")


def groups_of(rows: Rows, graphs: dict[str, CommitGraph]) -> list[Series]:
    """Like points over commits, as series that name their first metric and have no figures until `of_metric`.

    `rows` are the points that stand for their commits, and `graphs` has the commits of each program.
    """
    points = sorted((point for point in rows.points if point.status == "ok"), key=lambda point: point.created)
    # Sources and the files that are read change with the commit.
    circumstances = [key for key in rows.differing if key not in (COMMIT, *EDITS)]
    fact_keys = rows.own_keys([*circumstances, "build_command"])
    keys = [*rows.choices, *fact_keys]
    groups: dict[tuple[Any, ...], dict[int, Point]] = defaultdict(dict)
    for point in points:
        choices = map(point.choices.get, rows.choices)
        facts = map(rows.context(point).get, circumstances)
        key = (*choices, *facts, point.source.build_command)
        groups[key][graphs[point.program].place_of(point)] = point

    telling = _telling(keys, list(groups), rows.choices)
    found = []
    for values, by_place in groups.items():
        ordered = [by_place[place] for place in sorted(by_place)]
        newest = ordered[-1]
        group = Series(
            benchmark=str(newest.choices.get(BENCHMARK, newest.program)),
            labels={keys[column]: values[column] for column in telling if keys[column] != BENCHMARK},
            circumstances=dict(zip(fact_keys, values[len(rows.choices) :], strict=True)),
            metric=first_metric(newest),
            graph=graphs[newest.program],
            points=ordered,
            figures=[],
        )
        found.append(group)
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
    """A change in one series."""

    series: Series
    shift: LevelChange
    #: The levels on each side, in the metric's unit.
    before: float
    after: float
    #: None where the figures reach zero or below.
    ratio: Ratio | None
    #: Whether most of the suite changed with it, as it also would if the machine had changed.
    is_shared: bool = False
    #: Whether its interval leaves out "no change".
    is_sure: bool = True

    @property
    def last_before(self) -> Point:
        return self.series.points[int(self.shift.before[-1])]

    @property
    def first_after(self) -> Point:
        return self.series.points[int(self.shift.after[0])]

    @property
    def place(self) -> int:
        return self.series.graph.place_of(self.first_after)

    @property
    def commit(self) -> Commit:
        """The first commit at the new level."""
        return self.series.graph.commits[self.place]

    @property
    def candidates(self) -> int | None:
        """How many commits may have made it: more than one if some between have no figure. None if unknown."""
        return self.series.graph.distance(self.series.graph.place_of(self.last_before), self.place)

    @property
    def verdict(self) -> str:
        """As `compare` words it. A sure change in a metric with no direction has none."""
        if not self.is_sure:
            return "same" if self.series.is_exact and not self.shift.size else "no evidence"
        better = self.series.figures[-1].better
        if better is None:
            return ""
        return "worse" if (self.shift.size > 0) == (better == "lower") else "better"

    @property
    def weight(self) -> float:
        """Its size for sorting, rounded so that equal changes keep their order."""
        return round(abs(self.shift.size), 9)


def compared(pairs: Sequence[tuple[Series, int]]) -> list[Step]:
    """`compare`'s judgement of each of these points of a series against the point before it.

    The pairs with noise share the chance of a false verdict. An exact change is real, so each has that chance alone.
    """
    noisy = sum(not series.is_exact for series, _ in pairs)
    changes = []
    for series, index in pairs:
        old, new = series.points[index - 1], series.points[index]
        shift = shift_between(new, old, series.metric, ALPHA if series.is_exact else ALPHA / noisy)
        change = Step(
            series,
            LevelChange(np.array([index - 1]), np.array([index]), shift.value, 0),
            before=series.figures[index - 1].median,
            after=series.figures[index].median,
            ratio=ratio_from(shift, new, old, series.metric),
            is_sure=shift.exceeds(0) or shift.times(-1).exceeds(0),
        )
        changes.append(change)
    return changes


def changes_in(every: Sequence[Series]) -> list[Step]:
    """The steps of all the series, and the changes that were compared but are not sure. The oldest comes first."""
    suites: dict[object, list[Series]] = defaultdict(list)
    changes, pairs = [], []
    for series in every:
        medians = np.array([one.median for one in series.figures])
        if series.is_compared_in_pairs:
            for index, (old, new) in enumerate(itertools.pairwise(series.figures), 1):
                if not series.is_exact or not new.has_value_of(old):
                    pairs.append((series, index))
        elif medians.min() <= 0:
            shifts = find_shifts(_scaled(medians, medians), _errors(series, medians))
            changes += [_step(series, medians, shift) for shift in shifts]
        else:
            suites[series.suite].append(series)
    changes += compared(pairs)
    for suite in suites.values():
        changes += _suite_steps(suite)
    numbers = {id(series): number for number, series in enumerate(every)}
    return sorted(changes, key=lambda one: (one.first_after.program, one.place, -one.weight, numbers[id(one.series)]))


def _scaled(values: Values, medians: Values) -> Values:
    """Values on a scale where 0.01 is 1%: as logarithms or, if the series reaches zero, as shares of its largest."""
    if medians.min() > 0:
        return np.log(values)
    return values / (float(np.abs(medians).max()) or 1)


def median_error(measured: Characteristic) -> float:
    """The standard error of a median: about its runs' interquartile range over root n.

    The stored interval would not do, as it is widened for wander, which the commits show for themselves.
    """
    if measured.has_own_interval and measured.ci:
        return (measured.ci[1] - measured.ci[0]) / 4
    ordered, quarter = sorted(measured.samples), len(measured.samples) // 4
    return (ordered[-1 - quarter] - ordered[quarter]) / math.sqrt(len(ordered))


def _errors(series: Series, medians: Values) -> Values:
    """The standard error of each median, on the scale of `_scaled`."""
    errors = np.array([*map(median_error, series.figures)])
    if medians.min() > 0:
        return np.asarray(np.log1p(errors / medians))
    return _scaled(errors, medians)


def scatter_of(series: Series, level: float, margin_of: Callable[[Values, Values], float] = margin_of_one) -> float:
    """How far 95% of a series' figures lie from a level, in its unit. The machine's wander is part of that."""
    medians = np.array([one.median for one in series.figures])
    margin = margin_of(_scaled(medians, medians), _errors(series, medians))
    return margin * (level if medians.min() > 0 else float(np.abs(medians).max()))


def _step(series: Series, medians: Values, shift: LevelChange, is_shared: bool = False) -> Step:
    if medians.min() <= 0:
        return Step(series, shift, float(medians[shift.before].mean()), float(medians[shift.after].mean()), None)
    before = math.exp(np.log(medians[shift.before]).mean())
    ratio = Ratio(*(math.exp(shift.size + side * shift.margin) for side in (0, -1, 1)))
    return Step(series, shift, before, before * ratio.value, ratio, is_shared)


def _suite_steps(suite: Sequence[Series]) -> list[Step]:
    """The steps of series that were measured together, and so share the machine's changes of speed."""
    places = [series.places() for series in suite]
    order = {place: column for column, place in enumerate(sorted(set(itertools.chain(*places))))}
    table = np.full((len(suite), len(order)), np.nan)
    columns = []
    for row, series in enumerate(suite):
        columns.append(np.array([order[place] for place in places[row]]))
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
