"""`tune`: every problem of a sweep on every target, keeping the winners for later runs."""

import dataclasses
import time
from collections.abc import Sequence
from dataclasses import dataclass

from ckflow.analysis.objectives import Objective, costs_of
from ckflow.experiment.candidates import CandidateEvaluator
from ckflow.experiment.crew import DispatchOptions, local_members, log_summary
from ckflow.experiment.problems import Problem, objectives_for, problems_of, split_case
from ckflow.experiment.progress import Progress
from ckflow.experiment.resume_index import ResumeIndex
from ckflow.experiment.searching import TuneResult, Tuning, gain_over, search
from ckflow.experiment.sweep import Axes, Sweep
from ckflow.experiment.team import Team
from ckflow.farm.dispatch import Farm
from ckflow.measure.bound_program import BoundProgram
from ckflow.model.choices import CONDITIONS
from ckflow.model.errors import InputError
from ckflow.model.method import Method
from ckflow.model.notices import log
from ckflow.model.point import Point
from ckflow.model.program import find_program
from ckflow.model.values import Config, Scalar, describe
from ckflow.model.workspace import Workspace
from ckflow.search.space import Space
from ckflow.store.experiments import Experiment
from ckflow.store.winners import Winner, Winners


@dataclass(frozen=True)
class Tuned:
    """The verdicts for one program on one target."""

    program: str
    target: str
    objectives: Sequence[Objective]
    verdicts: list[TuneResult]
    #: Whether later runs use the winners.
    is_kept: bool = False


def tune(
    workspace: Workspace, sweep: Sweep, tuning: Tuning, experiment: Experiment, spread: DispatchOptions
) -> list[Tuned]:
    """Boards that do not share the search each have their own, one after another."""
    tuning = dataclasses.replace(tuning, objectives=objectives_for(sweep.program, tuning.objectives))
    members, results = local_members(workspace, sweep, spread.consent), []
    sample = sweep.program.defaults() | {name: values[0] for name, values in sweep.cases[0].items()}
    for group in [members] if spread.split else [[member] for member in members]:
        with Farm(group, [(sample, sweep.method)], shared=len(group) > 1) as farm:
            team = Team(farm, ResumeIndex(experiment), spread.unlike)
            results += (_tune_parts if team.take_up(sweep).has_hook("parts") else _tune_whole)(team, sweep, tuning)
            team.checks.report()
    log_summary(members)
    return results


def _tune_whole(team: Team, sweep: Sweep, tuning: Tuning) -> list[Tuned]:
    bound = team.take_up(sweep)
    problems = problems_of(sweep, bound)
    winners = _winners(bound, sweep, problems[0].fixed, sweep.program.name) if bound.has_hook("search_space") else None
    winners = winners if len(tuning.objectives) == 1 else None
    deadline, verdicts = time.monotonic() + tuning.seconds, []
    for number, problem in enumerate(problems):
        if len(problems) > 1:
            log.info("tuning %d of %d: %s", number + 1, len(problems), describe(problem.fixed))
        stated = _stated(problem.fixed)
        incumbent = winners and winners.find(sweep.program.name, stated)
        with Progress(
            [name for name, values in problem.space.axes.items() if len(values) > 1], len(team.names)
        ) as progress:
            trials = CandidateEvaluator(team, bound, sweep.method, tuning.objectives, progress)
            seconds = (deadline - time.monotonic()) / (len(problems) - number)
            verdicts.append(search(trials, problem, tuning, seconds, incumbent.settings if incumbent else None))
        if winners and (point := verdicts[-1].winner):
            settings = problem.settings(point.choices) if point is not verdicts[-1].default else None
            winner = Winner(sweep.program.name, stated, dict(settings), point.uid) if settings else None
            winners.set(sweep.program.name, stated, winner)
    return [Tuned(sweep.program.name, ", ".join(team.names), tuning.objectives, verdicts, winners is not None)]


def _tune_parts(team: Team, sweep: Sweep, tuning: Tuning) -> list[Tuned]:
    """A program's parts, such as a network's layers, are tuned as problems of another program."""
    if len(tuning.objectives) > 1:
        raise InputError(f"{sweep.program.name} is tuned part by part, for time, so it takes one objective.")
    wholes = [
        sweep.program.defaults() | fixed
        for case in sweep.cases
        for fixed in split_case(sweep, case, conditions_are_fixed=True)[0]
    ]
    bound = team.take_up(sweep)
    parts: list[list[Config]] = []
    for config in wholes:
        name, problems = bound.call_hook("parts", bound.resolve(config, sweep.method).setting)
        parts.append([{**problem, **{key: config[key] for key in CONDITIONS if key in config}} for problem in problems])
    program = find_program(bound.locked.workspace, name)
    distinct = {frozenset(problem.items()): problem for problems in parts for problem in problems}
    cases: list[Axes] = [{key: [value] for key, value in problem.items()} for problem in distinct.values()]
    deps = {role: env for role, env in sweep.deps.items() if role in program.deps}
    inner = dataclasses.replace(sweep, program=program, cases=cases, constraints=[], deps=deps)
    for_time = dataclasses.replace(tuning, objectives=objectives_for(program, ()))
    results = _tune_whole(team, inner, for_time)
    bound, verdicts = team.take_up(sweep), []
    for config, problems in zip(wholes, parts, strict=True):
        with Progress([]) as progress:
            verdict = _check_whole(
                CandidateEvaluator(team, bound, sweep.method, tuning.objectives, progress), config, tuning
            )
        if verdict.default and verdict.winner is verdict.default:
            for problem in problems:
                _winners(bound, sweep, config, name).set(name, _stated(problem), None)
        verdicts.append(verdict)
    return [*results, Tuned(sweep.program.name, ", ".join(team.names), tuning.objectives, verdicts, True)]


def _check_whole(trials: CandidateEvaluator, config: dict[str, Scalar], tuning: Tuning) -> TuneResult:
    """Parts that win alone can lose together, when they compete for the cache."""
    trials.expect(2)
    has_winners = "tuned" in trials.bound.resolve(config, Method()).setting.details
    points: list[Point] = trials.contest([config] * (1 + has_winners), [False, True][: 1 + has_winners])
    default, tuned = (point if costs_of(point, tuning.objectives) else None for point in (points[0], points[-1]))
    gain = gain_over(default, tuned, tuning.objectives[0]) if default and tuned and has_winners else None
    working = [point for point in (tuned, default) if point]
    winner = min(working, key=lambda point: costs_of(point, tuning.objectives) or [], default=None)
    return TuneResult(Problem(config, Space({}), config), 0, winner, default, gain)


def _winners(bound: BoundProgram, sweep: Sweep, fixed: Config, program: str) -> Winners:
    winners = bound.winners(bound.resolve(sweep.program.defaults() | dict(fixed), sweep.method).setting.device, program)
    assert winners
    return winners


def _stated(fixed: Config) -> dict[str, Scalar]:
    return {name: value for name, value in fixed.items() if name not in CONDITIONS}
