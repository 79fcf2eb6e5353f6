"""Measuring one configuration for a duration: after the usual warm-up, one call keeps its work going with no gaps."""

import contextlib
import os
import re
import time
from typing import Any

from msgspec.structs import replace

from ckflow.analysis.sustained.findings import with_timeline
from ckflow.board.streaming import Duration, Moment, Record, Report
from ckflow.board.timing import Job, Run
from ckflow.measure.bound_program import BoundProgram, ResolvedConfig
from ckflow.measure.drivers import Driver
from ckflow.measure.measurement import Measurement
from ckflow.measure.metrics import BUILT_IN, checked_values, counter_metrics
from ckflow.measure.recording import MOST_METRICS, MOST_TIMELINES, Recording
from ckflow.measure.samples import Samples, Values
from ckflow.measure.trial import OUTPUT_UNCHECKED, Output
from ckflow.schema.method import duration_text
from ckflow.schema.point import INTERRUPTED, Point, is_setting
from ckflow.schema.program import Metric
from ckflow.schema.values import as_number
from ckflow.store.contents import ContentStore
from ckflow.store.storable import storable
from ckflow.util.errors import CkflowError, PointError, Unsupported, WrongResult
from ckflow.util.notices import count, log
from ckflow.util.progress import DRAW_IN_TIMED_RUN_S, Step, duration, step

#: Saving the unfinished point takes at most one part in this many of the time, and is no more frequent than this.
_SAVING_SHARE, _SAVING_PERIOD_S = 500, 2.0
#: The time between runs that is worth a warning: a share of the duration, beyond what it takes to start each.
_GAPS_SHARE, _STARTING_S = 0.05, 0.0005
#: How much sooner than the duration a program may end, which counts by its own clock.
_EARLY_SHARE, _EARLY_S = 0.01, 0.25
#: The stopwatch cuts a longer line, as in its moments.c.
_LONGEST_REPORT = 1 << 16
_MOST_WARNINGS = 100


class SustainedMeasurement(Measurement):
    """A Measurement with --duration. Nothing that it holds grows with the duration."""

    def __init__(self, bound: BoundProgram, resolved: ResolvedConfig, output_store: ContentStore) -> None:
        super().__init__(bound, resolved, output_store)
        assert self.method.duration
        self._duration_s = self.method.duration
        self._metrics = {**self.program.metrics, **counter_metrics(self.method.counters), **BUILT_IN}
        self._recording = Recording(self._duration_s, self._metrics, self._conditions.moment)
        self._save_due = self._shown_due_s = 0.0
        self._began_s = 0.0
        self._is_streaming = False
        #: Whether the `check` hook can do without the target's files. Only a warm-up run can show that.
        self._checks_each_run = False
        self._has_used_target = False
        self._last_run: Run | None = None
        #: What is measured once, such as an accuracy.
        self._once: Values = {}

    def _take_batch(self, driver: Driver, job: Job, count: int, budget_s: float) -> None:
        if self._warmups_left:
            super()._take_batch(driver, job, min(count, self._warmups_left), budget_s)
            return
        self.cool_down()  # again, after the warm-up
        self.reads()  # now, since a target that is lost cannot be asked
        try:
            self._keep_going(driver, job)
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

    def _keep_going(self, driver: Driver, job: Job) -> None:
        keeps_going = self.trial.keeps_going
        has_patterns = any(metric.pattern for metric in self.program.metrics.values())
        wanted = Duration(self._duration_s, keeps_going, keeps_going or has_patterns or self.bound.hooks.has("check"))
        self._once = checked_values(self.trial.metrics, "")
        self._began_s, self._save_due = time.time(), time.monotonic() + _SAVING_PERIOD_S
        title = f"running for {duration_text(self._duration_s)}"
        self._is_streaming = True
        try:
            with (
                step(title, is_timed=self.locked.link.transport.is_local) as shown,
                contextlib.closing(self._conditions.stream(job, wanted)) as records,
            ):
                for record in records:
                    self._take_record(driver, record, shown)
        finally:
            self._is_streaming = False
            self._recording.end()
            self._gather()
        assert self._last_run
        if keeps_going:
            self._judge_only_run(driver, self._last_run)
        else:
            self._check_last_run(driver, self._last_run)
            self._warn_of_gaps()

    def _take_record(self, driver: Driver, record: Record, shown: Step) -> None:
        if isinstance(record, Run):
            self._last_run = record
            if not self.trial.keeps_going:
                self._judge(driver, record)
        elif isinstance(record, Report):
            self._take_report(record)
        else:
            self._take_moment(record, shown)

    def _take_report(self, report: Report) -> None:
        if not report.has_begun:
            raise WrongResult(f"it wrote {report.line[:60]!r} to $CKFLOW_MOMENTS_FD before the line 'start'")
        pieces, values = read_report(report.line)
        for name in values:
            self._recording.follow(name)
        if pieces:
            self._recording.add_work(pieces, values)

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
        if not self.save or not self._recording.parts():
            return False
        self._gather()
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
        if self._is_streaming:
            return super()._check(output) if self._checks_each_run else {}
        self._has_used_target = False
        metrics = super()._check(output)
        self._checks_each_run = not self._has_used_target and not self._hooks_opened_files_of_runs()
        return metrics

    def _hooks_opened_files_of_runs(self) -> bool:
        """On this machine, a hook needs no help from its trial to read what a run wrote."""
        written = {path for seen in self._seen for path in seen.written}
        opened = map(os.path.realpath, self.bound.hooks.reads.opened)
        return any(path in written or path.startswith(f"{self.trial.run_folder}/") for path in opened)

    @property
    def _puts_off_check(self) -> bool:
        """Whether the `check` hook gets only the last run."""
        return self.bound.hooks.has("check") and (self.trial.keeps_going or not self._checks_each_run)

    def _require_metrics(self, values: Values, log_end: str) -> None:
        if not (self._is_streaming and self._puts_off_check):
            super()._require_metrics(values, log_end)

    def _count_run(self, run: Run, values: Values) -> bool:
        if not self._is_streaming:
            return super()._count_run(run, values)
        recording = self._recording
        if not recording.count:
            # Where there are too many to follow, the declared ones and wall_s come first.
            first = self._new_samples()
            first.add_run(values)
            main = first.main_metrics()
            for name in dict.fromkeys([*main[: MOST_TIMELINES - 1], *({"wall_s"} & {*main}), *main]):
                recording.follow(name)
        for name in self.program.metrics.keys() & values.keys():
            recording.follow(name)
        self._note_load(run, is_cold=not self.method.warmup and not recording.count)
        recording.add_work(1, values, run.wall_s)
        return True

    def _new_samples(self) -> Samples:
        samples = Samples(self.program.metrics, counters=self.method.counters)
        samples.has_wall_time = bool(self._driver and self._driver.has_wall_time) and not self.trial.keeps_going
        return samples

    def _gather(self) -> None:
        """Let each part of the duration stand for one run."""
        parts = self._recording.parts()
        self.samples = self._new_samples()
        self._recording.fill(self.samples)
        self.samples.set_once(self._once)
        self._readings = [part.span.readings() for part in parts]
        self._starts = [self._began_s + part.start_s for part in parts]
        if not self.trial.keeps_going:
            self._spent_s = self._recording.elapsed_s  # other work was counted between the runs too

    def _judge_only_run(self, driver: Driver, run: Run) -> None:
        """The process that kept going is one run, with the figures of its own result."""
        recording = self._recording
        self.samples, self._readings, self._starts = self._new_samples(), [], []
        gauges = self._conditions.in_order(recording.whole.readings())
        self._judge(driver, replace(run, gauges=gauges, start_s=self._began_s))
        if not recording.latest:
            raise WrongResult(
                "it keeps going, but wrote no line 'start' and no figures to $CKFLOW_MOMENTS_FD", run.log_end
            )
        if recording.worked_s < (1 - _EARLY_SHARE) * self._duration_s - _EARLY_S:
            raise WrongResult(
                f"its last work ended at {recording.worked_s:.3g} s, and $CKFLOW_DURATION_S is {self._duration_s:g}",
                run.log_end,
            )

    def _check_last_run(self, driver: Driver, run: Run) -> None:
        self._once = checked_values(self.trial.metrics, run.log_end)
        if self._puts_off_check:
            reported, output = driver.parse(run)
            checked = checked_values(super()._check(output), run.log_end)
            self._once = checked | checked_values(self.trial.metrics, run.log_end)
            super()._require_metrics(checked_values(reported, run.log_end) | checked, run.log_end)
            cause = "needs files that the next run overwrites"
            if not self.method.warmup:
                cause = "may need each run's files, which only a warm-up run can show"
            runs = count(self._recording.count, "run")
            text = f"checked once: its check hook {cause}, so it got only the last of {runs}."
            if checked:
                text += f" These have no timeline, and are from that run alone: {', '.join(checked)[:200]}."
            self._warnings.append(text)
        self._gather()

    def _warn_of_gaps(self) -> None:
        recording = self._recording
        idle_s = recording.elapsed_s - sum(part.wall_s for part in recording.parts())
        if idle_s - _STARTING_S * recording.count > _GAPS_SHARE * recording.elapsed_s:
            self._warnings.append(
                f"gaps: no run was going for {idle_s / recording.elapsed_s:.0%} of the time, so the target could cool. "
                "The link or the host may not have kept up with the runs' output. Print less, or make a run longer."
            )

    def _add_tails(self, point: Point, metric: str) -> list[str]:
        if self.trial.keeps_going and not self.stopped:
            return []  # its reports hold no single values
        return super()._add_tails(point, metric)

    def _energies(self) -> Values:
        energies = super()._energies()
        if self.trial.keeps_going:
            return energies if self.stopped else {}  # they are of the whole process
        return {name: self._recording.energy_of_a_run(joules) for name, joules in energies.items()}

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
            warnings.append(
                f"{INTERRUPTED}: it ran for {duration(recording.elapsed_s)} of {duration(self._duration_s)}. "
                "Repeat the command to measure it to the end."
            )
            if self._puts_off_check or self.trial.keeps_going:
                warnings.append(f"{OUTPUT_UNCHECKED}: it was interrupted before the check at its end.")
        if recording.lacks_timelines:
            warnings.append(f"many metrics: only {MOST_TIMELINES} have a timeline. Declared ones come first.")
        if recording.lacks_metrics:
            warnings.append(f"many metrics: the runs gave over {MOST_METRICS:,} names, and later ones are left out.")
        return warnings


def read_report(line: str) -> tuple[int, Values]:
    """The count and the figures in a line of the form COUNT NAME=VALUE NAME=VALUE..."""
    wrong = WrongResult(
        f"it wrote {line[:60]!r} to $CKFLOW_MOMENTS_FD, and not COUNT NAME=VALUE... with finite numbers"
    )
    pieces, *pairs = line.split() or [""]
    if not re.fullmatch(r"[0-9]{1,18}", pieces) or len(line.encode()) >= _LONGEST_REPORT:
        raise wrong
    figures = {}
    for pair in pairs:
        name, _, text = pair.rpartition("=")
        if not name or name in figures or as_number(text) is None:
            raise wrong
        figures[name] = float(text)
    if figures and not int(pieces):
        raise WrongResult(
            f"it wrote {line[:60]!r} to $CKFLOW_MOMENTS_FD: figures of no work. Report once a piece is done"
        )
    return int(pieces), checked_values(figures, "")
