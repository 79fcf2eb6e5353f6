"""Tuning one problem: brief trials, a contest between the leaders and the default, and keeping the winner."""

import math
import re
import time
from collections.abc import Sequence
from dataclasses import dataclass

from ckflow.analysis.ranking import Objective, best_first, costs_of, pareto_front
from ckflow.analysis.rows import figure
from ckflow.analysis.stats.summary import split_tail, too_few_values
from ckflow.opencl.outcome import INPUTS_CHANGED
from ckflow.schema.point import Point
from ckflow.schema.values import Config, describe, key_of
from ckflow.sweep import DEFAULT_BUDGET, DEFAULT_STRATEGY
from ckflow.tuning.candidates import LEADERS, CandidateEvaluator
from ckflow.tuning.checksums import Checksums
from ckflow.tuning.problems import Problem
from ckflow.tuning.results import TuneResult, decide
from ckflow.tuning.strategies import Strategy, make_strategy
from ckflow.tuning.winners import Winner, Winners
from ckflow.util.errors import InputError
from ckflow.util.notices import log

FRONT_LEADERS = 12


@dataclass(frozen=True)
class Tuning:
    """What a search seeks, and how long it may take."""

    objectives: Sequence[Objective] = ()
    strategy: str = DEFAULT_STRATEGY
    seed: int = 0
    #: Trials for each problem, and seconds for the search of them all.
    evaluations: float = DEFAULT_BUDGET
    seconds: float = math.inf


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


class ProblemSearch:
    """The search of one problem. A subclass may supply another space, strategy and pruning."""

    def __init__(self, evaluator: CandidateEvaluator, problem: Problem, tuning: Tuning) -> None:
        self.evaluator, self.problem, self.tuning = evaluator, problem, tuning
        self.checksums = evaluator.check_against(problem.default)
        self._measured: list[Point] = []

    def run(self, seconds: float, program: str, winners: Winners | None) -> TuneResult:
        """Try, confirm and prune. With `winners`, an earlier winner joins the contest, and the new one is kept."""
        problem, objectives = self.problem, self.tuning.objectives
        tried = run_trials(self.evaluator, problem, self.strategy(), self.tuning, seconds)
        self._measured += tried
        entrants: list[Config] = [point.choices for point in leaders_of(tried, objectives)]
        incumbent = winners.find(program, problem.stated) if winners else None
        if incumbent:
            config = problem.config(incumbent.settings)
            if not any(point.choices == config and point.status == "wrong_result" for point in tried):
                entrants.append(config)
        result = self.pruned(self.contest(self.entrants(entrants)))
        result = checked(result, self.checksums, self._measured)
        result.fixed, result.searches_flags = problem.fixed, problem.searches_flags
        result.tried = with_later_failures(tried, self._measured[len(tried) :])
        result.searched = [name for name, values in problem.space.axes.items() if len(values) > 1]
        # The default and an earlier winner join the contest whatever values were given.
        if result.winner and not result.replaces_default:
            result.outside = problem.outside(problem.default or {})
        elif result.winner and incumbent and result.winner.choices == problem.config(incumbent.settings):
            result.outside = problem.outside(result.winner.choices)
        result.notes += _cautions(result, problem)
        if winners and result.winner:
            settings = problem.settings(result.winner.choices)
            winner = None
            if settings and result.replaces_default:
                checksums = dict(self.checksums.expected)
                winner = Winner(program, problem.stated, dict(settings), result.winner.uid, checksums=checksums)
            if incumbent and incumbent.settings != (winner and winner.settings):
                log.warning("later runs no longer use the earlier winner, %s.", describe(incumbent.settings))
            winners.set(program, problem.stated, winner)
            result.is_used_later = True
        return result

    def contest(self, entrants: Sequence[Config]) -> TuneResult:
        """Measure the entrants in turn with the default, and pick the winner."""
        return self._contest(self.problem.default, entrants)

    def _contest(self, default: Config | None, entrants: Sequence[Config]) -> TuneResult:
        everyone = {key_of(config): config for config in [*([default] if default else []), *entrants]}
        points = self.evaluator.contest([*everyone.values()]) if everyone else []
        self._measured += points
        return decide(points, self.tuning.objectives, has_default=bool(default))

    def strategy(self) -> Strategy:
        return make_strategy(self.tuning.strategy, self.problem.space, self.tuning.seed)

    def entrants(self, leaders: list[Config]) -> list[Config]:
        """The configurations that stand for the leaders in the contest."""
        return leaders

    def pruned(self, result: TuneResult) -> TuneResult:
        """The result once its winner has lost whatever makes no difference."""
        return result


def with_later_failures(trials: Sequence[Point], later: Sequence[Point]) -> list[Point]:
    """The trials, where a candidate that failed only in the final rounds has that point in place of its trial."""
    failures = {key_of(point.choices): point for point in later if point.status not in ("ok", "target_lost")}
    return [failures.get(key_of(trial.choices), trial) if trial.status == "ok" else trial for trial in trials]


def _cautions(result: TuneResult, problem: Problem) -> list[str]:
    """Why a winner may not be the best of the right candidates."""
    warnings = result.winner.warnings if result.winner else []
    notes = [text for text in warnings if text.partition(":")[0].endswith(("unchecked", "not checked", INPUTS_CHANGED))]
    if result.outside:
        notes.append(result.outside_note)
    if len(result.tried) == 1 and problem.space.size > 1:
        notes.append(f"Only one candidate was tried for {describe(problem.fixed) or 'this'}. Raise --budget for more.")
    return notes


def checked(result: TuneResult, checksums: Checksums, measured: Sequence[Point]) -> TuneResult:
    """The result with what the checksums have shown. It has no winner if they leave open who is right."""
    notes = checksums.notes(measured)
    if notes:
        log.warning("%s", " ".join(notes))
    if checksums.disagree(measured):
        return TuneResult(objectives=result.objectives, notes=notes)
    result.notes += notes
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
    # With a budget of time, the size of the space does not say when the search will end.
    evaluator.expect(min(tuning.evaluations, problem.space.size) - len(tried) if math.isinf(seconds) else math.inf)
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
    return best_first(points, objectives)[:LEADERS]
