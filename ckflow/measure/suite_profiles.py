"""Profiling a suite's results. They share a process, so each is run again alone, through its tool's filter."""

import functools
import re
import statistics
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from shlex import join

import msgspec

from ckflow.board.timing import Job, Run
from ckflow.formats.suites.base import SuiteFilter, SuiteProfiling, SuiteResult, SuiteRun
from ckflow.measure.profiling import Profiles, Profiling, Recorded, rounds_and_runs
from ckflow.schema.profile import Profile, Round, Stack
from ckflow.schema.reads import name_some
from ckflow.util.errors import CkflowError, PointError
from ckflow.util.progress import step

#: Each takes at least six more runs of the suite's tool.
MOST_PROFILED_RESULTS = 50
_USE_FILTER = "Give the command the tool's own filter, so that it runs only that result."
#: Samples that are further than this share from the tool's time get a warning.
_TOLERANCE = 0.1
#: What starts a process's first thread, in C, Go and Python.
_FIRST_THREAD = {"_start", "__libc_start_main", "main", "runtime.main", "<module>"}
#: Go's tool collects garbage before each run, and yields in a loop until that is done.
_TOOLS_OWN = _FIRST_THREAD | {"runtime.gosched_m"}
_NOT_COUNTED = (
    "iterations unknown: the tool did not say how many ran, so its time for one is shared out among all the samples, "
    "untimed work included. Go by the shares. A comparison marks each change as unsure."
)


def last_command(words: Sequence[str]) -> str:
    """The text of the command to which `with_arguments` adds."""
    if list(words[-3:-1]) == ["sh", "-c"]:
        return re.split(r"&&|[;|\n]", words[-1].rstrip())[-1]
    return join(words)


def with_arguments(words: Sequence[str], arguments: Sequence[str]) -> list[str]:
    """A command with more arguments. One that a shell runs gets them at the end of its script."""
    if arguments and list(words[-3:-1]) == ["sh", "-c"]:
        return [*words[:-1], f"{words[-1].rstrip()} {join(arguments)}"]
    return [*words, *arguments]


def of_benchmark(times: Round, pattern: str) -> Round:
    """The stacks that may be the benchmark's work.

    One that passes through a frame whose name matches starts at the outermost such frame. One from another thread, or
    whose callers are unknown, is kept whole if it was running in a module that the benchmark uses.
    """
    is_timing = functools.cache(re.compile(pattern).search)
    kept: dict[Stack, float] = {}
    unplaced: dict[Stack, float] = {}
    for stack, ms in times.items():
        start = next((place for place, frame in enumerate(stack) if is_timing(frame.name)), None)
        if start is not None:
            kept[stack[start:]] = kept.get(stack[start:], 0) + ms
        elif not any(frame.name in _TOOLS_OWN for frame in stack):
            unplaced[stack] = ms
    modules = {frame.module for stack in kept for frame in stack}
    return kept | {stack: ms for stack, ms in unplaced.items() if _running_module(stack) in modules}


def _running_module(stack: Stack) -> str | None:
    return next((frame.module for frame in reversed(stack) if frame.module), None)


def per_iteration(recorded: Recorded, of_format: SuiteProfiling, results: Sequence[SuiteResult]) -> Profile:
    """Each round's samples in the benchmark, over the number of iterations that ran.

    The tool's own time is only a check. Scaling the samples to it would move one function's time to another, whenever
    the two cover different work. That is left for a tool whose count is unknown, and puts the whole profile in doubt.
    """
    has_cpu_metric = recorded.is_cpu_time and of_format.cpu_metric in results[0].values
    metric = of_format.cpu_metric if has_cpu_metric else "time_s"
    if any(metric not in result.values for result in results):
        raise CkflowError("the tool gives no time for one iteration of this result.")
    timed_ms = [1000 * statistics.fmean(result.values[metric]) for result in results]

    kept = [of_benchmark(times, of_format.timing_frames[recorded.kind]) for times, _ in recorded.rounds]
    kept_ms = [sum(times.values()) for times in kept]
    if not all(kept_ms):
        raise CkflowError(
            f"the {recorded.kind} profiler could not tell the benchmark from the tool's own work.",
            "Build the suite with its symbols, and let each benchmark run for 0.1 s or more.",
        )
    counts = [_iterations(of_format, *taken, result) for taken, result in zip(recorded.rounds, results, strict=True)]
    if all(counts):
        factors = [1 / count for count in counts]
        sampled_ms = [ms / count for ms, count in zip(kept_ms, counts, strict=True)]
        doubt_ms = statistics.fmean(abs(sampled - timed) for sampled, timed in zip(sampled_ms, timed_ms, strict=True))
        warnings = _disagreement(statistics.fmean(sampled_ms), statistics.fmean(timed_ms), metric)
    else:
        factors = [timed / ms for timed, ms in zip(timed_ms, kept_ms, strict=True)]
        doubt_ms, warnings = max(timed_ms), [_NOT_COUNTED]
    profile = recorded.scaled(zip(kept, factors, strict=True))
    return msgspec.structs.replace(
        profile,
        per="iteration",
        metric=metric,
        is_cpu_time=has_cpu_metric or (recorded.is_cpu_time and all(counts)),
        doubt_ms=doubt_ms,
        warnings=[*profile.warnings, *warnings],
    )


def _iterations(of_format: SuiteProfiling, times: Round, run: Run, result: SuiteResult) -> int:
    """0 if they are unknown. Formats count from the output, so all of it is needed."""
    if run.log_is_cut:
        return 0
    functions = {frame.name for stack in times for frame in stack}
    return of_format.count_iterations(SuiteRun(run.result or b"", run.log, result, functions)) or 0


def _disagreement(sampled_ms: float, timed_ms: float, metric: str) -> list[str]:
    if abs(sampled_ms - timed_ms) <= _TOLERANCE * timed_ms:
        return []
    if sampled_ms > timed_ms:
        cause = "They include work that it leaves out, such as set-up or another thread's"
    else:
        cause = "The rest is waiting, or work that the samples do not place in the benchmark"
    return [
        f"differs from the tool: the samples come to {sampled_ms:.3g} ms for each iteration, and its {metric} to "
        f"{timed_ms:.3g} ms. {cause}. A comparison marks a change within the difference as unsure."
    ]


@dataclass(frozen=True)
class SuiteProfiler:
    """Profiles the results of one suite."""

    profiling: Profiling
    of_format: SuiteProfiling
    #: The suite's own command, the job that runs such a command, and the results of a run of that.
    command: Sequence[str]
    job_of: Callable[[Sequence[str]], Job]
    results_of: Callable[[Run], list[SuiteResult]]
    max_time_s: float

    def take(self, profiles: Mapping[str, Profiles], *, is_one_result: bool) -> None:
        """Fill in the profiles of each result, by its name."""
        if len(profiles) > MOST_PROFILED_RESULTS:
            for into in profiles.values():
                into.lacks(
                    f"the suite has {len(profiles):,} results, and at most {MOST_PROFILED_RESULTS} are profiled. "
                    "Give the command the tool's own filter."
                )
            return
        with step("profiling each result", len(profiles), "results") as shown:
            for name, into in profiles.items():
                with into.warning_of_trouble("suite's"):
                    self._take_one(name, self._filter(name, is_one_result=is_one_result), into)
                shown.advance()

    def _filter(self, name: str, *, is_one_result: bool) -> SuiteFilter | None:
        """None for the only result of a command that takes no arguments. Its iterations then go uncounted."""
        try:
            return self.of_format.select(name, last_command(self.command))
        except ValueError as error:
            if is_one_result:
                return None
            raise CkflowError(f"{name} cannot be run alone: {error}.", _USE_FILTER) from None

    def _job(self, only: SuiteFilter | None, more_arguments: Sequence[str] = ()) -> Job:
        if not only:
            return self.job_of(self.command)
        job = self.job_of(with_arguments(self.command, [*only.arguments, *more_arguments]))
        return replace(job, setup=f"{job.setup}{only.setup.rstrip()}\n")

    def _take_one(self, name: str, only: SuiteFilter | None, into: Profiles) -> None:
        job = self._job(only)
        (first,) = self.profiling.conditions.run(job)
        alone = SuiteRun(first.result or b"", first.log, self._only_result(name, first))
        job = self._job(only, self.of_format.fix_iterations(alone))
        of_format = self.of_format if only else replace(self.of_format, count_iterations=lambda _: None)

        def profile_of(recorded: Recorded) -> Profile:
            results = [self._only_result(name, run) for _, run in recorded.rounds]
            return per_iteration(recorded, of_format, results)

        rounds, _ = rounds_and_runs(first.wall_s, self.max_time_s)
        self.profiling.take(job, rounds, 1, into, profile_of, only=self.of_format.timing_frames)
        if not into.hashes and not into.warnings:
            needed = " or ".join(self.of_format.timing_frames)
            into.lacks(f"it needs the {needed} profiler, which did not find its work in the command.")

    def _only_result(self, name: str, run: Run) -> SuiteResult:
        """A filter that let another result through would put that one's time in this one's profile."""
        try:
            results = [result for result in self.results_of(run) if not result.skipped]
        except PointError as failure:
            cause = failure.message.partition(". ")[0]
            raise CkflowError(f"{name} cannot be run alone: {cause}.", _USE_FILTER) from None
        if [result.name for result in results] != [name]:
            ran = name_some([result.name for result in results])
            raise CkflowError(f"{name} cannot be run alone: its filter ran {ran}.", _USE_FILTER)
        if results[0].failure:
            raise CkflowError(f"{name} failed when it was run alone: {results[0].failure[:200]}")
        return results[0]
