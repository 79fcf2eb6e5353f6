"""Measuring the candidates of a search."""

import functools
from collections.abc import Sequence

import msgspec

from ckflow.analysis.ranking import Objective
from ckflow.analysis.stats.summary import split_tail
from ckflow.execute.executor import Batching, Executor
from ckflow.execute.sessions import Answer, Question
from ckflow.execute.tally import Tally
from ckflow.measure.hooks import Hooks
from ckflow.measure.schedules import Interleaved, Schedule, Screening, one_by_one
from ckflow.schema.advice import given_flags, more_runs
from ckflow.schema.method import Method
from ckflow.schema.point import Point
from ckflow.schema.requests import PointRequest, ProgramSpec
from ckflow.schema.values import Config, key_of
from ckflow.tuning.checksums import Checksums, checksum_names, judged_by_own_defaults
from ckflow.tuning.kernel.resuming import check_again
from ckflow.tuning.problems import Problem
from ckflow.util.errors import LinkError
from ckflow.util.privacy import known_secrets

SEARCH_RUNS, CONTEST_ROUNDS = 3, 10
#: The best trials, which go on to the contest.
LEADERS = 3
#: Candidates to a runner process. A search that learns from its trials takes fewer, to learn more often.
TOGETHER, LEARNING_TOGETHER = 32, 8
#: A kernel that takes longer than this to build and run has hung.
KERNEL_TIMEOUT_S = 60


class CandidateEvaluator:
    """Turns a search's candidates into requests for the executor: brief trials first, and then a contest."""

    def __init__(
        self,
        executor: Executor,
        spec: ProgramSpec,
        hooks: Hooks,
        method: Method,
        objectives: Sequence[Objective],
        tally: Tally,
    ) -> None:
        self._executor, self._spec, self._tally = executor, spec, tally
        self._hooks = hooks
        self._given_flags = given_flags(method, ())
        self._group = executor.groups[0]
        self._objectives = objectives
        self._checksums = Checksums()
        self._signs = {goal.metric: goal.sign for goal in objectives}
        # A shared process has no wall time or energy of its own for each candidate.
        are_declared = all(split_tail(goal.metric)[0] in spec.program.metrics for goal in objectives)
        self._together = hooks.has("steps") and are_declared and not method.duration
        self._screening = Screening(objectives, self._together)
        method = msgspec.structs.replace(method, tuned=False)
        if self._together:
            method = msgspec.structs.replace(method, warmup=0, timeout=method.timeout or KERNEL_TIMEOUT_S)
        runs = method.repetitions or (1 if self._together else SEARCH_RUNS)
        self._search = msgspec.structs.replace(method, purpose="search", repetitions=runs)
        self._contest = msgspec.structs.replace(
            method, purpose="contest", interleave=True, repetitions=max(runs, CONTEST_ROUNDS)
        )
        self._contest_schedule: Schedule = Interleaved(self._together)
        if method.duration:  # each trial lasts that long, and so does each finalist
            self._search = msgspec.structs.replace(method, purpose="search")
            self._contest = msgspec.structs.replace(method, purpose="contest")
            self._contest_schedule = one_by_one

    @property
    def is_shared(self) -> bool:
        """Whether several targets share the trials."""
        return len(self._group.names) > 1

    @property
    def has_check_hook(self) -> bool:
        return self._hooks.has("check")

    def ask(self, config: Config, question: Question[Answer]) -> Answer:
        """The target's answer to a question about a candidate. Nothing is measured."""
        return self._executor.ask(self._request(config, self._search), question)

    def check_against(self, default: Config | None) -> Checksums:
        """If the program has checksums, try the default, and reject from now on every point that has others."""
        if names := checksum_names(self._spec.program, self._objectives):
            trial = None if default is None else self.screen([default])[0]
            self._checksums = Checksums.of_default(names, trial)
            if trial:
                self._checked(trial)
        return self._checksums

    def at_once(self, learns: bool) -> int:
        """How many candidates to ask a strategy for."""
        targets = len(self._group.names)
        if self._together:
            return targets * (LEARNING_TOGETHER if learns else TOGETHER)
        return targets if learns or targets == 1 else 4 * targets

    def expect(self, trials: float) -> None:
        self._tally.expect(trials, "trials")

    def more_rounds(self) -> str:
        """Advice for a contest that noise left open."""
        return more_runs(self._given_flags, max(30, 2 * (self._contest.repetitions or 0)))

    def stored(self, problem: Problem) -> list[Point]:
        """The trials of an earlier run that lie in this space, and that nothing has changed for since."""
        index = self._executor.index
        index.refresh()
        earlier, requests = [], {}
        for point in map(_with_real_choices, index.first_points()):
            settings = problem.settings(point.choices)
            if not point.method.purpose or settings is None:
                continue
            earlier.append(point)
            is_in_space = problem.space.holds(settings) and problem.config(settings) == point.choices
            if is_in_space and point.method.purpose == self._search.purpose:
                requests[key_of(point.choices)] = self._request(point.choices, self._search)
        names = checksum_names(self._spec.program, self._objectives)
        if names and problem.default is not None:
            # A wrong winner of an earlier contest must not stay the best.
            for point in judged_by_own_defaults(earlier, names, problem.default):
                index.amend(point)
        standing = self._executor.standing(list(requests.values()))
        trials = [self._checked(points[0]) for _, points in sorted(standing.items())]
        if not (live_hooks := self._spec.program.live_hooks):
            return trials
        measure = functools.partial(self.screen, resumes=False)
        trials, discarded = check_again(
            trials, self._objectives, LEADERS, problem.default, live_hooks.may_be_outdated, measure
        )
        index.discard(discarded)
        return trials

    def screen(self, configs: Sequence[Config], *, resumes: bool = True) -> list[Point]:
        """A brief trial of each."""
        requests = [self._request(config, self._search) for config in configs]
        most = len(requests) if resumes else TOGETHER
        return self._measure(requests, Batching(self._screening, most if self._together else 1, resumes=resumes))

    def contest(self, configs: Sequence[Config], tuned: Sequence[bool] = ()) -> list[Point]:
        """Longer measurements that take turns. `tuned` says which of them use the winners found so far."""
        requests = []
        for config, uses_winners in zip(configs, tuned or [False] * len(configs), strict=True):
            requests.append(self._request(config, msgspec.structs.replace(self._contest, tuned=uses_winners)))
        self._tally.expect(len(requests), "finalists")
        # No stored point can show that the user's Python functions would still accept it.
        resumes = not self._spec.program.live_hooks
        return self._measure(requests, Batching(self._contest_schedule, is_indivisible=True, resumes=resumes))

    def _request(self, config: Config, method: Method) -> PointRequest:
        selected = self._hooks.select(self._spec.program.defaults() | dict(config))
        return PointRequest(self._spec, selected, method, self._signs, self._checksums.judge)

    def _measure(self, requests: Sequence[PointRequest], batching: Batching) -> list[Point]:
        results = sorted(self._executor.measure(requests, batching, self._tally), key=lambda result: result.place)
        if self._group.is_gone:
            way = self._executor.index.experiment.way_to_go_on
            raise LinkError(f"{', '.join(self._group.names)} stopped answering.", f"To go on later, {way}.")
        return [self._checked(result.points[0]) for result in results]

    def _checked(self, point: Point) -> Point:
        """A new point was judged before it was stored. One from an earlier search may have to be stored again."""
        judged = self._checksums.judge(point)
        if judged != point:
            self._executor.index.amend(judged)
        return _with_real_choices(judged)


def _with_real_choices(point: Point) -> Point:
    """A search runs the choices of its trials again, so it needs them unmasked. Storing masks them anew."""
    return msgspec.structs.replace(point, choices=known_secrets().revealed(point.choices))
