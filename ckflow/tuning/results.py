"""The result of a search: how its contest is decided, and how the decision is stored and found again."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from ckflow.analysis.ranking import Objective, costs_of, pareto_front
from ckflow.analysis.stats.ratio import ALPHA, Ratio, ratio_between, shift_between
from ckflow.compat.points import undecided_contests
from ckflow.schema.point import Point, now
from ckflow.schema.point_parts import Decision, Gain
from ckflow.schema.values import Config, describe
from ckflow.util.errors import CkflowError

#: A smaller gain is not worth leaving the default for.
LEAST_GAIN = 1.01


@dataclass(kw_only=True)
class TuneResult:
    """The outcome of tuning one problem on one group of targets."""

    program: str = ""
    target: str = ""
    objectives: Sequence[Objective]
    #: The choices that were not searched.
    fixed: Config = field(default_factory=dict)
    #: From the contest. The winner is the default unless another is surely better.
    winner: Point | None = None
    default: Point | None = None
    #: Of the best entrant over the default, even if that was too little to win.
    gain: Ratio | None = None
    front: list[Point] = field(default_factory=list)
    #: Sentences to print with it, such as which flags were dropped.
    notes: list[str] = field(default_factory=list)

    # The rest is not stored, so a result that `stored_results` finds lacks it.
    #: The point of each brief trial, or that of the contest if the candidate failed only there.
    tried: list[Point] = field(default_factory=list)
    #: The points of the contest.
    finalists: Sequence[Point] = ()
    #: The names of the choices that were searched.
    searched: list[str] = field(default_factory=list)
    searches_flags: bool = False
    #: The winner's value of each choice for which it has none of the values that were given.
    outside: Config = field(default_factory=dict)
    #: For each point that an earlier search measured, what was not checked. By id.
    kept: Mapping[str, Sequence[str]] = field(default_factory=dict)
    #: Whether later runs use the winner, if it beat the default.
    is_used_later: bool = False

    @property
    def replaces_default(self) -> bool:
        """Whether there is a winner, and it is not the default."""
        return self.winner is not None and self.winner is not self.default

    @property
    def outside_note(self) -> str:
        """What to say of a winner that the given choices do not hold. Empty for any other."""
        if not self.outside:
            return ""
        which = "that of an earlier search" if self.replaces_default else "the default"
        return (
            f"The winner is {which}, which has {describe(self.outside)} in place of the values that you gave. "
            "No trial with those surely beat it."
        )

    @property
    def winners_gain(self) -> Ratio | None:
        """The winner's gain over the default. It is exactly 1 where the default stays, whatever `gain` is."""
        if self.default and self.winner is self.default and len(self.objectives) == 1:
            return Ratio(1.0, 1.0, 1.0)
        return self.gain


def no_winner(
    results: Sequence[TuneResult], shown_by: str, advice: Callable[[Point], list[str]] | None = None
) -> CkflowError:
    """The error for searches that all ended without a winner.

    `shown_by` is the command or call that shows their points. `advice` gives further lines about a failed trial.
    """
    tried = [point for result in results for point in result.tried]
    failed = [point for point in tried if point.status != "ok"]
    message, lines = "no configuration worked.", []
    if len(failed) < len(tried):
        message = "some trials worked, but none could be confirmed as right."
    if failed:
        first = failed[0]
        message += f" With {describe(first.choices) or 'the defaults'}: {first.message.rstrip('.')}."
        if advice:
            lines = advice(first)
    return CkflowError(message, "\n".join([*lines, f"See why: {shown_by}"]))


def decide(points: Sequence[Point], objectives: Sequence[Objective], *, has_default: bool) -> TuneResult:
    """Pick the winner among points that took turns. The default, if there is one, is the first."""
    default = points[0] if has_default and costs_of(points[0], objectives) else None
    front = pareto_front(points, objectives)
    result = TuneResult(objectives=objectives, winner=front[0] if front else None, default=default, front=front)
    result.finalists = points
    if result.winner and default and result.winner is not default and len(objectives) == 1:
        result.gain = gain_over(default, result.winner, objectives[0], len(points) - 1)
        if not is_worth_it(default, result.winner, objectives[0], len(points) - 1):
            result.winner = default
    for point in points:
        if point.timeline and point.timeline.in_doubt:
            which = "the default" if point is default else f"the finalist {point.uid[:8]}"
            result.notes.append(f"What lasts is in doubt for {which}. {point.timeline.verdict} Raise --duration.")
    return result


def decide_whole(points: Sequence[Point], objectives: Sequence[Objective]) -> TuneResult:
    """Decide between a program without and with its tuned parts. They have won already, so they stay unless slower."""
    result = decide(points, objectives, has_default=True)
    if result.front:
        result.winner = result.front[-1]
    if result.default and len(points) == 2 and costs_of(points[1], objectives):
        result.gain = gain_over(result.default, points[1], objectives[0])
    return result


def is_worth_it(default: Point, other: Point, objective: Objective, comparisons: int) -> bool:
    """Whether `other` is surely better, and by enough. With one run there is no interval, and its median decides."""
    gain = shift_between(other, default, objective.metric, ALPHA / comparisons).times(-objective.sign)
    if gain.low is None:
        return True
    ratio = gain_over(default, other, objective)
    return gain.exceeds(0) and (ratio is None or ratio.value >= LEAST_GAIN)


def gain_over(default: Point, other: Point, objective: Objective, comparisons: int = 1) -> Ratio | None:
    """A ratio that is above 1 where `other` is better. None if a median is zero or below."""
    ratio = ratio_between(other, default, objective.metric, comparisons)
    return ratio.inverse() if ratio and objective.sign > 0 else ratio


def winner_with_decision(result: TuneResult) -> Point:
    """A copy of the winner that holds the decision, to be stored in its place."""
    assert result.winner
    earlier = result.winner.method.verdict or Decision()
    stored = Decision(
        decided=earlier.decided,
        problem=dict(result.fixed),
        default=result.default.uid if result.default else "",
        gain=Gain(result.gain.value, result.gain.low, result.gain.high) if result.gain else None,
        front=[point.uid for point in result.front],
        notes=result.notes,
        rejected=earlier.rejected,
    )
    if stored != earlier or not stored.decided:  # a resumed search changes nothing
        stored.decided = now()
    return replace(result.winner, method=replace(result.winner.method, verdict=stored))


def objectives_of(point: Point) -> list[Objective]:
    """What `tune` sought when it measured a point."""
    return [Objective(metric, sign) for metric, sign in point.method.objectives.items()]


def stored_results(points: Sequence[Point]) -> list[TuneResult]:
    """The results that still stand among all the points of one experiment."""
    by_uid = {point.uid: point for point in points}
    winners: list[tuple[Point, Decision]] = []
    for point in points:
        if point.method.verdict and point.method.verdict.decided:
            winners.append((point, point.method.verdict))

    latest = {}
    for point, stored in sorted(winners, key=lambda pair: pair[1].decided):
        key = (point.program, point.target, repr(sorted(stored.problem.items())), repr(objectives_of(point)))
        latest[key] = (point, stored)
    found = [_stored_result(point, stored, by_uid) for point, stored in latest.values()]
    for entrants, is_whole in undecided_contests(points):
        objectives = objectives_of(entrants[0])
        found.append(decide_whole(entrants, objectives) if is_whole else decide(entrants, objectives, has_default=True))
    return [result for result in found if result and result.winner and result.winner.status == "ok"]


def _stored_result(winner: Point, stored: Decision, by_uid: Mapping[str, Point]) -> TuneResult | None:
    """None if its default has since been measured again, or was not imported."""
    default = by_uid.get(stored.default)
    if stored.default and not default:
        return None
    return TuneResult(
        program=winner.program,
        target=winner.target,
        objectives=objectives_of(winner),
        winner=winner,
        default=default,
        gain=Ratio(stored.gain.value, stored.gain.low, stored.gain.high) if stored.gain else None,
        front=[by_uid[uid] for uid in stored.front if uid in by_uid and by_uid[uid].status == "ok"],
        notes=stored.notes,
        fixed=stored.problem,
    )
