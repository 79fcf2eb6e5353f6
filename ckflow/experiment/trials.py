"""Measuring and storing the points of a tuning run."""

import math
from collections.abc import Sequence

import msgspec

from ckflow.analysis.objectives import Objective
from ckflow.experiment.ledger import Ledger
from ckflow.experiment.problems import Problem
from ckflow.experiment.progress import Progress
from ckflow.measure.bench import Bench
from ckflow.measure.retrying import Retrier
from ckflow.measure.schedules import Interleaved, Schedule, Screening
from ckflow.model.errors import LinkError
from ckflow.model.method import Method
from ckflow.model.point import Point
from ckflow.model.values import Config

SEARCH_RUNS, CONTEST_ROUNDS = 3, 10
#: Candidates to a runner process. A search that learns from its trials takes fewer, to learn more often.
TOGETHER, LEARNING_TOGETHER = 32, 8
#: A kernel that takes longer than this to build and run has hung.
KERNEL_TIMEOUT_S = 60


class Trials:
    def __init__(
        self, bench: Bench, method: Method, objectives: Sequence[Objective], ledger: Ledger, progress: Progress
    ) -> None:
        self.bench, self._objectives, self._ledger, self._progress = bench, objectives, ledger, progress
        self._retrier = Retrier(bench)
        # A shared process has no wall time or energy of its own for each candidate.
        self._together = bench.has_hook("steps") and all(goal.metric in bench.program.metrics for goal in objectives)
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
        return 1 if not self._together else LEARNING_TOGETHER if learns else TOGETHER

    def expect(self, trials: float) -> None:
        self._progress.expect(self.bench.machine.name, int(trials) if trials < math.inf else None)

    def stored(self, problem: Problem) -> list[Point]:
        """The trials of an earlier run that lie in this space, and that nothing has changed for since."""

        def is_current(point: Point) -> bool:
            settings = problem.settings(point.choices)
            if settings is None or problem.config(settings) != point.choices:
                return False
            return problem.space.holds(settings) and self._settled(point.choices, self._search) is point

        return [
            point for point in self._ledger.points() if point.method.get("purpose") == "search" and is_current(point)
        ]

    def screen(self, configs: Sequence[Config]) -> list[Point]:
        return self._measure(configs, [self._search] * len(configs), self._screening)

    def contest(self, configs: Sequence[Config], tuned: Sequence[bool] = ()) -> list[Point]:
        """`tuned` says which of them use the winners found so far."""
        methods = [msgspec.structs.replace(self._contest, tuned=flag) for flag in tuned or [False] * len(configs)]
        held = [point for pair in zip(configs, methods, strict=True) if (point := self._settled(*pair))]
        # Figures from different contests were not interleaved, so they cannot be mixed.
        if len(held) == len(configs) and len({point.method.get("turn") for point in held}) == 1:
            return held
        return self._measure(configs, methods, Interleaved(self._together))

    def _settled(self, config: Config, method: Method) -> Point | None:
        identity = self.bench.setup(self.bench.program.defaults() | dict(config), method).identity
        return self._ledger.settled(identity, self.bench.machine.name, method.timeout or self.bench.program.timeout)

    def _measure(self, configs: Sequence[Config], methods: Sequence[Method], schedule: Schedule) -> list[Point]:
        defaults, name = self.bench.program.defaults(), self.bench.machine.name
        setups = [
            self.bench.setup(defaults | dict(config), method) for config, method in zip(configs, methods, strict=True)
        ]
        self._progress.doing(name, dict(configs[0]))
        points = self._retrier.measure(setups, schedule)
        for point in points:
            point.method["objectives"] = {goal.metric: goal.sign for goal in self._objectives}
            self._ledger.record(point)
            self._progress.finished(point, self._objectives[0].metric)
        if self._retrier.is_gone:
            raise LinkError(f"{name} stopped answering.", f"Go on later with -e {self._ledger.experiment.name}")
        return points
