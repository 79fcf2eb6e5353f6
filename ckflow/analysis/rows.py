"""Points as flat rows: what filters, sorting, tables and data frames work on."""

import copy
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import msgspec

from ckflow.analysis.context import Contexts, clock_of, free_key
from ckflow.analysis.history.commits import COMMIT, with_full_commits
from ckflow.analysis.stats.scores import is_score_metric, score_interval
from ckflow.analysis.stats.summary import CONFIDENCE, TAILS, split_tail, tail_of, too_few_values
from ckflow.analysis.suspects import like_rejected, sometimes_wrong, suspects
from ckflow.analysis.units import in_unit, units_of
from ckflow.compat.points import has_outdated_tail, rejected_trials, unstored_warnings
from ckflow.schema import attribution
from ckflow.schema.expressions import Expression
from ckflow.schema.method import way_to_measure_again
from ckflow.schema.point import BENCHMARK, Characteristic, Point, is_failed_suite, is_setting
from ckflow.schema.values import sort_key
from ckflow.util.errors import InputError, did_you_mean
from ckflow.util.notices import count, warn_once

#: METRIC_low, METRIC_min and so on are columns too.
STATISTICS: dict[str, Callable[[Characteristic], float | None]] = {
    "low": lambda measured: measured.ci and (measured.long_integer or measured.ci[0]),
    "high": lambda measured: measured.ci and (_upper_end(measured) or measured.ci[1]),
    "min": lambda measured: measured.long_integer or min(measured.samples),
    "max": lambda measured: _upper_end(measured) or max(measured.samples),
    "spread": lambda measured: measured.spread,
    "runs": lambda measured: len(measured.samples),
}
#: For each point that a run took from its experiment in place of measuring, what was not checked. By id.
Kept = Mapping[str, Sequence[str]]
_OWN = ["uid", "status", "created", "message"]


class Rows:
    """Points seen as a table, whose keys are their choices, metrics and circumstances.

    Metrics and circumstances are listed by their names. `metric_key` and `own_key` give the keys of their columns.
    """

    def __init__(self, points: Sequence[Point], whole: "Rows | None" = None, *, kept: Kept | None = None) -> None:
        """If the points are a part of `whole`, they keep the warnings and the keys that they have there."""
        self.points = list(points)
        #: If `where` chose them: the names of those of ckflow's own keys that it went by, such as the commit.
        self.chosen_by: set[str] = set()
        self.kept: Kept = whole.kept if whole else kept or {}
        self.choices = _union(point.choices for point in points)
        #: What programs say in a word, such as the work-group that they launched, and the clock.
        said = _union(point.details.words() for point in points)
        self.facts = [*said, "clock"]
        if any(point.source.commit for point in points):
            self.facts += [COMMIT, "dirty"]
        # These are no circumstances, so they never keep points apart.
        self.facts += [key for key in attribution.VARIABLES if any(getattr(point.source, key) for point in points)]
        self.metrics: dict[str, Characteristic] = {}
        for point in points:
            if point.status == "ok" and not point.characteristics.keys() <= self.metrics.keys():
                self.metrics |= point.characteristics
        for name, units in units_of(self.points).items():
            if name in self.metrics:
                self.metrics[name] = in_unit(self.metrics[name], units[0])
        #: For each metric on whose direction programs disagree, what each says.
        self.disputed = self._settle_directions()
        #: The metrics, and their tails, which are worked out only when they are asked for.
        self.with_tails = dict(self.metrics)
        for name, measured in self.metrics.items():
            if not measured.exact and not measured.has_own_interval and not split_tail(name)[1]:
                self.with_tails |= {f"{name}_{tail}": measured for tail in TAILS}
        self._chosen: set[str] = whole._chosen if whole else set(self.choices)
        self._reported: set[str] = whole._reported if whole else set(self.with_tails)
        #: The keys that the programs' own names have.
        self._taken = self._chosen | {*map(self.metric_key, self._reported)}
        self._contexts = Contexts(self.points, {*self._taken, *_OWN, "clock", "dirty"})
        self.context, self.context_keys = self._contexts.of, self._contexts.keys
        self.differing = self._contexts.differing
        #: The fewest context columns that tell the points' circumstances apart.
        self.telling = self._contexts.telling(self.differing)
        self._metric_of = {self.metric_key(name): name for name in self.with_tails}
        # A program's word may repeat a choice, such as the precision that it used.
        repeated = self._chosen.intersection(said)
        #: Where such a word is to be shown, it stands in for the choice in the points that lack that.
        self._outcomes = repeated.intersection(_union(point.details.shown() for point in points)) if repeated else set()
        own = [*_OWN, *self.context_keys, *(name for name in self.facts if name not in repeated)]
        self._own_of = {self.own_key(name): name for name in own}
        self._statistic_of = {
            self.statistic_key(name, statistic): (name, statistic)
            for name in self.with_tails
            for statistic in STATISTICS
        }
        scores = [name for name, measured in self.metrics.items() if is_score_metric(measured)]
        #: Warnings by id, for the points whose output is known to be wrong.
        self.rejected: dict[str, str] = (
            whole.rejected if whole else rejected_trials(self.points) | like_rejected(self.points)
        )
        #: Warnings by id, for those and for all other points that should not be trusted.
        accepted = [point for point in self.points if point.uid not in self.rejected]
        self.suspects: dict[str, str] = sometimes_wrong(accepted, self.context)
        if scores and self.differing:
            self.suspects |= suspects(self.points, scores)
        self.suspects |= whole.suspects if whole else self.rejected

    def _settle_directions(self) -> dict[str, dict[str, str]]:
        """Give each metric the direction that its newest point declares. Returns those that programs dispute."""
        said: dict[str, dict[str, str]] = defaultdict(dict)
        unsettled = set()
        for point in self.points:
            for name, measured in point.characteristics.items():
                if name in self.metrics and measured.better != self.metrics[name].better:
                    unsettled.add(name)
        for name in unsettled:
            for point in sorted(self.points, key=lambda point: point.created):
                if (own := point.characteristics.get(name)) and own.better:
                    said[name][point.program] = own.better
                    self.metrics[name] = msgspec.structs.replace(self.metrics[name], better=own.better)
        return {name: ways for name, ways in said.items() if len(set(ways.values())) > 1}

    def metric_key(self, name: str) -> str:
        """The key of a metric's column."""
        if name not in self._chosen:
            return name
        return free_key(name, self._chosen | self._reported, "metric")

    def own_key(self, name: str) -> str:
        """The key of a column that ckflow adds, such as the status or a circumstance."""
        return free_key(name, self._taken)

    def own_keys(self, names: Iterable[str]) -> list[str]:
        return [*map(self.own_key, names)]

    def fact_keys(self) -> list[str]:
        """The keys of the circumstances and facts."""
        return [key for key in self.own_keys(_union([self.context_keys, self.facts])) if key in self._own_of]

    def statistic_key(self, metric: str, statistic: str) -> str:
        return self.own_key(f"{metric}_{statistic}")

    def metric_in(self, key: str) -> str | None:
        """The metric whose medians a column holds, if any."""
        return self._metric_of.get(key)

    def statistic_in(self, key: str) -> tuple[str, str] | None:
        """The metric and the statistic that a column holds, if any."""
        return self._statistic_of.get(key)

    def own_in(self, key: str) -> str | None:
        """The name of what a column holds, if that is neither a choice nor a figure."""
        return self._own_of.get(key)

    def warn_of_shared_names(self, keys: Iterable[str]) -> None:
        """Say where a column is, for each of these keys that has given way or that has made another give way."""
        for key in keys:
            metric, statistic = self.metric_in(key), self.statistic_in(key)
            name = metric or (statistic and "_".join(statistic)) or self.own_in(key) or key
            if name in self._chosen and name in self.with_tails:
                warn_once(f"'{name}' is a choice, so the metric of that name is the column {self.metric_key(name)}.")
            if self.own_in(self.own_key(name)) or self.statistic_in(self.own_key(name)):
                self.announced_key(name)

    def announced_key(self, name: str) -> str:
        """As `own_key`, with a warning if the column has given way."""
        key = self.own_key(name)
        if key != name:
            owner = "choice" if name in self._chosen else "metric"
            warn_once(f"'{name}' is a {owner}, so ckflow's own {name} is the column {key}.")
        return key

    def keys(self) -> list[str]:
        return list(
            dict.fromkeys(
                [*self.choices, *sorted(self._outcomes), *self._metric_of, *self._own_of, *self._statistic_of]
            )
        )

    def __contains__(self, key: str) -> bool:
        return any(
            key in keys for keys in (self.choices, self._outcomes, self._metric_of, self._own_of, self._statistic_of)
        )

    def check(self, key: str) -> str:
        """The key, if these points have it. Otherwise an error."""
        if key not in self:
            known = [*self.choices, *map(self.metric_key, self.metrics), *self._own_of]
            raise InputError(
                f"these points have no '{key}'.{did_you_mean(key, self.keys())}", f"They have: {', '.join(known)}"
            )
        return key

    def warnings(self, point: Point) -> list[str]:
        own = [*unstored_warnings(point), *point.warnings]
        if unchecked := self.kept.get(point.uid):
            way = way_to_measure_again(point.method.purpose)
            own = [f"not checked: {'; '.join(unchecked)}. {way[0].upper()}{way[1:]} measures it again.", *own]
        return [self.suspects[point.uid], *own] if point.uid in self.suspects else own

    def only(self, points: Sequence[Point]) -> "Rows":
        return Rows(points, self)

    def with_points(self, points: Sequence[Point]) -> "Rows":
        """As `only`, but rows are slow to make, so these are kept if they hold those very points."""
        return self if list(map(id, points)) == list(map(id, self.points)) else self.only(points)

    def figure(self, point: Point, metric: str) -> Characteristic | None:
        """A point's figure in the unit of the metric's column, if it can be converted. If not, that is said."""
        measured, unit = figure(point, metric), self.with_tails[metric].unit
        if measured and measured.unit != unit:
            measured = in_unit(measured, unit)
            if measured.unit != unit:
                warn_once(f"the column {metric} mixes '{unit}' and '{measured.unit}', which cannot be converted.")
        return measured

    def getter(self, key: str) -> Callable[[Point], Any]:
        """A metric's value is its median, and only a point that is ok has one."""
        if key in self._outcomes:
            return lambda point: point.choices.get(key, point.details.words().get(key))
        if key in self._chosen:
            return lambda point: point.choices.get(key)
        if metric := self.metric_in(key):
            self.warn_of_missing_tail(metric)
            return lambda point: (measured := self.figure(point, metric)) and measured.value
        if key in self._statistic_of:
            name, statistic = self._statistic_of[key]
            return lambda point: (measured := self.figure(point, name)) and STATISTICS[statistic](measured)
        return self._own_getter(self.own_in(key) or key)

    def _own_getter(self, key: str) -> Callable[[Point], Any]:
        if key == COMMIT and key in self.facts:
            return lambda point: point.source.commit or None
        if key == "dirty" and key in self.facts:
            return lambda point: point.source.dirty
        if key in attribution.VARIABLES and key not in self.context_keys:
            return lambda point: getattr(point.source, key) or point.details.entries().get(key)
        if key in _OWN:
            return lambda point: getattr(point, key)
        if key == "clock":
            return clock_of
        return lambda point: self.context(point).get(key) or point.details.entries().get(key)

    def warn_of_missing_tail(self, key: str) -> None:
        """Say so if `key` is a tail that was not stored, and some points have too few values for it."""
        metric, tail = split_tail(key)
        if tail and key not in self.metrics:
            lacking = [point for point in self.points if figure(point, metric) and not figure(point, key)]
            if lacking:
                warn_once(f"too few values in {count(len(lacking), 'point')}: {too_few_values(key)}")

    def shown_details(self) -> list[str]:
        """The words in `details` that programs ask to have in every table."""
        names = [name for name in _union(point.details.shown() for point in self.points) if name in self.facts]
        return [name if name in self._chosen else self.own_key(name) for name in names]

    def circumstances(self) -> list[str]:
        """The fewest keys that keep unlike points apart. A tuned kernel is a rival of the default, not unlike it."""
        return self._contexts.telling([key for key in self.differing if key != "tuned"])

    def varying_choices(self) -> list[str]:
        first = self.points[0].choices if self.points else {}
        return [
            name for name in self.choices if any(point.choices.get(name) != first.get(name) for point in self.points)
        ]

    def problem_keys(self) -> list[str]:
        """The choices that state a problem, such as a shape, and that vary."""
        stated = _union(point.source.problem for point in self.points)
        return [name for name in self.varying_choices() if name in stated]

    def grouped(self, keys: Sequence[str]) -> dict[tuple[object, ...], list[Point]]:
        """The points, grouped by their values of these keys."""
        getters = [self.getter(self.check(key)) for key in keys]
        groups: dict[tuple[object, ...], list[Point]] = defaultdict(list)
        for point in self.points:
            groups[tuple(get(point) for get in getters)].append(point)
        return groups

    def holds_setting(self, metric: str) -> bool:
        """Whether a metric with no direction is steady between runs, or else is the same in every point."""
        if self.with_tails[metric].better:
            return False
        figures = [measured for point in self.points if (measured := figure(point, metric))]
        is_constant = len(figures) > 1 and len({sample for measured in figures for sample in measured.samples}) == 1
        return is_constant or all(map(is_setting, figures))

    def main_metrics(self) -> list[str]:
        listed = _union(
            point.characteristics if point.method.main is None else point.method.main
            for point in self.points
            if point.status == "ok"
        )
        return [name for name in listed if name in self.metrics]

    def where(self, *texts: str) -> "Rows":
        """The points for which expressions hold. What a point lacks is unequal to all, and neither more nor less.

        A suite that failed as a whole has the names of all its results.
        """
        points, keys = self.points, set[str]()
        for expression in [Expression(self._with_commits(text), self.keys()) for text in texts]:
            self.warn_of_shared_names(expression.names)
            keys |= expression.names
            getters = {name: self.getter(name) for name in expression.names}
            kept = []
            for point in points:
                row = {name: get(point) for name, get in getters.items()}
                if BENCHMARK in row and is_failed_suite(point):
                    is_kept = any(expression.holds_with_gaps(row | {BENCHMARK: name}) for name in self._result_names())
                else:
                    is_kept = expression.holds_with_gaps(row)
                if is_kept:
                    kept.append(point)
            points = kept
        if not texts:
            return self
        chosen = self.only(points) if points else self._without_points()
        chosen.chosen_by = {name for key in keys if (name := self.own_in(key))}
        return chosen

    def _without_points(self) -> "Rows":
        """No rows, but the same columns, which the user may still name."""
        empty = copy.copy(self)
        empty.points = []
        return empty

    def _result_names(self) -> set[object]:
        return {point.choices.get(BENCHMARK) for point in self.points}

    def _with_commits(self, expression: str) -> str:
        return with_full_commits(expression, self.points, self.own_key(COMMIT)) if COMMIT in self.facts else expression

    def sort(self, keys: Sequence[str]) -> None:
        """Upward, or downward for a key that starts with -. Points without the key come last."""
        for key in reversed(keys):
            get = self.getter(self.check(key.removeprefix("-")))
            self.points.sort(key=lambda point: sort_key(get(point)), reverse=key.startswith("-"))
            self.points.sort(key=lambda point: get(point) is None)


def _upper_end(measured: Characteristic) -> float | None:
    """The upper end of a figure whose samples do not give it: a long integer, or infinity above a bound."""
    return math.inf if measured.at_least else measured.long_integer


def figure(point: Point | None, metric: str) -> Characteristic | None:
    """One metric of a point, or a tail of one. None if the point failed or lacks it. A score gets its interval."""
    if not point or point.status != "ok":
        return None
    if measured := point.characteristics.get(metric):
        if measured.exact and (interval := score_interval(point, metric)):
            return msgspec.structs.replace(measured, ci=interval, confidence=CONFIDENCE)
        if not has_outdated_tail(point, metric):
            return measured
    name, tail = split_tail(metric)
    if tail and name in point.characteristics:
        return tail_of(point.characteristics[name], tail)
    return None


def known_figure(point: Point, metric: str) -> Characteristic:
    """As `figure`, for a point that is known to have it."""
    measured = figure(point, metric)
    assert measured
    return measured


def _union(collections: Iterable[Iterable[str]]) -> list[str]:
    return list(dict.fromkeys(name for names in dict.fromkeys(map(tuple, collections)) for name in names))
