"""Measuring one configuration, a batch of runs at a time, and making its point."""

import copy
import dataclasses
import os
from collections.abc import Callable
from pathlib import Path
from shlex import quote
from typing import Any

import msgspec

from ckflow.analysis.summary import summarise
from ckflow.analysis.warnings import busy_warnings, noise_warnings, precision_warnings
from ckflow.board.instruments import Readings
from ckflow.board.timing import Job, Observation, Run
from ckflow.measure.bound_program import BoundProgram, ResolvedConfig
from ckflow.measure.commands import command_job
from ckflow.measure.conditions import Conditions
from ckflow.measure.metrics import BUILT_IN, built_in_values, checked_values, missing_metric, reported_values
from ckflow.measure.reuse import Reuse
from ckflow.measure.stopping import next_batch, reason_to_stop
from ckflow.measure.trial import Output, Trial
from ckflow.measure.working_folder import WorkingFolder
from ckflow.model.errors import InputError, PointError, Status
from ckflow.model.point import FORMAT, INTERRUPTED, Characteristic, Point, new_uid, now
from ckflow.model.program import Metric
from ckflow.model.reads import Reads
from ckflow.opencl.execution import new_folder
from ckflow.opencl.outcome import Outcome, read_outcome
from ckflow.opencl.plan import Plan, Timing
from ckflow.store.storable import storable

#: Launches are timed in bursts this long, so that the wait at the end does not swamp a short kernel.
BURST_MS = 2


class Measurement:
    def __init__(self, bound: BoundProgram, resolved: ResolvedConfig, reuse: Reuse) -> None:
        self.bound, self.resolved, self._reuse = bound, resolved, reuse
        self.uid = new_uid()
        self.program, self.locked = bound.program, bound.locked
        self.timeout_s = resolved.method.timeout or self.program.timeout
        self.details: dict[str, Any] = copy.deepcopy(resolved.setting.details)
        #: Why measuring ended. Empty while it goes on.
        self.stopped = ""
        self.failure: PointError | None = None
        self._values: dict[str, list[list[float]]] = {}
        self._warmups_left = resolved.method.warmup
        self.runs, self._spent_s, self._others_s = 0, 0.0, 0.0
        self._log_is_cut = self._shares_runs = False
        self._job: Job | None = None
        self._plan: Plan | None = None
        self._conditions = Conditions(self.locked, resolved.setting.choices)
        self._readings: list[Readings] = []
        #: Called after each batch of runs.
        self.on_advance: Callable[[], None] = lambda: None
        self._input_versions = reuse.input_versions(resolved)
        self._observations: list[Observation] = []
        self._was_observed = False
        self._reads: Reads | None = None

    def advance(self, at_most: int = 1 << 30) -> None:
        """Take the next batch of runs, building and preparing first if this is the first."""
        try:
            self._job = self._job or self._prepare()
            count, budget_s = next_batch(self.resolved.method, self.runs, self._spent_s)
            count = self._warmups_left + min(count, at_most)
            # A hook may read files that the next run would overwrite.
            count = 1 if self.bound.has_hook("check") and not self._plan else count
            self.cool_down()
            job = self._job
            if self._warmups_left and not self._was_observed and not self._plan:
                job, self._was_observed = dataclasses.replace(job, observe=True), True
            for run in self._run(job, count, budget_s):
                outcome = read_outcome(self._plan, run.result or b"", run.failure()) if self._plan else Outcome()
                if failure := outcome.failure or run.failure():
                    failure.log = failure.log or run.log_end
                    raise failure
                self._take(run, outcome, built_in_values(run))
            self._decide()
        except PointError as failure:
            self.failure, self.stopped = failure, "failure"
        if self.stopped and self._plan and self._job:
            self.locked.link.transport.run(f"rm -rf {quote(self._job.folder)}")
        self.on_advance()

    def _run(self, job: Job, repeat: int = 1, budget_s: float = 1e9) -> list[Run]:
        runs = self._conditions.run(job, repeat, budget_s)
        if runs[0].observation:
            self._observations.append(runs[0].observation)
        return runs

    def reads(self) -> Reads:
        """What the point read. It is recorded once, after the first runs."""
        if self._reads is None:
            first_word = self._job.words[0] if self._job and not self._plan else ""
            observations = self._observations
            if first_word and not self._was_observed:
                observations = [*observations, Observation([], "--warmup 0 leaves no untimed run to observe")]
            self._reads = self._reuse.record(self.resolved, observations, self._input_versions, first_word)
            if self._plan and self._plan.includes_files:
                self._reads.unchecked.append("the files that its kernels #include, unless they are sources or inputs")
        return self._reads

    def cool_down(self) -> None:
        if self.resolved.method.cool_to and (not self.runs or self.resolved.method.interleave):
            self._conditions.cool_to(self.resolved.method.cool_to)

    def _decide(self) -> None:
        if self.runs:
            self.stopped = reason_to_stop(self.resolved.method, self.characteristic(self._watched()), self._spent_s)

    def add_steps(self, plan: Plan, timing: Timing) -> None:
        """Become the current case of a plan that several measurements share."""
        self._plan, self._trial = plan, self.trial(self.locked.stopwatch.scratch)
        try:
            self.bound.call_hook("steps", self._trial, plan, timing)
        except PointError as failure:
            self.failure, self.stopped = failure, "failure"

    def take_case(self, run: Run, outcome: Outcome) -> None:
        """A shared process's own time, memory and energy belong to no one case."""
        self._shares_runs = True
        try:
            if outcome.failure:
                raise outcome.failure
            self._take(run, outcome, {})
            self._decide()
        except PointError as failure:
            self.failure, self.stopped = failure, "failure"

    def trial(self, folder: str) -> Trial:
        setting = self.resolved.setting
        return Trial(
            setting.choices, setting.deps, setting.available, setting.note, self.details, inputs=setting.inputs,
            locked=self.locked, folder=folder, timeout_s=self.timeout_s, run_job=lambda job: self._run(job)[0],
        )  # fmt: skip

    def _prepare(self) -> Job:
        built = self.bound.build(self.resolved)
        is_plan_only = not self.program.command
        folder = WorkingFolder(self.locked.stopwatch.scratch, {})
        if not is_plan_only:
            folder = self.bound.folders.get(built, self.resolved.inputs)
        self._trial = self.trial(folder.path)
        if built:
            self._trial.metrics |= {
                "build_s": built.seconds,
                **({"binary_bytes": built.binary_bytes} if built.binary else {}),
            }
        self._plan = self.bound.call_hook("prepare", self._trial)
        if self.bound.has_hook("steps"):
            self._plan = Plan(self._trial.device)
            self.bound.call_hook("steps", self._trial, self._plan, Timing(burst_ms=BURST_MS))
        if self._plan:
            job = self._trial.plan_job(self._plan, new_folder(self.locked.stopwatch.scratch), self.timeout_s)
            self._plan.packs.clear()  # they are on the target now, and may be large
            return job
        if is_plan_only:
            raise InputError(f"{self.program.name} has no run command, and its prepare hook gives no plan.")
        return command_job(self.program, self._trial, built, folder.moved)

    def _take(self, run: Run, outcome: Outcome, built_in: dict[str, list[float]]) -> None:
        reported = {} if self._plan else reported_values(run, self.program.metrics)
        reported |= self.bound.call_hook("check", self._trial, Output(run.log, outcome)) or {}
        values = {**checked_values(reported, run.log_end), **built_in}
        for name, metric in self.program.metrics.items():
            if name not in values and name not in self._trial.metrics and not metric.optional:
                raise missing_metric(name, metric, run.log_end)
        for name, value in checked_values(self._trial.metrics, run.log_end).items():
            self._values[name] = [value]
        if self._warmups_left:
            self._warmups_left -= 1
            return
        self.runs += 1
        self._readings.append(self._conditions.readings(run))
        self._spent_s += run.wall_s
        self._others_s += run.busy_s - run.cpu_s
        self._log_is_cut |= run.log_is_cut
        for name, numbers in values.items():
            self._values.setdefault(name, []).append(numbers)

    def _main_metrics(self) -> list[str]:
        declared = [name for name in self.program.metrics if name in self._values]
        undeclared = [name for name in self._values if name not in self.program.metrics and name not in BUILT_IN]
        # A plan's process also loads and checks, so its wall time says little.
        return declared + undeclared + ["wall_s"] * (not self._plan)

    def _watched(self) -> str:
        """The metric whose precision decides when to stop."""
        each_run = (
            name
            for name in self._main_metrics()
            if len(self._values[name]) == self.runs and name not in self._trial.metrics
        )
        return next(each_run, "wall_s" if "wall_s" in self._values else self._main_metrics()[0])

    def characteristic(self, name: str) -> Characteristic:
        return summarise(BUILT_IN.get(name) or self.program.metrics.get(name, Metric()), self._values[name])

    def point(self, *, lost: bool = False) -> Point:
        """A failed point keeps no figures, so none can be ranked."""
        resolved, failure = self.resolved, self.failure
        status: Status = "target_lost" if lost else failure.status if failure else "ok"
        method: dict[str, Any] = {**resolved.method.deciding(), "timeout": self.timeout_s}
        names, warnings = [], []
        found, energy = self._conditions.findings(self._readings), {}
        if found.warnings:
            warnings.append(
                f"throttled: {'; '.join(found.warnings)}. Cool the board, or try --cool-to or a lower clock."
            )
        if status == "ok":
            energy = {
                name: summarise(Metric("J", "lower"), [[run] for run in runs])
                for name, runs in found.metrics.items()
                if not self._shares_runs
            }
            method |= {
                "stopped": self.stopped or INTERRUPTED,
                "main": self._main_metrics() + ["energy_j"] * ("energy_j" in energy),
            }
            names = list(dict.fromkeys([*self._main_metrics(), *self._values]))
            if self._log_is_cut and any(metric.pattern for metric in self.program.metrics.values()):
                warnings.append(
                    "long output: only its first and last MB were searched. Print less, or use $CKFLOW_RESULT."
                )
            watched = self.characteristic(self._watched())
            warnings += noise_warnings(watched)
            warnings += busy_warnings(self._others_s, self._spent_s, self.locked.features["cpu"]["count"])
            warnings += precision_warnings(watched, resolved.method, self.stopped)
        available = resolved.setting.available
        point = Point(
            format=FORMAT,
            uid=self.uid,
            identity=resolved.identity,
            created=now(),
            program=self.program.name,
            target=self.locked.name,
            status=status,
            # The reason for a lost link may hold an address or a user name.
            message="the target stopped answering" if lost else _public(failure.message if failure else ""),
            log=_public(failure.log[-2000:]) if failure else "",
            warnings=warnings,
            choices=resolved.setting.choices,
            characteristics={name: self.characteristic(name) for name in names} | energy,
            features={**self.locked.features, **({"gpgpu": available.features()} if available else {})},
            deps=resolved.deps,
            source=resolved.source if lost else {**resolved.source, "reads": msgspec.to_builtins(self.reads())},
            method=method,
            conditions=found.conditions,
            details=self.details,
        )
        return storable(point)


def _public(text: str) -> str:
    """Points get published, so the user's home folder is not spelled out."""
    home = str(Path.home()).rstrip(os.sep)
    return (text.replace(home + os.sep, "~/") if home else text).encode(errors="replace").decode()
