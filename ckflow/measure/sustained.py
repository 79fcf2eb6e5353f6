"""Measuring one configuration for a duration: after the usual warm-up, one call keeps its work going with no gaps."""

import contextlib
import importlib
import os
import time
from typing import Any

from ckflow.analysis.sustained.findings import with_timeline
from ckflow.board.streaming import Duration, Moment
from ckflow.board.timing import Job, Run
from ckflow.measure.bound_program import BoundProgram, ResolvedConfig
from ckflow.measure.drivers import Driver
from ckflow.measure.duration_modes import Mode, OneProcess, RunAfterRun
from ckflow.measure.measurement import Measurement
from ckflow.measure.metrics import BUILT_IN, checked_values, counter_metrics, with_exact
from ckflow.measure.recording import MOST_METRICS, MOST_TIMELINES, Recording
from ckflow.measure.samples import Values
from ckflow.measure.trial import OUTPUT_UNCHECKED, Output
from ckflow.schema.method import duration_text
from ckflow.schema.point import INTERRUPTED, Point, is_setting
from ckflow.schema.program import Metric
from ckflow.store.contents import ContentStore
from ckflow.store.storable import storable
from ckflow.util.errors import CkflowError, PointError, Unsupported
from ckflow.util.notices import log
from ckflow.util.progress import DRAW_IN_TIMED_RUN_S, Step, duration, step

#: Saving the unfinished point takes at most one part in this many of the time, and is no more frequent than this.
_SAVING_SHARE, _SAVING_PERIOD_S = 500, 2.0
_MOST_WARNINGS = 100
#: What the first saving would import, with the work under way. NumPy loads the second on its first median.
_FOR_SAVING = ("ckflow.analysis.sustained.verdict", "numpy.ma")


class SustainedMeasurement(Measurement):
    """A Measurement with --duration. Nothing that it holds grows with the duration."""

    def __init__(self, bound: BoundProgram, resolved: ResolvedConfig, output_store: ContentStore) -> None:
        super().__init__(bound, resolved, output_store)
        assert self.method.duration
        self._duration_s = self.method.duration
        self._metrics = with_exact(self.program.metrics, self.method.exact) | counter_metrics(self.method.counters)
        self._metrics |= BUILT_IN
        self._recording = Recording(self._duration_s, self._metrics, self._conditions.moment)
        self._save_due = self._shown_due_s = 0.0
        #: How the duration is filled. None until the warm-up is over.
        self._mode: Mode | None = None
        self._is_streaming = False
        #: Whether the `check` hook can do without the target's files. Only a warm-up run can show that.
        self._checks_each_run = False
        self._has_used_target = False
        for module in _FOR_SAVING:
            importlib.import_module(module)

    def _take_batch(self, driver: Driver, job: Job, count: int, budget_s: float) -> None:
        if self._warmups_left:
            super()._take_batch(driver, job, min(count, self._warmups_left), budget_s)
            return
        self.cool_down()  # again, after the warm-up
        self.reads()  # now, since a target that is lost cannot be asked
        try:
            self._keep_going(job)
        except PointError as failure:
            if elapsed_s := self._recording.elapsed_s:
                failure.message = f"after {duration(elapsed_s)}: {failure.message}"
            raise
        except CkflowError:
            self._keep_what_was_measured()
            raise
        self._reads = None  # its check hook may have read more
        self.stopped = "duration"

    def _decide(self) -> None:
        """Only the duration's end stops it."""

    def _new_mode(self) -> Mode:
        if self.trial.keeps_going:
            return OneProcess(self, self._recording, self._conditions)
        puts_off_check = self.bound.hooks.has("check") and not self._checks_each_run
        return RunAfterRun(self, self._recording, puts_off_check=puts_off_check)

    def _keep_going(self, job: Job) -> None:
        keeps_going = self.trial.keeps_going
        has_patterns = any(metric.pattern for metric in self.program.metrics.values())
        wanted = Duration(self._duration_s, keeps_going, keeps_going or has_patterns or self.bound.hooks.has("check"))
        mode = self._mode = self._new_mode()
        self._save_due = time.monotonic() + _SAVING_PERIOD_S
        title = f"running for {duration_text(self._duration_s)}"
        self._is_streaming = True
        try:
            with (
                step(title, is_timed=self.locked.link.transport.is_local) as shown,
                contextlib.closing(self._conditions.stream(job, wanted)) as records,
            ):
                for record in records:
                    if isinstance(record, Moment):
                        self._take_moment(record, shown)
                    else:
                        mode.take(record)
        finally:
            self._is_streaming = False
            self._recording.end()
            mode.gather()
        self._warnings.extend(mode.finish())

    def values_of(self, run: Run, *, checks: bool) -> Values:
        """A run's figures. Without its `check` hook, some may be lacking."""
        assert self._driver
        reported, output = self._driver.parse(run)
        built_in = self._built_in_values(run)
        if checks:
            reported |= super()._check(output)
        values = self._values_of(run, reported, output, built_in)
        if checks:
            self._require_metrics(values, run.log_end)
        self._note_printed(run)
        return values

    def check_late(self, run: Run) -> Values:
        """The figures that the `check` hook gives for a run which did not go through it."""
        assert self._driver
        reported, output = self._driver.parse(run)
        checked = checked_values(super()._check(output), run.log_end)
        self._require_metrics(checked_values(reported, run.log_end) | checked, run.log_end)
        return checked

    def _take_moment(self, moment: Moment, shown: Step) -> None:
        recording = self._recording
        recording.add_moment(moment.elapsed_s, moment.length_s, self._conditions.readings(moment))
        self._warnings[:] = [*dict.fromkeys(self._warnings)][:_MOST_WARNINGS]  # a hook may add one in every run
        if moment.elapsed_s:
            shown.expect(self._duration_s - moment.elapsed_s)
        if recording.latest and recording.elapsed_s >= self._shown_due_s:
            name, value = next(iter(recording.latest.items()))
            shown.say(f"{name} {value:.4g}")
            self._shown_due_s = recording.elapsed_s + DRAW_IN_TIMED_RUN_S
        if time.monotonic() >= self._save_due:
            started = time.monotonic()
            self._save_unfinished()
            self._save_due = time.monotonic() + max(_SAVING_PERIOD_S, _SAVING_SHARE * (time.monotonic() - started))

    def _save_unfinished(self) -> bool:
        """False if there is nothing to save."""
        if not self.save or not self._mode or not self._recording.parts():
            return False
        self._mode.gather()
        self.save(self.point())
        return True

    def _keep_what_was_measured(self) -> None:
        if self._save_unfinished():
            ran = duration(self._recording.elapsed_s)
            log.warning("kept the first %s on %s, as the interrupted point %s", ran, self.locked.name, self.uid[:8])

    def _before_using_target(self) -> None:
        self._has_used_target = True
        if self._is_streaming:
            raise Unsupported(
                "its check hook uses the target between runs, which --duration leaves no time for. "
                "Have it judge what a run prints or writes to $CKFLOW_RESULT"
            )

    def _check(self, output: Output) -> dict[str, Any]:
        """Check a warm-up run, and see what the hook needs for that."""
        self._has_used_target = False
        metrics = super()._check(output)
        self._checks_each_run = not self._has_used_target and not self._hooks_opened_files_of_runs()
        return metrics

    def _hooks_opened_files_of_runs(self) -> bool:
        """On this machine, a hook needs no help from its trial to read what a run wrote."""
        written = {path for seen in self._seen for path in seen.written}
        opened = map(os.path.realpath, self.bound.hooks.reads.opened)
        return any(path in written or path.startswith(f"{self.trial.run_folder}/") for path in opened)

    def _energies(self) -> Values:
        return self._mode.energies(super()._energies()) if self._mode else {}

    def point(self) -> Point:
        """A point that failed keeps its timeline, which may show why."""
        point = super().point()
        if not self._recording.elapsed_s:
            return point
        point.warnings.extend(self._omissions(point))
        timeline = self._recording.builder.timeline()
        settings = {name for name, figure in point.characteristics.items() if is_setting(figure)}
        judged = {}
        for name in [*(point.method.main or []), *timeline.figures]:
            if name in timeline.figures and name not in settings:
                judged[name] = self._metrics.get(name, Metric())
        return storable(with_timeline(point, timeline, judged))

    def _omissions(self, point: Point) -> list[str]:
        """Warnings of what the point lacks."""
        recording, warnings = self._recording, []
        if point.method.stopped == INTERRUPTED:
            ran, wanted = duration(recording.elapsed_s), duration(self._duration_s)
            text = f"it ran for {ran} of {wanted}"
            if ran == wanted or recording.elapsed_s > self._duration_s:
                text = f"it ran for about the whole {wanted}, but its last work had not ended"
            warnings.append(f"{INTERRUPTED}: {text}. Repeat the command to measure it to the end.")
            if self._mode and self._mode.puts_off_check:
                warnings.append(f"{OUTPUT_UNCHECKED}: it was interrupted before the check at its end.")
        if recording.lacks_timelines:
            warnings.append(f"many metrics: only {MOST_TIMELINES} have a timeline. Declared ones come first.")
        if recording.lacks_metrics:
            warnings.append(f"many metrics: the runs gave over {MOST_METRICS:,} names, and later ones are left out.")
        return warnings
