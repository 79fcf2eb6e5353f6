"""`bisect`: measuring commits in pairs that take turns, to find the one that changed a figure."""

import contextlib
import functools
import json
import math
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec

from ckflow.analysis.compare.explanation import Explanation, Unexplained, explain_pair
from ckflow.analysis.history import bisection
from ckflow.analysis.history.commits import SHORT_COMMIT
from ckflow.analysis.ranking import Objective, main_objectives, objective_for
from ckflow.analysis.rows import Rows, figure, known_figure
from ckflow.analysis.stats.ratio import ALPHA, Shift, is_positive, ratio_between, shift_between
from ckflow.analysis.stats.summary import split_tail
from ckflow.analysis.units import check_one_unit, in_unit
from ckflow.execute.executor import Batching, Executor, open_executor
from ckflow.execute.tally import Tally
from ckflow.execute.targets import DispatchOptions, slots_for
from ckflow.measure.metrics import counter_metrics, with_exact
from ckflow.measure.schedules import Interleaved
from ckflow.reuse.resuming import Redo, ResumeIndex
from ckflow.schema.method import Method
from ckflow.schema.point import BENCHMARK, Point, request_choices
from ckflow.schema.requests import PointRequest, ProgramSpec
from ckflow.schema.values import Config, Key, describe, key_of
from ckflow.store.contents import ContentStore
from ckflow.store.experiments import Experiment
from ckflow.sweep.commits import repository_of
from ckflow.sweep.sweep import Sweep
from ckflow.util.errors import CkflowError, InputError, LinkError
from ckflow.util.git import Revision, commit_of, describe_commit, line_of_descent
from ckflow.util.notices import count, log
from ckflow.util.progress import Step, step
from ckflow.util.workspace import Workspace

_FIRST_ROUNDS = bisection.ROUNDS[0]
#: The timed rounds, and the factor on --max-time, of each try at profiles that show the change.
_PROFILE_TRIES = ((bisection.ROUNDS[0], 1), (bisection.ROUNDS[1], 4))
_MOST_OTHERS = 5
_JUDGEMENTS = {"good": "good", "bad": "bad", "unsure": "unclear, so it is passed over", "failed": "passed over"}


@dataclass(frozen=True)
class Question:
    """What to bisect by."""

    #: From the good commit to the bad one, each a parent of the next.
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
    #: The result that was followed.
    choices: Config
    metric: str
    #: The other results that are surely worse between the ends, in words. Empty if there are none.
    also_worse: str = ""


def line_of_commits(sweep: Sweep, good: str, bad: str) -> list[str]:
    """The commits from the good one to the bad one, each a parent of the next."""
    root = repository_of(sweep.program)
    line = line_of_descent(root, commit_of(root, good), commit_of(root, bad))
    if not line:
        raise InputError(
            f"{good} does not come before {bad}.", f"For a branch, try: --good $(git merge-base {good} {bad})"
        )
    return line


@contextlib.contextmanager
def open_bisection(
    workspace: Workspace, sweep: Sweep, question: Question, experiment: Experiment, redo: Redo, options: DispatchOptions
) -> Iterator["Bisection"]:
    """A search, for as long as it has its target."""
    if sweep.method.duration:
        raise InputError(
            "bisect cannot go with --duration, since it has two commits take their runs in turn.",
            "Measure the commits one by one: ckflow run ... --commits A..B --duration TIME",
        )
    sample = PointRequest(sweep.spec(), sweep.configs()[0], sweep.method)
    options = sweep.with_wait(options)
    with slots_for(workspace, sweep.targets, options) as slots:
        if len(slots) > 1:
            raise InputError("bisect measures on one target.", "Name one with -t.")
        with open_executor(slots, [sample], ResumeIndex(experiment, redo), options) as executor:
            yield Bisection(executor, sweep, question)


class Bisection:
    """One search. Each pair of commits is stored, so the same command goes on after an interruption."""

    def __init__(self, executor: Executor, sweep: Sweep, question: Question) -> None:
        self._executor, self._sweep, self._question = executor, sweep, question
        self._root: Path = repository_of(sweep.program)
        self._last = len(question.commits) - 1
        self._configs: Sequence[Config] = sweep.configs()
        self._revision = functools.cache(self._describe)
        self._spec = functools.cache(self._make_spec)
        self._pairs: dict[tuple[int, int, int], tuple[list[Point], list[Point]]] = {}
        self._alone: dict[int, list[Point]] = {}
        #: Whether the figures have no noise, so that one measurement of a commit serves every comparison.
        self._is_exact = False
        #: Only the two commits at the end are profiled.
        self._method = msgspec.structs.replace(sweep.method, profile=False)
        #: The commits that may yet have to be judged.
        self._open = list(range(1, self._last))
        #: Whether the comparison that is going on has measured anything. A stored one says nothing of the pace.
        self._has_measured = False

    def run(self) -> Answer:
        """Raises CkflowError if the ends do not differ."""
        with step("bisecting") as shown:
            return self._search(shown)

    def explain(self, answer: Answer, contents: ContentStore) -> Explanation | Unexplained | None:
        """Profile the commits on each side of the change, and compare them. None if either now lacks the result."""
        places = [self._question.commits.index(one.commit) for one in (answer.last_good, answer.suspects[-1])]
        found: Explanation | Unexplained | None = None
        for rounds, factor in _PROFILE_TRIES:
            if found:
                log.info("the profiles show no sure change, so they are taken again for %d times as long", factor)
            method = _with_profile(self._in_turn(places, rounds), factor, str(answer.choices.get(BENCHMARK, "")))
            old, new = (_by_choices(points).get(key_of(answer.choices)) for points in self._points_at(places, method))
            if not old or not new:
                break
            pair = _in_unit_of(new, old, answer.metric), new
            found = explain_pair(pair, (contents, contents), answer.metric, alpha=ALPHA / len(_PROFILE_TRIES))
            if isinstance(found, Unexplained) or found.changes.findings or found.unseen:
                break
        return found

    def _search(self, shown: Step) -> Answer:
        shown.count(1 + self._comparisons_left(), "comparisons")
        self._is_exact = self._follows_exact_metric()
        good_end, bad_end, objective, gap, others = self._compare_ends()
        self._count_comparison(shown)
        choices, metric = bad_end.choices, objective.metric
        is_ratio = is_positive(bad_end, good_end, metric)
        whole = _size_text(good_end, bad_end, metric)
        sizes: dict[tuple[int, int], str] = {}
        subject = f"{objective.metric} of {describe(choices)}" if choices else objective.metric
        log.info("following %s, which changed by %s", subject, whole)
        if gap.value * objective.sign < 0:
            log.warning("the bad end is the better one, so this finds the commit that improved it")

        def compare(before: int, after: int, rounds: int) -> Shift | None:
            old, new = (_by_choices(points).get(key_of(choices)) for points in self._measure(before, after, rounds))
            if not (old and new and figure(old, metric) and figure(new, metric)):
                return None
            old, new = _in_unit_of(bad_end, old, metric), _in_unit_of(bad_end, new, metric)
            sizes[before, after] = _size_text(old, new, metric)
            return _shift_on_scale(old, new, metric, is_ratio)

        def report(place: int, judgement: bisection.Judgement) -> None:
            log.info("%s: %s", name_of(self._revision(place)), _JUDGEMENTS[judgement])
            self._open = bisection.still_open(self._open, place, judgement)
            self._count_comparison(shown)

        found = bisection.bisect(compare, self._last, gap.value, report)
        suspects = [self._revision(place) for place in range(found.last_good + 1, found.first_bad + 1)]
        change = f"{subject} changed by {sizes[found.last_good, found.first_bad] if found.change else whole}"
        if found.change and found.change.value / gap.value < 0.75:
            change += f", of {whole} between the ends, so other commits have a part in it"
        return Answer(self._revision(found.last_good), suspects, change, choices, metric, _others_text(others, metric))

    def _comparisons_left(self) -> int:
        """One for each halving, and one to confirm the answer. A commit that is passed over adds to them."""
        return len(self._open).bit_length() + 1

    def _count_comparison(self, shown: Step) -> None:
        done = int(self._has_measured)
        shown.total = shown.done + done + self._comparisons_left()
        shown.advance(done)
        self._has_measured = False

    def _follows_exact_metric(self) -> bool:
        """Only the points can tell: ckflow, a hook or a suite may add a metric that the program does not declare."""
        method = self._sweep.method
        declared = with_exact(self._sweep.program.metrics, method.exact) | counter_metrics(method.counters)
        if not self._question.metric and not any(metric.exact for metric in declared.values()):
            return False
        if self._question.metric in declared and not declared[self._question.metric].exact:
            return False
        if split_tail(self._question.metric)[1] and self._question.metric not in declared:
            return False
        good, bad = self._measure_alone(0), self._measure_alone(self._last)
        pairs, objective = self._pairs_asked_for(good, bad)
        return all(known_figure(point, objective.metric).exact for pair in pairs for point in pair)

    def _compare_ends(self) -> tuple[Point, Point, Objective, Shift, list[tuple[Point, Point]]]:
        """Both ends' points of the result that changed most, losses before gains, its change, and the other losses."""
        for rounds in bisection.ROUNDS:
            good, bad = self._measure(0, self._last, rounds)
            pairs, objective = self._pairs_asked_for(good, bad)
            changed = []
            for old, new in pairs:
                shift = shift_between(new, old, objective.metric, ALPHA / len(pairs) / len(bisection.ROUNDS))
                if shift.exceeds(0) or shift.times(-1).exceeds(0):
                    changed.append((shift, old, new))
            losses = [found for found in changed if found[0].value * objective.sign > 0]
            # Among many results, a gain is no reason to stop looking for the loss.
            if losses or (changed and len(pairs) == 1):
                (shift, old, new), *others = sorted(losses or changed, key=lambda found: -abs(found[0].value))
                self._configs = [request_choices(new)] if len(self._configs) > 1 else self._configs
                return old, new, objective, shift, [found[1:] for found in others]
        results = f"any of {count(len(pairs), 'result')}" if len(pairs) > 1 else "the bad one"
        if self._is_exact:
            raise CkflowError(
                f"the ends do not differ: {objective.metric} is not surely worse in {results}.",
                "Check the ends, --metric and --where.",
            )
        raise CkflowError(
            f"the ends do not differ: after {rounds} rounds, {objective.metric} is not surely worse in {results}.",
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
        earlier = _by_choices(good)
        ends = [(old, new) for new in rows.points if (old := earlier.get(key_of(new.choices)))]
        objective = self._objective(ends, rows)
        pairs = _having(ends, objective.metric)
        if not pairs:
            raise CkflowError(f"the good end has no {objective.metric} for these results.", "Choose a later commit.")
        return pairs, objective

    def _objective(self, ends: Sequence[tuple[Point, Point]], bad: Rows) -> Objective:
        """A bare command cannot say which way its --exact figure is better, but the ends do."""
        metric = self._question.metric or next(iter(bad.metrics))
        if metric in self._sweep.method.exact and metric in bad.metrics and not bad.metrics[metric].better:
            pairs = _having(ends, metric)
            rise = sum(known_figure(new, metric).median - known_figure(old, metric).median for old, new in pairs)
            return Objective(metric, 1 if rise >= 0 else -1)
        return objective_for(bad, metric) if self._question.metric else main_objectives(bad)[0]

    def _measure(self, before: int, after: int, rounds: int) -> tuple[list[Point], list[Point]]:
        """The points of two commits, measured in turn unless their figures are exact."""
        if self._is_exact:
            return self._measure_alone(before), self._measure_alone(after)
        if (before, after, rounds) not in self._pairs:
            old, new = self._points_at([before, after], self._in_turn([before, after], rounds))
            self._pairs[before, after, rounds] = old, new
        return self._pairs[before, after, rounds]

    def _in_turn(self, places: Sequence[int], rounds: int) -> Method:
        commits = [self._question.commits[place][:SHORT_COMMIT] for place in places]
        runs = math.ceil(rounds * (self._method.repetitions or _FIRST_ROUNDS) / _FIRST_ROUNDS)
        # The purpose keeps a commit's points apart when it is in several pairs.
        purpose = f"bisect {' '.join(commits)}"
        return msgspec.structs.replace(self._method, interleave=True, repetitions=max(runs, 2), purpose=purpose)

    def _measure_alone(self, place: int) -> list[Point]:
        """The points of one commit, from one run unless the user asked for more."""
        if place not in self._alone:
            runs = self._method.repetitions or 1
            method = msgspec.structs.replace(self._method, repetitions=runs, purpose="bisect")
            (self._alone[place],) = self._points_at([place], method)
        return self._alone[place]

    def _points_at(self, places: Sequence[int], method: Method) -> list[list[Point]]:
        requests = [PointRequest(self._spec(place), config, method) for place in places for config in self._configs]
        points: list[list[Point]] = [[] for _ in places]
        commits = " and ".join(self._question.commits[place][:SHORT_COMMIT] for place in places)
        with Tally(["commit"], title=f"measuring {commits}") as tally:
            for result in self._executor.measure(requests, Batching(Interleaved(), is_indivisible=True), tally):
                points[result.place[1] // len(self._configs)].extend(result.points)
        self._has_measured |= tally.measured > 0
        if self._executor.groups[0].is_gone:
            raise LinkError("the target stopped answering.", "Run the same command again to go on.")
        return points

    def _describe(self, place: int) -> Revision:
        return msgspec.structs.replace(describe_commit(self._root, self._question.commits[place]), chosen=True)

    def _make_spec(self, place: int) -> ProgramSpec:
        today = self._sweep.spec()
        program = self._sweep.program_at(self._revision(place))
        return ProgramSpec(program, today.device, today.deps, today.again, today.attribution)


def name_of(revision: Revision) -> str:
    """A commit's short hash and subject."""
    return f"{revision.commit[:SHORT_COMMIT]} {revision.subject}"


def _others_text(pairs: Sequence[tuple[Point, Point]], metric: str) -> str:
    """Each result's change, after the flag that follows it."""
    listed = [f"{_where_flag(new.choices)} for {_size_text(old, new, metric)}" for old, new in pairs[:_MOST_OTHERS]]
    if more := len(pairs) - len(listed):
        listed.append(f"and {more:,} more")
    return "; ".join(listed)


def _where_flag(choices: Config) -> str:
    def literal(value: object) -> str:
        # Double quotes need no escape within the shell's single ones.
        return json.dumps(value, ensure_ascii=False) if isinstance(value, str) else repr(value)

    return "--where " + shlex.quote(" and ".join(f"{key} == {literal(value)}" for key, value in choices.items()))


def _with_profile(method: Method, factor: int, result: str) -> Method:
    """A point's identity leaves out these settings, so the purpose keeps another try's profile from standing."""
    max_time = factor * method.max_time
    purpose = f"{method.purpose} profile {max_time:g}s {result}".rstrip()
    return msgspec.structs.replace(method, profile=True, max_time=max_time, profiled_result=result, purpose=purpose)


def _having(pairs: Sequence[tuple[Point, Point]], metric: str) -> list[tuple[Point, Point]]:
    """The pairs in which both points have a metric, each in one unit."""
    return [(_in_unit_of(new, old, metric), new) for old, new in pairs if figure(old, metric) and figure(new, metric)]


def _in_unit_of(model: Point, point: Point, metric: str) -> Point:
    """A point with its figures in the units of another. A suite's results may change theirs between commits."""
    figures = dict(point.characteristics)
    for name in figures.keys() & model.characteristics.keys():
        figures[name] = in_unit(figures[name], model.characteristics[name].unit)
    converted = msgspec.structs.replace(point, characteristics=figures)
    check_one_unit([model, converted], metric)
    return converted


def _shift_on_scale(old: Point, new: Point, metric: str, is_ratio: bool) -> Shift:
    """A change on the scale of the ends' change, though only one of the two may reach zero."""
    shift, level = shift_between(new, old, metric), known_figure(old, metric).median
    if is_positive(new, old, metric) == is_ratio:
        return shift
    if is_ratio:
        return shift.times(1 / (abs(level) or 1))
    if shift.low is None or shift.high is None:
        return Shift(level * math.expm1(shift.value))
    return Shift(math.expm1(shift.value), math.expm1(shift.low), math.expm1(shift.high)).times(level)


def _size_text(old: Point, new: Point, metric: str) -> str:
    before, after = known_figure(old, metric).value, known_figure(new, metric).value
    ratio = ratio_between(new, old, metric)
    if not ratio:
        return f"{after - before:+.4g}"
    if ratio.low is None or ratio.high is None or ratio.low == ratio.high:
        return f"{ratio.value - 1:+.1%}"
    return f"{ratio.value - 1:+.1%} ({ratio.low - 1:+.1%} to {ratio.high - 1:+.1%})"


def _by_choices(points: Sequence[Point]) -> dict[Key, Point]:
    return {key_of(point.choices): point for point in points}
