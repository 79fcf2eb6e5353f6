"""Tuning one problem: brief trials, and then a contest between the leaders and the default."""

import math
import re
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from ckflow.analysis.ranking import Objective, costs_of, pareto_front
from ckflow.analysis.rows import figure
from ckflow.analysis.stats.ratio import Ratio
from ckflow.analysis.stats.tails import split_tail, too_few_values
from ckflow.schema.point import Point
from ckflow.schema.values import Config, describe, key_of
from ckflow.tuning.candidates import CandidateEvaluator
from ckflow.tuning.problems import Problem
from ckflow.tuning.strategies import Strategy, make_strategy
from ckflow.tuning.verdicts import decide
from ckflow.util.errors import InputError

LEADERS, FRONT_LEADERS = 3, 12


@dataclass(frozen=True)
class Tuning:
    """What a search seeks, and how long it may take."""

    objectives: Sequence[Objective] = ()
    strategy: str = "guided"
    seed: int = 0
    #: Trials for each problem, and seconds for the search of them all.
    evaluations: float = 60
    seconds: float = math.inf


@dataclass
class TuneResult:
    """The outcome of tuning one problem."""

    problem: Problem
    trials: int
    #: From the contest. The winner is the default unless another is surely better.
    winner: Point | None = None
    default: Point | None = None
    gain: Ratio | None = None
    front: list[Point] = field(default_factory=list)
    #: The point of each brief trial.
    tried: list[Point] = field(default_factory=list)
    #: Sentences to print with it, such as which flags were dropped.
    notes: list[str] = field(default_factory=list)

    @property
    def replaces_default(self) -> bool:
        """Whether there is a winner, and it is not the default."""
        return self.winner is not None and self.winner is not self.default


def read_budget(text: str) -> dict[str, float]:
    """The fields of Tuning that a number of trials or a time sets."""
    match = re.fullmatch(r"([1-9]\d{0,8})|(\d{1,6}(?:\.\d+)?) ?(s|m|min|h)", text.strip().lower())
    if not match:
        raise InputError(
            f"cannot read the budget {text!r}.", "Give a number of trials, or a time such as 90s, 10m or 2h."
        )
    if match[1]:
        return {"evaluations": int(match[1])}
    return {"evaluations": math.inf, "seconds": float(match[2]) * {"s": 1, "m": 60, "h": 3600}[match[3][0]]}


def search(
    evaluator: CandidateEvaluator, problem: Problem, tuning: Tuning, seconds: float, incumbent: Config | None
) -> TuneResult:
    """Tune one problem. `incumbent` is an earlier winner's settings, which join the contest."""
    strategy = make_strategy(tuning.strategy, problem.space, tuning.seed)
    tried = run_trials(evaluator, problem, strategy, tuning, seconds)
    leaders = [point.choices for point in leaders_of(tried, tuning.objectives)]
    entrants = [*leaders, *([problem.config(incumbent)] if incumbent else [])]
    result = contest(evaluator.contest, problem, entrants, tuning.objectives, len(tried))
    result.tried = tried
    return result


def run_trials(
    evaluator: CandidateEvaluator, problem: Problem, strategy: Strategy, tuning: Tuning, seconds: float
) -> list[Point]:
    """The brief trials of a search, those of an earlier run included, until its budget is spent."""
    deadline, objectives = time.monotonic() + seconds, tuning.objectives
    tried: dict[object, Point] = {}

    def note(points: Sequence[Point]) -> None:
        for point in points:
            settings = problem.settings(point.choices)
            if settings is not None and point.status != "target_lost" and key_of(settings) not in tried:
                tried[key_of(settings)] = point
                strategy.tell(settings, costs_of(point, objectives))
            _check_metrics(point, objectives)

    note(evaluator.stored(problem))
    evaluator.expect(min(tuning.evaluations, problem.space.size) - len(tried))
    spent = len(tried)
    while (left := tuning.evaluations - spent) > 0 and (not tried or time.monotonic() < deadline):
        if not (asked := strategy.ask(int(min(left, evaluator.at_once(learns=tuning.strategy == "guided"))))):
            break
        spent += len(asked)
        note(evaluator.screen([problem.config(settings) for settings in asked]))
    if not spent:
        raise InputError(f"found no valid configuration for {describe(problem.fixed) or 'these choices'}.")
    return list(tried.values())


def _check_metrics(point: Point, objectives: Sequence[Objective]) -> None:
    for objective in objectives:
        if point.status == "ok" and not figure(point, objective.metric):
            if split_tail(objective.metric)[0] in point.characteristics:
                raise InputError(f"too few values in a trial: {too_few_values(objective.metric)}")
            raise InputError(
                f"{point.program} gave no metric '{objective.metric}'.", f"It gave: {', '.join(point.characteristics)}"
            )


def leaders_of(points: Sequence[Point], objectives: Sequence[Objective]) -> list[Point]:
    """The best few trials, or for several objectives some that are spread along the Pareto front."""
    if len(objectives) > 1:
        front = pareto_front(points, objectives)
        picks = min(len(front), FRONT_LEADERS)
        return [front[round(step * (len(front) - 1) / max(picks - 1, 1))] for step in range(picks)]
    ranked = [(costs, point) for point in points if (costs := costs_of(point, objectives))]
    return [point for _, point in sorted(ranked, key=lambda pair: pair[0])[:LEADERS]]


def contest(
    measure: Callable[[Sequence[Config]], list[Point]],
    problem: Problem,
    entrants: Sequence[Config],
    objectives: Sequence[Objective],
    trials: int,
) -> TuneResult:
    """Measure the entrants in turn with the default, and pick the winner."""
    everyone = {key_of(config): config for config in [*([problem.default] if problem.default else []), *entrants]}
    points = measure([*everyone.values()]) if everyone else []
    verdict = decide(points, objectives, has_default=bool(problem.default))
    return TuneResult(problem, trials, verdict.winner, verdict.default, verdict.gain, verdict.front)
