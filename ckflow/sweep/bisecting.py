"""`bisect`: measuring commits in pairs that take turns, to find the one that changed a figure."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec

from ckflow.analysis.history import bisection
from ckflow.analysis.history.commits import SHORT_COMMIT
from ckflow.analysis.ranking import Objective, main_objectives, objective_for
from ckflow.analysis.rows import Rows, figure
from ckflow.analysis.stats.ratio import ALPHA, Shift, is_positive, shift_between
from ckflow.execute.executor import Batching, Executor, open_executor
from ckflow.execute.progress import Progress
from ckflow.execute.targets import DispatchOptions, slots_for
from ckflow.measure.schedules import Interleaved
from ckflow.reuse.resuming import Redo, ResumeIndex
from ckflow.schema.point import Point, request_choices
from ckflow.schema.requests import PointRequest, ProgramSpec
from ckflow.schema.values import Config, Key, describe, key_of
from ckflow.store.experiments import Experiment
from ckflow.sweep.commits import repository_of
from ckflow.sweep.sweep import Sweep
from ckflow.util.errors import CkflowError, InputError, LinkError
from ckflow.util.git import Revision, commit_of, commits_between, describe_commit, git
from ckflow.util.notices import count, log
from ckflow.util.workspace import Workspace

_FIRST_ROUNDS = bisection.ROUNDS[0]
_JUDGEMENTS = {"good": "good", "bad": "bad", "unsure": "unclear, so it is passed over", "failed": "passed over"}


@dataclass(frozen=True)
class Question:
    """What to bisect by."""

    #: The good commit, and then every commit up to the bad one.
    commits: list[str]
    metric: str = ""
    where: Sequence[str] = ()


@dataclass(frozen=True)
class Answer:
    """The commits after `last_good` among which the change lies. With only one, that is the first bad commit."""

    last_good: Revision
    suspects: list[Revision]
    #: What changed and by how much, in words.
    change: str


def line_of_commits(sweep: Sweep, good: str, bad: str) -> list[str]:
    """The good commit, and then every commit up to the bad one."""
    root = repository_of(sweep.program)
    first, last = commit_of(root, good), commit_of(root, bad)
    if first == last or git(root, "rev-list", "-1", first, f"^{last}", "--"):
        raise InputError(
            f"{good} does not come before {bad}.", f"For a branch, try: --good $(git merge-base {good} {bad})"
        )
    return [first, *commits_between(root, first, last)]


def bisect(
    workspace: Workspace, sweep: Sweep, question: Question, experiment: Experiment, redo: Redo, options: DispatchOptions
) -> Answer:
    """Raises CkflowError if the ends do not differ."""
    sample = PointRequest(sweep.spec(), sweep.configs()[0], sweep.method)
    with slots_for(workspace, sweep.targets, options) as slots:
        if len(slots) > 1:
            raise InputError("bisect measures on one target.", "Name one with -t.")
        with open_executor(slots, [sample], ResumeIndex(experiment, redo), options) as executor:
            return Bisection(executor, sweep, question).run()


class Bisection:
    """One search. Each pair of commits is stored, so the same command goes on after an interruption."""

    def __init__(self, executor: Executor, sweep: Sweep, question: Question) -> None:
        self._executor, self._sweep, self._question = executor, sweep, question
        self._root: Path = repository_of(sweep.program)
        self._last = len(question.commits) - 1
        self._configs: Sequence[Config] = sweep.configs()
        self._revision = functools.cache(self._describe)
        self._spec = functools.cache(self._make_spec)
        #: Whether changes are logarithms of ratios. Otherwise they are differences.
        self._is_ratio = True
        self._pairs: dict[tuple[int, int, int], tuple[list[Point], list[Point]]] = {}

    def run(self) -> Answer:
        choices, objective, gap = self._compare_ends()
        subject = f"{objective.metric} of {describe(choices)}" if choices else objective.metric
        log.info("following %s, which changed by %s", subject, self._size(gap))
        if gap.value * objective.sign < 0:
            log.warning("the bad end is the better one, so this finds the commit that improved it")

        def compare(before: int, after: int, rounds: int) -> Shift | None:
            old, new = (_by_choices(points).get(key_of(choices)) for points in self._measure(before, after, rounds))
            if old and new and figure(old, objective.metric) and figure(new, objective.metric):
                return shift_between(new, old, objective.metric)
            return None

        def report(place: int, judgement: bisection.Judgement) -> None:
            log.info("%s: %s", name_of(self._revision(place)), _JUDGEMENTS[judgement])

        found = bisection.bisect(compare, self._last, gap.value, report)
        suspects = [self._revision(place) for place in range(found.last_good + 1, found.first_bad + 1)]
        change = f"{subject} changed by {self._size(found.change or gap)}"
        if found.change and found.change.value / gap.value < 0.75:
            change += f", of {self._size(gap)} between the ends, so other commits have a part in it"
        return Answer(self._revision(found.last_good), suspects, change)

    def _compare_ends(self) -> tuple[Config, Objective, Shift]:
        """The result that changed most between the ends, losses before gains, and its change."""
        for rounds in bisection.ROUNDS:
            good, bad = self._measure(0, self._last, rounds)
            pairs, objective = self._pairs_asked_for(good, bad)
            changed = []
            for old, new in pairs:
                shift = shift_between(new, old, objective.metric, ALPHA / len(pairs) / len(bisection.ROUNDS))
                if shift.exceeds(0) or shift.times(-1).exceeds(0):
                    changed.append((shift, new, is_positive(new, old, objective.metric)))
            losses = [found for found in changed if found[0].value * objective.sign > 0]
            # Among many results, a gain is no reason to stop looking for the loss.
            if losses or (changed and len(pairs) == 1):
                shift, point, self._is_ratio = max(losses or changed, key=lambda found: abs(found[0].value))
                self._configs = [request_choices(point)] if len(self._configs) > 1 else self._configs
                return point.choices, objective, shift
        raise CkflowError(
            f"the ends do not differ: after {rounds} rounds, {objective.metric} is not surely worse in "
            f"{'any of ' + count(len(pairs), 'result') if len(pairs) > 1 else 'the bad one'}.",
            "Check the ends, --metric and --where, or measure on a quieter machine.",
        )

    def _pairs_asked_for(self, good: list[Point], bad: list[Point]) -> tuple[list[tuple[Point, Point]], Objective]:
        for name, points in (("good", good), ("bad", bad)):
            if all(point.status != "ok" for point in points):
                raise CkflowError(f"the {name} end cannot be measured: {points[0].message}.", "Choose another commit.")
        rows = Rows(bad).where(*self._question.where)
        if not rows.metrics:
            raise InputError(
                "no result of the bad end works and passes --where.", "See them: ckflow show experiment points"
            )
        objective = objective_for(rows, self._question.metric) if self._question.metric else main_objectives(rows)[0]
        earlier, pairs = _by_choices(good), []
        for new in rows.points:
            old = earlier.get(key_of(new.choices))
            if old and figure(old, objective.metric) and figure(new, objective.metric):
                pairs.append((old, new))
        if not pairs:
            raise CkflowError(f"the good end has no {objective.metric} for these results.", "Choose a later commit.")
        return pairs, objective

    def _size(self, shift: Shift) -> str:
        return f"{math.expm1(shift.value):+.1%}" if self._is_ratio else f"{shift.value:+.4g}"

    def _measure(self, before: int, after: int, rounds: int) -> tuple[list[Point], list[Point]]:
        """The points of two commits, measured in turn."""
        if (before, after, rounds) not in self._pairs:
            commits = [self._question.commits[place][:SHORT_COMMIT] for place in (before, after)]
            runs = math.ceil(rounds * (self._sweep.method.repetitions or _FIRST_ROUNDS) / _FIRST_ROUNDS)
            # The purpose keeps a commit's points apart when it is in several pairs.
            method = msgspec.structs.replace(
                self._sweep.method,
                interleave=True,
                repetitions=max(runs, 2),
                purpose=f"bisect {' '.join(commits)}",
            )
            requests = [
                PointRequest(self._spec(place), config, method) for place in (before, after) for config in self._configs
            ]
            sides: tuple[list[Point], list[Point]] = ([], [])
            with Progress(["commit"]) as progress:
                for result in self._executor.measure(requests, Batching(Interleaved(), is_indivisible=True), progress):
                    sides[result.place[1] // len(self._configs)].extend(result.points)
            if self._executor.groups[0].is_gone:
                raise LinkError("the target stopped answering.", "Run the same command again to go on.")
            self._pairs[before, after, rounds] = sides
        return self._pairs[before, after, rounds]

    def _describe(self, place: int) -> Revision:
        return msgspec.structs.replace(describe_commit(self._root, self._question.commits[place]), chosen=True)

    def _make_spec(self, place: int) -> ProgramSpec:
        today = self._sweep.spec()
        return ProgramSpec(self._sweep.program_at(self._revision(place)), today.device, today.deps, today.again)


def name_of(revision: Revision) -> str:
    """A commit's short hash and subject."""
    return f"{revision.commit[:SHORT_COMMIT]} {revision.subject}"


def _by_choices(points: Sequence[Point]) -> dict[Key, Point]:
    return {key_of(point.choices): point for point in points}
