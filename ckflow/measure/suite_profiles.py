"""Profiling a suite's results. They share a process, so each is run again alone, through its tool's filter."""

import functools
import re
import statistics
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from shlex import join

import msgspec

from ckflow.board.timing import Job, Run
from ckflow.formats.suites.base import SuiteProfiling, SuiteResult
from ckflow.measure.profiling import Profiles, Profiling, Recorded, rounds_and_runs
from ckflow.schema.profile import UNKNOWN_CALLER, Profile, Round, Stack
from ckflow.schema.reads import name_some
from ckflow.util.errors import CkflowError, PointError
from ckflow.util.progress import step

#: Each takes at least six more runs of the suite's tool.
MOST_PROFILED_RESULTS = 50
_USE_FILTER = "Give the command the tool's own filter, so that it runs only that result."
#: Below this share of CPU time in the elapsed time, a process also waited.
_BUSY_SHARE = 0.7
_MOST_CUT_SHARE = 0.05
_INCLUDES_SET_UP = (
    "includes set-up: the tool's time for one iteration is shared out among all that ran inside the benchmark, "
    "even if its timer was stopped. Disregard the functions that only set up."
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


def within(times: Round, pattern: str) -> Round:
    """The stacks that pass through a frame whose name matches, each starting at the outermost such frame."""
    is_timing = functools.cache(re.compile(pattern).search)
    kept: dict[Stack, float] = {}
    for stack, ms in times.items():
        start = next((place for place, frame in enumerate(stack) if is_timing(frame.name)), None)
        if start is not None:
            kept[stack[start:]] = kept.get(stack[start:], 0) + ms
    return kept


def per_iteration(recorded: Recorded, pattern: str, results: Sequence[SuiteResult], cpu_metric: str) -> Profile:
    """Share out each round's time for one iteration, as the tool reported it, among the samples in the benchmark.

    The samples cannot be divided by a count of iterations, since tools leave out those with which they calibrate.
    """
    is_cpu_time = recorded.is_cpu_time and cpu_metric in results[0].values
    metric = cpu_metric if is_cpu_time else "time_s"
    rounds, kept_ms, cut_ms = [], 0.0, 0.0
    for (times, _), result in zip(recorded.rounds, results, strict=True):
        kept = within(times, pattern)
        if not (total_ms := sum(kept.values())):
            raise CkflowError(
                f"the {recorded.kind} profiler could not tell the benchmark from the tool's own work.",
                "Build the suite with its symbols, and let each benchmark run for 0.1 s or more.",
            )
        if metric not in result.values:
            raise CkflowError("the tool gives no time for one iteration of this result.")
        rounds.append((kept, 1000 * statistics.median(result.values[metric]) / total_ms))
        kept_ms += total_ms
        cut = {stack: ms for stack, ms in times.items() if stack[0] == UNKNOWN_CALLER}
        cut_ms += sum(cut.values()) - sum(within(cut, pattern).values())
    warnings = [*recorded.warnings, _INCLUDES_SET_UP]
    if cut_ms > _MOST_CUT_SHARE * kept_ms:
        warnings.append(
            f"samples left out: {cut_ms / (cut_ms + kept_ms):.0%} may be the benchmark's, but their callers are "
            "unknown. Run the built suite itself, and keep frame pointers in it."
        )
    runs = [run for _, run in recorded.rounds]
    busy = sum(run.cpu_s for run in runs) / sum(run.wall_s for run in runs)
    if recorded.is_cpu_time and not is_cpu_time and busy < _BUSY_SHARE:
        warnings.append(
            f"waiting is hidden: the command used a CPU for {busy:.0%} of its time, and any waiting in an iteration "
            "is shared out among the functions that ran. Trust the shares, and not the times."
        )
    return msgspec.structs.replace(
        recorded.scaled(rounds), per="iteration", metric=metric, is_cpu_time=is_cpu_time, warnings=warnings
    )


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
                    self._take_one(name, self.job_of(self.command) if is_one_result else self._job_alone(name), into)
                shown.advance()

    def _job_alone(self, name: str) -> Job:
        try:
            only = self.of_format.select(name, last_command(self.command))
        except ValueError as error:
            raise CkflowError(f"{name} cannot be run alone: {error}.", _USE_FILTER) from None
        job = self.job_of(with_arguments(self.command, only.arguments))
        return replace(job, setup=f"{job.setup}{only.setup.rstrip()}\n")

    def _take_one(self, name: str, job: Job, into: Profiles) -> None:
        (first,) = self.profiling.conditions.run(job)
        self._only_result(name, first)

        def profile_of(recorded: Recorded) -> Profile | None:
            if not (pattern := self.of_format.timing_frames.get(recorded.kind)):
                return None
            results = [self._only_result(name, run) for _, run in recorded.rounds]
            return per_iteration(recorded, pattern, results, self.of_format.cpu_metric)

        rounds, _ = rounds_and_runs(first.wall_s, self.max_time_s)
        self.profiling.take(job, rounds, 1, into, profile_of)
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
