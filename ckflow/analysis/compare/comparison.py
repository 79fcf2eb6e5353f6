"""Judging one set of points against another."""

import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from ckflow.analysis.compare.metric_choice import MetricChoice
from ckflow.analysis.compare.pairing import Pair, Pairing, differences, pair_up
from ckflow.analysis.context import EDITS
from ckflow.analysis.current import current_points
from ckflow.analysis.history.commits import chosen_commit
from ckflow.analysis.policy import Policy
from ckflow.analysis.ranking import Objective, main_objectives, objective_for
from ckflow.analysis.rows import Rows, figure, known_figure
from ckflow.analysis.stats.ratio import (
    ALPHA,
    WANDER,
    Ratio,
    Shift,
    drift_between,
    is_positive,
    ratio_from,
    shift_between,
    trimmed_mean,
    were_interleaved,
)
from ckflow.analysis.stats.scores import score_of
from ckflow.analysis.stats.summary import split_tail
from ckflow.analysis.units import check_one_unit, in_one_unit
from ckflow.schema.point import BENCHMARK, Point, is_failed_suite
from ckflow.schema.timeline import SLOWS_AFTER, START, SUSTAINED
from ckflow.store.contents import ContentStore
from ckflow.util.errors import InputError

Verdict = Literal["better", "worse", "same", "no evidence"]
CHANGES = ("better", "worse")
#: The chance of a false verdict on all pairs together. With that of the single pairs it stays under 5%.
OVERALL_ALPHA = 0.005


@dataclass(frozen=True)
class Selection:
    """The points on one side of a comparison."""

    name: str
    rows: Rows
    #: The key whose value picked its points, if one did.
    key: str = ""
    is_point: bool = False
    #: The files of its experiment that are not whole points.
    unreadable: Sequence[str] = ()
    #: Notes on what a pull left out of its experiment.
    gaps: Sequence[str] = ()
    #: As in `Current`.
    left_out: Mapping[str, list[Point]] = field(default_factory=dict)
    pooled: Mapping[str, list[Point]] = field(default_factory=dict)
    #: The points that stand, and that fail a filter only by their figures or status.
    hidden: Sequence[Point] = ()
    #: What holds its points' profiles.
    contents: ContentStore | None = None
    #: Gives all the points of its experiment, among which a gate looks for the commits between A and B.
    stored: Callable[[], Sequence[Point]] = tuple

    @property
    def failed_commit(self) -> Point | None:
        """The newest failed point, if this side is one commit and nothing of it could be measured."""
        commits = {chosen_commit(point) for point in self.rows.points}
        if len(commits) != 1 or None in commits or self.rows.metrics or self.is_point:
            return None
        return max(self.rows.points, key=lambda point: point.created)


def _verdict(shift: Shift, objective: Objective) -> Verdict:
    if shift.times(objective.sign).exceeds(0):
        return "worse"
    if shift.times(-objective.sign).exceeds(0):
        return "better"
    return "same" if shift.low == shift.high == 0 else "no evidence"


def _depends_on_method(point: Point, metric: str) -> bool:
    """Whether a sound point may lack this figure of another: an energy needs a sensor, and some need --duration."""
    if point.timeline and (metric == SLOWS_AFTER or metric.endswith((START, SUSTAINED))):
        return True
    return known_figure(point, metric).unit in ("J", "mJ")


@dataclass(frozen=True)
class Judgement:
    """One pair of points, compared in one metric."""

    before: Point
    after: Point
    objective: Objective
    #: As `shift_between` gives it. None where either point has no figure.
    shift: Shift | None

    @property
    def ratio(self) -> Ratio | None:
        """The ratio of after to before, where both are above zero."""
        return ratio_from(self.shift, self.after, self.before, self.objective.metric) if self.shift else None

    @property
    def difference(self) -> Shift | None:
        """The difference of after and before, where a run of zero or below rules out judging by the ratio."""
        if self.shift and not is_positive(self.after, self.before, self.objective.metric):
            return self.shift
        return None

    @property
    def verdict(self) -> Verdict:
        """The verdict on `after`. Losing a figure is worse, and giving one where `before` failed is better."""
        if self.shift:
            return _verdict(self.shift, self.objective)
        if figure(self.before, self.objective.metric):
            if self.after.status == "ok" and _depends_on_method(self.before, self.objective.metric):
                return "no evidence"
            metric, tail = split_tail(self.objective.metric)
            # Too few values for a tail say nothing of its size.
            return "no evidence" if tail and figure(self.after, metric) else "worse"
        is_mended = self.before.status != "ok" and figure(self.after, self.objective.metric)
        return "better" if is_mended else "no evidence"


@dataclass(frozen=True)
class Overall:
    """The pairs of one metric and one set of circumstances, taken together."""

    objective: Objective
    circumstances: str
    pairs: int
    #: The logarithm of the geometric mean of their ratios.
    shift: Shift
    #: How many more have no ratio, as a figure is zero or lacking.
    without_ratio: int = 0
    #: How many more are copies of one of them.
    copies: int = 0
    #: Those that have a ratio.
    members: Sequence[Judgement] = ()

    @property
    def ratio(self) -> Ratio:
        """The geometric mean of the ratios."""
        return Ratio.of_logarithm(self.shift)

    @property
    def verdict(self) -> Verdict:
        """The verdict on the second side as a whole."""
        return _verdict(self.shift, self.objective)


@dataclass(frozen=True)
class Comparison:
    """All that was found about two selections."""

    before: Selection
    after: Selection
    pairing: Pairing
    judgements: list[Judgement]
    overall: list[Overall]
    #: The metrics of either side in which no pair was judged.
    not_judged: list[str]
    differences: dict[str, tuple[list[str], list[str]]]


def compare(
    before: Selection, after: Selection, choice: MetricChoice | None = None, policy: Policy | None = None
) -> Comparison:
    """Judge `after` against `before`: by default in each pair's first main metric, and in exact scores that changed.

    Unless `choice` names metrics, those that the limits of a gate's `policy` name are judged too.
    """
    before, after = _with_partners(before, after), _with_partners(after, before)
    before, after = _in_one_unit(_current(before), _current(after))
    if before.is_point and after.is_point:
        pairing = Pairing([(before.rows.points[0], after.rows.points[0])])
    else:
        pairing = pair_up(before.rows, after.rows, (before.key, after.key))
    if not pairing.pairs:
        raise InputError(
            f"{before.name} and {after.name} have no configuration in common.",
            "To compare two values of a choice: ckflow compare KEY=A KEY=B -e EXPERIMENT",
        )
    both = Rows([*after.rows.points, *before.rows.points])
    if before.failed_commit and after.failed_commit:
        return Comparison(before, after, pairing, [], [], [], differences(pairing.pairs))
    if chosen := (choice or MetricChoice()).objectives(both):
        _shared(chosen, before.rows, after.rows)
        cases = _chosen_cases(pairing.pairs, chosen)
    else:
        cases = _usual_cases(pairing.pairs, _shared(main_objectives(both), before.rows, after.rows))
        for pair, goal in cases:
            _check_same_measure(pair, goal)
        if policy:
            cases = _with_named_cases(cases, pairing.pairs, both, policy)
    if not cases:
        raise InputError("no point that has a partner has these metrics.", "Choose others with --metric.")
    alpha = ALPHA / max(1, sum(is_noisy(pair, goal.metric) for pair, goal in cases))
    judgements = [Judgement(*pair, goal, _shift(pair, goal.metric, alpha)) for pair, goal in cases]
    judged = {goal.metric for _, goal in cases}
    covered = {(id(pair), goal.metric) for pair, goal in cases}
    for pair in pairing.pairs:
        # A metric counts as judged only if none of its changes was passed over.
        judged -= {name for name in judged if (id(pair), name) not in covered and _exact_changed(pair, name)}
    not_judged = [name for name in both.metrics if name not in judged]
    overall = overall_of(before.rows, after.rows, judgements)
    return Comparison(before, after, pairing, judgements, overall, not_judged, differences(pairing.pairs))


def _with_partners(side: Selection, other: Selection) -> Selection:
    """A filter on figures takes a pair whole, or it would hide the very crash or slowdown that fails it."""

    def choices(point: Point) -> object:
        return frozenset(item for item in point.choices.items() if item[0] not in (side.key, other.key))

    wanted = set(map(choices, other.rows.points)) - set(map(choices, side.rows.points))
    partners = [point for point in side.hidden if choices(point) in wanted or (wanted and is_failed_suite(point))]
    if not partners and not side.rows.points:
        raise InputError(f"{side.name} has no points that pass --where.")
    return replace(side, rows=side.rows.only([*side.rows.points, *partners])) if partners else side


def _current(side: Selection) -> Selection:
    """This changes nothing of a side from `find_selection`."""
    current = current_points(side.rows)
    left_out, pooled = {**current.left_out, **side.left_out}, {**current.pooled, **side.pooled}
    return replace(side, rows=current.rows, left_out=left_out, pooled=pooled)


def _in_one_unit(before: Selection, after: Selection) -> tuple[Selection, Selection]:
    points = [*before.rows.points, *after.rows.points]
    converted = in_one_unit(points)
    if converted is points:
        return before, after
    size = len(before.rows.points)
    rows = before.rows.only(converted[:size]), after.rows.only(converted[size:])
    return replace(before, rows=rows[0]), replace(after, rows=rows[1])


def varies_by_run(pair: Pair, metric: str) -> bool:
    """Whether both have a figure, and the machine could change one."""
    before, after = (figure(point, metric) for point in pair)
    return bool(before and after and not (before.exact and after.exact))


def missed_turn(pair: Pair, metric: str) -> bool:
    """Whether ckflow measured two noisy figures one after the other, so that a change in the machine counts too."""
    is_imported = any(point.source.origin for point in pair)
    return varies_by_run(pair, metric) and not is_imported and not were_interleaved(*pair)


def is_score(pair: Pair, metric: str) -> bool:
    """Whether both have a share of counted cases, which has a sampling error."""
    return all(point.status == "ok" and score_of(point, metric) for point in pair)


def is_noisy(pair: Pair, metric: str) -> bool:
    """Whether chance could give this pair a false verdict."""
    return varies_by_run(pair, metric) or is_score(pair, metric)


def changed_checksums(pairs: Sequence[Pair]) -> dict[str, int]:
    """For each exact metric with no direction that differs within some pairs, their number."""
    changed: Counter[str] = Counter()
    for before, after in pairs:
        for name, old in before.characteristics.items():
            new = after.characteristics.get(name)
            is_checksum = old.exact and not old.better and name not in before.method.exact.split(",")
            if new and is_checksum and not old.has_value_of(new):
                changed[name] += 1
    return changed


def _shared(objectives: Sequence[Objective], before: Rows, after: Rows) -> list[Objective]:
    """The objectives that both selections have. It is an error if there are none."""
    # A selection in which everything failed has no metrics at all.
    working = [rows for rows in (before, after) if rows.metrics]
    shared = [goal for goal in objectives if all(goal.metric in rows.with_tails for rows in working)]
    if not shared:
        names = ", ".join(name for name in before.metrics if name in after.metrics)
        raise InputError(
            f"only one side has {objectives[0].metric}.", f"Both have: {names or 'no metric'}. Choose with --metric."
        )
    return shared


def _has(pair: Pair, goal: Objective) -> bool:
    return any(figure(point, goal.metric) for point in pair)


def _chosen_cases(pairs: Sequence[Pair], objectives: Sequence[Objective]) -> list[tuple[Pair, Objective]]:
    cases = []
    for goal in objectives:
        for pair in pairs:
            if _has(pair, goal) or all(point.status != "ok" for point in pair):
                cases.append((pair, goal))
    return cases


def _usual_cases(pairs: Sequence[Pair], objectives: Sequence[Objective]) -> list[tuple[Pair, Objective]]:
    # The programs of one experiment need not have the same metrics.
    sought = {name for pair in pairs for point in pair for name in point.method.objectives}
    firsts = [_first_objective(pair, objectives, sought) for pair in pairs]
    cases = []
    for goal in objectives:
        for pair, first in zip(pairs, firsts, strict=True):
            if goal is first or (_exact_changed(pair, goal.metric) and not _counts_differ(pair, goal.metric)):
                cases.append((pair, goal))
    return cases


def _with_named_cases(
    cases: Sequence[tuple[Pair, Objective]], pairs: Sequence[Pair], rows: Rows, policy: Policy
) -> list[tuple[Pair, Objective]]:
    """The cases, and those that a policy's limits name. As with --metric, a glob takes only what has a direction."""
    found = {(id(pair), goal.metric): (pair, goal) for pair, goal in cases}
    names = [rule.metric for rule in policy.limits if rule.metric in rows.with_tails]
    for metric in dict.fromkeys([*(name for name, kind in rows.metrics.items() if kind.better), *names]):
        named = [pair for pair in pairs if policy.names_metric(pair[1], metric) and (id(pair), metric) not in found]
        if named := [pair for pair in named if any(figure(point, metric) for point in pair)]:
            goal = objective_for(rows, metric)
            found |= {(id(pair), metric): (pair, goal) for pair in named}
    return list(found.values())


def _first_objective(pair: Pair, objectives: Sequence[Objective], sought: set[str]) -> Objective:
    """What `tune` sought, or else the first in the pair's own order: another's lesser metric may be listed earlier."""
    available = {goal.metric: goal for goal in objectives if _has(pair, goal)}
    names = [name for name in available if name in sought]
    for point in reversed(pair):
        if point.status == "ok":
            names += point.method.main or []
    for name in [*names, *available]:
        if name in available:
            return available[name]
    return objectives[0]


def _check_same_measure(pair: Pair, goal: Objective) -> None:
    """Refuse two problems that lack each other's first metric. A lesser one may have only its name in common."""
    before, after = pair
    # The time of a whole process means the same whatever it ran.
    if goal.metric == "wall_s" or before.status != "ok" or after.status != "ok":
        return
    if not before.method.main or not after.method.main:
        return
    old, new = before.method.main[0], after.method.main[0]
    if figure(after, old) or figure(before, new):
        return
    for key in after.source.problem or []:
        if before.choices.get(key) != after.choices.get(key):
            raise InputError(
                f"A and B differ in {key} and measure different things: A gives {old}, and B gives {new}.",
                f"Compare points of the same {key}. Or, if a metric means the same in both, name it with --metric.",
            )


def _shift(pair: Pair, metric: str, alpha: float) -> Shift | None:
    before, after = (figure(point, metric) for point in pair)
    if not before or not after:
        return None
    check_one_unit(pair, metric)
    return shift_between(pair[1], pair[0], metric, alpha)


def _exact_changed(pair: Pair, metric: str) -> bool:
    before, after = (figure(point, metric) for point in pair)
    return bool(before and after and before.exact and not before.has_value_of(after))


def _counts_differ(pair: Pair, metric: str) -> bool:
    """Whether two scores are out of different numbers of cases, and so are not compared unasked."""
    before, after = (score_of(point, metric) for point in pair)
    return bool(before and after and before.cases != after.cases)


def overall_of(
    before: Rows, after: Rows, judgements: Sequence[Judgement], alpha: float = OVERALL_ALPHA
) -> list[Overall]:
    """The pairs taken together, for each metric and set of circumstances."""
    groups = defaultdict(list)
    keys_before, keys_after = _dividing_keys(before), _dividing_keys(after)
    for one in judgements:
        labels = [before.context(one.before).get(key, "none") for key in keys_before]
        labels += [after.context(one.after).get(key, "none") for key in keys_after]
        groups[one.objective, ", ".join(dict.fromkeys(labels))].append(one)
    found = []
    for (objective, circumstances), group in groups.items():
        if with_ratio := [one for one in group if one.ratio]:
            distinct = _without_copies(with_ratio)
            shift = _mean_shift(distinct, alpha / len(groups))
            without_ratio, copies = len(group) - len(with_ratio), len(with_ratio) - len(distinct)
            found.append(Overall(objective, circumstances, len(distinct), shift, without_ratio, copies, with_ratio))
    return found


def _without_copies(group: Sequence[Judgement]) -> list[Judgement]:
    """One of each set of imported pairs with the very same noisy figures: they are one test under several names."""
    distinct: dict[object, Judgement] = {}
    for one in group:
        pair, metric = (one.before, one.after), one.objective.metric
        key: object = id(one)
        if varies_by_run(pair, metric) and all(point.source.origin for point in pair):
            key = tuple(tuple(known_figure(point, metric).samples) for point in pair)
        distinct.setdefault(key, one)
    return list(distinct.values())


def _dividing_keys(rows: Rows) -> list[str]:
    """The circumstances that get a mean each. One that only goes with a result's name gets none."""
    keys = [key for key in rows.circumstances() if key not in EDITS]
    if BENCHMARK not in rows.choices:
        return keys
    names = {point.choices.get(BENCHMARK) for point in rows.points}
    dividing = []
    for key in keys:
        if len({(point.choices.get(BENCHMARK), rows.context(point).get(key)) for point in rows.points}) > len(names):
            dividing.append(key)
    return dividing


def _mean_shift(group: Sequence[Judgement], alpha: float) -> Shift:
    """The mean of some pairs' log ratios. Two intervals hold for it, so it gets what they have in common.

    The pairs' own intervals hold together, and so does their mean. A t-test across the pairs may say more: it finds a
    change that is too small or too noisy for any one of them.
    """
    ratios = [one.ratio for one in group if one.ratio]
    logs = np.log([ratio.value for ratio in ratios])
    value, low, high = float(logs.mean()), -math.inf, math.inf
    shifts = [one.shift for one in group if one.shift and not one.difference]
    ends = [(shift.low, shift.high) for shift in shifts if shift.low is not None and shift.high is not None]
    is_bounded = len(ends) == len(group)
    if is_bounded:
        low, high = (statistics.fmean(side) for side in zip(*ends, strict=True))
        value = statistics.fmean(shift.value for shift in shifts)
    # Scores share their cases, and agree with each other whether or not those are typical.
    are_noisy = all(varies_by_run((one.before, one.after), one.objective.metric) for one in group)
    if len(group) > 1 and are_noisy and not any(map(_has_bound, group)):
        lowest, highest = trimmed_mean(logs, 0).interval(alpha)
        if by_run := _interval_by_run(group, alpha):
            lowest, highest = min(lowest, by_run[0]), max(highest, by_run[1])
        below, above = _allowances(group)
        low, high = max(low, min(lowest - below, value)), min(high, max(highest + above, value))
    if not is_bounded and low <= 0 <= high:
        return Shift(value)
    return Shift(value, low, high)


def _has_bound(one: Judgement) -> bool:
    """Whether a figure is only a lower bound, so that the ratio says more of the durations than of the work."""
    return any(known_figure(point, one.objective.metric).at_least for point in (one.before, one.after))


def _interval_by_run(group: Sequence[Judgement], alpha: float) -> tuple[float, float] | None:
    """An interval for the mean log ratio of a suite's results, with each process as one sample.

    The results of one process share its luck, so their agreement with each other proves nothing.
    """
    if any(one.difference or BENCHMARK not in one.after.choices for one in group):
        return None
    metric = group[0].objective.metric
    sides = []
    for points in ([one.before for one in group], [one.after for one in group]):
        samples = [known_figure(point, metric).samples for point in points]
        runs = min(map(len, samples))
        if runs < 2:
            return None
        sides.append(np.log([own[:runs] for own in samples]).mean(axis=0))
    old, new = sides
    if len(old) == len(new) and all(were_interleaved(one.before, one.after) for one in group):
        return trimmed_mean(new - old, 0).interval(alpha)
    margins = [trimmed_mean(side, 0).interval(alpha)[1] - side.mean() for side in sides]
    change, margin = float(new.mean() - old.mean()), math.hypot(*margins)
    return change - margin, change + margin


def _allowances(group: Sequence[Judgement]) -> tuple[float, float]:
    """How far a change in the machine may have raised, and lowered, all these ratios alike."""
    drifts = []
    for one in group:
        metric = one.objective.metric
        if were_interleaved(one.before, one.after):
            continue
        old, new = (known_figure(point, metric).samples for point in (one.before, one.after))
        if min(len(old), len(new)) < 2 or one.difference:
            drifts.append(0.0)
            continue
        drift = drift_between(np.log(old), np.log(new)).value
        drifts.append(drift if one.after.created >= one.before.created else -drift)
    if not drifts:
        return 0, 0
    mean = statistics.fmean(drifts)
    return WANDER + max(mean, 0), WANDER + max(-mean, 0)
