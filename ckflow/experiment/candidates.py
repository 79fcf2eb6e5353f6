"""Measuring and storing the points of a tuning run."""

import math
from collections.abc import Sequence

import msgspec

from ckflow.analysis.objectives import Objective
from ckflow.experiment.problems import Problem
from ckflow.experiment.progress import Progress
from ckflow.experiment.team import Team
from ckflow.farm.dispatch import Task
from ckflow.measure.bound_program import BoundProgram
from ckflow.measure.schedules import Interleaved, Screening
from ckflow.model.method import Method
from ckflow.model.point import Point
from ckflow.model.values import Config
from ckflow.search.space import key_of

SEARCH_RUNS, CONTEST_ROUNDS = 3, 10
#: Candidates to a runner process. A search that learns from its trials takes fewer, to learn more often.
TOGETHER, LEARNING_TOGETHER = 32, 8
#: A kernel that takes longer than this to build and run has hung.
KERNEL_TIMEOUT_S = 60


class CandidateEvaluator:
    def __init__(
        self, team: Team, bound: BoundProgram, method: Method, objectives: Sequence[Objective], progress: Progress
    ) -> None:
        self.bound, self._objectives, self._index, self._progress = bound, objectives, team.index, progress
        self._team = team
        # A shared process has no wall time or energy of its own for each candidate.
        self._together = bound.has_hook("steps") and all(goal.metric in bound.program.metrics for goal in objectives)
        self._screening = Screening(objectives, self._together)

        method = msgspec.structs.replace(method, tuned=False)
        if self._together:
            method = msgspec.structs.replace(method, warmup=0, timeout=method.timeout or KERNEL_TIMEOUT_S)
        runs = method.repetitions or (1 if self._together else SEARCH_RUNS)
        self._search = msgspec.structs.replace(method, purpose="search", repetitions=runs)
        self._contest = msgspec.structs.replace(
            method, purpose="contest", interleave=True, repetitions=max(runs, CONTEST_ROUNDS)
        )

    def at_once(self, learns: bool) -> int:
        boards = len(self._team.names)
        if self._together:
            return boards * (LEARNING_TOGETHER if learns else TOGETHER)
        return boards if learns or boards == 1 else 4 * boards

    def expect(self, trials: float) -> None:
        for name in self._team.names:
            self._progress.expect(name, int(trials) if trials < math.inf and len(self._team.names) == 1 else None)

    def stored(self, problem: Problem) -> list[Point]:
        """The trials of an earlier run that lie in this space, and that nothing has changed for since."""

        configs = {}
        for point in self._index.points():
            settings = problem.settings(point.choices)
            if point.method.get("purpose") != "search" or settings is None:
                continue
            if problem.config(settings) == point.choices and problem.space.holds(settings):
                configs[key_of(point.choices)] = self.bound.program.defaults() | point.choices
        standing = self._team.standing([(config, self._search) for config in configs.values()])
        return [point for _, point in sorted(standing.items())]

    def screen(self, configs: Sequence[Config]) -> list[Point]:
        size = -(-len(configs) // len(self._team.names)) if self._together else 1
        orders = [(self.bound.program.defaults() | dict(config), self._search) for config in configs]
        return self._measure([Task(orders[at : at + size], self._screening) for at in range(0, len(orders), size)])

    def contest(self, configs: Sequence[Config], tuned: Sequence[bool] = ()) -> list[Point]:
        """`tuned` says which of them use the winners found so far."""
        methods = [msgspec.structs.replace(self._contest, tuned=flag) for flag in tuned or [False] * len(configs)]
        whole = [self.bound.program.defaults() | dict(config) for config in configs]
        held = [point for _, point in sorted(self._team.standing([*zip(whole, methods, strict=True)]).items())]
        # Figures from different contests were not interleaved, so they cannot be mixed.
        if len(held) == len(configs) and len({point.method.get("turn") for point in held}) == 1:
            return held
        return self._measure([Task([*zip(whole, methods, strict=True)], Interleaved(self._together))])

    def _measure(self, tasks: Sequence[Task]) -> list[Point]:
        points = []
        for point in self._team.measure(tasks, self._progress):
            point.method["objectives"] = {goal.metric: goal.sign for goal in self._objectives}
            self._index.record(point, self._team.names)
            self._progress.finished(point, self._objectives[0].metric)
            points.append(point)
        return points
