"""Drivers prepare a run and read its result. There is one for commands, and one for OpenCL plans."""

import dataclasses
import functools
import os
import re
from collections.abc import Mapping
from pathlib import Path
from shlex import quote
from typing import TYPE_CHECKING, Any, Protocol

from ckflow.board.timing import Job, Run
from ckflow.build.programs import Built
from ckflow.build.tools import tool_files
from ckflow.deps.env import shell_text
from ckflow.measure.hooks import Hooks
from ckflow.measure.metrics import reported_values
from ckflow.measure.trial import Output, Trial
from ckflow.opencl.execution import SOURCES, new_folder
from ckflow.opencl.kernel_profile import PROFILE_SETUP, kernel_profile
from ckflow.opencl.outcome import Outcome, read_outcome
from ckflow.opencl.sustained import Followed, check_followed, followed_metrics
from ckflow.schema.profile import Profile
from ckflow.schema.program import Command, Program
from ckflow.schema.templates import fill, fill_command, placeholders
from ckflow.util.errors import CkflowError, InputError
from ckflow.util.hashing import hash_files
from ckflow.util.progress import step

if TYPE_CHECKING:
    from ckflow.opencl.plan import Plan  # brings NumPy, which is slow to import

#: Launches are timed in bursts this long, so that the wait at the end does not swamp a short kernel.
BURST_MS = 2


class Driver(Protocol):
    """A prepared job, and the way to read its runs. There is one for commands and one for OpenCL plans."""

    job: Job
    #: Whether the files that the job reads are found by observing a warm-up run.
    is_observed: bool
    #: Whether the whole process's time says something about the program.
    has_wall_time: bool
    #: Whether a `check` hook may read files that the next run would overwrite.
    leaves_files: bool
    #: What the job reads that ckflow cannot check.
    unchecked: list[str]

    def parse(self, run: Run) -> tuple[dict[str, Any], Output]:
        """The metrics that a run reported, and what its `check` hook gets. Raises PointError if it failed."""

    def confirm(self, output: Output, values: Mapping[str, list[float]]) -> None:
        """Raise PointError if a run's metrics, as `check` gave them, contradict what the job wrote for a timeline."""

    def clean_up(self) -> None:
        """Remove the job's files from the target."""


class CommandDriver:
    """Fills in a program's run command, and reads its output and its result file."""

    is_observed = True
    has_wall_time = True
    leaves_files = True

    def __init__(self, program: Program, trial: Trial, built: Built | None, moved: Mapping[str, str]) -> None:
        """`moved` gives the target's path for each input that is not where its name says."""
        self._program, self._trial = program, trial
        self.unchecked: list[str] = []
        self.job = _command_job(program, trial, built, moved)

    def parse(self, run: Run) -> tuple[dict[str, Any], Output]:
        if failure := run.failure():
            raise failure
        return reported_values(run, self._program.metrics), self._trial.output_of(run)

    def confirm(self, output: Output, values: Mapping[str, list[float]]) -> None:
        """A command names its own figures."""

    def clean_up(self) -> None:
        """`WorkingFolders` removes the folder in which a command ran."""


def _command_job(program: Program, trial: Trial, built: Built | None, moved: Mapping[str, str]) -> Job:
    used = set().union(*map(placeholders, program.templates()))
    values: dict[str, object] = {"program_dir": trial.folder, "binary": built.binary if built else None}
    for name, value in trial.choices.items():
        values[name] = _moved_path(value, moved) if isinstance(value, str) else value
    setup = ""
    for role, requirement in program.deps.items():
        is_needed = role in used or not program.hooks
        values[role], shell = _dependency(trial, role, is_needed=is_needed, is_for_hooks=requirement.on_host)
        setup += shell
    values |= trial.variables
    if unknown := sorted(used - values.keys()):
        raise InputError(f"{program.name} uses {{{unknown[0]}}}, which is not a choice and which its hooks do not set.")
    values |= {f"ckflow_input_{number}": path for number, path in enumerate(moved.values())}
    variables = {name: fill(_with_input_placeholders(text, moved), values) for name, text in program.env.items()}
    if trial.available:
        platform, device = trial.device.index
        variables |= {"CKFLOW_OPENCL_PLATFORM": str(platform), "CKFLOW_OPENCL_DEVICE": str(device)}
    command: Command
    if isinstance(program.command, str):
        command = _with_input_placeholders(program.command, moved)
    else:
        command = [_with_input_placeholders(word, moved) for word in program.command]
    words = [*trial.locked.link.target.launcher, *(trial.command or fill_command(command, values))]
    setup += _exports(variables)
    return Job(words, trial.folder, trial.timeout_s, trial.with_libraries(setup))


def _dependency(trial: Trial, role: str, *, is_needed: bool, is_for_hooks: bool) -> tuple[str, str]:
    """Its path on the target, and the shell text that sets it up. One that only the host has is sent, if needed."""
    link, env = trial.locked.link, trial.deps.get(role)
    if env is None:
        return "", ""
    if is_for_hooks:
        return env.path, ""
    if link.transport.is_local or env.target == link.target.name:
        return env.path, shell_text([env])
    if "compiler" in env.tags or not is_needed:
        return env.path, ""
    sent = trial.send(Path(env.path))
    return sent, _exports({name: text.replace(env.path, sent) for name, text in env.variables.items()})


def _exports(variables: Mapping[str, str]) -> str:
    return "".join(f"export {name}={quote(text)}\n" for name, text in variables.items())


def _moved_path(value: str, moved: Mapping[str, str]) -> str:
    """A choice's value, with the target's path in place of an input's name at its start."""
    normal = os.path.normpath(value)
    for name, path in moved.items():
        if f"{normal}/".startswith(f"{name}/"):
            return path + normal.removeprefix(name)
    return value


def _with_input_placeholders(template: str, moved: Mapping[str, str]) -> str:
    """Placeholders stand in for the inputs' names, so that their paths are quoted as any value is."""
    for number, name in enumerate(moved):
        template = re.sub(rf"(?<![\w./-]){re.escape(name)}(?![\w.-])", f"{{ckflow_input_{number}}}", template)
    return template


@functools.cache
def runner_hash() -> str:
    """A hash of the runner's sources. It does an OpenCL program's timing, so it counts as part of that program."""
    return hash_files(tool_files(SOURCES))


def plan_of_steps(hooks: Hooks, trial: Trial) -> "Plan":
    """The plan that a `steps` hook makes for one configuration alone."""
    from ckflow.opencl.plan import Plan, Timing

    plan = Plan(trial.device)
    hooks.call("steps", trial, plan, Timing(burst_ms=BURST_MS))
    return plan


def unchecked_by(plan: "Plan") -> list[str]:
    """What the OpenCL driver reads for a plan without ckflow seeing it."""
    if plan.includes_files:
        return ["the files that its kernels #include, unless they are sources or inputs"]
    return []


class PlanDriver:
    """Sends a plan to the target, and reads the runner's records."""

    is_observed = False
    has_wall_time = False  # the process also loads and checks
    leaves_files = False

    def __init__(self, plan: "Plan", trial: Trial, program: Program) -> None:
        self._plan, self._trial = plan, trial
        self._followed: list[Followed] = []
        if trial.duration_s and plan.timed:
            self._followed = followed_metrics(plan.timed, program.metrics)
            plan.follow(self._followed)
        trial.keeps_going = bool(self._followed)
        self.unchecked = unchecked_by(plan)
        self.job = trial.plan_job(plan, new_folder(trial.locked.stopwatch.scratch), trial.timeout_s)
        plan.packs.clear()  # they are on the target now, and may be large

    def parse(self, run: Run) -> tuple[dict[str, Any], Output]:
        outcome = self._outcome_of(run)
        self._note_builds(outcome)
        self._trial.warnings += outcome.warnings()
        return {}, self._trial.output_of(run, outcome)

    def profile(self, rounds: int) -> Profile:
        """The time in each kernel of the plan's timing, from a run of the plan for each round."""
        if not self._plan.timed:
            raise CkflowError("the plan times no kernels.", "Give its launches to plan.time.")
        job = dataclasses.replace(self.job, setup=self.job.setup + PROFILE_SETUP)
        outcomes = []
        with step("profiling kernels", rounds, "rounds") as shown:
            for _ in range(rounds):
                outcomes.append(self._outcome_of(self._trial.run_job(job)))
                shown.advance()
        return kernel_profile(self._plan.timed, outcomes)

    def confirm(self, output: Output, values: Mapping[str, list[float]]) -> None:
        check_followed(self._followed, output.outcome, values)

    def _outcome_of(self, run: Run) -> Outcome:
        outcome = read_outcome(self._plan, run.result or b"", run.failure())
        if failure := outcome.failure or run.failure():
            failure.log = failure.log or run.log_end
            raise failure
        return outcome

    def _note_builds(self, outcome: Outcome) -> None:
        builds = list(outcome.builds)
        for case in outcome.cases.values():
            builds += case.builds
        binaries = {build.binary for build in builds}
        # Where no binary is used, the driver's own cache may have hidden the build.
        if builds and "unused" not in binaries:
            self._trial.metrics.setdefault("build_s", round(sum(build.ms for build in builds) / 1000, 3))
        if "lost" in binaries:
            self._trial.note(
                f"Kernels are built again in every run on {self._trial.target_name}: its disk is full or read-only, "
                "or its driver does not take back the binaries that it gives."
            )

    def clean_up(self) -> None:
        self._trial.locked.link.transport.run(f"rm -rf {quote(self.job.folder)}")
