"""Which point is best. `best`, `pareto` and `ckflow.best` present this, and web/ranking.js is held to it by a test."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from ckflow.analysis.compare.comparison import changed_checksums, missed_turn
from ckflow.analysis.entrants import Entrants, split
from ckflow.analysis.ranking import Objective, main_objectives, objective_for, pareto_front
from ckflow.analysis.rows import Rows, figure, known_figure
from ckflow.analysis.stats.ratio import Ratio, ratio_from, shift_between
from ckflow.analysis.stats.scores import estimated_cases, is_score_metric, score_of
from ckflow.analysis.stats.summary import split_tail
from ckflow.analysis.units import check_one_unit
from ckflow.schema.point import Point
from ckflow.schema.values import sort_key

UNCONFIRMED = "it is a brief trial whose lead tune did not confirm"
#: A change in the machine between two points seldom makes a larger lead than this.
SAFE_LEAD = 1.25

#: Keys with their values. None is a value that the points lack.
Labels = tuple[tuple[str, object], ...]


@dataclass(frozen=True)
class Lead:
    """How one point fares against another, as `compare` judges the two."""

    #: Whether the first is better beyond the noise.
    is_sure: bool
    #: Above 1 where the first is better. None if a median is zero or below.
    gain: Ratio | None
    #: Whether the noise is known. With one run it is not, and no lead is sure.
    is_judged: bool


def lead_of(point: Point, other: Point, objective: Objective) -> Lead:
    """The lead of `point` over `other`."""
    shift = shift_between(point, other, objective.metric)
    ratio = ratio_from(shift, point, other, objective.metric)
    if ratio and objective.sign > 0:
        ratio = ratio.inverse()
    return Lead(shift.times(-objective.sign).exceeds(0), ratio, shift.low is not None)


@dataclass(frozen=True)
class Standing:
    """Rivals in the order of the first objective, best first."""

    labels: Labels
    points: list[Point]
    objectives: Sequence[Objective]

    @property
    def winner(self) -> Point:
        """The best in the first objective."""
        return self.points[0]

    @cached_property
    def leads(self) -> dict[str, Lead]:
        """The winner's lead over each rival, by its id."""
        return {rival.uid: lead_of(self.winner, rival, self.objectives[0]) for rival in self.points[1:]}

    @cached_property
    def tied(self) -> list[Point]:
        """The rivals that the winner cannot be told from."""
        return [rival for rival in self.points[1:] if not self.leads[rival.uid].is_sure]

    def better_scores(self) -> list[str]:
        """The winner's other scores, such as an accuracy, in which a rival is surely better."""
        names = []
        for name, measured in self.winner.characteristics.items():
            if name != self.objectives[0].metric and score_of(self.winner, name):
                score = Objective(name, 1 if measured.better == "lower" else -1)
                if any(figure(rival, name) and lead_of(rival, self.winner, score).is_sure for rival in self.points[1:]):
                    names.append(name)
        return names

    def unlike_scores(self) -> list[str]:
        """The winner's estimates that a rival has of other cases, so that the two cannot be set against each other."""
        names = []
        for name in self.winner.characteristics:
            if len({estimated_cases(point, name) for point in self.points} - {""}) > 1:
                names.append(name)
        return names

    def differing_checksums(self) -> list[str]:
        """The exact figures with no direction in which a rival differs from the winner, so that its work may too."""
        return list(changed_checksums([(self.winner, rival) for rival in self.points[1:]]))

    def may_owe_lead_to_machine(self) -> bool:
        """Whether the winner's lead is sure but small, and the second did not take turns with it on their target."""
        winner, second = self.points[:2]
        gain = self.leads[second.uid].gain
        if self.tied or (gain and gain.low and gain.low > SAFE_LEAD):
            return False
        return winner.target == second.target and missed_turn((winner, second), self.objectives[0].metric)

    def behind(self, point: Point) -> float:
        """How much worse than the winner a point is, as a share of the winner."""
        best, own = (_cost(one, self.objectives[0]) for one in (self.winner, point))
        return (own - best) / abs(best or 1)

    def within(self, tolerance: float) -> list[Point]:
        """The winner, and those that are behind it by at most a share of its figure."""
        best = _cost(self.winner, self.objectives[0])
        return [point for point in self.points if _cost(point, self.objectives[0]) - best <= tolerance * abs(best)]

    @cached_property
    def front(self) -> list[Point]:
        """The Pareto front."""
        return pareto_front(self.points, self.objectives)

    def near_front(self) -> list[Point]:
        """The points off the front that none on it beats beyond the noise."""
        on_front = {point.uid for point in self.front}
        others = [point for point in self.points if point.uid not in on_front]
        return [point for point in others if not any(self._surely_beats(leader, point) for leader in self.front)]

    def _surely_beats(self, leader: Point, point: Point) -> bool:
        if any(_cost(leader, goal) > _cost(point, goal) for goal in self.objectives):
            return False
        return any(lead_of(leader, point, goal).is_sure for goal in self.objectives)


@dataclass(frozen=True)
class Problem:
    """The points that do the same work: all together, and in groups. The winner's group is the first."""

    overall: Standing
    groups: list[Standing]
    #: The brief trials that measured better than their group's winner.
    unconfirmed: list[Point]


@dataclass(frozen=True)
class Standings:
    """Every chosen point is either in one problem, or left out."""

    problems: list[Problem]
    #: By the reason, which ends the sentence "It is left out because".
    left_out: dict[str, list[Point]]


def usual_objectives(entrants: Entrants, chosen: Rows) -> list[Objective]:
    """The main objectives that the chosen points have. One that few points of their programs have comes last."""
    programs = {point.program for point in chosen.points}
    rows = entrants.rows
    if any(point.program not in programs for point in rows.points):
        rows = rows.only([point for point in rows.points if point.program in programs])
    objectives = main_objectives(rows)
    having = Counter(name for point in rows.points if point.status == "ok" for name in point.characteristics)
    counts = {goal: having[goal.metric] or having[split_tail(goal.metric)[0]] for goal in objectives}
    most = max(counts.values())
    objectives.sort(key=lambda goal: 2 * counts[goal] < most)
    return [goal for goal in objectives if goal.metric in chosen.with_tails] or main_objectives(chosen)


def chosen_objectives(entrants: Entrants, chosen: Rows, stated: Sequence[Objective], usual: int) -> list[Objective]:
    """The stated objectives, checked, or else the first of the usual ones. A score goes before a second speed."""
    if stated:
        return [objective_for(chosen, goal.metric, goal.sign) for goal in stated]
    first, *others = usual_objectives(entrants, chosen)
    working = [point for point in chosen.points if point.status == "ok"]

    def is_common_score(goal: Objective) -> bool:
        having = [point for point in working if goal.metric in point.characteristics]
        return is_score_metric(chosen.with_tails[goal.metric], goal.sign) and 2 * len(having) >= len(working)

    if usual > 1 and not any(len(point.method.objectives) > 1 for point in working) and not is_common_score(first):
        others.sort(key=is_common_score, reverse=True)
    return [first, *others][:usual]


def rank(
    entrants: Entrants,
    chosen: Rows,
    objectives: Sequence[Objective],
    per: Sequence[str] = (),
    pooled: bool = False,
    *,
    by_circumstances: bool = True,
) -> Standings:
    """Rank the points that a filter chose from `entrants.rows`, within each problem.

    `per` adds keys to the groups. With `pooled`, only those of the problem's choices that `per` names still count.
    Without `by_circumstances`, only `per` makes groups. No front holds estimates of different cases.
    """
    reasons = entrants.replaced | entrants.outdated(chosen)
    left_out, sound = defaultdict(list), []
    for point in sorted(chosen.points, key=lambda point: point.uid):
        if reason := reasons.get(point.uid) or entrants.fault(point) or _lack(point, objectives):
            left_out[reason].append(point)
        else:
            sound.append(point)

    rows = entrants.rows
    program_key = rows.own_key("program")
    per = [key for key in map(rows.check, per) if key != program_key]
    keys = {division: division.keys(per, pooled) for division in set(entrants.division.values())}
    getters = {key: rows.getter(key) for problem, group in keys.values() for key in [*problem, *group]}

    def problem_labels(point: Point) -> Labels:
        names, _ = keys[entrants.division[point.uid]]
        return (program_key, point.program), *((name, getters[name](point)) for name in sorted(names))

    def group_labels(point: Point) -> Labels:
        _, names = keys[entrants.division[point.uid]]
        return tuple((name, getters[name](point)) for name in names if by_circumstances or name in per)

    def problem_of(point: Point) -> tuple[Labels, tuple[str, ...]]:
        traded = objectives if len(objectives) > 1 else []
        return problem_labels(point), tuple(estimated_cases(point, goal.metric) for goal in traded)

    problems = []
    for (labels, _), points in split(sound, problem_of).items():
        for goal in objectives:
            check_one_unit(points, goal.metric)
        problems.append(_problem(labels, split(points, group_labels), objectives))
    problems.sort(key=lambda problem: [(key, sort_key(value)) for key, value in problem.overall.labels])
    for problem in problems:
        if problem.unconfirmed:
            left_out[UNCONFIRMED] += problem.unconfirmed
    return Standings(problems, dict(sorted(left_out.items())))


def trades_problems(rows: Rows, objectives: Sequence[Objective]) -> bool:
    """Whether a front spans problems. A share such as an accuracy is traded for speed by changing the problem.

    An estimate holds only for its own problem. `rows` are all the points, so that no filter changes the answer.
    """
    for goal in objectives:
        is_score = is_score_metric(rows.with_tails[goal.metric], goal.sign)
        if is_score and not any(estimated_cases(point, goal.metric) for point in rows.points):
            return True
    return False


def is_partly_luck(point: Point, metric: str) -> bool:
    """Whether a figure is one of the many brief ones that `tune` picked its leaders by. The top of those is lucky."""
    is_sought = metric in point.method.objectives or not point.method.objectives
    return point.method.purpose == "search" and is_sought and not known_figure(point, metric).exact


def _lack(point: Point, objectives: Sequence[Objective]) -> str:
    return next((f"it has no {goal.metric}" for goal in objectives if goal.cost(point) is None), "")


def _cost(point: Point, objective: Objective) -> float:
    return objective.sign * known_figure(point, objective.metric).median


def _problem(labels: Labels, groups: dict[Labels, list[Point]], objectives: Sequence[Objective]) -> Problem:
    def order(point: Point) -> tuple[object, ...]:
        return _cost(point, objectives[0]), point.method.purpose == "search", point.uid

    standings, ranked = [], []
    unconfirmed: list[Point] = []
    for own_labels, points in groups.items():
        lucky = _lucky(points, objectives)
        kept = sorted((point for point in points if point.uid not in lucky), key=order)
        standings.append(Standing(own_labels, kept, objectives))
        ranked += kept
        unconfirmed += lucky.values()
    standings.sort(key=lambda standing: order(standing.winner))
    overall = Standing(labels, sorted(ranked, key=order), objectives)
    return Problem(overall, standings, sorted(unconfirmed, key=order))


def _lucky(points: Sequence[Point], objectives: Sequence[Objective]) -> dict[str, Point]:
    """The brief trials that would displace a point that was measured with care, by their ids."""
    lucky = {}
    for goal in objectives:
        careful = [_cost(point, goal) for point in points if point.method.purpose != "search"]
        best = min(careful, default=None)
        for point in points:
            if best is not None and _cost(point, goal) < best and is_partly_luck(point, goal.metric):
                lucky[point.uid] = point
    return lucky
