"""The driver for an OpenCL plan, which the runner executes."""

import functools
from shlex import quote
from typing import Any

from ckflow.board.timing import Run
from ckflow.build.sources import hash_files
from ckflow.measure.hooks import Hooks
from ckflow.measure.trial import Output, Trial
from ckflow.opencl.execution import SOURCES, new_folder
from ckflow.opencl.outcome import Outcome, read_outcome
from ckflow.opencl.plan import Plan, Timing

#: Launches are timed in bursts this long, so that the wait at the end does not swamp a short kernel.
BURST_MS = 2


@functools.cache
def runner_hash() -> str:
    """A hash of the runner's sources. It does an OpenCL program's timing, so it counts as part of that program."""
    return hash_files({path.name: path for path in SOURCES.glob("*.[ch]")})


def plan_of_steps(hooks: Hooks, trial: Trial) -> Plan:
    """The plan that a `steps` hook makes for one configuration alone."""
    plan = Plan(trial.device)
    hooks.call("steps", trial, plan, Timing(burst_ms=BURST_MS))
    return plan


def unchecked_by(plan: Plan) -> list[str]:
    """What the OpenCL driver reads for a plan without ckflow seeing it."""
    if plan.includes_files:
        return ["the files that its kernels #include, unless they are sources or inputs"]
    return []


class PlanDriver:
    """Sends a plan to the target, and reads the runner's records."""

    is_observed = False
    has_wall_time = False  # the process also loads and checks
    leaves_files = False

    def __init__(self, plan: Plan, trial: Trial) -> None:
        self._plan, self._trial = plan, trial
        self.unchecked = unchecked_by(plan)
        self.job = trial.plan_job(plan, new_folder(trial.locked.stopwatch.scratch), trial.timeout_s)
        plan.packs.clear()  # they are on the target now, and may be large

    def parse(self, run: Run) -> tuple[dict[str, Any], Output]:
        outcome = read_outcome(self._plan, run.result or b"", run.failure())
        if failure := outcome.failure or run.failure():
            failure.log = failure.log or run.log_end
            raise failure
        self._note_builds(outcome)
        return {}, self._trial.output_of(run, outcome)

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
