"""The counter `simulated_instructions`, which comes from untimed runs under Valgrind."""

import dataclasses
import re
from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from shlex import join, quote

from ckflow.board import callgrind
from ckflow.board.timing import Job, Run
from ckflow.deps.env import Env
from ckflow.measure.locked_target import LockedTarget
from ckflow.measure.metrics import disagreement
from ckflow.opencl.execution import new_folder
from ckflow.schema.method import SIMULATED, Method
from ckflow.schema.requirement import Requirement
from ckflow.schema.variables import runtime_variables
from ckflow.util.errors import InputError, TimedOut, Unsupported
from ckflow.util.hashing import hash_of
from ckflow.util.notices import count
from ckflow.util.progress import step

#: Its role among a point's dependencies, and its package's tag.
VALGRIND = "valgrind"
#: A counted run gets this many times the time limit of a timed one.
_MOST_SLOWED = 100
#: How often a program is counted if it may vary.
_RUNS_IF_IN_DOUBT = 3
#: Slower than a program whose every instruction waits for main memory.
_LEAST_INSTRUCTIONS_PER_S = 2e6
_ALWAYS_KEPT = {"PATH", "HOME", "USER", "LOGNAME", "CKFLOW_RESULT"}
#: Python's hashes are otherwise random, and so is the work of each dictionary.
_FIXED_SEEDS = 'export PYTHONHASHSEED="${PYTHONHASHSEED:-0}"\n'


def counting_deps(locked: LockedTarget, method: Method) -> dict[str, Env]:
    """The Valgrind that a method needs, if any, by its role. It is found, or installed with the user's consent."""
    if SIMULATED not in method.counters:
        return {}
    if locked.link.target.launcher:
        raise InputError(
            f"Valgrind cannot count on {locked.name}, which starts programs through a launcher.",
            f"Use a target that runs them itself, or leave {SIMULATED} out of --counters.",
        )
    return {VALGRIND: locked.resolver.resolve(Requirement((VALGRIND,)))}


def unused_variables(environment: Iterable[str], used: Collection[str]) -> list[str]:
    """The variables that a counted run goes without. Each costs instructions, and they differ from job to job."""
    names = set(environment)
    unused = names - {*used, *_ALWAYS_KEPT} - runtime_variables(names)
    return sorted(name for name in unused if name.isascii() and name.isidentifier())


def _printed(run: Run, with_numbers: bool) -> str:
    """A digest of a run's output and result. Valgrind changes the order in which threads and children write."""
    text = f"{run.log}\n{(run.result or b'').decode(errors='replace')}"
    if not with_numbers:
        text = re.sub(r"[ \t]*\d[\d.,]*(e[-+]?\d+)?[ \t]*([munµ]?s\b)?", "0", text)
    return hash_of(sorted(text.splitlines()))


class SameWork:
    """The check that the counted runs did the work of the ordinary ones, whatever their exit codes say."""

    def __init__(self) -> None:
        self._counted: list[tuple[Run, callgrind.Counted]] = []
        self._first: Run | None = None
        self._runs = 0
        self._outputs_agree = True
        self._least_user_s = float("inf")

    def add_counted(self, run: Run, counted: callgrind.Counted) -> None:
        self._counted.append((run, counted))

    def add_ordinary(self, run: Run) -> None:
        first = self._first = self._first or run
        self._runs += 1
        self._outputs_agree &= (run.log_hex, run.result_hex) == (first.log_hex, first.result_hex) and not run.log_is_cut
        # The kernel's work, such as a page fault, also costs some time that is booked to the user.
        self._least_user_s = min(self._least_user_s, run.user_s - (run.cpu_s - run.user_s))

    def check(self) -> None:
        """Raise Unsupported if the runs so far show other work. It takes two ordinary ones to tell."""
        if not self._first or self._runs < 2:
            return
        for run, counted in self._counted:
            # A program that reads a clock may print times, which can agree by chance and are longer under Valgrind.
            with_numbers = not counted.may_vary
            if self._outputs_agree and _printed(run, with_numbers) != _printed(self._first, with_numbers):
                raise Unsupported(
                    "under Valgrind it printed other text than in every ordinary run, so it may have done other work. "
                    "Mend what the log shows, or send output that may differ to /dev/null",
                    run.log_end,
                )
            if counted.instructions < self._least_user_s * _LEAST_INSTRUCTIONS_PER_S:
                raise Unsupported(
                    f"{counted.instructions} instructions are too few for {self._least_user_s:.2g} s of user CPU time, "
                    "so under Valgrind it did other work. Run the command under valgrind to see why",
                    run.log_end,
                )


class InstructionCounter:
    """Counts the instructions of one point's job."""

    def __init__(
        self, locked: LockedTarget, valgrind: Env, run_job: Callable[[Job], list[Run]], same_work: SameWork
    ) -> None:
        self._locked, self._valgrind, self._run_job, self._same_work = locked, valgrind, run_job, same_work
        self.warnings: list[str] = []

    def counts(self, job: Job, unset: Collection[str]) -> list[int]:
        """The count of one run, or of several if there is cause to doubt that it repeats. Raises PointError."""
        with step("counting instructions under Valgrind"):
            runs = [self._count(job, unset)]
            if runs[0].may_vary:
                runs += [self._count(job, unset) for _ in range(_RUNS_IF_IN_DOUBT - 1)]
        counts = [run.instructions for run in runs]
        if spread := disagreement(counts):
            self.warnings.append(
                f"not exact: {SIMULATED} differs by {spread:.2%} between runs. If the program repeats its work for a "
                "set time, the count says nothing of its speed. Give it a fixed amount of work, on one thread."
            )
        if lost := max(run.lost_children for run in runs):
            self.warnings.append(f"count too low: {count(lost, 'fork')} left no count, as when the child gets SIGKILL.")
        return counts

    def _count(self, job: Job, unset: Collection[str]) -> callgrind.Counted:
        folder = new_folder(self._locked.stopwatch.scratch)
        path, tools = self._on_target()
        setup = f"mkdir -p {quote(folder)}\n"
        if unset:
            setup += f"command unset {join(unset)} 2>/dev/null\n"  # a shell may hold some as read-only
        setup += f"{job.setup}{_FIXED_SEEDS}export VALGRIND_LIB={quote(tools)}\n"
        words = callgrind.counting_words(path, job.words, folder)
        timeout_s = job.timeout_s * _MOST_SLOWED
        (run,) = self._run_job(dataclasses.replace(job, words=words, setup=setup, timeout_s=timeout_s, counters=()))
        kept = self._locked.link.transport.run(callgrind.collecting_script(folder)).stdout
        failure = run.failure()
        if isinstance(failure, TimedOut):
            raise TimedOut(f"under Valgrind, it was {failure.message}", failure.log)
        if cause := callgrind.cause_of_failure(kept, has_failed=bool(failure)):
            raise Unsupported(cause, run.log_end)
        if failure:
            raise Unsupported(
                f"it works by itself, but under Valgrind it {failure.message}. Its log may say why. Two causes are a "
                "change of ulimit, and a variable whose name is in none of its files: set that in the command",
                failure.log,
            )
        counted = callgrind.read_count(kept)
        self._same_work.add_counted(run, counted)
        return counted

    def _on_target(self) -> tuple[str, str]:
        """The paths there of Valgrind and its tools. The host's copy is sent to a board that has none."""
        env, link = self._valgrind, self._locked.link
        if link.transport.is_local or env.target == link.target.name:
            return env.path, env.data["tools"]
        files = {name: Path(env.data["tools"], name) for name in env.data["needed"]}
        folder = link.file_cache.send_tree({VALGRIND: Path(env.path), **files})
        return f"{folder}/{VALGRIND}", folder
