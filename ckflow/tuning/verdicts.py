"""The verdicts of `tune`: how a contest is decided, and how the decision is stored and found again."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from ckflow.analysis.ranking import Objective, costs_of, pareto_front
from ckflow.analysis.stats.ratio import ALPHA, Ratio, ratio_between, shift_between
from ckflow.compat.points import is_contest_without_verdict
from ckflow.schema.point import INTERRUPTED, Point, now
from ckflow.schema.point_parts import Gain, StoredVerdict
from ckflow.schema.values import Config

#: A smaller gain is not worth leaving the default for.
LEAST_GAIN = 1.01


@dataclass
class Verdict:
    """The outcome of a contest. The winner is the default unless another is surely better."""

    winner: Point | None
    default: Point | None
    #: Of the best entrant over the default, even if that was too little to win.
    gain: Ratio | None = None
    front: list[Point] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    #: The names of the choices that were not searched.
    fixed: list[str] = field(default_factory=list)


def decide(points: Sequence[Point], objectives: Sequence[Objective], *, has_default: bool) -> Verdict:
    """The verdict on points that took turns. The default, if there is one, is the first."""
    default = points[0] if has_default and costs_of(points[0], objectives) else None
    front = pareto_front(points, objectives)
    verdict = Verdict(front[0] if front else None, default, front=front)
    if verdict.winner and default and verdict.winner is not default and len(objectives) == 1:
        verdict.gain = gain_over(default, verdict.winner, objectives[0], len(points) - 1)
        if not is_worth_it(default, verdict.winner, objectives[0], len(points) - 1):
            verdict.winner = default
    return verdict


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


def winner_with_verdict(verdict: Verdict, problem: Config, tried: Sequence[Point]) -> Point:
    """A copy of the winner that holds the verdict, to be stored in its place."""
    assert verdict.winner
    earlier = verdict.winner.method.verdict or StoredVerdict()
    stored = StoredVerdict(
        decided=earlier.decided,
        problem=dict(problem),
        default=verdict.default.uid if verdict.default else "",
        gain=Gain(verdict.gain.value, verdict.gain.low, verdict.gain.high) if verdict.gain else None,
        front=[point.uid for point in verdict.front],
        notes=verdict.notes,
        # A trial with a wrong checksum is stored as ok, because only `tune` knows the right one.
        rejected={point.uid: point.message for point in tried if point.status == "wrong_result"},
    )
    if stored != earlier or not stored.decided:  # a resumed search changes nothing
        stored.decided = now()
    return replace(verdict.winner, method=replace(verdict.winner.method, verdict=stored))


def objectives_of(point: Point) -> list[Objective]:
    """What `tune` sought when it measured a point."""
    return [Objective(metric, sign) for metric, sign in point.method.objectives.items()]


def verdicts_of(points: Sequence[Point]) -> list[Verdict]:
    """The verdicts that still stand among all the points of one experiment."""
    by_uid = {point.uid: point for point in points}
    turns: dict[str, list[Point]] = defaultdict(list)
    winners: list[tuple[Point, StoredVerdict]] = []
    for point in points:
        if point.method.verdict and point.method.verdict.decided:
            winners.append((point, point.method.verdict))
        elif is_contest_without_verdict(point):
            turns[point.method.turn].append(point)

    latest = {}
    for point, stored in sorted(winners, key=lambda pair: pair[1].decided):
        key = (point.program, point.target, repr(sorted(stored.problem.items())), repr(objectives_of(point)))
        latest[key] = (point, stored)
    found = [_stored_verdict(point, stored, by_uid) for point, stored in latest.values()]
    stored_turns = {point.method.turn for point, _ in winners}
    found += [_verdict_again(turn, entrants) for turn, entrants in turns.items() if turn not in stored_turns]
    return [verdict for verdict in found if verdict and verdict.winner]


def _stored_verdict(winner: Point, stored: StoredVerdict, by_uid: Mapping[str, Point]) -> Verdict | None:
    """None if its default has since been measured again, or was not imported."""
    default = by_uid.get(stored.default)
    if stored.default and not default:
        return None
    return Verdict(
        winner=winner,
        default=default,
        gain=Ratio(stored.gain.value, stored.gain.low, stored.gain.high) if stored.gain else None,
        front=[by_uid[uid] for uid in stored.front if uid in by_uid],
        notes=stored.notes,
        fixed=list(stored.problem),
    )


def _verdict_again(turn: str, entrants: Sequence[Point]) -> Verdict | None:
    """Decide a contest that was stored without its verdict. A turn has the id of its first point, the default."""
    ordered = sorted(entrants, key=lambda point: point.uid != turn)
    objectives = objectives_of(ordered[0])
    was_cut_short = any(point.method.stopped == INTERRUPTED for point in ordered)
    if ordered[0].uid != turn or not objectives or was_cut_short:
        return None
    verdict = decide(ordered, objectives, has_default=True)
    if verdict.front and ordered[-1].details.tuned is not None:
        verdict.winner = verdict.front[0]  # a whole program keeps its tuned parts unless they are slower
    return verdict
