"""Measuring a suite: a command whose every run gives many named results, each of which becomes a point."""

import copy
import posixpath
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import msgspec

from ckflow.board.timing import Job, Observation, Run
from ckflow.build.programs import Built
from ckflow.formats.suites import SuiteReader
from ckflow.formats.suites.base import MAX_RESULTS, SuiteResult
from ckflow.measure.bound_program import BoundProgram, ResolvedConfig
from ckflow.measure.drivers import CommandDriver, Driver
from ckflow.measure.measurement import Measurement
from ckflow.measure.metrics import BUILT_IN, checked_values
from ckflow.measure.profiling import Profiles, Profiling
from ckflow.measure.samples import Samples, Values, reason_to_stop
from ckflow.measure.suite_profiles import SuiteProfiler
from ckflow.measure.trial import Output, Trial
from ckflow.reuse.observing import Seen
from ckflow.schema.point import BENCHMARK, Point, now
from ckflow.schema.point_parts import SuiteRun
from ckflow.schema.program import Program
from ckflow.schema.reads import name_some
from ckflow.store.contents import ContentStore
from ckflow.store.storable import storable
from ckflow.util.errors import Crashed, PointError, WrongResult
from ckflow.util.hashing import hash_of
from ckflow.util.notices import warn_once
from ckflow.util.privacy import public_text

#: A suite is precise enough when this share of its results is. Among hundreds, a few never are.
_PRECISE_SHARE = 0.9
#: Runs the command with a named pipe at $path. A program that opens a file afresh wipes out what the one before it
#: wrote, and one that opens a pipe cannot. A subshell holds it open, so that its reader outlasts each program.
#: Where no pipe can be made, or a program has put a file in its place, that file is read.
_COLLECTING = """rm -f "$path" "$path.all"
if mkfifo "$path" 2>/dev/null; then
    cat "$path" > "$path.all" &
    (exec 9> "$path"; (exec "$@" 9>&-); exit $?)
    code=$?
    wait
    if [ -f "$path" ]; then cat "$path" >> "$path.all"; fi
    mv -f "$path.all" "$path"
else
    "$@"
    code=$?
fi"""
#: A shell gives 128 plus its number for a signal that ended the command. A crash must still be seen as one.
_ENDING = "case $code in 132|134|135|136|137|139|143) ulimit -c 0; kill -$((code - 128)) $$;; esac\nexit $code"


class SuiteDriver(CommandDriver):
    """A CommandDriver that tells the suite's tool where to write, and gives its results by name."""

    def __init__(self, program: Program, trial: Trial, built: Built | None, moved: Mapping[str, str]) -> None:
        super().__init__(program, trial, built, moved)
        self._reader = SuiteReader(program.results)
        self._format = self._reader.format
        if self._format.setup:
            self.job = replace(self.job, setup=f"{self.job.setup}{self._format.setup.rstrip()}\n")
        self._command = self.job.words
        #: For an observed run, which shows whether the command reads its results back. That would hang on a pipe.
        self.words_without_pipe = self._wrapped('"$@"\ncode=$?') if self._format.afterwards else self._command
        words = self.words_without_pipe
        if self._format.collects:
            words = self._wrapped(f"path={self._format.collects}\n{_COLLECTING}")
        self.job = replace(self.job, words=words)

    def _wrapped(self, script: str) -> list[str]:
        return ["sh", "-c", f"{script}\n{self._format.afterwards}\n{_ENDING}", "sh", *self._command]

    def profiler(self, profiling: Profiling, max_time_s: float) -> SuiteProfiler | None:
        """None if its format cannot run one result alone."""
        if not self._format.profiling:
            return None
        wrapper = self.job.words[: -len(self._command)]
        return SuiteProfiler(
            profiling,
            self._format.profiling,
            self._command,
            job_of=lambda command: replace(self.job, words=[*wrapper, *command]),
            results_of=lambda run: list(self.parse(run)[0].values()),
            max_time_s=max_time_s,
        )

    def allow_reading_back(self, observation: Observation) -> None:
        """Give up the pipe if the command opened $CKFLOW_RESULT to read it."""
        end = f"/{posixpath.basename(self._trial.locked.stopwatch.scratch)}/result"
        is_read = any(access.use == "r" and access.path.endswith(end) for access in observation.accesses)
        if is_read and self._format.collects:
            self.give_up_pipe("reads $CKFLOW_RESULT")

    @property
    def has_pipe(self) -> bool:
        return self.job.words != self.words_without_pipe

    def give_up_pipe(self, because_it: str) -> None:
        """Give the command a plain file from here on."""
        self.job = replace(self.job, words=self.words_without_pipe)
        warn_once(
            f"the command {because_it}, so ckflow takes only what is in that file at the end. "
            "If several programs write it, each must keep the results of those before."
        )

    def parse(self, run: Run) -> tuple[dict[str, Any], Output]:
        failure = run.failure()
        if failure and (run.signal or not run.code):
            raise failure
        if run.observation and self._format.collects and run.result is not None:
            return {}, self._trial.output_of(run)  # it had no pipe, so its results may not be all
        try:
            results = self._results(run)
        except WrongResult:
            if failure:
                raise failure from None
            raise
        # go and pytest exit with an error when one benchmark fails. Any other error may have cut the suite short.
        if failure and not any(result.failure for result in results):
            raise failure
        return {result.name: result for result in results}, self._trial.output_of(run)

    def _results(self, run: Run) -> list[SuiteResult]:
        kind = self._program.results
        if run.log_is_cut and self._format.reads_output:
            raise WrongResult("the suite printed over 2 MB, so some results would be missed. Print less", run.log_end)
        try:
            results = self._reader.parse(run.result or b"", run.log)
        except ValueError as error:
            raise WrongResult(f"cannot read the {kind} results: {error}. {self._format.advice}", run.log_end) from None
        if all(result.skipped for result in results):
            raise WrongResult(f"the run gave no {kind} results. {self._format.advice}", run.log_end)
        if len(results) > MAX_RESULTS:
            raise WrongResult(f"the run gave {len(results):,} results, and the limit is {MAX_RESULTS:,}")
        return results


def _one_context(of_runs: Sequence[Mapping[str, str]]) -> dict[str, str]:
    """What a result's runs were measured with. Where they disagree, no one value is true."""
    context = {}
    for key in dict.fromkeys(key for of_run in of_runs for key in of_run):
        values = {of_run.get(key, "") for of_run in of_runs}
        context[public_text(key)] = public_text(values.pop()) if len(values) == 1 else "varies between runs"
    return context


class SuiteMeasurement(Measurement):
    """A Measurement with samples for each result. The process's own time, memory and energy belong to none."""

    command_driver = SuiteDriver

    def __init__(self, bound: BoundProgram, resolved: ResolvedConfig, output_store: ContentStore) -> None:
        super().__init__(bound, resolved, output_store)
        self._results: dict[str, Samples] = {}
        self._failures: dict[str, PointError] = {}
        #: The context of each result, in each run.
        self._contexts: dict[str, list[dict[str, str]]] = defaultdict(list)
        self._profiles_of: dict[str, Profiles] = defaultdict(lambda: Profiles(output_store))

    def _judge(self, driver: Driver, run: Run) -> None:
        """A program that syncs or seeks in its results fails on a pipe, so a first failure is tried with a file."""
        is_first_failure = run.failure() and not run.observation and not self.runs
        if is_first_failure and isinstance(driver, SuiteDriver) and driver.has_pipe:
            (with_file,) = self._conditions.run(replace(driver.job, words=driver.words_without_pipe))
            # If it now works on the pipe too, it fails only at times, and that failure stands.
            if not with_file.failure() and self._conditions.run(driver.job)[0].failure():
                driver.give_up_pipe("fails unless $CKFLOW_RESULT is a plain file")
                run = with_file
        super()._judge(driver, run)

    def _observe(self, job: Job, earlier: Seen | None = None) -> tuple[Run, Seen]:
        driver = self._driver
        if not isinstance(driver, SuiteDriver) or job.words != driver.job.words:
            return super()._observe(job, earlier)
        run, seen = super()._observe(replace(job, words=driver.words_without_pipe), earlier)
        if run.observation:
            driver.allow_reading_back(run.observation)
        return run, seen

    def _take(self, run: Run, reported: dict[str, Any], output: Output, built_in: Values) -> None:
        of_hooks = [*(self.bound.hooks.call("check", self.trial, output) or {}), *self.trial.metrics]
        of_patterns = [name for name, metric in self.program.metrics.items() if metric.pattern]
        if names := [name for name in [*of_hooks, *of_patterns] if name not in BUILT_IN]:
            warn_once(f"a suite stores only the figures in its results, and not {name_some(names)}.")
        is_counted = self._count_run(run, {})
        if run.observation:
            return  # observing may have spoiled a result, and the timed runs will show any real failure
        for name, result in reported.items():
            if result.skipped:
                warn_once(f"{name} was skipped: {result.skipped}")
                continue
            if name not in self._results:
                metrics = {**result.metrics, **self.program.metrics}
                self._results[name] = Samples(metrics, list(result.values), exact=self.method.exact)
            if is_counted:
                self._contexts[name].append(result.context)
            try:
                if result.failure:
                    raise Crashed(result.failure)
                values = checked_values(result.values, "")
                if not values:
                    raise WrongResult("it gave no number")
                if is_counted:
                    self._results[name].add_run(values)
            except PointError as failure:
                self._failures.setdefault(name, failure)
        for metric in self.method.exact:
            if not any(metric in result.values for result in reported.values()):
                warn_once(f"--exact names {metric}, which no result of the suite has.")
        for name, samples in self._results.items():
            if samples.runs < self.runs:
                self._failures.setdefault(name, WrongResult("some runs of the suite did not report it"))

    def _decide(self) -> None:
        working = [samples for name, samples in self._results.items() if name not in self._failures]
        if not working:
            self.stopped = "failure"
        elif self.runs:
            reasons = [reason_to_stop(self.method, samples.watched(), self.counted.spent_s) for samples in working]
            if reasons.count("precision") >= _PRECISE_SHARE * len(reasons):
                self.stopped = "precision"
            elif all(reasons):
                self.stopped = next(reason for reason in reasons if reason != "precision")

    def _profile(self, driver: Driver) -> None:
        assert isinstance(driver, SuiteDriver)
        if of_hooks := [*self.trial.profiles, *self.trial.later_profiles]:
            warn_once(f"a suite keeps only a profile of each result, and not its hooks' of {name_some(of_hooks)}.")
        if profiler := driver.profiler(Profiling(self.trial, self._conditions), self.method.max_time):
            wanted = [name for name in self._results if self.method.profiled_result in ("", name)]
            working = {name: self._profiles_of[name] for name in wanted if name not in self._failures}
            profiler.take(working, is_one_result=len(self._results) == 1)

    def points(self) -> list[Point]:
        """A point for each result, or one failed point if the suite as a whole failed."""
        whole = storable(self._point_without_figures(), self.details)
        if self.failure:
            return [whole]
        result = SuiteRun(identity=whole.identity, uid=self.uid, points=len(self._results), by=BENCHMARK)
        result.first = hash_of(self.uid, ascii(next(iter(self._results))))
        source = msgspec.structs.replace(whole.source, result=result, problem=[*whole.source.problem, BENCHMARK])
        points = []
        for name, samples in self._results.items():
            failure = self._failures.get(name)
            point = msgspec.structs.replace(
                whole,
                uid=hash_of(self.uid, ascii(name)),
                identity=hash_of(whole.identity, ascii(name)),
                created=now(),  # which keeps the suite's order
                status=failure.status if failure else "ok",
                message=public_text(failure.message)[:2000] if failure else "",
                choices={**whole.choices, BENCHMARK: name},
                source=source,
                details=msgspec.structs.replace(whole.details, suite_context=_one_context(self._contexts[name])),
                characteristics={},
                method=copy.copy(whole.method),
                warnings=list(whole.warnings),
            )
            if not failure:
                self._maker.add_figures(point, samples, {}, self.stopped)
                point = self._profiles_of[name].listed_in(point)
                point.warnings.extend(self._profiles.warnings)
            points.append(storable(point))
        return points

    def point(self) -> Point:
        return self.points()[0]
