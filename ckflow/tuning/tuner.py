"""`tune`: every problem of a sweep on every target, keeping the winners for later runs."""

import dataclasses
import math
import time
from collections.abc import Sequence

import msgspec

from ckflow.analysis.ranking import stated_objectives
from ckflow.deps.resolver import Consent
from ckflow.execute.executor import Executor, open_executor
from ckflow.execute.tally import Tally
from ckflow.execute.targets import DispatchOptions, slots_for
from ckflow.measure.hooks import Hooks
from ckflow.measure.trial import Setting
from ckflow.reuse.resuming import ResumeIndex
from ckflow.reuse.sources import ProgramSources
from ckflow.schema.choices import CONDITIONS, FLAGS
from ckflow.schema.method import SIMULATED, Method
from ckflow.schema.program_file import find_program
from ckflow.schema.requests import PointRequest, ProgramSpec
from ckflow.schema.values import Config, Scalar, describe, key_of
from ckflow.store.experiments import Experiment, Store
from ckflow.sweep.request import Request
from ckflow.sweep.sweep import Axes, Sweep, make_sweep
from ckflow.tuning.candidates import CandidateEvaluator
from ckflow.tuning.checksums import Checksums
from ckflow.tuning.flags.tuning import FlagTuner, SearchWithTunedFlags
from ckflow.tuning.problems import Problem, objectives_for, problems_of, split_case, without_conditions
from ckflow.tuning.results import TuneResult, decide_whole, winner_with_decision
from ckflow.tuning.search import ProblemSearch, Tuning, checked, read_budget
from ckflow.tuning.strategies import checked_strategy
from ckflow.tuning.winners import Winners
from ckflow.util.errors import InputError, PointError
from ckflow.util.notices import log, warn_once
from ckflow.util.progress import duration, step
from ckflow.util.workspace import Workspace

_DROPPED = "The parts' winners were dropped, also for any problem that shares them, as the whole did not win with them."
_UNCOOLED = (
    "Each finalist ran once, on a board as warm as the one before had left it. "
    "So the order may have decided, which no interval shows. Give --cool-to."
)
_UNTUNED_KERNELS = (
    "These figures are of untuned kernels. run uses the tuned ones, unless given --no-tuned, and may rank otherwise."
)


def tune_request(workspace: Workspace, request: Request, consent: Consent) -> tuple[str, Experiment, list[TuneResult]]:
    """Search what a request asks for. Gives the program's name, the experiment that has the points, and the results."""
    options, sweep = request.dispatch(consent), make_sweep(workspace, request)
    objectives = stated_objectives(request.minimize, request.maximize)
    tuning = Tuning(objectives, checked_strategy(request.strategy), request.seed, **read_budget(request.budget))
    with Store(workspace).writing(request.experiment, f"tune-{sweep.name}") as stored:
        return sweep.program.name, stored, tune(workspace, sweep, tuning, stored, options)


def tune(
    workspace: Workspace, sweep: Sweep, tuning: Tuning, experiment: Experiment, options: DispatchOptions
) -> list[TuneResult]:
    """Search a sweep's problems. Targets that do not share the search each have their own, one after another."""
    if sweep.program.results:
        raise InputError("tune needs one result from each run, and a suite gives many.", "Sweep it with `ckflow run`.")
    if sweep.method.profile:
        raise InputError(
            "tune takes no profiles, as they would take far longer than its trials.",
            "Tune without --profile. Then `ckflow run --profile` uses the winners.",
        )
    has_duration, is_counted = bool(sweep.method.duration), SIMULATED in sweep.method.counters
    objectives = objectives_for(sweep.program, tuning.objectives, has_duration=has_duration, is_counted=is_counted)
    tuning = dataclasses.replace(tuning, objectives=objectives)
    if sweep.method.duration and not sweep.method.cool_to:
        warn_once("each trial starts as warm as the last one left the board. To cool it first, give --cool-to.")
    first_config = sweep.program.defaults() | {name: values[0] for name, values in sweep.cases[0].items()}
    untuned = msgspec.structs.replace(sweep.method, tuned=False)
    sample = PointRequest(sweep.spec(), sweep.admit(first_config) or first_config, untuned)
    results = []
    options = sweep.with_wait(options)
    with slots_for(workspace, sweep.targets, options) as slots:
        for group in [slots] if options.split else [[slot] for slot in slots]:
            with open_executor(group, [sample], ResumeIndex(experiment), options) as executor:
                tuner = Tuner(workspace, executor, sweep, sample.spec, tuning)
                results += tuner.tune_parts() if tuner.hooks.has("parts") else tuner.tune_whole()
    return results


class Tuner:
    """Tunes one program on one group of targets."""

    def __init__(
        self, workspace: Workspace, executor: Executor, sweep: Sweep, spec: ProgramSpec, tuning: Tuning
    ) -> None:
        self._workspace, self._executor, self._sweep, self._tuning = workspace, executor, sweep, tuning
        self._program, self._spec = sweep.program, spec
        self._sources = ProgramSources(sweep.program, workspace)
        self._names = executor.groups[0].names
        self.hooks = Hooks(sweep.program, self._sources, workspace)

    def tune_whole(self) -> list[TuneResult]:
        """Search each problem in turn."""
        problems = problems_of(self._sweep, self.hooks, self._setting)
        deadline = time.monotonic() + self._tuning.seconds
        results = []
        with step(f"tuning {self._program.name}", len(problems) if len(problems) > 1 else None, "problems") as tuning:
            for number, problem in enumerate(problems):
                if len(problems) > 1:
                    log.info("tuning %d of %d: %s", number + 1, len(problems), describe(problem.fixed))
                seconds = (deadline - time.monotonic()) / (len(problems) - number)
                results.append(self._stored(self._search(problem, seconds)))
                tuning.advance()
        return results

    def tune_parts(self) -> list[TuneResult]:
        """A program's parts, such as a network's layers, are tuned as problems of another program."""
        if len(self._tuning.objectives) > 1:
            raise InputError(f"{self._program.name} is tuned part by part, for time, so it takes one objective.")
        wholes: list[tuple[dict[str, Scalar], list[Config]]] = []
        for case in self._sweep.cases:
            for fixed in split_case(self._sweep, case, conditions_are_fixed=True)[0]:
                config = self._program.defaults() | fixed
                name, parts = self.hooks.call("parts", self._setting(config))
                conditions = {key: config[key] for key in CONDITIONS if key in config}
                wholes.append((config, [{**part, **conditions} for part in parts]))
        inner = self._tuner_of_parts(name, [part for _, parts in wholes for part in parts])
        parts_tuned = inner.tune_whole()
        self._spec = self._sweep.spec()  # a new one sees the parts' winners
        results = []
        for config, parts in wholes:
            result = self._check_whole(config)
            has_lost = result.default is not None and result.winner is result.default
            is_in_doubt = result.winner is None and bool(result.notes)
            if has_lost or is_in_doubt:
                stored = [(inner.winners(part), without_conditions(part)) for part in parts]
                if any(winners.find(name, problem) for winners, problem in stored):
                    result.notes.append(_DROPPED)
                for winners, problem in stored:
                    winners.set(name, problem, None)
            results.append(self._stored(result))
        for result in parts_tuned:
            result.is_used_later = False  # only the whole's result says whether they stay
        return parts_tuned + results

    def winners(self, fixed: Config) -> Winners:
        """The program's winners for the device that a problem runs on."""
        device = self._setting(self._program.defaults() | dict(fixed)).device
        return Winners.of_kernels(self._workspace, device, self._program, self._sources)

    def _setting(self, config: Config, method: Method | None = None) -> Setting:
        return self._executor.setting(PointRequest(self._spec, self.hooks.select(config), method or self._sweep.method))

    def _evaluator(self, tally: Tally) -> CandidateEvaluator:
        objectives = self._tuning.objectives
        return CandidateEvaluator(self._executor, self._spec, self.hooks, self._sweep.method, objectives, tally)

    def _stored(self, result: TuneResult) -> TuneResult:
        """Keep the decision in the winner's point, where the report finds it."""
        result.program, result.target = self._program.name, ", ".join(self._names)
        method = self._sweep.method
        if method.duration and not method.cool_to and (result.winner or result.front):
            result.notes.append(_UNCOOLED)
        if result.winner:
            self._executor.index.experiment.add(winner_with_decision(result))
            result.kept = self._executor.index.kept
        return result

    def _search(self, problem: Problem, seconds: float) -> TuneResult:
        varying = [axis for axis, values in problem.space.axes.items() if len(values) > 1]
        if problem.searches_flags:
            varying = [FLAGS]
        title = "searching" if math.isinf(seconds) else f"searching for {duration(max(seconds, 0))}"
        with Tally(varying, len(self._names), self._tuning.objectives[0].metric, title) as tally:
            evaluator = self._evaluator(tally)
            has_one_winner = len(self._tuning.objectives) == 1  # a front has none to keep
            search: ProblemSearch
            if problem.searches_flags:
                search = FlagTuner(evaluator, self._program, problem, self._tuning)
                winners = (
                    Winners.of_flags(self._workspace, search.offer.owner, self._sources) if has_one_winner else None
                )
            else:
                winners = self._kernel_winners(problem) if has_one_winner else None
                search = self._search_of_choices(evaluator, problem, keeps_winner=winners is not None)
            result = search.run(seconds, self._program.name, winners)
        replaces_kernel_winners = winners is not None and not problem.searches_flags
        if result.winner and not replaces_kernel_winners and self._runs_tuned_kernels(result.winner.choices):
            result.notes.append(_UNTUNED_KERNELS)
        return result

    def _kernel_winners(self, problem: Problem) -> Winners | None:
        if not self.hooks.has("search_space"):
            return None
        if self._setting(self._program.defaults() | dict(problem.fixed)).available:
            return self.winners(problem.fixed)
        warn_once("winners are kept only for an OpenCL device, so give this one to later runs with -s.")
        return None

    def _search_of_choices(
        self, evaluator: CandidateEvaluator, problem: Problem, *, keeps_winner: bool
    ) -> ProblemSearch:
        if self._program.takes_compiler_flags and self._sweep.method.tuned:
            any_compilers = Winners.of_flags(self._workspace, "", self._sources)
            if tuned := any_compilers.problems(self._program.name):
                return SearchWithTunedFlags(
                    evaluator, problem, self._tuning, tuned, self._as_run, keeps_winner=keeps_winner
                )
        return ProblemSearch(evaluator, problem, self._tuning)

    def _runs_tuned_kernels(self, config: Config) -> bool:
        """Whether `run` would use kernel winners for a configuration. No search does."""
        if not self._sweep.method.tuned or self._program.live_hooks or not self.hooks.has("complete"):
            return False
        setting = self._as_run(config)
        return setting is not None and "tuned" in setting.details

    def _as_run(self, config: Config) -> Setting | None:
        """None for a configuration that fails before it runs, which measuring it will show."""
        try:
            return self._setting(self._program.defaults() | dict(config))
        except PointError:
            return None

    def _tuner_of_parts(self, name: str, parts: Sequence[Config]) -> "Tuner":
        program = find_program(self._workspace, name)
        cases: list[Axes] = []
        for part in {key_of(part): part for part in parts}.values():
            cases.append({key: [value] for key, value in part.items()})
        deps = {role: envs for role, envs in self._sweep.deps.items() if role in program.deps}
        sweep = dataclasses.replace(
            self._sweep, program=program, cases=cases, constraints=[], deps=deps, revisions=[], select=dict
        )
        if sweep.method.duration:
            log.info("the parts are tuned by brief trials, and only the whole is kept going for --duration")
            sweep = dataclasses.replace(sweep, method=msgspec.structs.replace(sweep.method, duration=None))
        for_time = dataclasses.replace(self._tuning, objectives=objectives_for(program, ()))
        return Tuner(self._workspace, self._executor, sweep, sweep.spec(), for_time)

    def _check_whole(self, config: dict[str, Scalar]) -> TuneResult:
        """Parts that win alone can lose together, when they compete for the cache."""
        objectives = self._tuning.objectives
        has_winners = "tuned" in self._setting(config, Method()).details
        uses_winners = [False, True] if has_winners else [False]
        with Tally([], metric=objectives[0].metric) as tally:
            evaluator = self._evaluator(tally)
            checksums = evaluator.check_against(config) if has_winners else Checksums()
            points = evaluator.contest([config] * len(uses_winners), uses_winners)
        result = checked(decide_whole(points, objectives), checksums, points)
        result.fixed, result.is_used_later = config, True
        return result
